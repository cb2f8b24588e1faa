"""Learning from known faults, and finding unknown ones in data that has no clean part."""

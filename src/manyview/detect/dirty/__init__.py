"""Find the faults of data that has no clean part."""

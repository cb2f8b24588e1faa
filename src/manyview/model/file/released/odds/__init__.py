"""The default detector of model formats 1 and 2: scoring only, since nothing is fitted this way any more."""

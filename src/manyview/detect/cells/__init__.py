"""The checks of single cells: type, blanks, shape, length, spelling, keys, pace, and dependencies between columns."""

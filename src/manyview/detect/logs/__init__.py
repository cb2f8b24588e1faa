"""The checks of a sensor log. `check.py` has the list."""

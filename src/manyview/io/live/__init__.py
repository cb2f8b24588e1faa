"""Rows from a pipe or a growing file, as they come."""

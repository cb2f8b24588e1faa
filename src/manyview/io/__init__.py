"""Readers, which turn files and frames into records, and writers."""

"""The default checks for tables and multi-view data. `plan.py` has the list."""

from manyview.detect.tables.plan import table_checks

__all__ = ["table_checks"]

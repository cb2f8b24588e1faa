"""`python -m manyview` is the command line."""

from manyview.cli import main

raise SystemExit(main())

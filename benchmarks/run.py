"""Time each feature beside its peer, and print a table.

Usage: python benchmarks/run.py [AREA[.CASE] ...]. The areas are the files in cases/, and the cases their functions.
With none, it runs the first table of docs/reference/speed.md.
"""

import compileall
import importlib.util
import logging
import sys
import tempfile
from pathlib import Path

MAIN_TABLE = [
    *("commands", "tables.read", "tables.read_many_files", "live.one_row", "logs", "metric.mixed_tables"),
    *("detector.few_rows", "detector.uneven_views", "growth.time", "records"),
]


def results(chosen):
    area, _, only = chosen.partition(".")
    module = importlib.import_module(f"cases.{area}")
    for name in [f"case_{only}"] if only else [name for name in vars(module) if name.startswith("case_")]:
        with tempfile.TemporaryDirectory() as scratch:
            yield from getattr(module, name)(Path(scratch))


def row(result):
    ratio = result.peer / result.ours
    verdict = "" if result.target is None else f"{result.target:.3g}, {'met' if ratio >= result.target else 'missed'}"
    figures = [
        f"{value:,.0f} {result.unit}" if value >= 100 else f"{value:.3g} {result.unit}"
        for value in (result.ours, result.peer)
    ]
    return "| " + " | ".join([result.work, figures[0], result.peer_name, figures[1], f"{ratio:.3g}", verdict]) + " |"


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    # As pip has done for the peers. An editable install may otherwise be compiled at every start.
    compileall.compile_dir(Path(importlib.util.find_spec("manyview").origin).parent, quiet=1)
    print("| Work | manyview | Beside | Its figure | Ratio | Target |\n|---|---|---|---|---|---|")
    for chosen in sys.argv[1:] or MAIN_TABLE:
        for result in results(chosen):
            print(row(result), flush=True)

"""Time each feature beside its peer. Usage: python benchmarks/run.py [AREA ...]; the areas are the files in cases/."""

import importlib
import platform
import sys
import tempfile
from pathlib import Path

CASES = Path(__file__).parent / "cases"


def results(area):
    module = importlib.import_module(f"cases.{area}")
    for name, case in list(vars(module).items()):
        if name.startswith("case_"):
            with tempfile.TemporaryDirectory() as scratch:
                yield from case(Path(scratch))


def row(result):
    ratio = result.peer / result.ours
    verdict = "" if result.target is None else f"{result.target:.3g}, {'met' if ratio >= result.target else 'missed'}"
    figures = [
        f"{value:,.0f} {result.unit}" if value >= 100 else f"{value:.3g} {result.unit}"
        for value in (result.ours, result.peer)
    ]
    return "| " + " | ".join([result.work, figures[0], result.peer_name, figures[1], f"{ratio:.2f}", verdict]) + " |"


if __name__ == "__main__":
    print(f"Python {platform.python_version()} on {platform.machine()}")
    for area in sys.argv[1:] or sorted(path.stem for path in CASES.glob("*.py")):
        print(f"\n## {area}\n\n| Work | manyview | Beside | Its figure | Ratio | Target |\n|---|---|---|---|---|---|")
        for result in results(area):
            print(row(result), flush=True)

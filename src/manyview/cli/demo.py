"""manyview demo"""

import csv
import shlex
import sys
from pathlib import Path

from manyview.cli.arguments import Force, Output
from manyview.cli.terminal import show
from manyview.errors import InputError


def demo(*, output: Output = Path("manyview-demo"), force: Force = False) -> None:
    """Fit, score and report on the breast-cancer table that scikit-learn ships. Needs no download.

    Args:
        output: The folder for the data, the model, the scores and the report.
    """
    from manyview.cli import app
    from manyview.cli.demo_data import VIEWS, write_demo_tables
    from manyview.io.results.kinds import DEMO_TABLE, MODEL, REPORT, SCORES
    from manyview.io.results.outputs import prepare_outputs

    if output.exists() and not output.is_dir():
        raise InputError(f"Cannot write into {output}: it is not a folder.")
    output.mkdir(parents=True, exist_ok=True)
    paths = [output / name for name in ("normal.csv", "new.csv", "model.mv", "scores.csv", "report.html")]
    # Only beside the demo's own data is a model or a report known to be the demo's.
    if not force and not DEMO_TABLE.describes(paths[0]) and (taken := [path for path in paths if path.exists()]):
        raise InputError(f"{taken[0]} is not from the demo: choose another folder, or replace it with `force`.")
    for kind, path in zip((DEMO_TABLE, DEMO_TABLE, MODEL, SCORES, REPORT), paths, strict=True):
        prepare_outputs({kind: path}, [], force)
    write_demo_tables(*paths[:2])
    normal, new, model, scores, report = map(str, paths)
    forced = ["--force"] * force
    show("Breast Cancer Wisconsin (Wolberg, Street and Mangasarian): learn from benign samples, then find the others.")
    views = [word for name, columns in VIEWS.items() for word in ("--view", f"{name}={columns}")]
    for command in (
        ["fit", normal, "--id", "sample", "--label", "diagnosis", *views, "-o", model, *forced],
        ["score", model, new, "-o", scores, "--report", report, *forced],
        ["evaluate", model, new],
    ):
        show(f"\n$ manyview {shlex.join(command)}")
        sys.stdout.flush()
        app(command)
    show("\nThe strongest alarms, and why:")
    for row in _strongest(Path(scores), 3):
        show(f"{row['id']}  {row['reason'].split(' | ')[0]}")
    show(f"\nOpen {report} in a browser.")


def _strongest(scores: Path, count: int) -> list[dict[str, str]]:
    with scores.open(encoding="utf-8-sig", newline="") as file:
        return sorted(csv.DictReader(file), key=lambda row: -float(row["anomaly_score"]))[:count]

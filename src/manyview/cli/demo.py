"""manyview demo"""

import shlex
import sys
from pathlib import Path

from manyview.cli.arguments import Output
from manyview.cli.terminal import show
from manyview.errors import InputError


def demo(*, output: Output = Path("manyview-demo")) -> None:
    """Fit, score and report on the breast-cancer table that scikit-learn ships. Needs no download.

    Args:
        output: The folder for the data, the model, the scores and the report.
    """
    from manyview.cli import app
    from manyview.cli.demo_data import VIEWS, write_demo_tables

    if output.exists() and not output.is_dir():
        raise InputError(f"Cannot write into {output}: it is not a folder.")
    output.mkdir(parents=True, exist_ok=True)
    normal, new, model, scores, report = (
        str(output / name) for name in ("normal.csv", "new.csv", "model.mv", "scores.csv", "report.html")
    )
    write_demo_tables(Path(normal), Path(new))
    show("Breast Cancer Wisconsin (Wolberg, Street and Mangasarian): learn from benign samples, then find the others.")
    views = [word for name, columns in VIEWS.items() for word in ("--view", f"{name}={columns}")]
    for command in (
        ["fit", normal, "--id", "sample", "--label", "diagnosis", *views, "-o", model],
        ["score", model, new, "-o", scores, "--report", report],
        ["evaluate", model, new],
    ):
        show(f"\n$ manyview {shlex.join(command)}")
        sys.stdout.flush()
        app(command)
    show(f"\nOpen {report} in a browser.")

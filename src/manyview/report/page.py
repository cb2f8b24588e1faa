"""The HTML report: one page that needs no other file and makes no request."""

import re
import shlex
from base64 import b64encode
from collections.abc import Sequence
from hashlib import sha256
from importlib.resources import files
from pathlib import Path
from typing import Any

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from manyview import __version__
from manyview.core.files import PathLike, atomic_output
from manyview.core.text import percent, shortened
from manyview.model.evaluation import figures
from manyview.model.marks import FORMAT, FORMAT_KEY, paths_from
from manyview.model.scores import concatenate_columns
from manyview.report.description import describe_model
from manyview.report.events import shown_events
from manyview.report.gathered import Gathered
from manyview.report.page_data import Room, as_script, row_data, size_of
from manyview.report.record import PictureFolders, media_of_rows
from manyview.report.summary import Summary
from manyview.report.verdict import verdict

# The rows take their room first. Then come traces, pictures and sounds, and last the rows' other cells.
_DATA_BYTES, _ROW_BYTES, _TRACE_BYTES, _MEDIA_BYTES = 13_000_000, 10_000_000, 2_500_000, 9_000_000
_MOST_FACTS, _MOST_CAUSES, _MOST_RECORDINGS, _MOST_BARS = 30, 200, 500, 20
_SCRIPTS = ("common.js", "plots.js", "marks.js", "timeline.js", "rows.js", "events.js")


def write_report(
    summary: Summary,
    path: PathLike,
    inputs: Sequence[Path] = (),
    model_path: Path | None = None,
    picture_folders: Sequence[Path] = (),
) -> None:
    """Write the page for a `Summary(model, for_report=True)` that has been given all the batches of `inputs`.

    A picture or sound that a table names is shown only if it lies under an input's folder or `picture_folders`, or a
    training file's. Rows can be marked if there is a model at `model_path` for `update` to teach.
    """
    model, gathered = summary.model, summary.gathered
    assert gathered
    labelled = gathered.outcomes.for_testing()
    measured = figures(model, labelled) if len(labelled) and (model.classifies or model.normal) else None
    parts: dict[str, Any] = {
        "title": _title(inputs),
        "model_name": model_path.name if model_path else "",
        "version": __version__,
        "summary": summary,
        "unit": summary.unit,
        "figures": measured,
        # By now `normal` may be the scored data's label, and not the one that the model was fitted on.
        "facts": list(describe_model(model, with_label=False).items())[:_MOST_FACTS],
        "style": _inlined("page.css"),
        "script": _inlined(*_SCRIPTS) if summary.scored and not model.classifies else "",
    }
    if summary.scored:
        folders = [*(one if one.is_dir() else one.parent for one in inputs), *picture_folders]
        # In a scan, the training pictures are just those that the table names.
        parts |= _findings(summary, gathered, PictureFolders(folders, with_training=not summary.is_scan))
        parts["data"]["marks"] = parts["marks"] = _marks(inputs, model_path) if model_path and model.kept else None
        parts["shares"] = _shares(summary)
        parts["plots"] = {}
        if model.classifies or measured:
            from manyview.report.page_plots import page_plots  # Matplotlib is slow to import.

            parts |= page_plots(summary, labelled if measured else None)
    template = "idle" if not summary.scored else "classifier" if model.classifies else "detector"
    with atomic_output(path) as temporary:
        temporary.write_text(_environment().get_template(f"{template}.html").render(parts), "utf-8", newline="\n")


def _findings(summary: Summary, gathered: Gathered, allowed: PictureFolders) -> dict[str, Any]:
    """Return the parts of the page that grow with the data."""
    is_detector, listing, causes = not summary.model.classifies, gathered.listing, gathered.causes.in_order()
    events = shown_events(summary, gathered) if is_detector else []
    room = Room(_ROW_BYTES)
    rows = list(filter(room.takes, row_data(gathered, causes[:_MOST_CAUSES])))
    data = {
        "unit": summary.unit,
        "columns": [shortened(name, 80) for name in listing.columns],
        "rows": rows,
        "isCut": len(rows) < listing.count,
        "events": [event.data for event in events],
        "timeline": gathered.timeline.for_page() if is_detector else None,
    }
    left = _DATA_BYTES - size_of(data) - sum(size_of([event.title, event.reason[:600]]) for event in events)

    room = Room(allowed_bytes := min(left, _TRACE_BYTES))
    traced = [(event.data, gathered.traces.for_page(event.data["saved"].get("event", ""))) for event in events]
    single = [(row, gathered.row_traces.for_page(str(row["at"]))) for row in rows]
    for owner, charts in traced[:50] + single + traced[50:]:
        if charts and room.takes(charts):
            owner["charts"] = charts
    data["isTraced"] = any("charts" in event.data for event in events)
    left -= allowed_bytes - max(room.left, 0)

    media = media_of_rows(summary.model, listing.rows[: len(rows)], allowed, min(left, _MEDIA_BYTES))
    room = Room(left - sum(own.size for own in media.values()))
    for row, listed in zip(rows, listing.rows, strict=False):
        if listed.position in media and media[listed.position].spectra:
            row["charts"] = media[listed.position].spectra
        if room.left >= 0 and room.takes(cells := listed.cells):
            row["cells"] = cells
    return {
        "data": data,
        "events": events,
        "verdict": verdict(summary, causes) if is_detector else None,
        "causes": causes[:_MOST_CAUSES],
        "other_findings": sum(cause.count for cause in causes[_MOST_CAUSES:]),
        "listed_count": listing.count,
        "unfamiliar": gathered.unfamiliar,
        "recordings": _flagged_recordings(gathered),
        "media": media,
        "rows_with_cells": sum("cells" in row for row in rows),
    }


def _flagged_recordings(gathered: Gathered) -> list[dict[str, Any]]:
    if not gathered.recordings:
        return []
    table = concatenate_columns(gathered.recordings)
    flagged = np.flatnonzero(table["is_anomaly"] == 1)
    strongest = flagged[np.argsort(-table["anomaly_score"][flagged], kind="stable")[:_MOST_RECORDINGS]]
    return [{name: column[row] for name, column in table.items()} for row in strongest]


def _shares(summary: Summary) -> dict[str, list[tuple[str, float]]]:
    """Return the bar charts of classes or of views, by their headings."""
    estimator, total = summary.model.estimator, summary.counts.total()
    tallied = {name: count / total for name, count in summary.counts.items()}
    if summary.model.classifies:
        charts = {"Share of the predictions": tallied}
    elif len(estimator.view_names_) > 1:
        weights = getattr(estimator, "view_contributions_", None) or {}
        charts = {f"Flagged {summary.unit}s, by the view most at fault": tallied, "Its share of the score": weights}
    else:
        charts = {}
    return {name: sorted(own.items(), key=lambda item: -item[1])[:_MOST_BARS] for name, own in charts.items() if own}


def _marks(inputs: Sequence[Path], model_path: Path) -> dict[str, Any]:
    """Return how a file of marks starts, its name, and the command that takes it."""
    stem = re.sub(r"[^\w.-]+", "_", inputs[0].absolute().stem).strip("._-")[:60] if inputs else ""
    name = f"{stem or 'report'}.marks.json"
    return {
        "start": {FORMAT_KEY: FORMAT, "data": paths_from(model_path, inputs)},
        "name": name,
        "command": shortened(shlex.join(["manyview", "update", model_path.name, "--marks", name]), 400),
    }


def _title(paths: Sequence[Path]) -> str:
    """The inputs' names without their folders, which a reader elsewhere has no need to know."""
    return paths[0].absolute().name + (f" and {len(paths) - 1:,} more" if len(paths) > 1 else "") if paths else ""


def _inlined(*names: str) -> Markup:
    return Markup("\n".join((files("manyview.report") / "templates" / name).read_text("utf-8") for name in names))


def _digest(text: str) -> Markup:
    """Return how a Content-Security-Policy allows this script or style, and no other."""
    return Markup(f"'sha256-{b64encode(sha256(text.encode()).digest()).decode()}'")


def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("manyview.report"),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=lambda value: value if isinstance(value, Markup) else shortened(value, 2000),
        trim_blocks=True,
        lstrip_blocks=True,
    )
    filters = {"count": "{:,.0f}".format, "percent": percent, "short": shortened, "digest": _digest, "json": as_script}
    environment.filters.update(filters)
    return environment

"""The HTML report: one page that needs no other file and runs no script."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup
from matplotlib.axes import Axes

from manyview import __version__
from manyview.core.files import PathLike, atomic_output
from manyview.core.text import number, percent, shortened, time_text
from manyview.model.evaluation import Outcomes, figures
from manyview.report import plots
from manyview.report.cases import Reading, cases
from manyview.report.description import describe_model
from manyview.report.embedded import plot_url
from manyview.report.metric_plots import plot_embedding
from manyview.report.moved import MovedColumn
from manyview.report.style import GRID, plain
from manyview.report.summary import Summary, event_span
from manyview.report.timeline import MOST_SOURCES

_MOST_EVENTS = 50
_MOST_FACTS = 30
_LEAST_EMBEDDED, _MOST_EMBEDDED = 10, 500
_WIDE, _HALF = 9.6, 4.6
_LETTERS_ACROSS = 110


def write_report(
    summary: Summary, path: PathLike, title: str = "", model_name: str = "", picture_folders: Sequence[Path] = ()
) -> None:
    """Write the page for a `Summary(model, for_report=True)` that has been given all its batches.

    A picture that a table names is shown only if it lies under `picture_folders` or a training picture's folder.
    """
    model, labelled = summary.model, summary.outcomes.for_testing()
    measured = figures(model, labelled) if len(labelled) and (model.classifies or model.normal) else None
    sections = _classifier_sections if model.classifies else _detector_sections
    environment = Environment(
        loader=PackageLoader("manyview.report"),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=lambda value: value if isinstance(value, Markup) else shortened(value, 240),
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(number=number, count="{:,.0f}".format, percent=percent)
    template = "idle" if not summary.scored else "classifier" if model.classifies else "detector"
    page = environment.get_template(f"{template}.html").render(
        title=title,
        model_name=model_name,
        version=__version__,
        summary=summary,
        unit=summary.unit,
        figures=measured,
        cases=cases(summary, picture_folders),
        # By now `normal` may be the scored data's label, and not the one that the model was fitted on.
        facts=list(describe_model(model, with_label=False).items())[:_MOST_FACTS],
        **(sections(summary, labelled if measured else None) if summary.scored else {}),
    )
    with atomic_output(path) as temporary:
        temporary.write_text(page, encoding="utf-8")


def title_for(paths: Sequence[Path]) -> str:
    """The inputs' names without their folders, which a reader elsewhere has no need to know."""
    return paths[0].absolute().name + (f" and {len(paths) - 1:,} more" if len(paths) > 1 else "")


def _detector_sections(summary: Summary, labelled: Outcomes | None) -> dict[str, Any]:
    model, drawn = summary.model, {}
    drawn["timeline"] = plot_url(partial(_timeline, summary, labelled is not None), _WIDE, 2.9)
    if len(model.estimator.view_names_) > 1:
        if weights := getattr(model.estimator, "view_contributions_", None):
            drawn["weights"] = _shares_url(weights)
        if summary.flagged:
            blamed = [*model.estimator.view_names_, *summary.counts]  # A video's camera can be blamed too.
            views = {name: summary.counts[name] / summary.flagged for name in blamed}
            drawn["blame"] = _shares_url(views)
    if labelled is not None and 0 < (truth := ~labelled.is_normal(model)).sum() < len(labelled):
        scores, flagged = labelled.columns["anomaly_score"], labelled.columns["is_anomaly"] == 1
        drawn["roc"] = plot_url(lambda ax: plots.plot_roc(truth, scores, model.threshold, ax=ax), _HALF, 3.2)
        drawn["precision"] = plot_url(lambda ax: plots.plot_precision_recall(truth, scores, ax=ax), _HALF, 3.2)
        height = _bars_height(len(np.unique(labelled.labels)))
        drawn["recall"] = plot_url(
            lambda ax: plots.plot_recall_by_label(labelled.names(), flagged, ax=ax).set_xlabel(""), _WIDE, height
        )
    events = (summary.events if summary.changes is None else None) or {"rows": np.empty(0)}
    return {
        "plots": drawn,
        "several_views": len(model.estimator.view_names_) > 1,
        "moved": [
            (m, Reading(m.name, m.typical, m.low, m.high) if isinstance(m, MovedColumn) else None)
            for m in summary.moved
        ],
        "event_count": len(events["rows"]),
        "events": [
            (event_span(events, i), events["rows"][i], events["top_view"][i], events["peak_score"][i])
            for i in np.sort(summary.strongest_events(_MOST_EVENTS))
        ],
    }


def _timeline(summary: Summary, has_labels: bool, ax: Axes) -> None:
    timeline, scores, truth = summary.timeline, summary.timeline.values, None
    if has_labels:
        truth, outcomes = np.zeros(summary.rows, bool), summary.outcomes
        truth[~np.isnan(scores)] = (outcomes.labels != "") & ~outcomes.is_normal(summary.model)
    plots.plot_scores(scores, summary.model.threshold, is_anomaly=truth, ax=ax)
    ax.set_xlabel(summary.unit.capitalize())
    if 1 < len(timeline.sources) <= MOST_SOURCES:
        _mark_sources(ax, timeline.sources, summary.rows)
    elif timeline.times and len(timeline.sources) <= 1:
        known = np.array(list(timeline.times))
        rows = np.unique(known[np.abs(known[:, None] - np.linspace(0, summary.rows - 1, 6)).argmin(0)])
        ax.set_xticks(rows, [plain(time_text(timeline.times[row]), 26).replace(" ", "\n", 1) for row in rows])
        ax.set_xlabel("Seconds" if summary.unit in ("frame", "segment") else "")


def _mark_sources(ax: Axes, sources: dict[int, str], rows: int) -> None:
    """Draw lines between the files or videos, and name those that are wide enough."""
    starts, sizes = np.array(list(sources)), np.diff([*sources, rows])
    for start in starts[1:]:
        ax.axvline(start - 0.5, color=GRID, zorder=0, linewidth=2)
    rooms = zip(sources.values(), _LETTERS_ACROSS * sizes // rows, strict=True)
    ax.set_xticks(starts + sizes / 2, [plain(Path(name).stem, room) if room >= 4 else "" for name, room in rooms])
    ax.set_xlabel("")


def _classifier_sections(summary: Summary, labelled: Outcomes | None) -> dict[str, Any]:
    drawn = {"classes": _shares_url({name: n / summary.scored for name, n in summary.counts.items()})}
    if labelled is not None:
        truth, predicted = labelled.names(), labelled.names("prediction")
        drawn["confusion"] = plot_url(lambda ax: plots.plot_confusion(truth, predicted, ax=ax), _HALF, _HALF)
    if summary.sample.views is not None and len(summary.sample.views) >= _LEAST_EMBEDDED:
        drawn["embedding"] = plot_url(partial(_embedding, summary), _HALF, _HALF)
    return {"plots": drawn, "unfamiliar": int((summary.timeline.values <= 0.05).sum())}


def _embedding(summary: Summary, ax: Axes) -> None:
    names = [summary.outcomes.class_names.get(label, label) for label in summary.sample.labels.tolist()]
    plot_embedding(summary.sample.views, np.array(names), summary.model.estimator, ax=ax, max_rows=_MOST_EMBEDDED)
    ax.set_title("")


def _shares_url(shares: dict[str, float]) -> str:
    return plot_url(
        lambda ax: plots.plot_view_contributions(shares, ax=ax).set_xlabel(""), _HALF, _bars_height(len(shares))
    )


def _bars_height(count: int) -> float:
    return 0.35 + 0.28 * min(count, plots.MOST_BARS)

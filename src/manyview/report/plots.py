"""Plots of scores and of how they match labels. Each draws on `ax`, or on a new figure, and returns the axes."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, PercentFormatter, StrMethodFormatter
from numpy.typing import ArrayLike
from sklearn.metrics import auc, precision_recall_curve, roc_curve

from manyview.core.calibration import NEVER, evenly_spaced
from manyview.core.text import label_order, percent
from manyview.core.types import Array
from manyview.io.labels import label_texts
from manyview.report.style import ALARM, CALM, GRID, INK, MUTED, axes, plain

_MOST_POINTS = 1000
MOST_BARS = 20


def plot_scores(
    scores: ArrayLike, threshold: float | None = None, *, is_anomaly: ArrayLike | None = None, ax: Axes | None = None
) -> Axes:
    """Scores by row, red above `threshold`, with a strip under the rows that `is_anomaly` marks.

    Of many rows, each sliver shows its range and its median, so that no peak is lost.
    """
    ax, values = axes(ax), np.asarray(scores, float)
    level = np.inf if threshold is None or threshold == NEVER else threshold
    (_draw_points if len(values) <= 3 * _MOST_POINTS else _draw_slivers)(ax, values, level)
    if np.isfinite(level):
        ax.axhline(level, color=INK, linewidth=1, linestyle="--", label="threshold")
    if is_anomaly is not None and (marked := np.flatnonzero(is_anomaly)).size:
        step = max(1, len(values) // _MOST_POINTS)
        edges = np.flatnonzero(np.diff(np.r_[0, np.bincount(marked // step) > 0, 0])).reshape(-1, 2) * step
        spans = [(start - 0.5, end - start) for start, end in edges]
        strip: dict[str, Any] = {"transform": ax.get_xaxis_transform(), "color": "#e9a23b", "linewidth": 0.3}
        ax.broken_barh(spans, (0, 0.03), label="labelled anomalous", **strip)
    _tame_outliers(ax, values[np.isfinite(values)], level)
    ax.margins(x=0.01, y=0.09)
    ax.set(xlabel="Row", ylabel="Anomaly score")
    ax.xaxis.set(major_locator=MaxNLocator(integer=True), major_formatter=StrMethodFormatter("{x:,.0f}"))
    ax.grid(axis="y", color=GRID)
    ax.legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=4, frameon=False, borderaxespad=0, labelcolor=MUTED)
    return ax


def _draw_points(ax: Axes, values: Array, level: float) -> None:
    size = float(np.clip(5000 / max(len(values), 1), 4, 18))
    for rows, colour, name in ((values <= level, CALM, "not flagged"), (values > level, ALARM, "flagged")):
        ax.scatter(np.flatnonzero(rows), values[rows], s=size, color=colour, alpha=0.8, linewidths=0, label=name)


def _draw_slivers(ax: Axes, values: Array, level: float) -> None:
    starts = np.linspace(0, len(values), _MOST_POINTS, endpoint=False).astype(int)
    low, high = np.fmin.reduceat(values, starts), np.fmax.reduceat(values, starts)
    ax.vlines(starts, low, np.clip(level, low, high), color=CALM, alpha=0.35, linewidth=0.8)
    above = high > level
    ax.vlines(starts[above], np.fmax(low, level)[above], high[above], color=ALARM, alpha=0.35, linewidth=0.8)
    ax.scatter(starts[above], high[above], s=5, color=ALARM, linewidths=0, zorder=3, label="flagged peak")
    parts = (part[~np.isnan(part)] for part in np.split(values, starts[1:]))
    medians = [np.median(part) if part.size else np.nan for part in parts]
    ax.plot(starts, medians, color="#24496e", linewidth=0.8, label="median")


def _tame_outliers(ax: Axes, values: Array, level: float) -> None:
    """Go logarithmic far from zero where a few huge scores would flatten the rest."""
    if values.size:
        usual = max(np.abs(np.percentile(values, [5, 50])).max(), 1e-12) if np.isinf(level) else max(abs(level), 1e-12)
        if values.max() > 20 * max(usual, -values.min()):
            ax.set_yscale("symlog", linthresh=10 ** np.ceil(np.log10(max(usual, -values.min()))), linscale=2)
            ax.yaxis.set_major_formatter(StrMethodFormatter("{x:g}"))


def plot_roc(
    is_anomaly: ArrayLike, scores: ArrayLike, threshold: float | None = None, *, ax: Axes | None = None
) -> Axes:
    """Detections against false alarms over all thresholds, with a dot at `threshold`."""
    ax, truth, values = axes(ax), np.asarray(is_anomaly, bool), np.asarray(scores)
    false_alarms, detected, _ = roc_curve(truth, values)
    ax.plot([0, 1], [0, 1], color="#b6c0cb", linewidth=1, linestyle=":")
    _draw_curve(ax, false_alarms, detected, color=CALM, label=f"AUROC {percent(auc(false_alarms, detected))}")
    if threshold is not None:
        flagged = values > threshold
        ax.plot(flagged[~truth].mean(), flagged[truth].mean(), "o", color=ALARM, label="at the threshold")
    return _unit_square(ax, "Normal rows flagged", "Anomalies flagged", "lower right")


def plot_precision_recall(is_anomaly: ArrayLike, scores: ArrayLike, *, ax: Axes | None = None) -> Axes:
    """Precision against recall, both for finding anomalies and, as AUPR is defined, for finding normal rows."""
    ax, truth, values = axes(ax), np.asarray(is_anomaly, bool), np.asarray(scores)
    for name, colour, wanted, ranking in (("anomalies", ALARM, truth, values), ("normal rows", CALM, ~truth, -values)):
        precision, recall, _ = precision_recall_curve(wanted, ranking)
        area = -np.diff(recall) @ precision[:-1]
        _draw_curve(ax, recall, precision, color=colour, drawstyle="steps-post", label=f"{name}: area {percent(area)}")
    return _unit_square(ax, "Recall", "Precision", "lower left")


def _draw_curve(ax: Axes, x: Array, y: Array, **style: Any) -> None:
    shown = evenly_spaced(len(x), _MOST_POINTS)
    ax.plot(x[shown], y[shown], linewidth=1.8, **style)


def _unit_square(ax: Axes, xlabel: str, ylabel: str, corner: Any) -> Axes:
    ax.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02), xlabel=xlabel, ylabel=ylabel)
    ax.xaxis.set_major_formatter(PercentFormatter(1))
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    ax.grid(color=GRID)
    ax.legend(loc=corner, frameon=False)
    return ax


def plot_view_contributions(detector: Any, *, ax: Axes | None = None) -> Axes:
    """Each view's share of a fitted detector's score. A dict of view name to share will also do."""
    shares = detector if isinstance(detector, Mapping) else detector.view_contributions_
    return _bars(axes(ax), dict(sorted(shares.items(), key=lambda item: -item[1])), "Share")


def plot_recall_by_label(labels: ArrayLike, flagged: ArrayLike, *, ax: Axes | None = None) -> Axes:
    """The share of each label's rows that is flagged; of many labels, the commonest."""
    return _bars(axes(ax), shares_by_label(labels, flagged), "Rows flagged")


def shares_by_label(labels: ArrayLike, flagged: ArrayLike) -> dict[str, float]:
    names, codes, counts = np.unique(label_texts(np.asarray(labels)), return_inverse=True, return_counts=True)
    shares = np.bincount(codes, np.asarray(flagged, bool)) / counts
    common = np.argsort(-counts, kind="stable")[:MOST_BARS]
    return {f"{names[i]} ({counts[i]:,})": shares[i] for i in sorted(common, key=lambda i: -shares[i])}


def _bars(ax: Axes, shares: Mapping[str, float], xlabel: str) -> Axes:
    names, values = list(shares)[:MOST_BARS], list(shares.values())[:MOST_BARS]
    bars = ax.barh(range(len(names)), values, color=CALM, height=0.62)
    ax.bar_label(bars, list(map(percent, values)), padding=4, color=INK)
    ax.set_yticks(range(len(names)), [plain(name) for name in names])
    ax.set(xlim=(0, 1.18 * (max(values, default=0) or 1)), ylim=(len(names) - 0.5, -0.5), xlabel=xlabel, xticks=[])
    ax.spines["bottom"].set_visible(False)
    ax.tick_params(length=0, labelcolor=INK)
    return ax


def plot_confusion(truth: ArrayLike, predicted: ArrayLike, *, ax: Axes | None = None) -> Axes:
    """Counts of true against predicted classes, shaded by share of the true class.

    Of many classes, those with the most mistakes are shown.
    """
    ax, texts = axes(ax), [label_texts(np.asarray(labels)) for labels in (truth, predicted)]
    names, codes = np.unique(np.concatenate(texts), return_inverse=True)
    true, guessed = codes.reshape(2, -1)
    mistakes = np.bincount(np.r_[true[true != guessed], guessed[true != guessed]], minlength=len(names))
    shown = sorted(np.argsort(-mistakes, kind="stable")[:MOST_BARS], key=lambda i: label_order(names[i]))
    counts = np.array([np.bincount(guessed[true == i], minlength=len(names)) for i in shown])
    shares = (counts / np.maximum(counts.sum(1, keepdims=True), 1))[:, shown]
    ax.pcolormesh(
        np.arange(len(shown)), np.arange(len(shown)), shares, cmap="Blues", vmin=0, vmax=1.1, shading="nearest"
    )
    for row, column in zip(*np.nonzero(shares), strict=True):
        colour = "white" if shares[row, column] > 0.6 else INK
        size = "medium" if len(shown) <= 10 else "x-small"
        ax.text(column, row, f"{counts[row, shown[column]]:,}", ha="center", va="center", color=colour, size=size)
    ticks = [plain(names[i], 20) for i in shown]
    slanted: dict[str, Any] = {"rotation": 45, "ha": "right"} if sum(map(len, ticks)) > 40 else {}
    ax.set_xticks(range(len(shown)), ticks, **slanted)
    ax.set_yticks(range(len(shown)), ticks)
    ax.set(xlabel="Predicted", ylabel="True", ylim=(len(shown) - 0.5, -0.5), aspect="equal")
    return ax

"""Plots of a learned metric: its embedding, and how its objective converged."""

from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator
from scipy import sparse
from sklearn.decomposition import TruncatedSVD
from sklearn.manifold import TSNE

from manyview.classify.base import as_labels, stratified_sample
from manyview.core import blocks as ops
from manyview.core.inputs import as_views
from manyview.core.scaling import Scaler
from manyview.core.seeds import generator
from manyview.core.text import label_order
from manyview.core.types import Array, Block
from manyview.errors import InputError
from manyview.report.style import CALM, axes, plain

_MARKERS = "o^sDv"
_MOST_IN_LEGEND = 20
_TSNE_WIDTH = 50


def plot_embedding(
    X: Any,
    labels: Any,
    metric: Any = None,
    ax: Axes | None = None,
    *,
    scaling: str = "auto",
    max_rows: int = 1000,
    random_state: Any = 0,
) -> Axes:
    """A t-SNE map of up to `max_rows` samples by class: before learning, or under a fitted learner or `Classifier`.

    Without `metric` the views lie side by side after `scaling`; give "none" for an embedding that you already have.
    """
    views, rng = as_views(X, getattr(metric, "views", None)), generator(random_state)
    classes, codes = np.unique(as_labels(labels, len(views)), return_inverse=True)
    rows = stratified_sample(codes, max_rows, rng)
    if metric is None:
        parts = [Scaler(block, scaling).transform(block[rows]) for block in views.blocks.values()]
        points = sparse.hstack([ops.as_sparse(part) for part in parts], format="csr")
    else:
        points = metric.transform(views[rows])
    x, y = _in_two_dimensions(points, int(rng.integers(2**31))).T
    ax, shown, colours = axes(ax), codes[rows], colormaps["tab10"]
    order = sorted(range(len(classes)), key=lambda c: label_order(classes[c]))
    marks = [
        ax.scatter(x[shown == c], y[shown == c], s=12, color=colours(i % 10), marker=_MARKERS[i // 10 % 5], lw=0)
        for i, c in enumerate(order)
    ]
    if len(classes) <= _MOST_IN_LEGEND:
        names = [plain(classes[c]) for c in order]
        ax.legend(marks, names, loc="center left", bbox_to_anchor=(1, 0.5), frameon=False, fontsize="small")
    ax.set(xticks=[], yticks=[], title="As given (t-SNE)" if metric is None else "Under the learned metric (t-SNE)")
    return ax


def _in_two_dimensions(points: Block, seed: int) -> Array:
    n, width = points.shape
    if n < 2:
        raise InputError("A map of the samples takes at least two rows.")
    if width > _TSNE_WIDTH:
        points = TruncatedSVD(_TSNE_WIDTH, random_state=seed).fit_transform(points)
    points = ops.dense(points)
    # t-SNE's start from principal components needs two of them, and divides by the first one's spread.
    start = "pca" if points.shape[1] > 1 and np.ptp(points, axis=0).any() else "random"
    return TSNE(perplexity=min(30, max(1, (n - 1) / 3)), init=start, max_iter=500, random_state=seed).fit_transform(
        points
    )


def plot_convergence(learner: Any, ax: Axes | None = None) -> Axes:
    """The objective by iteration, of a fitted FISH-MML learner or a `Classifier` that has one."""
    objective = getattr(getattr(learner, "metric_", learner), "objective_", None)
    if objective is None:
        raise InputError("Only a fitted FishMML, FishMMLCV or KernelFishMML has an objective to plot.")
    ax = axes(ax)
    ax.plot(objective, marker="o", color=CALM)
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    ax.ticklabel_format(axis="y", useOffset=False)
    ax.set(xlabel="Iteration", ylabel="Objective")
    return ax

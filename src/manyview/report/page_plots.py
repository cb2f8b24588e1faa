"""The page's plots against labels, which Matplotlib draws."""

from functools import partial
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from manyview.model.evaluation import Outcomes
from manyview.report import plots
from manyview.report.embedded import plot_url
from manyview.report.metric_plots import plot_embedding
from manyview.report.summary import Summary

_LEAST_EMBEDDED, _MOST_EMBEDDED = 10, 500
_WIDTH, _CURVE_HEIGHT = 4.2, 3.0


def page_plots(summary: Summary, labelled: Outcomes | None) -> dict[str, Any]:
    """Return `plots`, which maps a heading to a data URL, and a detector's share of flags `by_label`."""
    model, drawn = summary.model, {}
    if model.classifies:
        if labelled is not None:
            truth, predicted = labelled.names(), labelled.names("prediction")
            drawn["Confusion matrix"] = plot_url(
                lambda ax: plots.plot_confusion(truth, predicted, ax=ax), _WIDTH, _WIDTH
            )
        if summary.sample.views is not None and len(summary.sample.views) >= _LEAST_EMBEDDED:
            drawn["The learnt space (t-SNE of a sample)"] = plot_url(partial(_embedding, summary), _WIDTH, _WIDTH)
    if model.classifies or labelled is None or not 0 < (faulty := ~labelled.is_normal(model)).sum() < len(labelled):
        return {"plots": drawn}
    scores, flagged, size = (
        labelled.columns["anomaly_score"],
        labelled.columns["is_anomaly"] == 1,
        (_WIDTH, _CURVE_HEIGHT),
    )
    drawn["ROC curve"] = plot_url(lambda ax: plots.plot_roc(faulty, scores, model.threshold, ax=ax), *size)
    drawn["Precision and recall"] = plot_url(lambda ax: plots.plot_precision_recall(faulty, scores, ax=ax), *size)
    return {"plots": drawn, "by_label": list(plots.shares_by_label(labelled.names(), flagged).items())}


def _embedding(summary: Summary, ax: Axes) -> None:
    assert summary.gathered
    class_names = summary.gathered.outcomes.class_names
    names = [class_names.get(label, label) for label in summary.sample.labels.tolist()]
    plot_embedding(summary.sample.views, np.array(names), summary.model.estimator, ax=ax, max_rows=_MOST_EMBEDDED)
    ax.set_title("")

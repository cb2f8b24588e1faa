"""Plots, each of which takes an `ax`, and the HTML page."""

from manyview.report.metric_plots import plot_convergence, plot_embedding
from manyview.report.plots import (
    plot_confusion,
    plot_precision_recall,
    plot_recall_by_label,
    plot_roc,
    plot_scores,
    plot_view_contributions,
)

__all__ = [
    "plot_confusion",
    "plot_convergence",
    "plot_embedding",
    "plot_precision_recall",
    "plot_recall_by_label",
    "plot_roc",
    "plot_scores",
    "plot_view_contributions",
]

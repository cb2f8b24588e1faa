"""Summaries in words, plots, and the HTML report."""

from manyview.lazy import lazy_names

__all__, __getattr__ = lazy_names(
    __name__,
    {
        "metric_plots": ["plot_convergence", "plot_embedding"],
        "plots": [
            "plot_confusion",
            "plot_precision_recall",
            "plot_recall_by_label",
            "plot_roc",
            "plot_scores",
            "plot_view_contributions",
        ],
    },
)

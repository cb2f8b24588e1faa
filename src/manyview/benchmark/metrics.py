"""The figures of one fit, from 0 to 1."""

import numpy as np
from sklearn.metrics import pair_confusion_matrix, precision_recall_fscore_support

from manyview.core.metrics import detection_metrics
from manyview.core.types import Array
from manyview.errors import unknown

BY_KIND = {
    "auroc_attribute": "AUROC on attribute outliers",
    "auroc_class": "AUROC on class outliers",
    "auroc_class_attribute": "AUROC on class-attribute outliers",
}
_DETECTION = {
    "auroc": "AUROC",
    **BY_KIND,
    "aupr": "AUPR",
    "tnr95": "TNR at 95% TPR",
    "false_alarms": "False alarms",
}
_CLASSIFICATION = {
    "accuracy": "Accuracy",
    "pair_f1": "F1 over pairs",
    "pair_precision": "Precision over pairs",
    "pair_recall": "Recall over pairs",
    "macro_f1": "Macro F1",
    "macro_precision": "Macro precision",
    "macro_recall": "Macro recall",
}
TITLES = _DETECTION | _CLASSIFICATION
# False alarms should equal the rate that was asked for, so no method is best at them.
UNRANKED = {"false_alarms"}


def check_metric(name: str | None, classify: bool) -> None:
    known = _CLASSIFICATION if classify else _DETECTION
    if name is not None and name not in known:
        raise unknown("metric", name, known)


def detection_figures(
    is_anomaly: Array, scores: Array, threshold: float | None = None, kinds: Array | None = None
) -> dict[str, float]:
    """The ranking metrics, each kind of anomaly against the normal rows, and the share of those that are flagged."""
    figures = detection_metrics(is_anomaly, scores)
    for kind in () if kinds is None else np.unique(kinds[is_anomaly]):
        rows = ~is_anomaly | (kinds == kind)
        figures[f"auroc_{kind}"] = detection_metrics(is_anomaly[rows], scores[rows])["auroc"]
    if threshold is not None:
        figures["false_alarms"] = float(np.mean(scores[~is_anomaly] > threshold))
    return figures


def classification_figures(truth: Array, predicted: Array) -> dict[str, float]:
    """Accuracy, macro averages, and the pair counts of Zhang et al.: a positive is two samples of one class."""
    (_, joined_wrongly), (parted_wrongly, joined) = pair_confusion_matrix(truth, predicted)
    precision, recall, f1, _ = precision_recall_fscore_support(truth, predicted, average="macro", zero_division=0)
    figures = {
        "accuracy": np.mean(truth == predicted),
        "pair_f1": 2 * joined / max(2 * joined + joined_wrongly + parted_wrongly, 1),
        "pair_precision": joined / max(joined + joined_wrongly, 1),
        "pair_recall": joined / max(joined + parted_wrongly, 1),
        "macro_f1": f1,
        "macro_precision": precision,
        "macro_recall": recall,
    }
    return {name: float(value) for name, value in figures.items()}

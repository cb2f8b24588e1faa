"""How well scores rank anomalies above normal samples."""

import numpy as np
from sklearn.metrics import auc, average_precision_score, roc_auc_score, roc_curve

from manyview.core.types import Array
from manyview.errors import InputError


def anomaly_precision(is_anomaly: Array, scores: Array) -> float:
    """Returns the average precision with the anomalies as the positive class."""
    return float(average_precision_score(np.asarray(is_anomaly, bool), np.asarray(scores, np.float64)))


def partial_auc(is_anomaly: Array, scores: Array) -> float:
    """The area under the ROC curve up to 10% false alarms, as DCASE computes it: chance is 0.5, and the best 1."""
    return float(roc_auc_score(np.asarray(is_anomaly, bool), np.asarray(scores, np.float64), max_fpr=0.1))


def detection_metrics(is_anomaly: Array, scores: Array) -> dict[str, float]:
    """AUROC, AUPR and TNR at 95% TPR, from 0 to 1. Higher scores are more anomalous.

    As in Wang et al., normal is the positive class: `tnr95` is the share of anomalies that are caught
    while 95% of the normal samples pass.
    """
    is_normal, normality = ~np.asarray(is_anomaly, bool), -np.asarray(scores, np.float64)
    if is_normal.all() or not is_normal.any():
        raise InputError("Ranking metrics take both normal and anomalous samples.")
    false_positive, true_positive, _ = roc_curve(is_normal, normality, drop_intermediate=False)
    return {
        "auroc": float(auc(false_positive, true_positive)),
        "aupr": float(average_precision_score(is_normal, normality)),
        "tnr95": float(1 - false_positive[np.searchsorted(true_positive, 0.95)]),
    }

"""Results and figures by recording, from those of its segments."""

import numpy as np

from manyview.core.types import Array
from manyview.detect.sound.recordings import runs_of
from manyview.errors import InputError
from manyview.io.recordings import SOURCE
from manyview.model.sources.base import Source

STRETCH_P_VALUE, RECORDING_P_VALUE, RECORDING_IS_ANOMALY = (
    "stretch_p_value",
    "recording_p_value",
    "recording_is_anomaly",
)


def verdicts_by_recording(results: dict[str, Array], source: Source, rate: float) -> dict[str, Array]:
    """Return the `recordings_table` of any detector of sound.

    A model of whole recordings cuts only an unusually long one. Its parts' p-values are joined by Simes's rule.
    """
    if source.name != "sound" or "anomaly_score" not in results:
        raise InputError("`recordings` takes a detector of sound files or signals.")
    if RECORDING_P_VALUE in results:
        return recordings_table(results)
    joined = np.full(len(results[SOURCE]), np.nan)
    for rows in runs_of(results[SOURCE]):
        if len(own := np.sort(results["p_value"][rows][results["p_value"][rows] >= 0])):
            joined[rows] = (own * len(own) / np.arange(1, len(own) + 1)).min()
    flagged = (
        np.where(np.isnan(joined), np.nan, joined <= rate)
        if np.isnan(joined).any()
        else (joined <= rate).astype(np.int8)
    )
    return recordings_table(
        results | {STRETCH_P_VALUE: joined, RECORDING_P_VALUE: joined, RECORDING_IS_ANOMALY: flagged}
    )


def recordings_table(results: dict[str, Array]) -> dict[str, Array]:
    """Return a row per recording: how many segments it has and were flagged, their mean score, and its verdict.

    A flagged recording's reason is that of the strangest segment in its strangest stretch.
    """
    runs, scores = runs_of(results[SOURCE]), results["anomaly_score"]
    in_strangest = np.where(results[STRETCH_P_VALUE] == results[RECORDING_P_VALUE], scores, -np.inf)
    peaks = np.array([rows[in_strangest[rows].argmax()] for rows in runs])
    return {
        SOURCE: results[SOURCE][peaks],
        "segments": np.array([len(rows) for rows in runs]),
        "flagged": np.array([np.count_nonzero(results["is_anomaly"][rows] == 1) for rows in runs]),
        "anomaly_score": np.array([_mean(scores[rows]) for rows in runs]),
        "p_value": results[RECORDING_P_VALUE][peaks],
        "is_anomaly": results[RECORDING_IS_ANOMALY][peaks],
        "reason": np.where(results[RECORDING_IS_ANOMALY][peaks] == 1, results["reason"][peaks], ""),
    }


def sound_figures(outcomes: dict[str, Array], is_normal: Array) -> dict[str, float | None]:
    """Return DCASE's partial AUC and, where rows are segments, the figures by recording.

    As in DCASE, a recording is ranked by its segments' mean score. It is normal if all of them are.
    """
    from manyview.core.metrics import detection_metrics, partial_auc  # Slow to import, and scoring does without.

    scores = outcomes["anomaly_score"]
    figures = {"partial_auc": partial_auc(~is_normal, scores) if 0 < is_normal.mean() < 1 else None}
    if RECORDING_IS_ANOMALY not in outcomes:
        return figures
    runs = runs_of(outcomes[SOURCE])
    normal, means = np.array([is_normal[rows].all() for rows in runs]), np.array([scores[rows].mean() for rows in runs])
    flagged, both = outcomes[RECORDING_IS_ANOMALY][[rows[0] for rows in runs]], 0 < normal.mean() < 1
    return figures | {
        "recording_auroc": detection_metrics(~normal, means)["auroc"] if both else None,
        "recording_partial_auc": partial_auc(~normal, means) if both else None,
        "recording_false_alarm_rate": float(flagged[normal].mean()) if normal.any() else None,
        "recording_detection_rate": None if normal.all() else float(flagged[~normal].mean()),
    }


def _mean(scores: Array) -> float:
    return float(np.nanmean(scores)) if (scores == scores).any() else np.nan

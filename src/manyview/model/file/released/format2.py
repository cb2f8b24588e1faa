"""Convert the parts of a format-2 file whose kinds have another shape today."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from manyview.core.stored import State
from manyview.model.file import registry

_OF_THE_DEFAULT_METHOD = ("layout_", "kernels_", "numbers_", "categories_", "fusion_", "own_rows_", "links_", "given_")

# Parts that today's method still has, under another kind.
_RENAMED = {
    "detect.gaussian-process": "detect.novelty-process",
    "detect.rare-words": "detect.rarity-geometry",
    "detect.row-size": "detect.size-geometry",
    "detect.ruler": "detect.column-scaler",
    "detect.scaled-columns": "detect.geometry",
    "detect.tails": "detect.error-tails",
}


def restore(kind: str, version: int, state: State, *, drop_unknown: bool = False) -> Any:
    """Return today's object for a part. The parts within its state are already converted."""
    if kind.startswith(("log.", "dynamics.")):
        return _part_of_a_log(kind, state)
    kind = _RENAMED.get(kind, kind)
    if kind in _CONVERTED:
        kind, version, state = *_CONVERTED[kind](state, version), state
    return registry.restore(kind, version, state, drop_unknown=drop_unknown)


def _with_alarm(state: State) -> None:
    """A detector held its calibrator itself."""
    if "calibrator_" in state:
        alarm = {"calibrator": state.pop("calibrator_"), "rate": state.get("false_alarm_rate", 0.05)}
        state["alarm_"] = restore("model.alarm", 1, alarm)
        for key, value in {"set_aside_": np.empty(0, int), "known_faults_": None, "accepted_": None}.items():
            state.setdefault(key, value)


def _alarm(state: State, version: int) -> tuple[str, int]:
    unset = ("gap_rows", "gap_seconds", "limit", "budget", "false_events", "row_seconds")
    state.update(dict.fromkeys(unset) | {"rate": 0.05, "least_rows": 1, "by_cause": False, "usual_spike": 0.0} | state)
    return "detect.alarm", 1


def _default_detector(state: State, version: int) -> tuple[str, int]:
    """Its method becomes the one check of a scorer, which leaves the scores as they were."""
    _with_alarm(state)
    if "fusion_" in state:
        if version == 1:
            _with_kernels_alone(state)
        own = {key: state.pop(key, None) for key in _OF_THE_DEFAULT_METHOD}
        own |= {key: state[key] for key in ("schema_", "normal_ranges_")}
        checks = [restore("released.summed-odds", 1, own)]
        state["scorer_"] = restore("detect.scorer", 1, {"checks": checks, "scales": []})
        state |= {"method_": None, "given_": None}
    return "detect.detector", 1


def _with_kernels_alone(state: State) -> None:
    """Version 1 had no other part, and held theirs itself."""
    from manyview.model.file.released.odds.odds import Odds, Terms

    keys = "sparse_views", "facets", "main_facets", "guessers", "agreement"
    kernels = restore("detect.kernels", 1, {key: state.pop(f"{key}_", None) for key in keys} | {"gap_discount": 0.0})
    views, none = np.arange(len(kernels.main_facets)), np.empty(0, int)
    terms = Terms(np.empty((0, len(kernels.facets) + len(views))), *np.empty((3, 0, 0)))
    state.update(kernels_=kernels, fusion_=Odds(terms, state["fusion_"], True, [views, none, none], len(views)))


def _deep_detector(state: State, version: int) -> tuple[str, int]:
    _with_alarm(state)
    return "deep.detector", version


def _part_of_a_log(kind: str, state: State) -> Any:
    """Only the columns and the alarm outlive the new fit. The parts within the old encoder are dropped."""
    from manyview.model.file.released import log

    if kind == "log.detector":
        _with_alarm(state)
        return log.ReleasedLogDetector.of(state)
    return log.readings_of(state) if kind == "dynamics.encoder" else None


def _pipeline(state: State, version: int) -> tuple[str, int]:
    """The rule for events joins the detector's threshold."""
    rule, estimator = state.pop("alarm"), state["estimator"]
    if own := getattr(estimator, "alarm_", None):
        is_log = getattr(estimator, "is_outdated", False)
        estimator.alarm_ = replace(rule, rate=own.rate, calibrator=own.calibrator, by_cause=is_log)
    return "model.pipeline", version


def _video_pipeline(state: State, version: int) -> tuple[str, int]:
    """What the source had learnt goes to an encoder."""
    state["frame_alarm"] = replace(state.pop("alarm"), rate=state["estimator"].false_alarm_rate)
    options, objects = state["source"].options, state["source"].objects_
    state["source"] = restore("video.frame-source", 1, {"options": options, "training_rate": objects.frame_rate})
    state["encoding"].encoders = [
        restore("video.encoder", 1, {"columns": ["moment"], "view": "", "transformer": objects})
    ]
    return "video.released-pipeline", version


def _photographs(state: State, version: int) -> tuple[str, int]:
    if "widths_" in state:
        state.setdefault("folders_", [])
    return "photographs.encoder", version


def _sound(state: State, version: int) -> tuple[str, int]:
    if "analysis_" in state:
        state.setdefault("folders_", [])
    return "sound.encoder", version


def _sentences(state: State, version: int) -> tuple[str, int]:
    state.setdefault("revision", None)
    return "text.sentences", version


# Each function changes a part's state in place, and returns the kind and version that it then has.
_CONVERTED: dict[str, Callable[[State, int], tuple[str, int]]] = {
    "deep.detector": _deep_detector,
    "detect.default": _default_detector,
    "model.alarm": _alarm,
    "model.pipeline": _pipeline,
    "photographs.encoder": _photographs,
    "sound.encoder": _sound,
    "text.sentences": _sentences,
    "video.pipeline": _video_pipeline,
}

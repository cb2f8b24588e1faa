"""Convert the objects of a format-1 file, which holds each one's class name and attributes.

An object becomes version 1 of its kind, whose keys are the old attributes. Later changes are then each part's own
upgrades, so the tables here never change.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from math import prod
from typing import Any

from manyview.core.stored import State
from manyview.model.file.released.format2 import restore

_KINDS = {
    "core.Calibrator": "core.calibration",
    "core.Scaler": "core.scaling",
    "core.Schema": "core.schema",
    "deep.Architecture": "deep.architecture",
    "deep.Autoencoders": "deep.dae",
    "deep.CorrelationAlignment": "deep.dcca",
    "deep.DeepDetector": "deep.detector",
    "deep.DeepSVDD": "deep.dsv",
    "deep.DistanceAlignment": "deep.dis",
    "deep.GapAwareFusion": "deep.late-fusion",
    "deep.GapCorrection": "deep.gap-correction",
    "deep.MaxFusion": "deep.max",
    "deep.NetworkFusion": "deep.nn",
    "deep.PlainPrediction": "deep.pprd",
    "deep.Scorer": "deep.trained-network",
    "deep.SimilarityAlignment": "deep.sim",
    "deep.SplitPrediction": "deep.sprd",
    "deep.SumFusion": "deep.sum",
    "deep.TensorFusion": "deep.tf",
    "deep.ViewPrediction": "deep.view-prediction",
    "detect.Agreement": "detect.view-agreement",
    "detect.Detector": "detect.default",
    "detect.Evidence": "detect.summed-odds",
    "detect.Facet": "detect.facet",
    "detect.Geometry": "detect.scaled-columns",
    "detect.LateFusion": "detect.late-fusion",
    "detect.NormalRange": "detect.normal-range",
    "detect.Normaliser": "detect.normal-scale",
    "detect.OwnRows": "detect.own-rows",
    "detect.Process": "detect.gaussian-process",
    "detect.SizeGeometry": "detect.row-size",
    "images.Backbones": "images.backbones",
    "images.Descriptors": "images.descriptors",
    "images.Dictionary": "images.dictionary",
    "images.Gallery": "images.gallery",
    "images.ImageOptions": "images.options",
    "images.Network": "images.timm-network",
    "images.PatchBank": "images.patch-bank",
    "metric.Classifier": "classify.classifier",
    "metric.EMGMML": "classify.emgmml",
    "metric.FishMML": "classify.fish",
    "metric.FishMMLCV": "classify.fish-cv",
    "metric.GMML": "classify.gmml",
    "metric.Geometry": "classify.view-coordinates",
    "metric.HMML": "classify.hmml",
    "metric.ITML": "classify.itml",
    "metric.KernelFishMML": "classify.kernel-fish",
    "metric.KernelRidgeMetric": "classify.kernel-ridge",
    "metric.LDML": "classify.ldml",
    "metric.LMNN": "classify.lmnn",
    "metric.LandmarkMap": "classify.landmark-map",
    "metric.LinearMap": "classify.linear-map",
    "metric.Link": "classify.softplus-link",
    "metric.Moments": "classify.moments",
    "metric.MultiViewKernel": "classify.matern-kernel",
    "metric.Projector": "classify.projection",
    "metric.Stream": "classify.running-moments",
    "model.TrainingRows": "model.training-rows",
    "tables.TableOptions": "tables.options",
    "video.Patches": "video.patches",
    "video.Summaries": "video.summaries",
    "video.VideoObjects": "video.objects",
    "video.VideoOptions": "video.options",
}
# What format 1 left in the code.
_CONSTANTS: dict[str, State] = {
    "core.Scaler": {"largest": 1e12},
    "detect.Agreement": {"damping": 0.15},
    "detect.Evidence": {"mismatch_odds": 0.2, "lone_fault_odds": 0.01, "shift": 2.0, "tail": 0.05},
    "detect.Facet": {"neighbours": 10},
    "detect.Geometry": {"farthest": 1e6},
    "detect.Process": {"noise": 0.1},
    "detect.SizeGeometry": {"farthest": 1e6},
    "images.PatchBank": {"strangest_share": 0.01},
    "metric.Classifier": {"usual_neighbours": 5},
    "metric.MultiViewKernel": {"donors": 5},
    "metric.Projector": {"ridge": 0.01},
    "deep.TensorFusion": {"largest_factor": 10.0},
}


def convert(name: str, attributes: State) -> Any:
    """Today's object for one of a format-1 file. The objects among its attributes are already converted."""
    return _REBUILT[name](attributes) if name in _REBUILT else _as_version_1(name, attributes)


def _as_version_1(name: str, attributes: State) -> Any:
    state = {"set_output" if key == "_sklearn_output_config" else key: value for key, value in attributes.items()}
    # A user's own class has its old name as its kind. Format 1 also kept whatever else had been set on an object.
    return restore(_KINDS.get(name, name), 1, state | _CONSTANTS.get(name, {}), drop_unknown=True)


def _video_objects(attributes: State) -> Any:
    limits = {"least_change": 18, "least_area": 100, "longest_aspect": 10, "most_covered": 0.6, "least_confidence": 0.5}
    return _as_version_1("video.VideoObjects", attributes | {"finder": restore("video.object-finder", 1, limits)})


def _model(old: State, source: Any, encoders: list[Any], kind: str = "model.pipeline", **more: Any) -> Any:
    schema = getattr(old["estimator"], "schema_", None)
    width = sum(map(prod, schema.shapes.values())) if schema else 0
    encoding = {"encoders": encoders, "context": [], "missing_codes": {}, "whole_views": {}, "width": width}
    alarm = {"calibrator": None, "gap_rows": None, "gap_seconds": None, "least_rows": 1} | more.pop("alarm", {})
    state = {
        "estimator": old["estimator"],
        "source": source,
        "encoding": restore("model.encoding", 1, encoding),
        "alarm": restore("model.alarm", 1, alarm),
        "normal": old.get("normal_", []),
        "trained_on": old.get("trained_on_"),
    }
    return restore(kind, 1, state | more)


def _table_model(old: State) -> Any:
    if not (features := old.get("extractor")):
        schema = old["estimator"].schema_
        fitted = {"schema_": schema, "label_": old.get("label_"), "origin_": old.get("origin_", "")}
        arrays = {"columns": list(schema.shapes), "view": "", "feature_names": schema.columns}
        source = restore("tables.array-source", 1, {"options": old["options"], **fitted})
        return _model(old, source, [restore("tables.arrays", 1, arrays)])
    layout, window = features["layout"], features["window"]
    encoders = [one for view, names in layout.views.items() for one in _table_encoders(features, view, names)]
    source = restore("tables.source", 1, {"options": old["options"], "layout_": layout})
    return _model(old, source, encoders, alarm={"gap_rows": max(2, (window or 0) // 2), "least_rows": 3})


def _table_encoders(features: State, view: str, names: list[str]) -> Iterator[Any]:
    window, values = (
        features["window"],
        {name: own for name in names if (own := features["categories"].get(name)) is not None},
    )
    if numeric := [name for name in names if name not in values]:
        numbers = {"columns": numeric, "view": view}
        yield restore("tables.numbers", 1, numbers)
        if window:
            yield restore("tables.windows", 1, numbers | {"window": window, "length": window, "longest_step": None})
    if values:
        learnt = {"values": values, "open_ended": features["open_ended"], "most_own": 50}
        yield restore("tables.one-hot", 1, {"columns": list(values), "view": view, **learnt})


def _layout(old: State) -> Any:
    categorical = old.pop("categorical")
    kinds = {name: "category" if name in categorical else "number" for names in old["views"].values() for name in names}
    return restore("tables.layout", 1, old | {"kinds": kinds, "time_style": "", "context": [], "only": []})


def _image_model(old: State) -> Any:
    images = {"columns": ["image"], "view": "", "transformer": old["extractor"], "galleries": old.get("galleries_", {})}
    return _model(old, restore("images.source", 1, {"options": old["options"]}), [restore("images.encoder", 1, images)])


def _video_model(old: State) -> Any:
    # The extractor keeps the training videos' frame rate. One in the options would override every later file's.
    options = replace(old["options"], frame_rate=None)
    source = restore("video.source", 1, {"options": options, "objects_": old["extractor"]})
    alarm = {"calibrator": old["calibrator_"], "gap_seconds": 1.0}
    return _model(old, source, [], "video.pipeline", alarm=alarm, still_score=old["still_score_"])


# Objects that have another shape today. A function gets the old attributes and returns what takes the object's
# place: a part from `restore`, or anything that its parent's function reads.
_REBUILT: dict[str, Callable[[State], Any]] = {
    "images.ImageModel": _image_model,
    "tables.Features": dict,
    "tables.Layout": _layout,
    "tables.TableModel": _table_model,
    "video.VideoModel": _video_model,
    "video.VideoObjects": _video_objects,
}

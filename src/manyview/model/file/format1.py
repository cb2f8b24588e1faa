"""Convert the objects of a format-1 file, which holds each one's class name and attributes.

An object becomes version 1 of its kind, whose keys are the old attributes. Later changes are then each part's own
upgrades, so the tables here never change.
"""

from collections.abc import Callable
from typing import Any

from manyview.core.stored import State
from manyview.model.file.registry import part_named, restore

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
    "images.ImageModel": "images.model",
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
    "tables.Features": "tables.features",
    "tables.Layout": "tables.layout",
    "tables.TableModel": "tables.model",
    "tables.TableOptions": "tables.options",
    "video.Patches": "video.patches",
    "video.Summaries": "video.summaries",
    "video.VideoModel": "video.model",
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
    "video.VideoObjects": {"most_frames_a_moment": 24},
}


def convert(name: str, attributes: State) -> Any:
    """Today's object for one of a format-1 file. The objects among its attributes are already converted."""
    return _REBUILT[name](attributes) if name in _REBUILT else _as_version_1(name, attributes)


def _as_version_1(name: str, attributes: State) -> Any:
    state = {"set_output" if key == "_sklearn_output_config" else key: value for key, value in attributes.items()}
    # A user's own class has its old name as its kind. Format 1 also kept whatever else had been set on an object.
    return part_named(_KINDS.get(name, name)).restore(state | _CONSTANTS.get(name, {}), 1, drop_unknown=True)


def _video_objects(attributes: State) -> Any:
    limits = {"least_change": 18, "least_area": 100, "longest_aspect": 10, "most_covered": 0.6, "least_confidence": 0.5}
    return _as_version_1("video.VideoObjects", attributes | {"finder": restore("video.object-finder", 1, limits)})


# Objects that have another shape today. A function gets the old attributes and returns what takes the object's
# place: a part from `restore`, or anything that its parent's function reads.
_REBUILT: dict[str, Callable[[State], Any]] = {"video.VideoObjects": _video_objects}

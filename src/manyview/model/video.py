"""Make a model of a fixed camera from a detector of one's own."""

from manyview.detect.base import BaseDetector
from manyview.model.model import Model
from manyview.model.sources.video import VideoSource
from manyview.options.video import VideoOptions


def VideoModel(estimator: BaseDetector, options: VideoOptions) -> Model:
    """Return an unfitted `Model` of video, in which `estimator` scores the moving objects."""
    return Model(estimator, VideoSource(options))

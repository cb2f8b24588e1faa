"""Frames as an encoder's rows."""

from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass
from itertools import compress, pairwise
from typing import Self

import numpy as np

from manyview.core.records import Records
from manyview.core.splitter import held_out_folds
from manyview.core.stored import stored
from manyview.core.types import Array
from manyview.core.views import Views
from manyview.extract.base import Encoder, Memory
from manyview.extract.video.describer import Describer
from manyview.extract.video.objects import Moment, VideoObjects, measurements
from manyview.io.images import object_array

# The two columns of a frame: its own `Moment`, and a tuple of all within `REACH` seconds of that, itself included.
MOMENT, NEARBY = "moment", "nearby"
REACH = 0.5
CAMERA = "camera"
_CAMERA_FEATURES = ["brightness", "change", "flicker"]


@dataclass(eq=False)
class Sight:
    """What was seen at one moment: a row of `objects` and of their `signs` per box, and the camera's fault or ""."""

    moment: Moment
    objects: Views
    signs: dict[str, Array]
    fault: str


@stored("video.encoder", transformer=VideoObjects)
class Frames(Encoder):
    """A frame has the views of its largest object, which are missing where nothing moves, and the view `camera`.

    Its `details` hold every object: under `MOMENT` its own `Sight`, and under `NEARBY` those around it.
    """

    def __init__(self, transformer: VideoObjects):
        super().__init__([MOMENT], "")
        self.transformer = transformer

    def fit(self, records: Records) -> Self:
        self.transformer.fit_moments(list(dict.fromkeys(records.columns[MOMENT])))
        return self

    def encode(self, records: Records, memory: Memory) -> Views:
        moments = list(dict.fromkeys(moment for nearby in records.columns[NEARBY] for moment in nearby))
        return _views(records, _sights(self.transformer.describer_, moments, self.transformer.camera_faults(moments)))

    def fit_encode(self, records: Records) -> Views:
        """Each of the records' `groups` is described by what the others show of the scene, as a new clip would be."""
        moments, sights = records.columns[MOMENT], dict[Moment, Sight]()
        for held in held_out_folds(len(records), records.groups, "kfold"):
            scene = copy(self.transformer.describer_).fit(measurements(list(moments[~held])))
            sights |= _sights(scene, list(moments[held]), [""] * held.sum())
        self.fit(records)
        return _views(records, sights)


def _sights(describer: Describer, moments: Sequence[Moment], faults: Sequence[str] | Array) -> dict[Moment, Sight]:
    objects, sights = describer.views(measurements(moments)), {}
    signs, ends = describer.signs(objects), np.cumsum([0, *(len(moment.boxes) for moment in moments)])
    for moment, fault, (start, stop) in zip(moments, faults, pairwise(ends), strict=True):
        sights[moment] = Sight(moment, objects[start:stop], {k: own[start:stop] for k, own in signs.items()}, fault)
    return sights


def _views(records: Records, sights: dict[Moment, Sight]) -> Views:
    own = [sights[moment] for moment in records.columns[MOMENT]]
    frames = zip(records.columns[MOMENT], records.carried["frame"], strict=True)
    readable = np.array([moment.readable[moment.frames == frame].all() for moment, frame in frames])
    moving = readable & [len(sight.objects) > 0 for sight in own]
    largest = [sight.objects[_largest(sight.moment.boxes)] for sight in compress(own, moving)]
    objects = Views.concatenate([own[0].objects[:0], *largest]).spread(moving)
    camera = np.full((len(own), len(_CAMERA_FEATURES)), np.nan, np.float32)
    for row in np.flatnonzero(readable):
        glance = own[row].moment.glance
        assert glance is not None
        camera[row] = glance["picture"].mean(), glance["change"], glance["flicker"]
    nearby = (tuple(sights[moment] for moment in moments if moment in sights) for moments in records.columns[NEARBY])
    views = Views.trusted(objects.blocks | {CAMERA: camera}, objects.columns | {CAMERA: _CAMERA_FEATURES})
    return views.with_details({MOMENT: object_array(own), NEARBY: object_array(nearby)})


def _largest(boxes: Array) -> int:
    return int(np.prod(boxes[:, 2:] - boxes[:, :2], axis=1).argmax())

"""Images: descriptors or backbones turn them into views."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from copy import copy
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from manyview.core.calibration import evenly_spaced
from manyview.core.files import PathLike
from manyview.core.progress import log
from manyview.core.records import DIGEST, Records, known_about
from manyview.core.stored import stored
from manyview.core.types import Array
from manyview.core.views import Views
from manyview.detect.alarm import Alarm
from manyview.detect.images.places import IMAGE
from manyview.errors import InputError
from manyview.estimator import classifies
from manyview.extract.encoding import Encoding
from manyview.extract.images import Backbones, Descriptors
from manyview.extract.images.base import measure_cameras
from manyview.extract.images.descriptors import DICTIONARY_IMAGES, SMALL_SIDE
from manyview.extract.images.encoder import Images
from manyview.extract.images.gallery import Gallery, UsualPixels, overlaid, shown
from manyview.io.dataset import Dataset, origin_of
from manyview.io.digests import digest, later_copies
from manyview.io.images import object_array, read_images
from manyview.io.labels import label_texts
from manyview.model.image_drawing import marked, write_marked
from manyview.model.pixel_figures import PixelCounts, pixel_figures
from manyview.model.scores import Picture, Scores
from manyview.model.sources.base import Source, Training
from manyview.options.images import ImageOptions

if TYPE_CHECKING:
    from manyview.model.model import Model

stored("images.options")(ImageOptions)

_BATCH = 512
_DICTIONARY_SHARE = 0.2


@stored("images.source", options=ImageOptions)
class ImageSource(Source):
    """Records have a `DIGEST`, and `IMAGE`: a path or an array, or with cameras a dict of camera to path."""

    name, unit = "images", "image"

    def read_training(self, data: Any, normal: Sequence[str] = (), classes: bool = False) -> Records:
        records = _with_digests(_read(data, self.options.cameras))
        if records.labels is None and (normal or classes):
            # The images of a single folder have no labels, unless the user asks for that folder by name.
            records.labels = _folder_names(records)
        return records

    def label_training(self, records: Records, normal: Sequence[str]) -> None:
        """Where only the test images are sorted into folders, the others are normal."""
        if records.split is not None and records.labels is not None:
            training, labels = records.split == "train", label_texts(records.labels)
            if (labels[training] == "").all():
                records.labels = np.where(training, [*normal, "normal"][0], labels)

    def read(self, data: Any, encoding: Encoding, normal: Sequence[str] = ()) -> Iterator[Records]:
        records = _read(data, [camera for camera in _encoder(encoding).transformer.levels_ if camera])
        if records.labels is None and (folders := _folder_names(records))[0] in normal:
            records.labels = folders
        return (_with_digests(records[start : start + _BATCH]) for start in range(0, len(records), _BATCH))

    def copies(self, records: Records) -> Array:
        labels = np.zeros(len(records)) if records.labels is None else records.labels
        return later_copies(list(zip(records.columns[DIGEST], labels, strict=True)), records.ids)

    def prepare(self, records: Records, estimator: Any) -> Training:
        if isinstance(kept := records.columns[IMAGE], Views):
            # The model's fitted encoder will take this one's place.
            encoding = Encoding([Images([IMAGE], Descriptors())])
            return Training(encoding, estimator, records, kept, records.groups, Alarm())
        detects = not classifies(estimator)
        encoder = self._new_encoder(records, detects)
        if detects and isinstance(encoder.transformer, Descriptors):
            # A dictionary fits its own images too well, so they would set the threshold too low.
            aside = _for_dictionaries(len(records))
            log.info(f"{aside.sum():,} of the images are used for the descriptors' dictionaries alone.")
            encoder.fit(records[aside])
            views = encoder.encode(records := records[~aside], {})
        else:
            views = encoder.fit_encode(records)
        for roll in encoder.transformer.rolls(records.columns[IMAGE]) if detects else []:
            if self.options.keep_images:
                size = encoder.transformer.sizes_[roll.camera]
                encoder.galleries[roll.camera] = Gallery(roll, size, views, records.ids)
            if isinstance(encoder.transformer, Descriptors):
                encoder.usual_pixels[roll.camera] = UsualPixels(roll)
        return Training(Encoding([encoder]), estimator, records, views, records.groups, Alarm())

    def extract(self, data: Any, describe: Callable[[Images, Records], Views] | None = None) -> Dataset:
        """`describe` may stand in for the encoder's `encode`, to spread the work."""
        describe = describe or (lambda encoder, records: encoder.encode(records, {}))
        records = self.read_training(data)
        training = np.ones(len(records), bool) if records.split is None else records.split == "train"
        # Patches are compared with normal ones, which only a training split of one class supplies.
        labels = set() if records.labels is None else set(label_texts(records.labels[training]))
        encoder = self._new_encoder(records[training], detects=not training.all() and len(labels) < 2)
        if has_patches := getattr(encoder.transformer, "patches", False):
            views = Views.concatenate([encoder.fit_encode(records[training]), describe(encoder, records[~training])])
            views = views[np.argsort(np.argsort(~training, kind="stable"))]
        else:
            views = describe(encoder.fit(records[training]), records)
        learns = has_patches or isinstance(encoder.transformer, Descriptors)
        origin = origin_of(records.columns[DIGEST][training]) if learns else ""
        return Dataset(views=views, origin=origin, **known_about(records))

    def fingerprints(self, records: Records, views: Views, encoding: Encoding) -> Array:
        """From the images' bytes, since features differ in their last digits between machines."""
        return records.columns[DIGEST]

    def keepable(self, records: Records) -> Records:
        return records

    def taught(self, encoding: Encoding, accepted: Records | None, faults: Records | None) -> Encoding:
        """The patch libraries learn what is odd about the accepted pictures, and forget it of the faulty ones."""
        encoder = copy(_encoder(encoding))
        if not isinstance(backbones := encoder.transformer, Backbones):
            return encoding
        if faults is not None:
            backbones = backbones.forgetting(faults.columns[DIGEST][faults.labels != ""])
        if accepted is not None:
            backbones = backbones.accepting(accepted.columns[IMAGE], accepted.columns[DIGEST])
        if backbones is not encoder.transformer:
            encoder.transformer, encoding = backbones, copy(encoding)
            encoding.encoders = [encoder]
        return encoding

    def pictures(self, model: "Model", scores: Scores) -> list[Picture]:
        """Per camera: the image with its boxes, the nearest normal one if the model keeps any, and the heat map."""
        encoder, pictures = _encoder(model.encoding), []
        assert scores.views is not None and isinstance(scores.samples, Records)
        for roll in encoder.transformer.rolls(scores.samples.columns[IMAGE]):
            size, prefix = encoder.transformer.sizes_[roll.camera], f"{roll.camera}: " if roll.camera else ""
            if (image := shown(roll, size)) is None:
                continue
            heat = scores.views.details[roll.camera][0] if roll.camera in scores.views.details else None
            boxed = marked(image, roll.camera, heat.size, scores.findings[0]) if heat and scores.findings else image
            pictures.append(Picture(f"{prefix}This image", boxed))
            if gallery := encoder.galleries.get(roll.camera):
                name, nearest = gallery.nearest(scores.views, size)
                pictures.append(Picture(f"{prefix}Nearest normal: {name}", nearest))
            if heat:
                pictures.append(Picture(f"{prefix}Where it differs", overlaid(image, heat.at(image.shape[:2]))))
        return pictures

    def annotating(self, batches: Iterable[Scores], encoding: Encoding, output: PathLike) -> Iterator[Scores]:
        return write_marked(batches, _encoder(encoding), output)

    def outcomes(self, batch: Scores) -> dict[str, Array]:
        """For each sample, the `PixelCounts` of its pictures that lie beside a folder of masks."""
        assert isinstance(batch.samples, Records) and batch.views is not None
        pixels = object_array([] for _ in range(len(batch)))
        for camera, maps in batch.views.details.items():
            for own, sample, heat in zip(pixels, batch.samples.columns[IMAGE], maps, strict=True):
                own += filter(None, [PixelCounts.of(sample[camera] if camera else sample, heat)])
        return {"pixels": pixels}

    def figures(self, outcomes: dict[str, Array], is_normal: Array) -> dict[str, float | None]:
        return dict(pixel_figures(outcomes["pixels"].tolist(), is_normal))

    def _new_encoder(self, records: Records, detects: bool) -> Images:
        options = self.options
        if options.descriptors and options.backbone:
            raise InputError("Choose `descriptors` or `backbone`, not both.")
        small = all(max(size) <= SMALL_SIDE for size, _ in measure_cameras(records.columns[IMAGE]).values())
        if options.descriptors or (small and not options.backbone):
            return Images([IMAGE], Descriptors())
        names = options.backbone or "default"
        return Images([IMAGE], Backbones(names, patches=detects, precision=options.precision, bundle=options.bundle))


def _read(data: Any, cameras: bool | list[str]) -> Records:
    found = read_images(data, cameras)
    return Records(columns={IMAGE: found.images}, **known_about(found))


def _encoder(encoding: Encoding) -> Images:
    return cast(Images, encoding.encoders[0])


def _with_digests(records: Records) -> Records:
    digests = np.frombuffer(b"".join(digest(source)[:8] for source in records.columns[IMAGE]), "<u8")
    return replace(records, columns=records.columns | {DIGEST: digests})


def _folder_names(records: Records) -> Array:
    return np.array([path.parent.name if isinstance(path, Path) else "" for path in records.columns[IMAGE]])


def _for_dictionaries(count: int) -> Array:
    if count < 3:
        raise InputError(f"Fitting on descriptors takes at least 3 images, but there are {count}.")
    chosen = evenly_spaced(count, min(DICTIONARY_IMAGES, max(1, int(_DICTIONARY_SHARE * count))))
    return np.isin(np.arange(count), chosen)

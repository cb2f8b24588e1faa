"""A model of images: descriptors or backbones turn them into views."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import fields
from pathlib import Path
from typing import Any

import numpy as np
from scipy.ndimage import gaussian_filter

from manyview.core.calibration import evenly_spaced
from manyview.core.files import Paths, as_paths
from manyview.core.progress import log
from manyview.core.records import Samples
from manyview.core.stored import stored
from manyview.core.types import Array
from manyview.core.views import Views
from manyview.errors import InputError
from manyview.extract.images import Backbones, Descriptors
from manyview.extract.images.base import measure_cameras
from manyview.extract.images.descriptors import DICTIONARY_IMAGES, SMALL_SIDE
from manyview.extract.images.gallery import Gallery, overlaid, shown
from manyview.io.dataset import Dataset, origin_of
from manyview.io.digests import digest, later_copies
from manyview.io.images import ImageSet, read_images
from manyview.io.labels import label_texts
from manyview.model.base import Model
from manyview.model.scores import Picture
from manyview.options.images import ImageOptions

stored("images.options")(ImageOptions)

_BATCH = 512
_DICTIONARY_SHARE = 0.2


@stored("images.model", galleries_={str: Gallery})
class ImageModel(Model[ImageSet]):
    """A detector also keeps `galleries_` of small training images, a camera each, for the report."""

    options: ImageOptions

    def read_training(self, paths: list[Path]) -> ImageSet:
        return read_images(paths, self.options.cameras)

    def read_for_fit(self, paths: Paths, normal: Sequence[str] = ()) -> tuple[ImageSet, Array]:
        samples, rows = super().read_for_fit(paths, normal)
        chosen, kept = samples[rows], np.ones(len(samples), bool)
        labels = np.zeros(len(chosen)) if chosen.labels is None else chosen.labels
        kept[rows] = ~later_copies(list(zip(map(digest, chosen.images), labels, strict=True)), chosen.ids)
        return samples[kept], rows[kept]

    def read(self, paths: list[Path]) -> Iterator[ImageSet]:
        samples = read_images(paths, [camera for camera in self.extractor.levels_ if camera])
        if samples.labels is None and (folders := _folder_names(samples))[0] in self.normal_:
            samples.labels = folders
        return (samples[start : start + _BATCH] for start in range(0, len(samples), _BATCH))

    def fit_samples(self, samples: ImageSet) -> None:
        self.extractor = self._new_extractor(samples, detects=not self.classifies)
        if isinstance(self.extractor, Descriptors) and self.classifies:
            self.extractor.fit(samples)
        elif isinstance(self.extractor, Descriptors):
            # A dictionary fits its own images too well, so they would set the threshold too low.
            aside = _for_dictionaries(len(samples))
            log.info(f"{aside.sum():,} of the images are used for the descriptors' dictionaries alone.")
            self.extractor.fit(samples[aside])
            samples = samples[~aside]
        super().fit_samples(samples)

    def fit_views(self, samples: ImageSet) -> Views:
        already_fitted = isinstance(self.extractor, Descriptors)
        views: Views = self.views_of(samples) if already_fitted else self.extractor.fit_transform(samples)
        self.galleries_ = {
            roll.camera: Gallery(roll, self.extractor.sizes_[roll.camera], views, samples.ids)
            for roll in ([] if self.classifies else self.extractor.rolls(samples))
        }
        return views

    def views_of(self, samples: ImageSet) -> Views:
        views: Views = self.extractor.transform(samples)
        return views

    def extract(self, paths: Paths, describe: Callable[[ImageSet], Views] | None = None) -> Dataset:
        """`describe` may stand in for `views_of`, to spread the work."""
        describe = describe or self.views_of
        samples = self.read_training(as_paths(paths))
        training = np.ones(len(samples), bool) if samples.split is None else samples.split == "train"
        # Patches are compared with normal ones, which only a training split of one class supplies.
        labels = set() if samples.labels is None else set(label_texts(samples.labels[training]))
        self.extractor = self._new_extractor(samples[training], detects=not training.all() and len(labels) < 2)
        has_patches = getattr(self.extractor, "patches", False)
        if has_patches:
            views = Views.concatenate([self.extractor.fit_transform(samples[training]), describe(samples[~training])])
            views = views[np.argsort(np.argsort(~training, kind="stable"))]
        else:
            self.extractor.fit(samples[training])
            views = describe(samples)
        learns = has_patches or isinstance(self.extractor, Descriptors)
        origin = origin_of(self.fingerprints(samples[training], views)) if learns else ""
        return Dataset(views=views, origin=origin, **{f.name: getattr(samples, f.name) for f in fields(Samples)})

    def fingerprints(self, samples: ImageSet, views: Views) -> Array:
        """From the images' bytes, since features differ in their last digits between machines."""
        return np.frombuffer(b"".join(digest(source)[:8] for source in samples.images), "<u8")

    def pictures(self, sample: ImageSet) -> list[Picture]:
        """For each camera: the image and, for a detector, the nearest normal one and where they differ."""
        views, pictures = self.views_of(sample), []
        for roll in self.extractor.rolls(sample):
            size, prefix = self.extractor.sizes_[roll.camera], f"{roll.camera}: " if roll.camera else ""
            if (image := shown(roll, size)) is None:
                continue
            pictures.append(Picture(f"{prefix}This image", image))
            if gallery := self.galleries_.get(roll.camera):
                name, nearest = gallery.nearest(views, size)
                heat = self._heat(sample, roll.camera, image, nearest)
                pictures.append(Picture(f"{prefix}Nearest normal: {name}", nearest))
                pictures.append(Picture(f"{prefix}Where it differs", overlaid(image, heat)))
        return pictures

    def _training_rows(self, samples: ImageSet) -> Array:
        if samples.labels is None and (self.normal_ or self.classifies):
            # The images of a single folder have no labels, unless the user asks for that folder by name.
            samples.labels = _folder_names(samples)
        if samples.split is not None and samples.labels is not None and not self.classifies:
            training, labels = samples.split == "train", label_texts(samples.labels)
            # Where only the test images are sorted into folders, the others are normal.
            if (labels[training] == "").all():
                samples.labels = np.where(training, [*self.normal_, "normal"][0], labels)
        return super()._training_rows(samples)

    def _heat(self, sample: ImageSet, camera: str, image: Array, nearest: Array) -> Array:
        """From 0 to 1. Descriptors have no patch features, so there the pixels themselves are compared."""
        if isinstance(self.extractor, Descriptors):
            heat = gaussian_filter(np.abs(image.astype(float) - nearest).mean(2), 4) / 16
        else:
            heat = self.extractor.heat_maps(sample, image.shape[:2])[camera][0]
        low = max(1.0, heat.max() / 3)
        return (heat - low) / max(heat.max() - low, 0.5)

    def _new_extractor(self, samples: ImageSet, detects: bool) -> Any:
        options = self.options
        if options.descriptors and options.backbone:
            raise InputError("Choose `descriptors` or `backbone`, not both.")
        small = all(max(size) <= SMALL_SIDE for size, _ in measure_cameras(samples).values())
        if options.descriptors or (small and not options.backbone):
            return Descriptors()
        return Backbones(options.backbone or "default", patches=detects, precision=options.precision)


def _folder_names(samples: ImageSet) -> Array:
    return np.array([path.parent.name if isinstance(path, Path) else "" for path in samples.images])


def _for_dictionaries(count: int) -> Array:
    if count < 3:
        raise InputError(f"Fitting on descriptors takes at least 3 images, but there are {count}.")
    chosen = evenly_spaced(count, min(DICTIONARY_IMAGES, max(1, int(_DICTIONARY_SHARE * count))))
    return np.isin(np.arange(count), chosen)

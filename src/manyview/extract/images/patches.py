"""Compare each patch of an image with like patches of normal images.

The method descends from PatchCore and AnomalyDINO. The unit is a tile, which for most images is the whole image.
"""

from collections.abc import Callable, Iterable, Sequence
from copy import copy
from functools import cached_property
from math import ceil, isqrt

import numpy as np
import torch
from torch.nn import functional

from manyview.core.calibration import evenly_spaced
from manyview.core.heat import CLEARLY_UNUSUAL
from manyview.core.stored import Added, stored
from manyview.core.types import Array
from manyview.extract.images.accepted import AcceptedPatches
from manyview.extract.images.marks import MarkFinder, marred, patch_changes, patch_signs, strongest_runs
from manyview.extract.images.tiling import MOST_TILES

_MOST_PATCHES = 2**17
_WIDTH = 128
_PATCHES_FOR_AXES = 16_384
_POOLS, _POOL_PATCHES = 3, 1024
_FLOOR_QUANTILE = 0.2
_MOST_MARRED = 64
# The squared distance between opposite vectors of length one.
_FURTHEST = 4.0


def most_tiles(patch_count: int) -> int:
    """Return how many training tiles are kept, if each has this many patches."""
    return int(np.clip(_MOST_PATCHES // patch_count, 16, 512))


@stored(
    "images.patch-layer",
    centre="float[c]",
    axes="float[c, _]",
    steps="float[d]",
    codes="int[n, _, d]",
    owners="int[n]",
    pools="int[_, _]",
    like_tiles=int,
    witnesses=int,
)
class PatchLayer:
    """Training tiles' patch features from one depth of a network, as bytes along their principal axes.

    A tile is compared with the `like_tiles` that resemble it most, and with a few pools of patches drawn from all.
    Each of these offers its nearest patch, and a patch's distance is the mean of the lowest `witnesses` offers.
    So one flawed training image cannot vouch for a defect.

    Args:
        features: Tiles x patches x features, of length one.
        owners: Per tile, the stretch of training images that it is held out with.
    """

    like_tiles = 8
    witnesses = 3

    def __init__(self, features: torch.Tensor, owners: Array):
        every = features.flatten(0, 1)
        order = np.random.default_rng(0).permutation(len(every))
        sample = every[order[:_PATCHES_FOR_AXES]].float()
        self.centre = sample.mean(0).numpy()
        sample = sample - sample.mean(0)
        self.axes = torch.linalg.eigh(sample.T @ sample).eigenvectors[:, -_WIDTH:].numpy().copy()
        points = torch.stack([self._points(tile.float()) for tile in features]).numpy()
        self.steps = np.abs(points).max((0, 1)) / 127 + 1e-12
        self.codes, self.owners = (points / self.steps).round().astype(np.int8), owners
        self.pools = np.resize(order, (_POOLS, max(1, min(_POOL_PATCHES, len(order) // _POOLS))))

    def distances(self, features: torch.Tensor, left_out: int | None = None) -> Array:
        """Return tiles x patches: squared distances. A training image is not compared with its stretch, `left_out`."""
        points = self._points(features.float().cpu())
        usable = np.flatnonzero(self.owners != left_out)
        barred = torch.from_numpy(self.owners[self.pools // self.codes.shape[1]] == left_out)
        pools, keys = self._pools_and_keys
        found = []
        for tile, key in zip(points, _keys(points), strict=True):
            like = usable[(keys - key).square().sum(1).numpy()[usable].argsort()[: self.like_tiles]]
            offers = torch.cat([_nearest(tile, self._decoded(self.codes[like])), _nearest(tile, pools, barred)])
            lowest = offers.sort(0).values[: self.witnesses]
            found.append(lowest.where(lowest.isfinite(), torch.nan).nanmean(0).nan_to_num(_FURTHEST))
        return torch.stack(found).clamp(min=1e-6).numpy()

    def _points(self, features: torch.Tensor) -> torch.Tensor:
        """Return the coordinates along the axes, and then the length of what they leave out."""
        centred = features - torch.tensor(self.centre)
        along = centred @ torch.tensor(self.axes)
        rest = (centred.square().sum(-1, keepdim=True) - along.square().sum(-1, keepdim=True)).clamp(min=0)
        return torch.cat([along, rest.sqrt()], -1)

    def _decoded(self, codes: Array) -> torch.Tensor:
        return torch.from_numpy(codes * self.steps)

    @cached_property
    def _pools_and_keys(self) -> tuple[torch.Tensor, torch.Tensor]:
        pools = self._decoded(self.codes.reshape(-1, self.codes.shape[2])[self.pools])
        return pools, torch.cat([_keys(self._decoded(tile[None])) for tile in self.codes])


def _keys(points: torch.Tensor) -> torch.Tensor:
    """Return what each tile looks like: its mean point in each of 4 x 4 cells."""
    side = isqrt(points.shape[1])
    return functional.adaptive_avg_pool2d(points.mT.unflatten(2, (side, side)), 4).flatten(1)


def _nearest(points: torch.Tensor, sets: torch.Tensor, barred: torch.Tensor | None = None) -> torch.Tensor:
    """Return sets x points: the squared distance to the nearest member of each set that is not `barred`."""
    lengths = sets.square().sum(2) if barred is None else sets.square().sum(2).masked_fill(barred, torch.inf)
    partial = torch.addmm(lengths.reshape(-1, 1), sets.flatten(0, 1), points.T, alpha=-2)
    return partial.unflatten(0, sets.shape[:2]).amin(1) + points.square().sum(1)


@stored(
    "images.patch-library",
    across=int,
    depths=[float],
    layers=[PatchLayer],
    usual="float[n]",
    spread="float[n]",
    floor=float,
    varied=Added(bool, False),
    strangest_share=float,
    marks=Added((MarkFinder, None), None),
    handicap=Added(float, 0.0),
    most_per_image=Added(int, MOST_TILES),
    mark_length=Added(int, 0),
    accepted=Added((AcceptedPatches, None), None),
)
class PatchLibrary:
    """One camera's normal patches, and how far from them a normal image's strangest patches usually are.

    Args:
        images: Per training image and depth: tiles x patches x features.
        stretches: Per training image, the stretch that it is held out with.
        across: How many tiles span an image's short side, or 0 if it is stretched to one.
        most_per_image: How many tiles an image may have.

    Attributes:
        mark_length: If not 0, a mark counts by its mean over this many patches in a row. At a fine scale every surface
            has specks that fill one patch, and a crack differs from them by going on.
        varied: Whether the training images are varied scenes, in which a patch that is new means little.
        marks: Finds the patches that look like cracks or pits. Varied scenes have none.
        accepted: What was odd about the pictures that the user has accepted since the fit.
    """

    # As shares of a transformer's blocks. Early ones see faint marks, and later ones what does not belong in a pattern.
    depths: Sequence[float] = (1 / 3, 3 / 4)
    strangest_share = 0.02
    varied = False
    marks: MarkFinder | None = None
    mark_length = 0
    accepted: AcceptedPatches | None = None
    # The mark finder weighs the distances too. By themselves they count only this many deviations further out.
    handicap = 2.0

    def __init__(self, images: Sequence[Sequence[torch.Tensor]], stretches: Array, across: int, most_per_image: int):
        owners = stretches.repeat([len(image[0]) for image in images])
        kept = evenly_spaced(len(owners), most_tiles(images[0][0].shape[1]))
        self.layers = [PatchLayer(torch.cat(own)[kept], owners[kept]) for own in zip(*images, strict=True)]
        self.across, self.most_per_image = across, most_per_image

    @property
    def peak_count(self) -> int:
        """One per depth, and one for the marks. A convolutional network has one depth, whatever `depths` says."""
        return len(self.layers) + bool(self.marks)

    def learn_marks(
        self,
        tiles: Sequence[Array],
        images: Sequence[Sequence[torch.Tensor]],
        stretches: Array,
        describe: Callable[[Array], Sequence[torch.Tensor]],
    ) -> None:
        """Draw marks on some of the training images' `tiles`. `describe` gives such pixels' features, per depth."""
        places = [(image, tile) for image, own in enumerate(tiles) for tile in range(len(own))]
        rng, parts = np.random.default_rng(0), []
        for image, tile in np.tile(rng.permutation(places), (2, 1))[:_MOST_MARRED]:
            clean, stretch = tiles[image][tile], stretches[image]
            marked = marred(clean, rng)[None]
            features = [own[tile : tile + 1] for own in images[image]], describe(marked)
            signs = [patch_signs(own, self._distances(own, stretch)) for own in features]
            parts.append((*signs, patch_changes(clean, marked, signs[0].shape[1]), [stretch]))
        before, after, changes, owners = map(np.concatenate, zip(*parts, strict=True))
        self.marks = MarkFinder.of(before, after, changes, owners, len(self.layers))

    def sizes(self, features: Sequence[torch.Tensor], left_out: int | None = None) -> Array:
        """Return, as tiles x patches for one image, each depth's distances and then the mark scores."""
        distances = self._distances(features, left_out)
        if not self.marks:
            return distances
        return np.concatenate([distances, self.marks(patch_signs(features, distances), left_out)])

    def forgive(self, features: Sequence[torch.Tensor], sizes: Array) -> bool:
        """Make the `sizes` of accepted kinds of patch ordinary, in place.

        Return whether those were so unusual that they must have changed the whole image's features too.
        """
        assert self.accepted
        heat, depths = self.heat(sizes), len(self.layers)
        forgiven = self.accepted.forgiven(features[-1], sizes[depths - 1], heat)
        # Of a picture that is odd all over, the median is odd too.
        usual = np.r_[np.exp(self.usual[:depths]) / 2, np.zeros(len(sizes) - depths)]
        sizes[:, forgiven] = np.minimum(np.median(sizes, axis=(1, 2)), usual)[:, None]
        return not self.varied and bool((heat[forgiven] >= CLEARLY_UNUSUAL).any())

    def accepting(self, images: Iterable[tuple[int, Sequence[torch.Tensor]]]) -> "PatchLibrary":
        """Return a library that also forgives what is odd about these images, each given by its digest and features."""
        parts = [AcceptedPatches.of(own[-1], self.heat(self.sizes(own)), digest) for digest, own in images]
        if not parts:
            return self
        library, digests = copy(self), np.concatenate([part.pictures for part in parts])
        library.accepted = AcceptedPatches.joined([self.accepted.without(digests), *parts] if self.accepted else parts)
        return library

    def forgetting(self, digests: Array) -> "PatchLibrary":
        """Return the library that it would be, had these images never been accepted."""
        if not (self.accepted and np.isin(digests, self.accepted.pictures).any()):
            return self
        library = copy(self)
        library.accepted = self.accepted.without(digests)
        return library

    def peaks(self, sizes: Array) -> Array:
        """Return, for one image's strangest patches, the log of their mean distance per depth, and their mark score."""
        count = ceil(self.strangest_share * sizes.shape[2])
        peaks = np.sort(sizes.reshape(len(sizes), -1))[:, -count:].mean(1)
        of_depths, of_marks = np.split(peaks, [len(self.layers)])
        if self.marks and self.mark_length:
            of_marks = strongest_runs(sizes[len(self.layers) :], self.mark_length)
        return np.append(np.log(of_depths), of_marks.mean() if self.marks else [])

    def learn_scale(self, training_peaks: Array) -> None:
        self.usual = np.nanmedian(training_peaks, axis=0)
        self.spread = np.maximum(np.nanstd(training_peaks, axis=0), 0.02)
        self.floor = float(np.nanquantile(self._joined(training_peaks), _FLOOR_QUANTILE))

    def strangeness(self, peaks: Array) -> Array:
        """Return images x 1, in about standard deviations, with a floor: a training image's copy is not strange."""
        return np.maximum(self._joined(peaks), self.floor)

    def heat(self, sizes: Array) -> Array:
        """Return tiles x patches for one image. In a normal image, the highest is about 1."""
        depths = len(self.layers)
        heat = sizes[:depths] / np.exp(self.usual[:depths, None, None])
        # A mark score beyond the usual peak adds as much as a distance would that is as many deviations out.
        deviations = (sizes[depths:] - self.usual[depths:, None, None]) / self.spread[depths:, None, None]
        return heat.mean(0) + (deviations.clip(0).mean(0) * self.spread[:depths].mean() if self.marks else 0)

    def _distances(self, features: Sequence[torch.Tensor], left_out: int | None) -> Array:
        return np.stack([layer.distances(own, left_out) for layer, own in zip(self.layers, features, strict=True)])

    def _joined(self, peaks: Array) -> Array:
        """A soft maximum over the depths, or the marks' deviation where that is not far behind."""
        deviations, depths = (peaks.astype(float) - self.usual) / self.spread, len(self.layers)
        distant = 2 * np.log(np.exp(deviations[:, :depths] / 2).mean(1, keepdims=True))
        return np.maximum(distant - self.handicap, deviations[:, depths:]) if self.marks else distant

"""Normal sounds, and how far a new one is from them."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from manyview.core.calibration import evenly_spaced
from manyview.core.neighbours import NeighbourIndex
from manyview.core.stored import stored
from manyview.core.types import Array

_MOST_KEPT, _MOST_CELLS = 2048, 2**21
_MOST_AXES = 256
_NEIGHBOURS = 5
# The neighbour search wants units of about one deviation.
_DECIBELS_PER_UNIT = 3.0


@dataclass
class Comparison:
    """Per sound: its `distance` from normal, and the mean `shape` and `gain` of the nearest normal sounds."""

    distance: Array
    shape: Array
    gain: Array


@stored(
    "sound.reference",
    shapes="float[n, d]",
    gains="float[n, _]",
    centre="float[b]",
    axes="float[k, b]",
    variances="float[k]",
    least_variance=float,
    with_gain=bool,
)
class Reference:
    """A sample of normal sounds, and a Gaussian of their spectra with Ledoit and Wolf's (2004) covariance.

    A sound's distance is the geometric mean of two: its spectrum's Mahalanobis distance, which sees a small change that
    runs across the bands, and the distance to the nearest normal shapes, which suits a machine with several speeds.

    Args:
        shapes: Sounds x features, in dB. The first `bands` are the spectrum.
        gains: Sounds x channels, in dB.
        with_gain: Whether the Gaussian is of the spectra with their gain.
    """

    def __init__(self, shapes: Array, gains: Array, bands: int, with_gain: bool):
        self.with_gain = with_gain
        kept = evenly_spaced(len(shapes), min(_MOST_KEPT, _MOST_CELLS // shapes.shape[1]))
        self.shapes, self.gains = (_filled(own[kept]).astype(np.float32) for own in (shapes, gains))
        spectra = self._spectra(self.shapes[:, :bands], self.gains)
        self.centre = spectra.mean(0, dtype=float)
        centred = spectra - self.centre
        _, lengths, axes = np.linalg.svd(centred, full_matrices=False)
        variances = lengths**2 / len(centred)
        mean = variances.sum() / bands
        noise = (np.mean((centred**2).sum(1) ** 2) - variances @ variances) / len(centred)
        shrinkage = np.clip(noise / max(variances @ variances - bands * mean**2, 1e-12), 1e-3, 1)
        self.axes, self.variances = axes[:_MOST_AXES], (1 - shrinkage) * variances[:_MOST_AXES]
        self.least_variance = float(shrinkage * mean + (1 - shrinkage) * variances[_MOST_AXES:].sum() / bands + 1e-4)

    def compare(self, shapes: Array, gains: Array) -> Comparison:
        """A feature that is NaN, as in an absent channel, is taken to be that of the nearest sounds."""
        near = self._index.nearest(shapes, _NEIGHBOURS)
        shape, gain = near.mean(self.shapes), near.mean(self.gains)
        shapes, gains = np.where(np.isnan(shapes), shape, shapes), np.where(np.isnan(gains), gain, gains)
        centred = self._spectra(shapes[:, : len(self.centre)], gains) - self.centre
        along = (centred @ self.axes.T) ** 2
        rest = np.maximum((centred**2).sum(1) - along.sum(1), 0)
        squared = along @ (1 / (self.variances + self.least_variance)) + rest / self.least_variance
        return Comparison((squared * near.squared.mean(1)) ** 0.25, shape, gain)

    def _spectra(self, shapes: Array, gains: Array) -> Array:
        return shapes + gains.repeat(shapes.shape[1] // gains.shape[1], axis=1) if self.with_gain else shapes

    @cached_property
    def _index(self) -> NeighbourIndex:
        return NeighbourIndex(self.shapes, 1 / _DECIBELS_PER_UNIT)


def column_means(values: Array) -> Array:
    """Return the mean of each column's known values, or 0 where it has none."""
    return np.nansum(values, axis=0) / (~np.isnan(values)).sum(0).clip(1)


def _filled(values: Array) -> Array:
    return np.where(np.isnan(values), column_means(values), values)

"""Judge how loud a sound is, and apart from that, its shape."""

import warnings
from collections.abc import Mapping
from functools import partial
from itertools import compress

import numpy as np

from manyview.core.rows import Rows
from manyview.core.stored import stored
from manyview.core.types import Array
from manyview.core.views import Views
from manyview.detect.check import Check, Evidence, Split
from manyview.detect.explanation import MOST_FINDINGS, Finding
from manyview.detect.sound.reference import Comparison, Reference, column_means
from manyview.extract.base import Memory

_SHARES = {"whole": 8.0, "band": 1.0, "level": 1.0}
# Few, so that the threshold errs high: later sounds differ more from the training ones than those do among themselves.
_FOLDS = 3
# In dB. No difference is measured more finely than this, however steady the training sounds were.
_LEAST_SPREAD = 0.1
# In dB. A microphone drifts by this much, and hardly anyone hears it, so it is no evidence by itself.
_LEAST_GAIN = 1.0
# In dB: the level of a channel whose samples are all the same.
_SILENT = -290
# In spreads: how far the expected range reaches, and from where a feature or a level is named.
_EXPECTED, _NAMED = 2.5, 4.0
# The place of `levels` among the views, and those of two features in each channel's part of it.
_LEVELS_VIEW, _LEVEL, _KURTOSIS = 2, 0, 2
_LEVEL_NAME = " level (dB)"


@stored(
    "sound.spectra",
    channels=[str],
    judges_level=bool,
    usual_spectrum="float[c, _]",
    reference=Reference,
    spreads="float[_]",
    gain_spreads="float[c]",
    usual_distance=float,
)
class Spectra(Check):
    """The check of the views that `extract.sound.Sound` makes.

    A channel's *gain* is the median over its bands of how much louder it is than the training mean. Its *shape* is
    every feature with the gain taken off, so a change of volume moves only the gain.

    | Evidence | What it measures |
    |---|---|
    | whole | The `Reference`'s distance |
    | band | The feature of the shape that is furthest from that of the nearest normal sounds |
    | level | How far the gain is from those sounds'. Only with `judges_level` |
    """

    def __init__(self, judges_level: bool = True):
        self.judges_level = judges_level

    @property
    def shares(self) -> Mapping[str, float]:
        return {name: share for name, share in _SHARES.items() if self.judges_level or name != "level"}

    def fit(self, rows: Rows, split: Split) -> Evidence:
        spectra, levels = rows.views[rows.views.names[0]], rows.views.columns[rows.views.names[_LEVELS_VIEW]]
        self.channels = [name.removesuffix(_LEVEL_NAME) for name in levels if name.endswith(_LEVEL_NAME)]
        self.usual_spectrum = column_means(spectra.astype(float)).reshape(len(self.channels), -1)
        shapes, gains = self._shapes_and_gains(rows.views)
        fold = np.unique(split.stretch, return_inverse=True)[1] % _FOLDS
        reference = partial(Reference, bands=spectra.shape[1], with_gain=self.judges_level)
        self.reference, held = reference(shapes, gains), split.held_out
        unseen = Comparison(np.empty(len(held)), np.empty_like(shapes[held]), np.empty_like(gains[held]))
        for own in np.unique(fold[held]):
            places, others = fold[held] == own, fold != own
            part = reference(shapes[others], gains[others]).compare(shapes[held[places]], gains[held[places]])
            unseen.distance[places], unseen.shape[places], unseen.gain[places] = part.distance, part.shape, part.gain
        offsets, louder = shapes[held] - unseen.shape, gains[held] - unseen.gain
        self.spreads, self.gain_spreads = _spreads(offsets), _spreads(louder)
        self.usual_distance = float(np.median(unseen.distance)) + 1e-3
        # Nor may a held-out sound widen the spreads that it is measured in.
        sizes = np.abs(offsets) / _spreads_of_others(offsets), _audible(louder) / _spreads_of_others(louder)
        return self._evidence(rows.views, unseen.distance, *sizes)

    def evidence(self, rows: Rows, memory: Memory) -> Evidence:
        distances, offsets, louder = self._compared(rows.views)
        return self._evidence(
            rows.views, distances, np.abs(offsets) / self.spreads, _audible(louder) / self.gain_spreads
        )

    def findings(self, rows: Rows, evidence: Evidence) -> list[list[Finding]]:
        views = rows.views
        names = [name for view in views.names for name in views.columns[view]]
        is_level, found = np.array([name.endswith(_LEVEL_NAME) for name in names]), []
        for values, offsets, louder in zip(np.asarray(views), *self._compared(views)[1:], strict=True):
            if silent := list(compress(self.channels, values[is_level] < _SILENT)):
                found.append([Finding(f"{name} level", kind="level", words=f"{name} is silent") for name in silent])
                continue
            # The whole level is told as the gain.
            sizes = np.where(is_level, 0, np.nan_to_num(np.abs(offsets) / self.spreads))
            level = self._level_findings(louder, least=min(_NAMED, sizes.max() - 1))
            # One band stands for a run of them. Beside a change of level, only a clear one is named.
            is_peak = (sizes >= np.r_[0, sizes[:-1]]) & (sizes > np.r_[sizes[1:], 0])
            worst = [j for j in np.argsort(-sizes * is_peak)[:MOST_FINDINGS] if sizes[j] >= _NAMED and is_peak[j]]
            features = worst or ([] if level else [sizes.argmax()])
            found.append(level + [self._finding(names[j], j, float(values[j]), offsets[j]) for j in features])
        return found

    def feature_errors(self, rows: Rows, view: int) -> Array:
        return np.nan_to_num(_by_view(rows.views, np.abs(self._compared(rows.views)[1]) / self.spreads)[view])

    def _shapes_and_gains(self, views: Views) -> tuple[Array, Array]:
        spectra, envelopes, levels, *course = (
            block.astype(float).reshape(len(views), len(self.channels), -1) for block in views.blocks.values()
        )
        excess = spectra - self.usual_spectrum
        with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # An absent channel is all NaN.
            gains = np.nanmedian(excess, axis=2) if np.isnan(excess).any() else np.median(excess, axis=2)
        levels[..., _LEVEL] -= gains
        levels[..., _KURTOSIS] = 10 * np.log10(np.maximum(levels[..., _KURTOSIS], 1))
        parts = [spectra - gains[..., None], envelopes, levels, *course]
        return np.hstack([part.reshape(len(views), -1) for part in parts]), gains

    def _compared(self, views: Views) -> tuple[Array, Array, Array]:
        """Return the distances, and by how many dB the shapes and the gains are above those of the nearest sounds."""
        shapes, gains = self._shapes_and_gains(views)
        near = self.reference.compare(shapes, gains)
        return near.distance, shapes - near.shape, gains - near.gain

    def _evidence(self, views: Views, distances: Array, sizes: Array, gain_sizes: Array) -> Evidence:
        worst = np.array([np.fmax.reduce(own, axis=1) for own in _by_view(views, sizes)])
        # One feature's size has a long tail among normal sounds, so it counts by its logarithm.
        strengths = {"whole": 10 * distances / self.usual_distance, "band": 4 * np.log1p(np.fmax.reduce(worst))}
        # By chance alone, the furthest of k features is about this far out.
        by_view = worst - np.sqrt(2 * np.log(views.widths))[:, None]
        if self.judges_level:
            level = np.fmax.reduce(gain_sizes, axis=1)
            strengths["level"], by_view[_LEVELS_VIEW] = 4 * np.log1p(level), np.fmax(by_view[_LEVELS_VIEW], level - 1)
        return Evidence(strengths, dict(zip(views.names, by_view, strict=True)))

    def _level_findings(self, louder: Array, least: float) -> list[Finding]:
        """Name the channels whose gain is at least `least` spreads off: all at once, where they moved alike."""
        sizes, known = np.nan_to_num(np.abs(louder) / self.gain_spreads), ~np.isnan(louder)
        if not self.judges_level or sizes.max() < least:
            return []
        common = float(louder[known].mean())
        if (np.abs(louder - common) <= np.maximum(abs(common) / 4, _EXPECTED * self.gain_spreads))[known].all():
            changes = {"everything": common}
        else:
            changes = {self.channels[c]: float(louder[c]) for c in np.argsort(-sizes) if sizes[c] >= least}
        return [
            Finding(
                "level" if name == "everything" else f"{name} level",
                round(change, 1),
                expected="0",
                kind="level",
                words=f"{name} is {abs(change):.1f} dB {'louder' if change > 0 else 'quieter'}",
            )
            for name, change in changes.items()
        ]

    def _finding(self, name: str, feature: int, value: float, offset: float) -> Finding:
        ends = np.array([-1, 1]) * _EXPECTED * self.spreads[feature] - offset
        low, high = value * 10 ** (ends / 10) if name.endswith(" kurtosis") else value + ends
        return Finding(name, value, float(low), float(high))


def _audible(louder: Array) -> Array:
    return np.maximum(np.abs(louder) - _LEAST_GAIN, 0)


def _spreads(offsets: Array) -> Array:
    return np.maximum(np.sqrt(column_means(offsets**2)), _LEAST_SPREAD)


def _spreads_of_others(offsets: Array) -> Array:
    squares, count = np.nan_to_num(offsets**2), (~np.isnan(offsets)).sum(0)
    return np.maximum(np.sqrt((squares.sum(0) - squares).clip(0) / (count - 1).clip(1)), _LEAST_SPREAD)


def _by_view(views: Views, features: Array) -> list[Array]:
    return np.split(features, np.cumsum(views.widths)[:-1], axis=1)

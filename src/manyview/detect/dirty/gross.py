"""Find the gross faults of dirty data, however many, and tell them from a rare kind of row."""

import numpy as np

from manyview.core.blocks import squared_lengths
from manyview.core.calibration import evenly_spaced
from manyview.core.fences import fences
from manyview.core.types import Array
from manyview.detect.dirty.rule import MOST_FAULTS, stand_apart
from manyview.detect.faults.fences import beyond_fences
from manyview.detect.tables.features import Cells

# Among the many features of a descriptor, some are always far out.
_MOST_COLUMNS = 200
_SAMPLE_ROWS, _ROWS_PER_COLUMN = 4000, 10
# A column with fewer values holds codes or counts, between which gaps are natural.
_FEW_VALUES = 15
# Gross faults are mostly this many times as far beyond the median as any other row.
_FARTHER = 2.2
# So many rows that share a value are no slips.
_MANY, _COMMON, _FEW_FAULTS = 20, 0.01, 0.02
# A larger group that differs in several columns is another way of running, unless it is beyond the others' fences.
_LARGEST_CLUMP = 0.15
_RIDGE, _STEPS = 1e-3, 10


class GrossScreen:
    """Sorts the rows that stand far apart into `faults`, and those that may as well be a `kind` of their own.

    It looks at each column of measurements, at their relations, and at any measure that is passed to `add`.
    """

    def __init__(self, cells: Cells, rng: np.random.Generator):
        self.cells = cells if cells.numbers.shape[1] <= _MOST_COLUMNS else Cells(cells.numbers[:, :0], cells.codes)
        self.faults, self.kind = np.zeros((2, len(cells.numbers)), bool)
        offsets = [_offsets(column, rng) for column in self.cells.numbers.T]
        self.is_measured = np.array([own is not None for own in offsets], bool)
        if not self.is_measured.any():
            return
        points = np.column_stack([own for own in offsets if own is not None])
        for column in points.T:
            self.add(np.abs(column))
        if 2 <= (related := _mostly_filled(points)).shape[1] <= len(points) / _ROWS_PER_COLUMN:
            self.add(_robust_lengths(related))
        # Faults that come in every size leave no gap, but those beyond the fences of `fit` are gross all the same.
        rows, far = beyond_fences(self.cells.numbers[:, self.is_measured])
        self.faults[rows[np.abs(far).max(1, initial=0) > 2]] = True
        self.faults &= ~self.kind

    def add(self, sizes: Array) -> None:
        """Take the rows that stand apart in one measure, whose tail may fall as slowly as a power."""
        usual = np.nanmedian(sizes)
        apart = stand_apart(np.log(sizes + usual + 1e-9))
        if apart.any() and np.median(sizes[apart]) - usual > _FARTHER * (np.nanmax(sizes[~apart]) - usual):
            kind = self.of_a_kind(apart)
            self.faults, self.kind = self.faults | (apart & ~kind), self.kind | kind

    def of_a_kind(self, apart: Array, in_part: bool = False) -> Array:
        """Return a mask of the rows that are `apart` and share a value, such as one state, or are many and alike.

        With `in_part`, the rows are no one group, and each is judged by its own values.
        """
        kind, is_absurd = np.zeros((2, len(apart)), bool)
        if apart.sum() < _MANY:
            return kind
        for codes in self.cells.codes.T:
            kind |= _marked(codes + 1, apart)
        numbers, shifted = self.cells.numbers, 0
        for column, is_measured, median, below, above in zip(
            numbers.T, self.is_measured, *fences(numbers[~apart]), strict=True
        ):
            is_beyond = is_measured & ((column < median - below) | (column > median + above))
            kind |= _marked(np.unique(column, return_inverse=True)[1], apart) & ~is_beyond
            low, high = np.nanquantile(column[~apart], [0.02, 0.98]) if np.isfinite(median) else (0, 0)
            shifted += max(np.mean(column[apart] < low), np.mean(column[apart] > high)) > 0.5
            is_absurd |= is_beyond
        if in_part:
            return apart & kind
        # A value that marks out most of the group stands for all of it.
        is_one_kind = apart.mean() > _FEW_FAULTS and kind[apart].mean() > 0.5
        is_mode = apart.mean() > _LARGEST_CLUMP and shifted > 1 and is_absurd[apart].mean() < 0.5
        return apart & (kind | is_one_kind | is_mode)


def _marked(codes: Array, apart: Array) -> Array:
    """Return a mask of the rows whose value many rows have, of which far more than usual stand apart."""
    among_apart, in_all = np.bincount(codes, apart), np.bincount(codes)
    least_share = min(max(4 * apart.mean(), 0.25), (1 + apart.mean()) / 2)
    return ((among_apart >= max(_MANY, _COMMON * len(codes))) & (among_apart > least_share * in_all))[codes]


def _offsets(column: Array, rng: np.random.Generator) -> Array | None:
    """Return a column's offsets from its densest half, in units of that half's width; None if it has few values."""
    ordered = np.sort(column[evenly_spaced(len(column), _SAMPLE_ROWS)]).astype(float)
    ordered = ordered[ordered == ordered]
    half, values = len(ordered) // 2, np.unique(ordered)
    widths = ordered[half:] - ordered[: len(ordered) - half]
    if len(values) < _FEW_VALUES or not widths.min():
        return None
    # Blurred by the column's own step, rounded numbers leave no gaps that could pass for evidence.
    blur = np.median(np.diff(values)) * (rng.random(len(column)) - 0.5)
    return ((column + blur - ordered[widths.argmin() + half // 2]) / widths.min()).clip(-1e9, 1e9).astype(np.float32)


def _mostly_filled(points: Array) -> Array:
    """Return the fullest columns, as many as leave most rows without a gap. A row with one has no distance."""
    if not (gaps := np.isnan(points)).any():
        return points
    order = np.argsort(gaps.sum(0), kind="stable")
    return points[:, np.sort(order[np.logical_or.accumulate(gaps[:, order], axis=1).mean(0) < 0.5])]


def _robust_lengths(points: Array) -> Array:
    """Return each row's Mahalanobis distance from the most consistent majority; NaN for a row with a gap."""
    whole = np.flatnonzero(~np.isnan(points).any(1))
    sample = points[whole[evenly_spaced(len(whole), _SAMPLE_ROWS)]]
    core = np.argsort(np.abs(sample).max(1))[: int((1 - MOST_FAULTS) * len(sample))]
    for _ in range(_STEPS):  # Those of the minimum covariance determinant.
        centre, (variances, axes) = sample[core].mean(0), np.linalg.eigh(np.cov(sample[core].T))
        # Few rows understate the variance along some of many axes.
        matrix = axes / np.sqrt(variances.clip(0) + _RIDGE + (len(axes) / len(core)) ** 2 * variances.mean())
        core = np.argsort(squared_lengths((sample - centre) @ matrix))[: len(core)]
    return np.linalg.norm((points - centre.astype(np.float32)) @ matrix.astype(np.float32), axis=1)

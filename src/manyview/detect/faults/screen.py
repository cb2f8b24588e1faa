"""A rough first look at dirty data, which a clump of anomalies cannot fool."""

from dataclasses import dataclass

import numpy as np

from manyview.core import blocks as ops
from manyview.core.calibration import evenly_spaced
from manyview.core.columns import ColumnStats, is_bag_of_words
from manyview.core.fields import Field
from manyview.core.scaling import Scaler
from manyview.core.splitter import spread_over
from manyview.core.types import Array, Block
from manyview.core.views import Views

_REFERENCES = 512
_SAMPLE_ROWS = 2000
# A clump with less than this share of the rows cannot vouch for itself.
_COMPANY = 0.12
# The 15th and 85th percentiles of a normal distribution are this many deviations apart.
_CENTRAL_SPAN = 2.07
_WIDEST_TABLE = 4096
_WIDEST_WHITENED, _ROWS_PER_WHITENED_COLUMN = 200, 10
_CORE, _CORE_STEPS = 0.75, 6
_RIDGE = 1e-4


@dataclass
class Screened:
    """Three measures of how far out each row is.

    Attributes:
        remote: How far it must look to find an eighth of all the rows.
        extreme: How many deviations out its worst number is.
        inconsistent: How far it is from the others when columns that move together count as one (Mahalanobis).
    """

    remote: Array
    extreme: Array
    inconsistent: Array


def screen(views: Views, rng: np.random.Generator) -> Screened:
    """Measure the rows. Numbers count in robust deviations, an unequal category as two, and each view alike."""
    references = spread_over(len(views), _REFERENCES, rng)
    parts = [
        _View(ops.flat(block), views.fields.get(name, []), references, rng) for name, block in views.blocks.items()
    ]
    rank = min(max(1, int(_COMPANY * len(references))), len(references) - 1)
    remote, extreme, inconsistent = np.empty((3, len(views)))
    for rows in ops.row_chunks(len(views), len(references) + sum(len(part.centre) for part in parts)):
        squared, worst, whitened = zip(*(part.measure(rows) for part in parts), strict=True)
        remote[rows] = np.partition(sum(squared), rank, axis=1)[:, rank]
        extreme[rows], inconsistent[rows] = np.max(worst, axis=0), sum(whitened)
    return Screened(np.sqrt(np.maximum(remote, 0)), extreme, np.sqrt(inconsistent))


class _View:
    """Measures one view's rows against the reference rows. Words and the like are compared by direction."""

    def __init__(self, block: Block, fields: list[Field], references: Array, rng: np.random.Generator):
        skipped = [one for one in fields if one.kind == "category" or one.context]
        self.codes = ops.dense(block[:, [one.start for one in skipped if not one.context]])
        others = np.setdiff1d(np.arange(block.shape[1]), [j for one in skipped for j in range(one.start, one.stop)])
        self.block, self.rng = block[:, others] if skipped else block, rng
        sample = self.block[evenly_spaced(block.shape[0], _SAMPLE_ROWS)]
        is_words = len(others) > _WIDEST_TABLE or (len(others) and is_bag_of_words(ColumnStats.of(sample)))
        self.directions = Scaler(sample, "unit") if is_words else None
        self._learn_scale(ops.dense(sample[:, :0] if is_words else sample).astype(float))
        self.points, self.reference_codes = self._points(references)[0], self.codes[references]
        self.unit, self.whitener = 1.0, None
        if 2 <= self.varied.sum() <= min(_WIDEST_WHITENED, sample.shape[0] / _ROWS_PER_WHITENED_COLUMN):
            self.whitener = _core_whitener(self._points(evenly_spaced(block.shape[0], _SAMPLE_ROWS))[0][:, self.varied])
        self.unit = float(np.median(self.measure(references)[0])) or 1.0

    def measure(self, rows: slice | Array) -> tuple[Array, Array, Array]:
        """Return the rows' squared distances to the references, worst cells and whitened squared lengths."""
        points, worst = self._points(rows)
        products = ops.dense(points @ self.points.T)
        squared = ops.squared_lengths(points)[:, None] + ops.squared_lengths(self.points) - 2 * products
        for own, theirs in zip(self.codes[rows].T, self.reference_codes.T, strict=True):
            squared += 4 * (np.abs(own[:, None] - theirs) > 0)
        whitened = (
            np.zeros(len(worst)) if self.whitener is None else _whitened_lengths(points[:, self.varied], *self.whitener)
        )
        return squared / self.unit, worst, whitened

    def _learn_scale(self, sample: Array) -> None:
        ordered = np.sort(sample, axis=0)
        count, columns = np.count_nonzero(ordered == ordered, axis=0), np.arange(sample.shape[1])
        low, self.centre, high = (ordered[(level * count).astype(int), columns] for level in (0.15, 0.5, 0.85))
        # A column that is often one value would be constant among the most consistent rows.
        self.varied = (low < self.centre) & (self.centre < high)
        gaps = np.diff(ordered, axis=0)
        self.step = np.nan_to_num(np.where(gaps > 0, gaps, np.inf).min(0, initial=np.inf), posinf=0)
        spread = np.sqrt(np.nansum((sample - self.centre) ** 2, axis=0) / count.clip(1))
        robust = np.where(high > low, (high - low) / _CENTRAL_SPAN, spread) + 1e-300
        self.scale = np.clip(robust, spread / 3, spread + 1e-300)
        # Faults on one side widen that side, so the narrower one is the truer.
        narrower = 2 * np.minimum(high - self.centre, self.centre - low) / _CENTRAL_SPAN
        self.cell_scale = np.where(narrower > robust / 2, narrower, robust)
        # In a column that is mostly one value, such as a toll, the others are no gross faults.
        self.cell_scale[~(high > low)] = self.scale[spread == 0] = np.inf

    def _points(self, rows: slice | Array) -> tuple[Block, Array]:
        if self.directions:
            points = self.directions.transform(self.block[rows], np.float64)
            return points, np.zeros(points.shape[0])
        offsets = ops.dense(self.block[rows]) - self.centre
        # Blurred by each column's own step, whole numbers leave no gaps that could pass for evidence.
        offsets = np.nan_to_num(offsets + self.step * (self.rng.random(offsets.shape) - 0.5))
        worst = np.nan_to_num(np.abs(offsets) / self.cell_scale).max(1, initial=0)
        return np.nan_to_num(offsets / self.scale).clip(-1e100, 1e100), worst


def _core_whitener(points: Array) -> tuple[Array, Array]:
    """Return the mean and the whitening matrix of the most consistent three quarters of the points."""
    lengths = ops.squared_lengths(points)
    for _ in range(_CORE_STEPS):
        core = points[lengths <= np.quantile(lengths, _CORE)]
        variances, axes = np.linalg.eigh(np.cov(core.T))
        whitener = core.mean(0), axes / np.sqrt(variances.clip(0) + _RIDGE)
        lengths = _whitened_lengths(points, *whitener)
    return whitener


def _whitened_lengths(points: Array, mean: Array, matrix: Array) -> Array:
    return ops.squared_lengths((points - mean) @ matrix)

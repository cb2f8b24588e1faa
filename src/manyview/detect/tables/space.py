"""Place a table's rows as points, in which neighbours can be searched and columns regressed."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from manyview.core.stored import stored
from manyview.core.types import Array
from manyview.detect.tables.category_columns import Effects, Indicators, common_values, effect_targets, explained
from manyview.detect.tables.columns import NumberColumns
from manyview.detect.tables.features import Cells, Features
from manyview.detect.tables.sample import Sample
from manyview.detect.tables.scaler import ColumnScaler

# In squared deviations. A row's neighbours should share its categories, unless its numbers are far from all of theirs.
_INDICATOR_WEIGHT = 4.0
_MOST_CORRELATED = 1000


@stored(
    "detect.table-space",
    logarithmic=[bool],
    judged="int[j]",
    owners="int[j]",
    context="int[c]",
    context_bounds="float[2, c]",
    indicators=Indicators,
    effects=Effects,
    common=["bool[_]"],
    scalers=[ColumnScaler],
    view_weights="float[_]",
    weights="float[_]",
)
class Space:
    """A point has the `judged` numbers, the categories' indicators, the `context` numbers and the categories' effects.

    There is one point per scaler, and `logarithmic` says which each is. Constant columns are left out.

    Attributes:
        owners: The view of each judged number.
        common: For each category, a mask of the values that many rows hold.
        weights: How much each coordinate counts in the choice of neighbours.
    """

    def __init__(self, features: Features, columns: NumberColumns, logarithmic: Sequence[bool]):
        self.logarithmic = list(logarithmic)
        self.judged = np.flatnonzero(~columns.is_constant & ~features.context)
        self.context = np.flatnonzero(~columns.is_constant & features.context)
        self.owners, self.context_bounds = features.number_views[self.judged], columns.bounds[:, self.context]

    def fit_held_out(self, features: Features, cells: Cells, sample: Sample) -> list[Array]:
        """Fit on the sample's cells, and return their points, with the effects that the other folds give."""
        fields, numbers = features.categories, cells.numbers[:, self.judged]
        self.common, self.indicators = common_values(cells.codes, fields), Indicators(cells.codes, fields)
        has_causes = len(self.judged) and (fields or len(self.context))
        targets = effect_targets(ColumnScaler(numbers, logarithmic=True)(numbers)) if has_causes else numbers[:, :0]
        self.effects, covered = Effects(), self.indicators.cover(cells.codes)
        values = self._values(cells, self.effects.fit_held_out(targets, cells.codes, fields, sample.fold, covered))
        self.scalers = [ColumnScaler(values[sample.kept], logarithmic) for logarithmic in self.logarithmic]
        points = self._points(values, cells)

        self.view_weights = _view_weights(points[0][sample.kept, : len(self.judged)], self.owners, len(features.views))
        # Context counts as far as it explains some number.
        context = [explained(targets, _deciles(cells.numbers[:, j]), 10).max(initial=0) for j in self.context]
        effects = self.effects.shares / np.bincount(self.effects.categories)[self.effects.categories]
        indicators = np.full(len(self.indicators.values), _INDICATOR_WEIGHT)
        self.weights = np.sqrt(np.r_[self.view_weights[self.owners], indicators, context, effects].clip(1e-4))
        return points

    def __call__(self, cells: Cells) -> list[Array]:
        """Return the rows' points by each scaler."""
        effects = self.effects(cells.codes) if self.effects.means else cells.numbers[:, :0]
        return self._points(self._values(cells, effects), cells)

    @cached_property
    def n_compared(self) -> int:
        """How many of the first coordinates are the row's own, and no context."""
        return len(self.judged) + len(self.indicators.values)

    def _values(self, cells: Cells, effects: Array) -> Array:
        if len(self.judged) == cells.numbers.shape[1] and not effects.size:
            return cells.numbers
        # Context beyond what training saw must not move the expectations beyond it.
        context = cells.numbers[:, self.context].clip(*self.context_bounds)
        return np.hstack([cells.numbers[:, self.judged], context, effects])

    def _points(self, values: Array, cells: Cells) -> list[Array]:
        scaled, j = [scaler(values) for scaler in self.scalers], len(self.judged)
        if self.n_compared == j:
            return scaled
        indicators = self.indicators(cells.codes)
        return [np.hstack([own[:, :j], indicators, own[:, j:]]) for own in scaled]


def _deciles(column: Array) -> Array:
    return np.where(np.isnan(column), -1, np.nanquantile(column, np.arange(1, 10) / 10).searchsorted(column))


def _view_weights(points: Array, owners: Array, n_views: int) -> Array:
    """Return near 0 for a view whose many columns correlate with nothing, where another view's do, and else near 1."""
    widths = np.bincount(owners, minlength=n_views)
    if np.count_nonzero(widths) < 2:
        return np.ones(n_views)
    filled = np.nan_to_num(points[:: len(points) // _MOST_CORRELATED + 1, :: len(owners) // _MOST_CORRELATED + 1]).clip(
        -4, 4
    )
    owners = owners[:: len(owners) // _MOST_CORRELATED + 1]
    filled = (filled - filled.mean(0)) / (filled.std(0) + 1e-6)
    # By chance, n times a squared correlation has the mean 1 and the variance 2. Within a view each pair comes twice.
    excess = (filled.T @ filled) ** 2 / len(filled) - 1
    np.fill_diagonal(excess, 0)
    pairs = np.bincount(owners, minlength=n_views).clip(1) * len(owners)
    deviations = (np.bincount(owners, excess.sum(1), n_views) / np.sqrt(4 * pairs) - 2).clip(0)
    belief = deviations**2 / (deviations**2 + 2)
    # A few columns cannot be expected to show structure.
    return np.maximum(belief, np.clip(3 / widths.clip(1), 1 - belief.max(), 1) ** 2)

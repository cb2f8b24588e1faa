"""Check a row against its nearest training rows: as a whole, and each number given the rest of the row."""

from collections.abc import Mapping, Sequence
from functools import cached_property, reduce
from types import MappingProxyType

import numpy as np

from manyview.core.calibration import evenly_spaced
from manyview.core.rows import Rows
from manyview.core.stored import stored
from manyview.core.types import Array
from manyview.detect.check import Check, Evidence, Split
from manyview.detect.explanation import Finding
from manyview.detect.tables.category_columns import Effects, Indicators, common_values, effect_targets, explained
from manyview.detect.tables.columns import NumberColumns
from manyview.detect.tables.features import Cells, Features
from manyview.detect.tables.main_axis import MainAxis
from manyview.detect.tables.modes import Modes
from manyview.detect.tables.normal_scale import NormalScale, Pool, as_deviations, as_surprise, log_mean_exp
from manyview.detect.tables.own_rows import OwnRows
from manyview.detect.tables.reasons import NumberReasons
from manyview.detect.tables.residuals import Comparison, ResidualModel
from manyview.detect.tables.sample import Sample
from manyview.detect.tables.scaler import ColumnScaler
from manyview.extract.base import Memory

# A column with few values is a code or a count. Its errors come in steps, and it is less often the wrong number.
_FEW_VALUES, _MANY_VALUES, _LEAST_PRIOR = 10, 50, 0.1
# The prior odds that a row has a wrong number.
_WRONG_NUMBER = 0.1
# In squared deviations. A row's neighbours should share its categories, unless its numbers are far from all of theirs.
_INDICATOR_WEIGHT = 4.0


@stored(
    "detect.neighbour-check",
    features=Features,
    columns=NumberColumns,
    given_shares={str: float},
    n_references=int,
    logarithmic=[bool],
    judged="int[j]",
    context="int[_]",
    log_priors="float[j]",
    view_weights="float[_]",
    indicators=Indicators,
    effects=Effects,
    common=["bool[_]"],
    scalers=[ColumnScaler],
    models=[ResidualModel],
    scales=[NormalScale],
    pool=(Pool, None),
    axis=(MainAxis, None),
    modes=Modes,
    own_rows=OwnRows,
)
class NeighbourCheck(Check):
    """Gives up to three kinds of evidence from one search, for each way of scaling the numbers.

    - "row": the row is far from its neighbours. Three measures of that are pooled.
    - "number": one number is not what the neighbours and the rest of the row suggest.
    - "main axis": many numbers have moved together.

    Args:
        shares: The kinds to give, with their weights in the false-alarm rate.
        n_references: How many training rows to keep.
        logarithmic: For each scaler to use, whether it is the logarithmic one. The main axis takes the last.
    """

    most_above_odds = MappingProxyType({"row": 1.0})

    def __init__(
        self,
        features: Features,
        columns: NumberColumns,
        shares: Mapping[str, float],
        n_references: int,
        logarithmic: Sequence[bool],
    ):
        self.features, self.columns, self.given_shares = features, columns, dict(shares)
        self.n_references, self.logarithmic = n_references, list(logarithmic)
        self.judged = np.flatnonzero(~columns.is_constant & ~features.context)
        self.context = np.flatnonzero(~columns.is_constant & features.context)

    @property
    def shares(self) -> Mapping[str, float]:
        mean_prior = float(np.exp(self.log_priors).sum() / max(len(self.judged), 1))
        return {name: share * (mean_prior if name == "number" else 1) for name, share in self.given_shares.items()}

    def fit(self, rows: Rows, split: Split) -> Evidence:
        sample = Sample.draw(rows.views, split, self.features, self.n_references)
        cells, fields = self.features.cells(sample.views), self.features.categories
        numbers, self.common = cells.numbers[:, self.judged], common_values(cells.codes, fields)
        n_values = _values_per_200_rows(numbers)
        self.log_priors = np.log(np.clip(n_values / _MANY_VALUES, _LEAST_PRIOR, 1), dtype=np.float32)
        self.indicators = Indicators(cells.codes, fields)
        self.effects = Effects()
        has_causes = len(self.judged) and (fields or len(self.context))
        targets = effect_targets(ColumnScaler(numbers, logarithmic=True)(numbers)) if has_causes else numbers[:, :0]
        values = self._values(
            cells,
            self.effects.fit_held_out(targets, cells.codes, fields, sample.fold, self.indicators.cover(cells.codes)),
        )

        self.scalers = [ColumnScaler(values[sample.kept], logarithmic) for logarithmic in self.logarithmic]
        points = self._points(values, cells)
        weights = self._weights(points[0][sample.kept], targets, cells)
        self.models = [ResidualModel(weights, len(self.judged), self._n_compared) for _ in points]
        comparisons = [model.fit_held_out(own, sample) for model, own in zip(self.models, points, strict=True)]

        self.scales, self.pool = [], None
        if "row" in self.shares:
            novelties = np.hstack([comparison.novelties for comparison in comparisons])[sample.held_out]
            # Where rows often have an equal, the two ratios are mostly tied, and their small changes mean nothing.
            tied = np.mean(novelties[:, 0] <= self.models[0].resolution) / 2
            resolutions = np.ravel([(model.resolution, tied, tied) for model in self.models])
            self.scales = list(map(NormalScale, novelties.T, resolutions))
            # Crowding is noisy where rows tie.
            crowding = 1.001 - (np.sum(n_values <= _FEW_VALUES) + len(fields)) / (len(self.judged) + len(fields))
            self.pool = Pool(self._deviates(novelties), np.tile([1, 2 / 3 * crowding, 1], len(comparisons)))
        self.axis = MainAxis(points[-1][sample.held_out, : len(self.judged)]) if "main axis" in self.shares else None
        evidence, neighbours = self._evidence(comparisons, points), comparisons[0].neighbours.positions
        self.modes = Modes(
            neighbours[sample.kept], evidence[sample.kept].strengths, evidence[sample.held_out].strengths
        )
        self.modes.lower(evidence.strengths, neighbours[:, 0])
        self.own_rows = OwnRows(
            Rows.of(sample.views[sample.kept]).fingerprints, evidence[sample.kept], self.models[0].stretch
        )
        return evidence[sample.held_out]

    def evidence(self, rows: Rows, memory: Memory) -> Evidence:
        points = self.points(self.features.cells(rows.views))
        comparisons = [model(own) for model, own in zip(self.models, points, strict=True)]
        evidence = self._evidence(comparisons, points)
        self.modes.lower(evidence.strengths, comparisons[0].neighbours.positions[:, 0])
        return self.own_rows.recall(rows, evidence)

    def findings(self, rows: Rows, evidence: Evidence) -> list[list[Finding]]:
        return NumberReasons(self, rows).findings(evidence)

    def feature_errors(self, rows: Rows, view: int) -> Array | None:
        errors = np.full((len(rows), len(self.features.context)), -np.inf)
        errors[:, self.judged] = self.cell_odds(self.features.cells(rows.views), self.own_rows.stretches(rows))
        return self.features.spread_numbers(errors, rows.views, view)

    def view_contributions(self, names: list[str]) -> Mapping[str, float]:
        owners = np.r_[self._owners, self.features.category_views]
        weights = np.bincount(owners, self.view_weights[owners], len(names))
        return dict(zip(names, (self.shares.get("row", 0) * weights / weights.sum()).tolist(), strict=True))

    def geometries(self, names: list[str]) -> Mapping[str, list[str]]:
        return {names[view]: ["standard"] for view in self._owners}

    def points(self, cells: Cells) -> list[Array]:
        """Return the rows for each model: the judged numbers, the categories' indicators, the context, the effects."""
        return self._points(self._values(cells, self.effects(cells.codes)), cells)

    def cell_odds(self, cells: Cells, stretch: Array | None) -> Array:
        """Return each judged number's log odds of being wrong; NaN for a gap."""
        comparisons = [model(own, stretch) for model, own in zip(self.models, self.points(cells), strict=True)]
        return self._surprises(comparisons) + np.log(_WRONG_NUMBER / max(len(self.judged), 1))

    def _values(self, cells: Cells, effects: Array) -> Array:
        if len(self.judged) == cells.numbers.shape[1] and not effects.size:
            return cells.numbers
        # Context beyond what training saw must not move the expectations beyond it.
        context = cells.numbers[:, self.context].clip(*self.columns.bounds[:, self.context])
        return np.hstack([cells.numbers[:, self.judged], context, effects])

    def _points(self, values: Array, cells: Cells) -> list[Array]:
        scaled, j = [scaler(values) for scaler in self.scalers], len(self.judged)
        if self._n_compared == j:
            return scaled
        indicators = self.indicators(cells.codes)
        return [np.hstack([own[:, :j], indicators, own[:, j:]]) for own in scaled]

    def _weights(self, points: Array, targets: Array, cells: Cells) -> Array:
        """A view of noise counts for little in the choice of neighbours, and context as far as it explains a number."""
        owners = self.features.number_views[self.judged]
        self.view_weights = _view_weights(points[:, : len(owners)], owners, len(self.features.views))
        context = [explained(targets, _deciles(cells.numbers[:, j]), 10).max(initial=0) for j in self.context]
        effects = self.effects.shares / np.bincount(self.effects.categories)[self.effects.categories]
        indicators = np.full(len(self.indicators.values), _INDICATOR_WEIGHT)
        return np.sqrt(np.r_[self.view_weights[owners], indicators, context, effects].clip(1e-4))

    def _evidence(self, comparisons: list[Comparison], points: list[Array]) -> Evidence:
        evidence = Evidence({"main axis": self.axis(points[-1][:, : len(self.judged)])} if self.axis else {})
        if "number" in self.given_shares:
            surprises = self._surprises(comparisons)
            evidence.strengths["number"] = strength = log_mean_exp(surprises).astype(float)
            evidence.disagreement = strength + np.log(_WRONG_NUMBER)
            worst = self.features.by_view(surprises, self._owners)
            prior = np.log(_WRONG_NUMBER / len(self.judged))
            evidence.by_view = {name: as_deviations(surprise + prior) for name, surprise in worst.items()}
        if self.pool:
            novelty = self.pool(self._deviates(np.hstack([comparison.novelties for comparison in comparisons])))
            novelty[np.isnan(np.fmax.reduce(points[0][:, : self._n_compared], axis=1))] = np.nan
            evidence.strengths["row"] = as_surprise(novelty)
            if len(evidence.by_view) == 1:
                evidence.by_view = {name: np.fmax(own, novelty) for name, own in evidence.by_view.items()}
        return evidence

    def _surprises(self, comparisons: list[Comparison]) -> Array:
        each = [comparison.surprises for comparison in comparisons]
        if len(each) == 1:
            return each[0] + self.log_priors
        # A scaler that hides a fault must not overrule the other.
        return (
            np.maximum(reduce(np.maximum, each) - np.float32(np.log(len(each))), sum(each) / len(each))
            + self.log_priors
        )

    def _deviates(self, novelties: Array) -> Array:
        return np.array([scale(column) for scale, column in zip(self.scales, novelties.T, strict=True)]).T

    @property
    def _n_compared(self) -> int:
        return len(self.judged) + len(self.indicators.values)

    @cached_property
    def _owners(self) -> Array:
        return self.features.number_views[self.judged]


def _values_per_200_rows(numbers: Array) -> Array:
    """Among fewer rows, a column whose values seldom repeat counts as if it had that many."""
    ordered = np.sort(numbers[evenly_spaced(len(numbers), 200)], axis=0)
    distinct = 1 + (ordered[1:] > ordered[:-1]).sum(0)
    return np.where(2 * distinct > (ordered == ordered).sum(0), 200, distinct)


def _deciles(column: Array) -> Array:
    return np.where(np.isnan(column), -1, np.nanquantile(column, np.arange(1, 10) / 10).searchsorted(column))


def _view_weights(points: Array, owners: Array, n_views: int) -> Array:
    """Return near 0 for a view whose many columns correlate with nothing, where another view's do, and else near 1."""
    widths = np.bincount(owners, minlength=n_views)
    if np.count_nonzero(widths) < 2:
        return np.ones(n_views)
    filled = np.nan_to_num(points[:: len(points) // 1000 + 1, :: len(owners) // 1000 + 1]).clip(-4, 4)
    owners = owners[:: len(owners) // 1000 + 1]
    filled = (filled - filled.mean(0)) / (filled.std(0) + 1e-6)
    # By chance, n times a squared correlation has the mean 1 and the variance 2. Within a view each pair comes twice.
    excess = (filled.T @ filled) ** 2 / len(filled) - 1
    np.fill_diagonal(excess, 0)
    pairs = np.bincount(owners, minlength=n_views).clip(1) * len(owners)
    deviations = (np.bincount(owners, excess.sum(1), n_views) / np.sqrt(4 * pairs) - 2).clip(0)
    belief = deviations**2 / (deviations**2 + 2)
    # A few columns cannot be expected to show structure.
    return np.maximum(belief, np.clip(3 / widths.clip(1), 1 - belief.max(), 1) ** 2)

"""Check a row's numbers and categories against the training rows, and chiefly against its nearest ones."""

from collections.abc import Mapping
from functools import reduce
from types import MappingProxyType

import numpy as np

from manyview.core.calibration import evenly_spaced
from manyview.core.rows import Rows
from manyview.core.stored import stored
from manyview.core.threads import in_threads
from manyview.core.types import Array
from manyview.detect.check import Check, Evidence, Split
from manyview.detect.explanation import Finding
from manyview.detect.tables.columns import NumberColumns
from manyview.detect.tables.features import Cells, Features
from manyview.detect.tables.main_axis import MainAxis
from manyview.detect.tables.modes import Modes
from manyview.detect.tables.normal_scale import as_deviations, as_surprise, log_mean_exp
from manyview.detect.tables.own_rows import OwnRows
from manyview.detect.tables.rarity import Rarity
from manyview.detect.tables.reasons import NumberReasons
from manyview.detect.tables.residuals import Comparison, ResidualModel, RowNovelty
from manyview.detect.tables.sample import Sample
from manyview.detect.tables.space import Space
from manyview.extract.base import Memory

# A column with few values is a code or a count. Its errors come in steps, and it is less often the wrong number.
_FEW_VALUES, _MANY_VALUES, _LEAST_PRIOR = 10, 50, 0.1
# The main axis gets its whole share where this many more columns than one move along it.
_MANY_TOGETHER = 8
# The prior odds that a row has a wrong number.
_WRONG_NUMBER = 0.1


@stored(
    "detect.neighbour-check",
    features=Features,
    columns=NumberColumns,
    space=Space,
    given_shares={str: float},
    n_references=int,
    log_priors="float[_]",
    models=[ResidualModel],
    novelty=(RowNovelty, None),
    axis=(MainAxis, None),
    rarity=(Rarity, None),
    modes=Modes,
    own_rows=OwnRows,
)
class NeighbourCheck(Check):
    """Gives up to four kinds of evidence. They share one search, which also says what mode a row is in.

    - "row": the row is far from its neighbours.
    - "number": one number is not what the neighbours and the rest of the row suggest.
    - "main axis": many numbers have moved together.
    - "rare values": many values are each a little rare.

    Args:
        shares: The kinds to give, with their weights in the false-alarm rate.
        n_references: How many training rows to keep.
    """

    is_thread_safe = True
    most_above_odds = MappingProxyType({"row": 1.0, "rare values": 1.0})

    def __init__(
        self, features: Features, columns: NumberColumns, space: Space, shares: Mapping[str, float], n_references: int
    ):
        self.features, self.columns, self.space = features, columns, space
        self.given_shares, self.n_references = dict(shares), n_references

    @property
    def shares(self) -> Mapping[str, float]:
        factors = {
            "number": float(np.exp(self.log_priors).sum() / max(len(self.log_priors), 1)),
            "main axis": float(np.clip((self.axis.together - 1) / _MANY_TOGETHER, 0.01, 1)) if self.axis else 1,
        }
        return {name: share * factors.get(name, 1) for name, share in self.given_shares.items()}

    def fit(self, rows: Rows, split: Split) -> Evidence:
        sample, space = Sample.draw(rows.views, split, self.features, self.n_references), self.space
        cells, fair, kept, kinds = self.features.cells(sample.views), sample.held_out, sample.kept, self.given_shares
        n_values = _values_per_200_rows(cells.numbers[:, space.judged])
        self.log_priors = np.log(np.clip(n_values / _MANY_VALUES, _LEAST_PRIOR, 1), dtype=np.float32)
        points = space.fit_held_out(self.features, cells, sample)
        self.models = [ResidualModel(space.weights, len(space.judged), space.n_compared) for _ in points]
        comparisons = in_threads(lambda i: self.models[i].fit_held_out(points[i], sample), range(len(points)))

        fine_share = np.sum(n_values > _FEW_VALUES) / (len(n_values) + cells.codes.shape[1])
        self.novelty = RowNovelty(self.models, comparisons, fair, fine_share) if "row" in kinds else None
        self.axis = MainAxis(points[-1][fair, : len(space.judged)]) if "main axis" in kinds else None
        self.rarity = Rarity() if "rare values" in kinds else None
        rarity = self.rarity.fit_held_out(points[0][:, : space.n_compared], fair, sample.fold) if self.rarity else None
        evidence, nearest = self._evidence(comparisons, points, rarity), comparisons[0].neighbours.positions
        self.modes = Modes(nearest[kept], evidence[kept].strengths, evidence[fair].strengths)
        self.modes.lower(evidence.strengths, nearest[:, 0])
        self.own_rows = OwnRows(Rows.of(sample.views[kept]).fingerprints, evidence[kept], sample.stretch[kept])
        return evidence[fair]

    def evidence(self, rows: Rows, memory: Memory) -> Evidence:
        points = self.space(self.features.cells(rows.views))
        comparisons = [model(own) for model, own in zip(self.models, points, strict=True)]
        rarity = self.rarity(points[0][:, : self.space.n_compared]) if self.rarity else None
        evidence = self._evidence(comparisons, points, rarity)
        self.modes.lower(evidence.strengths, comparisons[0].neighbours.positions[:, 0])
        return self.own_rows.recall(rows, evidence)

    def findings(self, rows: Rows, evidence: Evidence) -> list[list[Finding]]:
        return NumberReasons(self, rows).findings(evidence)

    def feature_errors(self, rows: Rows, view: int) -> Array | None:
        errors = np.full((len(rows), len(self.features.context)), -np.inf)
        errors[:, self.space.judged] = self.cell_odds(self.features.cells(rows.views), self.own_rows.stretches(rows))
        return self.features.spread_numbers(errors, rows.views, view)

    def view_contributions(self, names: list[str]) -> Mapping[str, float]:
        owners = np.r_[self.space.owners, self.features.category_views]
        weights = np.bincount(owners, self.space.view_weights[owners], len(names))
        return dict(zip(names, (self.shares.get("row", 0) * weights / weights.sum()).tolist(), strict=True))

    def geometries(self, names: list[str]) -> Mapping[str, list[str]]:
        return {names[view]: ["standard"] for view in self.space.owners}

    def cell_odds(self, cells: Cells, stretch: Array | None) -> Array:
        """Return each judged number's log odds of being wrong; NaN for a gap."""
        comparisons = [model(own, stretch) for model, own in zip(self.models, self.space(cells), strict=True)]
        return self._surprises(comparisons) + np.log(_WRONG_NUMBER / max(len(self.log_priors), 1))

    def _evidence(self, comparisons: list[Comparison], points: list[Array], rarity: Array | None) -> Evidence:
        evidence = Evidence({} if rarity is None else {"rare values": as_surprise(rarity)})
        if self.axis:
            evidence.strengths["main axis"] = self.axis(points[-1][:, : len(self.log_priors)])
        if "number" in self.given_shares:
            surprises = self._surprises(comparisons)
            evidence.strengths["number"] = strength = log_mean_exp(surprises).astype(float)
            evidence.disagreement = strength + np.log(_WRONG_NUMBER)
            worst, prior = self.features.by_view(surprises, self.space.owners), _WRONG_NUMBER / len(self.log_priors)
            evidence.by_view = {name: as_deviations(surprise + np.log(prior)) for name, surprise in worst.items()}
        if self.novelty:
            novelty = self.novelty(comparisons)
            novelty[np.isnan(np.fmax.reduce(points[0][:, : self.space.n_compared], axis=1))] = np.nan
            evidence.strengths["row"] = as_surprise(novelty)
            if len(evidence.by_view) == 1:
                evidence.by_view = {name: np.fmax(own, novelty) for name, own in evidence.by_view.items()}
        return evidence

    def _surprises(self, comparisons: list[Comparison]) -> Array:
        """The scalers' mean, but one that hides a fault must not overrule another."""
        each = [comparison.surprises for comparison in comparisons]
        if len(each) == 1:
            return each[0] + self.log_priors
        strongest = reduce(np.maximum, each) - np.float32(np.log(len(each)))
        return np.maximum(strongest, sum(each) / len(each)) + self.log_priors


def _values_per_200_rows(numbers: Array) -> Array:
    """Among fewer rows, a column whose values seldom repeat counts as if it had that many."""
    ordered = np.sort(numbers[evenly_spaced(len(numbers), 200)], axis=0)
    distinct = 1 + (ordered[1:] > ordered[:-1]).sum(0)
    return np.where(2 * distinct > (ordered == ordered).sum(0), 200, distinct)

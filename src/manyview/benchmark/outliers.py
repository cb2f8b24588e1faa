"""The dirty-data protocol: outliers are planted in a data set, and each method fits and scores the whole of it."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from manyview.benchmark.protocols import Case, Protocol, at_most, need_labels
from manyview.core import blocks as ops
from manyview.core.types import Array, Block
from manyview.core.views import Views
from manyview.errors import InputError
from manyview.io.dataset import Dataset


@dataclass(kw_only=True)
class DirtyCase(Case):
    """The training rows are the test rows. `random` and `missing` are masks of rows x views."""

    random: Array
    missing: Array

    def train_views(self, views: Views) -> Views:
        return self.test_views(views)

    def test_views(self, views: Views) -> Views:
        swapped, rng, blocks = super().test_views(views), np.random.default_rng([self.seed, 1]), {}
        for name, random, missing in zip(views.names, self.random.T, self.missing.T, strict=True):
            block = _with_random_rows(swapped[name], random, rng)
            blocks[name] = Views.trusted({name: block[~missing]}, {}).spread(~missing)[name]
        return Views.trusted(blocks, views.columns, views.named)


@dataclass(kw_only=True)
class Outliers(Protocol):
    """Each rate is a share of the rows. Nothing is held out, and `max_train` or `max_test` draws that many rows.

    - An attribute outlier has random values in every view, uniform between that view's least and greatest value.
    - Class outliers are pairs of rows, of two classes, that swap half of their views.
    - Class-attribute outliers are such pairs, with random values in their other views.
    - `missing_rate` of the rows then lose one view, whatever their kind.
    """

    name = "outliers"
    attribute_rate: float = 0.05
    class_rate: float = 0.08
    class_attribute_rate: float = 0.02
    missing_rate: float = 0.0

    def _check(self) -> None:
        super()._check()
        rates = [self.attribute_rate, self.class_rate, self.class_attribute_rate]
        if not (min(rates) >= 0 and 0 < sum(rates) <= 0.5):
            raise InputError(
                f"The outliers' rates must not be negative, and add up to above 0 and at most 0.5: {rates}."
            )
        if not 0 <= self.missing_rate <= 1:
            raise InputError(f"The missing rate must lie between 0 and 1, not {self.missing_rate}.")

    def _cases(self, data: Dataset, labels: Array, rng: np.random.Generator) -> Iterator[Case]:
        need_labels(labels, self.name)
        present, count = data.views.present, len(data.views.names)
        if count < 2:
            raise InputError("The outliers protocol swaps views, so it takes at least two.")
        most = min(filter(None, [self.max_train, self.max_test]), default=None)
        rows = at_most(np.asarray(present.any(1)), most, rng)
        labels, present, kinds = labels[rows], present[rows], np.full(len(rows), "", "U15")
        donors, random = np.repeat(rows[:, None], count, axis=1), np.zeros_like(present)
        whole = present.all(1) & (labels != "")
        for kind, rate in [("class", self.class_rate), ("class_attribute", self.class_attribute_rate)]:
            for _ in range(round(rate * len(rows) / 2)):
                pair = _pair_of_two_classes(np.flatnonzero(whole & (kinds == "")), labels, rng)
                swapped = rng.permutation(count) < count // 2
                kinds[pair], donors[np.ix_(pair, swapped)] = kind, rows[pair[::-1], None]
                random[pair] = ~swapped & (kind == "class_attribute")
        chosen = rng.permutation(np.flatnonzero(kinds == ""))[: round(self.attribute_rate * len(rows))]
        kinds[chosen], random[chosen] = "attribute", present[chosen]
        missing = np.zeros_like(present)
        for row in rng.permutation(np.flatnonzero(present.sum(1) > 1))[: round(self.missing_rate * len(rows))]:
            missing[row, rng.choice(np.flatnonzero(present[row]))] = True
        yield DirtyCase(rows, rows, kinds != "", donors=donors, kinds=kinds, random=random, missing=missing)

    @property
    def notes(self) -> list[str]:
        return [
            f"The whole file is scored. Of its rows, {100 * self.attribute_rate:g}% are attribute outliers, "
            f"{100 * self.class_rate:g}% class outliers and {100 * self.class_attribute_rate:g}% class-attribute "
            f"outliers; {100 * self.missing_rate:g}% have lost a view."
        ]


def _pair_of_two_classes(free: Array, labels: Array, rng: np.random.Generator) -> Array:
    free = rng.permutation(free)
    others = free[labels[free] != labels[free[:1]]]
    if not len(others):
        raise InputError("Too few rows with every view are of different classes to swap views: lower the class rates.")
    return np.array([free[0], others[0]])


def _with_random_rows(block: Block, random: Array, rng: np.random.Generator) -> Block:
    values = np.append(block.data, 0) if sparse.issparse(block) else block
    low, high = float(np.nanmin(values)), float(np.nanmax(values))
    drawn = rng.uniform(low, high, (random.sum(), *block.shape[1:])).astype(np.float32)
    return ops.stack_rows([block, drawn])[np.where(random, len(random) + np.cumsum(random) - 1, np.arange(len(random)))]

"""Protocols: which rows train, which test, and what the truth is."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import ClassVar

import numpy as np

from manyview.core import blocks as ops
from manyview.core.text import label_order
from manyview.core.types import Array, Block
from manyview.core.views import Views
from manyview.errors import InputError
from manyview.io.dataset import Dataset
from manyview.io.labels import label_text, label_texts, normal_rows

_PAPER_REPEATS = 10
_DONOR_DRAWS = 100


@dataclass
class Case:
    """One split. `truth` has a value a test row: whether it is an anomaly, or its class.

    `donors` (test rows x views) gives the row that each view is taken from, where views are swapped.
    `kinds` names each anomaly's kind, where there are several.
    """

    train: Array
    test: Array
    truth: Array
    normal: str = ""
    donors: Array | None = None
    repeat: int = 0
    seed: int = 0
    kinds: Array | None = None

    def train_views(self, views: Views) -> Views:
        return views[self.train]

    def test_views(self, views: Views) -> Views:
        if self.donors is None:
            return views[self.test]
        blocks = {name: views[name][self.donors[:, v]] for v, name in enumerate(views.names)}
        return Views.trusted(blocks, views.columns, views.named)


@dataclass(kw_only=True)
class Protocol(ABC):
    """A data set's own training and test rows are used where it has them; otherwise `train_share` of the rows train.

    Repeat r has the seed `seed + r`, for its split and its fits. There are ten repeats unless the split is given.
    `max_train` and `max_test` draw that many rows at most.
    """

    name: ClassVar[str]
    repeats: int | None = None
    seed: int = 0
    train_share: float = 0.7
    max_train: int | None = None
    max_test: int | None = None

    def cases(self, data: Dataset) -> list[Case]:
        self._check()
        labels = np.full(len(data), "") if data.labels is None else label_texts(data.labels)
        found = []
        for repeat in range(self.repeats or (1 if has_split(data) else _PAPER_REPEATS)):
            for case in self._cases(data, labels, np.random.default_rng(self.seed + repeat)):
                self._check_case(case, data)
                case.repeat, case.seed = repeat, self.seed + repeat
                found.append(case)
        return found

    @property
    def notes(self) -> list[str]:
        """What a table's caption should say of the protocol."""
        return []

    @abstractmethod
    def _cases(self, data: Dataset, labels: Array, rng: np.random.Generator) -> Iterator[Case]:
        """One repeat's splits. `labels` are text, empty where a row has none."""

    def _check(self) -> None:
        if not 0 < self.train_share < 1:
            raise InputError(f"The training share must lie between 0 and 1, not {self.train_share}.")
        for name, least in [("repeats", 1), ("seed", 0), ("max_train", 2), ("max_test", 2), ("max_classes", 1)]:
            if (value := getattr(self, name, None)) is not None and value < least:
                raise InputError(f"{name} must be at least {least}, not {value}.")

    def _check_case(self, case: Case, data: Dataset) -> None:
        if len(case.train) < 2 or len(np.unique(case.truth)) < 2:
            raise InputError(
                f"The {self.name} protocol takes two rows to train on and two kinds of row to test, but finds "
                f"{len(case.train)} and {len(np.unique(case.truth))}"
                + (f" with {case.normal!r} as normal" if case.normal else "")
                + ("." if data.groups is None or has_split(data) else "; a group of related rows is never divided.")
            )

    def _split(self, data: Dataset, may_train: Array, may_test: Array, rng: np.random.Generator) -> tuple[Array, Array]:
        """Training and test rows from two masks. A group of related rows that trains is never tested."""
        readable = data.views.present.any(1)
        if has_split(data):
            train, test = may_train & (data.split == "train"), may_test & (data.split == "test")
        else:
            units = np.arange(len(data)) if data.groups is None else data.groups
            drawn = rng.permutation(np.unique(units[may_train & readable]))
            chosen = np.isin(units, drawn[: int(self.train_share * len(drawn) + 1e-9)])
            train, test = may_train & chosen, may_test & ~chosen
        return at_most(train & readable, self.max_train, rng), at_most(test & readable, self.max_test, rng)


@dataclass(kw_only=True)
class OneVsRest(Protocol):
    """Wang et al.'s protocol: each class in turn is the normal one, and all others are anomalies.

    It takes the first `max_classes` classes that have `min_class_size` rows, or of any size where none has.
    """

    name = "one-vs-rest"
    min_class_size: int = 300
    max_classes: int = 10

    def _cases(self, data: Dataset, labels: Array, rng: np.random.Generator) -> Iterator[Case]:
        for label in self._classes(data, labels):
            train, test = self._split(data, labels == label, labels != "", rng)
            yield Case(train, test, labels[test] != label, (data.class_names or {}).get(label, label))

    def _classes(self, data: Dataset, labels: Array) -> list[str]:
        need_labels(labels, self.name)
        trainable = labels[data.split == "train"] if has_split(data) else labels
        # A class of under three rows cannot both train and test, so it is only ever an anomaly.
        present, counts = np.unique(trainable[trainable != ""], return_counts=True)
        classes = sorted(present[counts >= 3].tolist(), key=label_order)
        if not classes:
            raise InputError("No class has three training rows: say which label is normal with `normal`.")
        large = [label for label in classes if (labels == label).sum() >= self.min_class_size]
        return (large or classes)[: self.max_classes]


@dataclass
class GivenSplit(Protocol):
    """For data made for anomaly detection: the labels in `normal` are normal, as are unlabelled training rows."""

    name = "split"
    normal: Sequence[object] = field(default_factory=list)

    def _cases(self, data: Dataset, labels: Array, rng: np.random.Generator) -> Iterator[Case]:
        need_labels(labels, self.name)
        wanted = [label_text(value) for value in np.atleast_1d(np.array(self.normal, object))]
        if not wanted:
            raise InputError("Say which label is normal with `normal`.")
        normal = normal_rows(labels, wanted, data.class_names)
        train, test = self._split(data, normal | ((labels == "") & has_split(data)), labels != "", rng)
        yield Case(train, test, ~normal[test], ", ".join(wanted))


@dataclass(kw_only=True)
class Mismatch(Protocol):
    """Every class is normal. In `anomaly_share` of the test rows, one view comes from a held-out row of another class.

    Without labels it comes from any other held-out row.
    """

    name = "mismatch"
    anomaly_share: float = 0.25

    def _cases(self, data: Dataset, labels: Array, rng: np.random.Generator) -> Iterator[Case]:
        views, everything = data.views, np.ones(len(data), bool)
        if len(views.names) < 2:
            raise InputError("The mismatch protocol swaps views, so it takes at least two.")
        train, test = self._split(data, everything, everything, rng)
        kinds = labels[test] if len(np.unique(labels[test])) > 1 else test
        donors = np.repeat(test[:, None], len(views.names), axis=1)
        for i in rng.permutation(len(test))[: int(self.anomaly_share * len(test))]:
            others = test[kinds != kinds[i]]
            # A swap of equal or missing values would be an anomaly that nothing could find.
            for _ in range(_DONOR_DRAWS):
                view, donor = rng.integers(len(views.names)), rng.choice(others)
                if views.present[[test[i], donor], view].all() and _differ(views[views.names[view]], test[i], donor):
                    donors[i, view] = donor
                    break
        yield Case(train, test, (donors != test[:, None]).any(1), donors=donors)


@dataclass(kw_only=True)
class Classification(Protocol):
    """Zhang et al.'s protocol: 80% of the rows train. An estimator tunes itself on a part of those."""

    name = "classify"
    train_share: float = 0.8

    def _cases(self, data: Dataset, labels: Array, rng: np.random.Generator) -> Iterator[Case]:
        need_labels(labels, self.name)
        train, test = self._split(data, labels != "", labels != "", rng)
        yield Case(train, test, labels[test])


def has_split(data: Dataset) -> bool:
    return data.split is not None and bool((data.split == "train").any() and (data.split == "test").any())


def need_labels(labels: Array, protocol: str) -> None:
    if (labels == "").all():
        raise InputError(f"The {protocol} protocol takes labels, and there are none: name their column with `label`.")


def at_most(mask: Array, most: int | None, rng: np.random.Generator) -> Array:
    rows = np.flatnonzero(mask)
    return rows if most is None or len(rows) <= most else np.sort(rng.choice(rows, most, replace=False))


def _differ(block: Block, row: int, other: int) -> bool:
    first, second = ops.dense(block[[row, other]])
    return not np.array_equal(first, second, equal_nan=True)

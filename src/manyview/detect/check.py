"""What a check is: one way in which a row can be wrong."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np

from manyview.core.rows import Rows
from manyview.core.types import Array
from manyview.detect.explanation import Finding
from manyview.extract.base import Memory

# The key, among the details of evidence, of the column whose new scheme of ids begins in each row, or "".
NEW_SCHEME = "new scheme"


@dataclass
class Evidence:
    """What one check has against some rows. Every array has the rows along its first axis.

    Attributes:
        strengths: For each name in the check's `shares`, a number that is higher where a row is stranger, or NaN for
            no opinion. Its unit is about a standard deviation, or one of log odds.
        by_view: For the views that the check can blame, each one's deviations from normal rows; NaN where missing.
        disagreement: The log odds that a row's parts do not belong together, if the check can tell.
        noted: A mask of the rows that have a finding whether or not they are flagged.
        standing: For a log, each row's columns that have a lasting change, as text.
        details: Whatever else the check wants back in `findings`.
        surprises: Set by the scorer: each strength as minus the log of its tail probability among normal rows.
    """

    strengths: dict[str, Array]
    by_view: dict[str, Array] = field(default_factory=dict)
    disagreement: Array | None = None
    noted: Array | None = None
    standing: Array | None = None
    details: dict[str, Array] = field(default_factory=dict)
    surprises: dict[str, Array] = field(default_factory=dict)

    def __getitem__(self, rows: Any) -> "Evidence":
        def taken(own: Any) -> Any:
            return {name: values[rows] for name, values in own.items()} if isinstance(own, dict) else own[rows]

        return Evidence(**{name: taken(own) for name, own in vars(self).items() if own is not None})

    @classmethod
    def concatenate(cls, parts: Sequence["Evidence"]) -> "Evidence":
        """Return the evidence of several runs of rows, one after another."""

        def joined(own: list[Any]) -> Any:
            if isinstance(own[0], dict):
                return {name: np.concatenate([one[name] for one in own]) for name in own[0]}
            return None if own[0] is None else np.concatenate(own)

        if len(parts) == 1:
            return parts[0]
        return cls(**{name: joined([getattr(part, name) for part in parts]) for name in vars(parts[0])})


@dataclass
class Split:
    """How the training rows are held out. All of a scorer's checks get the same one.

    Attributes:
        held_out: The rising positions of the rows to give evidence on, as if they were unseen.
        stretch: A number per training row. Rows that share one are too alike to vouch for each other.
        groups: The user's own group of each training row, or None.
        rng: The source of all randomness.
    """

    held_out: Array
    stretch: Array
    groups: Array | None
    rng: np.random.Generator


class Check(ABC):
    """One way in which a row can be wrong. A `Scorer` joins its evidence with that of the other checks."""

    # Whether a row's evidence depends on the rows before it. All training rows are then held out, in their order.
    remembers: ClassVar[bool] = False
    # Whether it uses no memory and changes nothing but itself, so that it may be fitted and used in several threads.
    is_thread_safe: ClassVar[bool] = False
    # Whether its findings are facts, such as a word among numbers. They then lead a row's reason.
    certain: ClassVar[bool] = False
    # For strengths that are log odds of a fault, or surprises, already: by how much their surprise may exceed them.
    # A low one then counts for little, however rare it is among the held-out rows.
    most_above_odds: ClassVar[Mapping[str, float]] = {}

    @property
    @abstractmethod
    def shares(self) -> Mapping[str, float]:
        """The name of each kind of evidence that the check gives, with its weight in the false-alarm rate."""

    def fit(self, rows: Rows, split: Split) -> Evidence:
        """Learn from normal rows, and return the evidence that `rows[split.held_out]` would get were they unseen."""
        return self.evidence(rows[split.held_out], {})

    @abstractmethod
    def evidence(self, rows: Rows, memory: Memory) -> Evidence:
        """Judge new rows, and leave the check as it is.

        What it needs of earlier rows goes in `memory`, by `Records.sequences()` key. That is empty at the start of a
        file or stream. The result must not depend on how the rows are split among calls.
        """

    @abstractmethod
    def findings(self, rows: Rows, evidence: Evidence) -> list[list[Finding]]:
        """Say what is wrong with each of some rows, the strongest first. `evidence` is that of these rows."""

    def feature_errors(self, rows: Rows, view: int) -> Array | None:
        """Return rows x one view's features, higher where a feature is more out of place; None if it cannot tell."""
        return None

    def view_contributions(self, names: list[str]) -> Mapping[str, float]:
        """Return the weight that the check gives some of these views in how new a row is."""
        return {}

    def geometries(self, names: list[str]) -> Mapping[str, list[str]]:
        """Return the ways in which the check compares the rows of some of these views, the main one first."""
        return {}

"""Why each sample got its score."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from manyview.core.text import numbers
from manyview.core.types import Array

MOST_FINDINGS = 3
_ADVICE = {"apart": "the most similar normal rows have", "together": "most normal rows have"}


@dataclass(frozen=True)
class Finding:
    """One thing that is wrong with a sample. `str()` puts it in words.

    | `kind` | `name` | Also set |
    |---|---|---|
    | number | A column | Its `value`, and the range from `low` to `high` that was expected |
    | apart | A column | Its `value`, and the range from `low` to `high` of the most similar normal rows |
    | together | One of many columns that move together | Its `value`, and the `low` and `high` of most normal rows |
    | category | A column | Its `value`, the `expected` one, and the `source` that suggests it, if any one does |
    | new | A column | Its `value`, which training lacked (None if its text is not known), and the `expected` one |
    | view | A view that is unlike normal samples' | |
    | mismatch | A view that does not go with the others | |

    A check that has other things to say names a `kind` of its own, and gives its own `words`. `p_value` is the share
    of normal samples against which that check has as much. `box` is a place in a picture, in its own pixels: left, top,
    right and bottom. Numbers are shown with their column's `decimals`, if it is known to be rounded.
    """

    name: str
    value: float | str | None = None
    low: float = float("nan")
    high: float = float("nan")
    expected: str = ""
    source: str = ""
    kind: str = "number"
    words: str = ""
    p_value: float = field(default=float("nan"), compare=False)
    box: tuple[int, int, int, int] | None = None
    decimals: int = field(default=-1, compare=False)

    def __str__(self) -> str:
        if self.words:
            return self.words
        if self.kind in ("view", "mismatch"):
            fault = "is unlike the normal samples" if self.kind == "view" else "does not go with the other views"
            return f"{self.name} {fault}"
        if isinstance(self.value, float):
            shown, expected = self._beside_range(self.value)
            return f"{self.name} is {shown}; {_ADVICE.get(self.kind, 'expected')} {expected}"
        if self.kind == "new":
            value = "a value" if self.value is None else f"{self.value or 'blank'}, which was"
            return f"{self.name} is {value} never seen in training"
        advice = f"the {self.source} suggests" if self.source else "expected"
        return f"{self.name} is {self.value or 'blank'}; {advice} {self.expected or 'blank'}"

    @property
    def value_text(self) -> str:
        """The cell as a person would write it, or "" if the finding is not of one cell."""
        if isinstance(self.value, float):
            return "" if np.isnan(self.value) else f"{self.value:.12g}"
        return self.value or ""

    @property
    def expected_text(self) -> str:
        """The likeliest right value, or a range such as "48.3 to 49.9", or ""."""
        if self.expected or not isinstance(self.value, float) or np.isnan([self.value, self.low, self.high]).any():
            return self.expected
        return self._beside_range(self.value)[1]

    def _beside_range(self, value: float) -> tuple[str, str]:
        """Return the value and the range, with as many digits as tell them apart."""
        if self.high == np.inf:
            shown, start = numbers(value, self.low, digits=12)
            return shown, f"{start} or more"
        if self.decimals >= 0 and max(abs(value), abs(self.low), abs(self.high)) < 1e12:
            start, end = (f"{round(end, self.decimals):,.12g}" for end in (self.low, self.high))
            is_rounded = abs(value - round(value, self.decimals + 1)) <= 1e-6 * abs(value)
            shown = f"{round(value, self.decimals + 1):,.14g}" if is_rounded else numbers(value, self.low, self.high)[0]
            return shown, start if end == start else f"{start} to {end}"
        # An end that is zero but for rounding would show as 1e-17.
        grain = 1e-4 * min(abs(value - self.low), abs(value - self.high))
        low, high = (0.0 if abs(end) < grain else end for end in (self.low, self.high))
        high = low if high - low < 10 * grain else high
        shown, start, end = numbers(value, low, high)
        return shown, start if end == start else f"{start} to {end}"


@dataclass(repr=False)
class Explanation:
    """Why each of n samples got its score. `reason(row)` puts one sample's findings in words.

    Attributes:
        view_names: The names of the V views.
        anomaly_score: (n,) Higher is more anomalous.
        p_values: (n,) The share of normal samples that are at least as strange.
        view_scores: (n, V) In deviations from what normal samples get; NaN for a missing view.
        disagreement: (n,) Higher where a sample's views or cells do not belong together. For `Detector` it is the log
            odds of that.
        top_view: (n,) The name of the view most at fault.
        top_features: (n, k) The names of that view's features that are most out of place; empty where it has too few.
        feature_values: (n, k) Those features' values.
        normal_low: (n, k) The low end of the range that holds 98% of each one's training values.
        normal_high: (n, k) The high end of that range.
        findings: The `Finding`s of each sample, the strongest first. A reason has the first three.
        resembles: (n,) The known fault that each sample is like, or ""; None if no faults are known.
    """

    view_names: list[str]
    anomaly_score: Array
    p_values: Array
    view_scores: Array
    disagreement: Array
    top_view: Array
    top_features: Array
    feature_values: Array
    normal_low: Array
    normal_high: Array
    findings: Sequence[Sequence[Finding]] = ()
    resembles: Array | None = None

    def __len__(self) -> int:
        return len(self.anomaly_score)

    def reason(self, row: int) -> str:
        """Return one sample's findings in words, such as "bearing is 53.1; expected 48.3 to 49.9"."""
        return " | ".join(dict.fromkeys(map(str, self.findings[row][:MOST_FINDINGS]))) if self.findings else ""

    @property
    def reasons(self) -> Array:
        """Every sample's `reason`."""
        reasons = np.full(len(self), "", object)
        for row, own in enumerate(self.findings):
            if own:
                reasons[row] = self.reason(row)
        return reasons

    def _beside_normal_ranges(self, row: int) -> str:
        features = self.top_features[row], self.feature_values[row], self.normal_low[row], self.normal_high[row]
        return "; ".join(
            f"{name} = {value:.4g} (normal {low:.4g} to {high:.4g})"
            for name, value, low, high in zip(*features, strict=True)
            if name
        )

    def to_frame(self, backend: Any = "pandas") -> Any:
        """A pandas or Polars frame."""
        import narwhals as nw

        columns = {
            "anomaly_score": self.anomaly_score,
            "p_value": self.p_values,
            "top_view": self.top_view.astype(str),
            "top_features": np.array([self._beside_normal_ranges(row) for row in range(len(self))]),
            "reason": self.reasons.astype(str),
            **({} if self.resembles is None else {"resembles": self.resembles.astype(str)}),
            "disagreement": self.disagreement,
            **{f"score_{name}": self.view_scores[:, v] for v, name in enumerate(self.view_names)},
        }
        return nw.from_dict(columns, backend=backend).to_native()

    def __repr__(self) -> str:
        lines = [
            f"  row {row}: p = {self.p_values[row]:.3g}, view {self.top_view[row]}: {self.reason(row)}"
            for row in np.argsort(-self.anomaly_score)[:5]
        ]
        return "\n".join([f"Explanation of {len(self)} rows, the strangest first:", *lines])

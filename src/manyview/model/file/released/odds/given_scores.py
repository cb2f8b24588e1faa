"""Views that give an anomaly score by themselves: a photograph's patches, and how common a text's wording is."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from manyview.core import blocks as ops
from manyview.core.stored import Added, stored
from manyview.core.types import Array
from manyview.core.views import Views
from manyview.detect.explanation import Finding
from manyview.model.file.released.odds.evidence import Normaliser, log_mean_exp

_LEAST_LIKENESS = 1e-4


@stored(
    "detect.given-scores",
    views=[int],
    scales=[Normaliser],
    prior_odds="float[_]",
    shift=float,
    usual_texts=Added({str: "float[_]"}, {}),
)
class GivenScores:
    """Each score is evidence of its own. A low one is never odd, and no other view explains a high one away.

    To a kernel most texts are new, and one in another language is hardly more so. So a text is also scored by how
    little it shares with the mean training text, which is among `usual_texts`.
    """

    views: list[int]
    scales: list[Normaliser]
    prior_odds: Array
    usual_texts: dict[str, Array]

    # An anomaly is taken to lie this many deviations out.
    shift = 2.0

    def deviates(self, views: Views) -> Array:
        """Return samples x scores, standard normal for normal samples, and NaN where a score is missing."""
        pairs = zip(self.scales, self.views, strict=True)
        return np.column_stack([scale(self._column(views, view)) for scale, view in pairs])

    def last_of(self, terms: Array) -> Array:
        """Return the deviates, which are the last of a detector's terms."""
        return terms[:, -len(self.views) :]

    def added_to(self, log_odds: Array, terms: Array) -> Array:
        """Return the log of the summed odds: those of the other views, and those of these scores."""
        own = log_mean_exp(self._log_odds(self.last_of(terms)))
        return np.logaddexp(log_odds, 10 * np.arcsinh(own / 10))  # Compressed far out, as `Odds` does.

    def findings(self, terms: Array, names: list[str]) -> Iterator[tuple[Any, float, Finding]]:
        """Yield the row, the log odds and the finding for each score that is far out."""
        deviates = self.last_of(terms)
        odds = self._log_odds(deviates)
        for row, place in zip(*np.nonzero((deviates > self.shift) & (odds > 0)), strict=True):
            yield row, float(odds[row, place]), Finding(names[self.views[place]], kind="view")

    def _log_odds(self, deviates: Array) -> Array:
        return self.shift * deviates - self.shift**2 / 2 + np.log(self.prior_odds)

    def _column(self, views: Views, view: int) -> Array:
        name = views.names[view]
        if name not in self.usual_texts:
            return ops.dense(views[name])[:, 0].astype(float)
        likeness = np.maximum(views[name] @ self.usual_texts[name], 0).astype(float)
        return np.where(views.present[:, view], -np.log(likeness + _LEAST_LIKENESS), np.nan)

"""Views that are anomaly scores already, such as the distance of a photograph's strangest patches."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from manyview.core import blocks as ops
from manyview.core.stored import stored
from manyview.core.types import Array
from manyview.core.views import Views
from manyview.detect.default.evidence import Normaliser, log_mean_exp
from manyview.detect.explanation import Finding

# Against a sample that is new in the other views.
_PRIOR_ODDS, _WEAK_PRIOR_ODDS = 4.0, 0.01


@stored("detect.given-scores", views=[int], scales=[Normaliser], prior_odds="float[_]", shift=float)
class GivenScores:
    """Each score is evidence of its own. A low one is never odd, and no other view explains a high one away.

    Args:
        training: The training rows, whose scores were held out.
        views: The positions of the scores among the views.
    """

    # An anomaly is taken to lie this many deviations out.
    shift = 2.0

    def __init__(self, training: Views, views: list[int]):
        self.views = views
        weak = [training.fields[training.names[view]][0].open_ended for view in views]
        self.prior_odds = np.where(weak, _WEAK_PRIOR_ODDS, _PRIOR_ODDS)
        known = (column[~np.isnan(column)] for column in self._columns(training))
        self.scales = [Normaliser(column if len(column) else np.zeros(1)) for column in known]

    def deviates(self, views: Views) -> Array:
        """Return samples x scores, standard normal for normal samples, and NaN where a score is missing."""
        return np.column_stack([scale(column) for scale, column in zip(self.scales, self._columns(views), strict=True)])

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
        for row, place in zip(*np.nonzero(deviates > self.shift), strict=True):
            yield row, float(odds[row, place]), Finding(names[self.views[place]], kind="view")

    def _log_odds(self, deviates: Array) -> Array:
        return self.shift * deviates - self.shift**2 / 2 + np.log(self.prior_odds)

    def _columns(self, views: Views) -> list[Array]:
        return [ops.dense(views[views.names[view]])[:, 0].astype(float) for view in self.views]

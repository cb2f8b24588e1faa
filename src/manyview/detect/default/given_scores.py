"""Views that give an anomaly score by themselves: a photograph's patches, and how common a text's wording is."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import sparse

from manyview.core import blocks as ops
from manyview.core.stored import Added, stored
from manyview.core.types import Array
from manyview.core.views import Views
from manyview.detect.default.evidence import Normaliser, log_mean_exp
from manyview.detect.default.layout import score_views
from manyview.detect.explanation import Finding

# Against a sample that is new in the other views.
_PRIOR_ODDS, _WEAK_PRIOR_ODDS, _PRIOR_ODDS_OF_WORDING = 4.0, 0.01, 0.05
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

    Args:
        training: The training rows, whose scores were held out.
        views: The positions of the scores and the texts among the views.
    """

    # An anomaly is taken to lie this many deviations out.
    shift = 2.0

    def __init__(self, training: Views, views: list[int]):
        self.views, self.usual_texts, odds, self.scales = views, dict[str, Array](), [], []
        for view in views:
            name = training.names[view]
            if is_text := _is_text(training, name):
                total = training[name][training.present[:, view]].sum(0)
                self.usual_texts[name] = (total / _other_texts(training, view)).astype(np.float32)
            is_weak = training.fields[name][0].open_ended
            odds.append(_PRIOR_ODDS_OF_WORDING if is_text else _WEAK_PRIOR_ODDS if is_weak else _PRIOR_ODDS)
            column = self._column(training, view, are_training=True)
            self.scales.append(Normaliser(column[column == column] if (column == column).any() else np.zeros(1)))
        self.prior_odds = np.array(odds)

    @classmethod
    def of(cls, training: Views) -> "GivenScores | None":
        """Return the part for these rows, if any of their views needs it."""
        texts = [view for view, name in enumerate(training.names) if _is_text(training, name)]
        views = score_views(training) + texts * (len(training.names) > 1)
        return cls(training, views) if views else None

    def deviates(self, views: Views, *, are_training: bool = False) -> Array:
        """Return samples x scores, standard normal for normal samples, and NaN where a score is missing."""
        pairs = zip(self.scales, self.views, strict=True)
        return np.column_stack([scale(self._column(views, view, are_training)) for scale, view in pairs])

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

    def _column(self, views: Views, view: int, are_training: bool) -> Array:
        name = views.names[view]
        if name not in self.usual_texts:
            return ops.dense(views[name])[:, 0].astype(float)
        # A training text is part of the mean one, and must not vouch for itself.
        own_share = np.float64(1 / _other_texts(views, view) if are_training else 0)
        likeness = np.maximum(views[name] @ self.usual_texts[name] - own_share, 0).astype(float)
        return np.where(views.present[:, view], -np.log(likeness + _LEAST_LIKENESS), np.nan)


def _other_texts(training: Views, view: int) -> int:
    """Return how many texts each training text is compared with."""
    return max(training.present[:, view].sum() - 1, 1)


def _is_text(views: Views, name: str) -> bool:
    return sparse.issparse(views[name]) and [field.kind for field in views.fields.get(name, [])] == ["text"]

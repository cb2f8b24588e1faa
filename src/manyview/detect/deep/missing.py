"""Put the scores of samples that lack views on the scale of those that do not, so that one threshold serves all.

Which views a sample lacks is its situation. With few views each pattern of gaps is a situation. With many, there is
one for each single gap, and one for each larger number of gaps. Situation 0 is a complete sample.
"""

import numpy as np

from manyview.core.stored import stored
from manyview.core.types import Array
from manyview.detect.late_fusion import LateFusion

_EVERY_PATTERN_UP_TO = 6
_LEVELS = np.linspace(0, 1, 101)


def situation_of(present: Array, every_pattern: bool) -> Array:
    """From (rows, views) to each row's situation."""
    views, gaps = present.shape[1], (~present).sum(1)
    if every_pattern:
        return ~present @ 2 ** np.arange(views)
    return np.select([gaps == 0, gaps == 1], [0, 1 + present.argmin(1)], views + gaps - 1)


def in_each_situation(present: Array) -> Array:
    """From (rows, views) to (situations, rows, views): the views that remain when rows are put in each situation."""
    rows, views = present.shape
    if views <= _EVERY_PATTERN_UP_TO:
        return present & (np.arange(2**views - 1)[:, None, None] >> np.arange(views) & 1 == 0)
    order = np.random.default_rng(0).random((rows, views)).argsort(1)
    kept = [True, *~np.eye(views, dtype=bool), *(order >= gaps for gaps in range(2, views))]
    return np.array([present & own for own in kept])


@stored("deep.gap-correction", quantiles="float[_, _, _]")
class GapCorrection:
    """Maps a value to the one of the same rank in situation 0.

    `normal` is (situations, rows, columns): normal rows' values in each situation, NaN where they have none.
    """

    def __init__(self, normal: Array):
        ordered, last = np.sort(normal, axis=1), np.maximum((~np.isnan(normal)).sum(1, keepdims=True) - 1, 0)
        self.quantiles = np.take_along_axis(ordered, (_LEVELS[:, None] * last).round().astype(int), axis=1)

    def __call__(self, values: Array, present: Array) -> Array:
        every_pattern = len(self.quantiles) == 2 ** present.shape[1] - 1
        values, situations = values.copy(), situation_of(present, every_pattern)
        for situation in np.unique(situations[(situations > 0) & present.any(1)]):
            rows = situations == situation
            for column, (found, usual) in enumerate(zip(self.quantiles[situation].T, self.quantiles[0].T, strict=True)):
                if np.ptp(found) > 0 and np.ptp(usual) > 0:
                    own = values[rows, column]
                    beyond = (own - own.clip(found[0], found[-1])) * np.ptp(usual) / np.ptp(found)
                    values[rows, column] = np.interp(own, found, usual) + beyond
        return values


@stored("deep.late-fusion", targets="bool[_]", of_views=(GapCorrection, None), of_score=(GapCorrection, None))
class GapAwareFusion(LateFusion):
    """Late fusion of the `targets` among the views, with each view's error and then the score corrected for gaps.

    `with_gaps` is (situations, rows, views): normal rows' errors in each situation. Without it nothing is corrected.
    A sample with none of the targets has no error, and scores 0.
    """

    def __init__(self, normal_errors: Array, rule: str, targets: Array, with_gaps: Array | None):
        self.targets = targets
        self.of_views = None if with_gaps is None else GapCorrection(with_gaps)
        self.of_score: GapCorrection | None = None
        super().__init__(self._corrected(normal_errors), rule)
        if with_gaps is not None:
            scores = [np.where(np.isnan(errors[:, targets]).all(1), np.nan, self(errors)) for errors in with_gaps]
            self.of_score = GapCorrection(np.array(scores)[..., None])

    def _corrected(self, errors: Array) -> Array:
        return (self.of_views(errors, ~np.isnan(errors)) if self.of_views else errors)[:, self.targets]

    def standardise(self, scores: Array) -> Array:
        standardised = np.full(scores.shape, np.nan)
        standardised[:, self.targets] = super().standardise(self._corrected(scores))
        return standardised

    def __call__(self, scores: Array) -> Array:
        fused, rows = np.zeros(len(scores)), ~np.isnan(scores[:, self.targets]).all(1)
        fused[rows] = super().__call__(self._corrected(scores[rows]))
        if self.of_score:
            fused[rows] = self.of_score(fused[rows, None], ~np.isnan(scores[rows]))[:, 0]
        return fused

"""One verdict for a whole recording, from the scores of its segments."""

from collections.abc import Iterable
from copy import copy

import numpy as np
import scipy  # Its submodules load when first used.

from manyview.core.stored import stored
from manyview.core.types import Array

# Of the false-alarm rate, this share is for the recording as a whole, and the rest for its shorter stretches.
_SHARE_OF_WHOLE = 0.6
# A spread is measured only for a length of which the training recordings hold this many stretches.
_FEWEST_STRETCHES = 3


@stored("sound.recording-test", lengths="int[k]", spreads="float[k]", counts="float[k]")
class RecordingTest:
    """A scan statistic: is any stretch of a recording, or all of it, stranger than chance allows in one of its length?

    Segments of one recording are alike, so their flags come in runs, and a count of flags would mislead. Instead each
    segment gets its normal score. The mean of those over a stretch is compared, by a t-test, with the spread of such
    means in held-out normal recordings. The p-value is multiplied by the number of stretches that were tried.

    Args:
        strengths: For each kind of evidence, that of held-out segments in order of time. The widest spread counts.
        recordings: The recording that each of those segments is from.
    """

    def __init__(self, strengths: Iterable[Array], recordings: Array):
        count = len(recordings)
        # Ties must share a rank: in order of time, they would pass for differences between recordings.
        values = map(np.nan_to_num, strengths)
        ranks = ((np.sort(own).searchsorted(own) + np.sort(own).searchsorted(own, "right")) / 2 for own in values)
        runs = runs_of(recordings)
        scores = scipy.special.ndtri(np.column_stack(list(ranks)) / count)
        between = max(np.mean([scores[run].mean(0) ** 2 for run in runs], axis=0).max(), 1e-9)
        found, length = [(1, 1.0, float(count))], 2
        while length < 2 * max(map(len, runs)):
            # A recording that is shorter than the stretch stands for one all the same, which errs on the safe side.
            means = [_running_means(scores[run], min(length, len(run))) ** 2 for run in runs]
            weights = [max(len(run) / length, 1) for run in runs]
            if sum(weights) >= _FEWEST_STRETCHES:
                variance = max(np.average([own.mean(0) for own in means], 0, weights).max(), 1 / length)
                # What a recording's stretches share is seen only once per recording (Satterthwaite's approximation).
                apart = 1 + (len(runs) - 1) * max(variance / between, 1) ** 2
                seen = np.clip(apart, _FEWEST_STRETCHES, sum(weights))
                # Few recordings may agree by chance, so one more is imagined whose segments are all alike.
                found.append((length, float(np.sqrt((variance * seen + 1) / (seen - 1))), float(seen)))
            length *= 2
        self.lengths, self.spreads, self.counts = map(np.array, zip(*found, strict=True))

    def widened(self) -> "RecordingTest":
        """Return the test that lets a stretch's mean be as high as one segment's score may be."""
        test = copy(self)
        test.spreads = np.maximum(self.spreads, 1)
        return test

    def p_values(self, surprises: Array) -> Array:
        """Return, for each of one recording's segments, the least p-value of the stretches that it lies in.

        `surprises` are minus the logarithms of the segments' own p-values. The least of all is the recording's.
        """
        count = len(surprises)
        scores = -scipy.special.ndtri_exp(-np.maximum(surprises, 0.02))
        shorter = 2 ** np.arange(1, int(np.log2(max(count // 2, 1))) + 1)
        p_values = np.full(count, self._tail(scores.mean(), count) / (_SHARE_OF_WHOLE if len(shorter) else 1))
        for length in shorter.tolist():
            tried = len(shorter) * count / length / (1 - _SHARE_OF_WHOLE)
            own = np.pad(tried * self._tail(_running_means(scores, length), length), length - 1, constant_values=1)
            least = scipy.ndimage.minimum_filter1d(own, length, origin=-(length // 2))
            p_values = np.minimum(p_values, least[:count])
        return p_values.clip(1e-300, 1)

    def _tail(self, means: Array, length: int) -> Array:
        """Beyond the longest stretch that training shows, the spread is taken to shrink no further."""
        spread, count = (np.interp(length, self.lengths, own) for own in (self.spreads, self.counts))
        return np.asarray(scipy.special.stdtr(max(count - 1, 1), -means / spread))


def runs_of(recordings: Array) -> list[Array]:
    """Return the rows of each recording, given each row's. A recording's rows follow one another."""
    return np.split(np.arange(len(recordings)), np.flatnonzero(recordings[1:] != recordings[:-1]) + 1)


def _running_means(values: Array, length: int) -> Array:
    sums = np.cumsum(np.concatenate([np.zeros_like(values[:1]), values]), axis=0)
    return (sums[length:] - sums[:-length]) / length

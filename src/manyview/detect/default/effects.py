"""What categories say about numbers, as a few more numbers."""

import numpy as np
from scipy import sparse

from manyview.core.stored import stored
from manyview.core.types import Array

_MOST_EFFECTS = 12
_LEAST_SHARE = 0.05


@stored("detect.category-effects", categories="int[e]", means=["float[_]"], shares="float[e]")
class Effects:
    """Each effect is a number's mean, or that of its error given the other numbers, for each value of one category.

    Only pairs in which the category explains a clear share of the variance are kept. A value without rows gives NaN.
    """

    def fit_held_out(self, targets: Array, codes: Array, sizes: list[int], fold: Array) -> Array:
        """Fit on what `targets_of` gives, and return each row's effects as the other folds give them."""
        shares = np.array([explained(targets, own, size) for own, size in zip(codes.T, sizes, strict=True)])
        best = np.argsort(-shares, axis=None)[:_MOST_EFFECTS]
        best = best[shares.take(best) > _LEAST_SHARE]
        self.categories, columns = np.divmod(best, max(targets.shape[1], 1))
        self.shares, self.means = shares.take(best), []
        found = np.empty((len(targets), len(best)))
        for e, (category, column) in enumerate(zip(self.categories, columns, strict=True)):
            own, target, pull = codes[:, category], targets[:, column], 1 / self.shares[e] - 1
            self.means.append(_means(target, own, sizes[category], pull))
            for label in np.unique(fold):
                out = fold == label
                found[out, e] = _means(target[~out], own[~out], sizes[category], pull)[own[out]]
        return found

    def __call__(self, codes: Array) -> Array:
        found = [means[codes[:, category]] for category, means in zip(self.categories, self.means, strict=True)]
        return np.reshape(found, (len(found), len(codes))).T


def targets_of(points: Array) -> Array:
    """Return each column's error given the others, standardised, and then the columns themselves."""
    n, d = points.shape
    filled = np.nan_to_num(points).clip(-5, 5)
    errors = filled @ np.linalg.inv(filled.T @ filled / n + (1e-3 + d / n) * np.eye(d))
    errors = (errors / (errors.std(0) + 1e-12)).clip(-4, 4)
    errors = np.where(np.isnan(points), 0, errors - errors.mean(0))
    # A column that the others do not predict is its own error.
    return np.hstack([errors, filled[:, (errors * filled).mean(0) < 0.9 * filled.std(0)]])


def explained(errors: Array, codes: Array, size: int) -> Array:
    """Return the share of each column's variance that lies between the values, less what chance could give."""
    n, slots = len(codes), codes % (size + 1)
    counts = np.bincount(slots, minlength=size + 1)
    sums = sparse.csc_array((np.ones(n), slots, np.arange(n + 1)), (size + 1, n)) @ errors
    between = (sums**2 / counts.clip(1)[:, None]).sum(0) / ((errors**2).sum(0) + 1e-12)
    used = np.count_nonzero(counts)
    chance = (used + 4 * np.sqrt(2 * used)) / n
    return (between - chance) / (1 - chance) if chance < 0.9 else 0 * between


def _means(errors: Array, codes: Array, size: int, pull: float) -> Array:
    """Drawn toward zero by `pull` rows. The last item is for a gap."""
    known = codes >= 0
    counts, sums = np.bincount(codes[known], minlength=size + 1), np.bincount(codes[known], errors[known], size + 1)
    return np.where(counts > 0, sums / (counts + max(pull, 1e-9)), np.nan)

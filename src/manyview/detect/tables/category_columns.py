"""Categories as columns of numbers, which a neighbour search and a regression can take."""

import numpy as np
from scipy import sparse

from manyview.core.fields import Field
from manyview.core.stored import stored
from manyview.core.types import Array
from manyview.detect.tables.sample import FEWEST_WITNESSES

_MOST_INDICATORS = 64
_MOST_EFFECTS = 12
# A category must explain this share of a number's variance to have an effect on it.
_LEAST_SHARE = 0.05


@stored("detect.category-indicators", categories="int[k]", values="int[k]")
class Indicators:
    """A column of 0 and 1 for each of the commonest `values` of the `categories` that are not context."""

    def __init__(self, codes: Array, fields: list[Field], most: int = _MOST_INDICATORS):
        found = []
        for category, field in enumerate(fields):
            own = codes[:, category]
            counts = np.bincount(own[own >= 0])
            for value in np.flatnonzero((counts > 0) & (counts < counts.sum())) if not field.context else ():
                found.append((-min(counts[value], counts.sum() - counts[value]), category, value))
        self.categories, self.values = np.array(sorted(found)[:most], int).reshape(-1, 3).T[1:]

    def cover(self, codes: Array) -> Array:
        """Return a mask of the categories whose every value among these rows has its column."""
        n_values = [len(np.unique(own[own >= 0])) for own in codes.T]
        return np.bincount(self.categories, minlength=len(n_values)) >= n_values

    def __call__(self, codes: Array) -> Array:
        own = codes[:, self.categories]
        return np.where(own < 0, np.float32(np.nan), own == self.values)


@stored("detect.category-means", categories="int[e]", means=["float[_]"], shares="float[e]")
class Effects:
    """Each effect is a number's mean, or that of its error given the other numbers, for each value of one category.

    That serves categories with too many values for indicators. `shares` are the parts of the variance explained.
    """

    def fit_held_out(self, targets: Array, codes: Array, fields: list[Field], fold: Array, skipped: Array) -> Array:
        """Fit on what `effect_targets` gives, and return each row's effects as the other folds give them.

        The categories of the mask `skipped` get none.
        """
        sizes = [len(field.values) + 1 for field in fields]
        shares = np.array([explained(targets, own, size) for own, size in zip(codes.T, sizes, strict=True)])
        shares[skipped] = 0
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
        """Return rows x effects, with NaN for a gap and for a value that has no rows."""
        found = [means[codes[:, category]] for category, means in zip(self.categories, self.means, strict=True)]
        return np.reshape(found, (len(found), len(codes))).T


def common_values(codes: Array, fields: list[Field]) -> list[Array]:
    """Return a mask of each category's values that enough rows hold for a reason to rest on. The last is for a gap."""
    pairs = zip(codes.T, fields, strict=True)
    return [np.bincount(own[own >= 0], minlength=len(field.values) + 2) >= FEWEST_WITNESSES for own, field in pairs]


def effect_targets(points: Array) -> Array:
    """Return each column's error given the others, standardised, and then the columns themselves."""
    n, d = points.shape
    filled = np.nan_to_num(points).clip(-5, 5)
    errors = filled @ np.linalg.inv(filled.T @ filled / n + (1e-3 + d / n) * np.eye(d))
    errors = (errors / (errors.std(0) + 1e-12)).clip(-4, 4)
    errors = np.where(np.isnan(points), 0, errors - errors.mean(0))
    # A column that the others do not predict is its own error.
    return np.hstack([errors, filled[:, (errors * filled).mean(0) < 0.9 * filled.std(0)]])


def explained(targets: Array, codes: Array, size: int) -> Array:
    """Return the share of each column's variance that lies between the values, less what chance could give."""
    n, slots = len(codes), codes % (size + 1)
    counts = np.bincount(slots, minlength=size + 1)
    sums = sparse.csc_array((np.ones(n), slots, np.arange(n + 1)), (size + 1, n)) @ targets
    between = (sums**2 / counts.clip(1)[:, None]).sum(0) / ((targets**2).sum(0) + 1e-12)
    used = np.count_nonzero(counts)
    chance = (used + 4 * np.sqrt(2 * used)) / n
    return (between - chance) / (1 - chance) if chance < 0.9 else 0 * between


def _means(target: Array, codes: Array, size: int, pull: float) -> Array:
    """Drawn toward zero by `pull` rows. The last item is for a gap."""
    known = codes >= 0
    counts, sums = np.bincount(codes[known], minlength=size + 1), np.bincount(codes[known], target[known], size + 1)
    return np.where(counts > 0, sums / (counts + max(pull, 1e-9)), np.nan)

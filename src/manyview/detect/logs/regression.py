"""Many sparse linear predictions at once, each with weights of its own in every regime."""

from functools import cached_property

import numpy as np
from scipy import sparse

from manyview.core import blocks as ops
from manyview.core.calibration import evenly_spaced
from manyview.core.stored import stored
from manyview.core.threads import in_threads
from manyview.core.types import Array
from manyview.detect.logs.statistics import without_episodes

_FOLDS = 5
_SIZES = np.array([0, 1, 2, 3, 4, 6, 8, 12, 16, 24])
# One more input must lower the held-out error by this share.
_PRICE = 0.02
# A regime borrows as much from all regimes together as this many rows of its own would tell it.
_BORROWED_ROWS = 10
_TRUSTED_ROWS = 40
_CHECKED_ROWS = 600


@stored("logs.regression", inputs="int[t, s]", weights="float[k, t, s]", bias="float[k, t]", spread="float[k, t]")
class Regression:
    """Each target's residual is a weighted sum of a few features: first the target itself, then its predictors.

    Attributes:
        inputs: Targets x slots, the features' positions.
        weights: Regimes x targets x slots. An unused slot has 0.
        bias, spread: Regimes x targets, the sums' means and the held-out residuals' standard deviations.
    """

    def __init__(self, inputs: Array, weights: Array, bias: Array):
        self.inputs, self.weights, self.bias, self.spread = inputs, weights, bias, np.ones_like(bias)

    def residuals(self, features: Array, shares: Array) -> Array:
        """Return rows x targets, given each row's probability of being in each regime."""
        sums = (self._matrix @ features.T[: self._matrix.shape[1]]).reshape(*self.bias.shape, -1)
        return np.subtract(np.einsum("ktn,nk->nt", sums, shares), shares @ self.bias, order="C")

    def spreads(self, shares: Array) -> Array:
        """Return rows x targets, the residuals' usual sizes."""
        return np.sqrt(shares @ self.spread**2)

    def sensitivity(self, width: int) -> Array:
        """Return features x targets: the largest weight that each feature has in any regime."""
        found = np.zeros((width, len(self.inputs)))
        np.maximum.at(found, (self.inputs, np.arange(len(self.inputs))[:, None]), abs(self.weights).max(0))
        return found

    @cached_property
    def _matrix(self) -> sparse.csr_array:
        regime, target, slot = np.nonzero(self.weights)
        places = regime * len(self.inputs) + target, self.inputs[target, slot]
        return sparse.csr_array((self.weights[regime, target, slot], places), (self.bias.size, self.inputs.max() + 1))


def fit_regression(
    features: Array, shares: Array, complete: Array, targets: Array, handicap: Array, usable: Array, floor: Array
) -> tuple[Regression, Array]:
    """Choose each target's predictors greedily. Returns the regression, and the rows' held-out residuals.

    Each regime is cut into contiguous folds by itself, so one that the log visits only once is still learned.

    Args:
        features: Rows x features, in time order.
        shares: Rows x regimes.
        complete: The rows to learn from.
        targets: The positions of the features to predict.
        handicap: Targets x features. A feature is chosen only if it explains more than this share of what is left.
        usable: Rows x targets, False where a residual says nothing of the error, as when the target was missing.
        floor: Each target's smallest spread.
    """
    regime, fold = shares.argmax(1), np.zeros(len(shares), int)
    for k in range(shares.shape[1]):
        fold[regime == k] = np.linspace(0, _FOLDS, np.count_nonzero(regime == k), endpoint=False)
    # A spike would tilt every prediction that it enters. But a regime that would lose nearly all its rows keeps them.
    left_out = (abs(features - features.mean(0)) > 8 * features.std(0)).any(1)
    left_out = (left_out & (left_out.mean() < 0.05)) | ~complete
    left_out &= ((~left_out) @ shares > 0.2 * shares.sum(0))[regime]
    learned = [*((fold != f) & ~left_out for f in np.unique(fold)), ~left_out]
    *fits, whole = in_threads(
        lambda own: _Path(features[own], regime[own], shares.shape[1], targets, handicap), learned
    )
    errors = np.zeros((len(_SIZES), len(targets)))
    for f, path in zip(np.unique(fold), fits, strict=True):
        rows = np.flatnonzero(fold == f)
        rows = rows[evenly_spaced(len(rows), _CHECKED_ROWS)]
        checked = np.asfortranarray(features[rows])
        for i, size in enumerate(_SIZES):
            residuals = path.cut(np.full(len(targets), size)).residuals(checked, shares[rows])
            errors[i] += (abs(residuals) * usable[rows]).sum(0)
    sizes = _SIZES[(errors**2 * (1 + _PRICE * _SIZES[:, None])).argmin(0)]
    held_out = np.empty((len(features), len(targets)))
    for f, path in zip(np.unique(fold), fits, strict=True):
        held_out[fold == f] = path.cut(sizes).residuals(features[fold == f], shares[fold == f])
    regression = whole.cut(sizes)
    regression.spread = _spreads(abs(held_out) * usable, usable, shares, floor)
    return regression, held_out


class _Path:
    """The predictors of each target in the order of their worth, and the moments that their weights come from."""

    def __init__(self, features: Array, regime: Array, count: int, targets: Array, handicap: Array):
        sizes = np.bincount(regime, minlength=count)
        self._means = np.array([features[regime == k].sum(0) / max(sizes[k], 1) for k in range(count)])
        within = features - self._means[regime]
        between = self._means - features.mean(0)
        pooled, apart = within.T @ within / len(features), (between.T * sizes) @ between / len(features)
        choosing = pooled + 0.02 * apart
        steps = int(min(_SIZES[-1], len(features) // 8))
        chunks = ops.row_chunks(len(targets), steps * len(pooled), cells=2**19)
        chosen = np.concatenate([_choose(choosing, targets[c], handicap[c], steps) for c in chunks])
        self._available = (chosen >= 0).sum(1)
        self._inputs = np.column_stack([targets, chosen.clip(0)])[:, : self._available.max() + 1]
        pairs = self._inputs[:, :, None], self._inputs[:, None]
        whole = (pooled + apart)[pairs]
        self._moments = whole[None]
        if count > 1:
            own = np.array([(within[regime == k].T @ within[regime == k])[pairs] for k in range(count)])
            self._moments = (own + _BORROWED_ROWS * whole) / (sizes + _BORROWED_ROWS)[:, None, None, None]

    def cut(self, sizes: Array) -> Regression:
        """Return the regression on each target's first `sizes` predictors."""
        sizes = np.minimum(sizes, self._available)
        width = sizes.max()
        used, moments = np.arange(width) < sizes[:, None], self._moments[:, :, 1 : width + 1, : width + 1]
        among = moments[..., 1:] * (used[:, :, None] & used[:, None]) + 1e-6 * np.eye(width)
        slopes = np.linalg.solve(among, moments[..., :1] * used[:, :, None])[..., 0]
        inputs, weights = self._inputs[:, : width + 1], np.dstack([np.ones(slopes.shape[:2]), -slopes])
        return Regression(inputs, weights, (self._means[:, inputs] * weights).sum(2))


def _choose(covariance: Array, targets: Array, handicap: Array, steps: int) -> Array:
    """Forward selection for all targets at once. Returns targets x steps, with -1 once nothing more helps."""
    each, handicap = np.arange(len(targets)), handicap.copy()
    chosen, basis = np.full((len(targets), steps), -1), np.zeros((len(targets), steps, len(covariance)))
    shared, left = covariance[targets], np.diag(covariance)[targets] + 1e-9
    variance = np.tile(np.diag(covariance) + 1e-6, (len(targets), 1))
    going = np.ones(len(targets), bool)
    for step in range(steps):
        gain = shared**2 / variance.clip(1e-6) / left.clip(1e-9)[:, None] - handicap
        best = gain.argmax(1)
        if not (going := going & (gain[each, best] > 1e-3)).any():
            break
        chosen[going, step], handicap[each, best] = best[going], np.inf
        size = np.sqrt(variance[each, best].clip(1e-6)) / np.where(going, 1, 1e-12)
        known = (basis[each, :step, best][:, None] @ basis[:, :step])[:, 0]
        direction = basis[:, step] = (covariance[best] - known) / size[:, None]
        explained = shared[each, best] / size
        shared, left = shared - explained[:, None] * direction, left - explained**2
        variance -= direction**2
    return chosen


def _spreads(sizes: Array, usable: Array, shares: Array, floor: Array) -> Array:
    squares = (without_episodes(sizes) if shares.shape[1] == 1 else sizes) ** 2
    pooled = squares.sum(0) / usable.sum(0).clip(1)
    variance = (shares.T @ squares + _BORROWED_ROWS * pooled) / (shares.T @ usable + _BORROWED_ROWS)
    # What a few rows of one visit show of a regime may not hold on the next.
    return np.sqrt(variance + floor**2) * (
        1 + (shares.shape[1] > 1) * _TRUSTED_ROWS / (shares.sum(0)[:, None] + 1)
    ).clip(max=3)

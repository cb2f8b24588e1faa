"""A machine's ways of running, as a mixture of Gaussians over its slowly changing columns."""

import numpy as np

from manyview.core.calibration import evenly_spaced
from manyview.core.stored import stored
from manyview.core.types import Array
from manyview.detect.logs.statistics import independent_rows

_MOST = 10
_MOST_SINGLE_VISITS = 3
_AXES = 8
_ROWS = 3000
_FEWEST_ROWS = 10
# In nats per row.
_LEAST_GAIN = 0.03


@stored(
    "logs.regimes",
    axes="float[d, q]",
    centres="float[k, q]",
    whiteners="float[k, q, q]",
    offsets="float[k]",
    sizes="float[k]",
)
class Regimes:
    """Splits regimes one by one, and keeps the number that best pays for its parameters.

    Args:
        values: Rows x columns, in time order, standardised.
        jitter: Each column's change from row to row. No regime is much narrower, so rounding makes none.
        usable: Which columns may define a regime.
        visits: Rows x stretches, masks of rows that the user has vouched for. However short, each starts as a regime.

    Attributes:
        sizes: Each regime's share of the training rows.
    """

    # A column is wrong beyond this many deviations, and this share of the excess then does not count.
    wrong, forgiven = 3.5, 0.9

    def __init__(self, values: Array, jitter: Array, usable: Array, visits: Array):
        slow = (values[1:] * usable).T @ (values[:-1] * usable) / len(values)
        strengths, axes = np.linalg.eigh(slow + slow.T)
        self.axes = np.ascontiguousarray(axes[:, strengths > 0.2][:, -_AXES:])
        if (accepted := visits.any(1)).any():
            # What sets a stretch apart may be a direction in which the other rows hardly vary.
            others = (values[~accepted] if not accepted.all() else values) * usable
            apart = (visits.T @ (values * usable) / visits.sum(0)[:, None] - others.mean(0)).T
            apart = np.linalg.solve(np.atleast_2d(np.cov(others.T)) + 1e-3 * np.eye(len(usable)), apart)
            basis, sizes, _ = np.linalg.svd(np.hstack([self.axes, apart / (np.linalg.norm(apart, axis=0) + 1e-12)]))
            self.axes = np.ascontiguousarray(basis[:, : np.count_nonzero(sizes > 1e-6)])
        points = values @ self.axes
        q = points.shape[1]
        if not q:  # Nothing could tell one regime from another.
            accepted, visits = np.zeros_like(accepted), visits[:, :0]
        floor = (self.axes.T * (0.3 * jitter**2 + 1e-4)) @ self.axes
        rows = evenly_spaced(len(points), _ROWS)
        rows = np.concatenate([rows, *(np.resize(np.flatnonzero(own), len(rows) // 10) for own in visits.T)])
        sample = points[rows]
        shares, fit = self._refined(sample, 1.0 * np.column_stack([~accepted, visits])[rows], floor, 1)
        best, best_worth = dict(vars(self)), fit
        while q and (count := shares.shape[1]) < _MOST:
            trials = [self._refined(sample, split, floor, 5) for split in _splits(sample, shares)]
            last, (shares, fit) = fit, self._refined(sample, max(trials, key=lambda trial: trial[1])[0], floor, 6)
            if shares.shape[1] <= count or fit - last < _LEAST_GAIN:
                break
            # Three regimes in a row leave a slow residue in two, so a count that does not pay is no reason to stop.
            belonging = self._weigh(points)[0]
            within = points - belonging @ self.centres
            if _new_ones_keep_coming(belonging.argmax(1)[~accepted]):
                continue
            if (worth := fit - count * (_LEAST_GAIN + q * (q + 3) / independent_rows(within).mean())) > best_worth:
                best, best_worth = dict(vars(self)), worth
        vars(self).update(best)
        self.sizes = self.weigh(values).mean(0)

    def __len__(self) -> int:
        return len(self.centres)

    def weigh(self, values: Array) -> Array:
        """Return rows x regimes: the probability that a row is in each."""
        if len(self) == 1:
            return np.ones((len(values), 1))
        return self._weigh(values @ self.axes, forgiving=int((abs(self.axes).max(1) > 0.01).sum()) > 2)[0]

    def _weigh(self, points: Array, forgiving: bool = False) -> tuple[Array, Array]:
        white = (points - self.centres[:, None]) @ self.whiteners
        logs = self.offsets - np.einsum("knq,knq->nk", white, white) / 2
        if forgiving:
            # One wrong sensor must not move a row to another regime, where the sound ones would get the blame.
            directions = self.axes @ self.whiteners
            directions /= np.linalg.norm(directions, axis=2, keepdims=True) + 1e-9
            worst = ((white @ directions.mT) ** 2).max(2).T
            logs += self.forgiven * np.maximum(worst - self.wrong**2, 0) / 2
        top = logs.max(1, keepdims=True)
        shares = np.exp((logs - top).clip(-60))
        total = shares.sum(1, keepdims=True)
        return shares / total, (top + np.log(total))[:, 0]

    def _refined(self, points: Array, shares: Array, floor: Array, rounds: int) -> tuple[Array, float]:
        """Run expectation-maximisation from these shares. Returns the new ones, and the mean log density."""
        for _ in range(rounds):
            sizes = shares.sum(0)
            kept = sizes >= min(max(_FEWEST_ROWS, 0.005 * len(points)), sizes.max())
            weights = (shares[:, kept] / sizes[kept]).T
            self.centres = weights @ points
            spread = (points - self.centres[:, None]) * np.sqrt(weights)[:, :, None]
            factors = np.linalg.cholesky(spread.mT @ spread + floor)
            self.whiteners = np.linalg.inv(factors).mT.copy()
            self.offsets = np.log(sizes[kept] / len(points)) - np.log(np.diagonal(factors, 0, 1, 2)).sum(1)
            shares, density = self._weigh(points)
        return shares, float(density.mean())


def _new_ones_keep_coming(regime: Array) -> bool:
    """Return whether most rows are in many regimes of one visit each, as with a setpoint that may be anything."""
    visits = [np.flatnonzero(regime == k) for k in np.unique(regime)]
    single = [len(rows) for rows in visits if len(rows) > 0.9 * np.ptp(rows)]
    return len(single) > _MOST_SINGLE_VISITS and sum(single) > len(regime) / 2


def _splits(points: Array, shares: Array) -> list[Array]:
    """Return the shares with one regime cut in two along its longest axis, for each of the three largest regimes."""
    found = []
    for k, own in enumerate(shares.T):
        centred = points - own @ points / own.sum()
        scatter, axes = np.linalg.eigh((centred.T * own) @ centred)
        along, cut = centred @ axes[:, -1], 0.0
        for _ in range(5):
            halves = own * (along > cut), own * (along <= cut)
            cut = sum(half @ along / (half.sum() + 1e-9) for half in halves) / 2
        found.append((scatter[-1], np.column_stack([np.delete(shares, k, 1), *halves])))
    return [split for _, split in sorted(found, key=lambda one: -one[0])[:3]]

"""Each machine's own level and noise, in a log of several."""

from functools import cached_property

import numpy as np

from manyview.core.stored import stored
from manyview.core.types import Array
from manyview.extract.dynamics.expectations import Residuals

_FOLDS, _FOLD_ROWS = 5, 50
# A machine's noise is judged as if it also had this many rows with the fleet's.
_BORROWED_ROWS = 100
# A machine that training lacked may differ from the fleet's average by this many of the fleet's deviations.
_FLEET_RANGE = 3.5


@stored(
    "dynamics.baselines",
    names=[str],
    offsets="float[g, _]",
    bias="float[g, 3, s]",
    noise="float[g, 3, s]",
    slack="float[3, s]",
)
class Baselines:
    """Offsets that make the machines alike, so that one model serves all, and then what is left of their differences.

    The arrays have one row per machine, and a last one for any other machine.

    Args:
        values: Rows x columns, standardised, one machine after another.
        groups: Each row's machine.
        movable: The columns that may have an offset.
    """

    def __init__(self, values: Array, groups: Array, movable: Array):
        self.names = sorted(set(map(str, groups.tolist())))
        parts = [values[rows] for rows in _rows_of(self.codes(groups), len(self.names))]
        early, late = np.array([[_middle(half) for half in np.array_split(part, 2)] for part in parts]).swapaxes(0, 1)
        middles = np.array([_middle(part) for part in parts])
        # Machines differ by what their two halves agree on. The rest is chance, and would only add noise.
        chance = ((early - late) ** 2).mean(0) / 4
        real = (1 - chance / (middles.var(0) + 1e-12)).clip(0) * movable
        self.offsets = np.vstack([real * (middles - middles.mean(0)), np.zeros(len(movable))])

    def codes(self, groups: Array) -> Array:
        """Return each row's position among the machines."""
        return np.array([self._code_of.get(str(name), len(self.names)) for name in groups.tolist()])

    def fit(self, residuals: Residuals, codes: Array, effects: Array) -> None:
        """Learn from held-out residuals, and correct them in place. `effects` are those of the `offsets` on them."""
        scaled = residuals.values / residuals.spreads
        self.bias = np.zeros((len(self.offsets), *scaled.shape[1:]))
        self.noise, others = np.ones_like(self.bias), np.zeros_like(scaled)
        for g, rows in enumerate(_rows_of(codes, len(self.names))):
            self.bias[g] = _mean(scaled[rows])
            for fold in np.array_split(np.arange(len(rows)), np.clip(len(rows) // _FOLD_ROWS, 2, _FOLDS)):
                others[rows[fold]] = _mean(scaled[np.delete(rows, fold)])
        # The share of a bias that also holds for rows that it was not measured on.
        lasting = (_mean(others * scaled) / (_mean(others**2) + 1e-12)).clip(0, 1)
        self.bias *= lasting
        scaled -= lasting * others
        for g, rows in enumerate(_rows_of(codes, len(self.names))):
            own = len(rows) / (len(rows) + _BORROWED_ROWS)
            self.noise[g] = np.sqrt(own * _mean(scaled[rows].clip(-5, 5) ** 2) + 1 - own).clip(0.3)
        self.noise[-1] = self.noise[:-1].max(0)
        between = effects + self.bias[:-1] * _mean(residuals.spreads)
        self.slack = _FLEET_RANGE * np.sqrt((between**2).sum(0) / max(len(between) - 1, 1))
        residuals.values = scaled * residuals.spreads
        residuals.spreads = residuals.spreads * self.noise[codes]

    def correct(self, residuals: Residuals, codes: Array) -> None:
        """Give new rows' residuals their machines' bias and noise, in place."""
        residuals.values = residuals.values - self.bias[codes] * residuals.spreads
        residuals.spreads = residuals.spreads * self.noise[codes]
        residuals.slack = residuals.slack + (codes == len(self.names))[:, None, None] * self.slack

    @cached_property
    def _code_of(self) -> dict[str, int]:
        return {name: code for code, name in enumerate(self.names)}


def _rows_of(codes: Array, count: int) -> list[Array]:
    return np.split(np.argsort(codes, kind="stable"), np.cumsum(np.bincount(codes, minlength=count))[:-1])


def _mean(values: Array) -> Array:
    return np.nansum(values, 0) / np.isfinite(values).sum(0).clip(1)


def _middle(values: Array) -> Array:
    """Return the mean of each column's middle half, which a stop hardly moves; 0 where it has no value."""
    ranks, count = np.arange(len(values))[:, None], np.isfinite(values).sum(0)
    return _mean(np.where((ranks >= count // 4) & (ranks < count - count // 4), np.sort(values, axis=0), np.nan))

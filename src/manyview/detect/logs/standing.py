"""Changes that have lasted, and later rows given them."""

from itertools import pairwise

import numpy as np

from manyview.core.types import Array
from manyview.detect.logs.past import Past

# The time to settle is cut into this many blocks. A change is judged on these and the one in which it began.
_BLOCKS = 8
# A block is off if its mean has moved by this many of the deviations of a long mean, or its size by this factor
# and by what chance adds. Those are beyond any usual threshold, so a change is reported before it is standing.
_MOVED, _NOISIER = 5.5, 1.3
# A change that comes and goes, as one by day only does, must show in this many blocks.
_FEWEST_OFF = 4
_RECENT_ROWS, _LONG_MEAN = 8, 128
# While a sequence's memory has a number under this key, a change is standing after at most so many rows.
SETTLE_SOONER = "settle sooner"


def given_standing(name: str, errors: Array, past: Past, settle: float, usual: Array) -> tuple[Array, Array | None]:
    """Return the errors less their standing changes, and each change's size where there is one; None if none is.

    Args:
        name: The key in the memory.
        errors: Rows x series, about zero while all is well.
        settle: After how many rows a steady change is standing.
        usual: Two rows: how far the mean of many errors usually is from zero, and how far one error is.
    """
    if not np.isfinite(settle):
        return errors, None
    length = max(round(min(settle, past.memory.get(SETTLE_SOONER, settle)) / _BLOCKS), 1)
    edges = past.blocks(f"{name} rows", length)
    changes = _Changes(past.memory.setdefault(name, {}), length, usual)
    recent = past.windows(f"{name} recent", errors, _RECENT_ROWS - 1)
    known = errors == errors
    bounded = errors if known.all() else np.where(known, errors, 0)
    references = []
    for block, (start, stop) in enumerate(pairwise(edges)):
        references.append(changes.state["reference"])
        own = bounded[start:stop]
        moments = np.array([known[start:stop].sum(0), own.sum(0), np.einsum("ij,ij->j", own, own)])
        changes.add(moments, finished=block < len(edges) - 2)
    reference = np.array(references)
    if not len(own := np.flatnonzero(reference[:, 2].any(0))):
        return errors, None
    offset, spread, patience = np.repeat(reference[:, :, own], np.diff(edges), axis=0).swapaxes(0, 1)
    now, lately, errors = errors[:, own], recent.means(0, _RECENT_ROWS - 1)[:, own], errors.copy()
    # A return to normal is no new fault. One row shows it for a large change, and the last few for a small one.
    level = np.where(abs(offset) > 6 * usual[1, own], now, lately)
    errors[:, own] = (now - offset * (abs(level - offset) <= abs(level))) / spread
    sizes = np.zeros_like(errors)
    sizes[:, own] = np.where(patience > 0, np.copysign(np.hypot(offset, spread - 1) + 1e-9, offset), 0)
    return errors, sizes


class _Changes:
    """The moments of the last blocks, and the reference that rows are judged by.

    The reference has an offset, a spread and a patience: after so many blocks like training's, the change has ended.
    Where nothing is standing they are 0, 1 and 0.
    """

    def __init__(self, state: dict[str, Array], length: int, usual: Array):
        self.state, self.usual, width = state, usual, usual.shape[1]
        chance = np.minimum(usual[0] * np.sqrt(_LONG_MEAN / length), usual[1])
        self.largest_mean, self.largest_size = _MOVED * usual[0], _NOISIER * usual[1] + 1.5 * chance
        if not state:
            state["sums"], state["blocks"] = np.zeros((3, width)), np.zeros((_BLOCKS + 1, 2, width))
            state["reference"], state["quiet"] = np.repeat([[0.0], [1.0], [0.0]], width, axis=1), np.zeros(width)

    def add(self, sums: Array, finished: bool) -> None:
        state = self.state
        count, total, squares = state["sums"] = state["sums"] + sums
        if not finished:
            return
        mean = total / count.clip(1)
        state["sums"] = np.zeros_like(sums)
        state["blocks"] = np.concatenate([state["blocks"][1:], [[mean, (squares / count.clip(1) - mean**2).clip(0)]]])
        means, variances = state["blocks"].swapaxes(0, 1)
        offset, spread, patience = reference = state["reference"].copy()
        if patience.any():
            state["quiet"] = (state["quiet"] + 1) * ~self._off(mean, variances[-1], 1.0)
            reference[:, (state["quiet"] >= patience) & (patience > 0)] = [[0.0], [1.0], [0.0]]
        off = self._off(means - offset, variances, spread) & self._off(means, variances, 1.0)
        if (lasted := off[0] & off[-1] & (off.sum(0) >= _FEWEST_OFF)).any():
            middle = np.median(means, axis=0)
            moved = abs(middle - offset) > self.largest_mean * spread
            one_sided = ((means - offset) * (middle - offset) > 0).sum(0) >= _BLOCKS
            sizes = np.sqrt((means - offset) ** 2 + variances)
            noisier = (sizes > self.largest_size * spread).sum(0) >= _FEWEST_OFF
            growing = (sizes[3::2] > 1.03 * sizes[1:-2:2]).all(0)
            new = lasted & ((moved & one_sided) | noisier) & ~growing
            about = np.sqrt((means - middle) ** 2 + variances)
            found = [middle, (np.sort(about, axis=0)[-3] / self.usual[1]).clip(1), _BLOCKS + 3 - off.sum(0)]
            reference[:, new], state["quiet"] = np.array(found)[:, new], state["quiet"] * ~new
        state["reference"] = reference

    def _off(self, means: Array, variances: Array, spread: Array | float) -> Array:
        moved = abs(means) > self.largest_mean * spread
        return moved | (means**2 + variances > (self.largest_size * spread) ** 2)

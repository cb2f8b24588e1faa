"""Tell rare cells that are wrong from rare cells that are the tail of an honest column."""

import numpy as np

from manyview.core.types import Array

# The next class must be this many times as common as all the rare ones together. Honest tails have no such gap.
_GAP = 4
# A column is closed if at most this share of its cells is alone in its class, as that share of new cells would be.
MOST_NEW = 0.003


def chance_wrong(share: float | Array, dirt: float) -> float | Array:
    """Return the probability that a sort of cell is wrong, if `share` are of it and about `dirt` are by error."""
    return dirt / (dirt + share)


def usual_classes(counts: Array, cells: int, dirt: float) -> Array | None:
    """Return a mask of the classes, such as shapes, that are the column's own; or None if new ones keep coming.

    The rarest classes are taken for errors while they are no more than `dirt` of the cells, and a gap sets them apart.
    """
    ordered = np.sort(counts[counts > 0])
    rarer = np.cumsum(ordered) - ordered
    doubt = rarer / (dirt * cells) + _GAP * rarer / ordered
    least = ordered[doubt < 1].max()
    usual = counts >= least
    return usual if np.sum(usual & (counts == 1)) <= MOST_NEW * cells else None


def share_of(count: float, cells: int) -> float:
    """Return the share of cells that `count` of them stand for. It is never zero: the next cell may be the first."""
    return float(count + 1) / (cells + 1)

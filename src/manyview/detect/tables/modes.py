"""Give each mode of the training rows about its share of the false alarms.

A rare mode, such as a machine that idles, is sparse and far from the centre, so all of its rows look a little new.
"""

from functools import cached_property

import numpy as np
from scipy import sparse

from manyview.core.stored import stored
from manyview.core.types import Array

# A mode is a set of rows that are linked to no others by this many nearest neighbours.
_LINKS = 4
# A mode is matched with the whole at the quantile that leaves out this share, or these few rows.
_TAIL, _FEWEST_IN_TAIL = 0.1, 4
# Two standard errors of that quantile are about this much over the root of the rows. Less is chance.
_ERROR = 3.5


@stored("detect.modes", mode="int[_]", allowances={str: "float[2, m]"})
class Modes:
    """Lowers the evidence against a row by how much more its mode gets than normal rows do in all.

    `allowances` are each mode's excess, and the strength from which all of it is taken off. Below, a share of it is.

    Args:
        neighbours: Each reference row's nearest references, from outside its stretch.
        of_references: The strengths that the reference rows got when they were held out.
        of_normal_rows: Those of a fair sample of the training rows.
    """

    def __init__(self, neighbours: Array, of_references: dict[str, Array], of_normal_rows: dict[str, Array]):
        from scipy.sparse.csgraph import connected_components  # Scoring does without it.

        n, links = len(neighbours), neighbours[:, :_LINKS]
        # A stray row between two modes must not join them. No row links to it, and it keeps only its first link.
        links = np.where(np.bincount(links.ravel(), minlength=n)[:, None] > 0, links, links[:, :1])
        graph = sparse.csr_array((np.ones(links.size), links.ravel(), np.arange(n + 1) * links.shape[1]), (n, n))
        count, self.mode = connected_components(graph, directed=False)
        self.allowances = {name: np.repeat([[0.0], [1.0]], count, axis=1) for name in of_references}
        for name, strengths in of_references.items() if count > 1 else ():
            normal = np.sort(np.nan_to_num(of_normal_rows[name]))
            for mode in np.flatnonzero(np.bincount(self.mode) > _LINKS):
                own = np.nan_to_num(strengths[self.mode == mode])
                level = 1 - np.clip(_FEWEST_IN_TAIL / len(own), _TAIL, 0.25)
                high = np.quantile(own, level)
                if (excess := high - max(normal[int(level * len(normal))], 0)) > _ERROR / np.sqrt(len(own)):
                    self.allowances[name][:, mode] = excess, high

    def lower(self, strengths: dict[str, Array], nearest: Array) -> None:
        """Change the strengths of rows whose nearest references these are."""
        for name in self._lowered:
            excess, high = self.allowances[name][:, self.mode[nearest]]
            strengths[name] = strengths[name] - excess * (strengths[name] / high).clip(0, 1)

    @cached_property
    def _lowered(self) -> list[str]:
        return [name for name, (excess, _) in self.allowances.items() if excess.any()]

"""Give each mode of the training rows about its share of the false alarms.

A rare mode, such as a machine that idles, is sparse and far from the centre, so all of its rows look a little new.
"""

import numpy as np
from scipy import sparse

from manyview.core.stored import stored
from manyview.core.types import Array

# A mode is a set of rows that are linked to no others by this many nearest neighbours.
_LINKS = 4
# High, as thresholds are, but not so high that a few rows set it.
_LEVEL = 0.8


@stored("detect.modes", mode="int[_]", allowances={str: "float[m]"})
class Modes:
    """Lowers the evidence against a row by how much more its mode gets than normal rows do in all.

    Args:
        neighbours: Each reference row's nearest references, from outside its stretch.
        of_references: The strengths that the reference rows got when they were held out.
        of_normal_rows: Those of a fair sample of the training rows.
    """

    def __init__(self, neighbours: Array, of_references: dict[str, Array], of_normal_rows: dict[str, Array]):
        from scipy.sparse.csgraph import connected_components  # Scoring does without it.

        n, links = len(neighbours), neighbours[:, :_LINKS]
        graph = sparse.csr_array((np.ones(links.size), links.ravel(), np.arange(n + 1) * links.shape[1]), (n, n))
        count, self.mode = connected_components(graph, directed=False)
        self.allowances = {name: np.zeros(count) for name in of_references}
        for name, strengths in of_references.items() if count > 1 else ():
            usual = np.quantile(np.nan_to_num(of_normal_rows[name]), _LEVEL)
            for mode in np.flatnonzero(np.bincount(self.mode) > _LINKS):
                own = np.nan_to_num(strengths[self.mode == mode])
                # Less a standard error, so that chance alone gives no allowance.
                self.allowances[name][mode] = max(np.quantile(own, _LEVEL) - usual - 1.5 / np.sqrt(len(own)), 0)

    def lower(self, strengths: dict[str, Array], nearest: Array) -> None:
        """Change the strengths of rows whose nearest references these are."""
        modes = self.mode[nearest]
        for name, allowances in self.allowances.items():
            strengths[name] = strengths[name] - allowances[modes]

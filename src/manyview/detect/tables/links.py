"""Find the views of a table in which none were named: the groups of columns that tell most about each other."""

import numpy as np
import scipy  # Its submodules load when first used.

from manyview.core.calibration import evenly_spaced
from manyview.core.stored import stored
from manyview.core.types import Array
from manyview.core.views import Views
from manyview.detect.tables.features import Features

_MOST_COLUMNS = 100
_ROWS = 2000
_MOST_VALUES = 40
_LEAST_LINK = 0.45


@stored("detect.column-links", names=[str], strengths="float[d, d]")
class Links:
    """How closely each two columns go together, from their mutual information. For Gaussians it is the correlation."""

    def __init__(self, names: list[str], codes: Array):
        n = len(codes)
        sizes = codes.max(0) + 1
        starts = np.cumsum(sizes) - sizes
        indicators = np.zeros((n, sizes.sum()), np.float32)
        indicators[np.arange(n)[:, None], codes + starts] = 1
        together = indicators.T @ indicators
        alone = together.diagonal().clip(1)
        terms = together / n * np.log(np.maximum(together, 1) * n / alone / alone[:, None])
        # Chance alone gives a little for each filled cell of two columns' table.
        terms -= (together > 0) * np.float32(0.7 / n)
        information = np.add.reduceat(np.add.reduceat(terms, starts, axis=0), starts, axis=1)
        self.names, self.strengths = names, np.sqrt(-np.expm1(-2 * information.clip(0)))

    @classmethod
    def of(cls, views: Views) -> "Links | None":
        """Return the links among the columns of the one table among these views; None if there is no one such table."""
        features = Features(views, tabular=True)
        tables = [view for view in features.views if len(view.numbers) or view.categories]
        names = [features.number_name(views, j) for j in range(len(features.number_views))]
        names += [field.name for field in features.categories]
        if len(tables) != 1 or not 2 < len(names) <= _MOST_COLUMNS:
            return None
        cells = features.cells(views[evenly_spaced(len(views), _ROWS)])
        bins = int(np.clip(np.sqrt(len(cells.codes)) / 4, 2, 8))
        ordered = np.sort(cells.numbers, axis=0)
        edges = ordered[np.arange(1, bins) * len(ordered) // bins]
        columns = [*(cells.numbers[:, None] > edges).sum(1).T, *map(_commonest, cells.codes.T + 1)]
        return cls(names, np.column_stack(columns))

    def groups(self) -> list[list[str]]:
        """Return the groups of two or more columns, the largest first."""
        distances = 1 - self.strengths[np.triu_indices(len(self.names), 1)]
        tree = scipy.cluster.hierarchy.linkage(distances, "average")
        labels = scipy.cluster.hierarchy.fcluster(tree, 1 - _LEAST_LINK, "distance")
        groups = ([self.names[i] for i in np.flatnonzero(labels == label)] for label in dict.fromkeys(labels))
        return sorted((group for group in groups if len(group) > 1), key=len, reverse=True)


def _commonest(codes: Array) -> Array:
    """Number the values by how common they are, with one number for all the rarer."""
    return np.minimum(np.argsort(np.argsort(-np.bincount(codes), kind="stable")), _MOST_VALUES)[codes]

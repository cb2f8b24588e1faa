"""The sums of a regression on kernel values, gathered in single precision with little loss."""

import numpy as np

from manyview.core.ridge import solve_ridge
from manyview.core.types import Array

_LEADING = 48


class NormalEquations:
    """Gathers K' W K and K' W Y from chunks of kernel values K, targets Y and weights W.

    A few leading directions hold nearly all of a row of K, and rounding their products would drown the fine detail
    in the rest. So they are taken out, and summed as columns of their own.
    """

    def __init__(self, gram: Array, n_targets: int, rng: np.random.Generator):
        basis = rng.standard_normal((len(gram), min(_LEADING, len(gram))))
        self.basis = np.linalg.qr(gram @ basis).Q.astype(np.float32)
        self.products = np.zeros((sum(self.basis.shape) + n_targets,) * 2)
        self.rounding = 0.0

    def add(self, values: Array, targets: Array, weights: Array | None) -> None:
        basis = self.basis.astype(values.dtype)
        leading = values @ basis
        columns = np.hstack([values - leading @ basis.T, leading, targets], dtype=values.dtype)
        if weights is not None:
            columns *= np.sqrt(weights, dtype=values.dtype)[:, None]
        products = columns.T @ columns
        self.products += products
        self.rounding += float(np.finfo(values.dtype).eps) / 4 * float(products.diagonal()[: len(basis)].sum())

    def solve(self, penalty: Array, kept: Array | slice = slice(None)) -> Array:
        """Return the weights of the `kept` landmarks. `penalty` is added to K' W K."""
        m, r = self.basis.shape
        basis, products = self.basis.astype(float), self.products
        cross = products[m : m + r, :m].T + basis @ products[m : m + r, m : m + r] / 2
        system = products[:m, :m] + penalty
        system += np.hstack([cross, basis]) @ np.hstack([basis, cross]).T
        moments = products[m + r :, :m].T + basis @ products[m + r :, m : m + r].T
        # Duplicated landmarks make the system singular but for this.
        return solve_ridge(system[kept][:, kept], self.rounding + 1e-13 * np.trace(system), moments[kept])

import numpy as np
import pytest

from manyview.core.positive_definite import Cholesky, inverse_factor


@pytest.mark.parametrize("size", [1, 47, 128, 129, 300])
def test_the_lower_triangle_alone_gives_the_solution_and_the_inverse(size):
    rng = np.random.default_rng(size)
    root, targets = rng.normal(size=(size, size // 2 + 1)), rng.normal(size=(size, 3))
    matrix = root @ root.T + 1e-3 * np.eye(size)
    cholesky, inverse = Cholesky(np.tril(matrix)), np.linalg.inv(matrix)
    np.testing.assert_allclose(matrix @ cholesky.solve(targets), targets, atol=1e-6)
    for rows in (np.arange(0, size, 3), np.arange(size // 2, size)):
        np.testing.assert_allclose(cholesky.inverse_among(rows), inverse[np.ix_(rows, rows)], atol=1e-5)
    factor = inverse_factor(np.tril(matrix))
    np.testing.assert_allclose(factor @ factor.T @ matrix, np.eye(size), atol=1e-6)

import numpy as np
import pytest

from manyview.core.gaussian import fill_gaps


@pytest.mark.parametrize("seed", range(5))
def test_gaps_get_their_conditional_means(seed):
    rng = np.random.default_rng(seed)
    mixing = rng.normal(size=(9, 7))
    covariance, rows = mixing.T @ mixing, rng.normal(size=(50, 9)) @ mixing
    rows[rng.random(rows.shape) < 0.3] = np.nan
    rows[0], rows[1, :3], rows[1, 3:] = np.nan, np.nan, 0
    for row, filled in zip(rows, fill_gaps(rows, np.linalg.inv(covariance)), strict=True):
        known = ~np.isnan(row)
        expected = covariance[:, known] @ np.linalg.solve(covariance[np.ix_(known, known)], row[known])
        np.testing.assert_allclose(filled, expected, atol=1e-4)

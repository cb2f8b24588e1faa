import numpy as np
import pytest

from manyview.core.gaussian import conditioned, fill_gaps, gap_slopes


@pytest.mark.parametrize("seed", range(5))
def test_gaps_get_their_conditional_means(seed):
    rng = np.random.default_rng(seed)
    mixing = rng.normal(size=(9, 7))
    covariance, rows = mixing.T @ mixing, rng.normal(size=(50, 9)) @ mixing
    rows[rng.random(rows.shape) < 0.3] = np.nan
    rows[0], rows[1, :3], rows[1, 3:] = np.nan, np.nan, 0
    rows, precision = np.vstack([rows, 2 * rows[:20]]), np.linalg.inv(covariance)
    slopes = gap_slopes(np.isnan(rows), first := np.isnan(rows).argmax(1), precision)
    for i, (row, *filled) in enumerate(
        zip(rows, fill_gaps(rows, precision), conditioned(rows, precision)[0], strict=True)
    ):
        known = ~np.isnan(row)
        expected = covariance[:, known] @ np.linalg.solve(covariance[np.ix_(known, known)], row[known])
        np.testing.assert_allclose(filled, [expected] * 2, atol=1e-4)
        if not known.all():
            assert slopes[i] @ (expected + np.eye(7)[first[i]]) == pytest.approx(1)

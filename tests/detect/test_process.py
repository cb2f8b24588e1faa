"""The Gaussian process's shortcuts against the plain formulas."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist

from manyview.core.scaling import Scaler
from manyview.detect.tables.views.model import _rescaled_without_own_stretch
from manyview.detect.tables.views.process import GaussianProcess

POINTS = np.random.default_rng(0).normal(size=(300, 5))
STRETCH = np.arange(300) // 40


def test_novelty_is_the_posterior_deviation():
    process, new = GaussianProcess(POINTS), POINTS[:20] + 0.3
    gram, kernel = (np.exp(-cdist(rows, POINTS, "sqeuclidean") / process.width) for rows in (POINTS, new))
    variance = 1 - np.einsum("ij,ji->i", kernel, np.linalg.solve(gram + 0.1 * np.eye(300), kernel.T))
    np.testing.assert_allclose(process.novelty(new)[0], np.sqrt(variance + 1e-3), rtol=1e-8)


@pytest.mark.parametrize("stretch", [STRETCH, np.arange(300) % 7])
def test_held_out_equals_fitting_again_without_the_stretch(stretch):
    process = GaussianProcess(POINTS)
    novelty, features = process.held_out(POINTS, stretch, stretch)
    for label in np.unique(stretch):
        own = label == stretch
        again = GaussianProcess(POINTS[~own], process.width)
        expected, kernel = again.novelty(POINTS[own])
        np.testing.assert_allclose(novelty[own], expected, rtol=1e-7)
        guesses = features[own] @ process.regression(POINTS)[1]
        np.testing.assert_allclose(guesses, kernel @ again.regression(POINTS[~own])[0], atol=1e-7)


def test_held_out_rows_are_scaled_by_the_other_stretches():
    standard = Scaler(POINTS).transform(POINTS, np.float64)
    expected = (POINTS[:40] - POINTS.mean(0)) / POINTS[40:].std(0)
    np.testing.assert_allclose(_rescaled_without_own_stretch(standard, STRETCH)[:40], expected)

from itertools import permutations

import numpy as np
import pytest
from classify.samples import accuracy, clusters, needle
from hypothesis import given
from hypothesis import strategies as st
from scipy import linalg, optimize
from sklearn.neighbors import KNeighborsClassifier

import manyview as mv
from manyview.classify.geometric import pair_scatters
from manyview.classify.mahalanobis import sample_pairs
from manyview.classify.margin import margin_loss


@pytest.mark.parametrize(
    "learner", [mv.ITML(), mv.LMNN(), mv.LDML(), mv.GMML(0.2, 1e-4), mv.HMML(), mv.EMGMML(0.2, 1e-4)], ids=repr
)
def test_learning_beats_plain_distance(learner):
    X, y = needle()
    plain = accuracy(KNeighborsClassifier(), np.asarray(X), y)
    assert accuracy(mv.Classifier(learner, calibration=None, random_state=0), X, y) > plain + 0.1


@given(st.lists(st.integers(1, 6), min_size=2, max_size=5), st.integers(0, 99))
def test_pairs_are_two_rows_and_rightly_labelled(sizes, seed):
    rng = np.random.default_rng(seed)
    codes = rng.permutation(np.repeat(np.arange(len(sizes)), sizes))
    first, second, similar = sample_pairs(codes, 60, rng)
    assert (first != second).all()
    assert (similar == (codes[first] == codes[second])).all()


def test_itml_reaches_the_optimum_that_a_general_solver_finds():
    gaps, signs, bounds = np.array([[1.0, 0.3], [0.2, 1], [1, 1]]), np.array([1.0, -1, 1]), np.array([0.4, 3, 0.9])
    itml, matrix, slack, duals = mv.ITML(gamma=2), np.eye(2, order="F"), bounds.copy(), np.zeros(3)
    for _ in range(500):
        itml._project(matrix, gaps, signs, slack, duals)

    def divergence(values):
        root = values.reshape(2, 2)
        ratios = ((gaps @ root.T) ** 2).sum(1) / bounds
        missed = np.where(signs * (ratios - 1) > 0, ratios, 1)
        return (root**2).sum() - np.linalg.slogdet(root.T @ root)[1] + 2 * (missed - np.log(missed)).sum()

    best = optimize.minimize(divergence, np.eye(2).ravel()).x.reshape(2, 2)
    np.testing.assert_allclose(np.triu(matrix), np.triu(best.T @ best), atol=1e-4)


def test_the_margin_loss_and_its_gradient_match_a_sum_over_triples():
    rng = np.random.default_rng(0)
    points, codes, start = rng.normal(size=(12, 3)), np.arange(12) % 2, rng.normal(size=9)
    targets, rivals = (np.arange(12)[:, None] + [2, 4]) % 12, codes[:, None] != codes

    def by_triples(values):
        d = (((points[:, None] - points) @ values.reshape(3, 3).T) ** 2).sum(2)
        pairs = [(i, j) for i in range(12) for j in targets[i]]
        return sum(0.7 * d[i, j] + 0.3 * np.maximum(1 + d[i, j] - d[i, rivals[i]], 0).sum() for i, j in pairs) / 12

    value, gradient = margin_loss(points, start.reshape(3, 3), targets, np.ones((12, 2), bool), rivals, 0.3)
    assert value == pytest.approx(by_triples(start))
    np.testing.assert_allclose(gradient.ravel(), optimize.approx_fprime(start, by_triples), atol=1e-4)


@pytest.mark.parametrize("learner", [mv.HMML(), mv.EMGMML()], ids=repr)
def test_multi_view_learners_keep_a_block_a_view(learner):
    blocks = linalg.block_diag(*(np.ones((d, d)) for d in (6, 4, 9)))
    assert not learner.fit(*clusters()).components_[blocks == 0].any()


def test_gmml_solves_its_riccati_equation():
    X, y = clusters(30, (4,))
    points = X["view1"]
    gaps = {(i, j): np.outer(*[points[i] - points[j]] * 2) for i, j in permutations(range(30), 2)}
    S, D = (np.mean([g for (i, j), g in gaps.items() if (y[i] == y[j]) == same], axis=0) for same in (True, False))
    np.testing.assert_allclose(pair_scatters(points, y, 1e-9), [S, D], atol=1e-6)
    root = mv.GMML(ridge=1e-9)._learn(points, y, None)
    np.testing.assert_allclose(root.T @ root @ S @ root.T @ root, D, atol=1e-5)


def test_emgmml_gives_a_noise_view_the_least_weight():
    X, y = clusters(noise=0.1)
    noise = np.random.default_rng(1).normal(size=(len(y), 5))
    weights = mv.EMGMML().fit([*X.blocks.values(), noise], y).view_weights_
    assert weights.sum() == pytest.approx(1)
    assert 0 <= weights[3] < weights[:3].min()

import tracemalloc

import numpy as np
import pytest
from classify.literal_fish import literal_fish, literal_hsic, literal_objective
from classify.samples import accuracy, clusters, needle, rings, without
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from scipy.spatial.distance import cdist, pdist

import manyview as mv


@pytest.mark.parametrize(
    ("n", "widths", "lambda1", "lambda2"),
    [
        (90, (6, 4, 9), 0.1, 0.01),
        (90, (6, 4, 9), -0.5, 10),
        (90, (6,), 1, 1),
        (40, (300, 5), 1, 1),  # In the span of the samples.
        (450, (420, 5), 0.1, 0.1),  # By Lanczos.
    ],
)
def test_agrees_with_the_printed_equations(n, widths, lambda1, lambda2):
    X, y = clusters(n, widths)
    views = [view + 3 for view in X.blocks.values()]
    fish = mv.FishMML(3, lambda1, lambda2, max_iter=4, scaling="none").fit(views, y)
    expected = literal_fish(views, y, 3, lambda1, lambda2, fish.n_iter_)
    for v, P in enumerate(expected):
        np.testing.assert_allclose(fish.mahalanobis_matrix(v), P.T @ P, atol=1e-7)
    assert fish.objective_[-1] == pytest.approx(literal_objective(views, y, expected, lambda1, lambda2))
    projected = np.hstack([view @ P.T for view, P in zip(views, expected, strict=True)])
    np.testing.assert_allclose(pdist(fish.transform(views)), pdist(projected), atol=1e-6)


@given(
    n=st.integers(4, 40),
    widths=st.lists(st.sampled_from([1, 3, 8, 50, 300]), min_size=1, max_size=3),
    k=st.integers(1, 6),
    lambda1=st.floats(-2, 100),
    lambda2=st.floats(0, 1000),
    scaling=st.sampled_from(["auto", "standard", "none"]),
)
def test_projections_are_orthonormal_and_the_objective_never_falls(n, widths, k, lambda1, lambda2, scaling):
    fish = mv.FishMML(k, lambda1, lambda2, scaling=scaling).fit(*clusters(n, widths))
    for P, width in zip(fish.projections_, widths, strict=True):
        np.testing.assert_allclose(P @ P.T, np.eye(min(k, width, n - 1)), atol=1e-8)
    assert (np.diff(fish.objective_) >= -1e-9 * np.abs(fish.objective_[1:])).all()


def test_lambda2_raises_the_dependence_between_views():
    X, y = clusters(widths=(8, 8), noise=2)
    loose, tight = (np.hsplit(mv.FishMML(3, 0.1, value).fit_transform(X, y), 2) for value in (0, 1000))
    assert mv.hsic(*tight) > mv.hsic(*loose)


def test_negative_lambda1_finds_a_direction_of_little_variance():
    assert accuracy(mv.Classifier(mv.FishMML(lambda1=-0.9, lambda2=0)), *needle()) > 0.95


def test_a_view_gives_no_more_components_than_its_rank():
    X, y = clusters()
    views = {"full": X["view1"], "line": X["view2"][:, :1] * [1, 2, -3], "constant": np.full((len(y), 2), 0.1)}
    fish = mv.FishMML(4).fit(views, y)
    assert list(fish.get_feature_names_out()) == ["full_0", "full_1", "full_2", "full_3", "line_0"]
    assert fish.mahalanobis_matrix("line").shape == (3, 3)
    with pytest.raises(mv.InputError, match="did you mean 'line'"):
        fish.mahalanobis_matrix("lime")


def test_a_missing_view_is_estimated_from_the_others():
    X, y = clusters(noise=0.1)
    fish = mv.FishMML().fit(X, y)
    whole, estimated = fish.transform(X), fish.transform(without(X, np.tile([True, False, False], (len(y), 1))))
    np.testing.assert_allclose(estimated[:, 2:], whole[:, 2:])
    assert ((estimated - whole)[:, :2] ** 2).mean() < 0.1 * whole[:, :2].var()


def test_a_view_beyond_max_rank_nearly_reaches_the_exact_objective():
    X, y = clusters(300, (280, 5))
    exact, reduced = (mv.FishMML(max_rank=rank).fit(X, y).objective_[-1] for rank in (300, 40))
    assert 0.99 * exact < reduced < 1.2 * exact


@pytest.mark.parametrize("scaling", ["auto", "standard", "minmax", "unit", "none"])
def test_partial_fit_equals_fit_though_classes_and_variation_come_late(scaling):
    X, y = clusters()
    order = np.argsort(-y, kind="stable")
    X, labels = X[order], np.array(["a", "bb", "ccc"])[y[order]]
    X["view1"][:80, 0] = 7
    streamed = mv.FishMML(scaling=scaling)
    for rows in np.split(np.arange(len(y)), [1, 30, 100]):
        streamed.partial_fit(X[rows], labels[rows])
    np.testing.assert_allclose(streamed.transform(X), mv.FishMML(scaling=scaling).fit_transform(X, labels), atol=1e-6)


def test_partial_fit_goes_on_from_a_saved_fit(tmp_path):
    X, y = clusters()
    mv.save(mv.FishMML().fit(X[:70], y[:70]), tmp_path / "fish.mv")
    resumed = mv.load(tmp_path / "fish.mv").partial_fit(X[70:], y[70:])
    np.testing.assert_allclose(resumed.transform(X), mv.FishMML().fit_transform(X, y), atol=1e-8)


def test_partial_fit_refuses_what_it_cannot_continue():
    X, y = clusters(20, (300,))
    with pytest.raises(mv.InputError, match="up to 4,096 columns"):
        mv.FishMML().partial_fit(np.zeros((20, 4097)), y)
    with pytest.raises(mv.InputError, match="every batch to partial_fit"):
        mv.FishMML().fit(X, y).partial_fit(X, y)
    with pytest.raises(mv.InputError, match="all text or all numbers"):
        mv.FishMML().partial_fit(X, y).partial_fit(X, y.astype(str))


def test_memory_is_far_below_the_data():
    X, y = clusters(60_000, (32, 32, 32))
    tracemalloc.start()
    mv.FishMML().fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 0.2 * 60_000 * 96 * 8


def test_search_picks_the_setting_that_works_and_refits_on_all_rows():
    X, y = needle()
    search = mv.FishMMLCV([1, 2], [10, -0.9, 0.1], [0, 100], random_state=0).fit(X, y)
    assert search.best_params_["lambda1"] == -0.9
    assert len(search.cv_results_["accuracy"]) == 12
    assert search.best_score_ == search.cv_results_["accuracy"].max()
    np.testing.assert_allclose(search.transform(X), search.settled().fit_transform(X, y), atol=1e-8)


def test_the_kernel_form_separates_what_the_linear_one_cannot():
    kernel = mv.KernelFishMML(n_landmarks=40, random_state=0)
    assert accuracy(mv.Classifier(kernel), *rings()) > 0.98 > 0.95 > accuracy(mv.Classifier(mv.FishMML()), *rings())


@pytest.mark.parametrize("width", [3, 60])
@pytest.mark.parametrize("store", [np.asarray, sparse.csr_array])
def test_hsic_is_equation_6(width, store):
    a, b = clusters(30, (width, width))[0].blocks.values()
    assert mv.hsic(store(a), b) == pytest.approx(literal_hsic(a @ a.T, b @ b.T))
    K, L = (np.exp(-d / d.mean()) for d in (cdist(a, a, "sqeuclidean"), cdist(b, b, "sqeuclidean")))
    assert mv.hsic(store(a), store(b), "rbf") == pytest.approx(literal_hsic(K, L))


def test_only_the_rbf_hsic_sees_a_parabola():
    x = np.linspace(-1, 1, 200)
    assert mv.hsic(x, x**2, normalize=True) < 1e-9 < 0.2 < mv.hsic(x, x**2, "rbf", normalize=True)
    assert mv.hsic(x, 3 * x + 1e6, normalize=True) == pytest.approx(1)
    with pytest.raises(mv.InputError, match="'Y' holds NaN"):
        mv.hsic(x, x * np.nan)

"""What every estimator promises."""

import pickle
import random
import subprocess
import sys
import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pytest
import torch
from related import related, words
from scipy import sparse, stats
from sklearn.base import clone, is_classifier, is_outlier_detector
from sklearn.model_selection import GridSearchCV, cross_val_score, train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import check_estimator

import manyview as mv
from manyview.classify import METRICS
from manyview.detect.deep import METHODS, DeepSVDD

# Every estimator is given the same labels, which a detector warns that it does not use.
pytestmark = pytest.mark.filterwarnings(
    "ignore:y has several values", "ignore::manyview.core.calibration.TooFewRowsWarning", "error::RuntimeWarning"
)

QUICK = {
    "random_state": 0,
    "epochs": 2,
    "hidden": (16,),
    "latent": 4,
    "device": "cpu",
    "max_iter": 3,
    "n_pairs": 100,
    "n_axes": 8,
}


def quick(estimator):
    return estimator.set_params(**{name: value for name, value in QUICK.items() if name in estimator.get_params()})


ESTIMATORS = {
    "detector": quick(mv.Detector()),
    **{name: quick(mv.DeepDetector(name)) for name in METHODS},
    **{name: quick(learner()) for name, learner in METRICS.items()},
    "classifier": quick(mv.Classifier()),
}
ESTIMATORS["dsv"].set_params(method=DeepSVDD(pretrain_epochs=1))
ESTIMATORS["fish-cv"].set_params(lambda1=(0.1, 1), lambda2=(0.01,))
X, Y = related(90)
NEW = related(30, seed=1)[0]
NAMES = ["a", "b", "c"]


@pytest.fixture(params=ESTIMATORS)
def estimator(request):
    return clone(ESTIMATORS[request.param])


def output(estimator, views):
    if is_outlier_detector(estimator):
        return estimator.anomaly_score(views)
    return estimator.predict_proba(views) if is_classifier(estimator) else estimator.transform(views)


def result(estimator, train, new, labels=Y):
    return output(clone(estimator).fit(train, labels), new)


def assert_close(found, expected):
    np.testing.assert_allclose(found, expected, rtol=1e-3, atol=1e-3 * np.abs(expected).max())


def frames(views, library=pd):
    return {n: library.DataFrame({f"{n}{j}": c for j, c in enumerate(v.T)}) for n, v in zip(NAMES, views, strict=True)}


def test_a_sample_scores_the_same_in_any_company(estimator):
    new = mv.Views(NEW)
    whole = output(estimator.fit(X, Y), new)
    order = np.random.default_rng(0).permutation(len(new))
    assert_close(output(estimator, new[[3]]), whole[[3]])
    assert_close(output(estimator, new[[3] * 400]), whole[[3] * 400])
    assert_close(np.concatenate([output(estimator, new[part]) for part in np.array_split(order, 4)]), whole[order])


def test_a_seed_decides_and_global_random_state_is_untouched(estimator):
    def global_state():
        return pickle.dumps((np.random.get_state(), random.getstate(), torch.get_rng_state().numpy()))  # noqa: NPY002

    first, second, before = estimator, clone(estimator), global_state()
    first.fit(X, Y), second.fit(X, Y)
    np.testing.assert_array_equal(output(first, NEW), output(second, NEW))
    assert global_state() == before


def test_fitting_again_forgets_the_first_fit(estimator):
    other, labels = related(60, (3, 7), seed=5)
    output(estimator.fit(other, labels), other)
    np.testing.assert_array_equal(output(estimator.fit(X, Y), NEW), result(estimator, X, NEW))


def test_training_happens(estimator):
    found = result(estimator, X, NEW)
    assert np.ptp(found, axis=0).max() > 1e-6
    if "epochs" in estimator.get_params():
        brief, long = (result(estimator.set_params(epochs=n, calibration=None), X, NEW) for n in (1, 20))
        assert not np.allclose(brief, long, rtol=1e-3)
        assert len(np.unique(long)) == len(long)


def test_units_and_offsets_do_not_matter(estimator):
    def moved(views):
        return [views[0] * np.r_[1000, np.ones(5)] + np.r_[1e6, 1e6, np.zeros(4)], *views[1:]]

    plain, shifted = result(estimator, X, NEW), result(estimator, moved(X), moved(NEW))
    if plain.ndim == 2:
        plain, shifted = (np.linalg.norm(rows[:, None] - rows, axis=2).ravel() for rows in (plain, shifted))
    assert stats.spearmanr(plain, shifted).statistic > 0.98


def awkward_inputs():
    a, b, _ = X
    read_only = a.copy()
    read_only.flags.writeable = False
    yield "constant, duplicated, collinear", [np.c_[a, np.full(90, 7), a[:, 0], a[:, 1] + a[:, 2]], b]
    yield "identical views, one column, a constant view", [a, a, b[:, :1], np.ones((90, 2))]
    yield "rows of zeros", [view * (np.arange(90) % 4 > 0)[:, None] for view in (a, words(90))]
    yield "n = d", related(30, (30, 30))[0]
    yield "a last batch of one", [a[:65], b[:65]]
    yield "fewer rows than the latent size", [a[:3], b[:3]]
    yield "uint8, bool, read-only", [(a * 9).astype(int).astype("u1"), b > 0, read_only]


def test_awkward_input_gives_finite_results(estimator):
    for name, views in awkward_inputs():
        labels = np.arange(len(views[0])) % 2
        assert np.isfinite(result(estimator, views, [view[::-1] for view in views], labels)).all(), name


def test_a_wide_view_gives_finite_results(estimator):
    views, labels = related(632, (4096, 8))
    if "epochs" in estimator.get_params():
        estimator.set_params(epochs=1, calibration=None)
    assert np.isfinite(result(estimator, views, [view[:9] + 0.1 for view in views], labels)).all()


def test_missing_views_and_empty_cells_give_finite_results(estimator):
    gapped = [view.copy() for view in X]
    gapped[0][::5], gapped[1][1::5], gapped[2][::7, 1] = np.nan, np.nan, np.nan
    assert np.isfinite(result(estimator, gapped, gapped)).all()
    assert np.isfinite(result(estimator, X, gapped)).all()


def test_sparse_input_gives_the_dense_result(estimator):
    train, new = [X[0], words(90)], [NEW[0], words(30, seed=1)]
    as_sparse = [[sparse.csr_matrix(view) for view in views] for views in (train, new)]
    assert_close(result(estimator, *as_sparse), result(estimator, train, new))


def test_a_wide_sparse_view_is_never_dense_whole(estimator):
    rng = np.random.default_rng(0)
    views = [sparse.random_array((1000, 50_000), density=4e-4, rng=rng, format="csr"), rng.normal(size=(1000, 3))]
    if "epochs" in estimator.get_params():
        estimator.set_params(epochs=1, calibration=None)
    tracemalloc.start()
    found = result(estimator, views, [view[:50] for view in views], np.arange(1000) % 2)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert np.isfinite(found).all()
    assert peak < 1000 * 50_000 * 4


def test_every_form_of_input_gives_the_same_result(estimator):
    expected = result(estimator, X, NEW)
    jumbled = {name: frame.iloc[:, ::-1].set_axis(range(30, 0, -1)) for name, frame in reversed(frames(NEW).items())}
    assert_close(result(estimator, frames(X), jumbled), expected)
    assert_close(result(estimator, frames(X, pl), mv.Views(NEW)), expected)
    table, new_table = (pd.concat(frames(views).values(), axis=1) for views in (X, NEW))
    by_name = clone(estimator).set_params(views={name: f"{name}*" for name in NAMES})
    assert_close(result(by_name, table, new_table.iloc[:, ::-1]), expected)
    by_position = estimator.set_params(views={"a": slice(6), "b": range(6, 11), "c": [11, 12, 13, 14]})
    assert_close(result(by_position, np.hstack(X), np.hstack(NEW).tolist()), expected)


def test_a_saved_model_gives_the_same_results_in_a_new_process(tmp_path):
    program = """
import sys, pathlib, numpy as np, manyview as mv
folder = pathlib.Path(sys.argv[1])
new = list(np.load(folder / "new.npz").values())
for path in folder.glob("*.mv"):
    model = mv.load(path)
    method = next(name for name in ("decision_function", "predict_proba", "transform") if hasattr(model, name))
    np.save(path.with_suffix(".npy"), getattr(model, method)(new))
"""
    fitted = {name: clone(estimator).fit(X, Y) for name, estimator in ESTIMATORS.items()}
    for name, estimator in fitted.items():
        mv.save(estimator, tmp_path / f"{name}.mv")
    np.savez(tmp_path / "new.npz", *NEW)
    subprocess.run([sys.executable, "-c", program, tmp_path], check=True)
    for name, estimator in fitted.items():
        expected = estimator.decision_function(NEW) if is_outlier_detector(estimator) else output(estimator, NEW)
        np.testing.assert_allclose(np.load(tmp_path / f"{name}.npy"), expected, rtol=1e-6, atol=1e-9, err_msg=name)


def test_errors_name_the_view(estimator):
    a, b, c = X
    estimator.fit({"left": a, "right": b}, Y)
    for views, message in [
        ({"left": a, "right": b[:-1]}, "'right' has 89 rows"),
        ({"left": a, "right": c}, "'right'.* 4 features"),
        ({"left": a, "rihgt": b}, "'rihgt'.*did you mean 'right'"),
        ({"left": a}, "lacks the view 'right'"),
        ({"left": a, "right": np.where(b > 3, np.inf, b)}, "'right' holds infinity"),
        ({"left": a[:0], "right": b[:0]}, "no rows in view 'left'"),
        ({"left": a * np.nan, "right": b * np.nan}, "no view at all"),
    ]:
        with pytest.raises(mv.InputError, match=message):
            output(estimator, views)


@pytest.mark.filterwarnings("ignore")
def test_scikit_learns_checks(estimator):
    # As for scikit-learn's own SVC and forests: which rows are held out depends on their order and number.
    reason = "Calibration holds out contiguous rows, so a weight is not exactly a repeated row."
    unmet = {f"check_sample_weight_equivalence_on_{kind}_data": reason for kind in ("dense", "sparse")}
    if is_outlier_detector(estimator):
        unmet = {
            "check_outliers_fit_predict": "fit_predict takes X as dirty, and flags by the evidence; fit, as clean."
        }
    elif not is_classifier(estimator):
        unmet = {}
    check_estimator(estimator, expected_failed_checks=unmet)


def test_views_pass_through_scikit_learns_tools():
    views = mv.Views(dict(zip(NAMES, X, strict=True)))
    train, test = train_test_split(views, random_state=0)
    assert (len(train), len(test), test.names) == (67, 23, NAMES)
    assert cross_val_score(make_pipeline(mv.FishMML(), mv.Classifier()), views, Y, cv=2).min() > 0.7
    assert GridSearchCV(mv.Classifier(), {"n_neighbors": [1, 3]}, cv=2).fit(views, Y).best_score_ > 0.7

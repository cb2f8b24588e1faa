import numpy as np
import pandas as pd
import pytest
from classify.samples import clusters
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.metrics import balanced_accuracy_score
from sklearn.utils.class_weight import compute_sample_weight

import manyview as mv
from manyview.classify import kernel
from manyview.classify.forest import Forest
from manyview.classify.trees import Trees, tabular_views

BOTH_RULES = pytest.mark.parametrize("metric", [None, mv.FishMML()], ids=["default", "fish"])


def overlapping(n, seed=0):
    """One row in ten is of class 1, which lies 1.5 deviations away."""
    y = (np.arange(n) % 10 == 0).astype(int)
    return np.random.default_rng(seed).normal(size=(n, 2)) + np.outer(y, [1.5, 0]), y


def shops(n, seed=0, values=120):
    """The class follows a many-valued category, and nothing else."""
    rng = np.random.default_rng(seed)
    shop = rng.integers(values, size=n)
    return pd.DataFrame({"shop": [f"shop {i}" for i in shop], "price": rng.normal(size=n)}), shop % 3


@pytest.mark.parametrize("classes", [2, 3])
def test_kept_trees_predict_as_scikit_learns_do(classes):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, 3))
    y = np.digitize(X[:, 0] + X[:, 1] ** 2, [0.5, 2][: classes - 1])
    X[rng.random(300) < 0.2, 0] = X[250:, 1] = np.nan
    trees = Trees(mv.Views({"t": X[:200]}), ["t"], y[:200], None, rng)
    expected = HistGradientBoostingClassifier(l2_regularization=1).fit(X[:200], y[:200]).predict_proba(X)
    np.testing.assert_allclose(np.exp(trees.log_probabilities(mv.Views({"t": X}))), expected, atol=1e-9)


@pytest.mark.parametrize(("origin", "unit"), [(0, 1), (1e12, 1), (0, 1e-12), (0, 1e100)])
def test_a_forest_cuts_columns_of_any_origin_and_unit_and_learns_from_gaps(origin, unit):
    rng = np.random.default_rng(0)
    X = rng.uniform(size=(900, 3))
    y = np.where(X[:, 1] > 0.8, 2, X[:, 0] > 0.3)
    X[y == 2, 1] = X[:, 2] = np.nan
    X[:, 1] = rng.uniform(size=900) + 0 * X[:, 1]
    views, forest = mv.Views({"t": origin + unit * X}), Forest(["t"])
    held_out = forest.fit_held_out(views[:600], y[:600], None, np.arange(600) // 30, rng)
    assert np.mean(held_out.argmax(1) == y[:600]) > 0.98
    assert np.mean(forest.log_probabilities(views[600:]).argmax(1) == y[600:]) > 0.98
    # The first column had no gaps, and most of its values are of class 1.
    assert forest.log_probabilities(mv.Views({"t": [[np.nan, origin + unit / 2, np.nan]]})).argmax() == 1


def test_related_rows_do_not_make_the_trees_sure_of_noise():
    rng = np.random.default_rng(0)
    patients = rng.permutation(1200) % 200
    X, y = rng.normal(size=(200, 5))[patients] + rng.normal(0, 0.01, (1200, 5)), rng.integers(2, size=200)[patients]
    classifier = mv.Classifier(random_state=0).fit(X, y, groups=patients)
    assert classifier.predict_proba(rng.normal(size=(300, 5))).max(1).mean() < 0.65


def test_folds_from_one_factorisation_equal_fits_without_them():
    (X, y), weights = overlapping(400), np.random.default_rng(0).uniform(0.5, 1.5, 400)
    folds = [np.arange(400) % 5 == k for k in range(5)]
    metric = mv.KernelRidgeMetric(0.1, random_state=0)
    embedding, without_folds = metric.fit_weighted(X, y, weights, folds)
    np.testing.assert_allclose(embedding(), metric.transform(X), atol=1e-5)
    for fold, without in zip(folds, without_folds, strict=True):
        # At the rows that it saw, an exact fit leaves residuals of the ridge times its weights.
        residuals = (np.eye(2)[y] - without.transform(X))[~fold] * weights[~fold, None]
        np.testing.assert_allclose(np.sort(residuals, 0), np.sort(0.1 * without.weights_, 0), atol=1e-5)


@pytest.mark.parametrize(("most_forest_rows", "kind"), [(700, Forest), (699, Trees)])
def test_trees_find_thresholds_that_the_kernel_blurs_and_are_saved(most_forest_rows, kind, tmp_path, monkeypatch):
    monkeypatch.setattr("manyview.classify.classifier.MOST_FOREST_ROWS", most_forest_rows)
    X = np.random.default_rng(0).uniform(size=(1000, 8))
    y = (X[:, 0] * 8).astype(int) % 2 & (X[:, 1] > 0.2)
    with_trees, without = (mv.Classifier(trees=on, random_state=0).fit(X[:700], y[:700]) for on in (True, False))
    assert with_trees.score(X[700:], y[700:]) > 0.95 > without.score(X[700:], y[700:]) + 0.1
    assert isinstance(with_trees.trees_, kind)
    mv.save(with_trees, tmp_path / "m.mv")
    np.testing.assert_array_equal(mv.load(tmp_path / "m.mv").predict_proba(X), with_trees.predict_proba(X))
    uncalibrated = mv.Classifier(calibration=None, random_state=0).fit(X[:700], y[:700])
    np.testing.assert_array_equal(uncalibrated.predict(X), with_trees.predict(X))


def test_trees_see_only_a_table_of_moderate_width():
    wide = np.random.default_rng(0).normal(size=(300, 600))
    views = mv.Views({"narrow": wide[:, :5], "flags": wide[:, :200] > 0, "wide": wide, "medium": wide[:, :120]})
    table = views.select(["narrow", "flags", "wide"])
    assert tabular_views(table, table, 2) == ["narrow", "flags"]
    assert tabular_views(views, views, 2) == tabular_views(table[:99], table[:99], 2) == []


@BOTH_RULES
def test_every_value_of_a_many_valued_category_counts(metric, tmp_path):
    mv.save(mv.Classifier(metric, trees=False, random_state=0).fit(*shops(900)), tmp_path / "m.mv")
    classifier, (new, y) = mv.load(tmp_path / "m.mv"), shops(300, 1)
    assert classifier.score(new, y) > 0.95
    unknown = pd.DataFrame({"shop": ["never seen", None], "price": [0.0, 0.0]})
    assert np.isfinite(classifier.predict_proba(unknown)).all()


def test_a_category_of_noise_gives_no_confidence():
    X, _ = shops(900, values=200)
    y = np.random.default_rng(1).integers(2, size=900)
    assert mv.Classifier(random_state=0).fit(X[:700], y[:700]).predict_proba(X[700:]).max(1).mean() < 0.6


@BOTH_RULES
def test_class_weights_favour_a_class_and_equal_the_same_sample_weights(metric):
    (X, y), (new, truth) = overlapping(290), overlapping(2000, 1)
    plain = mv.Classifier(metric, random_state=0).fit(X, y)
    balanced = mv.Classifier(metric, class_weight="balanced", random_state=0).fit(X, y)
    gain = balanced_accuracy_score(truth, balanced.predict(new)) - balanced_accuracy_score(truth, plain.predict(new))
    assert gain > 0.05
    by_dict = mv.Classifier(metric, class_weight={1: 9}, random_state=0).fit(X, y)
    by_row = mv.Classifier(metric, random_state=0).fit(X, y, sample_weight=7 * compute_sample_weight("balanced", y))
    for same in (by_dict, by_row):
        np.testing.assert_allclose(same.predict_proba(new), balanced.predict_proba(new))
    np.testing.assert_array_equal(balanced.p_values(new), plain.p_values(new))


@pytest.mark.parametrize(
    "options",
    [{}, {"metric": mv.KernelRidgeMetric(n_landmarks=40), "trees": False}, {"metric": mv.FishMML(), "n_neighbors": 15}],
    ids=["trees", "landmarks", "votes"],
)
def test_heavy_rows_outweigh_rows_that_contradict_them(options):
    X = np.random.default_rng(0).normal(size=(700, 2))
    trusted = np.arange(700) % 3 == 0
    y = (X[:, 0] > 0) == trusted
    classifier = mv.Classifier(**options, random_state=0)
    assert classifier.fit(X, y).score(X[trusted], y[trusted]) < 0.4
    assert classifier.fit(X, y, sample_weight=np.where(trusted, 20, 1)).score(X[trusted], y[trusted]) > 0.85


def test_a_row_of_no_weight_is_left_out_and_neighbours_keep_their_positions():
    X, y = clusters()
    kept = np.flatnonzero(np.arange(len(y)) % 4)
    weighted = mv.Classifier(random_state=0).fit(X, y, sample_weight=np.isin(np.arange(len(y)), kept))
    dropped = mv.Classifier(random_state=0).fit(X[kept], y[kept])
    np.testing.assert_array_equal(weighted.predict_proba(X), dropped.predict_proba(X))
    np.testing.assert_array_equal(weighted.kneighbors(X)[1], kept[dropped.kneighbors(X)[1]])


@pytest.mark.parametrize(
    ("class_weight", "sample_weight", "message"),
    [
        ("even", None, "'balanced' or a dict"),
        ({"1": 2}, None, "Unknown class"),
        ({0: -1}, None, "weight of class 0"),
        ({0: 0, 1: 0}, None, "Every class weight is zero"),
        (None, [1, 2], "each of the 20 rows"),
        (None, [1, np.nan] * 10, "weight of row 1"),
        (None, ["heavy"] * 20, "must hold numbers"),
        (None, [0] * 20, "Every sample weight is zero"),
    ],
)
def test_wrong_weights_are_named(class_weight, sample_weight, message):
    with pytest.raises(mv.InputError, match=message):
        mv.Classifier(class_weight=class_weight).fit(*overlapping(20), sample_weight=sample_weight)


@pytest.mark.parametrize("n_landmarks", [2000, 510], ids=["exact", "landmarks"])
@pytest.mark.parametrize("width", [2, 30])
def test_single_precision_changes_little(monkeypatch, n_landmarks, width):
    X = np.random.default_rng(0).normal(size=(1100, width))
    X[1::7] = X[0]
    y = np.sin(3 * X[:, 0]) > X[:, 1]
    metric = mv.KernelRidgeMetric(0.03, n_landmarks, random_state=0)
    single = metric.fit_transform(X, y)
    assert metric.kernel_.single
    np.testing.assert_allclose(single, metric.transform(X), atol=1e-3)
    monkeypatch.setattr(kernel, "_LONGEST_IN_SINGLE", 0)
    np.testing.assert_allclose(single, metric.fit_transform(X, y), atol=0.01)


def test_calibration_from_the_same_pass_is_honest():
    X, y = clusters(4000, noise=3)
    classifier = mv.Classifier(mv.KernelRidgeMetric(n_landmarks=400), trees=False, random_state=0)
    confidence, p = classifier.fit(X[:2600], y[:2600]).proba_and_p_values(X[2600:])
    assert confidence.max(1).mean() == pytest.approx(classifier.score(X[2600:], y[2600:]), abs=0.04)
    assert 0.025 < np.mean(p <= 0.05) < 0.075


def test_a_column_that_is_constant_among_the_landmarks():
    X, y = overlapping(600)
    rare = np.eye(600)[:, :60] * np.random.default_rng(0).uniform(1, 9, 60) + 0.1
    assert np.isfinite(mv.KernelRidgeMetric(n_landmarks=50, random_state=0).fit_transform(np.c_[X, rare], y)).all()


@pytest.mark.parametrize(("rows", "value"), [([0], 1e6), ([0, 50, 100, 150], -9999)])
def test_wild_values_do_not_hide_their_column(rows, value, tmp_path):
    X = np.random.default_rng(0).normal(size=(600, 4))
    y = X[:, 0] > 0
    X[rows, 0] = value
    mv.save(mv.Classifier(random_state=0).fit(X[:200], y[:200]), tmp_path / "wild.mv")
    assert mv.load(tmp_path / "wild.mv").score(X[200:], y[200:]) > 0.9


def test_copied_rows_do_not_make_a_classifier_sure_of_noise():
    rng = np.random.default_rng(0)
    X, y, rows = rng.normal(size=(400, 6)), rng.integers(0, 2, 400), rng.permutation(300) % 100
    probabilities, p_values = mv.Classifier(random_state=0).fit(X[rows], y[rows]).proba_and_p_values(X[100:])
    assert probabilities.max(1).mean() < 0.65
    assert (p_values <= 0.05).mean() < 0.15

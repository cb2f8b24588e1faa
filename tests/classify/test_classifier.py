import numpy as np
import pandas as pd
import pytest
from classify.samples import accuracy, clusters, needle, rings, without
from scipy.spatial.distance import cdist
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GridSearchCV, PredefinedSplit, cross_val_score
from sklearn.neighbors import KNeighborsClassifier

import manyview as mv
from manyview.classify import KernelRidgeMetric
from manyview.classify.base import stratified_sample

BOTH_RULES = pytest.mark.parametrize("metric", [None, mv.FishMML()], ids=["default", "fish"])


@pytest.mark.parametrize("data", [rings, needle])
def test_the_default_learns_hard_shapes(data):
    assert accuracy(mv.Classifier(random_state=0), *data()) > 0.95


def test_landmarks_do_about_as_well_as_the_exact_fit():
    X, y = clusters(1200, noise=2)
    exact, reduced = (
        accuracy(mv.Classifier(KernelRidgeMetric(n_landmarks=m), random_state=0), X, y) for m in (300, 60)
    )
    assert reduced > exact - 0.02


def test_landmarks_may_be_duplicates_and_may_all_lack_a_view():
    X, y = clusters(6)
    rows = np.arange(600) % 6
    hidden = np.zeros((600, 3), bool)
    hidden[:-1, 0] = True
    classifier = mv.Classifier(KernelRidgeMetric(n_landmarks=20), random_state=0).fit(without(X[rows], hidden), y[rows])
    assert classifier.score(X, y) == 1


def test_a_rare_class_gets_more_than_its_share_of_landmarks():
    codes = (np.arange(10_000) < 100).astype(int)
    assert codes[stratified_sample(codes, 110, np.random.default_rng(0))].sum() in (10, 11)


def test_noise_views_get_little_weight():
    X, y = clusters(300)
    noise = np.random.default_rng(1).normal(size=(300, 40))
    weights = KernelRidgeMetric().fit([*X.blocks.values(), noise], y).view_weights_
    assert weights[3] < 0.1 * weights[:3].min()


def test_votes_are_those_of_plain_nearest_neighbours():
    X, y = clusters(300, classes=2, noise=3)
    classifier = mv.Classifier(mv.FishMML(2)).fit(X[:200], y[:200])
    plain = KNeighborsClassifier().fit(classifier.transform(X[:200]), y[:200])
    np.testing.assert_array_equal(classifier.predict(X[200:]), plain.predict(classifier.transform(X[200:])))


def test_a_tied_vote_goes_to_the_nearest():
    classifier = mv.Classifier(mv.FishMML(), n_neighbors=2).fit([[0.0], [1.0]], ["a", "b"])
    assert list(classifier.predict([[0.4], [0.6]])) == ["a", "b"]


@BOTH_RULES
def test_kneighbors_retrieves_by_the_embedding(metric):
    X, y = clusters()
    classifier = mv.Classifier(metric).fit(X[:100], y[:100])
    distances, rows = classifier.kneighbors(X[100:], 3)
    expected = cdist(classifier.transform(X[100:]), classifier.transform(X[:100]))
    np.testing.assert_allclose(distances, np.sort(expected)[:, :3], atol=1e-5)
    np.testing.assert_array_equal(rows[:, 0], expected.argmin(1))


@BOTH_RULES
def test_confidence_matches_accuracy_and_p_values_are_uniform_on_rows_sorted_by_class(metric):
    X, y = clusters(1600, noise=3)
    train = np.argsort(y[:600], kind="stable")
    classifier = mv.Classifier(metric, random_state=0).fit(X[train], y[train])
    probabilities, p = classifier.predict_proba(X[600:]), classifier.p_values(X[600:])
    assert probabilities.min() > 0
    assert probabilities.max(1).mean() == pytest.approx(classifier.score(X[600:], y[600:]), abs=0.05)
    assert 0.02 < np.mean(p <= 0.05) < 0.08
    assert 0.42 < np.mean(p <= 0.5) < 0.58


@BOTH_RULES
def test_wide_noise_gives_no_confidence(metric):
    X, y = np.random.default_rng(0).normal(size=(300, 1000)), np.arange(300) % 2
    assert mv.Classifier(metric).fit(X[:150], y[:150]).predict_proba(X[150:]).max(1).mean() < 0.62


def test_p_values_find_an_unknown_class():
    X, y = clusters(600, classes=5)
    train = (np.arange(600) < 400) & (y != 4)
    p = mv.Classifier().fit(X[train], y[train]).p_values(X[~train])
    assert roc_auc_score(y[~train] == 4, -p) > 0.9


def test_a_far_row_is_none_of_these_even_where_one_class_dominates():
    X, y = clusters(400, classes=20, noise=2)
    classifier = mv.Classifier().fit(X, y == 0)
    assert classifier.p_values([view[:20] + 50 for view in X.blocks.values()]).max() < 0.01


def test_groups_keep_near_copies_from_passing_as_unseen():
    X, y = clusters(400)
    copies = np.tile(np.arange(100), 3)
    near = {
        name: view + np.random.default_rng(0).normal(0, 0.01, view.shape) for name, view in X[copies].blocks.items()
    }
    leaky, grouped = (mv.Classifier().fit(near, y[copies], groups) for groups in (None, copies))
    assert np.mean(grouped.p_values(X[100:]) <= 0.05) < 0.12 < 0.5 < np.mean(leaky.p_values(X[100:]) <= 0.05)


@BOTH_RULES
def test_views_may_be_missing_in_training_and_in_use(metric):
    X, y = clusters(400, (10, 10, 10))
    hidden = np.random.default_rng(0).random((400, 3)) < 0.5
    hidden[np.arange(400), np.arange(400) // 3 % 3] = False
    assert accuracy(mv.Classifier(metric), without(X, hidden), y) > 0.9


@BOTH_RULES
def test_text_labels_and_a_class_of_one_row(metric):
    X, y = clusters()
    labels = pd.Series(np.array(["cat", "dog", "eel"])[y])
    labels[0] = "ant"
    classifier = mv.Classifier(metric).fit(X, labels)
    assert list(classifier.classes_) == ["ant", "cat", "dog", "eel"]
    assert classifier.score(X, labels) > 0.95
    np.testing.assert_array_equal(classifier.predict(X), classifier.classes_[classifier.predict_proba(X).argmax(1)])


def test_views_may_be_named_on_the_classifier_or_on_its_metric():
    X, y = clusters()
    table, views = np.asarray(X), {"a": slice(6), "b": slice(6, None)}
    outer, inner = mv.Classifier(mv.FishMML(), views=views), mv.Classifier(mv.FishMML(views=views))
    np.testing.assert_array_equal(outer.fit(table, y).transform(table), inner.fit(table, y).transform(table))
    assert inner.view_names_ == ["a", "b"]


def test_grid_search_reaches_the_metric():
    search = GridSearchCV(mv.Classifier(mv.FishMML(lambda2=0), calibration=None), {"metric__lambda1": [10, -0.9]})
    assert search.fit(*needle()).best_params_ == {"metric__lambda1": -0.9}


@pytest.mark.parametrize(
    ("classifier", "labels", "message"),
    [
        (mv.Classifier(), [1] * 6, "at least two classes"),
        (mv.Classifier(), [0, 1] * 2, "6 rows but 4 labels"),
        (mv.Classifier(), [0, 1, np.nan] * 2, "label of row 2"),
        (mv.Classifier(), ["a", "b", None] * 2, "none may be empty"),
        (mv.Classifier(), ["a", "b", np.nan] * 2, "none may be empty"),
        (mv.Classifier(), [0.5, 1.5] * 3, "continuous"),
        (mv.Classifier("fish"), [0, 1] * 3, "one of manyview's learners"),
        (mv.Classifier(n_neighbors=0), [0, 1] * 3, "n_neighbors must be"),
        (mv.Classifier(calibration="kfolds"), [0, 1] * 3, "did you mean 'kfold'"),
        (mv.Classifier(mv.FishMML(lambda2=-1)), [0, 1] * 3, "lambda2 must be"),
        (mv.Classifier(mv.FishMMLCV(lambda1=[])), [0, 1] * 3, "at least one value"),
    ],
)
def test_mistakes_are_named(classifier, labels, message):
    with pytest.raises(mv.InputError, match=message):
        classifier.fit(clusters(6)[0], labels)


def test_p_values_need_calibration():
    X, y = clusters()
    with pytest.raises(mv.InputError, match="calibration"):
        mv.Classifier(calibration=None).fit(X, y).p_values(X)


@pytest.mark.parametrize(("name", "published"), [("handwritten", 0.979), ("msrc", 0.874)])
def test_fish_reaches_the_published_accuracy(data_dir, name, published):
    data = mv.read(data_dir / "features" / f"{name}.mat")
    folds = np.arange(len(data.labels)) % 5
    classifier = mv.Classifier(mv.FishMML(), calibration=None)
    assert cross_val_score(classifier, data.views, data.labels, cv=PredefinedSplit(folds)).mean() >= published

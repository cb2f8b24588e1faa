import pickle

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.metrics import roc_auc_score

import manyview as mv
from manyview.detect import deep

QUICK = {"hidden": (32,), "latent": 6, "epochs": 10, "learning_rate": 1e-2, "random_state": 0}


def related(n, seed, views=3):
    """Noisy images of one latent vector."""
    maps, rng = np.random.default_rng(0).normal(size=(views, 2, 6)), np.random.default_rng(seed)
    latent = rng.normal(size=(n, 2))
    return {chr(97 + v): np.tanh(latent @ m / 2) + 0.1 * rng.normal(size=(n, 6)) for v, m in enumerate(maps)}


def without(X, names):
    return {name: np.full_like(view, np.nan) if name in names else view for name, view in X.items()}


def with_gaps(X, seed):
    rng, n = np.random.default_rng(seed), len(X["a"])
    gaps = rng.random((len(X), n)) < 0.3
    gaps[rng.integers(len(X), size=n), np.arange(n)] = False
    return {name: np.where(gap[:, None], np.nan, view) for (name, view), gap in zip(X.items(), gaps, strict=True)}


def alarm_rate(detector, X):
    return np.mean(detector.predict(X) == -1)


@pytest.mark.parametrize("method", deep.METHODS)
def test_false_alarms_hold_when_views_go_missing(method):
    detector, new = mv.DeepDetector(method, calibration="holdout", **QUICK).fit(related(1000, 1)), related(1500, 2)
    for names in ["", "a", "bc"]:
        assert 0.01 < alarm_rate(detector, without(new, names)) < 0.11
    assert np.isnan(detector.view_errors(without(new, "b"))).all(0).tolist() == [False, True, False]


@pytest.mark.parametrize("method", deep.METHODS)
def test_training_with_gaps_keeps_false_alarms_and_finds_faults(method):
    detector = mv.DeepDetector(method, **QUICK).fit(with_gaps(related(300, 1), 1))
    assert 0.01 < alarm_rate(detector, with_gaps(related(1500, 2), 2)) < 0.11
    faulty = without(related(50, 3), "a")
    faulty["c"][:, 4] += 30
    explanation = detector.explain(faulty)
    assert alarm_rate(detector, faulty) == 1
    assert set(explanation.top_view) == {"c"}
    assert set(explanation.top_features[:, 0]) == {"c[4]"}


def test_gaps_among_more_views_than_patterns_can_be_listed_for():
    detector = mv.DeepDetector("pprd", calibration="holdout", **QUICK).fit(related(1000, 1, views=9))
    assert 0.01 < alarm_rate(detector, with_gaps(related(1500, 2, views=9), 2)) < 0.11


@pytest.mark.parametrize(("method", "low", "high"), [("dae", 0.4, 0.6), ("pprd", 0.9, 1), ("sprd", 0.9, 1)])
def test_prediction_sees_mismatched_views_and_autoencoders_cannot(method, low, high):
    detector, new = mv.DeepDetector(method, calibration=None, **QUICK).fit(related(300, 1)), related(400, 2)
    new["b"][:200] = related(200, 3)["b"]
    assert low < roc_auc_score(np.arange(400) < 200, detector.anomaly_score(new)) <= high


def test_only_outputs_are_scored():
    method = deep.ViewPrediction(inputs=["a", "b"], outputs="c")
    detector, new = mv.DeepDetector(method, late_fusion="max", **QUICK).fit(related(100, 1)), related(20, 2)
    errors = detector.view_errors(new)
    assert np.isnan(errors[:, :2]).all()
    np.testing.assert_array_equal(detector.anomaly_score(new), errors[:, 2])
    assert set(detector.explain(new).top_view) == {"c"}
    assert alarm_rate(detector, without(new, "c")) == 0
    assert not detector.explain(without(new, "c")).anomaly_score.any()


def test_a_methods_options_are_nested_parameters(tmp_path):
    detector = mv.DeepDetector(deep.PlainPrediction(deep.TensorFusion(rank=16)), calibration=None, **QUICK)
    assert detector.get_params()["method__fusion__rank"] == 16
    changed = clone(detector).set_params(method__fusion__rank=2).fit(X := related(40, 1))
    assert detector.method.fusion.rank == 16
    assert changed.scorer_.checks[0].network.weights["own.factors.weight"].shape == (3, 6, 2 * 6)
    expected = changed.anomaly_score(X)
    mv.save(changed.set_params(method__fusion__rank=5, latent=9), tmp_path / "model.mv")
    np.testing.assert_array_equal(mv.load(tmp_path / "model.mv").anomaly_score(X), expected)
    assert b"torch" not in pickle.dumps(changed)


def test_a_new_method_is_one_class_and_one_registry_line(monkeypatch):
    class MinFusion(deep.Fusion):
        def fuse(self, own, codes, used):
            return codes.where(used, np.inf).amin(1)

    monkeypatch.setitem(deep.METHODS, "min", MinFusion)
    detector, new = mv.DeepDetector("min", **QUICK).fit(related(200, 1)), related(500, 2)
    assert alarm_rate(detector, new) < 0.11
    assert alarm_rate(detector, new | {"a": new["a"] + 5}) == 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "spdr"}, "did you mean 'sprd'"),
        ({"method": deep.TensorFusion(rank=0)}, "rank must be"),
        ({"method": deep.DistanceAlignment(p=0.5)}, "p must be"),
        ({"method": deep.DistanceAlignment(alpha=float("nan"))}, "alpha must be"),
        ({"method": deep.SimilarityAlignment(similarity="cos")}, "Unknown similarity"),
        ({"method": deep.CorrelationAlignment(ridge=0)}, "ridge must be"),
        ({"method": deep.PlainPrediction("dae")}, "Unknown fusion"),
        ({"method": deep.ViewPrediction("a", "z")}, "Unknown view 'z'"),
        ({"method": deep.ViewPrediction("a", "b")}, "'c' is in neither"),
        ({"method": deep.ViewPrediction([], [0, 1, 2])}, "at least one view"),
        ({"epochs": 0}, "epochs must be"),
        ({"hidden": ()}, "at least one layer"),
        ({"hidden": (8, -1)}, "hidden must be"),
        ({"learning_rate": "fast"}, "learning_rate must be"),
        ({"error": "l3"}, "Unknown error"),
        ({"late_fusion": "median"}, "Unknown late fusion"),
        ({"device": "cuda:99"}, "Unknown device"),
    ],
)
def test_a_wrong_option_is_named(options, message):
    with pytest.raises(mv.InputError, match=message):
        mv.DeepDetector(**options).fit(related(30, 1))

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from related import related, words
from scipy import signal, sparse
from sklearn.metrics import roc_auc_score

import manyview as mv
from manyview.core.calibration import TooFewRowsWarning

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")
TRAIN, NEW = related(400)[0], related(1000, seed=1)[0]


def fit(views, **options):
    return mv.Detector(random_state=0, **options).fit(views)


def flagged(detector, views):
    return np.mean(detector.predict(views) == -1)


def auroc(detector, normal, anomalous):
    scores = [detector.anomaly_score(views) for views in (normal, anomalous)]
    return roc_auc_score(np.repeat([0, 1], [len(part) for part in scores]), np.concatenate(scores))


def noise(n, seed):
    rng = np.random.default_rng(seed)
    return [rng.normal(size=(n, 40)), rng.exponential(size=(n, 90)), rng.uniform(size=(n, 20))]


@pytest.fixture(scope="module")
def detector():
    return fit(TRAIN)


def test_a_strange_view_is_flagged_and_named_down_to_the_feature():
    def table(views):
        return {name: pd.DataFrame(view).add_prefix(name) for name, view in zip("abc", views, strict=True)}

    faulty = table([view[:50] for view in NEW])
    faulty["b"]["b3"] += 8 * TRAIN[1][:, 3].std()
    explanation = fit(table(TRAIN)).explain(faulty)
    assert (explanation.p_values <= 0.05).all()
    assert set(explanation.top_view) == {"b"}
    assert set(explanation.top_features[:, 0]) == {"b3"}
    assert (explanation.feature_values[:, 0] > explanation.normal_high[:, 0]).all()
    assert explanation.to_frame()["top_features"].str.startswith("b3 = ").all()


def test_ordinary_views_that_do_not_belong_together_are_caught(detector):
    swapped = [NEW[0], NEW[1][::-1], NEW[2]]
    assert auroc(detector, NEW, swapped) > 0.9
    explanation = detector.explain(swapped)
    assert np.mean(explanation.top_view[explanation.p_values <= 0.05] == "view2") > 0.9
    assert np.median(explanation.disagreement) > 0 > np.median(detector.explain(NEW).disagreement)


def test_noise_views_rank_last_cost_little_and_still_show_a_gross_fault(detector):
    noisy, odd = fit(TRAIN + noise(400, 0)), related(1000, seed=2, shift=2.0)[0]
    assert set(list(noisy.view_contributions_)[:3]) == {"view1", "view2", "view3"}
    assert sum(list(noisy.view_contributions_.values())[3:]) < 0.1
    assert auroc(noisy, NEW + noise(1000, 1), odd + noise(1000, 2)) > auroc(detector, NEW, odd) - 0.03
    faulty = NEW + noise(1000, 1)
    faulty[3][:, 7] += 20
    explanation = noisy.explain(faulty)
    assert (explanation.p_values <= 0.05).all()
    assert np.mean(explanation.top_features[:, 0] == "view4[7]") > 0.99


def test_words_are_compared_by_direction_and_their_size_is_watched():
    detector, normal = fit([sparse.csr_array(words(300))]), words(500, seed=1)
    assert detector.geometries_ == {"view1": ["unit", "size"]}
    assert auroc(detector, [normal], [words(500, topic=1)]) > 0.97
    assert 0.02 < flagged(detector, [normal]) < 0.08
    assert flagged(detector, [normal * 100]) == flagged(detector, [normal * 0]) == 1


def test_measurements_among_many_categories_are_not_lost():
    def table(n, seed, pressure=1000):
        rng = np.random.default_rng(seed)
        return np.c_[np.eye(60)[rng.integers(59, size=n)], rng.normal(pressure, 1, n)]

    detector = fit(table(600, 0))
    assert flagged(detector, table(300, 1)) < 0.1
    assert flagged(detector, table(300, 1, pressure=1008)) == 1


def test_a_hole_between_modes_is_anomalous():
    rng = np.random.default_rng(0)
    angle = rng.uniform(0, 2 * np.pi, 600)
    detector = fit(np.c_[np.cos(angle), np.sin(angle)] + 0.03 * rng.normal(size=(600, 2)))
    assert flagged(detector, rng.uniform(-0.4, 0.4, (100, 2))) == 1


@pytest.mark.parametrize("n", [400, 4000])
def test_a_glitch_in_training_does_not_blind_its_column(n):
    train, faulty = related(n)[0], [view.copy() for view in NEW]
    train[0][5::200, 0] = -99999
    faulty[0][:, 0] += 8 * TRAIN[0][:, 0].std()
    assert flagged(fit(train), faulty) > 0.99


def test_a_change_in_a_constant_column_is_flagged():
    detector = fit([np.c_[TRAIN[0], np.full(400, 2.5)], np.zeros((400, 1))])
    assert flagged(detector, [np.c_[NEW[0], np.full(1000, 2.5)], np.zeros((1000, 1))]) < 0.08
    assert flagged(detector, [np.c_[NEW[0], np.full(1000, 2.6)], np.zeros((1000, 1))]) == 1
    assert flagged(detector, [np.c_[NEW[0], np.full(1000, 2.5)], np.ones((1000, 1))]) == 1


@pytest.mark.parametrize(("n", "widths"), [(20, (300, 5)), (60, (6, 5, 4))])
def test_false_alarms_with_few_rows(n, widths):
    new = related(200, widths, seed=100)[0]
    assert 0.02 < np.mean([flagged(fit(related(n, widths, seed)[0]), new) for seed in range(25)]) < 0.075


def test_false_alarms_with_missing_views_and_empty_cells(detector):
    rng = np.random.default_rng(0)
    absent = rng.random((1000, 3)) < 0.3
    absent[absent.all(1), 0] = False
    gapped = [np.where(absent[:, [v]], np.nan, view) for v, view in enumerate(NEW)]
    assert flagged(detector, gapped) < 0.08
    np.testing.assert_array_equal(np.isnan(detector.explain(gapped).view_scores), absent)
    assert flagged(detector, [np.where(rng.random(view.shape) < 0.1, np.nan, view) for view in NEW]) < 0.08


@pytest.mark.parametrize(("rows", "width", "share"), [(400, 100, 0.5), (400, 100, 0.1), (150, 40, 0.4)])
def test_gaps_in_a_wide_table_neither_flood_nor_hide_a_wrong_number(rows, width, share):
    rng = np.random.default_rng(0)
    table = np.tanh(rng.normal(size=(rows + 1000, 8)) @ rng.normal(size=(8, width)) / 3)
    table += rng.normal(0, 0.2, table.shape)
    table[:, 1:][rng.random((len(table), width - 1)) < share] = np.nan
    detector, new = fit(table[:rows]), table[rows:]
    assert flagged(detector, new) < 0.085
    assert flagged(detector, new - 2 * np.sign(new[:, :1]) * np.eye(width)[0]) > 0.6


def test_false_alarms_on_rows_in_time_order():
    rates = []
    for seed in range(5):
        log = signal.lfilter([1], [1, -0.9], np.random.default_rng(seed).normal(size=(1600, 8)), axis=0)
        rates.append(flagged(fit(log[100:500]), log[500:]))
    assert np.mean(rates) < 0.08


def test_a_file_sorted_by_kind_does_not_raise_the_threshold():
    rng = np.random.default_rng(0)
    centres = 4 * rng.normal(size=(12, 8))
    train, new = (np.repeat(centres, size, axis=0) + rng.normal(size=(12 * size, 8)) for size in (50, 150))
    assert 0.02 < flagged(fit(train), new) < 0.07


def test_groups_keep_near_copies_from_vouching_for_each_other():
    rng = np.random.default_rng(0)
    groups = rng.permutation(np.arange(400) % 80)
    train = rng.normal(size=(80, 12))[groups] + 0.05 * rng.normal(size=(400, 12))
    new = rng.normal(size=(500, 12))
    assert flagged(mv.Detector().fit(train, groups=groups), new) < 0.1 < 0.5 < flagged(fit(train), new)


def test_training_rows_are_scored_as_if_they_were_new():
    train = [view.copy() for view in TRAIN]
    train[2][17] += 15
    detector = fit(train)
    assert flagged(detector, train) == pytest.approx(0.05, abs=0.005)
    assert detector.anomaly_score(train).argmax() == 17


def test_rows_that_often_repeat_are_normal():
    rng = np.random.default_rng(0)
    train, new = rng.integers(2, size=(2, 500, 4))
    detector = fit(train)
    assert flagged(detector, new) <= 0.08
    assert flagged(detector, new + np.array([0, 0, 0, 3])) == 1


def test_the_model_does_not_grow_with_the_rows(tmp_path):
    sizes = []
    for n in (25_000, 75_000):  # Both beyond the sample that a detector keeps to be fitted on again.
        detector = fit(related(n)[0], n_landmarks=200)
        mv.save(detector, tmp_path / "model.mv")
        sizes.append((tmp_path / "model.mv").stat().st_size)
        assert 0.03 < flagged(detector, NEW) < 0.07
    assert sizes[1] < 1.02 * sizes[0]


def test_predict_p_values_and_decision_function_agree_at_the_rate():
    detector = fit([view[:19] for view in TRAIN])
    at_rate = detector.p_values(NEW) == 0.05
    assert at_rate.any()
    np.testing.assert_array_equal(detector.predict(NEW) == -1, at_rate)
    np.testing.assert_array_equal(detector.decision_function(NEW) < 0, at_rate)


def test_too_few_rows_warn_and_flag_nothing():
    with pytest.warns(TooFewRowsWarning, match="at least 19"):
        detector = fit([view[:18] for view in TRAIN])
    assert flagged(detector, [view + 100 for view in NEW]) == 0


def test_false_discoveries_are_bounded(detector):
    batch = [view.copy() for view in NEW]
    batch[0][:100] += 10
    found = detector.discoveries(batch, 0.1)
    assert found[:100].all()
    assert found[100:].sum() < 0.2 * found.sum()
    assert not detector.discoveries(NEW, 0.1).any()


def test_calibrate_resets_the_threshold():
    detector = fit(TRAIN, calibration=None)
    with pytest.raises(mv.InputError, match="calibration=None"):
        detector.predict(NEW)
    detector.calibrate(related(1000, seed=3, shift=1.5)[0])
    assert 0.03 < flagged(detector, related(1000, seed=4, shift=1.5)[0]) < 0.07


def test_a_failed_fit_leaves_the_earlier_one():
    detector = fit(TRAIN)
    before = detector.anomaly_score(NEW)
    with pytest.raises(mv.InputError, match="two groups"):
        detector.fit(TRAIN[:2], groups=np.zeros(400))
    np.testing.assert_array_equal(detector.anomaly_score(NEW), before)


def test_it_needs_no_pytorch():
    program = "import sys, numpy, manyview; manyview.Detector().fit(numpy.eye(30)); sys.exit('torch' in sys.modules)"
    subprocess.run([sys.executable, "-c", program], check=True)


def test_false_alarms_on_the_tennessee_eastman_plant(data_dir):
    train, normal, faulty = (np.loadtxt(data_dir / f"sensors/tep/{name}.dat") for name in ("d00", "d00_te", "d01_te"))
    detector = fit(train.T)
    assert flagged(detector, normal) <= 0.12
    assert flagged(detector, faulty[160:]) > 0.95

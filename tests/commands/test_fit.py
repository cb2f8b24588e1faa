import numpy as np
import pytest
from command_line import PUMP_VIEWS, fit_pump, pump, refusal, run, write_csv

import manyview as mv
from manyview.classify import METRICS
from manyview.core.records import Samples
from manyview.detect.deep import METHODS
from manyview.model.estimators import build_estimator
from manyview.model.evaluation import held_out_rows


def test_fit_says_what_it_understood_on_standard_error(new, tmp_path):
    ran = run("fit", new, "--label", "state", "--normal", "ok", *PUMP_VIEWS, "-o", tmp_path / "m.mv")
    assert ran.out == ""
    for expected in ("190 of 200", "shaking", "'flow', 'pressure'", "5% false alarms"):
        assert expected in ran.err


def test_several_labels_need_normal(new, tmp_path):
    assert "'leak', 'ok'" in refusal("fit", new, "--label", "state", "-o", tmp_path / "m.mv")
    assert "'leak', 'ok'" in refusal("fit", new, "--label", "state", "--normal", "fine", "-o", tmp_path / "m.mv")


def test_settings_reach_the_method_and_its_estimator(tmp_path):
    settings = ["--set", "rank=3", "--set", "epochs=1", "--set", "hidden=8", "--set", "learning-rate=1e-2"]
    detector = mv.load(fit_pump(tmp_path, "--method", "tf", *settings, "--seed", 7)).estimator
    assert (detector.method.rank, detector.epochs, detector.hidden, detector.learning_rate) == (3, 1, (8,), 0.01)
    assert detector.random_state == 7


@pytest.mark.parametrize(("task", "methods", "slot"), [("detect", METHODS, "method"), ("classify", METRICS, "metric")])
def test_every_registered_method_can_be_named(task, methods, slot):
    for name, cls in methods.items():
        assert type(getattr(build_estimator(task, name, {}), slot)) is cls


def test_one_seed_gives_one_file(model, tmp_path):
    assert fit_pump(tmp_path).read_bytes() == model.read_bytes()


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        (["--method", "sprt"], "did you mean 'sprd'"),
        (["--method", "dae", "--set", "epoch=3"], "did you mean 'epochs'"),
        (["--method", "dae", "--set", "epochs=2.5"], "epochs cannot be 2.5"),
        (["--method", "dae", "--set", "hidden=a,b"], "hidden cannot be"),
        (["--set", "scaling"], "NAME=VALUE"),
        (["--false-alarm-rate", "5"], "between 0 and 1"),
        (["--false-alarm-rate", "few"], "few"),
        (["--holdout", "30"], "between 0 and 1"),
        (["--seed", "-1"], "--seed"),
        (["--task", "classify"], "--label"),
        (["--backbone", "resnet18"], "--backbone does not apply to tables"),
        (["--colour"], "--colour"),
    ],
)
def test_mistakes_get_one_sentence_and_no_file(new, tmp_path, arguments, expected):
    assert expected in refusal("fit", new, *PUMP_VIEWS, "-o", tmp_path / "m.mv", *arguments)
    assert list(tmp_path.iterdir()) == [new]


def test_holdout_evaluates_only_unseen_rows(tmp_path):
    data = write_csv(tmp_path / "all.csv", pump(440, faulty=range(400, 440)))
    ran = run("fit", data, "--label", "state", "--normal", "ok", *PUMP_VIEWS, "--holdout", 0.3, "-o", tmp_path / "m.mv")
    assert "of 120 normal rows" in ran.out
    assert "100.0% of 40 anomalous rows" in ran.out
    assert run("evaluate", tmp_path / "m.mv", data, "--json").json["training_rows"] == 280


def test_holdout_without_labels_gives_the_false_alarms(model, tmp_path):
    ran = run(
        "fit", model.with_name("train.csv"), *PUMP_VIEWS, "--ignore", "state", "--holdout", 0.5, "-o", tmp_path / "m.mv"
    )
    assert "of 150 normal rows" in ran.out
    assert "AUROC" not in ran.out


def test_holdout_keeps_groups_whole_and_every_class_on_both_sides():
    rows, groups = np.ones(200, bool), np.arange(200) % 10
    held = held_out_rows(Samples(ids=np.arange(200), groups=groups), rows, 0.3, seed=0)
    assert held.sum() == 60
    assert not set(groups[held]) & set(groups[~held])
    labels = np.repeat(["a", "b", "rare"], [100, 98, 2])
    held = held_out_rows(Samples(ids=np.arange(200), labels=labels), rows, 0.3, seed=0, by_class=True)
    assert set(labels[held]) == set(labels[~held]) == {"a", "b", "rare"}


def test_inspect_describes_data_and_models(model, new):
    data = run("inspect", new, "--label", "state", *PUMP_VIEWS).out
    assert "leak (10), ok (190)" in data
    assert "water" in data
    assert "300 samples labelled 'ok'" in run("inspect", model).out


def test_an_estimator_saved_from_python_can_be_inspected_and_reads_files(tmp_path):
    X = np.random.default_rng(0).normal(size=(200, 3))
    mv.save(detector := mv.Detector(random_state=0).fit({"all": X}), tmp_path / "bare.mv")
    np.save(tmp_path / "new.npy", X + 1)
    assert "View all" in run("inspect", tmp_path / "bare.mv").out
    scores = [float(row["anomaly_score"]) for row in run("score", tmp_path / "bare.mv", tmp_path / "new.npy").rows]
    np.testing.assert_allclose(scores, detector.anomaly_score([X + 1]), atol=1e-6)

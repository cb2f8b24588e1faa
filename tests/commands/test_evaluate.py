import numpy as np
import polars as pl
import pytest
from command_line import PUMP_VIEWS, fit_pump, pump, refusal, run, with_times, write_csv
from sklearn.metrics import roc_auc_score

import manyview as mv
from manyview.core.calibration import Calibrator
from manyview.core.fingerprints import row_fingerprints
from manyview.core.metrics import detection_metrics
from manyview.core.recalibration import check_recalibration
from manyview.model.evaluation import evaluate
from manyview.model.fingerprints import MOST_KEPT, TrainingRows


def test_ranking_metrics_take_normal_as_the_positive_class():
    scores, is_anomaly = np.r_[np.arange(20.0), 17.5, 18.5, 30, 31], np.arange(24) >= 20
    # 95% of the normal rows pass up to 18, and the two anomalies below 19 each cost the rows after them.
    assert detection_metrics(is_anomaly, scores) == pytest.approx(
        {"auroc": 1 - 3 / 80, "aupr": (18 + 19 / 20 + 20 / 22) / 20, "tnr95": 3 / 4}
    )
    assert detection_metrics(is_anomaly, np.zeros(24)) == pytest.approx({"auroc": 0.5, "aupr": 20 / 24, "tnr95": 0})
    with pytest.raises(mv.InputError, match="both"):
        detection_metrics(np.zeros(3, bool), np.arange(3))


def test_the_figures_are_those_of_the_scores(model, tmp_path):
    columns = pump(200, seed=1, faulty=range(20))
    columns["state"][-10:] = "odd"
    data = write_csv(tmp_path / "new.csv", columns)
    rows, found = run("score", model, data).rows, run("evaluate", model, data, "--json").json
    flagged, truth = np.array([row["is_anomaly"] == "1" for row in rows]), columns["state"] != "ok"
    assert found["auroc"] == pytest.approx(roc_auc_score(truth, [float(row["anomaly_score"]) for row in rows]))
    assert (found["false_alarm_rate"], found["detection_rate"]) == (flagged[~truth].mean(), flagged[truth].mean())
    assert found["flagged_by_label"]["leak"] == {"rows": 20, "share": 1.0}
    assert found["training_rows"] == 0
    text = run("evaluate", model, data).out
    assert all(name in text for name in ("AUROC", "AUPR", "TNR at 95% TPR", "False alarms", "Detected"))


def test_training_rows_are_recognised_in_any_order(model, tmp_path):
    old, fresh = pump(300), pump(60, seed=1, faulty=range(10))
    mixed = {name: [*old[name][:40][::-1], *fresh[name]] for name in old}
    assert "trained on 40 of these 100 rows" in run("evaluate", model, write_csv(tmp_path / "m.csv", mixed)).err


def test_the_fingerprints_of_large_data_are_bounded_and_estimate_the_overlap():
    prints = row_fingerprints(mv.Views([np.arange(300_000.0)[:, None]]))
    known = TrainingRows(prints[:200_000])
    assert len(known.kept) == MOST_KEPT
    assert known.count_among(prints[150_000:]) == pytest.approx(50_000, rel=0.1)
    assert known.count_among(prints[200_000:]) == 0


def test_labels_may_have_other_names_or_be_absent(model, tmp_path):
    columns = pump(60, seed=1, faulty=range(10))
    states = columns.pop("state")
    assert "no labels" in refusal("evaluate", model, write_csv(tmp_path / "bare.csv", columns))
    other = write_csv(tmp_path / "other.csv", {**columns, "broken": (states != "ok").astype(int)})
    assert run("evaluate", model, other, "--label", "broken", "--normal", 0, "--json").json["auroc"] == 1
    ran = run("evaluate", model, other, "--label", "broken", "--json")
    assert ran.json["auroc"] is None
    assert "give --normal" in ran.err


def test_a_given_split_is_kept(tmp_path):
    rng, labels = np.random.default_rng(0), np.arange(200) % 2
    views = mv.Views({"a": rng.normal(size=(200, 3)) + 5 * labels[:, None], "b": rng.normal(size=(200, 2))})
    split = np.repeat(["train", "test"], [150, 50])
    mv.write(mv.Dataset(views=views, ids=np.arange(200), labels=labels, split=split), data := tmp_path / "split.npz")
    run("fit", data, "--normal", 0, "-o", tmp_path / "m.mv")
    found = run("evaluate", tmp_path / "m.mv", data, "--json").json
    assert (found["rows"], found["training_rows"]) == (50, 0)


def test_a_classifier_is_scored_and_evaluated(new, tmp_path):
    model = fit_pump(tmp_path, "--task", "classify", columns=pump(120, faulty=range(0, 120, 3)))
    rows = run("score", model, new).rows
    assert list(rows[0]) == ["id", "prediction", "probability", "p_value"]
    assert [row["prediction"] for row in rows[99:101]] == ["ok", "leak"]
    found = run("evaluate", model, new, "--json").json
    assert found["accuracy"] == found["balanced_accuracy"] == 1
    assert "classifier" in refusal("score", model, new, "--false-alarm-rate", 0.1)
    assert "classifier" in refusal("calibrate", model, new)


def test_calibrate_restores_the_rate_after_a_shift(model, tmp_path):
    def shifted(seed):
        columns = pump(500, seed, faulty=range(100))
        return write_csv(tmp_path / f"{seed}.csv", {**columns, "pressure": columns["pressure"] + 2})

    assert run("evaluate", model, shifted(1), "--json").json["false_alarm_rate"] > 0.3
    assert "400 normal rows" in run("calibrate", model, shifted(2), "-o", tmp_path / "m.mv", "--force").err
    assert 0.02 < run("evaluate", tmp_path / "m.mv", shifted(1), "--json").json["false_alarm_rate"] < 0.09
    run("calibrate", tmp_path / "m.mv", shifted(2), "--false-alarm-rate", 0.2)
    assert mv.load(tmp_path / "m.mv").estimator.false_alarm_rate == 0.2


def test_calibrate_refuses_the_training_rows(model, tmp_path):
    assert "trained on most" in refusal("calibrate", model, model.with_name("train.csv"), "-o", tmp_path / "m.mv")


def test_a_model_without_calibration_ranks_and_says_that_it_cannot_flag(new, tmp_path):
    run(
        "fit",
        new,
        "--label",
        "state",
        "--normal",
        "ok",
        *PUMP_VIEWS,
        "--set",
        "calibration=none",
        "-o",
        tmp_path / "m.mv",
    )
    assert "Nothing will be flagged" in run("score", tmp_path / "m.mv", new, "--report", tmp_path / "r.html").err


def test_calibrate_leaves_training_rows_out(tmp_path):
    rows = np.random.default_rng(0).normal(size=(400, 3))
    for name, part in (("train", rows[:100]), ("unseen", rows[100:]), ("all", rows)):
        np.savetxt(tmp_path / f"{name}.csv", part, delimiter=",", header="a,b,c")
    run("fit", tmp_path / "train.csv", "-o", tmp_path / "m.mv")
    for name in ("unseen", "all"):
        run("calibrate", tmp_path / "m.mv", tmp_path / f"{name}.csv", "-o", tmp_path / f"{name}.mv")
    assert mv.load(tmp_path / "all.mv").threshold == pytest.approx(mv.load(tmp_path / "unseen.mv").threshold)


def test_normal_may_be_one_label_any_collection_or_none(new):
    table = pl.read_csv(new)
    assert mv.fit(table.drop("state"), normal=None).normal == []
    model = mv.fit(table, label="state", normal={"ok"})
    assert model.normal == ["ok"]
    assert evaluate(model, table, "ok")["normal_rows"] == 190


def test_rows_that_all_stand_still_are_named_as_the_cause(tmp_path):
    model = fit_pump(tmp_path, "--only", "pressure>0")
    data = write_csv(tmp_path / "off.csv", pump(20, 1) | {"pressure": [-1] * 20})
    assert all("conditions of --only" in refusal(command, model, data) for command in ("evaluate", "calibrate"))


def test_one_group_is_held_out_in_stretches_and_a_scaling_may_be_none(tmp_path):
    options = ["--group", "site", "--holdout", 0.3, "--set", "scaling=none"]
    model = mv.load(fit_pump(tmp_path, *options, columns=pump(200) | {"site": ["north"] * 200}))
    assert (model.trained_on.count, model.estimator.scaling) == (140, "none")


def test_a_rate_that_replaced_a_budget_outlasts_an_update(tmp_path):
    model = fit_pump(tmp_path, "--false-events", "1/1000rows", columns=with_times(pump(300)))
    data = write_csv(tmp_path / "later.csv", with_times(pump(200, 1)))
    run("calibrate", model, data, "--false-alarm-rate", 0.1)
    run("update", model, "--accept", data)
    assert (mv.load(model).alarm.budget, mv.load(model).estimator.false_alarm_rate) == (None, 0.1)


def test_a_column_of_faults_that_is_empty_in_normal_rows(tmp_path):
    model = fit_pump(tmp_path, columns=pump(200) | {"state": [""] * 200})
    assert mv.load(model).trained_on.count == 200
    columns = pump(100, 1, faulty=range(10))
    data = write_csv(tmp_path / "some.csv", columns | {"state": np.where(columns["state"] == "ok", "", "leak")})
    assert "An empty cell is no label" in refusal("evaluate", model, data)
    assert "An empty cell is no label" in refusal("fit", data, "--label", "state", "--normal", "", "-o", model)
    assert "10 rows: 'leak'\n" in run("update", model, "--anomalies", data).err


def test_calibrate_gives_a_threshold_to_a_model_that_had_too_few_rows():
    for seed in range(20):
        old, new = (Calibrator(np.random.default_rng([seed, n]).exponential(size=n)) for n in (4, 200))
        check_recalibration(new, old, 0.05)
    with pytest.raises(mv.InputError, match="at least 19"):
        check_recalibration(old, old, 0.05)

"""Known faults, accepted rows, and what a model says that it would catch."""

import numpy as np
import pandas as pd
import pytest
from command_line import refusal, run
from faults.plant import flagged, pump
from sklearn.metrics import roc_auc_score

import manyview as mv
from manyview.model.sensitivity import sensitivity


def with_noise(n, seed, shift=(0, 0)):
    """The first two of twenty columns may be shifted."""
    X = np.random.default_rng(seed).normal(size=(n, 20))
    X[:, :2] += shift
    return X


def auroc(detector, normal, faulty):
    return roc_auc_score(np.r_[[0] * len(normal), [1] * len(faulty)], detector.anomaly_score(np.r_[normal, faulty]))


def test_known_faults_sharpen_the_score_and_keep_the_false_alarm_rate():
    train, new, faulty = with_noise(1500, 0), with_noise(3000, 1), with_noise(300, 2, (2.5, 0))
    plain = mv.Detector(random_state=0).fit(train)
    taught = mv.Detector(random_state=0).fit(train, anomalies=with_noise(10, 3, (2.5, 0)))
    assert (taught.predict(faulty) == -1).mean() > 0.25 + (plain.predict(faulty) == -1).mean()
    assert 0.03 < (taught.predict(new) == -1).mean() < 0.07
    other = with_noise(300, 4, (0, 6))
    assert auroc(taught, new, other) > auroc(plain, new, other) - 0.01
    assert (taught.predict(other) == -1).mean() > 0.8
    np.testing.assert_allclose(taught.anomaly_score(faulty[:1]), taught.anomaly_score(faulty)[:1])


def test_a_y_with_several_values_is_never_silent():
    X = with_noise(100, 0)
    with pytest.warns(UserWarning, match="anomalies="):
        mv.Detector().fit(X, np.arange(100) < 5)
    with pytest.raises(mv.InputError, match="one name for each"):
        mv.Detector().fit(X, anomalies=X[:3], anomaly_labels=["a"])


def faulty(kind, n, seed, start=None):
    table, (name, error) = (
        pump(n, seed, start=start),
        {"hot": ("bearing", 4), "leak": ("flow", -3), "new": ("room", 9)}[kind],
    )
    return table.assign(**{name: table[name] + error})


def resembled(model, table):
    return pd.Series(model.score(table).columns["resembles"]).mode()[0]


@pytest.mark.parametrize("start", [None, "2024-01-01"], ids=["table", "log"])
def test_results_name_the_known_fault_by_its_file_or_label(start, tmp_path):
    def saved(name, table):
        table.to_csv(tmp_path / name, index=False)
        return tmp_path / name

    train, model = saved("train.csv", pump(1000, 0, start=start)), tmp_path / "pump.mv"
    run("fit", train, "--anomalies", saved("hot.csv", faulty("hot", 30, 1, start)), "-o", model)
    more = saved("more.csv", faulty("leak", 30, 2, start).assign(cause="Leak"))
    run("update", model, "--anomalies", f"{more}:cause")
    assert "'Leak', 'hot'" in run("inspect", model).out
    model = mv.load(model)
    assert [resembled(model, faulty(kind, 60, 3, start)) for kind in ("hot", "leak", "new")] == ["hot", "Leak", ""]
    assert flagged(model, faulty("new", 60, 3, start)) > 0.95
    assert flagged(model, pump(1000, 4, start=start)) < 0.09


def test_a_labelled_file_gives_its_own_faults():
    table = pd.concat([pump(500, 0).assign(state="ok"), faulty("hot", 12, 1).assign(state="hot")])
    model = mv.fit(table, label="state", normal="ok", anomalies=table)
    assert (model.estimator.known_faults_.labels, model.estimator.known_faults_.count) == (["hot"], 12)
    with pytest.raises(mv.InputError, match="No row of `anomalies`"):
        mv.fit(table, label="state", normal="ok", anomalies=table[:50])


@pytest.mark.parametrize("start", [None, "2024-01-01"], ids=["table", "log"])
def test_an_accepted_regime_passes_and_earlier_faults_are_still_caught(start, tmp_path):
    def running(n, seed, load):
        return pump(n, seed, load, start).assign(mode="boost" if load > 90 else "eco")

    mv.save(mv.fit(running(2000, 0, 50)), model := tmp_path / "pump.mv")
    running(count := 60 if start else 400, 1, 110).to_csv(hour := tmp_path / "hour.csv", index=False)
    assert "manyview update MODEL --accept FILE" in run("score", model, hour).err
    before = model.read_bytes()
    assert (
        f"Accepted {count} rows: {count} of them were flagged"
        in run("update", model, "--accept", hour, "-o", tmp_path / "new.mv").err
    )
    assert model.read_bytes() == before
    updated = mv.load(tmp_path / "new.mv")
    assert updated.trained_on.count == 2000 + count
    assert flagged(updated, running(500, 2, 50)) < 0.09
    assert flagged(updated, running(200, 3, 110)) < 0.12
    for load in (50, 110):
        rows = running(200, 4, load)
        assert flagged(updated, rows.assign(bearing=rows.bearing + 4)) > 0.9


def test_a_record_with_text_is_updated_without_keeping_the_text(tmp_path):
    def listings(n, seed, kinds):
        rng = np.random.default_rng(seed)
        words = {
            "shoes": "leather boots with laces",
            "rings": "silver ring with a stone",
            "lamps": "brass desk lamp shade",
        }
        chosen = rng.choice(kinds, n)
        titles = [f"{rng.choice(['Fine', 'Plain', 'Old'])} {words[kind]} model {rng.integers(9999)}" for kind in chosen]
        return pd.DataFrame({"title": titles, "category": chosen, "price": rng.normal(40, 5, n)})

    model, lamps = mv.fit(listings(300, 0, ["shoes", "rings"])), listings(100, 2, ["lamps"])
    mv.save(model, tmp_path / "shop.mv")
    assert b"leather" not in (tmp_path / "shop.mv").read_bytes()
    updated = mv.update(mv.load(tmp_path / "shop.mv"), accept=listings(100, 1, ["lamps"]))
    assert flagged(model, lamps) == 1 and flagged(updated, lamps) < 0.2
    assert flagged(updated, lamps.assign(category="rings")) > 0.9


def test_a_large_models_sample_is_bounded_and_keeps_every_category(monkeypatch):
    monkeypatch.setattr("manyview.detect.kept._MOST_ROWS", 1000)
    table = pump(4000, 0).assign(mode=np.where(np.arange(4000) % 1001 == 1, "rare", "usual"))
    kept = mv.fit(table).kept.records()
    assert len(kept) < 1020 and (kept.columns["mode"] == "rare").sum() == 4


def test_update_refuses_what_it_cannot_do(tmp_path):
    pump(100, 0).to_csv(rows := tmp_path / "rows.csv", index=False)
    mv.save(mv.Detector().fit(pump(100, 1)), bare := tmp_path / "bare.mv")
    assert "cannot be updated" in refusal("update", bare, "--accept", rows)


@pytest.mark.parametrize("start", [None, "2024-01-01"], ids=["table", "log"])
def test_the_errors_that_inspect_states_are_caught_nine_times_in_ten(start, tmp_path):
    model = mv.fit(pump(2000, 0, start=start), context="room")
    errors, new = sensitivity(model).errors, pump(600, 1, start=start)
    assert errors["room"] == np.inf
    for name in ("flow", "bearing"):
        caught = [flagged(model, new.assign(**{name: new[name] + times * errors[name]})) for times in (0.25, 1.3)]
        assert caught[0] < 0.75 and caught[1] > 0.88
    mv.save(model, tmp_path / "pump.mv")
    shown = run("inspect", tmp_path / "pump.mv").out
    assert f"{errors['bearing']:.2g}, where" in shown and shown.splitlines()[-1].split() == ["Blind", "to", "'room'"]


@pytest.mark.parametrize("start", [None, "2024-03-01"], ids=["table", "log"])
def test_the_latest_word_on_a_row_holds(start):
    rows = pump(600, 0, start=start).assign(mode=np.resize(["a", "b", "b"], 600))
    rows.loc[300:311, "bearing"] += 2.5
    hot = rows.loc[300:311]
    taught = mv.fit(rows, anomalies=hot)
    assert (taught.trained_on.count, taught.kept_faults.count) == (588, 12)
    assert mv.update(mv.fit(rows), anomalies=hot).trained_on.count == 588
    assert (mv.update(taught, anomalies=hot).kept_faults.records().labels != "").sum() == 12
    forgiven = mv.update(taught, accept=rows)
    assert (forgiven.trained_on.count, forgiven.kept.count, forgiven.kept_faults) == (600, 600, None)
    with pytest.raises(mv.InputError, match="Most of the normal rows"):
        mv.update(taught, anomalies=rows)


@pytest.mark.parametrize("labels", [("OK", "hot"), (0, 1)])
def test_normal_rows_in_a_labelled_file_are_no_faults_to_a_model_without_labels(labels, tmp_path):
    repairs = pump(60, 1).assign(cause=np.repeat(labels, [50, 10]))
    repairs.loc[50:, "bearing"] += 3
    repairs.to_csv(tmp_path / "repairs.csv", index=False)
    faults = mv.fit(pump(300, 0), anomalies=f"{tmp_path / 'repairs.csv'}:cause").kept_faults.records().labels
    assert faults.tolist() == [""] * 50 + [str(labels[1])] * 10


def test_a_regime_that_is_accepted_for_one_group_does_not_raise_the_threshold():
    model = mv.fit(pump(900, 0).assign(line=np.repeat(list("ABCDEF"), 150)), group="line")
    updated = mv.update(model, accept=pump(300, 1, load=110).assign(line="A"))
    new = pump(200, 2)
    assert flagged(updated, pump(200, 3, load=110)) < 0.15
    assert flagged(updated, new.assign(bearing=new.bearing + 3)) > 0.9


def test_known_faults_may_be_a_file_per_view(tmp_path):
    hot = pump(10, 1).assign(bearing=lambda rows: rows.bearing + 3)
    for name, rows in {"normal": pump(300, 0), "hot": hot}.items():
        rows[["speed", "flow"]].to_csv(tmp_path / f"{name}_drive.csv", index_label="id")
        rows[["bearing", "room"]].to_csv(tmp_path / f"{name}_heat.csv", index_label="id")
    model = mv.fit(sorted(tmp_path.glob("normal*")), anomalies=sorted(tmp_path.glob("hot*")))
    assert model.kept_faults.count == 10


@pytest.mark.parametrize("count", [1, 20, 60])
def test_a_few_accepted_rows_and_their_like_are_no_longer_flagged(count, tmp_path):
    def kind(n, seed, fault=0):
        rng = np.random.default_rng(seed)
        load = rng.normal(110 if seed else 50, 5, n)
        return pd.DataFrame({"speed": 20 * load + rng.normal(0, 3, n), "flow": load / 2 + rng.normal(fault, 0.5, n)})

    first, still_flagged, caught = mv.fit(kind(2000, 0)), [], []
    for seed in range(10, 15):
        mv.save(mv.update(first, accept=(accepted := kind(count, seed))), tmp_path / "m.mv")
        model = mv.load(tmp_path / "m.mv")
        assert not model.score(accepted).columns["is_anomaly"].any()
        caught.append(model.score(kind(200, 3, fault=5)).columns["is_anomaly"].mean())
        still_flagged.append(model.score(kind(500, 2)).columns["is_anomaly"].mean())
    assert np.mean(caught) > 0.9
    assert count == 1 or np.mean(still_flagged) < 0.2


def test_accepting_false_alarms_round_after_round_does_no_harm():
    model, new = mv.fit(pump(1000, 0)), pump(1000, 99)
    small_fault = new.assign(bearing=new.bearing + 1.8)
    before = flagged(model, new), flagged(model, small_fault)
    for seed in range(1, 7):
        batch = pump(1500, seed)
        alarms = batch[model.score(batch).columns["is_anomaly"] == 1]
        model = mv.update(model, accept=alarms)
        assert flagged(model, alarms) == 0
    assert flagged(model, new) > before[0] / 2
    assert flagged(model, small_fault) > before[1] - 0.05 > 0.8


@pytest.mark.parametrize("count", [3, 10])
def test_rows_like_a_few_accepted_ones_pass_and_other_faults_do_not(count):
    model = mv.update(mv.fit(pump(2000, 0)), accept=pump(count, 10, load=110))
    new = pump(300, 2)
    assert flagged(model, pump(300, 3, load=110)) < 0.35
    assert flagged(model, pump(300, 3, load=170)) == 1
    assert flagged(model, new.assign(flow=new.flow + 3)) > 0.95


def test_a_rare_mode_gets_about_its_share_of_false_alarms():
    rates = []
    for seed in range(3):
        model = mv.fit(pd.concat([pump(2000, seed), pump(80, 7 + seed, load=110)]).sample(frac=1, random_state=0))
        boost = pump(400, 5, load=110)
        rates.append(flagged(model, boost))
        assert flagged(model, boost.assign(bearing=boost.bearing + 4)) > 0.95
    assert np.mean(rates) < 0.12

"""Finding the odd rows of data that has no clean part, and fitting on data that is not quite clean."""

import numpy as np
import pandas as pd
import pytest
from command_line import read_csv, refusal, run
from faults.plant import flagged, pump
from PIL import Image
from record_samples import hum, save_sound

import manyview as mv

CLEAN = {
    "normal": lambda rng, size: rng.normal(size=size),
    "t3": lambda rng, size: rng.standard_t(3, size),
    "lognormal": lambda rng, size: rng.lognormal(size=size),
    "counts": lambda rng, size: rng.poisson(1, size) * 1.0,
    "rare flags": lambda rng, size: np.where(np.arange(size[1]) % 2, rng.random(size) < 0.04, rng.normal(size=size)),
    "two modes": lambda rng, size: rng.normal(size=size) + 6 * (rng.random((size[0], 1)) < 0.3),
}


@pytest.mark.parametrize("kind", CLEAN)
@pytest.mark.parametrize("width", [2, 12])
def test_clean_data_gives_next_to_no_flags(kind, width):
    X = CLEAN[kind](np.random.default_rng(7), (1000, width))
    assert (mv.Detector(random_state=0).fit_predict(X) == -1).mean() < 0.01


@pytest.mark.parametrize("seed", range(5))
def test_a_clump_that_breaks_a_relation_is_flagged_where_every_row_has_a_gap(seed):
    rng = np.random.default_rng(seed)
    X, bad = rng.normal(size=(1000, 6)), rng.permutation(1000) < 200
    X[:, 1] = X[:, 0] + 0.02 * X[:, 1] + 1.2 * bad
    X[np.arange(1000), 4 + np.arange(1000) % 2] = np.nan
    found = mv.Detector(random_state=0).fit_predict(X) == -1
    assert found[bad].mean() >= 0.9 and found[~bad].mean() < 0.005


@pytest.mark.parametrize("share", [0.005, 0.1])
@pytest.mark.parametrize("kind", ["scattered", "clump", "one column"])
def test_gross_faults_are_flagged_however_many_and_alike(kind, share):
    rng = np.random.default_rng(8)
    X, bad = rng.normal(size=(1000, 8)), rng.permutation(1000) < 1000 * share
    if kind == "scattered":
        X[bad, rng.integers(8, size=bad.sum())] = rng.choice([-1, 1], bad.sum()) * rng.uniform(9, 30, bad.sum())
    else:
        X[bad] = 7 + 0.2 * X[bad] if kind == "clump" else X[bad] + 12 * np.eye(8)[0]
    detector = mv.Detector(random_state=0)
    found = detector.fit_predict(X) == -1
    assert found[bad].mean() >= 0.9 and found[~bad].mean() < 0.005
    assert (detector.predict(X[bad]) == -1).all()
    assert 0.02 < (detector.predict(rng.normal(size=(1000, 8))) == -1).mean() < 0.09


@pytest.mark.parametrize("rows", [5, 100])
def test_a_fault_that_breaks_only_a_relation_is_flagged(rows):
    table = pump(1000, 0)
    table.loc[: rows - 1, "bearing"] += 4.5
    found = mv.scan(table).columns["is_anomaly"]
    assert found[:rows].mean() >= 0.9 and found[rows:].mean() < 0.005


def test_the_command_ranks_flags_explains_and_reports(tmp_path):
    table = pump(600, 0).assign(shift=np.resize(["day", "night"], 600))
    table.loc[100:117, "bearing"] += 25
    table.to_csv(data := tmp_path / "pump.csv", index=False)
    said = run("scan", data, "-o", tmp_path / "odd.csv", "--report", tmp_path / "odd.html").err
    rows = [row for row in read_csv(tmp_path / "odd.csv") if row["is_anomaly"] == "1"]
    assert [int(row["id"]) for row in rows] == list(range(101, 119))
    assert all(row["reason"].startswith("bearing is") for row in rows)
    assert "Flagged 18 of 600" in said and "bearing" in (tmp_path / "odd.html").read_text()
    assert sorted(path.name for path in tmp_path.iterdir()) == ["odd.csv", "odd.html", "pump.csv"]
    assert 0.06 < mv.scan(table, false_alarm_rate=0.05).columns["is_anomaly"].mean() < 0.09
    table[:100].to_csv(data, index=False)
    assert "No row stands apart" in run("scan", data).err
    table[:9].to_csv(data, index=False)
    assert "at least 20 rows" in refusal("scan", data)


@pytest.mark.parametrize("rows", [30, 200])
def test_a_logs_fault_is_an_event_and_a_clean_log_has_none(rows):
    log = pump(2000, 0, start="2024-01-01")
    assert mv.scan(log).columns["is_anomaly"].mean() < 0.01
    bad = (log.index >= 900) & (log.index < 900 + rows)
    log.loc[bad, "bearing"] += 5
    results = mv.scan(log)
    found = results.to_frame().is_anomaly == 1
    assert found[bad].mean() >= 0.9 and found[~bad].mean() < 0.02
    assert "bearing" in results.events().reason[0]


def test_a_folder_of_images_is_scanned(tmp_path):
    rng = np.random.default_rng(0)
    for i in range(60):
        pixels = 100 + 60 * np.sin(np.arange(24) / 2 + rng.normal(0, 0.2)) + rng.normal(0, 4, (24, 24))
        Image.fromarray((pixels.T if i in (0, 31) else pixels).astype("u1")).save(tmp_path / f"{i:02}.png")
    results = mv.scan(tmp_path).to_frame()
    assert results.id[results.is_anomaly == 1].tolist() == ["00.png", "31.png"]


@pytest.mark.parametrize("start", [None, "2024-01-01"], ids=["table", "log"])
def test_fit_sets_gross_faults_aside_and_lists_them(start, tmp_path):
    table = pump(1000, 0, start=start)
    table.loc[50::50, "bearing"] += 60
    table.to_csv(tmp_path / "train.csv", index=False)
    said = run("fit", tmp_path / "train.csv", "-o", tmp_path / "pump.mv").err
    assert "Set aside 19 rows as gross faults: 51 (bearing is " in said
    model, new = mv.load(tmp_path / "pump.mv"), pump(500, 1, start=start and "2024-02-01")
    assert flagged(model, new) < 0.09
    assert min(flagged(model, new.assign(bearing=new.bearing + error)) for error in (4, 60)) > 0.95


@pytest.mark.parametrize("rows", [np.arange(300, 320), np.arange(7, 3000, 200)], ids=["a stop", "a rare mode"])
def test_a_way_of_running_is_no_gross_fault(rows):
    table = pump(3000, 0)
    table.loc[rows] = pump(len(rows), 1, load=200).to_numpy()
    assert mv.fit(table).trained_on.count == 3000


def test_a_detector_sets_gross_faults_aside_too():
    X, new = pump(400, 0).to_numpy().copy(), pump(100, 1).to_numpy() + np.array([0, 0, 200, 0])
    X[::100, 2] += 200
    detector = mv.Detector(random_state=0).fit(X)
    assert detector.set_aside_.tolist() == [0, 100, 200, 300] and (detector.predict(new) == -1).all()
    assert not len(detector.fit_vetted(X).set_aside_)


@pytest.mark.parametrize("rows", [30, 60, 100, 200])
def test_small_clean_files_give_next_to_no_flags(rows):
    found = [mv.Detector(random_state=0).fit_predict(pump(rows, seed).iloc[:, :3]) == -1 for seed in range(10)]
    assert np.mean(found) < 0.01


def test_heavy_tails_are_no_gross_faults():
    table = pd.DataFrame(np.random.default_rng(0).lognormal(0, 1.5, (2000, 10))).add_prefix("x")
    assert mv.fit(table).trained_on.count >= 1995


@pytest.mark.parametrize("rows", [60, 400])
def test_a_matrix_gets_the_care_that_a_table_does(rows, tmp_path):
    train, new = pump(rows, 0).to_numpy().copy(), pump(50, 1)
    train[[7, 30], 2] += 200
    train[::9, 1] = -999
    np.save(tmp_path / "pump.npy", train)
    said = run("fit", tmp_path / "pump.npy", "-o", tmp_path / "pump.mv").err
    assert "Set aside 2 rows" in said and "-999 is read as an empty cell" in said
    for faulty in (new.assign(bearing=new.bearing + 200), new.assign(flow=new.flow - 10)):
        np.save(tmp_path / "new.npy", faulty.to_numpy())
        assert flagged(mv.load(tmp_path / "pump.mv"), tmp_path / "new.npy") > 0.95
    assert ("\n  pump[2]" in run("inspect", tmp_path / "pump.mv").out) == (rows > 80)


@pytest.mark.parametrize("form", ["clips", "one long recording"])
def test_sound_is_scanned(form, tmp_path):
    rng = np.random.default_rng(0)
    clips = [hum(rng, 0.25, 900 if row in (30, 31) else 300) for row in range(60)]
    for row, clip in enumerate(clips if form == "clips" else [np.concatenate(clips)]):
        save_sound(tmp_path / f"{row}.wav", clip)
    results = mv.scan(tmp_path, **({} if form == "clips" else {"segment": 0.25})).to_frame()
    assert results.is_anomaly[[30, 31]].all()
    assert set(results.anomaly_score.nlargest(2).index) == {30, 31}


def spoiled(rng, share):
    """A pump's table in which this share of the rows has one kind of gross fault."""
    table, bad = pump(600, int(rng.integers(1000))), rng.permutation(600) < 600 * share
    values, column = table.to_numpy().copy(), rng.integers(table.shape[1])
    spread, kind = values.std(0), rng.choice(["unit", "offset", "stuck", "scattered", "noise"])
    if kind == "scattered":
        columns = rng.integers(table.shape[1], size=bad.sum())
        values[bad, columns] += spread[columns] * rng.uniform(15, 50, bad.sum())
    elif kind == "noise":
        values[bad] += 100 * spread * rng.normal(size=values[bad].shape)
    else:
        own, far = values[bad, column], 20 * spread[column]
        values[bad, column] = {"unit": own * 1000, "offset": own + far, "stuck": own.mean() + far}[kind]
    return pd.DataFrame(values, columns=table.columns), bad


@pytest.mark.parametrize("seed", range(16))
def test_up_to_two_rows_in_five_that_are_grossly_wrong_are_flagged(seed):
    table, bad = spoiled(np.random.default_rng(seed), [0.05, 0.2, 0.3, 0.4][seed % 4])
    results = mv.scan(table).to_frame()
    found = results.is_anomaly == 1
    assert found[bad].mean() > 0.95 and found[~bad].mean() < 0.02
    assert (results.reason[found] != "").all()


def test_a_kind_of_row_is_no_finding_and_gets_no_all_clear(tmp_path):
    table = pump(1000, 0).assign(site=np.resize([*"aaaabbbbbc"], 1000))
    table.loc[table.site == "c", "bearing"] += 30
    table.to_csv(data := tmp_path / "pump.csv", index=False)
    said = run("scan", data, "-o", tmp_path / "odd.csv", "--findings", tmp_path / "cells.csv").err
    assert len(read_csv(tmp_path / "cells.csv")) <= 3
    assert "rows (10%) stand far apart" in said and "No row stands apart" not in said


def test_a_wrong_number_is_a_finding_but_a_merely_strange_row_is_none():
    table = pump(1000, 0)
    table.loc[7, "flow"] -= 6
    results = mv.scan(table)
    assert results.findings().query("id == 8").column.tolist()[0] == "flow"
    assert results.findings().id.nunique() <= 3 and (results.to_frame().reason != "").sum() >= 50


def test_views_of_another_sample_are_flagged():
    rng = np.random.default_rng(0)
    hidden = rng.normal(size=(800, 5))
    views = [hidden @ rng.normal(size=(5, 40)) + 0.3 * rng.normal(size=(800, 40)) for _ in range(2)]
    bad = rng.permutation(800)[:60]
    views[1][bad] = views[1][np.roll(bad, 1)]
    found = mv.Detector(random_state=0).fit_predict(views) == -1
    assert found[bad].mean() > 0.7 and np.delete(found, bad).mean() < 0.03


def test_known_faults_sharpen_a_scan(tmp_path):
    table, known, bad = pump(2000, 0), pump(20, 1), np.arange(2000) % 25 == 0
    table.loc[bad, "bearing"] += 2
    known.assign(bearing=known.bearing + 2).to_csv(tmp_path / "hot.csv", index=False)
    plain, taught = (mv.scan(table, anomalies=given).to_frame() for given in (None, tmp_path / "hot.csv"))
    assert taught.is_anomaly[bad].mean() > plain.is_anomaly[bad].mean() + 0.3 and taught.is_anomaly[~bad].mean() < 0.04
    assert "hot" in set(taught.resembles)


@pytest.mark.parametrize("source", ["this file", "another"])
def test_rows_like_accepted_ones_are_not_flagged(source, tmp_path):
    table = pd.concat([pump(950, 0), pump(50, 1, load=150)]).sample(frac=1, random_state=0, ignore_index=True)
    high, broken = table.speed > table.speed.median() * 2, table.speed.idxmin()
    table.loc[broken, "bearing"] += 30
    table.to_csv(data := tmp_path / "pump.csv", index=False)
    accepted = table[high][:20] if source == "this file" else pump(20, 2, load=150)
    accepted.to_csv(tmp_path / "fine.csv", index=False)
    assert mv.scan(data).columns["is_anomaly"][high].all()
    run("scan", data, "--accept", tmp_path / "fine.csv", "-o", tmp_path / "odd.csv")
    found = pd.read_csv(tmp_path / "odd.csv").is_anomaly
    assert len(found) == 1000 and found[high].mean() < 0.2 and found[broken]


def test_a_remark_that_only_the_odd_rows_have_does_not_stop_a_scan():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(300, 3)), columns=["a", "b", "c"]).assign(remark="")
    table.loc[:7, ["a", "b"]] += 40
    table.loc[:7, "remark"] = [f"gauge {word} was seen to read far too high this morning" for word in "abcdefgh"]
    assert mv.scan(table).columns["is_anomaly"][:8].all()

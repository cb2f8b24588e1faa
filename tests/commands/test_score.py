import numpy as np
import polars as pl
import pytest
from command_line import fit_pump, pump, read_csv, refusal, run, with_times, write_csv
from scipy.stats import false_discovery_control

import manyview as mv


def column(rows, name):
    return np.array([float(row[name]) for row in rows])


def test_the_output_matches_the_library(model, new):
    rows = run("score", model, new).rows
    assert (
        " ".join(rows[0])
        == "id anomaly_score p_value is_anomaly top_view score_shaking score_water disagreement reason"
    )
    assert all(bool(row["reason"]) == (row["is_anomaly"] == "1") for row in rows)
    assert all(row["reason"].startswith("flow is ") for row in rows[100:110])
    table, detector = pl.read_csv(new), mv.load(model).estimator
    views = {"shaking": table["accel_x", "accel_y"], "water": table["flow", "pressure"]}
    assert [row["id"] for row in rows] == table["name"].to_list()
    np.testing.assert_allclose(column(rows, "anomaly_score"), detector.anomaly_score(views), rtol=1e-5, atol=1e-5)
    assert (column(rows, "is_anomaly") == (detector.predict(views) == -1)).all()
    assert {(row["is_anomaly"], row["top_view"]) for row in rows[100:110]} == {("1", "water")}


def test_csv_parquet_and_standard_output_agree(model, new, tmp_path):
    for name in ("s.csv", "s.parquet"):
        assert run("score", model, new, "-o", tmp_path / name).out == ""
    rows, parquet = run("score", model, new, "-o", "-").rows, pl.read_parquet(tmp_path / "s.parquet")
    assert rows == read_csv(tmp_path / "s.csv")
    assert parquet.columns == list(rows[0])
    np.testing.assert_allclose(parquet["anomaly_score"], column(rows, "anomaly_score"), rtol=1e-7)


def test_a_row_with_no_values_keeps_its_place_unscored(model, tmp_path):
    columns = {name: list(values) for name, values in pump(4, seed=2).items()}
    for name in ("accel_x", "accel_y", "flow", "pressure"):
        columns[name][1] = ""
    ran = run("score", model, write_csv(tmp_path / "gap.csv", columns))
    assert [row["is_anomaly"] == "" for row in ran.rows] == [False, True, False, False]
    assert "'r2-1'" in ran.err


def test_the_false_alarm_rate_changes_for_one_run(model, new):
    before = model.read_bytes()
    rows = run("score", model, new, "--false-alarm-rate", 0.3).rows
    assert (column(rows, "is_anomaly") == (column(rows, "p_value") <= 0.3)).all()
    assert model.read_bytes() == before
    flagged = np.flatnonzero(column(run("score", model, new, "--false-alarm-rate", 0.0005).rows, "is_anomaly"))
    assert flagged.tolist() == list(range(100, 110))


@pytest.mark.parametrize("rate", [0.2, 1e-9])
def test_the_false_discovery_rate_follows_benjamini_and_hochberg(model, new, rate):
    rows = run("score", model, new, "--false-discovery-rate", rate).rows
    expected = false_discovery_control(column(rows, "p_value")) <= rate
    assert (column(rows, "is_anomaly") == expected).all()
    assert expected.any() == (rate == 0.2)


def test_a_shift_is_told_with_the_column_that_moved(model, new, tmp_path):
    assert "Warning" not in run("score", model, new).err
    warning = run("score", model, write_csv(tmp_path / "shifted.csv", pump(200, 3, faulty=range(200)))).err
    assert "Far more rows are flagged" in warning
    assert "'flow' is about" in warning
    assert "accel" not in warning


def test_a_log_gives_events(tmp_path, monkeypatch):
    model = fit_pump(tmp_path, "--false-alarm-rate", 0.01, columns=with_times(pump(300)))
    log = write_csv(tmp_path / "log.csv", with_times(pump(200, 1, faulty=range(60, 90))))
    ran = run("score", model, log, "--events", tmp_path / "events.csv")
    event = max(read_csv(tmp_path / "events.csv"), key=lambda row: int(row["rows"]))
    assert event["top_view"] == "water"
    assert int(event["first_row"]) <= 60 < 89 <= int(event["last_row"])
    assert "2024-03-01 08:0" in ran.err
    monkeypatch.setattr("manyview.report.summary._MOST_EVENTS_UNASKED", 0)
    monkeypatch.setattr("manyview.report.summary._EVENTS_TOLD", 1)
    assert f"{event['rows']} rows, view water" in run("score", model, log).err


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        (["-o", "s.xlsx"], ".csv or .parquet"),
        (["-o", "absent/s.csv"], "folder does not exist"),
        (["--annotate", "a.mp4"], "of pictures or of video"),
        (["--false-alarm-rate", "0.1", "--false-discovery-rate", "0.1"], "not both"),
        (["--view", "a=flow"], "--view"),
        (["absent.csv"], "no file or folder absent.csv"),
    ],
)
def test_mistakes_get_one_sentence_and_no_file(model, new, monkeypatch, arguments, expected):
    monkeypatch.chdir(new.parent)
    assert expected in refusal("score", model, new, *arguments)
    assert list(new.parent.iterdir()) == [new]


def test_a_new_category_is_told_in_words_and_not_by_its_code(tmp_path):
    model = fit_pump(tmp_path, "--view", "kind=grade", columns=pump(300) | {"grade": ["a", "a", "b"] * 100})
    data = write_csv(tmp_path / "new.csv", pump(60, 1) | {"grade": ["c"] * 60})
    said = run("score", model, data, "--report", page := tmp_path / "r.html").err
    assert "'grade' has a value that was never seen" in said and "is about" not in said
    assert "grade: 60 new values" in page.read_text("utf-8")


def test_a_day_on_which_the_machine_stood_still_has_a_report(tmp_path):
    model = fit_pump(tmp_path, "--only", "pressure>0")
    data = write_csv(tmp_path / "off.csv", pump(20, 1) | {"pressure": [-1] * 20})
    assert "Flagged" not in run("score", model, data, "--report", page := tmp_path / "r.html").err
    assert "conditions of <code>--only</code>: 20 of the rows" in page.read_text("utf-8")
    assert "lack of values" not in page.read_text("utf-8")


def test_a_scan_is_not_compared_with_chance_or_told_to_update_a_model(new):
    said = run("scan", new, "--ignore", "state", "--report", page := new.with_name("r.html")).err
    assert "Flagged 10 of 200 rows (5.0%)." in said
    assert "chance" not in said + page.read_text("utf-8")

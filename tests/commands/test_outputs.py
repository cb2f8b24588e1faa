"""No command loses a user's file or a working model, or shows private data to others."""

import os
import stat

import numpy as np
import polars as pl
import pytest
from command_line import PUMP_VIEWS, fit_pump, pump, refusal, run, with_times, write_csv
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import manyview as mv
from manyview.core.text import numbers
from manyview.io.results import kinds
from manyview.io.results.table_file import CsvRows


@pytest.fixture(scope="module")
def log(tmp_path_factory):
    """A model of a log, and a later file with an event."""
    folder = tmp_path_factory.mktemp("log")
    model = fit_pump(folder, columns=with_times(pump(300)))
    return model, write_csv(folder / "later.csv", with_times(pump(100, 1, range(40, 60))))


@pytest.fixture
def usual_umask():
    before = os.umask(0o022)
    yield
    assert os.umask(before) == 0o022


def mode(path):
    return stat.S_IMODE(path.stat().st_mode)


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_an_output_replaces_only_its_own_kind(log, tmp_path, suffix):
    model, data = log
    scores, events, mine = (tmp_path / f"{name}.{suffix}" for name in ("scores", "events", "mine"))
    getattr(pl.read_csv(data), f"write_{suffix}")(mine)
    before = mine.read_bytes()
    for _ in range(2):
        run("score", model, data, "-o", scores, "--events", events)
    for option, target in [("-o", mine), ("--events", mine), ("-o", events), ("--events", scores)]:
        assert "--force" in refusal("score", model, data, option, target)
    for command in (["fit", data], ["calibrate", model, data]):
        assert "not a manyview model" in refusal(*command, "-o", mine)
    assert mine.read_bytes() == before
    run("score", model, data, "-o", mine, "--force")
    assert kinds.SCORES.describes(mine)
    assert "also an input" in refusal("fit", data, "-o", data, "--force")


def test_results_with_someones_notes_are_their_data(model, new, tmp_path):
    (scores := tmp_path / "scores.csv").touch()
    run("score", model, new, "-o", scores)
    pl.read_csv(scores).with_columns(checked=pl.lit("leak")).write_csv(scores)
    assert "--force" in refusal("score", model, new, "-o", scores)


def test_reports_models_and_data_sets_are_known_again(model, new, tmp_path):
    (page := tmp_path / "page.html").write_text("<title>Mine</title>")
    assert "not a manyview report" in refusal("score", model, new, "--report", page)
    run("score", model, new, "--report", page, "--force")
    assert kinds.REPORT.describes(page) and kinds.MODEL.describes(model) and not kinds.STATE.describes(model)
    np.savez(tmp_path / "mine.npz", X=np.eye(3))
    assert "--force" in refusal("extract", new, "-o", tmp_path / "mine.npz")
    for name in ("views.npz", "views.mat"):
        mv.write([np.eye(3)], tmp_path / name)
        assert kinds.DATA_SET.describes(tmp_path / name)


@pytest.mark.parametrize("name", ["normal.csv", "model.mv"])
def test_the_demo_leaves_other_files_alone(model, tmp_path, name):
    (tmp_path / name).write_bytes(model.read_bytes())
    assert "not from the demo" in refusal("demo", "-o", tmp_path)
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [model.read_bytes()]


def test_a_benchmark_leaves_another_journal_alone(new, tmp_path):
    (folder := tmp_path / "out").mkdir()
    (folder / "journal.jsonl").write_text('{"mine": 1}\n')
    assert "journal" in refusal("benchmark", new, "--label", "state", "-o", folder)


@pytest.mark.parametrize(("private", "expected"), [(0o600, 0o600), (0o640, 0o640), (0o444, 0o644)])
def test_outputs_are_no_more_open_than_the_inputs(tmp_path, usual_umask, monkeypatch, private, expected):
    (data := write_csv(tmp_path / "data.csv", pump(100))).chmod(private)
    (model := tmp_path / "m.mv").touch(0o644)
    run("fit", data, *PUMP_VIEWS, "-o", model)
    data.chmod(0o644)
    seen, write = set(), CsvRows.__call__
    monkeypatch.setattr(CsvRows, "__call__", lambda *row: (write(*row), seen.update(map(mode, tmp_path.rglob(".*.*")))))
    for name in ("s.csv", "s.parquet"):
        run("score", model, data, "-o", tmp_path / name)
        assert mode(tmp_path / name) == mode(model) == expected
    assert seen == {expected}


@pytest.mark.parametrize(("private", "expected"), [(0o600, 0o600), (0o444, 0o644)])
def test_a_model_saved_from_python_is_no_more_open_than_its_data(tmp_path, usual_umask, private, expected):
    (data := write_csv(tmp_path / "data.csv", pump(100))).chmod(private)
    mv.save(mv.fit(data), tmp_path / "fitted.mv")
    mv.save(mv.load(tmp_path / "fitted.mv"), tmp_path / "copied.mv")
    mv.save(mv.update(mv.fit(write_csv(tmp_path / "open.csv", pump(100, 1))), accept=data), tmp_path / "updated.mv")
    assert {mode(path) for path in tmp_path.glob("*.mv")} == {expected}


def test_a_folders_name_is_no_column(tmp_path):
    columns = {"machine": ["a", "b"] * 50, **pump(100)}
    model = fit_pump(tmp_path, "--group", "machine", columns=columns)
    (folder := tmp_path / "machine=all").mkdir()
    run("score", model, tmp_path / "train.csv", "-o", folder / "s.parquet")
    assert pl.read_parquet((folder / "s.parquet").read_bytes())["machine"].to_list() == columns["machine"]


@pytest.mark.parametrize(("rows", "faults", "why"), [(10, 0, "at least"), (300, 30, "gross"), (300, 150, "gross")])
def test_calibrate_keeps_a_working_model(model, tmp_path, rows, faults, why):
    (own := tmp_path / "m.mv").write_bytes(model.read_bytes())
    columns = pump(rows, 5, range(faults))
    del columns["state"]
    assert why in refusal("calibrate", own, write_csv(tmp_path / "more.csv", columns))
    assert own.read_bytes() == model.read_bytes()


def test_a_detector_keeps_its_threshold_too():
    train, more = np.random.default_rng(0).normal(size=(2, 300, 4))
    detector = mv.Detector(random_state=0).fit(train)
    before, faulty = detector.threshold_, more + 20 * (np.arange(300) < 30)[:, None] * [1, 0, 0, 0]
    for rows in (more[:10], faulty):
        with pytest.raises(mv.InputError, match="stays as it was"):
            detector.calibrate(rows)
    assert detector.threshold_ == before < detector.calibrate(1.5 * more + 0.5).threshold_


def test_a_table_beside_photographs_is_not_dropped(new, tmp_path):
    (folder := tmp_path / "photos").mkdir()
    for i in range(3):
        Image.new("L", (32, 32), i).save(folder / f"{i}.png")
    assert "new.csv holds no images" in refusal("fit", new, folder, "-o", tmp_path / "m.mv")


def test_evaluate_names_both_average_precisions(model, tmp_path):
    columns = pump(200, 2)
    columns["state"] = np.where(np.arange(200) < 10, "leak", "ok")
    data = write_csv(tmp_path / "unseen.csv", columns)
    found, text = run("evaluate", model, data, "--json").json, run("evaluate", model, data).out
    assert found["aupr_anomalies"] < 0.3 and found["aupr"] > 0.9
    assert "AUPR, finding anomalies" in text and "AUPR, finding normal rows" in text


@given(st.lists(st.floats(allow_nan=False), min_size=1, max_size=3), st.floats(0, 1e-3))
def test_numbers_side_by_side_differ(values, nudge):
    values.append(values[0] * (1 - nudge))
    assert len(set(numbers(*values))) >= len(set(values))


def test_numbers_get_no_more_digits_than_it_takes():
    assert numbers(53.123456, 48.3, 49.9) == ["53.12", "48.3", "49.9"]
    assert numbers(1013.25, 1013.31) == ["1,013.2", "1,013.3"]

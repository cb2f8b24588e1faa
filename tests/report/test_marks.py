"""`update --marks`: finding the marked rows again, and refusing what does not fit."""

import json
import shutil
import sqlite3

import numpy as np
import pandas as pd
import pytest
import reports
from command_line import fit_pump, pump, refusal, run, write_csv

import manyview as mv
from manyview.model.marks import Marks


def marks_for(model, *data, rows=(), events=()):
    """What the page saves, given the marks of its first rows and events. The browsers' tests check the page itself."""
    run("score", model, *data, "--report", page := model.with_name("report.html"))
    held = reports.data_of(page.read_text("utf-8"))
    saved = held["marks"]["start"] | {
        "rows": [
            {"id": row["id"], "key": row["key"], "mark": mark} for row, mark in zip(held["rows"], rows, strict=False)
        ],
        "events": [event["saved"] | {"mark": mark} for event, mark in zip(held["events"], events, strict=False)],
    }
    (path := model.with_name("marks.json")).write_text(json.dumps(saved))
    return path


@pytest.fixture(scope="module")
def template(tmp_path_factory):
    folder = tmp_path_factory.mktemp("marks")
    (folder / "exports").mkdir()
    new = write_csv(folder / "exports" / "new.csv", pump(80, 1, faulty=range(20)))
    marks_for(fit_pump(folder), new, rows=["harmless"] * 3 + ["fault"])
    return folder


@pytest.fixture
def folder(template, tmp_path, monkeypatch):
    """The model, its data and the marks, moved together."""
    monkeypatch.chdir(shutil.copytree(template, tmp_path / "copy"))
    return tmp_path / "copy"


def test_marks_are_taken_from_anywhere_and_from_python(folder, monkeypatch):
    assert mv.update(mv.load("pump.mv"), marks="marks.json").estimator.known_faults_.count == 1
    monkeypatch.chdir(folder / "exports")
    said = run("update", "../pump.mv", "--marks", shutil.move("../marks.json", folder.parent)).err
    assert "Accepted 3 rows" in said and "Known faults" in said


def test_data_that_has_moved_is_named_and_may_have_grown_or_be_in_another_order(folder):
    frame = pd.read_csv("exports/new.csv", dtype=str)
    shutil.rmtree("exports")
    assert "name it with --data" in refusal("update", "pump.mv", "--marks", "marks.json")
    pd.concat([pd.DataFrame(pump(30, 2)), frame[::-1]]).to_csv("later.csv", index=False)
    marked = Marks.read("marks.json", data="later.csv").found_in(mv.load("pump.mv"))
    saved = json.loads((folder / "marks.json").read_text())["rows"]
    assert sorted(marked.harmless().ids) == sorted(row["id"] for row in saved[:3])
    assert marked.faults().ids.tolist() == [saved[3]["id"]]
    assert "Accepted 3 rows" in run("update", "pump.mv", "--marks", "marks.json", "--data", "later.csv").err


def test_other_rows_under_the_same_ids_are_refused_and_the_model_stays(folder):
    before = (folder / "pump.mv").read_bytes()
    write_csv(folder / "exports" / "new.csv", pump(80, 1))
    assert "lacks 4 marked rows" in refusal("update", "pump.mv", "--marks", "marks.json")
    assert (folder / "pump.mv").read_bytes() == before


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        (b"id,mark\n1,harmless\n", "not a file of marks"),
        (b"\xff\x00\xfe", "not a file of marks"),
        (b"[1]", "not a file of marks"),
        ({"rows": [{"key": "0", "mark": "maybe"}]}, "not a file of marks"),
        ({"rows": [3]}, "not a file of marks"),
        ({"events": [{"key": "0", "rows": 0, "mark": "fault"}]}, "not a file of marks"),
        ({"rows": []}, "Nothing is marked"),
        ({"manyview_marks": 2}, "later release"),
    ],
)
def test_a_damaged_file_gets_one_sentence(folder, change, expected):
    path = folder / "marks.json"
    path.write_bytes(
        change if isinstance(change, bytes) else json.dumps(json.loads(path.read_text()) | change).encode()
    )
    assert expected in refusal("update", "pump.mv", "--marks", path)


def test_mistakes_on_the_command_line(folder):
    assert "absent.json" in refusal("update", "pump.mv", "--marks", "absent.json")
    assert "goes with --marks" in refusal("update", "pump.mv", "--data", "exports/new.csv")
    assert "also an input" in refusal("update", "pump.mv", "--marks", "marks.json", "-o", "exports/new.csv")


def test_a_database_is_named_again(folder):
    with sqlite3.connect("plant.db") as connection:
        pd.DataFrame(pump(80, 1, faulty=range(20))).to_sql("today", connection, index=False)
    url = "sqlite:///plant.db?table=today"
    marks = marks_for(folder / "pump.mv", url, rows=["harmless"] * 2)
    assert "was in a database" in refusal("update", "pump.mv", "--marks", marks)
    assert "Accepted 2 rows" in run("update", "pump.mv", "--marks", marks, "--data", url).err


def test_rows_of_arrays_are_found_again(tmp_path):
    rows = np.random.default_rng(0).normal(size=(260, 6))
    rows[200:205] += 9
    for name, part in (("train", rows[:200]), ("new", rows[200:])):
        np.savez(tmp_path / f"{name}.npz", a=part[:, :3], b=part[:, 3:])
    run("fit", tmp_path / "train.npz", "-o", model := tmp_path / "m.mv")
    marks = marks_for(model, tmp_path / "new.npz", rows=["fault"] * 5)
    assert Marks.read(marks, tmp_path).found_in(mv.load(model)).faults().ids.tolist() == [1, 2, 3, 4, 5]
    run("update", model, "--marks", marks)
    assert all(row["resembles"] for row in run("score", model, tmp_path / "new.npz").rows[:5])


def test_an_event_stays_within_its_machine_and_a_rows_own_mark_comes_first(tmp_path):
    def fleet(count, seed, start):
        machines = [
            pd.DataFrame(reports.readings(count, seed + i, start)).assign(pump=name) for i, name in enumerate("ab")
        ]
        return pd.concat(machines).sort_values("time", kind="stable")

    fleet(1200, 0, "2024-03-01").to_csv(tmp_path / "train.csv", index=False)
    new = fleet(500, 2, "2024-04-01")
    new.loc[(new.pump == "b") & new.index.isin(range(300, 340)), "flow"] -= 9
    new.to_csv(tmp_path / "new.csv", index=False)
    run("fit", tmp_path / "train.csv", "--group", "pump", "--false-alarm-rate", 0.005, "-o", model := tmp_path / "m.mv")
    marks = marks_for(model, tmp_path / "new.csv", rows=["harmless"], events=["fault"])
    marked = Marks.read(marks, tmp_path).found_in(mv.load(model))
    faults, length = marked.faults(), json.loads(marks.read_text())["events"][0]["rows"]
    assert set(faults.groups) == {"b"} and len(marked.harmless()) == 1
    assert (faults.labels != "").sum() == length - 1 >= 39 and (faults.labels[:200] == "").all()
    assert "Accepted 1 row" in run("update", model, "--marks", marks).err

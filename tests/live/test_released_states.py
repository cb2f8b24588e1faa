"""A job goes on from a state of format 1. tests/storage/make_state_fixtures.py says how each was made."""

import shutil
from pathlib import Path

import pytest
from command_line import pump, read_csv, refusal, run, write_csv
from live_samples import as_csv, plant_rows, serving

FIXTURES = Path(__file__).parents[1] / "storage" / "fixtures" / "state1"
# The first 40 were scored, and the fault in rows 30 to 49 had opened an event for each machine.
ROWS = plant_rows(120, 1, 600, range(30, 50))


@pytest.fixture
def released(tmp_path):
    return shutil.copytree(FIXTURES, tmp_path / "state1")


def score(folder, *inputs):
    return run("score", folder / "model.mv", *inputs, "--state", folder / "state", "-o", folder / "scores.csv")


def assert_events_went_on(folder):
    first = [event for event in read_csv(folder / "events.csv") if int(event["first_row"]) < 50]
    assert sorted((event["status"], event["machine"], event["first_row"]) for event in first) == [
        (status, *start) for status in ("closed", "open") for start in (("a", "30"), ("b", "31"))
    ]
    assert all(int(event["last_row"]) >= 48 for event in first if event["status"] == "closed")


def test_a_table_keeps_its_place_in_each_file(released):
    folder = released / "table"
    before, inputs = read_csv(folder / "scores.csv"), [folder / "rows.csv", folder / "export.csv.gz"]
    assert "Scored 0 rows" in score(folder, *inputs).err
    more = write_csv(released / "more.csv", {name: pump(5, 3)[name] for name in read_csv(inputs[0])[0]})
    inputs[0].write_bytes(inputs[0].read_bytes() + more.read_bytes().partition(b"\n")[2])
    score(folder, *inputs)
    after = read_csv(folder / "scores.csv")
    assert [int(row["id"]) for row in after] == list(range(1, 56))
    assert all(old.items() <= new.items() for old, new in zip(before, after, strict=False))


@pytest.mark.parametrize("start", [0, 25, 40], ids=["grown", "overlapping", "following"])
def test_a_log_keeps_its_place_and_its_open_events(released, start):
    folder = released / "log"
    (folder / "log.csv").write_text(as_csv(ROWS[start:]))
    score(folder, folder / "log.csv", "--events", folder / "events.csv")
    assert [row["time"] for row in read_csv(folder / "scores.csv")] == [row["time"] for row in ROWS]
    assert_events_went_on(folder)


def test_a_service_replays_its_journal_and_keeps_its_open_events(released):
    folder = released / "serve"
    options = ["--state", folder / "state", "--events", folder / "events.csv"]
    with serving(released / "log" / "model.mv", *options) as (client, process):
        assert len(client.get("/events").json()["open"]) == 2
        assert [row["id"] for row in client.post("/score", json=ROWS[40:]).json()] == list(range(41, 121))
        process.terminate()
        process.wait(60)
    assert_events_went_on(folder)


def test_a_model_with_other_columns_is_refused(released):
    table, state = released / "table", released / "log" / "state"
    assert "another model's" in refusal("score", table / "model.mv", table / "rows.csv", "--state", state)

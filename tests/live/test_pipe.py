"""manyview score on standard input, on a growing file, and with a state."""

import io
import json
import signal
import sys

import pandas as pd
import pytest
from command_line import attempt, read_csv, refusal, run
from live_samples import as_csv, json_lines, plant_rows, started, wait_until

import manyview as mv
from manyview.cli import held_output
from manyview.io.live.lines import pipe_lines
from manyview.model.state_file import StateFile

posix = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals, and open files that can be renamed")


class Trickle(io.BytesIO):
    """A pipe that hands over a few bytes at a time."""

    def read1(self, _):
        return self.read(333)


@pytest.fixture
def piped(monkeypatch, plant):
    def score(text, *options):
        monkeypatch.setattr("sys.stdin", io.TextIOWrapper(Trickle(text.encode())))
        return attempt("score", plant.path, "-", *options)

    return score


def test_each_result_comes_as_soon_as_its_row(plant, tmp_path):
    header, *lines = as_csv(plant.rows).splitlines(keepends=True)
    with started("score", plant.path, "-", "--format", "jsonl", "--events", tmp_path / "events.jsonl") as process:
        results = []
        for line in [header + lines[0], *lines[1:]]:
            print(line, end="", file=process.stdin, flush=True)
            results.append(json.loads(process.stdout.readline()))
        assert json_lines((tmp_path / "events.jsonl").read_text())[-1]["status"] == "open"
        process.stdin.close()
        assert process.wait(60) == 0
    plant.assert_same_results(results)
    plant.assert_same_events(json_lines((tmp_path / "events.jsonl").read_text()))


@pytest.mark.parametrize("form", ["json", "no header", "european", "spaces"])
def test_a_pipe_takes_the_usual_forms(plant, piped, form):
    text = as_csv(plant.rows)
    european = text.replace(",", ";").replace(".", ",").replace("\n", "\r\n").replace("\r\n", "\r\n;;l/s;m;\r\n", 1)
    ran = piped(
        {
            "json": "\n".join(map(json.dumps, plant.rows)),
            "no header": as_csv(plant.rows, header=False),
            "european": "\ufeffPumpe Süd\r\n" + european.replace("flow", "Flow"),
            "spaces": text.replace(",", " "),
        }[form]
    )
    assert ran.status == 0, ran.err
    plant.assert_same_results(ran.rows)


def test_a_quoted_field_is_not_cut():
    pipe = Trickle(b"x" * 320 + b'\n1,"two\nlines, long"\n2,5" nail\n')
    assert [lines.data[-3:] for lines in pipe_lines(pipe, "", 1)] == [b"xx\n", b"il\n"]


def test_bad_lines_are_named_and_the_rest_is_scored(plant, piped):
    lines = as_csv(plant.rows).splitlines(keepends=True)
    lines[5:5] = ["cut,short\n", '"a"b,1,2,3,4\n', lines[0]]
    ran = piped("".join(lines))
    plant.assert_same_results(ran.rows)
    assert ran.status == 2 and "line 6, is left out. It has 2 fields" in ran.err and "2 lines" in ran.err
    assert "lacks the column 'head'" in piped("time,machine,flow,mode\n").err
    assert "No line names" in piped("hello\n").err


@pytest.mark.parametrize("way", ["grown", "pieces", "overlapping", "parquet", "pipe"])
def test_runs_with_a_state_add_up_to_the_whole(plant, piped, tmp_path, way):
    scores, events = tmp_path / "scores.csv", tmp_path / "events.csv"
    options, whole = ["--state", tmp_path / "state", "-o", scores, "--events", events], as_csv(plant.rows)
    later = plant_rows(12, 2, 720)
    for start, end in [(0, 1), (1, 37), (1, 37), (37, 90), (90, 120)]:
        rows = plant.rows[start if way == "pieces" else max(start - 3, 0) : end]
        path = tmp_path / ("log.parquet" if way == "parquet" else "log.csv")
        if way == "parquet":
            pd.DataFrame(rows).to_parquet(path)
        else:  # A file that grows may end in half a line.
            path.write_text(whole[: len(as_csv(plant.rows[:end])) + 27] if way == "grown" else as_csv(rows))
        ran = piped(as_csv(rows), *options) if way == "pipe" else attempt("score", plant.path, path, *options)
        assert ran.status == 0, ran.err
    plant.assert_same_results(read_csv(scores))
    still_open = plant.model.stream(mv.model.file.load_state(tmp_path / "state")["stream"]).open_events
    assert still_open
    plant.assert_same_events(read_csv(events), still_open)
    assert piped(as_csv(later), *options).status == 0 and len(read_csv(scores)) == 132


def test_a_table_with_no_time_goes_on_by_its_place_in_the_file(tmp_path):
    rows = [{"flow": row["flow"], "head": row["head"]} for row in plant_rows(80, 0)]
    mv.save(mv.fit(rows), model := tmp_path / "m.mv")
    ids = []
    for name, count in [("log.csv", 10), ("log.csv", 30), ("log.csv.1", 35)]:
        (tmp_path / name).write_text(as_csv(rows[:count]))
        ids += [int(row["id"]) for row in run("score", model, tmp_path / name, "--state", tmp_path / "state").rows]
    assert ids == list(range(1, 36))


def test_the_status_says_whether_an_event_opened(plant, tmp_path):
    statuses, log = [], tmp_path / "log.csv"
    for count in (4, 40, 44):
        log.write_text(as_csv(plant.rows[:count]))
        statuses.append(attempt("score", plant.path, log, "--state", tmp_path / "state", "--fail-on-event").status)
    assert statuses == [0, 3, 0]
    assert attempt("score", plant.path, log, "--fail-on-event").status == 3


def test_a_state_belongs_to_one_model_and_one_run(plant, tmp_path, monkeypatch):
    (log := tmp_path / "log.csv").write_text(as_csv(plant.rows))
    mv.save(mv.fit([{"flow": row["flow"]} for row in plant.rows]), other := tmp_path / "other.mv")
    run("score", plant.path, log, "--state", state := tmp_path / "state")
    assert "another model" in refusal("score", other, log, "--state", state)
    assert "not a manyview state" in refusal("score", plant.path, log, "--state", other)
    monkeypatch.setattr("manyview.model.state_file._LOCK_SECONDS", 0)
    with StateFile(state):
        assert "Another run" in refusal("score", plant.path, log, "--state", state)
    assert len(run("score", other, log, "--state", state, "--force").rows) == 120


@posix
def test_following_goes_through_half_lines_rotation_truncation_and_a_kill(plant, tmp_path):
    log, scores, state = tmp_path / "log.csv", tmp_path / "scores.csv", tmp_path / "state"
    command = ["score", plant.path, log, "--follow", "--state", state, "-o", scores]

    def add(text, total, mode="a", path=log):
        with path.open(mode) as file:
            file.write(text)
        wait_until(lambda: state.exists() and mv.model.file.load_state(state)["stream"]["rows"] >= total)

    log.touch()
    with started(*command):
        add(as_csv(plant.rows[:11])[:-7], 10)
        add(as_csv(plant.rows[:11])[-7:], 11)
        add(as_csv(plant.rows[11:20], header=False), 20, path=log.rename(tmp_path / "log.csv.1"))
        add(as_csv([dict(reversed(row.items())) for row in plant.rows[20:40]]), 40)
        add(as_csv(plant.rows[40:70]), 70, "w")
    with started(*command) as process:
        add(as_csv(plant.rows[70:], header=False), 120)
        process.send_signal(signal.SIGTERM)
        assert process.wait(60) == 143
    plant.assert_same_results(read_csv(scores))


def test_a_real_log_gives_the_same_in_pieces(data_dir, tmp_path):
    header, *lines = (data_dir / "sensors/skab/benchmark/other_1.csv").read_text().splitlines(keepends=True)
    (log := tmp_path / "log.csv").write_text("".join([header, *lines[:400]]))
    run("fit", log, "--ignore", "anomaly,changepoint", "-o", model := tmp_path / "m.mv")
    pieces = []
    for start, end in [(400, 401), (401, 630), (630, 631), (631, None)]:
        log.write_text("".join([header, *lines[start:end]]))
        pieces += run("score", model, log, "--state", tmp_path / "state").rows
    log.write_text("".join([header, *lines[400:]]))
    whole = run("score", model, log).rows
    assert [row["is_anomaly"] for row in pieces] == [row["is_anomaly"] for row in whole]
    ours, theirs = ([float(row["anomaly_score"]) for row in rows] for rows in (pieces, whole))
    assert ours == pytest.approx(theirs, rel=1e-3, abs=1e-3)


class Killed(BaseException):
    """Like SIGKILL, it lets a run tidy nothing up."""


@pytest.mark.parametrize("ending", [".csv", ".jsonl"])
@pytest.mark.parametrize("moment", ["before the state", "after the state", "in mid-line", "after the rows"])
def test_a_kill_at_any_moment_neither_loses_nor_repeats_a_row(plant, tmp_path, monkeypatch, moment, ending):
    log, scores, events = tmp_path / "log.csv", tmp_path / f"scores{ending}", tmp_path / f"events{ending}"
    command = ["score", plant.path, log, "--state", tmp_path / "state", "-o", scores, "--events", events]
    log.write_text(as_csv(plant.rows[:20]))
    run(*command)
    log.write_text(as_csv(plant.rows))

    def save(*_, **__):
        raise Killed

    def append(path, text, durably, whole=held_output.append):
        whole(path, text[: {"after the state": 0, "in mid-line": 1000}.get(moment)])
        raise Killed

    with monkeypatch.context() as patch, pytest.raises(Killed):
        if moment == "before the state":
            patch.setattr(StateFile, "save", save)
        patch.setattr(held_output, "append", append)
        attempt(*command)
    run(*command)
    read = read_csv if ending == ".csv" else lambda path: json_lines(path.read_text())
    plant.assert_same_results(read(scores))
    still_open = plant.model.stream(mv.model.file.load_state(tmp_path / "state")["stream"]).open_events
    plant.assert_same_events(read(events), still_open)


def test_results_that_were_taken_away_do_not_come_again(plant, tmp_path):
    (log := tmp_path / "log.csv").write_text(as_csv(plant.rows))
    command = ["score", plant.path, log, "--state", tmp_path / "state", "-o", scores := tmp_path / "scores.jsonl"]
    run(*command)
    scores.write_text("")
    run(*command)
    assert scores.read_text() == ""


def test_a_file_with_no_time_goes_on_after_the_batch_at_which_it_was_stopped(tmp_path, monkeypatch):
    table = pd.DataFrame(plant_rows(80, 0))[["flow", "head"]]
    table.to_parquet(data := tmp_path / "rows.parquet")
    mv.save(mv.fit(table), model := tmp_path / "m.mv")
    command = ["score", model, data, "--state", tmp_path / "state", "-o", tmp_path / "scores.csv"]
    stops = iter([True, False])

    def read(self, path, whole=mv.Model.read):
        (records,) = whole(self, path)
        yield records[:30]
        if next(stops):
            raise KeyboardInterrupt
        yield records[30:]

    monkeypatch.setattr(mv.Model, "read", read)
    assert [attempt(*command).status for _ in range(2)] == [130, 0]
    assert len(read_csv(tmp_path / "scores.csv")) == 80

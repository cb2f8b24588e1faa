"""With a state, each distinct row is scored once, whatever files it comes in."""

import gzip
import json
import os
import shutil
import signal
import sys
import time
from collections import Counter

import numpy as np
import pandas as pd
import pytest
from command_line import attempt, read_csv, refusal, run
from live_samples import as_csv, plant_rows, started, wait_until

import manyview as mv
from manyview.cli import held_output
from manyview.io.live import bookmarks
from manyview.model import seen_rows
from manyview.model.file import load_state
from manyview.model.state_file import StateFile

pytestmark = pytest.mark.usefixtures("no_waiting")
posix = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals, and open files that can be renamed")


def named(rows, prefix="r"):
    return [{"id": f"{prefix}{number}"} | row for number, row in enumerate(rows)]


def bare(rows):
    return [{"flow": row["flow"], "head": row["head"]} for row in rows]


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    """A log's model with ids, another fit of it, and a model of rows with no time or id."""
    folder = tmp_path_factory.mktemp("models")
    for name, seed in (("log", 0), ("refitted", 9)):
        mv.save(mv.fit(named(plant_rows(300, seed)), id="id", group="machine", window=4), folder / f"{name}.mv")
    mv.save(mv.fit(bare(plant_rows(100, 0))), folder / "bare.mv")
    return folder


class Job:
    """A scheduled `score --state` in a folder of its own."""

    def __init__(self, folder, model):
        self.folder, self.model = folder, shutil.copy(model, folder / "model.mv")
        self.log, self.scores, self.state = folder / "log.csv", folder / "scores.csv", folder / "state"

    def command(self, *inputs):
        return ["score", self.model, *(inputs or [self.log]), "--state", self.state, "-o", self.scores]

    def __call__(self, *inputs):
        return run(*self.command(*inputs))

    def export(self, name, rows):
        if (path := self.folder / name).suffix == ".parquet":
            pd.DataFrame(rows).to_parquet(path)
        else:
            text = "".join(json.dumps(row) + "\n" for row in rows) if path.suffix == ".jsonl" else as_csv(rows)
            path.write_bytes(gzip.compress(text.encode()) if path.suffix == ".gz" else text.encode())
        return path

    def add(self, rows):
        with self.log.open("a") as file:
            file.write(as_csv(rows, header=not file.tell()))

    def rotate(self, way):
        """As logrotate does: the earlier copies move up by one."""
        older = sorted(self.folder.glob("log.csv.*"), key=lambda path: -int(path.name.split(".")[2]))
        for path in older:
            _, _, number, *packed = path.name.split(".")
            path.rename(path.with_name(".".join(["log.csv", str(int(number) + 1), *packed])))
        copy = self.folder / "log.csv.1"
        if way == "copy":
            shutil.copyfile(self.log, copy)
            os.truncate(self.log, 0)
        elif way == "gzip":
            copy.with_name("log.csv.1.gz").write_bytes(gzip.compress(self.log.read_bytes()))
            self.log.unlink()
        else:
            self.log.rename(self.folder / "log-20310301.csv" if way == "dated" else copy)
        self.log.touch()

    @property
    def results(self):
        return read_csv(self.scores) if self.scores.exists() else []

    @property
    def ids(self):
        return [row["id"] for row in self.results]


@pytest.fixture
def job(tmp_path, models):
    return Job(tmp_path, models / "log.mv")


@pytest.fixture
def bare_job(tmp_path, models):
    return Job(tmp_path, models / "bare.mv")


def ids_of(rows):
    return [row["id"] for row in rows]


def scores_of(rows):
    return [float(row["anomaly_score"]) for row in rows]


def test_two_exports_of_one_day_are_both_scored_and_a_fault_in_either_is_an_event(job):
    north, south = named(plant_rows(60, 1, 600), "n"), named(plant_rows(60, 2, 600, range(20, 40)), "s")
    files = job.export("north.csv", north), job.export("south.csv", south)
    ran = attempt(*job.command(*files), "--events", job.folder / "events.csv", "--findings", job.folder / "found.csv")
    assert ran.status == 0 and job.ids == ids_of(north + south)
    assert all(row["is_anomaly"] == "1" for row in job.results[80:100])
    closed = [event for event in read_csv(job.folder / "events.csv") if event["status"] == "closed"]
    assert sum(int(event["rows"]) for event in closed) >= 20
    assert {row["id"] for row in read_csv(job.folder / "found.csv") if row["column"] == "flow"} >= {"s20", "s39"}
    assert "Scored 0 rows" in job(*files[::-1]).err


@pytest.mark.parametrize("wrong", [["2099-01-01T00:00:00", "2099-01-01T00:00:20"], ["2031-03-01T21:45:00"], [""]])
def test_a_wrong_time_costs_no_later_row(job, wrong):
    rows = named(plant_rows(90, 1, 600))
    for row, stamp in zip(rows[20::2], wrong, strict=False):
        row["time"] = stamp
    for start in (0, 30, 60):
        assert "earlier than" not in job(job.export(f"{start}.csv", rows[max(start - 15, 0) : start + 30])).err
    assert job.ids == ids_of(rows)


def test_equal_rows_of_one_file_are_two_rows(job):
    rows = named(plant_rows(6, 1, 600))
    job.add([*rows, rows[-1]])
    job()
    job.add(rows[-1:])
    job()
    job(job.export("export.parquet", [*rows, *[rows[-1]] * 3]))
    assert job.ids == ids_of(rows) + ["r5"] * 3


FORMS = {
    "returns.csv": lambda rows: as_csv(rows).replace("\n", "\r").encode(),
    "unended.csv": lambda rows: as_csv(rows).strip().encode(),
    "footer.csv": lambda rows: (as_csv(rows) + "Total,,,900,120,\n").encode(),
    "wide.csv": lambda rows: as_csv(rows).encode("utf-16"),
    "indented.json": lambda rows: json.dumps(rows, indent=2).encode(),
    "wrapped.json": lambda rows: json.dumps({"data": rows}).encode(),
    "marked.json": lambda rows: json.dumps({"data": rows}, indent=2).encode("utf-8-sig"),
    "lined.json": lambda rows: json.dumps({"data": rows}).replace('{"id"', '\n{"id"').replace("]", "\n]").encode(),
    "ended.json": lambda rows: json.dumps({"data": rows}).encode() + b"\n",
    "unended.jsonl": lambda rows: "\n".join(map(json.dumps, rows)).encode(),
}


@pytest.mark.parametrize("name", FORMS)
def test_a_finished_file_is_read_as_without_a_state(job, name):
    path, rows = job.folder / name, named(plant_rows(30, 1, 600))
    path.write_bytes(FORMS[name](rows[:20]))
    job(path)
    assert job.results == run("score", job.model, path).rows
    path.write_bytes(FORMS[name](rows))
    job(path)
    assert job.ids == ids_of(rows)


def test_a_footer_that_ends_a_log_is_no_row(job):
    job.add(rows := named(plant_rows(10, 1, 600)))
    job()
    job.add([dict.fromkeys(rows[0], "") | {"time": "Total", "flow": 300}])
    assert "a footer" in job().err and job.ids == ids_of(rows)


def test_a_file_that_is_refused_without_a_state_is_refused_with_one(job):
    path = job.export("words.csv", [row | {"flow": "much"} for row in named(plant_rows(10, 1, 600))])
    assert refusal(*job.command(path)) == refusal("score", job.model, path) and not job.results


def test_a_long_table_and_one_file_per_view_go_on_as_they_grow(tmp_path):
    def write(rows):
        long = [{"time": row["time"], "tag": tag, "value": row[tag]} for row in rows for tag in ("flow", "head")]
        (tmp_path / "long.csv").write_text(as_csv(long))
        for tag in ("flow", "head"):
            (tmp_path / f"{tag}.csv").write_text(as_csv([{"time": row["time"], tag: row[tag]} for row in rows]))

    for names in (["long.csv"], ["flow.csv", "head.csv"]):
        files, model, later = [tmp_path / name for name in names], tmp_path / "m.mv", plant_rows(30, 1, 600)
        write(plant_rows(100, 0))
        run("fit", *files, "-o", model)
        times = []
        for count in (10, 10, 30):
            write(later[:count])
            times += [row["time"] for row in run("score", model, *files, "--state", tmp_path / f"{len(names)}").rows]
        assert times == [row["time"] for row in run("score", model, *files).rows] and len(times) == 30


def test_a_half_written_last_cell_waits_in_a_log_and_is_scored_whole_in_any_file(bare_job):
    text = as_csv(bare(plant_rows(3, 1)))
    for end in (text.index("\n", 12) + 1, -3, -3, None):
        bare_job.log.write_text(text[:end])
        bare_job()
    assert scores_of(bare_job.results) == pytest.approx(
        scores_of(run("score", bare_job.model, bare_job.log).rows), 1e-5
    )
    text, other = as_csv(bare(plant_rows(3, 2))), bare_job.folder / "other.csv"
    for end in (-3, None):
        other.write_text(text[:end])
        said = bare_job(other).err
    assert "half written" in said
    assert scores_of(bare_job.results)[-1] == pytest.approx(
        scores_of(run("score", bare_job.model, other).rows)[-1], 1e-5
    )


@pytest.mark.parametrize("way", ["rename", "copy", "gzip", "dated"])
@pytest.mark.parametrize("names_all", [False, True])
def test_the_rest_of_a_rotated_log_is_found_though_its_rows_are_all_alike(bare_job, way, names_all):
    def score():
        bare_job(*sorted(bare_job.folder.glob("log*"), key=os.path.getmtime) * names_all)

    for count, rotates in [(5, False), (7, False), (9, True), (3, False)]:
        bare_job.add([{"flow": 30 + count, "head": 4}] * count)
        bare_job.rotate(way) if rotates else score()
    score()
    assert len(bare_job.results) == 24


def test_rows_with_no_time_or_id_are_skipped_in_an_overlap_but_not_when_equal_by_chance(bare_job):
    rows = bare(plant_rows(40, 1))
    bare_job(bare_job.export("1.csv", rows[10:30]), bare_job.export("2.parquet", rows))
    assert len(bare_job.results) == 40
    bare_job(bare_job.export("3.csv", rows[::7]))
    assert len(bare_job.results) == 46
    few = np.random.default_rng(0).integers(2, size=(3, 50, 2)).tolist()
    bare_job(*(bare_job.export(f"few{i}.csv", [{"flow": a, "head": b} for a, b in few[i]]) for i in range(3)))
    assert len(bare_job.results) == 196


def test_a_log_that_was_rotated_out_of_reach_is_reported_once(job):
    rows = named(plant_rows(40, 1, 600))
    for start in (0, 10):
        job.add(rows[start : start + 10])
        job()
    job.export("log.csv", rows[30:])
    ran = attempt(*job.command())
    assert ran.status == 2 and "after its line 21 are lost" in ran.err
    job()
    assert job.ids == ids_of(rows[:20] + rows[30:])


def test_a_file_that_cannot_be_read_fails_the_run_but_not_the_other_files(job):
    rows = named(plant_rows(10, 1, 600))
    (bad := job.folder / "bad.csv.gz").write_bytes(gzip.compress(as_csv(rows[:5]).encode())[:-20])
    ran = attempt(*job.command(bad, job.export("good.csv", rows[5:])))
    assert ran.status == 2 and "bad.csv.gz" in ran.err.splitlines()[-1] and job.ids == ids_of(rows[5:])
    job(job.export("bad.csv.gz", rows[:5]))
    assert sorted(job.ids) == ids_of(rows)


@posix
def test_following_waits_for_the_log_and_finds_what_was_rotated_while_it_ran_or_was_stopped(job):
    rows, command = named(plant_rows(130, 1, 600)), [*job.command(), "--follow"]
    with started(*command) as process:
        assert "Waiting for" in process.stderr.readline()
        job.add(rows[:30])
        wait_until(lambda: len(job.results) == 30)
        process.send_signal(signal.SIGSTOP)
        job.add(rows[30:50])
        job.rotate("copy")
        with job.log.open("r+") as file:  # A writer that does not append leaves zeros before its rows.
            file.seek(5000)
            file.write(as_csv(rows[50:60], header=False))
        process.send_signal(signal.SIGCONT)
        wait_until(lambda: len(job.results) == 60)
    for start, way in [(60, "rename"), (80, "gzip")]:
        job.add(rows[start : start + 20])
        job.rotate(way)
    job.add(rows[100:])
    with started(*command) as process:
        wait_until(lambda: len(job.results) >= 130)
        process.terminate()
        assert process.wait(60) == 143
    assert sorted(job.ids) == sorted(ids_of(rows))
    job.export("log.csv", named(plant_rows(1, 2, 900), "later"))
    with started(*command) as process:
        wait_until(lambda: len(job.results) == 131)
        process.terminate()
        assert process.wait(60) == 2 and "are lost" in process.stderr.read()


def test_following_an_empty_log_finds_rows_that_came_and_were_rotated_between_two_looks(job, monkeypatch):
    rows = named(plant_rows(20, 1, 600))

    def writer():
        job.add(rows[:10])
        job.rotate("copy")
        job.add(rows[10:])
        yield
        raise KeyboardInterrupt

    job.log.touch()
    monkeypatch.setattr(time, "sleep", lambda _, steps=writer(): next(steps))  # noqa: B008
    assert attempt(*job.command(), "--follow").status == 130 and job.ids == ids_of(rows)


def test_an_update_or_a_new_fit_keeps_the_place_the_open_events_and_the_outputs(job, models):
    rows, events = named(plant_rows(120, 1, 600, range(30, 70))), job.folder / "events.csv"
    faults = job.export("faults.csv", named(plant_rows(20, 4, 900, range(20)), "f"))
    changes = [
        lambda: run("update", job.model, "--anomalies", faults),
        lambda: shutil.copy(models / "refitted.mv", job.model),
        lambda: None,
    ]
    for (start, end), change in zip([(0, 40), (40, 50), (50, 120)], changes, strict=True):
        job.add(rows[start:end])
        run(*job.command(), "--events", events, "--force")
        change()
    assert job.ids == ids_of(rows) and all(row["is_anomaly"] == "1" for row in job.results[30:70])
    assert [bool(job.results[row]["resembles"]) for row in (35, 45, 55)] == [False, True, False]
    long = [event for event in read_csv(events) if int(event["first_row"]) <= 31 and int(event["last_row"]) >= 68]
    assert [event["status"] for event in long] == ["closed", "closed"]


def test_the_state_is_bounded_but_keeps_all_that_one_run_reads(job, monkeypatch):
    monkeypatch.setattr(seen_rows, "FEWEST_KEPT", 30)
    monkeypatch.setattr(bookmarks, "MOST_BOOKMARKS", 3)
    rows = named(plant_rows(200, 1, 600))
    for start in range(0, 100, 10):
        job(job.export("export.csv", rows[max(start - 5, 0) : start + 10]))
    saved = load_state(job.state)
    assert len(saved["seen_rows"]["hashes"]) == 30 and len(json.loads(saved["bookmarks"])) == 3
    files = [job.export(f"{start}.csv", rows[start : start + 10]) for start in range(100, 200, 10)]
    assert "Scored 100 rows" in job(*files).err and "Skipped" not in job(*files).err
    job(job.export("all.parquet", rows[100:]))
    assert job.ids == ids_of(rows)


def test_many_files_are_neither_each_saved_nor_each_compared_with_all(bare_job, monkeypatch):
    files = [bare_job.export(f"{seed}.csv", bare(plant_rows(2, seed))) for seed in range(60)]
    calls = Counter()
    for owner, name in [(StateFile, "save"), (bookmarks.Bookmark, "is_in")]:

        def counted(*arguments, name=name, method=getattr(owner, name), **options):  # noqa: B008
            calls[name] += 1
            return method(*arguments, **options)

        monkeypatch.setattr(owner, name, counted)
    monkeypatch.setattr("manyview.cli.live_run._SAVING_SHARE", 1e-9)
    bare_job(*files)
    assert len(bare_job.results) == 120 and calls["save"] <= 3 and calls["is_in"] <= 60


class Killed(BaseException):
    """Like SIGKILL, it lets a run tidy nothing up."""


def run_and_maybe_kill(command, rng, monkeypatch):
    """The kill comes before a save of the state, or after it and within the writing of the results."""
    steps_left = iter(range(rng.integers(4) if rng.random() < 0.4 else 10**6))

    def save(*arguments, whole=StateFile.save, **parts):
        if next(steps_left, None) is None:
            raise Killed
        whole(*arguments, **parts)

    def append(path, text, durably, whole=held_output.append):
        if next(steps_left, None) is None:
            whole(path, text[: rng.integers(len(text) + 1)])
            raise Killed
        whole(path, text)

    with monkeypatch.context() as patch:
        patch.setattr(StateFile, "save", save)
        patch.setattr(held_output, "append", append)
        patch.setattr("manyview.cli.live_run._SAVING_SHARE", rng.choice([1e-9, 1e9]))
        try:
            run(*command)
        except Killed:
            return True
    return False


@pytest.mark.parametrize("seed", range(int(os.environ.get("MANYVIEW_TRIALS", "12"))))
def test_any_mix_of_files_overlaps_orders_stamps_rotations_kills_and_updates(job, models, monkeypatch, seed):
    rng = np.random.default_rng(seed)
    rows = named(plant_rows(150, seed, 600, range(40, 60)))
    for row in rng.choice(rows, 4):
        row["time"] = rng.choice(["2099-01-01T00:00:00", "2031-03-01T22:00:00", "1999-01-01T00:00:00", ""]).item()
    exports, delivered, logged = [], set(), 3
    job.add(rows[:logged])
    job()
    for step in range(14):
        action = rng.choice(["grow", "export", "rotate", "update", "run"], p=[0.25, 0.25, 0.15, 0.05, 0.3])
        if action == "grow":
            job.add(rows[logged : (logged := logged + rng.integers(1, 10))])
        elif action == "export":
            some = rows[(start := rng.integers(max(logged - 10, 1), logged + 10)) : start + rng.integers(1, 25)]
            some = [some, some[::-1], list(rng.permutation(some))][rng.integers(3)]
            exports.append(job.export(f"day{step}{rng.choice(['.csv', '.csv.gz', '.jsonl', '.parquet'])}", some))
            delivered.update(ids_of(some))
        elif action == "rotate":
            job.rotate(rng.choice(["rename", "copy", "gzip"]))
            time.sleep(0.01)  # A file's time of change has a coarse clock.
        elif action == "update":
            shutil.copy(models / rng.choice(["log.mv", "refitted.mv"]), job.model)
        else:
            rotated = list(job.folder.glob("log.csv.*")) * rng.integers(2)
            run_and_maybe_kill(job.command(*rng.permutation([job.log, *rotated, *exports])), rng, monkeypatch)
    job(job.log, *exports)
    assert Counter(job.ids) == Counter(delivered.union(ids_of(rows[:logged])))

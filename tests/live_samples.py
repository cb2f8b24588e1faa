"""A small plant's log, and real processes to send it to."""

import csv
import io
import json
import os
import re
import subprocess
import sys
import time
from contextlib import contextmanager

import httpx
import numpy as np
from command_line import read_csv, run

import manyview as mv

MANYVIEW = [sys.executable, "-m", "manyview"]
PATIENCE = 120


def plant_rows(n, seed, start=0, faulty=()):
    """Two machines that take turns. In the `faulty` rows the flow collapses."""
    rng = np.random.default_rng(seed)
    load, noise = rng.normal(size=n), 0.3 * rng.normal(size=(2, n))
    times = np.datetime64("2031-03-01T08:00:00") + 10 * (start + np.arange(n))
    return [
        {
            "time": str(times[i]),
            "machine": "ab"[i % 2],
            "flow": round(30 + load[i] + noise[0, i] - 20 * (i in faulty), 3).item(),
            "head": round(4 + load[i] + noise[1, i], 3).item(),
            "mode": ("run", "rinse")[int(rng.random() < 0.3)],
        }
        for i in range(n)
    ]


def as_csv(rows, header=True):
    writer = csv.DictWriter(text := io.StringIO(), list(rows[0]), lineterminator="\n")
    writer.writerows([dict(zip(rows[0], rows[0], strict=True))] * header + rows)
    return text.getvalue()


def json_lines(text):
    return [json.loads(line) for line in text.splitlines()]


class Plant:
    def __init__(self, folder):
        self.path, self.rows = folder / "plant.mv", plant_rows(120, 1, 600, [*range(30, 50), *range(108, 120)])
        self.model = mv.fit(plant_rows(600, 0), group="machine", window=4)
        mv.save(self.model, self.path)
        (folder / "log.csv").write_text(as_csv(self.rows))
        self.results = run("score", self.path, folder / "log.csv", "--events", folder / "events.csv").rows
        self.events = read_csv(folder / "events.csv")
        assert len(self.events) >= 4

    def assert_same_results(self, results, rows=slice(None)):
        expected = self.results[rows]
        for name in ("id", "time", "machine", "is_anomaly", "top_view"):
            assert [str(row[name]) for row in results] == [row[name] for row in expected]
        scores = [[float(row["anomaly_score"]) for row in table] for table in (results, expected)]
        np.testing.assert_allclose(*scores, rtol=1e-3, atol=1e-3)

    def assert_same_events(self, changes, still_open=()):
        """Every event opens once, and ends as it does in the file."""
        names = ("machine", "start", "end", "first_row", "last_row", "peak_row", "rows")
        ended = [change for change in changes if change["status"] == "closed"] + list(still_open)
        found, expected = ([tuple(str(e[n]) for n in names) for e in events] for events in (ended, self.events))
        assert sorted(found) == sorted(expected)
        opened = [(change["machine"], change["start"]) for change in changes if change["status"] == "open"]
        assert sorted(opened) == sorted(event[:2] for event in expected)


@contextmanager
def started(*arguments, **environment):
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    command, environment = [*MANYVIEW, *map(str, arguments)], os.environ | {"MANYVIEW_TOKEN": ""} | environment
    with subprocess.Popen(command, text=True, env=environment, **pipes) as process:
        try:
            yield process
        finally:
            process.kill()


@contextmanager
def serving(model, *options, **environment):
    """The real server on a free loopback port, and a client of it."""
    with started("serve", model, "--port", 0, *options, **environment) as process:
        said = ""
        while not (address := re.search(r"http://127\.0\.0\.1:\d+", said)):
            said += (line := process.stderr.readline())
            assert line, said
        with httpx.Client(base_url=address[0], timeout=PATIENCE, trust_env=False) as client:
            yield client, process


def wait_until(condition):
    for _ in range(PATIENCE * 20):
        if condition():
            return
        time.sleep(0.05)
    raise AssertionError("It did not happen.")

"""A running job notices by the clock that rows have stopped coming."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from live_samples import serving, wait_until

import manyview as mv


def ten_a_second(n, start):
    rng = np.random.default_rng(n)
    times = pd.date_range(start, periods=n, freq="100ms").strftime("%Y-%m-%d %H:%M:%S.%f")
    return pd.DataFrame({"time": times, "flow": rng.normal(30, 1, n), "head": rng.normal(5, 0.2, n)})


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    path = tmp_path_factory.mktemp("silence") / "model.mv"
    mv.save(mv.fit(ten_a_second(2000, "2024-01-01"), sensor_log=True), path)
    return path


@pytest.mark.parametrize("is_piped", [False, True])
def test_a_log_or_a_pipe_that_has_stopped_gives_an_event(model, tmp_path, is_piped):
    ten_a_second(3, "2024-01-02").to_csv(tmp_path / "log.csv", index=False)
    events = tmp_path / "events.jsonl"
    source = ["-"] if is_piped else [tmp_path / "log.csv", "--follow"]
    command = ["score", model, *source, "-o", tmp_path / "scores.csv", "--events", events]
    with subprocess.Popen([sys.executable, "-m", "manyview", *command], stdin=subprocess.PIPE) as job:
        try:
            job.stdin.write((tmp_path / "log.csv").read_bytes())
            job.stdin.flush()
            wait_until(lambda: events.exists() and "no row has come" in events.read_text())
        finally:
            job.terminate()
    assert '"critical"' in events.read_text()


def test_the_service_has_an_event_when_its_rows_stop(model):
    with serving(model) as (client, _):
        assert client.post("/score", json=ten_a_second(3, "2024-01-02").to_dict("records")).status_code == 200
        wait_until(lambda: "no row has come" in client.get("/events").text)

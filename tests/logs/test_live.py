"""Accepting an event by its name, and silence in a live run."""

import time

import numpy as np
import pandas as pd
import pytest
from command_line import attempt, refusal, run
from machines import DAY, shop, timed

import manyview as mv
from manyview.model import event_rows


@pytest.fixture(scope="module")
def fitted():
    return mv.fit(shop(14), false_events="1/week")


@pytest.fixture
def folder(fitted, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    mv.save(fitted, "shop.mv")
    return tmp_path


def upgraded(days, seed=1):
    log = shop(days, seed)
    return log.assign(memory=log.memory + 6 * (log.index >= 100))


def test_an_event_is_accepted_by_its_name(folder):
    upgraded(3).to_csv("log.csv", index=False)
    run("score", "shop.mv", "log.csv", "-o", "scores.csv", "--events", "events.csv")
    event = pd.read_csv("events.csv").iloc[0]
    assert event.standing == "memory"
    assert f"Accepted {3 * DAY - 100} rows" in run("update", "shop.mv", "--accept-event", event.event).err
    later = upgraded(3, 2)
    later.loc[500:520, "memory"] += 6
    rows = mv.load("shop.mv").score(later).to_frame()
    assert rows.is_anomaly[150:500].mean() < 0.03 and (rows.standing == "").all() and rows.is_anomaly[500:520].all()
    assert "No event 'eaaaaaaa' is known" in refusal("update", "shop.mv", "--accept-event", "eaaaaaaa")
    assert "No event" in refusal("update", "shop.mv", "--accept-event", "../shop.mv")


def test_a_running_job_goes_on_and_its_accepted_event_ends(folder):
    def score(rows):
        log[:rows].to_csv("log.csv", index=False)
        run("score", "shop.mv", "log.csv", "-o", "scores.csv", "--events", "events.csv", "--state", "job.state")
        return pd.read_csv("events.csv")

    log = upgraded(4)
    score(DAY)
    (name,) = score(2 * DAY).event
    assert f"Accepted {2 * DAY - 100} rows" in run("update", "shop.mv", "--accept-event", name).err
    assert score(4 * DAY).query("event == @name").status.tolist() == ["open", "closed"]
    scores = pd.read_csv("scores.csv")
    assert len(scores) == len(log) and scores.standing[2 * DAY :].isna().all()
    assert scores.is_anomaly[2 * DAY :].mean() < 0.03


def test_a_change_stays_standing_when_the_model_is_updated():
    model, log = mv.fit(shop(14), false_events="1/week", settle="2400rows"), upgraded(14)
    stream = model.stream()
    stream.score(log[: 11 * DAY])
    (event,) = (own for own in stream.open_events if own["standing"] == "memory")
    stream = mv.update(model, accept=shop(1, 3)).stream(stream.state)
    rows = stream.score(log[11 * DAY :]).to_frame()
    assert (rows.standing == "memory").all() and rows.is_anomaly.mean() < 0.02
    assert [own["event"] for own in stream.open_events if "memory" in own["reason"]] == [event["event"]]


def test_an_event_is_accepted_where_every_sensor_wanders():
    rng = np.random.default_rng(0)
    log = timed(pd.DataFrame(rng.normal(size=(1500, 2)).cumsum(0), columns=["flow", "heat"]))
    model, later = mv.fit(log[:1200]), log[1200:].assign(heat=log.heat + 200)
    assert mv.update(model, accept=later).score(later).columns["is_anomaly"].mean() < 0.1


def test_only_the_last_events_are_kept(folder, monkeypatch):
    monkeypatch.setattr(event_rows, "MOST_EVENTS", 2)
    log = shop(3, 1)
    log.assign(memory=log.memory + 99 * (log.index % 200 == 9)).to_csv("log.csv", index=False)
    run("score", "shop.mv", "log.csv", "-o", "scores.csv", "--events", "events.csv")
    assert len(pd.read_csv("events.csv")) > 2 and len(list((folder / ".shop.mv.events").iterdir())) == 2


def test_silence_is_one_event_that_ends_when_rows_come_again(fitted):
    stream, log = fitted.stream(), shop(1, 1)
    stream.score(log[:100])
    assert not stream.notice_silence(0) and not stream.notice_silence(3600)
    stream.score(log[100:101])
    assert not stream.notice_silence(3700) and not stream.notice_silence(4000)
    stream = fitted.stream(stream.state)
    (event,) = stream.notice_silence(3700 + 3600)
    assert (event["reason"], event["severity"]) == ("no row has come for 60 min", "critical")
    assert not stream.notice_silence(1e6) and stream.open_events == [event]
    stream.score(log[120:])
    assert not stream.opened and [one["event"] for one in stream.closed] == [event["event"]]


def test_a_cron_job_fails_once_its_export_has_stopped(folder, monkeypatch):
    def status(hours):
        monkeypatch.setattr(time, "time", lambda: start + hours * 3600)
        return attempt(
            "score", "shop.mv", "log.csv", "-o", "scores.csv", "--state", "job.state", "--fail-on-event"
        ).status

    start = time.time()
    shop(1, 1).to_csv("log.csv", index=False)
    assert [status(hours) for hours in (0, 25, 50, 75)] == [0, 0, 3, 0]

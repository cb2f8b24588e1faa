"""Alarm budgets, the figures of events, and the report of a log."""

import numpy as np
import pytest
from command_line import refusal, run
from hypothesis import given
from hypothesis import strategies as st
from machines import FAULTY, TRAINING, fan, heated

import manyview as mv
from manyview.detect.alarm import Alarm
from manyview.model.events import EventTracker, event_table
from manyview.model.scores import Scores
from manyview.model.timing import event_figures

WEEK = 7 * 1440


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder, log = tmp_path_factory.mktemp("fan"), heated(fan()).assign(fault=1 * FAULTY)
    log[:TRAINING].to_csv(folder / "train.csv", index=False)
    log[TRAINING:].to_csv(folder / "test.csv", index=False)
    return folder


@pytest.fixture(scope="module")
def table_source():
    return mv.fit([{"x": x % 7} for x in range(30)]).source


def test_a_budget_is_kept_within_a_factor_of_two():
    log = fan(n=14 * WEEK)[["inlet", "rpm", "winding", "time"]]
    model = mv.fit(log[: 2 * WEEK], false_events="2/week")
    assert 12 <= len(model.score(log[2 * WEEK :]).events()["rows"]) <= 48
    assert model.score(heated(fan(seed=1))).to_frame().is_anomaly[FAULTY].mean() > 0.95


def test_a_budget_holds_for_independent_rows_too():
    log = fan(n=30_000).sample(frac=1, random_state=0).assign(time=fan(n=30_000).time.to_numpy())
    model = mv.fit(log[:2000], false_events="1/1000rows", sensor_log=False)
    assert 10 <= len(model.score(log[2000:]).events()["rows"]) <= 70


def test_fit_and_evaluate_speak_of_events(files):
    model = files / "budget.mv"
    said = run("fit", files / "train.csv", "--label", "fault", "--false-events", "1/day", "-o", model).err
    assert "about 1 per day" in said
    figures = run("evaluate", model, files / "test.csv", "--json").json
    assert (figures["faults"], figures["faults_caught"], figures["median_delay_seconds"]) == (1, 1, 60)
    assert figures["false_events_per_day"] == pytest.approx(figures["false_events"] * 1440 / 1000)
    assert "60 s (1 row" in run("evaluate", model, files / "test.csv").out
    looser = run("evaluate", model, files / "test.csv", "--json", "--false-alarm-rate", 0.3).json
    assert looser["false_alarm_rate"] > figures["false_alarm_rate"] + 0.05


def test_calibrate_keeps_the_budget(files):
    model, noisier = files / "calibrated.mv", fan(seed=3, n=6000)
    noisier.assign(winding=noisier.winding + 1).to_csv(files / "later.csv", index=False)
    run("fit", files / "train.csv", "--ignore", "fault", "--false-events", "1/day", "-o", model)
    before = mv.load(model).threshold
    run("calibrate", model, files / "later.csv", "--force")
    after = mv.load(model)
    assert after.threshold > before
    assert len(after.score(files / "later.csv").events()["rows"]) <= 9


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["--false-events", "often"], "such as 1/week"),
        (["--false-events", "0/week"], "above zero"),
        (["--false-events", "1/fortnight"], "no duration"),
        (["--false-events", "1/week", "--false-alarm-rate", 0.01], "not both"),
        (["--false-events", "1/week", "--ignore", "time"], "time order"),
        (["--false-events", "1/week", "--ignore", "time", "--sensor-log"], "per rows"),
    ],
)
def test_a_bad_budget_is_refused(files, options, words):
    assert words in refusal("fit", files / "train.csv", *options, "-o", files / "refused.mv")


@given(
    st.lists(st.tuples(st.booleans(), st.integers(0, 1)), min_size=1, max_size=40), st.integers(0, 3), st.integers(1, 3)
)
def test_events_at_hand_are_those_of_the_tracker(table_source, rows, gap, least):
    flagged, sequences = np.array(rows).T
    alarm, row = Alarm(gap_rows=gap, least_rows=least), np.arange(len(rows))
    tracker = EventTracker(alarm, table_source)
    results = {"id": row, "is_anomaly": flagged, "anomaly_score": 1.0 * row, "top_view": row, "source": sequences}
    tracked = event_table(tracker.add(Scores(results, None))[1] + tracker.finish())
    first, _, last = alarm.rule.find(flagged == 1, sequences=sequences)
    assert sorted(zip(first, last, strict=True)) == list(zip(tracked["first_row"], tracked["last_row"], strict=True))


def test_event_figures():
    flagged = np.array([mark == "x" for mark in "xx.....xxx.....x."])
    faulty = np.array([mark == "f" for mark in ".....ffff...fff.."])
    alarm = Alarm(gap_rows=1, least_rows=2, row_seconds=8640.0)
    assert event_figures(alarm, flagged, faulty, np.zeros(17), np.zeros(17), 10.0 * np.arange(17)) == {
        "false_events": 1,
        "false_events_per_day": 1.0,
        "faults": 2,
        "faults_caught": 1,
        "median_delay_rows": 3.0,
        "median_delay_seconds": 30.0,
    }


def test_events_have_a_reason_and_the_report_their_bands(files):
    run("fit", files / "train.csv", "--label", "fault", "-o", files / "plain.mv")
    outputs = ["-o", files / "scores.csv", "--events", files / "events.csv", "--report", files / "page.html"]
    assert "winding is" in run("score", files / "plain.mv", files / "test.csv", *outputs).err
    assert "winding is" in (files / "events.csv").read_text().splitlines()[-1]
    assert '"charts":[{"name":"winding"' in (files / "page.html").read_text("utf-8")

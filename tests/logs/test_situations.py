"""With no option, a log's model flags faults and accepts what machines usually do."""

import numpy as np
import pandas as pd
import pytest
from command_line import run
from machines import FAULT, FAULTY, ROWS, TRAINING, fan, heated, judged, noise, timed
from orders import orders

import manyview as mv
from manyview.detect.logs.check import LogCheck

ROW = np.arange(ROWS)


def rng():
    return np.random.default_rng(1)


def is_log(model):
    return isinstance(model.estimator.scorer_.checks[0], LogCheck)


def with_cells(log, column, rows, values):
    log.loc[rows, column] = values
    return log


def fleet():
    log = fan()
    return log.assign(winding=log.winding + 3 * (ROW % 4), unit=[f"fan {i}" for i in ROW % 4])


SITUATIONS = {
    "steady": fan,
    "a stop, and a longer one later": lambda: fan(1.0 - ((ROW // 100 == 7) | (ROW // 200 == 11))),
    "three regimes in a row": lambda: fan(
        np.array([0.6, 1, 1.4])[np.where(ROW < TRAINING, ROW // 600, ROW // 300 % 3)]
    ),
    "starts and stops": lambda: fan(np.clip(4 * np.sin(ROW / 24) + 2, 0, 1)),
    "seasons": lambda: fan(outside=15 + 10 * np.cos(ROW / 270)),
    "a wandering sensor": lambda: fan().assign(level=np.cumsum(rng().normal(size=ROWS))),
    "a meter that only rises": lambda: fan().assign(energy=lambda log: log.power.cumsum()),
    "coarse readings": lambda: fan().round({"outside": 0, "inlet": 0, "power": 0, "winding": 0}),
    "empty cells": lambda: with_cells(fan(), "power", rng().random(ROWS) < 0.3, np.nan),
    "a sensor that was fitted late": lambda: with_cells(fan(), "power", ROW < 1450, np.nan),
    "spikes in training": lambda: with_cells(fan(), "winding", [100, 700, 701, 1500], 900.0),
    "an upset in training": lambda: with_cells(fan(), "rpm", slice(900, 999), 1400 + noise(rng(), 150, 0, 100)),
    "nights without rows": lambda: fan().assign(time=lambda log: log.time + pd.to_timedelta(ROW // 200 * 12, "h")),
    "a new batch every few hours": lambda: fan().assign(batch=[f"lot-{i}a" for i in ROW // 150]),
}


@pytest.mark.parametrize("name", SITUATIONS)
def test_a_hot_winding_is_flagged_and_named(name):
    normal, faulty = judged(heated(SITUATIONS[name]()))
    assert normal.is_anomaly.mean() < 0.08
    assert faulty.is_anomaly.mean() > 0.95
    assert faulty.reason.str.contains(r"winding is [\d.]+; expected [\d.]+ to [\d.]+").mean() > 0.85
    assert faulty.reason.str.startswith("winding").mean() > 0.6


def test_a_shift_within_the_noise_adds_up():
    _, faulty = judged(heated(fan(), 1.0))
    assert faulty.is_anomaly.mean() > 0.8
    assert faulty.reason.str.contains("winding has (?:averaged at least .* above|been higher)").mean() > 0.4


@pytest.mark.parametrize(
    ("column", "values", "reason"),
    [
        ("power", 11.2, "power is frozen at 11.2"),
        ("power", np.nan, "power is dead: no reading for 200 rows"),
        ("mode", "trip", "mode is trip, which was never seen in training"),
        ("door", 1, "door is 1; it was always 0"),
    ],
)
def test_a_stopped_sensor_or_a_new_state_is_named_as_such(column, values, reason):
    log = fan().assign(mode=np.where(ROW // 250 % 2, "auto", "hand"), door=0)
    normal, faulty = judged(with_cells(log, column, FAULTY, values))
    assert normal.is_anomaly.mean() < 0.08
    assert faulty.is_anomaly.mean() > 0.95
    assert faulty.reason.iloc[-1].startswith(reason)


@pytest.mark.parametrize("gone", [ROW > 100, ROW > TRAINING - 150], ids=["early", "late"])
def test_a_sensor_that_was_gone_in_training_is_no_news(gone):
    normal, faulty = judged(with_cells(with_cells(fan(), "power", gone, -200), "rpm", FAULTY, np.nan))
    assert normal.is_anomaly.mean() < 0.08
    assert faulty.reason.iloc[-1].startswith("rpm is dead")


def test_a_sensor_may_rest_at_zero_for_longer_than_in_training():
    stopped = (ROW // 50 == 10) | (ROW // 400 == 5)
    normal, _ = judged(with_cells(fan(1.0 - stopped), ["rpm", "power"], stopped, 0.0))
    assert not normal.reason.str.contains("frozen").any()


def test_a_noisier_sensor_is_flagged():
    log = fan()
    _, faulty = judged(log.assign(winding=log.winding + FAULTY * noise(rng(), 0.8, 0)))
    assert faulty.is_anomaly[32:].mean() > 0.8
    assert faulty.reason.str.contains("winding is noisier").any()


def test_a_state_explains_its_regime():
    state = np.repeat(rng().choice(["idle", "run"], ROWS // 40), 40)
    log = timed({"amps": np.where(state == "run", 12, 3) + noise(rng(), 0.2), "state": np.where(FAULTY, "idle", state)})
    normal, faulty = judged(log)
    assert normal.is_anomaly.mean() < 0.08
    assert faulty.is_anomaly[state[FAULT:] == "run"].mean() > 0.9


@pytest.mark.parametrize("wave", [np.sin, lambda phase: 1.0 * (np.sin(phase) > 0.5)], ids=["sine", "switch"])
def test_a_changed_rhythm_is_flagged_though_every_value_is_usual(wave):
    signal = wave(np.cumsum(np.where(FAULTY, 0.16, 0.1)))
    normal, faulty = judged(timed({"signal": signal + noise(rng(), 0.05, 0) * (wave is np.sin), "spare": 0}))
    assert normal.is_anomaly.mean() < 0.08
    assert faulty.is_anomaly.mean() > 0.8
    assert faulty.reason.str.contains("shape or rhythm").any()


def test_the_time_of_day_explains_a_sensor():
    log = timed({"kw": 50 + 20 * np.sin(ROW * np.pi / 12) * (ROW // 24 % 7 < 5) + noise(rng(), 2)}, "1h")
    # A weekend that looks like a working day.
    saturday = 24 * (7 * 15 + 5) + np.arange(3, 10)
    log.loc[saturday, "kw"] += 20 * np.sin(saturday * np.pi / 12)
    normal, _ = judged(log)
    assert normal.is_anomaly.mean() < 0.08
    assert normal.is_anomaly.iloc[saturday - TRAINING].all()


def test_each_machine_has_its_own_baseline():
    log = fleet()
    # The coolest fan gets as warm as another one always is.
    normal, faulty = judged(log.assign(winding=log.winding + 6 * FAULTY * (ROW % 4 == 0)), group="unit")
    assert normal.is_anomaly.mean() < 0.08
    assert faulty.is_anomaly[faulty.unit == "fan 0"].all()
    assert faulty.is_anomaly[faulty.unit != "fan 0"].mean() < 0.1


def test_an_unknown_machine_is_held_to_the_fleets_range(caplog):
    model, new = mv.fit(fleet(), group="unit"), fan(seed=2, n=1200)[::4].assign(unit="fan 9")
    assert model.score(new.assign(winding=new.winding + 11)).to_frame().is_anomaly.mean() < 0.08
    assert "Training lacked the group 'fan 9'" in caplog.text
    assert model.score(new.assign(winding=new.winding + 40)).to_frame().is_anomaly.mean() > 0.95


def test_context_explains_but_is_never_the_alarm():
    log = fan(outside=15 + 12 * (ROW > 2200))
    normal, faulty = judged(heated(log), context=["outside", "inlet"])
    assert normal.is_anomaly.mean() < 0.08
    assert judged(heated(fan()), context=["outside", "inlet"])[1].is_anomaly.mean() > 0.95
    assert not pd.concat([normal, faulty]).reason.str.contains("outside|inlet").any()
    assert judged(log)[0].is_anomaly[-500:].mean() > 0.9


@pytest.mark.parametrize("options", [{}, {"window": 30}, {"window": 30, "sensor_log": False}], ids=str)
def test_short_files_are_judged(options):
    log = heated(fan(), 15)
    model = mv.fit(log[:TRAINING], **options)

    def flagged(start):
        files = (log[row : row + 10] for row in range(start, start + 200, 10))
        return np.mean([model.score(file).to_frame().is_anomaly for file in files])

    assert flagged(FAULT) > 0.9
    assert flagged(TRAINING) < 0.12


def test_the_view_of_the_faulty_sensor_is_blamed():
    _, faulty = judged(heated(fan()), view=["air=outside,inlet", "drive=rpm,power", "heat=winding"])
    assert (faulty.top_view == "heat").mean() > 0.9
    assert faulty.score_heat.min() > 3


def test_independent_events_keep_the_table_detector():
    sales = orders(400, 0).drop(columns=["placed", "shipped"])
    arrivals = pd.Timestamp("2030-01-07") + pd.to_timedelta(np.cumsum(rng().exponential(600, 400)).round(), "s")
    assert not is_log(mv.fit(sales.assign(time=arrivals)))
    assert not is_log(mv.fit(timed(sales)))
    assert is_log(mv.fit(timed({"a": noise(rng(), 1, 0, 300)})))


def test_the_user_can_overrule_the_choice():
    log = fan(n=300)
    assert not is_log(mv.fit(log, sensor_log=False))
    assert not is_log(mv.fit(log, settings={"n_landmarks": 64}))
    assert is_log(mv.fit(log.drop(columns="time"), sensor_log=True))
    with pytest.raises(mv.InputError, match="at least 50 rows"):
        mv.fit(log[:30], sensor_log=True)
    with pytest.raises(mv.InputError, match="detector of its own"):
        mv.fit(log, sensor_log=True, settings={"n_landmarks": 64})


@pytest.mark.parametrize("width", [1, 3])
def test_regular_pulses_are_no_spikes_and_are_missed_when_they_stop(width):
    normal, faulty = judged(timed({"beat": (width > ROW % 120) * ~FAULTY + noise(rng(), 0.01, 0)}))
    assert normal.is_anomaly.mean() < 0.08
    assert faulty.is_anomaly[100:].mean() > 0.9


def test_a_wandering_sensor_stays_flagged_after_a_leap():
    walk = np.cumsum(rng().normal(size=6000))
    log = timed({"level": walk + 300 * (np.arange(6000) >= 5800)})
    results = mv.fit(log[:3000]).score(log[3000:]).to_frame()
    assert results.is_anomaly[:-200].mean() < 0.08
    assert results.is_anomaly[-200:].all()
    assert "has moved by" in results.reason.iloc[-1]


def test_inspect_says_what_fit_would_do(tmp_path):
    fan().to_csv(path := tmp_path / "fan.csv", index=False)
    as_log, as_table = run("inspect", path, "--window", 5).out, run("inspect", path, "--no-sensor-log").out
    assert as_log == run("inspect", path).out
    assert "read as a sensor log" in as_log and "(hour)" not in as_log and "Found view" not in as_log
    assert "sensor log" not in as_table


@pytest.mark.parametrize("share", [0.1, 0.2, 0.3])
def test_empty_cells_in_training_do_not_make_complete_rows_look_odd(share):
    log = fan()
    training, sensors = log[:TRAINING].copy(), log.select_dtypes(float).columns
    training[sensors] = training[sensors].mask(rng().random((TRAINING, len(sensors))) < share)
    model, later = mv.fit(training), log[TRAINING:]
    assert model.score(later).to_frame().is_anomaly.mean() < 0.08
    assert model.score(later.assign(winding=later.winding + 3)).to_frame().is_anomaly.mean() > 0.9


def test_a_setpoint_is_not_frozen_at_a_new_level():
    setpoint = np.array([40.0, 60, 40, 60, 40, 60, 50, 50, 60, 50])[ROW // 300]
    heat = pd.Series(setpoint).ewm(alpha=0.2).mean() + noise(rng(), 0.3)
    normal, _ = judged(timed({"setpoint": setpoint, "heat": heat, "power": 2 * setpoint + noise(rng(), 1, 0)}))
    assert not normal.reason.str.contains("frozen").any()


def test_a_sensor_of_a_mostly_idle_machine_can_freeze():
    running = (ROW % 900 < 30) | FAULTY
    amps = np.where(running, 12 + noise(rng(), 0.5), 4.0)
    amps[FAULTY] = 12.1
    _, faulty = judged(timed({"amps": amps, "air": noise(rng(), 1, 0.9)}))
    assert faulty.reason.iloc[-1].startswith("amps is frozen at 12.1")


def test_a_cycle_may_ride_on_a_drifting_level():
    signal = 10 * np.sin(ROW / 20) + ROW / 200 + noise(rng(), 0.3) + 8 * FAULTY
    normal, faulty = judged(timed({"signal": signal, "air": noise(rng(), 1, 0)}))
    assert normal.is_anomaly.mean() < 0.08
    assert faulty.is_anomaly[:10].all()


@pytest.mark.parametrize("follows", ["the wall clock", "the sun"])
def test_the_start_of_summer_time_is_no_fault(follows):
    time = pd.date_range("2024-03-01", "2024-04-20", freq="15min", tz="Europe/Berlin")
    clock = time if follows == "the wall clock" else time.tz_convert("UTC")
    cycle, errors = np.sin((clock.hour + clock.minute / 60) / 24 * 2 * np.pi), rng().normal(0, 0.05, (3, len(time)))
    log = pd.DataFrame({"time": time, "load": cycle + errors[0], "heat": 2 * cycle + errors[1], "hum": errors[2]})
    model, later = mv.fit(log[log.time < "2024-03-25"]), log[log.time > "2024-04-01"]
    assert model.score(later).to_frame().is_anomaly.mean() < 0.08
    shifted = model.score(later.assign(hum=later.hum + 0.3)).to_frame()
    assert ((shifted.is_anomaly == 1) | (shifted.standing == "hum")).mean() > 0.9


def test_a_short_log_of_one_wandering_sensor_keeps_the_rate_and_sees_a_leap():
    false_alarms, found = [], []
    for seed in range(40):
        log = timed(pd.DataFrame({"level": np.random.default_rng(seed).normal(size=800).cumsum()}))
        model, later = mv.fit(log[:200]), log[200:]
        false_alarms.append(model.score(later).columns["is_anomaly"].mean())
        leapt = later[:100].assign(level=later.level + 100 * (later.index >= 260))
        found.append(model.score(leapt).columns["is_anomaly"][60:].mean())
    assert np.mean(false_alarms) < 0.08
    assert np.mean(found) > 0.9

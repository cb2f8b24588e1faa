"""Months of monitoring: standing changes, events with causes, the calendar, totals, missing rows and fleets."""

import numpy as np
import pandas as pd
import pytest
from machines import DAY, FAULTY, TRAINING, fan, judged, noise, shop, timed
from reports import readings

import manyview as mv
from manyview.detect.logs import check


@pytest.fixture(scope="module")
def weekly():
    return mv.fit(shop(21), false_events="1/week")


def critical(results):
    events = results.events()
    return events[events.severity == "critical"].reset_index(drop=True)


def test_a_lasting_change_is_reported_once_and_hides_no_later_outage(weekly):
    log = shop(12, 1)
    log.loc[DAY : 10 * DAY - 1, "memory"] += 6
    log.loc[5 * DAY : 5 * DAY + 23, "errors"] *= 50
    log.loc[8 * DAY : 8 * DAY + 23, "visits"] = 0
    results = weekly.score(log)
    rows, events = results.to_frame(), critical(results)
    assert events.first_row.tolist() == [DAY, 5 * DAY, 8 * DAY]
    assert events.reason.str.split().str[0].tolist() == ["memory", "errors", "visits"]
    assert events.standing.tolist() == ["memory", "", ""] and events.event.is_unique
    assert (events.rows[1:] < 24 + 20).all()
    assert rows.is_anomaly[DAY : 2 * DAY].all() and (rows.standing[: 2 * DAY] == "").all()
    assert (rows.standing[DAY * 9 // 4 : 10 * DAY] == "memory").all()
    assert rows.is_anomaly[DAY * 9 // 4 : 5 * DAY].mean() < 0.02
    # The return to normal is no fault, and ends the event.
    assert rows.is_anomaly[10 * DAY :].mean() < 0.02 and (rows.standing[11 * DAY :] == "").all()
    assert log.time[10 * DAY] < pd.Timestamp(events.end[0]) < log.time[11 * DAY]


@pytest.mark.parametrize(("settle", "after"), [("never", None), ("4h", 48), ("400rows", 400)])
def test_the_time_to_settle_can_be_set(settle, after):
    log = shop(3, 1)
    rows = mv.fit(shop(7), settle=settle).score(log.assign(memory=log.memory + 6)).to_frame()
    assert rows.is_anomaly[:after].all() and (rows.standing[:after] == "").all()
    assert after is None or (rows.standing[after * 5 // 4 :] == "memory").all()


@pytest.mark.parametrize("value", [55.1, np.nan], ids=["frozen", "dead"])
def test_a_stopped_sensor_becomes_standing(weekly, value):
    results = weekly.score(shop(4, 1).assign(memory=value))
    assert results.events().standing[0] == "memory"
    assert results.to_frame().is_anomaly[2 * DAY :].mean() < 0.03


def test_a_change_that_keeps_growing_alerts_again(weekly):
    log = shop(8, 1)
    results = weekly.score(log.assign(memory=log.memory + 3 * (np.arange(len(log)) / DAY) ** 2))
    assert results.events().reason.str.startswith("memory").sum() >= 3
    assert results.to_frame().is_anomaly[DAY:].all()


def test_a_new_culprit_opens_an_event_while_another_is_open(weekly):
    log = shop(2, 1)
    log.loc[100:, "memory"] += 20
    log.loc[200:220, "errors"] += 30
    events = weekly.score(log).events()
    assert (events.first_row[:2] == [100, 200]).all() and events.last_row[1] < 240 < events.last_row[0]


def test_one_severe_row_opens_an_event(weekly):
    log = shop(1, 1)
    log.loc[100, "memory"] = 500
    assert critical(weekly.score(log)).first_row.tolist() == [100]


def test_the_budget_holds_when_later_rows_are_rougher_than_training(weekly):
    log, rng = shop(70, 1), np.random.default_rng(2)
    for row in rng.choice(len(log), 140):
        log.loc[row : row + 3, "memory"] += rng.uniform(1.5, 3)
    events = weekly.score(log).events()
    assert (events.first_row >= 28 * DAY).sum() <= 12


def test_a_year_with_shifts_and_seasons_alerts_on_every_outage():
    hours, rng = np.arange(24 * (56 + 364)), np.random.default_rng(0)
    season, cycle = np.sin(hours * 2 * np.pi / (24 * 364)), np.sin(hours * 2 * np.pi / 24)
    visits = (900 + 250 * cycle - 200 * (hours // 24 % 7 >= 5)) * (1 + 0.1 * season) + rng.normal(0, 25, len(hours))
    columns = {"visits": visits, "cpu": visits / 25 + rng.normal(0, 1, len(hours))}
    columns |= {"room": 21 + 3 * season + noise(rng, 0.4, n=len(hours)), "errors": rng.poisson(5, len(hours)) * 1.0}
    log = timed(columns | {"memory": rng.normal(50, 0.5, len(hours))}, "1h")
    training, year = log[: 24 * 56], log[24 * 56 :].reset_index(drop=True)
    for day, name, by in (40, "memory", 8), (150, "cpu", 10), (260, "memory", -15):
        year.loc[24 * day :, name] += by
    outages = 24 * np.arange(20, 364, 30) + 11
    for number, row in enumerate(outages):
        year.loc[row : row + 3, "errors" if number % 2 else ["visits", "cpu"]] *= 20 if number % 2 else 0.05
    results = mv.fit(training, false_events="1/month").score(year)
    openings = results.events().first_row
    assert len(outages) == 12 and all(openings.between(row, row + 1).any() for row in outages)
    assert len(openings) <= 12 + 3 + 12


def test_an_export_with_fewer_decimals_raises_nothing():
    rng = np.random.default_rng(0)
    log = fan().assign(pressure=2.97 + noise(rng, 0.002), level=noise(rng, 0.02, 0.95))
    model = mv.fit(log[:TRAINING])
    for decimals in (2, 1):
        assert (
            model.score(log[TRAINING:].round(dict.fromkeys(log.columns.drop("time"), decimals)))
            .columns["is_anomaly"]
            .mean()
            < 0.08
        )
    assert model.score(log[TRAINING:].assign(rpm=1400.25)).columns["is_anomaly"].mean() > 0.95


def test_a_change_that_is_tiny_beside_the_range_raises_nothing():
    rng = np.random.default_rng(0)
    load = noise(rng, 100, 0.9)
    log = timed({"load": load, "copy": load + noise(rng, 0.2, 0)})
    assert judged(log.assign(copy=log["copy"] + 1.5 * FAULTY))[1].is_anomaly.mean() < 0.08
    assert judged(log.assign(copy=log["copy"] + 20 * FAULTY))[1].is_anomaly.mean() > 0.95


@pytest.mark.parametrize(
    ("options", "harmless", "harmful"),
    [
        ({"direction": ["winding=up"]}, -6, 6),
        ({"direction": ["wind*=down"]}, 6, -6),
        ({"least_change": ["winding=5"]}, 3, 9),
    ],
)
def test_a_user_can_say_which_changes_matter(options, harmless, harmful):
    log = fan()
    model, later = mv.fit(log[:TRAINING], **options), log[TRAINING : TRAINING + 400]
    assert model.score(later.assign(winding=later.winding + harmless)).columns["is_anomaly"].mean() < 0.1
    assert model.score(later.assign(winding=later.winding + harmful)).columns["is_anomaly"].mean() > 0.95


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"settle": "soon"}, "no duration"),
        ({"settle": "0rows"}, "no time at all"),
        ({"settle": "1day", "sensor_log": False}, "is for a sensor log"),
        ({"direction": ["winding"]}, "COLUMNS=VALUE"),
        ({"direction": ["winding=left"]}, "up or down"),
        ({"least_change": ["windng=1"]}, "winding"),
        ({"least_change": ["winding=-1"]}, "own unit"),
    ],
)
def test_bad_options_are_refused(options, words):
    with pytest.raises(mv.InputError, match=words):
        mv.fit(fan(n=200), **options)


def test_a_total_is_judged_by_its_rise_through_restarts():
    rises = np.random.default_rng(0).poisson(300, 3000) + 150 * FAULTY
    total = np.cumsum(rises)
    for restart in (900, 2300):
        total[restart:] -= total[restart]
    normal, faulty = judged(timed({"sent": total}))
    assert normal.is_anomaly.mean() < 0.08 and not normal.is_anomaly.iloc[2300 - TRAINING]
    assert faulty.is_anomaly.all() and faulty.reason.str.startswith("sent's rise is 4").mean() > 0.9


def test_an_empty_working_day_is_an_event_and_a_weekend_is_none():
    time = pd.date_range("2030-01-07", periods=96 * 35, freq="15min")
    busy = (time.day_of_week < 5) & (time.hour >= 8) & (time.hour < 17)
    holiday = time.normalize() == "2030-02-05"
    log = pd.DataFrame({"time": time, "doors": np.random.default_rng(0).poisson(0.5 + 40 * (busy & ~holiday))})
    flagged = mv.fit(log[: 96 * 28]).score(log[96 * 28 :]).columns["is_anomaly"]
    assert flagged[(busy & holiday)[96 * 28 :]].all() and flagged[~holiday[96 * 28 :]].mean() < 0.08


@pytest.mark.parametrize("due", ["is_month_start", "is_month_end"])
def test_a_monthly_batch_is_normal_on_its_day_alone(due):
    time = pd.date_range("2030-01-01", periods=1000, freq="D")
    log = pd.DataFrame({"day": time, "jobs": np.random.default_rng(0).normal(200, 10, 1000) + 900 * getattr(time, due)})
    model, later = mv.fit(log[:700]), log[700:].reset_index(drop=True)
    flagged = model.score(later).columns["is_anomaly"]
    assert flagged[later.jobs > 500].sum() <= 1 and flagged.mean() < 0.1
    assert model.score(later.assign(jobs=np.roll(later.jobs, 3))).columns["is_anomaly"][later.jobs > 500].all()


def test_missing_rows_are_an_event_unless_training_or_the_user_explains_them(weekly):
    log = shop(2, 1).drop(range(300, 340))
    events = critical(weekly.score(log))
    assert events.first_row.tolist() == [300] and "about 40 are missing" in events.reason[0]
    by_day = shop(14).query("6 <= time.dt.hour < 20")
    assert not mv.fit(by_day[:1500]).score(by_day[1500:]).to_frame().reason.str.contains("no row").any()
    idle = shop(2, 1).assign(memory=lambda log: log.memory * ~log.index.isin(range(300, 340)))
    assert not mv.fit(shop(7), only=["memory > 0"]).score(idle).to_frame().reason.str.contains("no row").any()


def unrelated(count, days=6):
    rng, row = np.random.default_rng(0), np.arange(days * DAY)
    cycles = (1 + 0.5 * np.sin(2 * np.pi * (row / DAY + rng.random())) for _ in range(count))
    sales = [10 ** rng.uniform(0, 5) * (cycle + rng.normal(0, 0.03, len(row))) for cycle in cycles]
    log = pd.concat([timed({"shop": f"s{i}", "sales": own}, "5min") for i, own in enumerate(sales)])
    return log[log.index < 5 * DAY], log[log.index >= 5 * DAY]


def test_unrelated_series_each_have_their_own_scale_and_rhythm():
    training, later = unrelated(6)
    later = later.assign(sales=later.sales.where(~later.index.isin(range(1600, 1612)), later.sales * 0.55))
    events = mv.fit(training, group="shop", false_events="1/week").score(later.reset_index(drop=True)).events()
    in_dip = pd.to_datetime(events.start).between(*later.time.loc[[1600, 1603]].unique())
    assert events.shop[in_dip].nunique() == 6 and (~in_dip).sum() <= 3


def test_many_series_are_fitted_in_parallel_with_the_same_result(monkeypatch):
    from joblib import parallel_config

    training, later = unrelated(3)
    alone = mv.fit(training, group="shop").score(later).columns["anomaly_score"]
    monkeypatch.setattr(check, "_FEWEST_IN_PARALLEL", 2)
    with parallel_config("threading"):
        np.testing.assert_array_equal(mv.fit(training, group="shop").score(later).columns["anomaly_score"], alone)


@pytest.mark.parametrize(("rows", "sensors", "memory"), [(100, 5, 0.95), (300, 6, 0.99), (60, 60, 0.5)])
def test_a_short_log_keeps_its_false_alarm_promise(rows, sensors, memory):
    def flagged(rng):
        causes = np.array([noise(rng, 1, memory, rows + 900)[500:] for _ in range(sensors // 3)]).T
        values = causes @ rng.normal(size=(sensors // 3, sensors)) + rng.normal(0, 0.2, (rows + 400, sensors))
        log = timed(pd.DataFrame(values).add_prefix("s"))
        model = mv.fit(log[:rows], sensor_log=True)
        assert model.score(log[rows:].assign(s0=log.s0[rows:] + 30 * log.s0.std())).columns["is_anomaly"][:20].all()
        return model.score(log[rows:]).columns["is_anomaly"].mean()

    assert np.mean([flagged(np.random.default_rng(seed)) for seed in range(3)]) < 0.08


def test_the_tail_of_a_fault_is_no_event_of_its_own():
    new = pd.DataFrame(readings(1500, 1, "2024-04-01"))
    new.loc[200:259, "flow"] -= 5
    new.loc[900:959, "current"] += np.linspace(0.3, 0.9, 60)
    model = mv.fit(pd.DataFrame(readings(2500, 0, "2024-03-01")), false_alarm_rate=0.005)
    openings = model.score(new).events().first_row
    assert openings[openings.between(190, 310) | openings.between(890, 1010)].tolist() == [200, 900]


def daylight(start, stamps):
    """Seven weeks of a sensor that follows the sun, stamped by Berlin's clocks; or one that follows those, in UTC."""
    rng, times = np.random.default_rng(0), pd.date_range(start, periods=96 * 49, freq="15min", tz="UTC")
    stamped, followed = (times.tz_convert("Europe/Berlin"), times)[:: 1 if stamps == "local" else -1]
    hours = (followed.hour + followed.minute / 60).to_numpy()
    light = 100 * np.sin((hours - 5) / 12 * np.pi).clip(0) + rng.normal(0, 3, len(times))
    return pd.DataFrame({"time": stamped.tz_localize(None), "light": light, "hum": rng.normal(size=len(times))})


@pytest.mark.parametrize(("start", "stamps"), [("2024-03-01", "local"), ("2024-09-27", "local"), ("2024-03-01", "UTC")])
def test_summer_time_that_the_stamps_do_not_show_gives_no_flood(start, stamps):
    log = daylight(start, stamps)
    model, later, day = mv.fit(log[: 96 * 28]), log[96 * 28 :], log[-96:].reset_index(drop=True)
    scores, stream = model.score(later).columns, model.stream()
    assert scores["is_anomaly"].mean() < 0.04
    parts = [stream.score(later[first : first + 96]).columns["anomaly_score"] for first in range(0, len(later), 96)]
    np.testing.assert_allclose(np.concatenate(parts), scores["anomaly_score"], atol=1e-3)
    assert model.score(day).columns["is_anomaly"].mean() < 0.06
    day.loc[40:47, "light"] -= 25
    assert model.score(day).columns["is_anomaly"][40:48].all()


def test_a_cycle_that_is_an_hour_late_is_flagged_where_no_clock_has_changed():
    log = daylight("2024-05-01", "local")
    late = log.assign(light=log.light.shift(4))[-96:]
    assert mv.fit(log[: 96 * 28]).score(late).columns["is_anomaly"].mean() > 0.3

import json
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from command_line import attempt, run
from hypothesis import given
from hypothesis import strategies as st
from live_samples import serving
from scipy.stats import fisher_exact

import manyview as mv
from manyview.detect.batches.summary import Distinct
from manyview.detect.batches.variation import tail
from manyview.model.batch_events import STEP_ROWS, WINDOW_ROWS
from manyview.model.file import load_state, save_state

TRAINING_DAYS = 16


def day(number, n=200):
    """A day of trips. Days differ in their share of cash payments and in how far people go."""
    rng = np.random.default_rng(number)
    distance = np.exp(rng.normal(0.6 + rng.normal(0, 0.06), 0.6, n)).round(2)
    fare = (3 + 2.5 * distance + rng.normal(0, 0.5, n)).round(1)
    cash = rng.random(n) < rng.uniform(0.15, 0.5)
    seconds = np.sort(rng.integers(0, 86_400, n)) + number * 86_400
    return pd.DataFrame(
        {
            "id": [f"T{number:03}{row:05}" for row in range(n)],
            "time": pd.Timestamp("2024-03-01") + pd.to_timedelta(seconds, "s"),
            "distance": distance,
            "fare": fare,
            "tip": np.where(cash, 0, (fare * rng.uniform(0.1, 0.3, n)).round(2)),
            "heat": rng.normal(50, 4, n).round(2),
            "seats": rng.choice([1, 2, 4], n, p=[0.6, 0.3, 0.1]),
            "payment": np.where(cash, "cash", "card"),
            "colour": rng.choice(["yellow", "green", "blue"], n, p=[0.6, 0.25, 0.15]),
        }
    )


TRAINING, TODAY = pd.concat(map(day, range(TRAINING_DAYS)), ignore_index=True), day(20)
SOME = np.random.default_rng(0).random(len(TODAY)) < 0.3


@pytest.fixture(scope="module")
def model():
    return mv.fit(TRAINING)


def found(model, batch):
    events = model.score(batch).events()
    return list(zip(events.column, events.kind, strict=True))


def changed(**columns):
    return TODAY.assign(**columns)


BROKEN = {
    "blank": (changed(fare=TODAY.fare.mask(SOME)), "fare", "; 0% in training"),
    "blank in two": (changed(fare=TODAY.fare.mask(SOME), heat=TODAY.heat.mask(SOME)), "fare", "with it: 'heat'"),
    "type": (changed(heat=TODAY.heat.astype(str).mask(SOME, "see note")), "heat", "is not a number"),
    "unit": (changed(distance=TODAY.distance * 1.609), "distance", "times as large"),
    "unit of two": (changed(fare=TODAY.fare * 100, tip=TODAY.tip * 100), "fare", "with it: 'tip'"),
    "level": (changed(heat=TODAY.heat + 4), "heat", "has a median of 5"),
    "spread": (changed(heat=50 + (TODAY.heat - 50) / 3), "heat", "mostly lies from"),
    "default": (changed(heat=TODAY.heat.mask(SOME, 50)), "heat", "is 50 in"),
    "default far out": (changed(distance=TODAY.distance.mask(SOME, -1)), "distance", "is -1 in"),
    "default category": (changed(colour="green"), "colour", "is 'green' in 100%"),
    "lost": (TODAY[TODAY.colour != "green"], "colour", "is 'green' in 0%"),
    "lost with its tips": (TODAY[TODAY.payment != "card"], "payment", "with it: 'tip'"),
    "new": (changed(colour=TODAY.colour.replace("green", "lime")), "colour", "the new value 'lime'"),
    "mix": (changed(seats=TODAY.seats.mask(SOME, 4)), "seats", "is 4 in"),
    "duplicates": (pd.concat([TODAY, TODAY]), "", "50% of rows repeat"),
    "duplicates of one": (TODAY.iloc[[*range(200), *[3] * 1529]], "", "1,530 times"),
    "keys": (changed(id=TODAY.id.mask(SOME, TODAY.id[0])), "id", "repeats in"),
    "relation": (changed(distance=np.roll(TODAY.distance, 7)), "distance", "and 'fare' no longer go together"),
    "column": (changed(note="x"), "note", "is new"),
    "volume": (TODAY.iloc[::50], "", "has 4 rows"),
    "volume high": (day(20, 900), "", "has 900 rows"),
    "freshness": (changed(time=TODAY.time - pd.DateOffset(years=50)), "time", "as old as 1974"),
    "freshness within training": (changed(time=TODAY.time - pd.Timedelta(days=15)), "time", "ends on 2024-03-06"),
    "freshness by days": (changed(time=TODAY.time - pd.Timedelta(days=7)), "time", "ends on 2024-03-14"),
    "replay": (day(3), "", "100% of rows were in the training data"),
}


@pytest.mark.parametrize("name", BROKEN)
def test_each_fault_is_one_event_that_says_what_is_wrong(model, name):
    batch, column, words = BROKEN[name]
    events = model.score(batch).events()
    assert events[["column", "kind"]].to_numpy().tolist() == [[column, name.split()[0]]], events.reason.tolist()
    assert words in events.reason[0]


def test_two_causes_are_two_events(model):
    batch = changed(heat=TODAY.heat.mask(SOME), distance=TODAY.distance * 1.609, colour="yellow")
    assert found(model, batch) == [("heat", "blank"), ("distance", "unit"), ("colour", "default")]


def test_days_that_differ_as_earlier_ones_did_have_no_event(model):
    later = [day(number) for number in range(TRAINING_DAYS, TRAINING_DAYS + 20)]
    parts = [*later, pd.concat(later), later[0][:1], later[0][:20], later[1][50:110]]
    assert [events for batch in parts if (events := found(model, batch))] == []


def test_the_same_difference_is_an_event_where_training_was_steady():
    steady = TRAINING.drop(columns="time").sample(frac=1, random_state=0)
    batch = pd.concat([TODAY[TODAY.payment == "cash"][:12], TODAY[TODAY.payment == "card"]]).drop(columns="time")
    assert found(mv.fit(steady), batch) == [("payment", "mix")]
    assert found(mv.fit(TRAINING.drop(columns="time")), batch) == []


def test_a_certain_but_tiny_change_is_no_event():
    rng = np.random.default_rng(0)
    old, new = (pd.DataFrame(rng.normal(50 + shift, 1, (8000, 2)), columns=["a", "b"]) for shift in (0, 0.15))
    assert found(mv.fit(old), new) == []


def test_many_odd_rows_with_no_common_cause_are_an_event():
    rng = np.random.default_rng(0)
    old, new = (pd.DataFrame(rng.normal(size=(n, 20))).add_prefix("x") for n in (1000, 400))
    for row in range(120):
        new.iloc[row, row % 20] = 9 * (-1) ** (row // 20)
    assert found(mv.fit(old), new) == [("", "flagged")]


def test_several_training_files_show_the_usual_volume(tmp_path):
    for number in range(5):
        day(number).drop(columns="time").to_csv(tmp_path / f"day{number}.csv", index=False)
    model, today = mv.fit(tmp_path), TODAY.drop(columns="time")
    assert found(model, today) == []
    assert found(model, today[:30]) == [("", "volume")]
    assert found(model, tmp_path / "day2.csv") == [("", "replay")]


def test_a_shift_of_text_or_of_an_array_is_an_event(tmp_path):
    rng = np.random.default_rng(0)
    words = [["".join(rng.choice(list("abcdefghijklmnop"), 6)) for _ in range(150)] for _ in range(2)]

    def notes(n, topic):
        return pd.DataFrame({"note": [" ".join(rng.choice(words[topic], 9)) for _ in range(n)], "x": rng.random(n)})

    model = mv.fit(notes(400, 0), text=["note"])
    assert found(model, notes(200, 0)) == []
    assert found(model, notes(200, 1)) == [("note", "shift")]
    mixing = rng.normal(size=(3, 40))
    for name, shift in {"old": 0, "same": 0, "moved": 1.5}.items():
        views = {"look": rng.normal(shift, 1, (300, 3)) @ mixing, "feel": rng.normal(size=(300, 30))}
        np.savez(tmp_path / name, **views)
    model = mv.fit(tmp_path / "old.npz")
    assert found(model, tmp_path / "same.npz") == []
    assert found(model, tmp_path / "moved.npz") == [("look", "shift")]


def test_a_shift_of_sounds_is_an_event():
    rng, times = np.random.default_rng(0), np.arange(2000) / 8000

    def hums(n, pitch):
        tones = np.sin(2 * np.pi * rng.normal(pitch, 60, (n, 1)) * times) + rng.normal(0, 0.1, (n, len(times)))
        return [{"hum": tone.tolist()} for tone in tones]

    model = mv.fit(hums(120, 900), sample_rate=8000)
    assert found(model, hums(60, 900)) == []
    assert [kind for _, kind in found(model, hums(60, 1050))] == ["shift"]


def test_columns_that_move_on_or_hold_for_a_day_raise_nothing():
    def moving(number):
        own = day(number, 50)
        price = np.random.default_rng(number).normal(20, 3)
        return own.assign(price=price, meter=1000 + 30 * number + own.heat * 9, lot=f"L{number:03}")

    model = mv.fit(pd.concat(map(moving, range(120))), sensor_log=False)
    # A day's rows share its price, so an odd one may get them all flagged.
    assert {kind for number in range(150, 156) for _, kind in found(model, moving(number))} <= {"flagged"}


def test_rows_in_no_order_are_judged_by_their_dates():
    def with_end(trips):
        return trips.assign(end=trips.time + pd.to_timedelta(trips.distance * 300, "s").dt.round("s"))

    model = mv.fit(with_end(TRAINING).sort_values(["colour", "heat"]))
    assert found(model, with_end(TODAY)) == []
    assert found(model, with_end(BROKEN["lost"][0])) == [("colour", "lost")]
    assert found(model, with_end(BROKEN["volume"][0])) == [("", "volume")]


@pytest.mark.parametrize(("order", "fault"), [("distance", "unit"), ("heat", "level"), ("colour", "lost")])
def test_an_undated_file_that_is_sorted_hides_no_change(order, fault):
    model = mv.fit(TRAINING.drop(columns=["id", "time"]).sort_values(order))
    assert found(model, TRAINING.sample(frac=1, random_state=0).drop(columns=["id", "time"])) == []
    assert (order, fault) in found(model, BROKEN[fault][0].drop(columns=["id", "time"]))


def test_undated_training_rows_are_a_replay_unless_the_whole_table_comes_again():
    training = TRAINING.drop(columns="time")
    model = mv.fit(training)
    assert found(model, day(3).drop(columns="time")) == [("", "replay")]
    assert found(model, pd.concat([training, TODAY.drop(columns="time")])) == []


@pytest.mark.parametrize("order", [1, -1])
def test_with_a_state_a_batch_that_is_sent_again_is_an_event(model, tmp_path, order):
    def check(name, batch=None):
        if batch is not None:
            batch.to_csv(tmp_path / name, index=False)
        options = "--state", tmp_path / "job.state", "-o", tmp_path / "scores.csv", "--fail-on-event"
        return attempt("score", tmp_path / "model.mv", tmp_path / name, *options)

    mv.save(model, tmp_path / "model.mv")
    assert [check("monday.csv", TODAY).status, check("monday.csv").status] == [0, 0]
    again = check("tuesday.csv", TODAY[::order])
    assert again.status == 3 and "tuesday.csv was scored before" in again.err
    assert check("wednesday.csv", day(22)).status == 0


def test_a_text_that_takes_over_is_an_event():
    def with_notes(trips):
        words = np.random.default_rng(len(trips)).choice(
            ["late", "rain", "bags", "call", "gate", "toll"], (len(trips), 8)
        )
        return trips.assign(note=list(map(" ".join, words)))

    model, batch = mv.fit(with_notes(TRAINING[:1000]), text=["note"]), with_notes(day(6))
    assert found(model, batch.assign(note=batch.note.mask(SOME, "none given"))) == [("note", "default")]


def test_the_taxi_days_after_training_have_at_most_one_event(data_dir):
    trips = pd.read_csv(data_dir / "tables/taxis.csv")
    days, is_old = trips.pickup.str[:10], trips.pickup < "2019-03-18"
    model = mv.fit(trips[is_old])
    assert sum(bool(found(model, own)) for _, own in trips[~is_old].groupby(days)) <= 1
    last = trips[days == "2019-03-29"]
    assert found(model, last.assign(distance=last.distance * 1.609)) == [("distance", "unit")]
    assert found(model, last[last.color != "green"]) == [("color", "lost")]


@pytest.mark.parametrize("rows", [20, 37, 100])
def test_small_and_degenerate_tables_are_judged_without_a_warning(rows, recwarn):
    def odd(trips):
        return trips.assign(same=1.5, empty=np.nan, once=np.where(np.arange(len(trips)) == 3, 7.0, np.nan), zero=0)

    model = mv.fit(odd(TRAINING[:rows]))
    assert found(model, odd(TRAINING[rows : rows + 10])) == []
    assert found(model, odd(TRAINING[200:400]).assign(same=np.nan, heat=0.0))
    assert [str(own.message) for own in recwarn if own.category is RuntimeWarning] == []


def test_the_command_line_tells_writes_and_fails(model, tmp_path):
    mv.save(model, tmp_path / "model.mv")
    TODAY.to_csv(tmp_path / "fine.csv", index=False)
    BROKEN["blank"][0].to_csv(tmp_path / "broken.csv", index=False)
    options = "--events", tmp_path / "events.csv", "--fail-on-event", "--report", tmp_path / "report.html"
    run("score", tmp_path / "model.mv", tmp_path / "fine.csv", *options[:3])
    assert (tmp_path / "events.csv").read_text() == "column,kind,reason\n"
    ran = attempt("score", tmp_path / "model.mv", tmp_path / "broken.csv", *options)
    reason = pd.read_csv(tmp_path / "events.csv").reason.item()
    assert (ran.status, reason) == (3, f"'fare' is blank in {SOME.mean():.0%} of rows; 0% in training")
    assert reason in ran.err
    assert reason.partition("' ")[2] in (tmp_path / "report.html").read_text()


def test_an_event_has_its_column_then_and_now(model):
    tracker = model.event_tracker()
    for batch in model.score(BROKEN["level"][0]):
        tracker.add(batch)
    histogram = tracker.changes[0].histogram
    centres = np.convolve(histogram.edges, [0.5, 0.5], "valid")
    assert np.allclose([sum(histogram.then), sum(histogram.now)], 1)
    assert np.allclose([centres @ histogram.then, centres @ histogram.now], [50, TODAY.heat.mean() + 4], atol=0.4)


def test_update_keeps_the_baseline_and_learns_an_accepted_change(model):
    def warmer(number, by=8):
        return day(number).assign(heat=lambda own: own.heat + by)

    assert mv.update(model).baseline is model.baseline
    updated = mv.update(model, accept=warmer(21))
    assert found(model, warmer(22)) == [("heat", "level")]
    assert found(updated, warmer(22)) == found(updated, day(22)) == []
    assert found(updated, warmer(22, by=-8)) == [("heat", "level")]
    assert found(updated, warmer(22).assign(heat=lambda own: own.heat.mask(SOME))) == [("heat", "blank")]


def test_a_model_without_a_baseline_gets_one_from_its_kept_rows(model, tmp_path):
    older = mv.update(model)
    older.baseline = None
    mv.save(older, tmp_path / "older.mv")
    loaded = mv.load(tmp_path / "older.mv")
    assert found(loaded, TODAY) == []
    assert found(loaded, BROKEN["unit"][0]) == [("distance", "unit")]


def test_the_baseline_holds_no_id(model, tmp_path):
    mv.save(model, tmp_path / "model.mv")
    assert TRAINING.id[1234].encode() not in (tmp_path / "model.mv").read_bytes()


def test_a_stream_opens_one_event_and_closes_it_however_it_is_cut(model, tmp_path):
    days = [day(number) for number in range(20, 34)]
    days[3:5] = [own.assign(fare=np.nan) for own in days[3:5]]
    rows = pd.concat(days)

    def told(size):
        stream, changes = model.stream(), []
        for start in range(0, len(rows), size):
            stream.score(rows[start : start + size])
            changes += [("open", own) for own in stream.opened] + [("closed", own) for own in stream.closed]
            save_state(stream.state, tmp_path / "state")
            stream = model.stream(load_state(tmp_path / "state"))
        assert sum(map(len, stream.state["events"]["window"])) == WINDOW_ROWS
        return changes

    changes = told(len(rows))
    assert [(status, event["column"], event["kind"]) for status, event in changes] == [
        ("open", "fare", "blank"),
        ("closed", "fare", "blank"),
    ]
    assert changes[0][1]["last_row"] == 4 * STEP_ROWS - 1
    assert told(333) == changes


def test_piped_rows_are_judged_at_their_end_too(model, tmp_path, monkeypatch):
    mv.save(model, tmp_path / "model.mv")
    BROKEN["blank"][0][:150].to_csv(tmp_path / "rows.csv", index=False)
    with (tmp_path / "rows.csv").open() as rows:
        monkeypatch.setattr("sys.stdin", rows)
        ran = attempt("score", tmp_path / "model.mv", "-", "--events", tmp_path / "events.csv", "--fail-on-event")
    assert ran.status == 3
    assert pd.read_csv(tmp_path / "events.csv")[["column", "kind"]].to_numpy().tolist() == [["fare", "blank"]]


def test_the_service_judges_its_recent_rows_and_goes_on_after_a_restart(model, tmp_path):
    mv.save(model, tmp_path / "model.mv")
    rows = json.loads(BROKEN["new"][0].astype({"time": str}).to_json(orient="records"))
    for part, expected in ((rows[:120], []), (rows[120:], ["'colour' has the new value 'lime'"])):
        with serving(tmp_path / "model.mv", "--state", tmp_path / "state") as (client, _):
            assert client.post("/score", json=part).status_code == 200
            assert [event["reason"].partition(" in ")[0] for event in client.get("/events").json()["open"]] == expected


def test_memory_does_not_grow_with_the_batch(model):
    (scores,) = model.score(day(20, 2000))
    tracker, held = model.event_tracker(), []
    tracemalloc.start()
    for count in range(100):
        scores.samples.columns["heat"] += 1e-6
        tracker.add(scores)
        held += [tracemalloc.get_traced_memory()[0]] * (count in (49, 99))
    tracemalloc.stop()
    assert held[1] < 1.02 * held[0]


def test_distinct_rows_are_counted_closely_in_any_parts():
    hashes = np.random.default_rng(0).random(300_000)
    whole, parts = Distinct(), Distinct()
    whole.add(np.r_[hashes, hashes[:100_000]])
    for part in np.array_split(np.r_[hashes[:100_000], hashes], 7):
        parts.add(part)
    assert whole.count == parts.count == pytest.approx(300_000, rel=0.012)


@given(st.integers(0, 60), st.integers(1, 200), st.integers(0, 30), st.integers(1, 50))
def test_with_no_variation_between_stretches_the_test_is_fishers(hits, misses, new_hits, new_misses):
    then, now = hits / (hits + misses), new_hits / (new_hits + new_misses)
    exact = fisher_exact([[new_hits, new_misses], [hits, misses]], "greater" if now > then else "less").pvalue
    assert tail(then, hits + misses, now, new_hits + new_misses) == pytest.approx(1 if now == then else exact)

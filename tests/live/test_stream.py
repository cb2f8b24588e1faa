"""model.stream(): any batches, late rows, bad rows and limits."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from live_samples import plant_rows

import manyview as mv
from manyview.io.results.json_rows import row_dicts
from manyview.io.tables.frame import read_frame
from manyview.model.clocks import LATE_CALLS_TO_RESET
from manyview.model.file import load_state, save_state
from manyview.model.live_events import event_changes
from manyview.model.stream import Stream, TooManyGroupsError


@settings(max_examples=8)
@given(cuts=st.sets(st.integers(1, 119), max_size=12), as_frames=st.booleans())
def test_any_batches_give_the_files_results_through_a_saved_state(plant, tmp_path_factory, cuts, as_frames):
    stream, results, changes = plant.model.stream(), [], []
    path = tmp_path_factory.mktemp("state") / "state"
    for part in np.split(np.array(plant.rows), sorted(cuts)):
        results += row_dicts(stream.score(pd.DataFrame(list(part)) if as_frames else list(part)).columns)
        changes += event_changes(stream.opened, stream.closed)
        save_state(stream.state, path)
        stream = plant.model.stream(load_state(path))
    plant.assert_same_results(results)
    plant.assert_same_events(changes + event_changes([], stream.close()))


cells = (
    st.none() | st.floats(-1e6, 1e6) | st.integers(-(10**18), 10**18) | st.sampled_from(["", " 1.5", "NA", "2,5", "7"])
)


@given(st.lists(st.tuples(cells, cells | st.just("run")), min_size=1, max_size=3))
def test_the_quick_reader_agrees_with_the_frames(plant, pairs):
    rows = [row | {"flow": flow, "machine": machine} for row, (flow, machine) in zip(plant.rows, pairs, strict=False)]
    try:
        (expected,) = plant.model.read(read_frame(rows, plant.model.options))
    except mv.InputError:
        with pytest.raises(mv.InputError, match="'flow'"):
            plant.model.stream().reader.read(rows)
    else:
        np.testing.assert_equal(vars(plant.model.stream().reader.read(rows)), vars(expected))


@pytest.mark.parametrize(
    "change", [{"flow": "much"}, {"flow": float("inf")}, {"flow": 10**400}, {"flow": [1, "a"]}, {"time": "noon"}]
)
def test_a_bad_cell_is_marked_and_its_row_scored(plant, change):
    stream = plant.model.stream()
    for rows in ([plant.rows[20] | change], [plant.rows[21], plant.rows[22] | change]):
        unread = stream.reader.read(rows).unread
        assert {name: mask.tolist() for name, mask in unread.items()} == {
            name: [False, True][-len(rows) :] for name in change
        }
        assert len(stream.score(rows)) == len(rows)


@pytest.mark.parametrize("change", [{"head": ...}, {"machine": ...}])
def test_a_bad_row_is_named_and_changes_nothing(plant, change):
    stream = plant.model.stream()
    results = row_dicts(stream.score(plant.rows[:20]).columns)
    bad = {name: value for name, value in (plant.rows[21] | change).items() if value is not ...}
    for rows in (bad, [plant.rows[20], bad]):
        with pytest.raises(mv.InputError, match=f"'{next(iter(change))}'"):
            stream.score(rows)
    plant.assert_same_results(results + row_dicts(stream.score(plant.rows[20:]).columns))


def test_a_batch_that_is_sent_again_joins_no_window_or_event(plant):
    stream = plant.model.stream()
    stream.score(plant.rows[:40])
    events = stream.open_events
    assert len(stream.score(plant.rows[20:40])) == 20 and stream.late.all() and stream.open_events == events
    again = stream.score(plant.rows[36:])
    assert stream.late.tolist() == [True] * 4 + [False] * 80
    expected = [float(row["anomaly_score"]) for row in plant.results[40:]]
    np.testing.assert_allclose(again.columns["anomaly_score"][4:], expected, rtol=1e-3, atol=1e-3)


def test_rows_out_of_order_within_a_call_are_sorted_and_answered_in_their_places(plant):
    stream = plant.model.stream()
    results = row_dicts(stream.score(plant.rows[::-1]).columns)
    assert not stream.late.any() and [row["id"] for row in results] == list(range(1, 121))
    plant.assert_same_results([row | {"id": number} for number, row in enumerate(results[::-1], 1)])


def late_among(model, times, size=1):
    stream, late, rows = model.stream(), [], [plant_rows(1, i)[0] | {"time": time} for i, time in enumerate(times)]
    for start in range(0, len(rows), size):
        stream.score(rows[start : start + size])
        late += stream.late.tolist()
    return late


@pytest.mark.parametrize("size", [1, 2, 3])
def test_equal_times_and_the_end_of_summer_time_are_not_late(plant, size):
    clocks = ["02:30", "02:40", "02:50", "02:00", "02:10", "02:10", "02:20"]
    assert not any(late_among(plant.model, [f"2031-10-26 {clock}" for clock in clocks], size))


def test_a_wrong_clock_does_not_make_every_later_row_late(plant):
    good = [f"2031-03-01 12:{minute:02}" for minute in range(20)]
    assert not any(late_among(plant.model, [*good[:3], "2099-01-01 00:00", *good[3:]]))
    late = late_among(plant.model, ["2031-03-01 17:00", *good])
    assert late == [False] + [True] * LATE_CALLS_TO_RESET + [False] * (20 - LATE_CALLS_TO_RESET)
    assert not any(late_among(plant.model, [1, 2, 3, 500, 1, 2]))


def test_groups_are_limited(plant):
    stream = Stream(plant.model, max_groups=2)
    stream.score(plant.rows[:2])
    with pytest.raises(TooManyGroupsError, match="'machine'"):
        stream.score([plant.rows[2], plant.rows[3] | {"machine": "c"}])
    plant.assert_same_results(row_dicts(stream.score(plant.rows[2:]).columns), slice(2, None))


def test_idle_groups_make_room_but_not_trained_ones_or_those_with_an_open_event(plant):
    stream = Stream(plant.model, max_groups=5)
    stream.score(plant.rows[0])
    stream.score([row | {"machine": "failing"} for row in plant_rows(20, 3, 600, range(10, 20))])
    assert [event["machine"] for event in stream.open_events] == ["failing"]
    for number in range(30):
        stream.score([plant.rows[1] | {"machine": name} for name in (f"once {number}", "busy")])
    assert set(stream.state["clocks"]) == {"a", "failing", "busy", "once 28", "once 29"}
    assert all(own.keys() <= stream.state["clocks"].keys() for own in stream.state["memory"].values())
    stream.max_groups = 1
    assert len(stream.score(plant.rows[1])) == 1


def test_a_table_remembers_no_more_groups_than_the_limit():
    rows = [{"id": f"r{i}", "site": row["machine"], "flow": row["flow"]} for i, row in enumerate(plant_rows(200, 0))]
    stream = Stream(mv.fit(rows, id="id", group="site"), max_groups=3)
    for number in range(10):
        stream.score(rows[0] | {"site": f"once {number}"})
    assert all(len(own) <= 3 for own in stream.state["memory"].values())


def test_a_changed_model_goes_on_with_the_open_events_and_a_memory_of_its_own(plant):
    stream, other = plant.model.stream(), mv.fit(plant_rows(500, 7), group="machine", window=6)
    for row in plant.rows[:80]:
        stream.score(row)
    expected = other.score(plant.rows).columns["anomaly_score"][80:112]
    stream = other.stream(stream.state)
    np.testing.assert_allclose(stream.score(plant.rows[80:112]).columns["anomaly_score"], expected, 1e-3, 1e-3)
    stream.score(plant.rows[112:])
    assert stream.open_events and plant.model.stream(stream.state).open_events == stream.open_events
    with pytest.raises(mv.InputError, match="another model's, with the columns"):
        mv.fit([{"level": row["flow"]} for row in plant.rows]).stream(stream.state)


def test_a_model_of_arrays_takes_a_list_per_view(tmp_path):
    a, b = np.random.default_rng(0).normal(size=(2, 80, 3))
    mv.write({"a": a, "b": b}, tmp_path / "data.npz")
    model = mv.fit(tmp_path / "data.npz")
    alone = model.stream().score({"a": a[0].tolist(), "b": b[0].tolist()}).columns["anomaly_score"]
    assert alone == pytest.approx(model.score(tmp_path / "data.npz").columns["anomaly_score"][:1], abs=1e-3)
    with pytest.raises(mv.InputError, match="'b'"):
        model.stream().score({"a": [1, 2, 3], "b": [1]})


@pytest.mark.parametrize("name", ["rows", "number"])
def test_a_column_of_groups_may_be_named_like_an_events_key(plant, name):
    def renamed(rows):
        return [{name if key == "machine" else key: value for key, value in row.items()} for row in rows]

    events = mv.fit(renamed(plant_rows(600, 0)), group=name, window=4).score(renamed(plant.rows)).events()
    assert events[f"input_{name}"].tolist() == [event["machine"] for event in plant.events]

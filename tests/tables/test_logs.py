"""Time order, windows, events and models of tables."""

import numpy as np
import pytest
from command_line import run
from hypothesis import given
from hypothesis import strategies as st
from numpy.lib.stride_tricks import sliding_window_view
from table_files import log_rows, save, save_rows

import manyview as mv
from manyview.columns import rows as row_stream
from manyview.core.records import Records
from manyview.detect.alarm import Alarm
from manyview.extract.windows import Windows
from manyview.model.events import EventTracker, event_table
from manyview.model.scores import Scores, concatenate_columns
from manyview.model.sources.tables import TableSource
from manyview.options.tables import TableOptions


def fitted(paths, normal=(), **options):
    return mv.fit(paths, normal=normal, **options)


def scored(model, paths):
    return concatenate_columns([batch.columns for batch in model.score(paths)])


@pytest.mark.parametrize(
    "times",
    [
        ["2024-01-31 23:00", "2024-02-01T01:00:00.5", "2024-02-01 09:00"],
        ["31/01/2024 23:00", "01/02/2024 01:00", "01/02/2024 09:00"],
        ["1/31/2024 11:00 PM", "2/1/2024 12:30 AM", "2/1/2024 9:00 AM"],
        ["31.12.23", "13.01.24", "01.02.24"],
        ["31 Jan 2024", "1 February 2024", "1 Apr 2024"],
        ["2024-10-27T02:30+02:00", "2024-10-27T02:10+01:00", "2024-10-27T02:00Z"],
        ["45322.9", "45323.04", "45323.4"],
    ],
)
def test_time_orders_the_rows_and_is_carried_as_written(tmp_path, times):
    data = mv.read(save_rows(tmp_path, [["Timestamp", "x"], [times[2], 9], [times[0], 1], [times[1], 5]]))
    assert data.views["table"].ravel().tolist() == [1, 5, 9]
    assert data.carried["Timestamp"].tolist() == times
    assert data.ids.tolist() == [2, 3, 1]


def test_a_date_with_its_time_of_day_newest_first(tmp_path):
    path = save(
        tmp_path, "Date;Time;x\n17/12/2006;00:01;4\n17/12/2006;00:01;3\n16/12/2006;23:59;2\n16/12/2006;9:00;0\n"
    )
    assert mv.read(path).views["table"].ravel().tolist() == [0, 2, 3, 4]


def test_an_ambiguous_date_is_an_error_only_where_it_changes_the_order(tmp_path):
    assert len(mv.read(save(tmp_path, "when,x\n01/02/2024,1\n02/02/2024,2\n01/03/2024,4\n"), time="when")) == 3
    path = save(tmp_path, "when,x\n05/03/2024,3\n01/02/2024,1\n06/01/2024,0\n02/04/2024,4\n")
    with pytest.raises(mv.InputError, match="`date_format`"):
        mv.read(path, time="when")
    assert mv.read(path, time="when", date_format="%d/%m/%Y").views["table"].ravel().tolist() == [0, 1, 3, 4]


def test_a_duration_called_time_is_a_feature(tmp_path):
    assert mv.read(save(tmp_path, "time,x\n5,1\n2,2\n9,1\n3,7\n")).views.columns["table"] == ["time", "x"]


@given(st.integers(2, 9), st.lists(st.integers(1, 40), min_size=1, max_size=4), st.integers(0, 99))
def test_windows_equal_the_plain_formula_in_any_batches(length, sizes, seed):
    rng = np.random.default_rng(seed)
    values, sequences = 1e6 + rng.normal(size=(sum(sizes), 2)), rng.integers(2, size=sum(sizes))
    values[rng.random(values.shape) < 0.05] = np.nan
    records = Records(ids=sequences, groups=sequences, columns=dict(zip("ab", values.T, strict=True)))
    windows, memory = Windows("ab", "view", length).fit(records), {}
    parts = np.split(np.arange(sum(sizes)), np.cumsum(sizes)[:-1])
    rolled = np.concatenate([windows.encode(records[rows], memory)["view"] for rows in parts]).reshape(-1, 2, 2)
    expected = np.full_like(rolled, np.nan)
    for sequence in (0, 1):
        rows = np.flatnonzero(sequences == sequence)
        if len(rows) >= length:
            past = np.ma.masked_invalid(sliding_window_view(values[rows], length, axis=0))
            expected[rows[length - 1 :]] = np.ma.stack([past.mean(2), past.std(2)], axis=1).filled(np.nan)
    np.testing.assert_allclose(rolled, np.where(np.isnan(values)[:, None], np.nan, expected), rtol=0, atol=1e-6)


def test_a_huge_value_leaves_no_trace_after_its_window():
    values = np.r_[np.ones(7), 9.9e37, np.ones(20)]
    assert (Windows("a", "view", 5).fit_encode(Records(ids=values, columns={"a": values}))["view"][12:] == [1, 0]).all()


def test_dropped_rows_leave_no_trace_in_windows_or_categories(tmp_path):
    header, *rows = log_rows(fault=slice(150, 200))
    table = [[*header, "mode"], *([*row, "alarm" if row[3] else "run"] for row in rows)]
    model = fitted(save_rows(tmp_path, table), ["0"], label="fault", window=10)
    alone = fitted(save_rows(tmp_path, [row for row in table if row[3] != 1], "normal.csv"), label="fault", window=10)
    assert model.encoding.encoders[-1].states.values == {"mode": ["run"]}
    scores = [scored(one, tmp_path / "data.csv")["anomaly_score"] for one in (model, alone)]
    np.testing.assert_allclose(*scores)


def test_held_out_rows_get_the_training_rows_categories(tmp_path):
    _, *rows = log_rows(fault=slice(390, 400))
    path = save_rows(
        tmp_path, [["flow", "mode", "fault"], *([row[2], "new" if row[3] else "run", row[3]] for row in rows)]
    )
    model = mv.Model(mv.Detector(random_state=0), TableSource(TableOptions(label="fault")))
    samples, normal = model.read_for_fit(path, ["0"])
    model.fit_records(samples[normal])
    batch = model.score_records(samples[~normal], {})
    assert batch.columns["is_anomaly"].all()


def test_scores_do_not_depend_on_batches_row_order_or_the_future(tmp_path, monkeypatch):
    mv.save(fitted(save_rows(tmp_path, log_rows()), label="fault", window=10), tmp_path / "model.mv")
    model, (header, *rows) = mv.load(tmp_path / "model.mv"), log_rows(200, seed=1)
    expected = scored(model, save_rows(tmp_path, [header, *rows]))["anomaly_score"]
    monkeypatch.setattr(row_stream, "BATCH_CELLS", 500)
    assert len(list(model.read([tmp_path / "data.csv"]))) > 5
    for some in (rows, rows[::-1], rows[:50]):
        scores = scored(model, save_rows(tmp_path, [header, *some]))["anomaly_score"]
        np.testing.assert_allclose(scores, expected[: len(some)], rtol=1e-4, atol=1e-4)


def test_an_event_has_a_start_an_end_and_a_view(tmp_path):
    model = fitted(save_rows(tmp_path, log_rows()), label="fault", view=["water=flow", "fire=heat"])
    model.estimator.false_alarm_rate = 0.005
    events = model.score(save_rows(tmp_path, log_rows(seed=1, fault=slice(120, 150)))).events()
    assert [events[name].tolist() for name in ("start", "end", "top_view")] == [
        ["2024-03-01 00:02:00"],
        ["2024-03-01 00:02:29"],
        ["water"],
    ]


def test_groups_keep_windows_and_events_apart(tmp_path):
    def two_pumps(**fault):
        (header, *first), (_, *second) = log_rows(seed=1), log_rows(seed=2, **fault)
        pairs = zip(first, second, strict=True)
        return save_rows(tmp_path, [[*header, "pump"], *(row for a, b in pairs for row in ([*a, "A"], [*b, "B"]))])

    model = fitted(two_pumps(), label="fault", group="pump", window=4)
    model.estimator.false_alarm_rate = 0.002
    events = model.score(two_pumps(fault=slice(60, 90))).events()
    assert (events["pump"].tolist(), events["start"].tolist()) == (["B"], ["2024-03-01 00:01:00"])


def test_events_bridge_short_gaps_within_one_source():
    flagged = np.array([1, 1, 0, 1, 0, 0, 1, 1, 1, 1, 0, 0, 1])
    views = np.array(list("abxbxxccddxxe"))
    results = {"id": np.arange(13), "is_anomaly": flagged, "anomaly_score": np.arange(13.0), "top_view": views}
    source = mv.fit([{"x": x % 7} for x in range(30)]).source
    tracker = EventTracker(Alarm(gap_rows=1, least_rows=2), source)
    events = event_table(tracker.add(Scores(results | {"source": np.arange(13) // 8}, None))[1] + tracker.finish())
    assert events["first_row"].tolist() == [0, 6, 8]
    assert events["rows"].tolist() == [4, 2, 2]
    assert events["peak_score"].tolist() == [3, 7, 9]
    assert events["top_view"].tolist() == ["b", "c", "d"]


def test_fit_says_when_the_training_data_of_a_table_detector_drifts(tmp_path, caplog):
    header, *rows = log_rows()
    fitted(save_rows(tmp_path, [header, *rows]), label="fault")
    assert "drifts" not in caplog.text
    path = save_rows(tmp_path, [header, *([t, f, h + i / 40, y] for i, (t, f, h, y) in enumerate(rows))])
    fitted(path, label="fault")
    assert "drifts" not in caplog.text
    fitted(path, label="fault", sensor_log=False, window=2)
    assert "drifts" in caplog.text and "'heat' from" in caplog.text and "'flow'" not in caplog.text


def test_options_for_the_training_file_are_not_forced_on_later_ones(tmp_path):
    values = np.random.default_rng(0).normal(size=(60, 3))
    labels = save_rows(tmp_path, [[0]] * 60, "labels.csv")
    model = fitted(save_rows(tmp_path, values.T), transpose=True, labels=str(labels))
    expected = scored(model, tmp_path / "data.csv")["anomaly_score"]
    np.testing.assert_allclose(scored(model, save_rows(tmp_path, values[:9]))["anomaly_score"], expected[:9], atol=1e-4)


def test_arrays_may_come_under_other_names_or_transposed(tmp_path):
    rng = np.random.default_rng(0)
    views = {"left": rng.normal(size=(60, 3)), "right": rng.normal(size=(60, 3))}
    for name, values in views.items():
        np.save(tmp_path / f"train_{name}.npy", values)
        np.save(tmp_path / f"new_{name}.npy", values[:9].T)
    training = [tmp_path / f"train_{name}.npy" for name in views]
    model = fitted(training, combine="views")
    scores = scored(model, [tmp_path / "new_right.npy", tmp_path / "new_left.npy"])["anomaly_score"]
    np.testing.assert_allclose(scores, scored(model, training)["anomaly_score"][:9], atol=1e-4)
    with pytest.raises(mv.InputError, match="the model takes"):
        scored(model, training[0])


def test_a_window_needs_enough_training_rows(tmp_path, caplog):
    fitted(save_rows(tmp_path, log_rows(100)), label="fault", window=10, sensor_log=False)
    assert "only 10 separate windows" in caplog.text
    with pytest.raises(mv.InputError, match="too long"):
        fitted(tmp_path / "data.csv", label="fault", window=100)


def test_the_sensor_guides_command(data_dir, tmp_path):
    skab, model = data_dir / "sensors" / "skab", tmp_path / "pump.mv"
    views = ["vibration=Accel*", "electrical=Current,Voltage", "hydraulic=Pressure,Volume*"]
    options = ["--label", "anomaly", "--normal", 0, "--window", 30, *(f"--view={view}" for view in views)]
    run("fit", skab / "valve1_0.csv", *options, "-o", model)
    figures = run("evaluate", model, skab / "valve1_1.csv", "--json").json
    assert figures["auroc"] >= 0.9
    assert figures["false_alarm_rate"] <= 0.1

"""Times in all their spellings, and the columns that hold them."""

from datetime import UTC, datetime, timedelta

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from table_files import save_rows

import manyview as mv
from manyview.columns.times import joined_stamps, parse_times, read_times, time_order, time_style
from manyview.io.tables.stamps import is_time

START = datetime(2031, 3, 14, 15, 4, 5, tzinfo=UTC)


def texts(*cells):
    return np.array(cells, object)


def read(tmp_path, header, keys, **options):
    rng = np.random.default_rng(0)
    rows = [[*key, *rng.normal(size=2).round(3)] for key in keys]
    return mv.read(save_rows(tmp_path, [[*header, "a", "b"], *rows] if header else rows), **options)


def features(data):
    return data.views.columns["table"]


def moments(n=120, **step):
    return [START + i * timedelta(**(step or {"hours": 1})) for i in range(n)]


@pytest.mark.parametrize(
    "text",
    [
        *("2031-03-14 15:04:05", "2031-03-14T16:04:05+01:00", "2031-03-14 16:04:05 CET", "2031-03-14 11:04:05 EDT"),
        *("2031-03-14 16:04:05 Europe/Berlin", "2031-03-14T16:04:05+01:00[Europe/Berlin]", "2031-03-14 17:04:05 GMT+2"),
        *("2031-03-14 08:04:05 Pacific Daylight Time", "2031-03-14 16:04:05 Central European Standard Time"),
        *("2031-03-14 16:04:05 +0100 CET", "14/03/2031 15.04.05", "14 03 2031 15:04:05", "2031 03 14 15 04 05"),
        *("14. 3. 2031 15:04:05", "3/14/2031 3:04:05 PM", "Fri, 14 Mar 2031 15:04:05 GMT", "2031-03-14_15-04-05"),
        *("Fri Mar 14 16:04:05 CET 2031", "14/Mar/2031:15:04:05 +0000", "20310314T150405Z", "20310314150405"),
        *("15:04:05 14.03.2031", "March 14th, 2031 at 3:04:05 p.m.", "2031年3月14日 15:04:05", "14-Mar-31 15:04:05"),
        *(f"{START.timestamp() * unit:.0f}" for unit in (1, 1e3, 1e6, 1e9)),
    ],
)
def test_every_spelling_gives_seconds_since_1970(text):
    for count in (1, 200):
        np.testing.assert_allclose(parse_times(texts(*[text] * count)), START.timestamp(), rtol=0, atol=1e-3)
    assert parse_times(texts(text), style="dmy") == pytest.approx(START.timestamp(), rel=0, abs=1e-3)


@pytest.mark.parametrize("text", ["12.5", "1 234 567", "10 20 30", "10.0.1.10", "4711-03", "12345678", "May", "1.2.3"])
def test_other_cells_are_no_times(text):
    assert not is_time(text)


@given(st.lists(st.datetimes(datetime(1971, 1, 1), datetime(2090, 1, 1)), min_size=1, max_size=5), st.integers(-11, 12))
def test_a_row_reads_the_same_alone_and_among_many(stamps, hours):
    cells = [f"{stamp.isoformat()}{hours:+03}:00" for stamp in stamps]
    local = [stamp.replace(tzinfo=UTC).timestamp() for stamp in stamps]
    for column in (texts(*cells), texts(*cells * 101)):
        np.testing.assert_allclose(read_times(column).local[: len(cells)], local, rtol=0, atol=1e-5)
        np.testing.assert_allclose(read_times(column).local - parse_times(column), 3600 * hours, rtol=0, atol=1e-5)


def test_a_columns_style_settles_a_single_row():
    american = texts(*(f"03/{day:02}/2031" for day in range(1, 10)))
    assert np.diff(parse_times(american)).tolist() == [86400] * 8
    assert parse_times(american[1:2], style=time_style(american)) == parse_times(texts("2031-03-02"))
    assert parse_times(texts("20310314"), style=time_style(texts("5", "20310314"))) == 20310314


@pytest.mark.parametrize(
    ("parts", "stamp"),
    [
        ({"Year": "2031", "Month": "Mar", "Day": "14", "Hour": "24"}, "2031-03-15 00:00:00"),
        ({"YY": "31", "MM": "03", "DD": "14", "hh": "15", "mm": "04"}, "2031-03-14 15:04:00"),
        ({"year": "2031", "DOY": "73", "hour": "1500"}, "2031-03-14 15:00:00"),
        ({"year": "2031", "month": "3", "day": "14", "time": "15:04"}, "2031-03-14 15:04:00"),
        ({"date": "2031-03-14", "hr": "7"}, "2031-03-14 07:00:00"),
        ({"date": "2031-03-14", "time": "730"}, "2031-03-14 07:30:00"),
        ({"date": "2031-03-14", "time": "7.30"}, "2031-03-14 07:30:00"),
        ({"year": "2031", "month": "", "day": "14"}, ""),
    ],
)
def test_parts_are_joined(parts, stamp):
    assert joined_stamps({name: texts(cell) for name, cell in parts.items()}).tolist() == [stamp]


@pytest.mark.parametrize(
    ("header", "formats"),
    [
        ("year month day hour", "%Y %m %d %H"),
        ("hour day month year", "%H %d %m %Y"),
        ("Jahr Monat Tag Stunde", "%Y %m %d %H"),
        ("#YY MM DD hh mm", "%Y %m %d %H %M"),
        ("obs_y obs_m obs_d obs_h", "%Y %m %d %H"),
        ("YEAR DOY HR", "%Y %j %H"),
        ("month day hour", "%b %d %H"),
        ("dteday hr", "%Y-%m-%d %H"),
        ("date time", "%Y%m%d %H%M"),
        ("date read_at", "%Y-%m-%d %Y-%m-%dT%H:%M"),
        ("Date Time", "%d/%m/%Y %H.%M.%S"),
        ("Datum Zeit", "%d.%m.%y %H.%M.%S"),
        ("year month day clock", "%Y %m %d %H:%M"),
        ("timestamp year month day hour", "%Y-%m-%dT%H:%M %Y %m %d %H"),
    ],
)
def test_calendar_columns_are_the_time(tmp_path, header, formats):
    keys = [[moment.strftime(part) for part in formats.split()] for moment in moments()]
    data = read(tmp_path, header.split(), keys[::-1])
    assert not set(header.split()) & set(features(data))
    assert data.ids.tolist() == list(range(120, 0, -1))


@pytest.mark.parametrize("unit", [1, 1e3, 1e6, 1e9])
def test_rising_epoch_numbers_are_the_time_under_any_name(tmp_path, unit):
    seconds = START.timestamp() + np.random.default_rng(0).exponential(60, 100).cumsum()
    data = read(tmp_path, ["k"], [[f"{second * unit:.3f}"] for second in seconds])
    assert "k" not in features(data) and "Rows are in the order of 'k'." in data.notes


def test_readings_that_resemble_times_stay_features(tmp_path):
    rng = np.random.default_rng(0)
    header = ["timestamp", "bytes_total", "hertz", "lap_time", "min", "month"]
    laps = np.sort(rng.normal(90, 5, 120))
    keys = [
        [moment, 2e9 + 1e6 * i + rng.integers(9e5), rng.normal(2.4e9, 1e6), laps[i], rng.random(), rng.integers(1, 13)]
        for i, moment in enumerate(moments())
    ]
    assert set(header[1:]) <= set(features(read(tmp_path, header, keys)))
    assert set(header[2:]) <= set(features(read(tmp_path, header[2:], [key[2:] for key in keys])))
    grid = [[x, y] for x in range(10) for y in range(10)]
    data = read(tmp_path, ["x", "y"], grid)  # Only `x` moves on through the file.
    assert data.groups is None and features(data)[0] == "y" and list(data.carried) == ["x"]


@pytest.mark.parametrize("header", [None, ["engine", "n"], ["unit_id", "time_in_cycles"]])
def test_a_unit_and_its_counter_are_a_group_and_a_time(tmp_path, header):
    keys = [[unit, cycle] for unit in range(1, 9) for cycle in range(1, 12 + 3 * unit)]
    data = read(tmp_path, header, keys)
    assert len(features(data)) == 2
    assert sorted(data.groups.tolist()) == [str(unit) for unit, _ in keys]


@pytest.mark.parametrize(("name", "start", "jitter"), [("k", 1.9e9, 2), ("k", 47000, 0), ("uptime_ms", 0, 0)])
def test_times_may_be_uneven(tmp_path, name, start, jitter):
    rng = np.random.default_rng(0)
    times = start + rng.exponential(1, 200).cumsum() + rng.normal(0, jitter, 200)
    assert features(read(tmp_path, [name], times[:, None].round(4))) == ["a", "b"]


@pytest.mark.parametrize("header", [["unit", "hours"], ["timestamp", "unit", "cycle"]])
def test_the_unit_is_the_group_whatever_else_tells_the_time(tmp_path, header):
    keys = [[moment, 1 + i // 30, 10 * (i % 30)][-len(header) :] for i, moment in enumerate(moments())]
    data = read(tmp_path, header, keys)
    assert features(data) == ["a", "b"] and set(data.groups) == set("1234")


def test_units_may_take_turns(tmp_path):
    data = read(tmp_path, ["cycle", "rig"], [[cycle, rig] for cycle in range(30) for rig in (4, 5, 6, 7, 8, 9)])
    assert features(data) == ["a", "b"] and set(data.groups) == set("456789")


@pytest.mark.parametrize("minutes", [1, 10, 30])
@pytest.mark.parametrize("change", ["2031-10-26T03:00", "2031-11-02T02:00"])
def test_a_repeated_hour_keeps_the_files_order(change, minutes):
    steps = np.arange(-180, 180, minutes)
    local = np.datetime64(change) + np.where(steps < 0, steps, steps - 60)
    times, rows = parse_times(local.astype(str).astype(object)), np.arange(len(steps))
    assert time_order(times).tolist() == rows.tolist()
    assert time_order(times[::-1]).tolist() == rows[::-1].tolist()


def test_a_late_row_is_still_sorted():
    times = parse_times(texts(*(f"2031-10-26 14:{minute}" for minute in (10, 20, 30, 50, "00", 55))))
    assert time_order(times).tolist() == [4, 0, 1, 2, 3, 5]


def test_the_label_hint_goes_by_names_and_words(tmp_path):
    rows = [[("OK", "FAIL")[i % 9 == 0], i * 7 % 11 / 3, i % 3] for i in range(60)]
    notes = " ".join(mv.read(save_rows(tmp_path, [["status", "x", "gear"], *rows])).notes)
    assert "'status' looks like a label" in notes and "'gear' looks" not in notes


def test_a_few_dates_in_order_by_chance_do_not_overrule_the_style():
    seconds = parse_times(texts("01/03/2031", "02/01/2031", "03/02/2031"), style="dmy")
    assert seconds.tolist() == parse_times(texts("2031-03-01", "2031-01-02", "2031-02-03")).tolist()

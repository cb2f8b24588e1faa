"""Parquet's types keep their meaning."""

from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import manyview as mv
from manyview.io.tables import parquet
from manyview.io.tables.files import open_table
from manyview.options.tables import TableOptions


def opened(folder, **columns):
    pq.write_table(pa.table(columns), folder / "a.parquet")
    return open_table(folder / "a.parquet", TableOptions()).load()


@pytest.mark.parametrize("unit", ["ms", "us", "ns"])
def test_durations_are_seconds_whatever_their_unit(tmp_path, unit):
    waits = pa.array([timedelta(seconds=1.5), None, timedelta(days=2)], pa.duration(unit))
    np.testing.assert_array_equal(opened(tmp_path, wait=waits).numbers("wait").values, [1.5, np.nan, 172800])


@pytest.mark.parametrize(
    ("values", "dtype", "expected"),
    [
        ([datetime(2024, 7, 1, 6, tzinfo=UTC)], pa.timestamp("us", "Europe/Berlin"), ["2024-07-01 08:00:00+02:00"]),
        ([datetime(2024, 7, 1, 6, tzinfo=UTC)], pa.timestamp("ns", "UTC"), ["2024-07-01 06:00:00+00:00"]),
        (
            [datetime(2024, 1, 1, 6, 0, 0, 250_000, UTC), datetime(2024, 1, 1, 6, 0, 10, tzinfo=UTC), None],
            pa.timestamp("ms", "-03:30"),
            ["2024-01-01 02:30:00.25-03:30", "2024-01-01 02:30:10-03:30", ""],
        ),
        ([datetime(2024, 7, 1, 6), None], pa.timestamp("ns"), ["2024-07-01 06:00:00", ""]),
        ([date(2024, 7, 1)], pa.date32(), ["2024-07-01"]),
        ([time(6, 30), time(6, 30, 0, 500_000)], pa.time64("us"), ["06:30:00", "06:30:00.5"]),
        ([True, None], pa.bool_(), ["true", ""]),
        ([2**62 + 1], pa.int64(), [str(2**62 + 1)]),
        (["é".encode(), None], pa.binary(), ["é", ""]),
        ([["a", "b"], []], pa.list_(pa.string()), ["[a, b]", "[]"]),
        ([" a", None, "b", " a"] * 50, pa.string(), ["a", "", "b", "a"] * 50),
        ([None, None], pa.null(), ["", ""]),
        (["x" * 5000 + "1", "x" * 5000 + "2"], pa.large_string(), ["x" * 5000 + "1", "x" * 5000 + "2"]),
    ],
)
def test_cells_as_text(tmp_path, values, dtype, expected):
    assert opened(tmp_path, a=pa.array(values, dtype)).texts("a").tolist() == expected


def test_an_interval_is_seconds_too():
    cells = [np.array([0, 2, 1500], "<u4").tobytes(), None]
    np.testing.assert_array_equal(parquet._seconds(pa.array(cells, pa.binary(12))), [172801.5, np.nan])


def test_any_column_name_structs_and_null_lists(tmp_path, monkeypatch):
    monkeypatch.setattr(parquet, "BATCH_BYTES", 1)
    table = opened(
        tmp_path,
        file_row_number=[7, 3, 9],
        pump=[{"flow": 1.5, "inlet": {"bar": 2}}, None, {"flow": 2.5, "inlet": None}],
        v=[[1.0, None], None, [3.0, 4.0]],
        price=[Decimal("0.10"), None, Decimal("30.03")],
        code=pa.array([5, 5, 6]).dictionary_encode(),
    )
    assert table.names == ["file_row_number", "pump.flow", "pump.inlet.bar", "v_1", "v_2", "price", "code"]
    nan = np.nan
    expected = [[7, 1.5, 2, 1, nan, 0.1, 5], [3, nan, nan, nan, nan, nan, 5], [9, 2.5, nan, 3, 4, 30.03, 6]]
    np.testing.assert_array_equal(np.transpose([table.numbers(name).values for name in table.names]), expected)


def test_a_long_text_that_repeats_is_held_once(tmp_path):
    notes = pa.DictionaryArray.from_arrays(np.zeros(50_000, "i4"), ["x" * 10**5])
    pq.write_table(pa.table({"note": notes}), tmp_path / "a.parquet", store_schema=False)
    texts = open_table(tmp_path / "a.parquet", TableOptions()).load().texts("note")
    assert len(texts[-1]) == 10**5
    assert len(set(map(id, texts))) == 1


def test_a_word_among_numbers_is_placed_in_a_later_batch(tmp_path, monkeypatch):
    monkeypatch.setattr(parquet, "BATCH_BYTES", 1000)
    table = opened(tmp_path, x=[*map(str, range(400)), "OVER"])
    assert table.numbers("x").unread.tolist() == [400]


def test_a_partitioned_folder_keeps_its_columns(tmp_path):
    values = np.random.default_rng(0).normal(size=12)
    columns = {"x": values, "machine": ["A/1"] * 6 + ["B"] * 6, "speed": [10, 10, 10, None, 20, 20] * 2}
    pq.write_to_dataset(pa.table(columns), folder := tmp_path / "split=train", ["machine", "speed"])
    data = mv.read(folder, group="machine")
    assert data.views.columns == {"table": ["x", "speed"]}
    rows = np.argsort(data.views["table"][:, 0])[np.argsort(np.argsort(values))]
    assert data.groups[rows].tolist() == columns["machine"]
    np.testing.assert_array_equal(data.views["table"][rows, 1], np.array(columns["speed"], float))
    one = mv.read(folder / "machine=B" / "speed=20", like=data)
    assert one.groups.tolist() == ["B", "B"]
    assert one.views["table"].tolist() == [[values[10], 20], [values[11], 20]]
    assert mv.read(folder / "machine=B", group="machine").groups.tolist() == ["B"] * 6


def test_a_model_of_one_unit_scores_another_and_an_old_model_keeps_its_counts(tmp_path):
    waits = np.random.default_rng(0).integers(1000, 2000, 50)
    for unit in ("ns", "us"):
        table = pa.table({"wait": waits.astype("m8[ms]").astype(f"m8[{unit}]")})
        pq.write_table(table, tmp_path / f"{unit}.parquet")
    like = mv.read(tmp_path / "ns.parquet")
    np.testing.assert_array_equal(mv.read(tmp_path / "us.parquet", like=like).views["table"], like.views["table"])
    like.table_views.layout.raw_durations = True
    np.testing.assert_array_equal(mv.read(tmp_path / "ns.parquet", like=like).views["table"][:, 0], waits * 10**6)


@pytest.mark.parametrize("keys", [["year"], ["year", "month"], ["month", "day"]])
@pytest.mark.parametrize("form", ["folders", "files"])
def test_the_period_of_a_file_is_no_feature(tmp_path, keys, form):
    for number, period in enumerate([(2023, 11, 30), (2023, 12, 1), (2024, 1, 2)]):
        own = {key: value for key, value in zip(("year", "month", "day"), period, strict=True) if key in keys}
        folder = tmp_path.joinpath(*(f"{key}={value}" for key, value in own.items() if form == "folders"))
        folder.mkdir(parents=True, exist_ok=True)
        columns = {key: [value] * 30 for key, value in own.items() if form == "files"}
        pq.write_table(pa.table({"flow": np.sin(np.arange(30.0)), **columns}), folder / f"{number}.parquet")
    data = mv.read(tmp_path)
    assert data.views.columns["table"] == ["flow"]
    assert data.carried.keys() >= set(keys)

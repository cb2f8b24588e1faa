"""Columns that mix numbers and words by their nature, and cells that are not of their column's type."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from table_files import save_rows

import manyview as mv
from manyview.core.records import concatenate

N = 60
RNG = np.random.default_rng(0)
X = RNG.normal(size=N).round(3)
AMOUNTS = RNG.uniform(1, 50, N).round(2)


def saved(folder, cells, name="data.csv", column="value"):
    return save_rows(folder, [["x", column], *zip(X, cells, strict=False)], name=name)


def with_every_tenth(text, cells=AMOUNTS):
    return [text if i % 10 == 3 else cell for i, cell in enumerate(cells)]


def later(model, data):
    return concatenate(list(model.read(data)))


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (with_every_tenth("<0.05"), with_every_tenth(0.025)),
        (with_every_tenth(">90"), with_every_tenth(90)),
        (with_every_tenth("T"), with_every_tenth(min(with_every_tenth(99)) / 2)),
        (with_every_tenth("5/2"), with_every_tenth(2.5)),
        (with_every_tenth("1 1/2"), with_every_tenth(1.5)),
        (with_every_tenth("1.2k"), with_every_tenth(1200)),
        (with_every_tenth("unavailable"), with_every_tenth(np.nan)),
        (with_every_tenth("∞"), with_every_tenth(np.nan)),
        (with_every_tenth("1.2 s", [f"{a} ms" for a in AMOUNTS]), with_every_tenth(1200)),
        (with_every_tenth("2 GiB", [f"{a} MiB" for a in AMOUNTS]), with_every_tenth(2048)),
        (with_every_tenth("$1.5M", [f"${a}" for a in AMOUNTS]), with_every_tenth(1.5e6)),
        ([f"{a} K" for a in AMOUNTS], AMOUNTS),
        ([f"{round(100 * a):06}" for a in AMOUNTS], (100 * AMOUNTS).round()),
    ],
)
def test_numbers_as_people_write_them(tmp_path, cells, expected):
    data = mv.read(path := saved(tmp_path, cells))
    np.testing.assert_array_equal(data.views["table"][:, 1], expected)
    # One row alone shows nothing of its column, so the model must remember how that is written.
    mv.save(mv.fit(path), tmp_path / "model.mv")
    row = mv.load(tmp_path / "model.mv").stream().reader.read({"x": 0, "value": str(cells[3])})
    np.testing.assert_array_equal(row.columns["value"], expected[3:4])
    assert not row.unread


@pytest.mark.parametrize(
    ("column", "values"),
    [("grade", ["K", "1", "2", "3"]), ("area", ["02139", "60614", "94110"]), ("zip", [2139, 60614])],
)
def test_levels_and_postcodes_are_categories_to_the_classifier_too(tmp_path, column, values):
    cells = np.resize(values, N).tolist()
    rows = [["x", column, "kind"], *([x, cell, cell == values[0]] for x, cell in zip(X, cells, strict=True))]
    model = mv.fit(path := save_rows(tmp_path, rows), task="classify", label="kind")
    assert model.source.layout_.kinds[column] == "category"
    assert model.score(path).columns["prediction"].tolist() == [str(cell == values[0]) for cell in cells]


def test_codes_that_seldom_repeat_are_no_quantity(tmp_path):
    postcodes = [f"{code:05}" for code in RNG.integers(1000, 60_000, N)]
    tickets = [f"A/5 {number}" if number % 3 == 0 else number for number in RNG.integers(1000, 9000, N)]
    for cells in (postcodes, tickets):
        data = mv.read(saved(tmp_path, cells))
        assert data.views.columns["table"] == ["x"] and data.carried["value"].tolist() == list(map(str, cells))


def test_clock_times_are_hours_of_the_day(tmp_path):
    hours = RNG.integers(1, 12, N)
    clocks = [f"{hour}:30 {'a.m.' if i % 2 else 'p.m.'}" for i, hour in enumerate(hours)]
    rows = [["x", "departs", "shift"], *([X[i], clocks[i], "early" if i % 2 else "late"] for i in range(N))]
    model = mv.fit(path := save_rows(tmp_path, rows), task="classify", label="shift")
    (scores,) = model.score(path)
    np.testing.assert_allclose(scores.views["table"][:, 1], hours + 0.5 + np.resize([12, 0], N))
    assert np.mean(scores.columns["prediction"] == np.resize(["late", "early"], N)) > 0.9


ORDERS = pd.DataFrame({"x": X, "amount": AMOUNTS}).assign(
    paid=(pd.Timestamp("2031-01-01") + pd.to_timedelta(RNG.integers(0, 300, N), "D")).strftime("%d/%m/%Y"), note="ok"
)
FORMS = {
    "csv": lambda frame, folder: frame.to_csv(folder / "new.csv", index=False) or folder / "new.csv",
    "jsonl": lambda frame, folder: (
        frame.to_json(folder / "new.jsonl", orient="records", lines=True) or folder / "new.jsonl"
    ),
    "parquet": lambda frame, folder: frame.astype(str).to_parquet(folder / "new.parquet") or folder / "new.parquet",
    "frame": lambda frame, _: frame,
    "dicts": lambda frame, _: frame.to_dict("records"),
    "batches": lambda frame, _: pa.Table.from_pandas(frame.astype(str)).to_reader(7),
}


@pytest.mark.parametrize("form", FORMS)
def test_a_bad_cell_is_marked_and_flagged_with_its_text(tmp_path, form):
    model, new = mv.fit(ORDERS, ignore="note"), ORDERS[:30].astype(object)
    new.loc[4, "amount"], new.loc[9, "amount"], new.loc[20, "paid"] = "see note", "O12", "31/02/2031"
    batches = list(model.score(FORMS[form](new, tmp_path)))
    records, reasons = concatenate([b.samples for b in batches]), np.concatenate([b.columns["reason"] for b in batches])
    assert {name: np.flatnonzero(mask).tolist() for name, mask in records.unread.items()} == {
        "amount": [4, 9],
        "paid": [20],
    }
    assert np.flatnonzero(np.isnan(records.columns["amount"])).tolist() == [4, 9]
    assert np.flatnonzero(np.isnan(records.dates["paid"][:, 0])).tolist() == [20]
    assert "see note" in reasons[4] and "O12" in reasons[9] and "31/02/2031" in reasons[20]
    some = concatenate([records[[20, 4]], records[9:10], records[np.arange(30) == 0]])
    assert some.texts("amount").tolist() == [str(AMOUNTS[20]), "see note", "O12", str(AMOUNTS[0])]
    assert some.unread["amount"].tolist() == [False, True, True, False] and set(some.texts("note")) == {"ok"}


@pytest.mark.parametrize(
    "broken", ["2031-02-30 08:00:00", "2031-03-01 08:61:00", "2031-0#3-01", "soon", "9" * 90 + "x"]
)
def test_a_broken_time_keeps_its_place_in_a_log(tmp_path, broken):
    times = pd.date_range("2031-03-01", periods=N, freq="min").astype(str).tolist()
    times[7] = broken
    data = mv.read(saved(tmp_path, times, column="time"))
    assert data.carried["time"].tolist() == times and "first in row 8" in " ".join(data.notes)


def test_a_broken_part_of_a_time_is_one_bad_row(tmp_path):
    days = pd.date_range("2031-02-01", periods=N)
    rows = [[day.year, day.month, day.day, x] for day, x in zip(days, X, strict=True)]
    model = mv.fit(save_rows(tmp_path, [["year", "month", "day", "x"], *rows]), sensor_log=False)
    rows[3][2], rows[9][1] = 30, "O2"
    records = later(model, save_rows(tmp_path, [["year", "month", "day", "x"], *rows]))
    assert np.flatnonzero(records.unread["year"]).tolist() == [3, 9]


def test_a_whole_column_that_is_unreadable_or_missing_is_refused():
    model = mv.fit(ORDERS)
    for new, message in [
        (ORDERS.assign(amount="high"), "no cell of the column 'amount' is a number; one is 'high'"),
        (ORDERS.assign(paid="never"), "no cell of the column 'paid' is a time"),
        (ORDERS.drop(columns="amount"), "lacks the column 'amount'"),
    ]:
        with pytest.raises(mv.InputError, match=message):
            later(model, new)
    assert model.stream().score(ORDERS.assign(amount="high")).columns["is_anomaly"].all()


def test_a_later_file_may_spell_out_its_unit():
    records = later(mv.fit(ORDERS), ORDERS.assign(amount=[f"{amount} kg" for amount in AMOUNTS]))
    assert records.columns["amount"].tolist() == AMOUNTS.tolist()


def test_a_scored_table_keeps_its_own_ids_though_training_had_none(tmp_path):
    model, new = mv.fit(ORDERS), ORDERS[:3].assign(ID=["007", "b", "c"])
    new.to_csv(tmp_path / "new.csv", index=False)
    for scores in (model.score(new), model.score(tmp_path / "new.csv"), model.stream().score(new.to_dict("records"))):
        assert scores.columns["id"].tolist() == ["007", "b", "c"]


def test_integers_of_128_bits():
    frame = pl.DataFrame({"id": [2**100 + i for i in range(N)], "count": (100 * X).astype(int), "x": X})
    data = mv.read(frame.cast({"id": pl.Int128, "count": pl.Int128}))
    assert data.ids[1] == str(2**100 + 1) and data.views["table"][:, 0].tolist() == frame["count"].to_list()


def test_semicolons_between_quotes_and_grouped_numbers(tmp_path):
    rows = [f'"eth0";"2031-03-03T0{i}:00:00+01:00";1,{i}40,512,310.25' for i in (1, 5, 6, 8)]
    (path := tmp_path / "export.csv").write_text("\n".join(['"Series";"Time";"Value"', *rows]))
    assert mv.read(path).views["table"][0, 0] == 1_140_512_310.25


def test_a_web_servers_time_in_brackets(tmp_path):
    stamps = [f"[03/Mar/2031:08:{minute:02}:10 +0000]" for minute in range(N)][::-1]
    assert mv.read(saved(tmp_path, stamps, column="time")).carried["time"].tolist() == stamps[::-1]


def test_labels_that_count_within_replicates_are_no_time(tmp_path):
    rows = [[f"r{i % 6}", 1 + i // 6, x] for i, x in enumerate(X[:30])]
    data = mv.read(save_rows(tmp_path, [["replicate", "labels", "x"], *rows]))
    assert data.groups is None and "'labels' looks like a label" in " ".join(data.notes)


MOMENTS = pd.date_range("2031-03-11 18:00", periods=N, freq="97min")
TIME_FORMS = [
    {"time": "%Y-%m-%d %H:%M:%S"},
    {"time": "%Y-%m-%dT%H:%M:%S+01:00"},
    {"time": "%d/%m/%Y %H:%M"},
    {"time": "%b %d %H:%M:%S"},
    {"time": "%d.%m.%y %H.%M.%S"},
    {"time": "%H:%M:%S"},
    {"time": "%s"},
    {"timestamp": "%Y%m%d%H%M"},
    {"date": "%m/%d/%Y", "time": "%H:%M"},
    {"date": "%Y-%m-%d", "hour": "%H"},
    {"year": "%Y", "month": "%b", "day": "%d", "hour": "%H", "minute": "%M"},
]


@pytest.mark.parametrize("form", TIME_FORMS, ids=lambda form: " ".join(form.values()))
def test_no_cell_stops_a_file_or_a_stream_or_spoils_its_neighbours(form):
    times = {name: [moment.strftime(written) for moment in MOMENTS] for name, written in form.items()}
    table = ORDERS.assign(**times)
    model, rng = mv.fit(table, sensor_log=False), np.random.default_rng(0)
    clean, reader = later(model, table), model.stream().reader
    pieces = [
        "",
        "#",
        " ?",
        "qq",
        "O",
        "9",
        "99",
        ":",
        "/",
        "-",
        ".",
        ",",
        "e999",
        "٣",
        "\0",
        "²",
        "inf",
        "<",
        "[",
        "1_0",
    ]
    for _ in range(40):
        name, row, rows = (
            rng.choice([*times, "amount", "paid"]),
            rng.choice([0, 1, 30, N - 1]),
            table.to_dict("records"),
        )
        cell, (start, stop) = str(rows[row][name]), np.sort(rng.integers(0, 12, 2))
        rows[row][name] = cell[:start] + pieces[rng.integers(len(pieces))] + cell[stop:]
        whole, alone = later(model, rows), reader.read(rows[row])
        whole, others = whole[np.argsort(whole.positions)], np.arange(N) != row
        assert not any(mask[others].any() for mask in whole.unread.values()), rows[row]
        np.testing.assert_array_equal(whole.columns["amount"][others], clean.columns["amount"][others])
        np.testing.assert_array_equal(whole.dates["paid"][others], clean.dates["paid"][others])
        np.testing.assert_array_equal(whole.times[others] % 86400, clean.times[others] % 86400, str(rows[row]))
        assert np.isfinite(whole.times).all() and np.isfinite(alone.times).all()


@pytest.mark.parametrize("zone", [None, "Europe/Berlin"])
def test_typed_times_come_back_typed(tmp_path, zone):
    frame = ORDERS.assign(time=MOMENTS.tz_localize(zone), paid=MOMENTS.date)[::-1]
    frame.to_parquet(tmp_path / "new.parquet", index=False)
    model = mv.fit(frame)
    assert model.score(frame).to_frame()["time"].equals(frame["time"][::-1])
    assert model.score(tmp_path / "new.parquet").to_frame()["time"].tolist() == frame["time"][::-1].tolist()
    assert (
        model.score(pl.from_pandas(frame))
        .to_frame()["time", "paid"]
        .equals(pl.from_pandas(frame)[::-1]["time", "paid"])
    )
    assert model.stream().score(frame[:3].to_dict("records")).to_frame()["time"].tolist() == frame["time"][:3].tolist()


def test_a_stream_of_batches_is_read_once():
    model, table = mv.fit(pa.table(ORDERS).to_reader(9)), pa.table(ORDERS.assign(amount=[*AMOUNTS[1:], 1e6]))
    results = model.score(table.to_reader(9))
    assert results.to_frame().equals(mv.fit(ORDERS).score(table).to_frame("pandas"))
    assert results.findings()["id"].max() == N
    results = model.score(table.to_reader(9))
    assert sum(map(len, results)) == N
    with pytest.raises(mv.InputError, match="has been read already"):
        results.to_frame()

"""A table, however it was saved, gives the clean file's values or a message that names the cause."""

import gzip
import subprocess
import sys
from datetime import datetime

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from table_files import NAMES, VALUES, as_text, save, save_rows, save_workbook

import manyview as mv
from manyview.io.tables import parquet, text, text_file

ROWS = [NAMES, *VALUES.tolist()]
CLEAN = as_text(ROWS)
BODY = as_text(ROWS[1:])
HEADER = as_text(ROWS[:1])
SEMICOLONS = as_text(ROWS, ";")


def values_of(path, **options):
    return np.asarray(mv.read(path, **options).views)


@pytest.fixture
def tiny_chunks(monkeypatch):
    """Send small files through Arrow, in many chunks."""
    monkeypatch.setattr(text, "ARROW_FROM_BYTES", 0)
    monkeypatch.setattr(text_file, "CHUNK_BYTES", 40)


SAME_TABLE = {
    "semicolons and decimal commas": SEMICOLONS.replace(".", ","),
    "tabs": as_text(ROWS, "\t"),
    "bars": as_text(ROWS, "|"),
    "aligned": "".join("".join(f"{cell:>12}" for cell in row) + "\n" for row in ROWS),
    "CRLF": as_text(ROWS, end="\r\n"),
    "CR": as_text(ROWS, end="\r"),
    "byte-order mark": "\ufeff" + CLEAN,
    "no last line end": CLEAN.rstrip(),
    "quoted": as_text([[f'"{cell}"' for cell in row] for row in ROWS]),
    "quoted decimal commas": as_text([[f'"{cell}"'.replace(".", ",") for cell in row] for row in ROWS]),
    "padded": as_text(ROWS, " , "),
    "trailing separator": as_text(ROWS, end=",\n"),
    "trailing separator in the data": HEADER + as_text(ROWS[1:], end=",\n"),
    "title": "Pump 4, morning shift\n\n" + CLEAN,
    "padded title": "Pump 4,,\n,,\n" + CLEAN,
    "export details": "Serial,1234\nOperator,Kim\n" + CLEAN,
    "comments": "# made by the logger, version 2, on a Monday, at noon\n" + CLEAN,
    "commented header": "# " + CLEAN,
    "group names": "Inlet,,Tank\n" + CLEAN,
    "units": HEADER + "l/s,°C,mm\n" + BODY,
    "dashes for units": HEADER + "-,-,-\n" + BODY,
    "empty rows": CLEAN.replace("\n2.75", "\n\n,,\n  \n2.75") + ",,\n\n",
    "header again": CLEAN.replace("\n2.75", f"\n{HEADER}2.75"),
    "totals": CLEAN + "Total,24.75,5164\n",
    "remark below": CLEAN + ",,\nSource: the plant,,\n",
    "declared separator": "sep=;\n" + SEMICOLONS,
    "code fence": f"```csv\n{CLEAN}```\n",
    "thousands": CLEAN.replace("1250.0", '"1,250.0"').replace("2999.0", '"2,999"'),
    "German thousands": SEMICOLONS.replace(".", ",").replace("1250,0", "1.250,0").replace("2999,0", "2.999"),
    "typographic minus": CLEAN.replace("-", "\N{MINUS SIGN}"),
    "accountants' minus": CLEAN.replace("-20.25", "(20.25)").replace("-19.0", "19.0-"),
    "a unit in each cell": HEADER + as_text(ROWS[1:], end=" mm\n"),
    "R's row names": HEADER + as_text([[f'"{i}"', *row] for i, row in enumerate(ROWS[1:], 1)]),
    "pandas' index": as_text([["", *NAMES]] + [[i, *row] for i, row in enumerate(ROWS[1:])]),
}


@pytest.mark.parametrize("chunked", [False, True])
@pytest.mark.parametrize("form", SAME_TABLE)
def test_every_form_gives_the_clean_table(tmp_path, request, form, chunked):
    if chunked:
        request.getfixturevalue("tiny_chunks")
    data = mv.read(save(tmp_path, SAME_TABLE[form]))
    assert data.views.columns == {"table": NAMES}
    np.testing.assert_array_equal(data.views["table"], VALUES)


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_windows_encodings(tmp_path, encoding):
    assert mv.read(save(tmp_path, CLEAN, encoding=encoding)).views.columns == {"table": NAMES}


def test_gzip(tmp_path):
    (tmp_path / "a.csv.gz").write_bytes(gzip.compress(CLEAN.encode()))
    np.testing.assert_array_equal(values_of(tmp_path / "a.csv.gz"), VALUES)


@pytest.mark.parametrize("content", [BODY, BODY.replace(",", "   "), "Run four\n" + BODY, "# run 4\n" + BODY])
def test_no_header(tmp_path, tiny_chunks, content):
    np.testing.assert_array_equal(values_of(save(tmp_path, content)), VALUES)


@pytest.mark.parametrize("names", ["400,401,402", "0,1,2", "400nm,410nm,420nm", "2024-01-01,2024-02-01,2024-03-01"])
def test_names_that_look_like_data(tmp_path, names):
    values = np.random.default_rng(0).random((6, 3))
    data = mv.read(save(tmp_path, f"{names}\n{as_text(values)}"))
    assert data.views.columns["table"] == names.split(",")
    np.testing.assert_array_equal(data.views["table"], values)


@pytest.mark.parametrize(
    ("content", "message", "options", "expected"),
    [
        ("a;b\n1,234;5\n2,500;6\n", "`decimal", {"decimal": ","}, [[1.234, 5], [2.5, 6]]),
        ("a;b\n1,234;5\n2,500;6\n", "`decimal", {"decimal": "."}, [[1234, 5], [2500, 6]]),
        ("a\n1,5\n2,25\n", "`sep", {"sep": ";"}, [[1.5], [2.25]]),
        ("1,2,3,4\n4,1,1,2\n2,3,4,4\n", "`header", {"header": 1}, [[4, 1, 1, 2], [2, 3, 4, 4]]),
    ],
)
def test_an_open_question_names_the_option_that_settles_it(tmp_path, content, message, options, expected):
    with pytest.raises(mv.InputError, match=message):
        mv.read(save(tmp_path, content))
    np.testing.assert_array_equal(values_of(tmp_path / "data.csv", **options), expected)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        (HEADER, "no rows"),
        (CLEAN + "1,2,3,4\n1,2,3\n", "line 7, has 4 fields"),
        (CLEAN + "1,2\n1,2,3\n", "line 7, has 2 fields"),
        (CLEAN + '1,"2,3\n1,2,3\n', "line 7, has a quote"),
        ("a,b\n1,5,2,5\n3,5,4,25\n", "2 column names but 4 fields"),
        ("\0\1\2\3\xff" * 50, "not text"),
    ],
)
def test_broken_files_are_refused(tmp_path, tiny_chunks, content, message):
    with pytest.raises(mv.InputError, match=message):
        mv.read(save(tmp_path, content))


def test_a_cut_off_last_line_is_left_out_with_a_warning(tmp_path, caplog):
    np.testing.assert_array_equal(values_of(save(tmp_path, CLEAN + "7.5,2")), VALUES)
    assert "last line, 7" in caplog.text


@pytest.mark.parametrize(
    ("content", "note", "expected"),
    [
        ("a,b\n1,2\n3,ERR\n5,6\n", "'ERR', first in row 2", [[1, 2], [3, np.nan], [5, 6]]),
        ("a,b\nERR,2\n3,4\n5,6\n", "'ERR', first in row 1", [[np.nan, 2], [3, 4], [5, 6]]),
        ("a,b\n1,inf\n3,4\n", "'inf', first in row 1", [[1, np.nan], [3, 4]]),
        ("a,b\n1,5\n2,∞\n3,4\n", "'∞', first in row 2", [[1, 5], [2, np.nan], [3, 4]]),
    ],
)
def test_a_cell_that_is_no_number_is_named_and_set_aside(tmp_path, content, note, expected):
    data = mv.read(save(tmp_path, content))
    np.testing.assert_array_equal(data.views["table"], expected)
    assert note in " ".join(data.notes)


def test_late_surprises_in_a_large_file(tmp_path):
    whole = "a,b,c\n" + "".join(f"{i % 7},{i % 11},\n" for i in range(100_000))
    assert values_of(save(tmp_path, whole + "32.6,n/a,1.5\n"))[-1].tolist()[::2] == [32.6, 1.5]
    assert "'OVER', first in row 100,001" in " ".join(mv.read(save(tmp_path, whole + "1,OVER,\n1,2,\n")).notes)


def test_empty_cells_and_codes_for_them(tmp_path):
    data = mv.read(save(tmp_path, "a,b,c\n1,,NA\n#DIV/0!,-999,2\n3,4,5\n"), missing=-999)
    np.testing.assert_array_equal(data.views["table"], [[1, np.nan, np.nan], [np.nan, np.nan, 2], [3, 4, 5]])
    assert any("Empty cells: 4," in note for note in data.notes)


def test_a_transposed_file_is_noticed(tmp_path):
    values = np.random.default_rng(0).normal([1, 500, 9000, 40], 1, (30, 4))
    with pytest.raises(mv.InputError, match="`transpose"):
        mv.read(save_rows(tmp_path, values.T))
    np.testing.assert_array_equal(values_of(tmp_path / "data.csv", transpose=True), values)
    assert values_of(tmp_path / "data.csv", transpose=False).shape == (4, 30)


NO_MISSING_CODES = st.floats(-90, 90) | st.floats(1e11, 1e12) | st.floats(-1e12, -1e11)


@given(
    values=st.lists(st.lists(NO_MISSING_CODES | st.just(np.nan), min_size=3, max_size=3), min_size=1, max_size=6),
    sep=st.sampled_from([",", ";", "\t"]),
    comma=st.booleans(),
    end=st.sampled_from(["\n", "\r\n"]),
    title=st.sampled_from(["", "Export of Monday\n\n"]),
    word=st.sampled_from(["a b", 'say ""hi""', "x,y;z", "two\nlines", "NA"]),
    chunk=st.sampled_from([30, 10**6]),
)
def test_random_tables_read_the_same_by_every_parser(tmp_path_factory, values, sep, comma, end, title, word, chunk):
    values = [[0.5, 0.25, 0.75], *values]
    mark = "," if comma and sep != "," else "."
    cells = [["" if np.isnan(x) else repr(x).replace(".", mark) for x in row] + [f'"{word}"'] for row in values]
    path = save(tmp_path_factory.mktemp("random"), title + as_text([[*NAMES, "id"], *cells], sep, end))
    for arrow_from in (0, 10**9):
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(text, "ARROW_FROM_BYTES", arrow_from)
            patch.setattr(text_file, "CHUNK_BYTES", chunk)
            data = mv.read(path, id="id")
        np.testing.assert_array_equal(data.views["table"], values)
        assert set(data.ids) == {word.replace('""', '"')}


@given(st.text(alphabet='0123456789,;.\t "\n\n\nae-#:', max_size=80), st.booleans())
def test_any_text_is_read_or_refused_clearly(tmp_path_factory, content, transpose):
    try:
        data = mv.read(save(tmp_path_factory.mktemp("any"), content), transpose=transpose)
    except mv.InputError as error:
        assert "data.csv" in str(error)
    else:
        assert len(data.ids) == len(data.views) > 0


def test_arrow_reads_regular_text():
    cells = text._parse_regular(b"1.5,NA,3\nn/a,,2\n", ",", ["a", "b", "c"])
    assert cells.to_pydict() == {"a": ["1.5", "n/a"], "b": ["NA", None], "c": ["3", "2"]}


def test_workbook_with_notes_title_and_numbers_as_text(tmp_path):
    rows = [["Pump 4"], [], *([None, *row] for row in ROWS)]
    rows[3][1] = "1,5"
    path = save_workbook(tmp_path, Notes=[["Ask the night shift"]], Readings=rows)
    assert mv.read(path).views.columns == {"table": NAMES}
    np.testing.assert_array_equal(values_of(path), VALUES)


def test_workbook_with_two_sheets_of_data(tmp_path):
    path = save_workbook(tmp_path, May=ROWS, June=ROWS[:4])
    with pytest.raises(mv.InputError, match="'May', 'June': pick one with `sheet`"):
        mv.read(path)
    assert len(mv.read(path, sheet="june")) == len(mv.read(path, sheet=2)) == 3


def test_workbook_dates_ids_and_flags(tmp_path):
    rows = [["id", "time", "on", "x"], *([7 - i, datetime(2024, 1, 1, 9 - i), i > 0, i / 2] for i in range(3))]
    data = mv.read(save_workbook(tmp_path, Log=rows))
    assert data.ids.tolist() == ["5", "6", "7"]
    assert data.carried["time"][0] == "2024-01-01 07:00:00"
    assert data.views.columns["table"] == ["x", "on=true", "on=false", "on=(known)"]


def test_parquet_in_batches_with_lists_and_numbers_as_text(tmp_path, monkeypatch):
    monkeypatch.setattr(parquet, "BATCH_BYTES", 400)
    frame = pl.DataFrame({"id": list("abcde"), 'a"b': VALUES[:, 0].astype(str), "v": VALUES[:, 1:].tolist()})
    frame.with_columns(n=pl.Series([1, None, 9, 4, 4])).write_parquet(path := tmp_path / "it's [1].parquet")
    data = mv.read(path)
    assert data.ids.tolist() == list("abcde")
    assert data.views.columns["table"] == ['a"b', "v_1", "v_2", "n"]
    np.testing.assert_array_equal(data.views["table"], np.c_[VALUES, [1, np.nan, 9, 4, 4]])
    pl.DataFrame({"x": [1, 2, np.inf]}, strict=False).write_parquet(path)
    assert "'inf', first in row 3" in " ".join(mv.read(path).notes)


def test_reading_imports_no_heavy_library(tmp_path):
    pl.DataFrame({"x": [1.5, None], "name": ["a", "b"]}).write_parquet(tmp_path / "a.parquet")
    large = save(tmp_path, HEADER + BODY * 10_000)
    code = (
        "import sys, manyview; [manyview.read(path) for path in sys.argv[1:]];"
        "assert not {'sklearn', 'pandas'} & sys.modules.keys()"
    )
    subprocess.run([sys.executable, "-c", code, tmp_path / "a.parquet", large], check=True)

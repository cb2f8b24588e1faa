"""Workbooks as people leave them, and the formats that name their own columns."""

import gzip
import json
import re
from zipfile import ZipFile

import numpy as np
import openpyxl
import polars as pl
import pytest
import xlwt
from table_files import NAMES, VALUES, as_text, save, save_workbook

import manyview as mv

ROWS = [NAMES, *VALUES.tolist()]
OBJECTS = [dict(zip(NAMES, row, strict=True)) for row in ROWS[1:]]
JSON_LINES = "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in OBJECTS)
ARFF = "% made up\n@RELATION\tpump\n" + "".join(f"@ATTRIBUTE\t'{name}'\tinteger\n" for name in NAMES) + "\n@data\n"


def lvm(*segments, sep="\t", mark=".", names=("X_Value", *NAMES)):
    rows = [["LabVIEW Measurement", ""], ["Separator", "Tab" if sep == "\t" else "Comma"], ["Decimal_Separator", mark]]
    rows += [["***End_of_Header***"], [""], ["***Start_Special***"], ["7", "8"], ["***End_Special***"]]
    for segment in segments:
        rows += [["Channels", 3, "", ""], ["Delta_X", 1, 1, 1], ["***End_of_Header***"], [*names, "Comment"]]
        rows += [[str(cell).replace(".", mark) for cell in row] for row in segment] + [["", ""]]
    return as_text(rows, sep, "\r\n")


TIMED = [[i / 2, *row] for i, row in enumerate(ROWS[1:])]
SAME_TABLE = {
    "lines.jsonl": JSON_LINES,
    "lines.json": "\ufeff" + JSON_LINES.replace("\n", "\r\n\r\n"),
    "list.json": json.dumps(OBJECTS, indent=2),
    "wrapped.json": json.dumps({"count": 5, "rows": OBJECTS}),
    "quoted.ndjson": "\n".join(json.dumps({name: str(value) for name, value in row.items()}) for row in OBJECTS),
    "dense.arff": ARFF + as_text(ROWS[1:], ", ") + "% the end\n",
    "sparse.arff": ARFF + "".join(f"{{0 {a}, 1 {b}, 2 {c}}}\n" for a, b, c in ROWS[1:]),
    "tabs.lvm": lvm(TIMED),
    "commas.lvm": lvm(TIMED, sep=","),
    "decimal commas.lvm": lvm(TIMED, mark=","),
    "no times.lvm": lvm([["", *row] for row in ROWS[1:]]),
    "a comment.lvm": lvm([[*TIMED[0], "started"], *TIMED[1:]]),
    "segments from zero.lvm": lvm(TIMED[:3], [[i / 2, *row[1:]] for i, row in enumerate(TIMED[3:])]),
    "a time per channel.lvm": lvm(
        [[t, a, t, b, t, c] for t, a, b, c in TIMED], names=[part for name in NAMES for part in ("X_Value", name)]
    ),
    "text.xls": as_text(ROWS, "\t"),
}


def assert_clean(path, **options):
    data = mv.read(path, **options)
    assert data.views.columns == {"table": NAMES}
    np.testing.assert_array_equal(data.views["table"], VALUES)
    return data


@pytest.mark.parametrize("name", SAME_TABLE)
def test_every_format_gives_the_clean_table(tmp_path, name):
    timed = name.endswith("lvm") and name != "no times.lvm"
    assert_clean(save(tmp_path, SAME_TABLE[name], name), time="X_Value" if timed else None)


def test_json_keys_that_come_late_nest_or_hold_long_ids(tmp_path):
    rows = [{"id": 2**62 + i, "pump": {"flow": i % 7}, "v": [i % 3, None]} for i in range(400)]
    rows[-1] = {"late": 2.5, **rows[-1], "v": [1, 4]}
    (path := tmp_path / "a.jsonl.gz").write_bytes(gzip.compress("\n".join(map(json.dumps, rows)).encode()))
    data = mv.read(path)
    assert data.views.columns["table"] == ["pump.flow", "v_1", "v_2", "late"]
    np.testing.assert_array_equal(data.views["table"][-2:], [[6, 2, np.nan, np.nan], [0, 1, 4, 2.5]])
    assert data.ids[1] == str(2**62 + 1)


def test_arff_numbers_that_are_declared_nominal_are_categories(tmp_path):
    text = "@relation r\n@attribute x real\n@attribute depot {10,20}\n@data\n" + "1.5,10\n2.5,20\n0.5,10\n"
    assert mv.read(save(tmp_path, text, "a.arff")).views.columns["table"] == [
        "x",
        "depot=10",
        "depot=20",
        "depot=(known)",
    ]


def test_arff_dates_text_and_what_a_sparse_row_leaves_out(tmp_path):
    header = '@relation r\n@attribute time date "yyyy-MM-dd HH:mm"\n@attribute x real\n@attribute c {ok,"né, pas"}\n'
    body = "@data\n'2024-01-01 08:00',?,'né, pas'\n{0 '2024-01-01 09:00'}\n\"2024-01-01 07:00\",2.5,ok\n"
    data = mv.read(save(tmp_path, header + body, "a.arff"), label="c")
    assert data.labels.tolist() == ["ok", "né, pas", "ok"]
    np.testing.assert_array_equal(data.views["table"][:, 0], [2.5, np.nan, 0])


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.jsonl", JSON_LINES + '{"level": 3\n' + JSON_LINES, "line 6, is not valid JSON"),
        ("a.jsonl", JSON_LINES + "[1, 2]\n", "line 6, is not an object"),
        ("a.json", '{"flow": [1, 2], "level": [3, 4]}', "is not an object"),
        ("a.json", "[]", "no rows"),
        ("a.json", "[" * 10**5, "not valid JSON"),
        ("a.arff", ARFF + "1,2,3\n1,2\n", "line 9, is not valid ARFF"),
        ("a.arff", "a,b\n1,2\n", "not valid ARFF"),
        ("a.lvm", "a,b\n1,2\n", "no rows"),
        ("a.lvm", lvm([[0, 1, 0.5, 2]], names=["X_Value", "a", "X_Value", "b"]), "at different times"),
        ("a.lvm", lvm(TIMED) + lvm(TIMED, names=["X_Value", "a", "b", "c"]), "other channels"),
    ],
    ids=lambda value: value[:20],
)
def test_broken_files_are_refused(tmp_path, name, content, message):
    with pytest.raises(mv.InputError, match=message):
        mv.read(save(tmp_path, content, name))


@pytest.mark.parametrize("state", ["hidden", "veryHidden"])
def test_a_hidden_sheet_is_read_only_by_name(tmp_path, state):
    path = save_workbook(tmp_path, Lookup=[["a", "b"], *np.random.default_rng(0).random((200, 2)).tolist()], Log=ROWS)
    book = openpyxl.load_workbook(path)
    book["Lookup"].sheet_state, book.active = state, 1
    book.save(path)
    assert any("hidden sheet 'Lookup'" in note for note in assert_clean(path).notes)
    assert_clean(path, sheet=1)
    assert len(mv.read(path, sheet="lookup")) == 200


def repeated(rows, columns, value):
    cell = f'<t:table-cell t:number-columns-repeated="{columns}" {value}/>'
    return f'<t:table-row t:number-rows-repeated="{rows}">{cell}</t:table-row>'


def save_ods(path, rows, merges=(), extra=""):
    spans = {(top, left): (bottom - top + 1, right - left + 1) for top, left, bottom, right in merges}

    def cell(i, j, value):
        span = 't:number-rows-spanned="{}" t:number-columns-spanned="{}"'.format(*spans.get((i, j), (1, 1)))
        if value is None:
            return "<t:covered-table-cell/>"
        kind = 'o:value-type="string" o:string-value' if isinstance(value, str) else 'o:value-type="float" o:value'
        return f'<t:table-cell {span} {kind}="{value}"/>'

    body = "".join(
        f"<t:table-row>{''.join(cell(i, j, value) for j, value in enumerate(row))}</t:table-row>"
        for i, row in enumerate(rows)
    )
    # LibreOffice pads a sheet to its full size with empty cells.
    body += extra + repeated(1_048_000, 1024, "")
    spaces = " ".join(f'xmlns:{n}="urn:oasis:names:tc:opendocument:xmlns:{n}:1.0"' for n in ("office", "table"))
    content = f'<o:document-content {spaces}><t:table t:name="Log">{body}</t:table></o:document-content>'
    content = re.sub(r"\bt:", "table:", re.sub(r"\bo:", "office:", content))
    with ZipFile(path, "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest/>")
        archive.writestr("content.xml", content)
    return path


@pytest.mark.parametrize("suffix", ["xlsx", "ods"])
def test_merged_cells_fill_groups_and_labels_but_not_titles(tmp_path, suffix):
    rows = [
        ["Pump test", None, None, None],
        ["machine", "state", "x", "y"],
        ["A", "ok", 1.5, 4.0],
        [None, None, 2.5, None],
        ["B", None, 3.5, 6.0],
        [None, "worn", 4.5, 7.0],
        [None, None, "Checked on Monday", None],
        [None] * 4,
    ]
    merges = [(0, 0, 0, 3), (2, 0, 3, 0), (4, 0, 5, 0), (2, 1, 4, 1), (3, 2, 3, 3), (6, 2, 7, 3)]
    if suffix == "ods":
        path = save_ods(tmp_path / "a.ods", rows, merges)
    else:
        book = openpyxl.load_workbook(path := save_workbook(tmp_path, Log=rows))
        for top, left, bottom, right in merges:
            book.active.merge_cells(None, top + 1, left + 1, bottom + 1, right + 1)
        book.save(path)
    data = mv.read(path, group="machine", label="state")
    assert data.groups.tolist() == ["A", "A", "B", "B"]
    assert data.labels.tolist() == ["ok", "ok", "ok", "worn"]
    assert data.views["table"].tolist() == [[1.5, 4], [2.5, 2.5], [3.5, 6], [4.5, 7]]


def test_an_ods_sheet_that_repeats_a_value_without_end_is_refused(tmp_path):
    assert_clean(save_ods(tmp_path / "a.ods", ROWS))
    with pytest.raises(mv.InputError, match="claims to hold"):
        mv.read(save_ods(tmp_path / "a.ods", ROWS, extra=repeated(5000, 16000, 'o:value-type="float" o:value="1"')))


def test_xls_with_a_hidden_sheet_and_merged_cells(tmp_path):
    book = xlwt.Workbook()
    for name, rows in (("Lookup", np.ones((200, 2)).tolist()), ("Log", ROWS)):
        sheet = book.add_sheet(name)
        sheet.visibility = name == "Lookup"
        for (i, j), value in np.ndenumerate(np.array(rows, object)):
            sheet.write(i, j, value)
    sheet.write(0, 3, "machine")
    sheet.write_merge(1, 5, 3, 3, "A")
    book.save(tmp_path / "a.xls")
    assert assert_clean(tmp_path / "a.xls", group="machine").groups.tolist() == ["A"] * 5


def test_nested_rows_read_the_same_from_json_parquet_a_frame_and_dicts(tmp_path):
    rows = [
        {"pump": {"flow": i % 7 / 2, "inlet": {"bar": i % 3}} if i else None, "v": [None, i % 5] if i % 4 else [1, 2]}
        for i in range(20)
    ]
    pl.DataFrame(rows).write_parquet(tmp_path / "a.parquet")
    like = mv.read(save(tmp_path, json.dumps(rows[1:]), "a.json"))
    assert like.views.columns["table"] == ["pump.flow", "pump.inlet.bar", "v_1", "v_2"]
    for data in (tmp_path / "a.parquet", pl.DataFrame(rows), rows, save(tmp_path, json.dumps(rows), "b.json")):
        values = mv.read(data, like=like).views["table"]
        np.testing.assert_array_equal(values, [[np.nan, np.nan, 1, 2], *like.views["table"]])


def test_a_category_is_the_same_with_a_no_break_space(tmp_path):
    like = mv.read(save(tmp_path, "x,state\n" + "1.5,warm up\n2.5,run\n" * 3))
    new = mv.read(save(tmp_path, "x,state\n1.5,warm\N{NO-BREAK SPACE}up\n"), like=like)
    np.testing.assert_array_equal(new.views["table"], like.views["table"][:1])


def test_one_line_of_json_with_nested_fields_is_one_row(tmp_path):
    data = mv.read(save(tmp_path, '{"a": 1, "b": {"c": 2}, "d": [3, 4]}\n', "one.jsonl"))
    assert data.views["table"].tolist() == [[1, 2, 3, 4]]

"""Views, labels, ids, categories, and several files."""

import numpy as np
import pytest
from table_files import as_text, save, save_rows

import manyview as mv
from manyview.io.labels import normal_rows

NAMES = ["n", "Accel X", "Accel Y", "Heat", "mode", "serial", "born", "class"]


@pytest.fixture
def table(tmp_path):
    rng = np.random.default_rng(0)
    born = [f"19{year}-05-17" for year in rng.integers(50, 99, 30)]
    rows = [[i + 1, *rng.random(3).round(3), "ab"[i % 2], f"S{i}x", born[i], f"{i % 3}.0"] for i in range(30)]
    return save_rows(tmp_path, [NAMES, *rows])


def test_each_column_gets_its_role_and_a_note(table):
    data = mv.read(table)
    assert data.views.columns["table"] == ["Accel X", "Accel Y", "Heat", "class", "mode=a", "mode=b", "mode=(known)"]
    assert list(data.carried) == ["serial", "born"]
    assert data.ids.tolist() == list(range(1, 31))
    for words in ("'n': it counts the rows", "'born': dates", "'class' looks like a label", "categories: 'a', 'b'"):
        assert words in " ".join(data.notes)


@pytest.mark.parametrize("columns", ["accel*", "2-3", "accel_x, ACCEL Y", ["Accel X", 3]])
def test_views_by_glob_position_or_name(table, columns):
    data = mv.read(table, view={"shake": columns, "heat": "Heat"}, label="CLASS")
    assert data.views.columns == {"shake": ["Accel X", "Accel Y"], "heat": ["Heat"]}
    assert normal_rows(data.labels, [0]).sum() == 10
    assert "born" in data.carried


def test_a_range_skips_labels_and_counters_but_a_name_insists(table):
    assert mv.read(table, view="all=1-", ignore="mode", label="class").views.widths == [3]
    assert mv.read(table, view="count=n").views.columns == {"count": ["n"]}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"view": "a=Haet"}, "did you mean 'Heat'"),
        ({"view": "a=7-12"}, "from 1 to 8"),
        ({"view": "a=born"}, "no column to learn from"),
        ({"view": ["a=2", "a=3"]}, "given twice"),
        ({"label": "Accel*"}, "takes one column"),
        ({"labl": "class"}, "did you mean 'label'"),
        ({"window": 1}, "from 2 to"),
    ],
)
def test_wrong_options(table, options, message):
    with pytest.raises(mv.InputError, match=message):
        mv.read(table, **options)


def test_what_only_looks_like_an_id_or_a_counter_is_a_feature(tmp_path):
    rows = [["Id", "hour", "order_id"], *([i * 37 % 10 + 0.5, i % 24, i * i] for i in range(100))]
    assert mv.read(save_rows(tmp_path, rows)).views.columns["table"] == ["Id", "hour"]


def test_readings_among_many_copies_of_a_word_are_not_categories(tmp_path):
    cells = [i / 7 if i > 400 and i % 2 else "OFF" for i in range(500)]
    data = mv.read(save_rows(tmp_path, [["x", "y"], *([cell, i % 3] for i, cell in enumerate(cells))]))
    np.testing.assert_array_equal(data.views["table"][:, 0], [np.nan if cell == "OFF" else cell for cell in cells])


def test_numeric_codes_as_categories(table):
    assert "class=2" in mv.read(table, categorical="class").views.columns["table"]


def test_like_matches_columns_by_name_and_keeps_categories(table, tmp_path):
    known = mv.read(table, label="class")
    new = save(tmp_path, "MODE;extra; heat ;accel_y;Accel X\nB;hi;3;2;1\nc;ho;6;5;4\n;;9;8;7\n", "new.csv")
    data = mv.read(new, like=known)
    assert data.labels is None
    expected = [[1, 2, 3, 0, 1, 1], [4, 5, 6, 0, 0, 0], [7, 8, 9, np.nan, np.nan, np.nan]]
    np.testing.assert_array_equal(data.views["table"], expected)
    with pytest.raises(mv.InputError, match="lacks the column 'Accel Y'"):
        mv.read(save(tmp_path, "Accel X,Heat,mode\n1,2,a\n", "new.csv"), like=known)


def test_a_column_that_has_gone_empty_is_reported(table, tmp_path, caplog):
    mv.read(save(tmp_path, "Accel X,Heat\n1,\n2,\n", "new.csv"), like=mv.read(table, view="a=Accel X,Heat"))
    assert "no values at all in 'Heat'" in caplog.text


def test_without_a_header_a_missing_label_does_not_shift_the_columns(tmp_path):
    known = mv.read(save(tmp_path, "0,1.5,7\n1,2.5,3\n0,0.5,4\n"), label=1)
    assert mv.read(save(tmp_path, "8.5,2\n", "new.csv"), like=known).views["table"].tolist() == [[8.5, 2]]
    with pytest.raises(mv.InputError, match="matched by position"):
        mv.read(save(tmp_path, "8.5\n", "new.csv"), like=known)


def test_a_category_called_average_is_not_a_footer(tmp_path):
    assert len(mv.read(save(tmp_path, "grade,x\naverage,1\ngood,5\naverage,2\n"))) == 3


def test_files_with_one_header_are_more_rows(tmp_path):
    save(tmp_path, "B,a,label\n5,6,ok\n", "log10.csv")
    save(tmp_path, "a,b\n1,2\n3,4\n", "log2.csv")
    data = mv.read(tmp_path, label="label")
    assert data.views["table"].tolist() == [[2, 1], [4, 3], [5, 6]]
    assert data.carried["source"].tolist() == ["log2.csv", "log2.csv", "log10.csv"]
    assert data.labels.tolist() == [None, None, "ok"]


def test_other_files_are_views_joined_on_their_ids(tmp_path):
    left = save(tmp_path, "key,x,y\n1.10,1,2\n1.1,3,4\n7,5,6\n", "left.csv")
    right = save(tmp_path, "x,z,Key\n70,71,7.0\n10,11,1.10\n90,91,9\n", "right.csv")
    data = mv.read([left, right], id="key")
    assert data.ids.tolist() == ["1.10", "1.1", "7", "9"]
    assert data.views.columns == {"left": ["left.x", "y"], "right": ["right.x", "z"]}
    np.testing.assert_array_equal(data.views["right"][:, 0], [10, np.nan, 70, 90])
    assert data.views.present.tolist() == [[True, True], [True, False], [True, True], [False, True]]
    later = [right.rename(tmp_path / "p.csv"), left.rename(tmp_path / "q.csv")]
    np.testing.assert_array_equal(mv.read(later, like=data).views["right"], data.views["right"])


@pytest.mark.parametrize(
    ("second", "message"),
    [
        ("id,z\n1,5\n1,6\n", "duplicate id '1'"),
        ("id,z\n8,5\n9,6\n", "no id in common"),
        ("id,z\n1,5\n,6\n", "no id in its row 2"),
        ("w,z\n1,5\n", "a.csv has 2 and b.csv has 1"),
        ("time,z\n2024-01-02,5\n2024-01-02,6\n", "has '2024-01-02' for 'time'"),
    ],
)
def test_files_that_cannot_be_joined(tmp_path, second, message):
    first = save(tmp_path, "id,time,x\n1,2024-01-01,3\n2,2024-01-02,4\n", "a.csv")
    with pytest.raises(mv.InputError, match=message):
        mv.read([first, save(tmp_path, second, "b.csv")])


def test_files_of_one_shape_with_no_header_are_an_open_question(tmp_path):
    paths = [save(tmp_path, as_text([[1, 9], [5, 2]]), name) for name in ("a.txt", "b.txt")]
    with pytest.raises(mv.InputError, match="`combine"):
        mv.read(paths)
    assert mv.read(paths, combine="views").views.names == ["a", "b"]
    assert len(mv.read(paths, combine="rows")) == 4


def test_labels_from_another_file(tmp_path):
    data = save(tmp_path, "id,time,x\nb,2024-01-02,1\na,2024-01-01,2\nc,2024-01-03,5\n")
    by_id = save(tmp_path, "state,id,who\nbad,c,u\nok,a,u\n", "by_id.csv")
    assert mv.read(data, labels=f"{by_id}:state").labels.tolist() == ["ok", "", "bad"]
    assert mv.read(data, labels=save(tmp_path, "ok\nbad\nok\n", "y.txt")).labels.tolist() == ["bad", "ok", "ok"]
    np.save(tmp_path / "y.npy", [0, 1])
    with pytest.raises(mv.InputError, match="2 labels for 3 rows"):
        mv.read(data, labels=tmp_path / "y.npy")
    with pytest.raises(mv.InputError, match="Say which"):
        mv.read(data, labels=by_id)


def test_labels_with_a_decimal_comma(tmp_path):
    labels = mv.read(save(tmp_path, "x;y\n0,5;0,0\n1,5;1,0\n"), label="y").labels
    assert normal_rows(labels, ["0"]).tolist() == [True, False]
    with pytest.raises(mv.InputError, match="the labels are '0', '1'"):
        normal_rows(labels, ["2"])


def test_a_category_is_not_new_for_being_spelt_otherwise_or_absent(tmp_path):
    known = mv.read(save(tmp_path, "mode,on\n" + "Störung,true\nrun,false\n" * 2))
    new = save(tmp_path, "mode,on\nSto\u0308rung,1\nn/a,0\nERR,0\nstop,0\n", "new.csv")
    views = mv.read(new, like=known, missing="ERR").views
    column = dict(zip(views.columns["table"], views["table"].T, strict=True))
    np.testing.assert_array_equal(column["mode=(known)"], [1, np.nan, np.nan, 0])
    assert column["on=true"].tolist() == [1, 0, 0, 0]


def test_a_new_category_is_no_evidence_where_many_occur_once(tmp_path):
    known = mv.read(save_rows(tmp_path, [["x", "part"], *([i % 7, f"p{i if i < 10 else 0}"] for i in range(60))]))
    assert "no evidence" in " ".join(known.notes)
    row = mv.read(save(tmp_path, "x,part\n3,new\n", "new.csv"), like=known).views["table"][0]
    assert row.tolist() == [3, *[0] * 10, 1]


def test_whole_number_labels_are_numbers_and_na_among_them_is_no_label(tmp_path):
    assert mv.read(save(tmp_path, "x,y\n5,0.0\n7,1\n"), label="y").labels.tolist() == [0, 1]
    np.testing.assert_array_equal(mv.read(save(tmp_path, "x,y\n5,0\n7,NA\n4,1\n"), label="y").labels, [0, np.nan, 1])
    assert mv.read(save(tmp_path, "x,y\n5,leak\n7,None\n"), label="y").labels.tolist() == ["leak", "None"]


@pytest.mark.parametrize("header", ["sample_id,label\n", "name,label\n"])
def test_labels_in_another_order_follow_the_names_of_the_rows(tmp_path, header):
    data = save(tmp_path, "sample_id,x\na,5\nb,7\nc,4\n")
    assert mv.read(data, labels=save(tmp_path, header + "c,3\na,1\nb,2\n", "y.csv")).labels.tolist() == [1, 2, 3]


def test_a_counter_beside_the_labels_is_not_taken_for_ids(tmp_path):
    data = save(tmp_path, "id,x\n1,5\n2,7\n3,4\n")
    assert mv.read(data, labels=save(tmp_path, ",label\n0,7\n1,8\n2,9\n", "y.csv")).labels.tolist() == [7, 8, 9]


def test_files_that_name_their_rows_in_different_orders_are_not_joined_by_order(tmp_path):
    files = [save(tmp_path, "key,x\na,1\nb,2\n", "a.csv"), save(tmp_path, "key,y\nb,4\na,3\n", "b.csv")]
    with pytest.raises(mv.InputError, match="'key' in different orders"):
        mv.read(files)
    assert mv.read(files, id="key").views["b"].tolist() == [[3], [4]]


@pytest.mark.parametrize("row", range(3))
def test_a_row_of_empty_cells_in_a_join_by_order_is_a_missing_view_or_spacing(tmp_path, row):
    lines = ["1,2\n", "3,5\n"]
    lines.insert(row, ",\n")
    a = save(tmp_path, "p,q\n" + "".join(lines), "a.csv")
    views = mv.read([a, save(tmp_path, "r,s\n1,1\n2,7\n3,4\n", "b.csv")]).views
    assert views.present[:, 0].tolist() == [i != row for i in range(3)]
    assert mv.read([a, save(tmp_path, "r,s\n1,1\n2,7\n", "b.csv")]).views["a"].tolist() == [[1, 2], [3, 5]]
    if row != 1:
        with pytest.raises(mv.InputError, match="pair up in two ways"):
            mv.read([a, save(tmp_path, "r,s\n1,1\n,\n2,7\n", "b.csv")])


STAFF = "name,age,pay\nAnn,30,10\nBob,45,30\nCy,51,20\n"


@pytest.mark.parametrize("last", ["Max,34,15", "Min,47,25", "average,30,31", "Count,2,12.5"])
def test_a_last_row_with_a_statistics_name_is_data(tmp_path, last):
    assert len(mv.read(save(tmp_path, f"{STAFF}{last}\n"))) == 4


def test_rows_of_statistics_are_footers(tmp_path):
    footer = "Mean,42,20\nMedian,45,20\nStd,10.8,10\nMin,30,10\nMax:,51,30\nCount,3,\nTotal,126,60\n"
    assert len(mv.read(save(tmp_path, STAFF + footer))) == 3


def test_numbers_as_names_above_one_later_row(tmp_path):
    header = [400, 401, 402, 403]
    spectra = mv.read(save_rows(tmp_path, [header, *np.random.default_rng(0).random((20, 4))]))
    one = mv.read(save_rows(tmp_path, [header, [0.1, 0.5, 0.2, 0.3]], "new.csv"), like=spectra)
    assert one.views["table"].tolist() == [[0.1, 0.5, 0.2, 0.3]]


def test_categories_with_underscores_are_not_numbers(tmp_path):
    data = mv.read(save(tmp_path, "x,bay\n1,1_11\n2,11_1\n4,1_11\n"))
    assert data.views.columns["table"] == ["x", "bay=1_11", "bay=11_1", "bay=(known)"]
    # Earlier models stored such a value as a number.
    earlier = mv.read(save(tmp_path, "x,bay\n1,111\n2,111\n", "earlier.csv"), categorical="bay")
    assert mv.read([{"x": 1, "bay": "1_11"}], like=earlier).views["table"].tolist() == [[1, 1, 1]]


def test_a_dict_of_missing_values_is_refused(table):
    with pytest.raises(mv.InputError, match="`missing` does not take a dict"):
        mv.read(table, missing={"Heat": -5})

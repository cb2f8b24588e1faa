"""Historians' qualities, and InfluxDB's exports."""

import numpy as np
import pandas as pd
import pytest
from table_files import save, save_rows

import manyview as mv

TIMES = pd.date_range("2031-03-01", periods=12, freq="min").astype(str)


def export(folder, qualities, column):
    """The flow has these qualities in turn, and the level always has the first."""
    rows = [[time, "flow", 30 + i % 5, qualities[i % len(qualities)]] for i, time in enumerate(TIMES)]
    rows += [[time, "level", 900 + i % 4, qualities[0]] for i, time in enumerate(TIMES)]
    return save_rows(folder, [["time", "tag", "value", column], *rows])


def is_empty(data):
    return np.isnan(data.views["table"][:, 0]).tolist()


@pytest.mark.parametrize("column", ["Quality", "Status"])
@pytest.mark.parametrize(
    ("good", "bad"),
    [
        ([192, 216, 448, 131264], [0, 24, 64, 262144]),
        (["0xC0", "0x00D8"], ["0x18", "0x40"]),
        ([0, 9830400], [0x80000000, 0x40000000]),
        ([0], [-2147483648, -2144272384]),
        (["0x00000000", "0x00960000"], ["0x80310000", "0x408F0000"]),
        (["Good", "GoodLocalOverride"], ["Bad", "Sensor Failure", "Uncertain", "UncertainLastUsableValue"]),
    ],
)
def test_opc_qualities(tmp_path, column, good, bad):
    expected = np.resize([False] * len(good) + [True] * len(bad), 12).tolist()
    assert is_empty(mv.read(export(tmp_path, good + bad, column))) == expected


def test_the_commonest_code_may_be_a_bad_one(tmp_path):
    data = mv.read(export(tmp_path, [24, 24, 192], "Quality"))
    assert is_empty(data) == [True, True, False] * 4


def test_zero_is_bad_after_training_on_da_and_good_after_ua(tmp_path):
    for trained, expected in (([192], True), ([0, 0, 0x80000000], False)):
        like = mv.read(export(tmp_path, trained, "Quality"))
        assert is_empty(mv.read(export(tmp_path, [0], "Quality"), like=like)) == [expected] * 12


@pytest.mark.parametrize("statuses", [[1, 2, 0], [200, 404, 500], ["ok", "fail", "high"]])
def test_the_status_of_a_process_hides_no_reading(tmp_path, statuses):
    assert not any(is_empty(mv.read(export(tmp_path, statuses, "Status"))))


def test_influx_series_are_named_by_field_and_tags(tmp_path):
    def influx(rooms):
        series = [(field, mean + ord(room), room) for field, mean in (("humidity", 45), ("heat", 0)) for room in rooms]
        head = "#group,false,false,false,false,true,true\n#datatype,string,long,dateTime:RFC3339,double,string,string\n"
        head += "#default,_result,,,,,\n,result,table,_time,_value,_field,room\n"
        blocks = (
            head + "".join(f",,{number},{time}Z,{mean + i % 3},{field},{room}\n" for i, time in enumerate(TIMES))
            for number, (field, mean, room) in enumerate(series)
        )
        return save(tmp_path, "\n".join(blocks))

    like = mv.read(influx("AB"))
    assert like.views.columns["table"] == ["humidity.A", "humidity.B", "heat.A", "heat.B"] and len(like) == 12
    np.testing.assert_array_equal(mv.read(influx("B"), like=like).views["table"][0], [np.nan, 111, np.nan, 66])


@pytest.mark.parametrize("options", [{}, {"group": "machine"}])
def test_a_later_export_keeps_its_machines_apart(tmp_path, options):
    rows = [[t, m, tag, len(tag) + i % 3] for i, t in enumerate(TIMES) for m in "AB" for tag in ("flow", "level")]
    like = mv.read(path := save_rows(tmp_path, [["time", "machine", "tag", "value"], *rows]), **options)
    assert mv.read(path, like=like).groups.tolist() == like.groups.tolist() == ["A", "B"] * 12


def test_a_reading_with_a_broken_time_takes_no_others_place(tmp_path, caplog):
    rows = [[time, tag, i + len(tag) * 100] for i, time in enumerate(TIMES) for tag in ("flow", "level")]
    rows[10][0] = "2031-03-01 0#:05"
    flow = mv.read(save_rows(tmp_path, [["time", "tag", "value"], *rows])).views["table"][:, 0]
    np.testing.assert_array_equal(flow, np.where(np.arange(12) == 5, np.nan, 400 + np.arange(12)))
    assert "left out 1 reading with no time, such as '2031-03-01 0#:05'" in caplog.text

import csv
import io
import os

import numpy as np
import polars as pl
import pytest
from command_line import PUMP_VIEWS, pump, refusal, run, write_csv
from hypothesis import given
from hypothesis import strategies as st

import manyview as mv
from manyview.cli.terminal import write_results
from manyview.io.results.table_file import CsvRows, table_writer

FORMULAS = ["=1+1", "+cmd|' /C calc'!A0", "-2+3", "@SUM(A1)", " =1", "\t=1", "\r=1", "a;=1", "\uff1d1"]
ESCAPES = "\x1b]0;title\x07\x9b2J\u202e[bold]"


def as_csv(columns):
    CsvRows((text := io.StringIO()).write)(columns)
    return text.getvalue()


def is_formula(cell):
    try:
        float(cell)
    except ValueError:
        return cell.lstrip().startswith(tuple("=+-@\uff1d"))
    return False


@given(st.lists(st.sampled_from(FORMULAS) | st.text("=+-@;,\"' \t\r\n1a", max_size=6), min_size=1, max_size=4))
def test_no_cell_is_a_formula_whichever_separator_a_spreadsheet_assumes(texts):
    written = as_csv({"n": np.arange(len(texts)), f"{texts[0]}_": np.array(texts, object)})
    rows = list(csv.reader(io.StringIO(written, newline="")))
    assert [row[1].replace("'", "") for row in rows[1:]] == [text.replace("'", "") for text in texts]
    for separator in ",;\t":
        cells = [cell for row in csv.reader(io.StringIO(written, newline=""), delimiter=separator) for cell in row]
        assert not any(map(is_formula, cells))


def test_numbers_and_ordinary_text_are_written_as_they_are():
    texts = np.array(["-1", "+2.5e3", "1.10", "a-b", "é", 'say "a, b"'])
    assert as_csv({"id": texts}) == 'id\n-1\n+2.5e3\n1.10\na-b\né\n"say ""a, b"""\n'


def test_parquet_keeps_text_and_types_across_batches(tmp_path):
    (folder := tmp_path / "[a]* it's").mkdir()
    texts, when = [*FORMULAS, "007", 'a"\nb', "NULL"], np.datetime64("2024-01-02T03:04:05")
    with table_writer(folder / "s.parquet") as write:
        write({"id": np.array(["1"]), "is_anomaly": np.array([np.nan]), "x": np.array([1.0]), "t": np.array([when])})
        for text in texts:
            write(
                {
                    "id": np.array([text]),
                    "is_anomaly": np.ones(1, "i1"),
                    "x": np.array([0.1 + 0.2]),
                    "t": np.array([when]),
                }
            )
    table = pl.read_parquet((folder / "s.parquet").read_bytes())
    assert table.dtypes == [pl.String, pl.Int8, pl.Float64, pl.Datetime("us")]
    assert table["id"].to_list() == ["1", *texts]
    assert table["is_anomaly"].to_list()[:2] == [None, 1]
    assert table["x"][1] == 0.1 + 0.2


def test_names_from_a_file_cannot_control_the_terminal(tmp_path):
    columns = pump(60, faulty=range(10))
    columns[f"x{ESCAPES}x"] = columns.pop("flow")
    columns["state"] = [
        state + ESCAPES + "ab"[row % 2] if state == "leak" else state for row, state in enumerate(columns["state"])
    ]
    data, model = write_csv(tmp_path / "data.csv", columns), tmp_path / "m.mv"
    fit = ["fit", data, "--id", "name", "--label", "state", "-o", model]
    runs = [run(*fit, "--normal", "ok"), run("inspect", data), run("inspect", model), run("evaluate", model, data)]
    for text in [refusal(*fit), refusal(*fit, f"--{ESCAPES}"), *(ran.out + ran.err for ran in runs)]:
        assert "\\x1b" in text
        assert not set(text) & set("\x1b\x07\x9b\u202e")


def test_rows_are_escaped_for_a_terminal_only(capsys, monkeypatch):
    write_results("a\x1b\n")
    monkeypatch.setattr("sys.stdout.isatty", lambda: True)
    write_results("a\x1b\n")
    assert capsys.readouterr().out == "a\x1b\na\\x1b\n"


@pytest.mark.parametrize("way", ["itself", "dotted", "symlink", "hardlink", "linked input"])
def test_an_output_that_is_an_input_is_refused(model, new, way):
    before, other, source = new.read_bytes(), new.with_name("other.csv"), new
    if way == "hardlink":
        other.hardlink_to(new)
    else:
        other.symlink_to(new)
    output = {"itself": new, "dotted": new.parent / ".." / new.parent.name / new.name}.get(way, other)
    if way == "linked input":
        source, output = other, new
    for command in (["score", model, source], ["fit", source, *PUMP_VIEWS], ["calibrate", model, source]):
        assert "also an input" in refusal(*command, "-o", output)
    assert new.read_bytes() == before


def test_the_model_and_a_file_of_labels_are_inputs_too(model, new):
    assert "also an input" in refusal("score", model, new, "--report", model)
    labels = write_csv(new.with_name("labels.csv"), {"truth": ["ok"] * 200})
    assert "also an input" in refusal("fit", new, "--labels", f"{labels}:truth", "-o", labels)


def test_an_output_inside_an_input_folder_is_refused(model, new, tmp_path):
    (folder := tmp_path / "logs").mkdir()
    (link := tmp_path / "link").symlink_to(folder)
    (folder / "today.csv").symlink_to(new)
    assert "inside the input folder" in refusal("score", model, folder, "-o", folder / "s.csv")
    assert "inside the input folder" in refusal("score", model, folder, "-o", link / "s.csv")
    assert "also an input" in refusal("score", model, folder, "-o", new)


def test_outputs_must_be_distinct_plain_files(model, new, tmp_path, monkeypatch):
    assert "Two outputs" in refusal("score", model, new, "-o", tmp_path / "s.csv", "--events", tmp_path / "s.csv")
    assert "it is a folder" in refusal("fit", new, "-o", tmp_path)
    monkeypatch.setattr("os.access", lambda *_: False)  # Tests may run as root, who can write anywhere.
    assert "read-only" in refusal("fit", new, "-o", tmp_path / "m.mv")


@pytest.mark.skipif(os.name == "nt", reason="needs POSIX permissions")
def test_a_model_from_python_is_as_private_as_its_known_faults(model, new, tmp_path):
    new.chmod(0o600)
    mv.save(mv.fit(model.with_name("train.csv"), ignore="state", anomalies=f"{new}:state"), saved := tmp_path / "m.mv")
    assert saved.stat().st_mode & 0o077 == 0

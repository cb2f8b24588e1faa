"""The kinds of file that commands write, each with a test of whether an existing file is one."""

import csv
import io
import json
import re
import zipfile
from collections.abc import Callable
from dataclasses import dataclass
from itertools import dropwhile
from pathlib import Path

from manyview.io.results.table_file import parquet_columns

VIDEO_COMMENT = "Annotated by manyview"
_GLANCE_BYTES = 2**20
_VERDICTS = ({"anomaly_score", "p_value", "is_anomaly"}, {"prediction", "probability", "p_value"})
_AFTER_VERDICTS = re.compile(
    r"anomaly_score|p_value|is_anomaly|prediction|probability|top_view|disagreement|reason|resembles|standing|score_.*"
    r"|stretch_p_value|recording_p_value|recording_is_anomaly"
)


@dataclass(frozen=True)
class OutputKind:
    name: str
    _matches: Callable[[Path], object]

    def describes(self, path: Path) -> bool:
        """Whether the file is of this kind. One that cannot be read is not."""
        try:
            return bool(self._matches(path))
        except (OSError, ValueError, csv.Error, zipfile.BadZipFile):
            return False


def _start(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(_GLANCE_BYTES)


def column_names(path: Path) -> list[str]:
    """Returns the column names of a table in one of the formats that results are written in."""
    start = _start(path)
    if start.startswith(b"PAR1"):
        return parquet_columns(path)
    if start.startswith(b"{"):
        return list(json.loads(start.partition(b"\n")[0]))
    return header_names(start.decode(errors="replace"))


def header_names(text: str) -> list[str]:
    return next(csv.reader(io.StringIO(text, newline="")), [])


def _holds_scores(path: Path) -> bool:
    """Results to which someone has added a column, such as their own verdicts, have become their data."""
    names = column_names(path)
    ending = list(dropwhile(lambda name: name not in ("anomaly_score", "prediction"), names))
    return any(verdicts <= set(ending) for verdicts in _VERDICTS) and all(map(_AFTER_VERDICTS.fullmatch, ending))


def _holds_events(path: Path) -> bool:
    names = column_names(path)
    if [name for name in names if name != "status"][:3] == ["column", "kind", "reason"]:
        return True
    return {"start", "end", "peak_score", "top_view"} <= set(names) and names[-1] in (
        "top_view",
        "reason",
        "severity",
        "standing",
    )


def _saved(content: str) -> Callable[[Path], object]:
    opening = rb'(?s).{8}\{"__metadata__":\{"manyview":"\{.{,200}?\\"%s\\":' % content.encode()
    return lambda path: re.match(opening, _start(path))


def _is_data_set(path: Path) -> bool:
    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            return "manyview.npy" in archive.namelist()
    import h5py

    with h5py.File(path) as file:
        return "manyview" in file


def _is_annotated_video(path: Path) -> bool:
    """A container keeps its comment near its start or its end."""
    with path.open("rb") as file:
        file.seek(max(path.stat().st_size - _GLANCE_BYTES, 0))
        return VIDEO_COMMENT.encode() in _start(path) + file.read()


MODEL = OutputKind("a manyview model", _saved("model"))
STATE = OutputKind("a manyview state", _saved("state"))
SCORES = OutputKind("a table of manyview's scores", _holds_scores)
EVENTS = OutputKind("a table of manyview's events", _holds_events)
FINDINGS = OutputKind(
    "a table of manyview's findings",
    lambda path: column_names(path)[:5] == ["id", "column", "value", "kind", "expected"],
)
RECORDINGS = OutputKind(
    "a table of manyview's verdicts on recordings",
    lambda path: column_names(path)[:3] == ["source", "segments", "flagged"],
)
REPORT = OutputKind("a manyview report", lambda path: " · manyview</title>".encode() in _start(path))
DATA_SET = OutputKind("a data set from manyview", _is_data_set)
ANNOTATED_VIDEO = OutputKind("a video that manyview annotated", _is_annotated_video)
BENCHMARK_RESULTS = OutputKind("a benchmark's results", lambda path: {"method", "versions"} <= set(column_names(path)))
JOURNAL = OutputKind("a benchmark's journal", lambda path: re.match(rb'\n\{"', _start(path)))
DEMO_TABLE = OutputKind(
    "the demo's data", lambda path: column_names(path)[:3] == ["sample", "diagnosis", "mean radius"]
)

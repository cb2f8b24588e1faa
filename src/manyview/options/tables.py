"""How to read tables and research files."""

from dataclasses import dataclass, field
from typing import Literal

from manyview.options.images import NetworkOptions


@dataclass(kw_only=True)
class TableOptions(NetworkOptions):
    """COLUMNS is a comma-separated list of names, globs such as `Accel*`, or positions from 1 such as `2-7`."""

    label: str | None = None
    """The column, or a MAT or npz file's variable, that holds the labels."""
    labels: str | None = None
    """Labels from another file, as FILE or FILE:COLUMN."""
    id: str | None = None
    """The column that names each row, and on which several files are joined."""
    view: list[str] = field(default_factory=list)
    """A view, as NAME=COLUMNS (names, globs, or positions such as 2-7); other columns are then left out. Repeatable."""
    ignore: list[str] = field(default_factory=list)
    """Columns, or a data set's views, to leave out."""
    categorical: list[str] = field(default_factory=list)
    """Columns to read as categories although they hold numbers."""
    text: list[str] = field(default_factory=list)
    """Columns to read as free text, if they are not found unaided."""
    text_model: str | None = None
    """Also describe free text by a pretrained sentence encoder: its name on Hugging Face, or its folder."""
    sample_rate: float | None = None
    """The data is sound or vibration at this many Hz: long signals in columns, or a list of numbers per cell."""
    segment: float | None = None
    """Cut long recordings into segments of this many seconds; by default 1, or less if there is little to train on."""
    ignore_level: bool = False
    """Judge only the shape of a sound's spectrum, and not how loud it is, as where the recorder's gain varies."""
    group: str | None = None
    """The column that says which machine or subject a row is from. Windows and calibration keep groups apart."""
    time: str | None = None
    """The column that orders the rows, if it is not found unaided."""
    tag: str | None = None
    """In a table with a row per reading, the column that names the sensor, if it is not found unaided."""
    sensor_log: bool | None = None
    """Whether the rows are a machine's readings, and not separate events, if that is not found unaided."""
    window: int | str | None = None
    """Also judge the mean and noise over this many rows, or over a duration such as 10min, from the past only."""
    false_events: str | None = None
    """An alarm budget per machine, such as 1/week. It sets the threshold, and how long an event must last."""
    settle: str | None = None
    """After how long a log's steady change is standing, and hides nothing else: about 1day by default, or never."""
    direction: list[str] = field(default_factory=list)
    """Sensors of which only a rise or only a fall matters, as COLUMNS=up or COLUMNS=down. Repeatable."""
    least_change: list[str] = field(default_factory=list)
    """The smallest change of a sensor that matters, in its own unit, as COLUMNS=SIZE. Repeatable."""
    only: list[str] = field(default_factory=list)
    """Train and score only the rows that meet a condition, such as 'speed > 0' or 'state = run'. Repeatable."""
    context: list[str] = field(default_factory=list)
    """Columns, such as load or weather, that explain the others but never cause an alarm themselves."""
    sep: str | None = None
    """The character between fields, or `tab` or `space`, if it is not found unaided."""
    encoding: str | None = None
    """The encoding of text that is not Unicode, such as cp1250 or shift_jis. Windows-1252 by default."""
    decimal: Literal[".", ","] | None = None
    """The decimal mark, for numbers such as 1,234 that leave it open."""
    header: int | None = None
    """The line that holds the column names, counting from 1; 0 if there is none."""
    sheet: str | None = None
    """The workbook's sheet, by name or by position from 1."""
    table: str | None = None
    """The table or view to read, where the data is a database such as sqlite:///shop.db or postgresql://host/shop."""
    query: str | None = None
    """A SELECT statement whose rows to read from the database."""
    transpose: bool | None = None
    """The file has a sample in each column."""
    missing: list[str] = field(default_factory=list)
    """A word or number that stands for an empty cell, such as ERR or -999. Repeatable."""
    date_format: str | None = None
    """How the time column is written, such as '%d/%m/%Y %H:%M', where that is unusual or ambiguous."""
    combine: Literal["rows", "views"] | None = None
    """Whether several files are more rows or a view each, where their headers leave it open."""


# These describe one file, not the model, so a later file may need others.
FILE_OPTIONS = (
    "sep",
    "encoding",
    "decimal",
    "header",
    "sheet",
    "transpose",
    "missing",
    "date_format",
    "sample_rate",
    "table",
    "query",
)

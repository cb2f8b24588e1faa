"""The arguments that several commands share."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from cyclopts import Parameter, Token, validators

from manyview.core.database_paths import as_path
from manyview.errors import InputError
from manyview.options.changes import given as given
from manyview.options.changes import options_from
from manyview.options.images import ImageOptions, NetworkOptions
from manyview.options.tables import FILE_OPTIONS, TableOptions
from manyview.options.video import VideoOptions

if TYPE_CHECKING:
    from manyview.model.model import Model

STANDARD_STREAM = Path("-")


def _path(_: object, tokens: Sequence[Token]) -> Path:
    return as_path(tokens[0].value)


def paths_of(_: object, tokens: Sequence[Token]) -> list[Path]:
    return [as_path(token.value) for token in tokens]


# Files, folders or databases. `Path` alone would spoil a URL.
Data = Annotated[list[Path], Parameter(converter=paths_of)]
TableOutput = Annotated[Path | None, Parameter(converter=_path)]
ResultsOutput = Annotated[Path | None, Parameter(alias="-o", converter=_path)]
Output = Annotated[Path, Parameter(alias="-o")]
OptionalOutput = Annotated[Path | None, Parameter(alias="-o")]
Force = Annotated[bool, Parameter(help="Replace a database's table, or a file of another kind than is written.")]
Normal = Annotated[tuple[str, ...], Parameter(show_default=False)]
ReportPictures = Annotated[
    tuple[Path, ...],
    Parameter(
        metavar="FOLDER",
        show_default=False,
        help="A folder whose pictures and sounds the report may hold, beside the table's own and the training files'.",
    ),
]
Seed = Annotated[int, Parameter(validator=validators.Number(gte=0, lt=2**32))]
Accept = Annotated[tuple[Path, ...], Parameter(show_default=False, converter=paths_of)]
Anomalies = Annotated[
    tuple[str, ...],
    Parameter(
        metavar="FILE",
        show_default=False,
        help="Known faults, named by their labels or their file. FILE:COLUMN names a column of labels.",
    ),
]
Settings = Annotated[tuple[str, ...], Parameter(name="--set", metavar="NAME=VALUE", show_default=False)]

# Tables share the networks' options with images, under which they are listed.
_OWN = f"^(?!({'|'.join(vars(NetworkOptions()))})$)"
Tables = Annotated[TableOptions | None, Parameter(name="*", group="Tables", negative_bool="no-", parse=_OWN)]
Images = Annotated[ImageOptions | None, Parameter(name="*", group="Images")]
Video = Annotated[VideoOptions | None, Parameter(name="*", group="Video")]

# A fitted model fixes its features. Only where the labels are, and how a file was saved, may differ.
_PER_FILE = f"^(tables|video|label|labels|masks|frame_rate|{'|'.join(FILE_OPTIONS)})$"
NewTables = Annotated[TableOptions | None, Parameter(name="*", group="Tables", negative_bool="no-", parse=_PER_FILE)]
NewVideo = Annotated[VideoOptions | None, Parameter(name="*", group="Video", parse=_PER_FILE)]


def inputs(paths: list[Path], options: dict[str, Any]) -> list[Path]:
    """Everything that a command reads: its paths, and those in `--labels FILE:COLUMN` and the like."""
    named = [options[name] for name in ("labels", "masks", "object_detector", "text_model") if name in options]
    named += options.get("anomalies", ())
    named += [backbone.partition("=")[2] for backbone in options.get("backbone", ())]
    return paths + [Path(path) for text in named for path in (text, text.rpartition(":")[0]) if path]


def setting(text: str) -> tuple[str, Any]:
    name, _, value = text.partition("=")
    if not value:
        raise InputError(f"--set takes NAME=VALUE, such as epochs=50, not {text!r}.")
    return name.strip().replace("-", "_"), _value(value.strip())


def _value(text: str) -> Any:
    """A number, true, false, none, a JSON list, a list with commas, or else text."""
    try:
        return json.loads({"none": "null", "true": "true", "false": "false"}.get(text.lower(), text))
    except ValueError:
        if "," in text:
            return tuple(_value(item.strip()) for item in text.split(",") if item)
    try:
        return float(text)
    except ValueError:
        return text


def open_model(path: Path, options: dict[str, Any]) -> "Model":
    """Load a model to read new files with."""
    from manyview.model.file.container import load_plain
    from manyview.model.fitting import as_model

    model = as_model(load_plain(path))
    model.options = options_from(model.options, options)
    return model

"""What a stream's rows look like for each kind of model, and how they become records."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from manyview.columns.fitted import FILE_KINDS
from manyview.columns.live_rows import RowReader, as_dicts
from manyview.core.records import Records, concatenate, row_numbers
from manyview.core.types import Array
from manyview.errors import InputError, listing
from manyview.io.tables.attachments import attachment

if TYPE_CHECKING:
    from manyview.model.model import Model

IMAGE, SOUND = FILE_KINDS


@dataclass
class InputColumn:
    """`kind` is "number", "numbers", "text", "time", "image" or "sound"."""

    kind: str
    required: bool = True


class TableRows(RowReader):
    """A row has the training table's columns."""

    @property
    def columns(self) -> dict[str, InputColumn]:
        layout = self.layout
        kinds = dict.fromkeys(filter(None, [layout.id or "id", *layout.carried]), "text") | dict.fromkeys(
            layout.time, "time"
        )
        for name, kind in layout.kinds.items():
            kinds[name] = kind if kind in ("number", *FILE_KINDS) else "time" if kind == "date" else "text"
        kinds |= {one.column: "number" if one.compares_numbers else "text" for one in layout.only}
        return {name: InputColumn(kind, name in self.needed) for name, kind in kinds.items()}


class ImageRows:
    """A row has an `image`, or one per camera, and may have an `id`."""

    def __init__(self, cameras: list[str], opens_paths: bool):
        self._cameras, self._opens_paths = cameras, opens_paths
        self.columns = {name: InputColumn("image", not cameras) for name in cameras or [IMAGE]}
        self.columns["id"] = InputColumn("text", required=False)

    def read(self, rows: Any) -> Records:
        rows, names = as_dicts(rows), self._cameras or [IMAGE]
        for number, row in enumerate(rows, 1):
            if all(row.get(name) is None for name in names):
                raise InputError(f"Row {number} lacks the column {listing(names)}; it has {listing(row) or 'none'}.")
            if not self._opens_paths and any(isinstance(row.get(name), str | Path) for name in names):
                raise InputError(f"In row {number}, the column {listing(names)} must hold a file's content.")
        images = ({name: row.get(name) for name in names} if self._cameras else row[IMAGE] for row in rows)
        return Records(columns={IMAGE: np.fromiter(images, object)}, ids=_ids(rows))


class SoundRows:
    """A row has a `sound`, and may have an `id`. A long recording gives a record per segment."""

    def __init__(self, source: Any, opens_paths: bool):
        self._source, self._opens_paths = source, opens_paths
        self.columns = {SOUND: InputColumn("sound"), "id": InputColumn("text", required=False)}

    def read(self, rows: Any) -> Records:
        from manyview.io.recordings import one_recording

        rows = as_dicts(rows)
        whole = [one_recording(self._cell(row), str(row.get("id", number))) for number, row in enumerate(rows, 1)]
        return self._source.segments_.cut(concatenate(whole))

    def _cell(self, row: Any) -> Any:
        if self._opens_paths and isinstance(row.get(SOUND), str | Path):
            return Path(row[SOUND])
        if not (attached := attachment(row.get(SOUND), self._source.options.sample_rate)):
            raise InputError(f"In every row, the column {SOUND!r} must hold a recording.")
        return attached.value


class ArrayRows:
    """A row has a list of numbers per view, and may have an `id`."""

    def __init__(self, shapes: dict[str, tuple[int, ...]]):
        self._shapes = shapes
        self.columns = {view: InputColumn("numbers") for view in shapes} | {"id": InputColumn("text", required=False)}

    def read(self, rows: Any) -> Records:
        rows = as_dicts(rows)
        return Records(columns={view: self._view(rows, view) for view in self._shapes}, ids=_ids(rows))

    def _view(self, rows: Any, view: str) -> Array:
        shape = tuple(self._shapes[view])
        try:
            block = np.array([np.full(shape, np.nan) if row[view] is None else row[view] for row in rows], float)
            if block.shape[1:] == shape and not np.isinf(block).any():
                return block
        except (KeyError, TypeError, ValueError, OverflowError):
            pass
        raise InputError(f"In every row, the column {view!r} must hold {' x '.join(map(str, shape))} finite numbers.")


def _ids(rows: Any) -> Array:
    named = any("id" in row for row in rows)
    return np.array([str(row.get("id", "")) for row in rows], object) if named else row_numbers(len(rows))


def reader_for(model: "Model", needs_group: bool, opens_paths: bool) -> Any:
    """Return what has the input's `columns`, and can `read` rows of them."""
    source = model.source
    if source.name == "images":
        return ImageRows([camera for camera in model.extractor.levels_ if camera], opens_paths)
    if source.name == "sound":
        return SoundRows(source, opens_paths)
    if layout := getattr(source, "layout_", None):
        needed = [layout.group] if layout.group and needs_group else []
        return TableRows(layout, source.options, needed, Path() if opens_paths else None)
    if schema := getattr(source, "schema_", None):
        return ArrayRows(schema.shapes)
    raise InputError(f"A model of {source.name} scores only whole files.")

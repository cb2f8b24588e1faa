"""Find the tables and research files among what a caller gives."""

from pathlib import Path
from typing import Any, TypeAlias

from manyview.core.database_paths import is_server
from manyview.core.files import as_paths
from manyview.errors import InputError
from manyview.io.arrays.reader import holds_arrays
from manyview.io.labels import labels_path
from manyview.io.selection import naturally_sorted
from manyview.io.tables.files import PARQUET_SUFFIXES, TEXT_SUFFIXES, WORKBOOK_SUFFIXES
from manyview.io.tables.frame import is_in_memory, read_frame
from manyview.io.tables.table import Table
from manyview.options.tables import TableOptions

TableInputs: TypeAlias = list[Path] | Table


def table_inputs(data: Any, options: TableOptions) -> TableInputs:
    """Return the files that a path or paths stand for, or else the table that a frame or dicts hold."""
    if is_in_memory(data):
        return read_frame(data, options)
    return data_files(as_paths(data), options)


def array_files(data: Any, options: TableOptions) -> list[Path]:
    """Return the data's files if they all hold arrays, as MAT and npz files do, and else none."""
    paths = [] if is_in_memory(data) else as_paths(data)
    if not paths or any(not holds_arrays(path) and path.is_file() for path in paths):
        return []
    files = data_files(paths, options)
    return files if all(map(holds_arrays, files)) else []


def data_files(paths: list[Path], options: TableOptions) -> list[Path]:
    """The files, with each folder's in place of it, and `log2` before `log10`."""
    not_data = labels_path(options.labels)[0].resolve() if options.labels else None
    files: list[Path] = []
    for path in paths:
        if path.is_dir():
            inside = [file for file in path.rglob("*") if _is_visible_data(file, path) and file.resolve() != not_data]
            if not inside:
                raise InputError(f"The folder {path} holds no tables or data sets.")
            files += naturally_sorted(inside)
        elif path.is_file() or is_server(path):
            files.append(path)
        else:
            raise InputError(
                f"{path} is not a regular file." if path.exists() else f"There is no file or folder {path}."
            )
    if len({(file.resolve(), getattr(file, "table", None)) for file in files}) < len(files) or not files:
        raise InputError("A file is given twice." if files else "No file is given.")
    return files


def is_data_file(file: Path) -> bool:
    """Return whether a file in a folder is, by its name, a table or a file of arrays."""
    return holds_arrays(file) or file.suffix.lower() in (*TEXT_SUFFIXES, *PARQUET_SUFFIXES, *WORKBOOK_SUFFIXES)


def _is_visible_data(file: Path, folder: Path) -> bool:
    hidden = any(part.startswith((".", "_", "~$")) for part in file.relative_to(folder).parts)
    return is_data_file(file) and not hidden and file.is_file()

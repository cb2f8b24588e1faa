"""Read tables and research files."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import fields, replace
from os import PathLike
from pathlib import Path
from typing import Any

from manyview.core.records import concatenate
from manyview.errors import InputError, unknown
from manyview.io.arrays.reader import holds_arrays, read_arrays
from manyview.io.dataset import Dataset
from manyview.io.label_file import labels_path, with_labels
from manyview.io.labels import as_numbers_if_whole
from manyview.io.selection import naturally_sorted
from manyview.io.tables.features import Features, Rows
from manyview.io.tables.files import PARQUET_SUFFIXES, TEXT_SUFFIXES, WORKBOOK_SUFFIXES
from manyview.io.tables.reader import read_new_table, read_training_tables
from manyview.options.tables import TableOptions


def read(paths: Any, *, like: Dataset | None = None, **options: Any) -> Dataset:
    """Read a file, a folder or a list of files. The options are the fields of `TableOptions`.

    `view` may be a dict of name to columns. With `like`, the result of an earlier call, tables get its views,
    categories and windows. `notes` on the result say what was understood.
    """
    settings = _options_from(options)
    files = data_files([Path(path) for path in ([paths] if isinstance(paths, str | PathLike) else paths)], settings)
    if isinstance(like, Rows):
        data: Dataset = concatenate(list(read_in_batches(files, like.features, settings)))
    else:
        data = read_whole(files, settings)
    return data if data.labels is None else replace(data, labels=as_numbers_if_whole(data.labels))


def read_whole(files: list[Path], options: TableOptions) -> Dataset:
    data = read_arrays(files, options) if all(map(holds_arrays, files)) else read_training_tables(files, options)
    if options.labels:
        (data,) = with_labels([data], options.labels)
    return data


def read_in_batches(files: list[Path], features: Features, options: TableOptions) -> Iterator[Rows]:
    """Tables, read as those behind `features` were."""
    starts = files[:1] if features.layout.files else files
    batches = (rows for file in starts for rows in read_new_table(file, files, features, options))
    return with_labels(batches, options.labels) if options.labels else batches


def data_files(paths: list[Path], options: TableOptions) -> list[Path]:
    """The files, with each folder's in place of it, and `log2` before `log10`."""
    not_data = labels_path(options.labels)[0].resolve() if options.labels else None
    files: list[Path] = []
    for path in paths:
        if path.is_dir():
            inside = [file for file in path.rglob("*") if _is_data_file(file, path) and file.resolve() != not_data]
            if not inside:
                raise InputError(f"The folder {path} holds no tables or data sets.")
            files += naturally_sorted(inside)
        elif path.is_file():
            files.append(path)
        else:
            raise InputError(
                f"{path} is not a regular file." if path.exists() else f"There is no file or folder {path}."
            )
    if len({file.resolve() for file in files}) < len(files) or not files:
        raise InputError("A file is given twice." if files else "No file is given.")
    return files


def _is_data_file(file: Path, folder: Path) -> bool:
    hidden = any(part.startswith((".", "_", "~$")) for part in file.relative_to(folder).parts)
    known = holds_arrays(file) or file.suffix.lower() in (*TEXT_SUFFIXES, *PARQUET_SUFFIXES, *WORKBOOK_SUFFIXES)
    return known and not hidden and file.is_file()


def _options_from(given: dict[str, Any]) -> TableOptions:
    """Accept what Python callers would write: a dict of views, and one value in place of a list."""
    defaults = TableOptions()
    known = [field.name for field in fields(defaults)]
    options: dict[str, Any] = {}
    for name, value in given.items():
        name = "view" if name == "views" else name
        if name not in known:
            raise unknown("option", name, known)
        if isinstance(value, Mapping):
            options[name] = [f"{view}={','.join(_texts(columns))}" for view, columns in value.items()]
        elif isinstance(getattr(defaults, name), list):
            options[name] = _texts(value)
        else:
            options[name] = value if value is None or name in ("window", "header", "transpose") else str(value)
    return replace(defaults, **options)


def _texts(value: Any) -> list[str]:
    several = isinstance(value, Iterable) and not isinstance(value, str)
    return [] if value is None else list(map(str, value if several else [value]))

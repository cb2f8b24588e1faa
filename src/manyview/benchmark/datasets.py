"""The data sets of a run: reading them, naming them, and finding them in the catalogue."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import fields, replace
from pathlib import Path
from typing import Any, TypeAlias

from manyview.benchmark.protocols import Protocol, has_split
from manyview.benchmark.published import Entry, entry_named, required_entry
from manyview.core.files import PathLike, as_paths
from manyview.core.progress import log
from manyview.core.splitter import in_time_order, several_groups
from manyview.errors import InputError, unknown
from manyview.extract.tables import TableDataset, read
from manyview.io.dataset import Dataset
from manyview.io.images import holds_images
from manyview.io.video import holds_video

Sources: TypeAlias = PathLike | Dataset | Sequence[PathLike] | Mapping[str, PathLike | Dataset]

_STRETCHES = 40


def load_datasets(sources: Sources, **options: Any) -> dict[str, Dataset]:
    """Data sets by name; a file's name is its stem. `options` go to `mv.read`."""
    if isinstance(sources, Dataset):
        sources = {"data": sources}
    elif not isinstance(sources, Mapping):
        paths = as_paths(sources)
        stems = [Path(os.path.abspath(path)).stem for path in paths]  # noqa: PTH100 (a link keeps its own name)
        sources = {stem if stems.count(stem) == 1 else str(path): path for stem, path in zip(stems, paths, strict=True)}
    if not sources:
        raise InputError("Give at least one data set.")
    found = {name: one if isinstance(one, Dataset) else _read(one, options) for name, one in sources.items()}
    return {name: _in_stretches(name, data) for name, data in found.items()}


def _in_stretches(name: str, data: Dataset) -> Dataset:
    """Rows in time order resemble their neighbours, so a random split would test on near copies of training rows."""
    if not isinstance(data, TableDataset) or not (data.table_views.layout.time or data.table_views.encoding.remembers):
        return data
    if has_split(data) or several_groups(data.groups) is not None:
        return data
    log.info(f"{name}: the rows are in time order, so they are split in {_STRETCHES} unbroken stretches.")
    return replace(data, groups=in_time_order(len(data), count=_STRETCHES))


def _read(path: PathLike, options: Mapping[str, Any]) -> Dataset:
    if holds_video(as_paths(path)) or holds_images(as_paths(path)):
        raise InputError(f"{path} holds images or video: run manyview extract on it, and benchmark the file it writes.")
    data = read(path, **options)
    for note in data.notes:
        log.info(f"{Path(path).name}: {note}")
    return data


def match_entries(
    datasets: Mapping[str, Dataset], named: Mapping[str, str], protocol: Protocol
) -> tuple[dict[str, Entry], list[str]]:
    """Each data set's catalogue entry, as named or else by its own name, and notes on how the data differs from it."""
    for name in named:
        if name not in datasets:
            raise unknown("data set", name, datasets)
    entries, notes = {}, []
    for name, data in datasets.items():
        entry = required_entry(named[name]) if name in named else entry_named(name)
        if entry and entry.protocol != protocol.name and name in named:
            raise InputError(
                f"The figures of {entry.title} are from the {entry.protocol} protocol, not {protocol.name}."
            )
        if entry and entry.protocol == protocol.name:
            entries[name] = entry
            shape = [len(data), len(data.views.names)]
            if entry.shape not in (None, shape):
                text = "{} has {:,} rows and {} views; the paper's {} has {:,} and {}."
                notes.append(text.format(name, *shape, entry.title, *entry.shape or []))
    if entries and (changed := _departures(protocol)):
        notes.append(f"Unlike the paper, this run has {', '.join(changed)}.")
    return entries, notes


def _departures(protocol: Protocol) -> list[str]:
    chosen = [field for field in fields(protocol) if field.name not in ("repeats", "seed", "normal")]
    return [f"{f.name}={value}" for f in chosen if (value := getattr(protocol, f.name)) != f.default]

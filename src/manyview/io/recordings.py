"""Find the recordings among a user's files: sound files, and long signals in tables or files of arrays."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice, pairwise
from pathlib import Path
from typing import Any

import numpy as np

from manyview.core.files import as_paths
from manyview.core.progress import log
from manyview.core.records import Records
from manyview.core.text import printable
from manyview.core.types import Array
from manyview.errors import InputError, listing
from manyview.io.arrays.reader import holds_arrays, load_variables
from manyview.io.dataset import source_names
from manyview.io.image_folders import Entry, list_entries, splits_of, walk
from manyview.io.labels import label_texts
from manyview.io.selection import parse_views, select, select_one
from manyview.io.sound import (
    MOST_CHANNELS,
    SOUND,
    SOUND_SUFFIXES,
    Recording,
    Segment,
    UnreadableSoundError,
    checked_rate,
    is_sound_file,
    opened,
)
from manyview.io.tables.attachments import Attachment, contents
from manyview.io.tables.cells import Kind
from manyview.io.tables.files import open_table
from manyview.io.tables.frame import is_in_memory, read_frame
from manyview.io.tables.inputs import is_data_file
from manyview.io.tables.names import is_id_name, is_label_name, is_time_name
from manyview.io.tables.numbers import NumberFormat
from manyview.io.tables.table import Table
from manyview.options.tables import TableOptions

# The carried columns: a recording's name, and where in it a row starts and ends, in seconds.
SOURCE, START, END = "source", "start", "end"
_GLANCE = 500

# A recording or a stretch of one, its rate, what its name has beyond the file's, and any label that the file gives.
_Found = tuple[Segment, float, str, str | None]


def holds_sound(paths: list[Path]) -> bool:
    """Return whether these are sound files. In a folder that also has tables, the more numerous kind decides."""
    files = [file for path in paths for file in islice(walk(path), _GLANCE)]
    return 0 < sum(map(is_sound_file, files)) >= sum(map(is_data_file, files))


def recordings_by_file(data: Any, options: TableOptions) -> Iterator[Records]:
    """Yield each file's recordings, as `Segment`s in the column `SOUND`. Folders give labels and splits, as for images.

    `data` is paths, or else an array, a frame or dicts. Of a sound file, only the header is read.
    """
    if isinstance(data, np.ndarray):
        whole = _recording(_channels({"channel": np.squeeze(data)}), _rate(options, "The array"), "The array")
        yield _records([(Segment(whole, 0, whole.length), whole.rate, "", None)], "signal")
        return
    if is_in_memory(data):
        table = read_frame(data, options)
        yield _records(list(_in_table(table, options)), "signal")
        return
    paths = as_paths(data)
    given = {path.resolve() for path in paths}
    wanted = is_sound_file if holds_sound(paths) else lambda file: is_data_file(file) or file.resolve() in given
    if not (entries := list_entries(paths, wanted)):
        raise InputError(f"There are no recordings in {listing(paths, 3)}.")
    if not any(path.is_dir() for path in paths):
        files = [entry.source for entry in entries]
        entries = [Entry(printable(name), (), file) for name, file in zip(source_names(files), files, strict=True)]
    splits = splits_of(entries)
    labels = [entry.label(splits is not None) for entry in entries]
    has_labels, has_training = any(labels), splits is not None and "train" in splits
    for index, entry in enumerate(entries):
        records = _records(list(_in_file(entry.source, options)), entry.id)
        if records.labels is None and has_labels:
            records.labels = np.full(len(records), labels[index], object)
        split = np.full(len(records), splits[index]) if splits is not None and has_training else None
        yield replace(records, split=split, files=np.full(len(records), index))


def one_recording(cell: Any, name: str) -> Records:
    """Return the record of anything that `opened` takes."""
    return _records([(*_whole(cell), "", None)], name)


def column_of_recordings(table: Table) -> str | None:
    """Return the first column whose cells hold or name recordings, if there is one."""
    head = table.with_cells(table.cells[:_GLANCE])
    for name in (name for name, kind in table.kinds.items() if kind == Kind.WORD):
        if any(isinstance(cell, Attachment) or cell.lower().endswith(SOUND_SUFFIXES) for cell in head.texts(name)):
            return name
    return None


def _records(found: list[_Found], name: str) -> Records:
    segments, rates, suffixes, labels = zip(*found, strict=True)
    names = np.array([name + suffix for suffix in suffixes], object)
    starts, stops = np.array([(segment.start, segment.stop) for segment in segments]).T / rates
    return Records(
        columns={SOUND: np.fromiter(segments, object)},
        ids=names,
        labels=None if labels[0] is None else np.array(labels, object),
        carried={SOURCE: names, START: starts, END: stops},
    )


def _in_file(path: Path, options: TableOptions) -> Iterator[_Found]:
    if is_sound_file(path):
        return iter([(*_whole(path), "", None)])
    if holds_arrays(path):
        return _in_arrays(path, _rate(options, path), options)
    return _in_table(open_table(path, options), options)


def _whole(cell: Any) -> tuple[Segment, float]:
    """Return all of a recording, and its rate."""
    try:
        with opened(cell) as recording:
            return Segment(cell, 0, recording.length), recording.rate
    except UnreadableSoundError:
        # It keeps its row in the results, and the encoder says what is wrong with it.
        return Segment(cell, 0, 0), 1.0


def _rate(options: TableOptions, name: object) -> float:
    if options.sample_rate is None:
        raise InputError(f"{name} does not say how fast it was sampled: pass `sample_rate`, in Hz.")
    return checked_rate(options.sample_rate)


def _in_arrays(path: Path, rate: float, options: TableOptions) -> Iterator[_Found]:
    """The longest variables are the channels. In a matrix of too many to be channels, each row is a recording."""
    variables = load_variables(path, [])
    labels = _taken(variables, options.label)
    arrays = {name: np.squeeze(value) for name, value in variables.items() if _holds_numbers(value)}
    longest = max((max(value.shape, default=0) for value in arrays.values() if value.ndim <= 2), default=0)
    if longest < MOST_CHANNELS:
        raise InputError(f"{path} holds no signal: none of {listing(variables)} is a long row or column of numbers.")
    arrays = {name: value for name, value in arrays.items() if 0 < value.ndim <= 2 and max(value.shape) > longest / 2}
    if stacks := {name: value for name, value in arrays.items() if min(np.atleast_2d(value).shape) > MOST_CHANNELS}:
        stacks = {name: value.T if options.transpose else value for name, value in _chosen(stacks, options).items()}
        count = min(map(len, stacks.values()))
        if labels is not None and len(labels) != count:
            raise InputError(f"{path} has {len(labels):,} labels for {count:,} recordings: check `transpose`.")
        for row in range(count):
            channels = {name: value[row] for name, value in stacks.items()}
            whole = _recording(channels, rate, f"Row {row + 1} of {path}")
            yield Segment(whole, 0, whole.length), rate, f":{row + 1}", None if labels is None else labels[row]
        return
    yield from _by_label(_recording(_chosen(_channels(arrays), options), rate, str(path)), "", labels)


def _channels(arrays: dict[str, Array]) -> dict[str, Array]:
    """Return vectors as they are, and a matrix's channels numbered after its name. Time is its longer axis."""
    channels: dict[str, Array] = {}
    for name, value in arrays.items():
        if not _holds_numbers(value) or not 0 < value.ndim <= 2:
            raise InputError(f"A signal is numbers, as samples x channels, not {value.dtype} of shape {value.shape}.")
        rows = np.atleast_2d(value if value.shape[0] < value.shape[-1] else value.T)
        channels |= {f"{name} {i}" if len(rows) > 1 else name: row for i, row in enumerate(rows, 1)}
    return channels


def _in_table(table: Table, options: TableOptions) -> Iterator[_Found]:
    """The columns of numbers are the channels, and each `group` is a recording, unless each row has a whole one."""
    if (column := column_of_recordings(table)) is not None:
        cells = contents(table.load().texts(column), table.folder)
        yield from ((*_whole(cell), f":{row}", None) for row, cell in enumerate(cells, 1))
        return
    path, rate = table.path, _rate(options, table.path)
    asked = {role: name for role in ("label", "group", "time", "id") if (name := getattr(options, role))}
    # A later file need not have the training file's labels.
    roles = {role: select_one(name, table.names, role) for role, name in asked.items() if role != "label"}
    if options.label and (found := _matches(options.label, table.names)):
        roles["label"] = found[0]
    numeric = [n for j, n in enumerate(table.names) if table.kinds[n] == Kind.NUMBER and j not in roles.values()]
    if not numeric:
        raise InputError(f"{path} has no column of numbers, so `sample_rate` does not apply to it.")
    signals = {name: _signal_in(table.load(), name) for name in numeric}
    for note in table.notes:
        log.info(note)
    texts = {role: table.texts(table.names[j]) for role, j in roles.items()}
    groups = texts.get("group", np.full(len(table), ""))
    for group in dict.fromkeys(groups.tolist()):
        rows = groups == group
        channels = {name: values[rows] for name, values in signals.items()}
        recording = _recording(_chosen(channels, options), rate, str(path))
        yield from _by_label(
            recording, f":{group}" if group else "", texts["label"][rows] if "label" in texts else None
        )


def _signal_in(table: Table, name: str) -> Array:
    """Results are for whole segments, so a sample that is no number could not be flagged."""
    values, unread = table.numbers(name)
    if len(unread):
        values, unread = table.numbers(name, NumberFormat(table.cell_reader.shared_unit(table.texts(name)[unread])))
    if len(unread):
        raise InputError(
            f"In row {unread[0] + 1} of {table.path}, the column {name!r} holds {table.texts(name)[unread[0]][:40]!r} "
            "among its samples: correct it, or pass it to `missing`."
        )
    return values


def _holds_numbers(value: Any) -> bool:
    return isinstance(value, np.ndarray) and value.dtype.kind in "iuf"


def _taken(variables: dict[str, Any], name: str | None) -> Array | None:
    return label_texts(np.ravel(variables.pop(name))) if name in variables else None


def _chosen(channels: dict[str, Array], options: TableOptions) -> dict[str, Array]:
    """Return the channels that `view` names, or else all but clocks, ids, labels and those in `ignore`."""
    names = list(channels)
    if options.view:
        chosen = [names[j] for j in select(list(parse_views(options.view).values()), names)]
    else:
        chosen = [name for name in names if not _describes_samples(name, channels[name])]
    ignored = {names[j] for pattern in options.ignore for j in _matches(pattern, names)}
    return {name: channels[name] for name in chosen if name not in ignored}


def _matches(pattern: str, names: list[str]) -> list[int]:
    """Return the positions of the names that match, where there need be none."""
    try:
        return select([pattern], names)
    except InputError:
        return []


def _describes_samples(name: str, values: Array) -> bool:
    steps = np.diff(values[..., :10_000].astype(float))
    named = is_time_name(name) or is_id_name(name) or is_label_name(name)
    # A signal may have such a name, as DE_time does, but a signal goes up and down all the time.
    return bool((steps > 0).all() or (named and (steps < 0).mean() < 0.05))


def _recording(channels: dict[str, Array], rate: float, name: str) -> Recording:
    if not 0 < len(channels) <= MOST_CHANNELS:
        raise InputError(f"{name} has {len(channels)} channels, where 1 to {MOST_CHANNELS} are needed: check `view`.")
    length = min(map(len, channels.values()))
    samples = np.column_stack([values[:length] for values in channels.values()])
    return replace(Recording.of(samples, rate, list(channels)), name=name)


def _by_label(recording: Recording, suffix: str, labels: Array | None) -> Iterator[_Found]:
    """Yield a recording's stretches that have one label throughout."""
    if labels is None or len(labels) == 1:
        yield Segment(recording, 0, recording.length), recording.rate, suffix, None if labels is None else labels[0]
        return
    if len(labels) != recording.length:
        raise InputError(f"{recording.name} has {len(labels):,} labels for {recording.length:,} samples.")
    for start, stop in pairwise([0, *(np.flatnonzero(labels[1:] != labels[:-1]) + 1).tolist(), len(labels)]):
        yield Segment(recording, start, stop), recording.rate, suffix, labels[start]

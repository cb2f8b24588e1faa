"""Read one or more research files as a data set."""

from dataclasses import replace
from difflib import SequenceMatcher
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np

from manyview.core import blocks as ops
from manyview.core.progress import log
from manyview.core.records import concatenate
from manyview.core.views import Views
from manyview.errors import InputError, listing
from manyview.io.arrays import native, numpy_files
from manyview.io.arrays.layouts import arrange
from manyview.io.arrays.variables import Variables
from manyview.io.dataset import Dataset, check_same_origin, source_names
from manyview.io.limits import refusing_damage
from manyview.io.selection import best_pairs, first_that_works, parse_views, same_shape_error, select
from manyview.options.tables import TableOptions

_KINDS = {
    ".mat": "a MAT file of version 5 to 7.3",
    ".h5": "an HDF5 file",
    ".hdf5": "an HDF5 file",
    ".npy": "a NumPy file",
    ".npz": "a NumPy archive",
    ".mtx": "a Matrix Market file",
}


def holds_arrays(path: Path) -> bool:
    return path.suffix.lower() in _KINDS


def load_variables(path: Path, notes: list[str]) -> Variables:
    suffix = path.suffix.lower()
    with refusing_damage(path, _KINDS[suffix]):
        if suffix == ".npy":
            return numpy_files.load_npy(path)
        if suffix == ".npz":
            return numpy_files.load_npz(path)
        if suffix == ".mtx":
            return numpy_files.load_matrix_market(path)
        import h5py

        from manyview.io.arrays import mat5, mat73

        return mat73.load_hdf5(path, notes) if h5py.is_hdf5(path) else mat5.load_mat5(path, notes)


def read_arrays(paths: list[Path], options: TableOptions) -> Dataset:
    """Files with the same views are more rows, and other files are more views."""
    for name in ("id", "time", "tag", "window", "group", "categorical", "only", "context"):
        if getattr(options, name):
            raise InputError(f"`{name}` is for tables, and {paths[0]} is a file of arrays.")
    sets = [_read_file(path, options) for path in paths]
    data = sets[0] if len(sets) == 1 else _combine(sets, paths, options.combine)
    return replace(data, views=_chosen_views(data.views, options))


def read_arrays_like(
    paths: list[Path], options: TableOptions, shapes: dict[str, tuple[int, ...]], fitted_label: str | None
) -> Dataset:
    """Read new files as views of known names and shapes. Views that are named after their files may change names."""

    def read(attempt: TableOptions) -> Dataset:
        data = read_arrays(paths, attempt)
        return replace(data, views=_matched(data.views, shapes))

    # New files may lack the training file's labels, and be laid out otherwise.
    unlabelled = replace(options, label=None) if options.label == fitted_label else options
    layouts = [options, unlabelled, replace(unlabelled, transpose=not options.transpose)]
    combines: list[Any] = ["views", "rows"] if len(paths) == len(shapes) else ["rows", "views"]
    attempts = [replace(layout, combine=combine) for layout in layouts for combine in combines[: len(paths)]]
    return first_that_works(read, *(attempt for i, attempt in enumerate(attempts) if attempt not in attempts[:i]))


def _matched(views: Views, shapes: dict[str, tuple[int, ...]]) -> Views:
    found = {name: block.shape[1:] for name, block in views.blocks.items()}
    if found == shapes:
        return views
    if found.keys() == shapes.keys() or sorted(found.values()) != sorted(shapes.values()):
        given, wanted = ({name: " x ".join(map(str, s)) for name, s in d.items()} for d in (found, shapes))
        raise InputError(f"The data has views of the widths {given}, but the model takes {wanted}.")
    chosen = best_pairs(
        {
            (name, other): SequenceMatcher(None, name, other).ratio() * views.named
            for name, other in product(shapes, found)
            if shapes[name] == found[other]
        }
    )
    guessed = [
        name for name, other in chosen.items() if name != other and list(shapes.values()).count(shapes[name]) > 1
    ]
    if guessed:
        pairs = ", ".join(f"{chosen[name]!r} as {name!r}" for name in guessed)
        log.warning(f"Views of one width have other names than in training: reading {pairs}.")
    return Views.trusted({name: views[chosen[name]] for name in shapes}, {})


def _read_file(path: Path, options: TableOptions) -> Dataset:
    notes: list[str] = []
    variables = load_variables(path, notes)
    with refusing_damage(path, "a data set"):
        try:
            own = native.DESCRIPTION in variables
            data = native.dataset_of(variables) if own else arrange(variables, options.label, bool(options.transpose))
        except InputError as error:
            raise InputError(" ".join([f"{path}: {error}", *dict.fromkeys(notes)])) from error
    return replace(data, notes=list(dict.fromkeys(notes + data.notes)))


def _combine(sets: list[Dataset], paths: list[Path], combine: str | None) -> Dataset:
    first, sources = sets[0], source_names(paths)
    names = first.views.names
    sets = [replace(d, views=d.views.select(names)) if set(d.views.names) == set(names) else d for d in sets]
    same_widths = all(data.views.widths == first.views.widths for data in sets)
    same_rows = all(len(data) == len(first) for data in sets)
    if combine is None and same_widths:
        if same_rows and len(first.views.names) == 1:
            raise same_shape_error()
        combine = "rows"
    if combine == "rows" and same_widths:
        check_same_origin(*(data.origin for data in sets))
        data = concatenate([replace(data, views=_renamed(data.views, first.views)) for data in sets])
        data.carried["source"] = np.repeat(np.array(sources, object), [len(data) for data in sets])
        return data
    if combine == "rows" or not same_rows:
        shapes = (f"{source}: {len(data)} x {data.views.widths}" for source, data in zip(sources, sets, strict=True))
        raise InputError(
            f"Files need the same widths to be more rows, or the same rows to be views: {listing(shapes)}."
        )
    blocks = {
        stem if len(data.views.names) == 1 else f"{stem}.{name}": block
        for stem, data in zip(source_names(paths, suffix=False), sets, strict=True)
        for name, block in data.views.blocks.items()
    }
    labelled = next((data for data in sets if data.labels is not None), first)
    return replace(labelled, views=Views(blocks), notes=[note for data in sets for note in data.notes])


def _renamed(views: Views, like: Views) -> Views:
    return Views.trusted(
        dict(zip(like.names, views.blocks.values(), strict=True)), like.columns, like.named, like.fields
    )


def _chosen_views(views: Views, options: TableOptions) -> Views:
    """`view` and `ignore` pick among a lone matrix's columns, or else among the views."""
    if not options.view and not options.ignore:
        return views
    if len(views.names) == 1:
        (name,), table = views.names, ops.flat(views[views.names[0]])
        names = views.columns.get(name) or [f"column{i}" for i in range(1, table.shape[1] + 1)]
        ignored = set(select(options.ignore, names))
        chosen = {view: select([columns], names) for view, columns in parse_views(options.view).items()}
        kept = {
            view: [i for i in at if i not in ignored]
            for view, at in (chosen or {name: list(range(len(names)))}).items()
        }
        return Views({v: table[:, at] for v, at in kept.items()}, {v: [names[i] for i in at] for v, at in kept.items()})
    ignored = set(select(options.ignore, views.names, "view"))
    wanted = select(options.view, views.names, "view") or range(len(views.names))
    if not (names := [views.names[i] for i in wanted if i not in ignored]):
        raise InputError("`ignore` leaves no view.")
    return views.select(names)

"""Find the views, labels, names and split among a research file's variables, by general rules."""

import re
from collections import Counter
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from manyview.core import blocks as ops
from manyview.core.records import concatenate, row_numbers
from manyview.core.types import Array, Block
from manyview.core.views import Views
from manyview.errors import InputError, listing, unknown
from manyview.io.arrays.variables import Variables
from manyview.io.dataset import Dataset
from manyview.io.labels import label_text
from manyview.io.selection import SPLIT_NAMES

_LABELS = re.compile(r"y|gt|gnd|lbls?|(ground_?)?truth|(true_?|class_?)?labels?|targets?|class(es|_?id)?", re.I)
_IDS = re.compile(r"(sample_?)?(ids?|names?)|file_?names?", re.I)
_VIEW_CELLS = re.compile(r"x|data|views?|fea(tures?)?", re.I)
_VIEW_NAMES = re.compile(r".*(view|fea|modal).*", re.I)
_CLASS_NAMES = re.compile(r".*(class|categ|label|target).*", re.I)
_ROW_LISTS = re.compile(r"idx|ind|index|indices|mask", re.I)
# Variables also abbreviate a split's name, as in `Xtra`.
_SPLIT_WORDS = {
    split: "|".join([*(word for word, named in SPLIT_NAMES.items() if named == split), *short])
    for split, short in {"train": ("tra", "trn", "tr"), "validation": (), "test": ("tes", "tst", "te")}.items()
}


def arrange(variables: Variables, label: str | None = None, transpose: bool = False) -> Dataset:
    """`label` names the labels' variable. `transpose` says that samples are in columns where shapes leave it open."""
    parts, shared = _by_split(variables)
    row_lists = {split: part.pop(name) for split, part in parts.items() for name in _named(part, _ROW_LISTS)}
    if parts and all(any(map(_holds_views, part.values())) for part in parts.values()):
        names = {name: value for name, value in shared.items() if _is_text(value)}
        return _joined_splits({split: names | part for split, part in parts.items()}, label, transpose)
    data = _arrange(shared if row_lists else variables, label, transpose)
    return replace(data, split=_split_from(row_lists, len(data))) if row_lists else data


def _by_split(variables: Variables) -> tuple[dict[str, Variables], Variables]:
    """Variables such as `Xtra` and `Xtes`, by split and under their common stem; and all the others."""
    found: dict[str, dict[str, str]] = {split: {} for split in _SPLIT_WORDS}
    for name in variables:
        for split, words in _SPLIT_WORDS.items():
            for form in (rf"(.*?)[_.]?(?:{words})(_?\d*)", rf"(.*\.|)(?:{words})[_.]?(.+)"):
                if match := re.fullmatch(form, name, re.I):
                    found[split].setdefault("".join(match.groups()) or "X", name)
    paired = found["train"].keys() & (found["test"].keys() | found["validation"].keys())
    # Labels may be given for the training samples alone.
    stems = paired | set(_named(found["train"], _LABELS)) | set(_named(found["test"], _LABELS)) if paired else set()
    taken = {split: {stem: name for stem, name in names.items() if stem in stems} for split, names in found.items()}
    used = {name for names in taken.values() for name in names.values()}
    parts = {split: {stem: variables[name] for stem, name in names.items()} for split, names in taken.items() if names}
    return parts, {name: value for name, value in variables.items() if name not in used}


def _joined_splits(parts: dict[str, Variables], label: str | None, transpose: bool) -> Dataset:
    for flipped in (transpose, not transpose):
        sets = [_arrange(part, label, flipped) for part in parts.values()]
        if all(data.views.widths == sets[0].views.widths for data in sets):
            data = concatenate(sets)
            split = np.repeat(list(parts), [len(data) for data in sets])
            return replace(data, ids=row_numbers(len(data)), split=split, notes=sets[0].notes)
    raise InputError(f"Its splits have views of different widths: {listing(data.views.widths for data in sets)}.")


def _split_from(row_lists: dict[str, Any], n: int) -> Array:
    """Each split's rows are a mask, or positions: from 1 as in MATLAB, unless one of them is 0."""
    lists = {split: _vector(rows) for split, rows in row_lists.items()}
    vectors = {split: rows for split, rows in lists.items() if rows is not None and rows.dtype.kind in "biuf"}
    masks = all(len(rows) == n and np.isin(rows, (0, 1)).all() for rows in vectors.values())
    first = 0 if masks or any(rows.min() == 0 for rows in vectors.values()) else 1
    split = np.full(n, "", "U10")
    for name, rows in vectors.items():
        split[np.flatnonzero(rows) if masks else rows.astype(int) - first] = name
    if "train" not in split or len(vectors) < len(lists):
        raise InputError("Its lists of training and test rows are not one mask or list of positions each.")
    return split


def _arrange(variables: Variables, label: str | None, transpose: bool) -> Dataset:
    label_name, labels = find_labels(variables, label)
    rest = {name: value for name, value in variables.items() if name != label_name}
    matrices, used = _find_matrices(rest)
    n = _sample_count(list(matrices.values()), transpose) if labels is None else len(labels)
    if labels is None:
        label_name, labels = _unnamed_labels({k: v for k, v in rest.items() if k not in used}, n)
    fitting = {name: matrix for name, matrix in matrices.items() if n in (matrix.shape[0], matrix.shape[-1])}
    if not fitting or (len(fitting) < len(matrices) and (len(used) < len(matrices) or labels is None)):
        shapes = ", ".join(f"{name} is {' x '.join(map(str, matrix.shape))}" for name, matrix in matrices.items())
        raise InputError(f"Its views do not all have {n} samples{'' if labels is None else ', one a label'}: {shapes}.")
    blocks = _samples_first(fitting, n, transpose)
    texts = {name: text for name, value in rest.items() if _is_text(value) and (text := _vector(value)) is not None}
    view_names = _first(texts, _VIEW_NAMES, len(blocks))
    if view_names is not None and len(set(view_names)) == len(blocks):
        views = Views(dict(zip(view_names.tolist(), blocks.values(), strict=True)))
    else:
        views = Views(blocks if used == list(matrices) else list(blocks.values()))
    ids = _first({name: _vector(rest[name]) for name in _named(rest, _IDS)}, _IDS, n)
    notes = [] if labels is None else [f"The labels are the variable {label_name!r}."]
    used = [name for name in used if name in fitting or name not in matrices]
    if unused := [
        name for name, value in rest.items() if name not in (*used, label_name) and _holds_readings(value, n)
    ]:
        notes.append(f"Left out the variables {listing(unused)}: they are not among the views of the {n} samples.")
    return Dataset(
        views=views,
        ids=row_numbers(n) if ids is None else ids,
        labels=labels,
        class_names=None if labels is None else _class_names(texts, labels),
        notes=notes,
    )


def _named(variables: Variables, pattern: re.Pattern[str]) -> list[str]:
    return [name for name in variables if pattern.fullmatch(name.rpartition(".")[2])]


def _first(vectors: Variables, pattern: re.Pattern[str], length: int) -> Array | None:
    found = (vectors[name] for name in _named(vectors, pattern))
    return next((vector for vector in found if vector is not None and len(vector) == length), None)


def _is_array(value: Any) -> bool:
    return isinstance(value, np.ndarray) or sparse.issparse(value)


def _is_text(value: Any) -> bool:
    return all(map(_is_text, value)) if isinstance(value, list) else _is_array(value) and value.dtype.kind == "U"


def _is_numbers(value: Any) -> bool:
    return _is_array(value) and value.dtype.kind in "biuf" and value.ndim > 0 and 0 not in value.shape


def _is_matrix(value: Any) -> bool:
    return _is_numbers(value) and sum(size > 1 for size in value.shape) > 1


def _holds_views(value: Any) -> bool:
    return (
        all(map(_is_numbers, value)) and any(map(_is_matrix, value)) if isinstance(value, list) else _is_matrix(value)
    )


def _holds_readings(value: Any, n: int) -> bool:
    """Return whether this is views, or else one fraction per sample."""
    return _holds_views(value) or (_is_numbers(value) and value.size == n and bool((ops.dense(value) % 1 > 0).any()))


def _vector(value: Any) -> Array | None:
    """The value as a 1-D array, if it is a row, a column, a cell of single items, or a cell of equal vectors."""
    if isinstance(value, list):
        items = [vector for item in value if (vector := _vector(item)) is not None]
        if not items or len(items) < len(value):
            return None
        if all(len(item) == 1 for item in items):
            return np.concatenate(items)
        return items[0] if all(np.array_equal(item, items[0]) for item in items) else None
    if not _is_array(value) or _is_matrix(value) or value.dtype.kind not in "biufU" or 0 in value.shape:
        return None
    vector = ops.dense(value).ravel()
    return np.strings.strip(vector) if vector.dtype.kind == "U" else vector


def as_labels(value: Any) -> Array | None:
    """A vector, or a one-hot matrix, whose classes are then counted from 1."""
    if _is_matrix(value) and value.ndim == 2:
        tall = value if value.shape[0] >= value.shape[1] else value.T
        chosen = tall == 1
        if (chosen.sum(axis=1) == 1).all() and np.isin(tall.data if sparse.issparse(tall) else tall, (-1, 0, 1)).all():
            return np.asarray(chosen.argmax(axis=1)) + 1
    labels = _vector(value)
    if labels is not None and labels.dtype.kind in "buf" and (np.abs(labels) < 2**53).all() and not (labels % 1).any():
        return labels.astype(np.int64)
    return labels


def find_labels(variables: Variables, label: str | None) -> tuple[str | None, Array | None]:
    if label is not None:
        names = _named(variables, re.compile(re.escape(label), re.I)) or [name for name in variables if name == label]
        if not names:
            raise unknown("variable", label, variables)
        if (labels := as_labels(variables[names[0]])) is None:
            raise InputError(f"The variable {names[0]!r} does not hold one label a sample.")
        return names[0], labels
    found = {name: as_labels(variables[name]) for name in _named(variables, _LABELS)}
    vectors = {name: labels for name, labels in found.items() if labels is not None and len(labels) > 1}
    if not vectors or len(variables) == 1:
        return None, None
    # A shorter one, such as `classes`, lists the classes.
    name = max(vectors, key=lambda name: len(vectors[name]))
    return name, vectors[name]


def _unnamed_labels(variables: Variables, n: int) -> tuple[str | None, Array | None]:
    """The only vector that has a few distinct whole numbers, one for each sample."""
    vectors = {name: as_labels(value) for name, value in variables.items()}
    found = [
        (name, vector)
        for name, vector in vectors.items()
        if vector is not None and vector.dtype.kind == "i" and len(vector) == n and 1 < len(set(vector)) <= n // 2
    ]
    return found[0] if len(found) == 1 else (None, None)


def _find_matrices(variables: Variables) -> tuple[dict[str, Block], list[str]]:
    """The views by name, and the variables that they come from: one cell array, or else a variable each."""
    holders = {name: value for name, value in variables.items() if _holds_views(value)}
    if cells := {name: value for name, value in holders.items() if isinstance(value, list)}:
        names = _named(cells, _VIEW_CELLS) or list(cells)
        if len(names) > 1:
            raise InputError(f"It has several cell arrays of views, {listing(names)}: keep one, or call it X.")
        return {f"{names[0]}{{{i}}}": matrix for i, matrix in enumerate(cells[names[0]], 1)}, names
    if not holders and len(variables) == 1:
        holders = {name: value.reshape(-1, 1) for name, value in variables.items() if _is_numbers(value)}
    if not holders:
        raise InputError(
            f"It holds no matrix of real numbers; its variables are {listing(variables) or 'none'}. "
            "If they are signals, such as vibration, pass `sample_rate`."
        )
    return holders, list(holders)


def _sample_count(matrices: list[Block], transpose: bool) -> int:
    """The size that the most matrices share, on the preferred axis if there is a tie."""
    axes = (-1, 0) if transpose else (0, -1)
    sizes = Counter(size for matrix in matrices for size in dict.fromkeys(matrix.shape[axis] for axis in axes))
    return int(sizes.most_common(1)[0][0])


def _samples_first(matrices: dict[str, Block], n: int, transpose: bool) -> dict[str, Block]:
    """A square view follows the others."""
    votes = sum((matrix.shape[-1] == n) - (matrix.shape[0] == n) for matrix in matrices.values())
    in_columns = votes > 0 if votes else transpose
    blocks = {}
    for name, matrix in matrices.items():
        if matrix.shape[0] != n or (matrix.shape[-1] == n and in_columns):
            matrix = matrix.T if matrix.ndim == 2 else np.moveaxis(matrix, -1, 0)
        matrix = matrix.reshape(n, 1) if matrix.ndim == 1 else matrix
        blocks[name] = matrix if sparse.issparse(matrix) else np.ascontiguousarray(matrix)
    return blocks


def _class_names(texts: dict[str, Array], labels: Array) -> dict[str, str] | None:
    if labels.dtype.kind != "i":
        return None
    present = np.unique(labels)
    for name in _named(texts, _CLASS_NAMES):
        names = texts[name].tolist()
        if len(names) == len(present):
            return dict(zip(map(label_text, present), names, strict=True))
        first = min(present[0], 1)
        if first >= 0 and present[-1] - first < len(names) < len(labels):
            return {str(code): name for code, name in enumerate(names, first)}
    return None

"""What a reader returns."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from hashlib import sha256
from os.path import commonpath
from pathlib import Path
from typing import Any, Self, TypeVar

import numpy as np

from manyview.core.types import Array
from manyview.core.views import Views
from manyview.errors import InputError


@dataclass(kw_only=True)
class Samples:
    """What is known about each sample, apart from its features.

    `labels` are as the file has them, and `class_names` maps a label, as text, to its name. `split` holds "train",
    "validation" or "test". Rows that share one of `groups` are related, and are held out together.
    `carried` columns, such as dates, go to the output. `notes` tell the user what was understood.
    """

    ids: Array
    labels: Array | None = None
    class_names: dict[str, str] | None = None
    split: Array | None = None
    groups: Array | None = None
    carried: dict[str, Array] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    def __len__(self) -> int:
        return len(self.ids)

    def __getitem__(self, rows: Any) -> Self:
        """Some of the samples. Every array or Views field, a subclass's too, has a row a sample."""
        taken = {name: value[rows] for name, value in vars(self).items() if isinstance(value, np.ndarray | Views)}
        return replace(self, **taken, carried={name: column[rows] for name, column in self.carried.items()})


@dataclass(kw_only=True)
class Dataset(Samples):
    """Samples with their views. `origin` stands for the samples that an extractor learnt the views from, if any."""

    views: Views
    origin: str = ""


def origin_of(fingerprints: Array) -> str:
    return sha256(fingerprints.tobytes()).hexdigest()[:16]


def check_same_origin(*origins: str) -> None:
    if len(set(origins) - {""}) > 1:
        raise InputError(
            "These views were extracted in separate runs, which learnt different features: "
            "extract train and test folders in one run, or fit on the images or videos themselves."
        )


_S = TypeVar("_S", bound=Samples)


def concatenate(parts: Sequence[_S]) -> _S:
    """The samples of all the parts, in order. Where only some parts have labels, the others' are None."""
    first = parts[0]
    if len(parts) == 1:
        return first
    joined: dict[str, Any] = {}
    for name in vars(first):
        values = [getattr(part, name) for part in parts]
        if isinstance(values[0], Views):
            joined[name] = Views.concatenate(values)
        elif any(isinstance(value, np.ndarray) for value in values):
            joined[name] = _stack(values, parts, None if name == "labels" else "")
    names = dict.fromkeys(name for part in parts for name in part.carried)
    carried = {name: _stack([part.carried.get(name) for part in parts], parts, "") for name in names}
    notes = list(dict.fromkeys(note for part in parts for note in part.notes))
    return replace(first, **joined, carried=carried, notes=notes)


def _stack(values: list[Array | None], parts: Sequence[Samples], filler: object) -> Array:
    pairs = zip(values, parts, strict=True)
    return np.concatenate([np.full(len(part), filler, object) if value is None else value for value, part in pairs])


def row_numbers(n: int, before: int = 0) -> Array:
    """The ids of samples that have none: their positions, counting from 1."""
    return np.arange(before + 1, before + n + 1)


def source_names(paths: Sequence[Path], *, suffix: bool = True) -> list[str]:
    """Short names that tell the files apart."""
    names = [path.name if suffix else path.stem for path in paths]
    if len(set(names)) == len(names):
        return names
    common = commonpath([path.resolve().parent for path in paths])
    return [path.resolve().relative_to(common).as_posix() for path in paths]

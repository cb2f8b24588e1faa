"""Choices that all readers share: columns or views as people type them, and among ways to read a file."""

import re
import unicodedata
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from fnmatch import fnmatchcase
from functools import lru_cache
from pathlib import Path
from typing import Any, TypeVar

from manyview.errors import InputError, unknown

_Choice = TypeVar("_Choice")
_Result = TypeVar("_Result")

# What files, folders and variables call the splits. A longer word comes before its start.
SPLIT_NAMES = {
    **dict.fromkeys(["training", "train"], "train"),
    **dict.fromkeys(["validation", "valid", "val"], "validation"),
    **dict.fromkeys(["testing", "test"], "test"),
}


def naturally_sorted(paths: Iterable[Path]) -> list[Path]:
    """Return the paths with `log2` before `log10`."""
    from natsort import natsorted, ns

    return natsorted(sorted(paths), alg=ns.PATH)


@lru_cache(maxsize=2**14)
def name_key(name: str) -> str:
    """What stays of a name when case, padding and the way its words are joined do not matter."""
    return re.sub(r"[\s_]+", "", unicodedata.normalize("NFKC", name)).casefold()


def position_of(name: str, names: Sequence[str]) -> int | None:
    """An exact match, else the only loose one."""
    if name in names:
        return names.index(name)
    key = name_key(name)
    loose = [i for i, known in enumerate(names) if name_key(known) == key]
    return loose[0] if len(loose) == 1 else None


def select(patterns: Iterable[str], names: Sequence[str], kind: str = "column") -> list[int]:
    """The positions that the patterns pick. A pattern may be several, with commas between them."""
    positions: list[int] = []
    for pattern in patterns:
        whole = position_of(pattern, names) is not None
        for part in [pattern] if whole else pattern.split(","):
            positions += _matches(part.strip(), names, kind)
    return list(dict.fromkeys(positions))


def _matches(pattern: str, names: Sequence[str], kind: str) -> list[int]:
    if (position := position_of(pattern, names)) is not None:
        return [position]
    if span := re.fullmatch(r"(\d+)(?:([-:])(\d*))?", pattern):
        first = int(span[1])
        last = int(span[3] or len(names)) if span[2] else first
        if not 1 <= first <= last <= len(names):
            raise InputError(f"There is no {kind} {pattern}: positions run from 1 to {len(names)}.")
        return list(range(first - 1, last))
    for spelling in (str.casefold, name_key):
        if found := [i for i, name in enumerate(names) if fnmatchcase(spelling(name), spelling(pattern))]:
            return found
    raise unknown(kind, pattern, names)


def select_one(pattern: str, names: Sequence[str], option: str) -> int:
    positions = select([pattern], names, f"column for `{option}`:")
    if len(positions) > 1:
        raise InputError(f"`{option}` takes one column, but {pattern!r} picks {len(positions)}.")
    return positions[0]


def parse_views(views: Iterable[str]) -> dict[str, str]:
    """NAME=COLUMNS texts as a dict. Bare COLUMNS name their own view."""
    parsed: dict[str, str] = {}
    for view in views:
        name, equals, columns = (part.strip() for part in view.partition("="))
        if not name or (equals and not columns):
            raise InputError(f"`view` takes NAME=COLUMNS, such as vibration='Accel*', not {view!r}.")
        if name in parsed:
            raise InputError(f"The view {name!r} is given twice: list its columns once, with commas between them.")
        parsed[name] = columns or name
    return parsed


def same_shape_error() -> InputError:
    return InputError(
        "The files have one shape and no column names: pass `combine=rows` if they are more samples, "
        "or `combine=views` if each is a view."
    )


def best_pairs(likeness: Mapping[tuple[str, _Choice], Any]) -> dict[str, _Choice]:
    """Give each view a choice of its own, the most alike pairs first, and in order where they tie."""
    chosen: dict[str, _Choice] = {}
    for view, choice in sorted(likeness, key=likeness.__getitem__, reverse=True):
        if view not in chosen and choice not in chosen.values():
            chosen[view] = choice
    return chosen


def first_that_works(attempt: Callable[[_Choice], _Result], first: _Choice, *others: _Choice) -> _Result:
    """If every choice is refused, the first one's error is the one to tell."""
    try:
        return attempt(first)
    except InputError:
        for choice in others:
            with suppress(InputError):
                return attempt(choice)
        raise

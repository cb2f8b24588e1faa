"""The papers' data sets and published figures. They are for display, and never reach a fit."""

import csv
import re
import tomllib
from dataclasses import dataclass, field
from functools import cache
from importlib.resources import files
from typing import NamedTuple

from manyview.errors import unknown


class Published(NamedTuple):
    """A figure from a paper's table, in percent. Tables I to IV are Wang et al.'s, and 1 and 2 are Zhang et al.'s."""

    table: str
    mean: float
    deviation: float | None
    p_value: float | None


@dataclass(frozen=True)
class Entry:
    """One data set. `figures` is keyed by method, variant and metric; catalogue.toml explains the other fields."""

    title: str
    protocol: str
    source: str
    layout: str
    files: list[str] = field(default_factory=list)
    shape: list[int] | None = None
    copy: str | None = None
    figures: dict[tuple[str, str, str], Published] = field(default_factory=dict, repr=False)


@cache
def catalogue() -> dict[str, Entry]:
    """Every data set of the two papers, by key."""
    folder = files("manyview.benchmark")
    listed = tomllib.loads((folder / "catalogue.toml").read_text("utf-8"))
    entries = {key: Entry(**fields) for key, fields in listed.items()}
    for row in csv.DictReader((folder / "published.csv").read_text("utf-8").splitlines()):
        deviation, p_value = (float(row[column]) if row[column] else None for column in ("deviation", "p_value"))
        figure = Published(row["table"], float(row["mean"]), deviation, p_value)
        entries[row["dataset"]].figures[row["method"], row["variant"], row["metric"]] = figure
    return entries


def entry_named(name: str) -> Entry | None:
    """The entry whose key or usual file name this is."""
    for key, entry in catalogue().items():
        if _plain(name) in map(_plain, [key, *entry.files]):
            return entry
    return None


def required_entry(name: str) -> Entry:
    if entry := entry_named(name):
        return entry
    raise unknown("catalogue entry", name, catalogue())


def _plain(name: str) -> str:
    return re.sub(r"[\W_]", "", name).casefold()

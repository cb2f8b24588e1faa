"""Know a row again by its cells, so that inputs may overlap."""

from collections.abc import Callable, Sequence
from hashlib import blake2b
from pathlib import Path
from typing import Any

import numpy as np

from manyview.core.records import Records
from manyview.core.types import Array

FEWEST_KEPT = 100_000
MOST_KEPT = 10_000_000


class SeenRows:
    """A hash of each of the rows that were met last.

    Each has an owner: the number of the input in which it was last met. It stands for one row of any other input, and
    for none of its owner's, so two equal rows of one file are two rows.

    `time_columns` are the carried columns that spell a row's time. `limit` is how many rows are kept.
    """

    def __init__(self, time_columns: Sequence[str], state: dict[str, Any] | None = None):
        state = state or {"hashes": np.zeros(0, np.uint64), "owners": np.zeros(0, np.uint32), "limit": FEWEST_KEPT}
        self._time_columns, self.limit = time_columns, state["limit"]
        self._last_owner = state.get("last_owner", 0)
        # These are sorted by hash. A row's turn is its place in the order in which the rows were last met.
        self._turns = np.argsort(state["hashes"], kind="stable")
        self._hashes, self._owners = state["hashes"][self._turns], state["owners"][self._turns]
        self._next_turn = len(self._turns)

    @property
    def state(self) -> dict[str, Any]:
        kept = np.argsort(self._turns)[-self.limit :]
        rows = {"hashes": self._hashes[kept], "owners": self._owners[kept]}
        return rows | {"limit": self.limit, "last_owner": self._last_owner}

    def new_owner(self) -> int:
        self._last_owner += 1
        return int(self._last_owner)

    def make_room(self, rows: int) -> None:
        """Keep enough rows for exports of this size to overlap."""
        self.limit = max(self.limit, min(2 * rows, MOST_KEPT))

    def pass_on_new(self, records: Records, owner: int, score: Callable[[Array], None]) -> None:
        """Call `score` with a mask of the rows that were not met before, and keep them all unless it fails."""
        hashes = _row_hashes(records, self._time_columns)
        places = self._places(hashes, owner) if has_time_or_id(records) else self._places_in_sequence(hashes, owner)
        score(is_new := places < 0)
        turns, self._next_turn = self._next_turn + np.arange(len(hashes)), self._next_turn + len(hashes)
        self._owners[places[~is_new]], self._turns[places[~is_new]] = owner, turns[~is_new]
        new = np.flatnonzero(is_new)[np.argsort(hashes[is_new], kind="stable")]
        at = np.searchsorted(self._hashes, hashes[new])
        self._hashes, self._owners = np.insert(self._hashes, at, hashes[new]), np.insert(self._owners, at, owner)
        self._turns = np.insert(self._turns, at, turns[new])
        if len(self._turns) > 1.25 * self.limit:
            kept = self._turns >= np.partition(self._turns, -self.limit)[-self.limit]
            self._hashes, self._owners, self._turns = self._hashes[kept], self._owners[kept], self._turns[kept]

    def _places(self, hashes: Array, owner: int) -> Array:
        """Pair each row with an equal one of another owner's, and return that one's place, or -1."""
        if not len(free := np.flatnonzero(self._owners != owner)):
            return np.full(len(hashes), -1)
        order, known = np.argsort(hashes, kind="stable"), self._hashes[free]
        equals_before = np.empty(len(hashes), int)
        equals_before[order] = np.arange(len(hashes)) - np.searchsorted(hashes[order], hashes[order])
        at = np.searchsorted(known, hashes) + equals_before
        return np.where(at < np.searchsorted(known, hashes, "right"), free[np.minimum(at, len(free) - 1)], -1)

    def _places_in_sequence(self, hashes: Array, owner: int) -> Array:
        """Rows with no time or id may be equal by chance. One is known if it is unique, and has its old neighbour."""
        places = self._places(hashes, owner)
        copies = np.searchsorted(self._hashes, hashes, "right") - np.searchsorted(self._hashes, hashes)
        if not (found := (places >= 0) & (copies == 1)).any():
            return np.full(len(hashes), -1)
        follows = found[1:] & found[:-1] & (np.diff(self._turns[places]) == 1)
        return np.where(np.r_[follows, False] | np.r_[False, follows], places, -1)


def has_time_or_id(records: Records) -> bool:
    """Whether the rows have more than their values to tell them apart. Ids that are integers only count the rows."""
    return records.times is not None or records.ids.dtype.kind != "i"


def _row_hashes(records: Records, time_columns: Sequence[str]) -> Array:
    """A time counts as it is spelt, since a blank one, or one with no date, is read by the rows around it."""
    cells = dict(sorted((records.carried | records.columns).items()))
    numbers = [column for column in cells.values() if column.dtype.kind == "f"]
    texts = [
        [_text(cell).replace("T", " ") if name in time_columns else _text(cell) for cell in column.tolist()]
        for name, column in cells.items()
        if column.dtype.kind != "f" and name != "source"
    ]
    ids = [""] * len(records) if records.ids.dtype.kind == "i" else map(str, records.ids.tolist())
    # Every NaN gets the same bits, and so do 0.0 and -0.0.
    matrix = np.nan_to_num(np.array(numbers, float).reshape(len(numbers), len(records)).T + 0.0, nan=np.inf)
    rows = zip(np.ascontiguousarray(matrix), map("\0".join, zip(ids, *texts, strict=True)), strict=True)
    digests = (blake2b(row.tobytes() + text.encode(errors="surrogatepass"), digest_size=8) for row, text in rows)
    return np.frombuffer(b"".join(digest.digest() for digest in digests), "<u8")


def _text(cell: Any) -> str:
    return cell.name if isinstance(cell, Path) else str(cell)

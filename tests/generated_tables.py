"""Made-up tables of every type of column, as text, and the faults that each type can have."""

import numpy as np
import pandas as pd

WORDS = ["parcel", "left", "at", "the", "door", "with", "a", "neighbour", "ring", "twice", "fragile", "glass", "keep"]


def _codes(n, rng):
    letters = rng.choice(list("ABCDEFGHKLMNPRST"), (n, 2))
    return [f"{a}{b}-{number:05}" for (a, b), number in zip(letters, rng.integers(0, 10**5, n), strict=True)]


COLUMNS = {
    "id": lambda n, rng: [f"ORD-{row + 1}" for row in range(n)],
    "amount": lambda n, rng: rng.normal(50, 5, n).round(2),
    "weight": lambda n, rng: rng.normal(900, 40, n).round(1),
    "count": lambda n, rng: rng.integers(1, 6, n),
    "status": lambda n, rng: rng.choice(["open", "shipped", "returned"], n),
    "sku": _codes,
    "day": lambda n, rng: np.datetime64("2024-01-01") + rng.integers(0, 365, n),
    "note": lambda n, rng: [" ".join(rng.choice(WORDS, rng.integers(6, 12))) for _ in range(n)],
    "vorgang": lambda n, rng: 40_000 + np.cumsum(rng.integers(1, 9, n)),
    "lot": lambda n, rng: [f"L{row // 30:03}" for row in range(n)],
}


def _blank(cell):
    return ""


_OF_NUMBERS = {"type": lambda cell: f"O{cell}", "blank": _blank}
FAULTS = {
    "id": {"shape": lambda cell: cell.replace("-", "#")},
    "amount": _OF_NUMBERS,
    "weight": {"type": lambda cell: "see note"},
    "count": _OF_NUMBERS,
    "status": {"spelling": lambda cell: f"{cell[0]}x{cell[2:]}", "blank": _blank},
    "sku": {"shape": lambda cell: cell.replace("-", " ?"), "length": lambda cell: cell[:-1], "blank": _blank},
    "day": {"type": lambda cell: f"{cell[:6]}qq{cell[6:]}", "blank": _blank},
    "note": {"length": lambda cell: "x"},
    "vorgang": {"pace": lambda cell: f"{cell}00", "blank": _blank},
    "lot": {"shape": lambda cell: f"{cell}?", "pace": lambda cell: "L98765"},
}


def some_columns(rng):
    return [name for name in COLUMNS if name in ("amount", "weight") or rng.random() < 0.5]


def generated(names, n, rng):
    return pd.DataFrame({name: list(map(str, COLUMNS[name](n, rng))) for name in names}, dtype=object)


def planted(table, rng):
    """Return the table with each fault of each column in a row of its own, and each one's row, column and kind."""
    spoiled, rows, faults = table.copy(), iter(rng.permutation(len(table)).tolist()), []
    for column in table:
        for (kind, spoil), row in zip(FAULTS[column].items(), rows, strict=False):
            spoiled.at[row, column] = spoil(table.at[row, column])
            faults.append((row, column, kind))
    return spoiled, faults

"""Users' text, made safe to show."""

import re
from collections.abc import Iterable

# Control characters, the overrides that reorder a line, and the stand-ins for bytes that were not Unicode.
_UNSAFE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")


def printable(text: object) -> str:
    """One line in which such characters are spelt out, as `\\x1b`."""
    return _UNSAFE.sub(lambda found: ascii(found.group())[1:-1], str(text))


def shortened(text: object, most: int) -> str:
    """`printable`, with the middle cut out of long text."""
    line = printable(text)
    return line if len(line) <= most else f"{line[: most // 2]}…{line[-(most // 2 - 1) :]}"


def number(value: float, digits: int = 4) -> str:
    """Four significant digits unless more are asked for, with no exponent for everyday sizes."""
    if not 1e3 <= abs(value) < 1e9:
        return f"{value:.{digits}g}"
    return f"{value:,.{max(digits - len(str(int(abs(value)))), 0)}f}"


def numbers(*values: float, digits: int = 4) -> list[str]:
    """Returns values that stand side by side as text, with the fewest digits, from `digits`, that tell them apart."""
    distinct = len({value for value in values if value == value})
    for more in range(digits, 18):
        texts = [number(value, more) for value in values]
        if len(set(texts) - {"nan"}) >= distinct:
            break
    return texts


def percent(share: float) -> str:
    """To one decimal, and never 0% or 100% unless it is exactly that."""
    return f"{share if round(share, 12) in (0, 1) else min(max(share, 0.001), 0.999):.1%}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def label_order(label: object) -> tuple[int, str]:
    """A sort key that puts 2 before 10."""
    text = str(label)
    return len(text) if text.isdigit() else 0, text


def time_text(time: object) -> str:
    """A date, a number of seconds or a row's name."""
    if isinstance(time, float):
        return f"{round(time, 2):.12g}"
    return re.sub(r"^(\d{4}-\d\d-\d\d)T", r"\1 ", str(time))


def label_list(labels: object) -> list[str]:
    """Return one label, several or None as a list of text."""
    if isinstance(labels, Iterable) and not isinstance(labels, str):
        return list(map(str, labels))
    return [] if labels is None else [str(labels)]

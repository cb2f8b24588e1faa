"""Weka's ARFF format, dense or sparse."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from manyview.errors import InputError

Value = float | str | None

_QUOTED = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
# A quoted value, a comment, a brace or comma, or a bare value. Spaces and tabs only separate.
_TOKEN = re.compile(rf"{_QUOTED}|%.*|[{{}},]|[^\s{{}},%]+")
_ESCAPE = re.compile(r"\\(u[0-9a-fA-F]{4}|.)")
_ESCAPED = {"n": "\n", "r": "\r", "t": "\t"}
_NUMBER_TYPES, _TEXT_TYPES = ("numeric", "real", "integer"), ("string", "date")


@dataclass
class _Attribute:
    """`left_out` is its value in a sparse row that does not name it."""

    name: str
    kind: str
    left_out: Value


def arff_rows(
    lines: Iterable[tuple[int, str]], path: Path
) -> tuple[list[str], list[str], Iterator[tuple[int, list[Value]]]]:
    """Read the header from numbered lines. Return all names, the nominal ones, and the rows after their numbers.

    A value is a float, text, or None for `?`. A row's weight is dropped: every row counts once.
    """
    tokens = ((line, own) for line, text in lines if (own := _tokens(text)))
    attributes = _header(tokens, path)

    def rows() -> Iterator[tuple[int, list[Value]]]:
        for line, own in tokens:
            try:
                values = _sparse(own, attributes) if own[0] == "{" else _dense(own, attributes)
            except ValueError as error:
                raise _invalid(path, line, str(error)) from None
            yield line, values

    return [one.name for one in attributes], [one.name for one in attributes if one.kind == "nominal"], rows()


def _invalid(path: Path, line: int, cause: str) -> InputError:
    return InputError(f"{path}, line {line}, is not valid ARFF: {cause}.")


def _tokens(text: str) -> list[str]:
    tokens: list[str] = _TOKEN.findall(text)
    return tokens[:-1] if tokens and tokens[-1][0] == "%" else tokens


def _header(tokens: Iterator[tuple[int, list[str]]], path: Path) -> list[_Attribute]:
    attributes: list[_Attribute] = []
    for line, (keyword, *rest) in tokens:
        if keyword.lower() == "@data" and attributes:
            break
        if keyword.lower() == "@relation":
            continue
        if keyword.lower() != "@attribute" or len(rest) < 2:
            raise _invalid(path, line, "an @attribute with a name and a type was expected")
        name, kind = _unquoted(rest[0]), rest[1].lower()
        if kind == "{":
            attributes.append(_Attribute(name, "nominal", _unquoted(rest[2]) if rest[3:] else None))
        elif kind in _NUMBER_TYPES:
            attributes.append(_Attribute(name, "number", 0.0))
        elif kind in _TEXT_TYPES:
            attributes.append(_Attribute(name, "text", None))
        else:
            raise _invalid(path, line, f"{name!r} has the type {kind!r}, which a table cannot hold")
    return attributes


def _dense(tokens: list[str], attributes: list[_Attribute]) -> list[Value]:
    cells = _without_weight(tokens)
    # Values are separated by commas, or else by spaces and tabs alone.
    values = _between_commas(cells) if "," in cells else cells
    if len(values) != len(attributes):
        raise ValueError(f"it has {len(values)} values for {len(attributes)} attributes")
    return list(map(_value, values, attributes))


def _sparse(tokens: list[str], attributes: list[_Attribute]) -> list[Value]:
    cells = [token for token in _without_weight(tokens) if token != ","]
    if cells[-1] != "}" or len(cells) % 2:
        raise ValueError("a sparse row is written as {0 1.5, 3 red}")
    values = [one.left_out for one in attributes]
    for index, token in zip(cells[1:-1:2], cells[2:-1:2], strict=True):
        if not index.isdecimal() or int(index) >= len(attributes):
            raise ValueError(f"there is no attribute number {index}")
        values[int(index)] = _value(token, attributes[int(index)])
    return values


def _without_weight(tokens: list[str]) -> list[str]:
    """A row may end in a weight, as in `1.5, red, {2}`."""
    if len(tokens) > 3 and tokens[-3] == "{" and tokens[-1] == "}":
        return tokens[: -4 if tokens[-4] == "," else -3]
    return tokens


def _between_commas(tokens: list[str]) -> list[str]:
    """Return a token per place between commas. An empty place is a missing value."""
    values = ["?"]
    for before, token in zip([",", *tokens], tokens, strict=False):
        if token == ",":
            values.append("?")
        elif before == ",":
            values[-1] = token
        else:
            values.append(token)
    return values


def _value(token: str, attribute: _Attribute) -> Value:
    if token == "?":
        return None
    # A whole number too long for a float is an id, and text among numbers is for the caller to judge.
    if attribute.kind == "number" and not (len(token) > 15 and token.isdecimal()):
        with suppress(ValueError):
            return float(token)
    return _unquoted(token)


def _unquoted(token: str) -> str:
    if len(token) < 2 or token[0] not in "'\"" or token[-1] != token[0]:
        return token
    return _ESCAPE.sub(lambda m: chr(int(m[1][1:], 16)) if m[1][1:] else _ESCAPED.get(m[1], m[1]), token[1:-1])

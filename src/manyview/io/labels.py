"""Match labels as people type them."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from unicodedata import normalize

import numpy as np

from manyview.core.types import Array
from manyview.errors import InputError, listing


def labels_path(spec: str) -> tuple[Path, str | None]:
    """Return the file and the column that `FILE` or `FILE:COLUMN` names."""
    file, colon, column = spec.rpartition(":")
    path, name = (Path(spec), None) if Path(spec).is_file() or not colon else (Path(file), column)
    if not path.is_file():
        raise InputError(f"There is no file of labels {path}.")
    return path, name


def label_text(label: object) -> str:
    """One spelling for a label: 0, 0.0, "0.0" and "0,0" are all "0". An absent label is empty."""
    text = "" if label is None else normalize("NFC", str(label).strip())
    try:
        number = float(text.replace(",", ".") if re.fullmatch(r"-?\d+,0{1,2}", text) else text)
    except ValueError:
        return text
    return "" if np.isnan(number) else str(int(number)) if number.is_integer() and abs(number) < 2**53 else text


def label_texts(labels: Array) -> Array:
    distinct, codes = np.unique(labels.astype(str) if labels.dtype == object else labels, return_inverse=True)
    texts = np.array([label_text(label) for label in distinct], str)[codes]
    return np.where(np.equal(labels, None), "", texts) if labels.dtype == object else texts  # type: ignore[call-overload]


def as_numbers_if_whole(labels: Array) -> Array:
    """So that `labels == 0` works on a table's text. An absent label is then NaN."""
    if labels.dtype != object:
        return labels
    texts = label_texts(labels)
    if not all(re.fullmatch(r"(-?\d{1,15})?", text) for text in np.unique(texts)):
        return labels
    return texts.astype(np.int64) if (texts != "").all() else np.where(texts == "", "nan", texts).astype(float)


def normal_rows(
    labels: Array, normal: Sequence[object], class_names: Mapping[str, str] | None = None, *, must_match: bool = True
) -> Array:
    """A mask of the rows whose label, or whose class's name, is one of `normal`."""
    texts = label_texts(labels)
    present = [text for text in np.unique(texts).tolist() if text]
    names = class_names or {}
    chosen = []
    for value in map(label_text, normal):
        matches = [text for text in present if text == value] or [
            text for text in present if value.casefold() in (text.casefold(), names.get(text, text).casefold())
        ]
        if must_match and not matches:
            raise InputError(f"No row has the label {value!r}; the labels are {listing(present)}.")
        chosen += matches
    return np.isin(texts, chosen)

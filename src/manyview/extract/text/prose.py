"""Tell prose from ids, addresses, names and categories."""

import re
import unicodedata
from collections.abc import Sequence

import numpy as np

from manyview.columns.roles import MOST_CATEGORIES
from manyview.core.calibration import evenly_spaced

# The scripts that leave no space between words, and about how many characters their words have.
_UNSPACED = {
    re.compile("[\u3040-\u30ff\u3400-\u9fff\uf900-\ufaff\uff66-\uff9f\U00020000-\U0003ffff]"): 2,
    re.compile("[\u0e00-\u0fff\u1000-\u109f\u1780-\u17ff]"): 5,
}
_ADDRESS = re.compile(r"([a-z][a-z0-9+.-]*://|data:|www\.|[a-z]:[\\/]|[.~]*[\\/])|.*[\\/].*\.[a-z]\w{1,3}$", re.I)
_ENOUGH_VALUES, _ENOUGH_CHARACTERS = 100, 400
_DESCRIPTION_WORDS = 8
# Fewer values than this are categories, however few the rows.
_FEWEST_VALUES = 8


def is_prose(cells: Sequence[str]) -> bool:
    """Return whether these filled cells are free text: phrases that seldom repeat, or long descriptions."""
    values = list(dict.fromkeys(cells))
    if len(values) < 2:
        return False
    distinct = [values[i][:_ENOUGH_CHARACTERS] for i in evenly_spaced(len(values), _ENOUGH_VALUES)]
    words = np.array([_word_count(text) for text in distinct])
    if np.median(words) >= _DESCRIPTION_WORDS:
        return True
    are_names = words.mean() < 2.5 and np.mean([text.istitle() or text.isupper() for text in distinct]) > 0.8
    seldom_repeats = len(values) >= max(len(cells) / 2, _FEWEST_VALUES) or len(values) > MOST_CATEGORIES
    return seldom_repeats and bool(np.median(words) >= 2 and not are_names)


def _word_count(text: str) -> float:
    if _ADDRESS.match(text) and text.count(" ") < 4:
        return 0
    count = 0.0
    for script, word_length in _UNSPACED.items():
        text, characters = script.subn(" ", text)
        count += characters / word_length
    return count + sum(map(_is_word, text.split()))


def _is_word(token: str) -> bool:
    """A word is mostly letters, and has no digits."""
    kinds = [unicodedata.category(character)[0] for character in token]
    return "N" not in kinds and 2 * (kinds.count("L") + kinds.count("M")) > len(token)

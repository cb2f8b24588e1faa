"""The error for labelled data whose normal label is not known."""

import numpy as np

from manyview.core.types import Array
from manyview.errors import InputError, listing


def which_is_normal(labels: Array) -> InputError:
    """`labels` are texts, and empty for a row with none."""
    named = np.unique(labels[labels != ""])
    advice = " An empty cell is no label: if it means normal, fill in a word such as ok." * bool((labels == "").any())
    return InputError(f"The data has the labels {listing(named)}: say which is normal with `normal`.{advice}")

"""Class and sample weights, split into what favours a class and what favours a row within its class."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from manyview.core.checks import check_number
from manyview.core.types import Array
from manyview.errors import InputError, unknown


def checked_weights(sample_weight: Any, n_rows: int) -> Array:
    """Return a weight per row, all 1 where none are given."""
    try:
        weights = np.asarray(1 if sample_weight is None else sample_weight, float)
    except (TypeError, ValueError) as error:
        raise InputError("`sample_weight` must hold numbers.") from error
    weights = weights if weights.ndim else np.full(n_rows, weights)
    if weights.shape != (n_rows,):
        raise InputError(f"`sample_weight` needs a value for each of the {n_rows} rows, but has shape {weights.shape}.")
    if not (usable := np.isfinite(weights) & (weights >= 0)).all():
        raise InputError(f"The weight of row {np.argmin(usable)} (counting from 0) is negative, NaN or infinity.")
    if not weights.any():
        raise InputError("Every sample weight is zero.")
    return weights


def split_weights(weights: Array, class_weight: Any, classes: Array, codes: Array) -> tuple[Array, Array | None]:
    """Return a factor per class, and each row's weight over its class's mean: None where those are all 1."""
    sizes = np.bincount(codes)
    means = np.bincount(codes, weights / weights.max()) / sizes
    if isinstance(class_weight, Mapping):
        factors = means * _by_class(class_weight, classes)
    elif class_weight is None or class_weight == "balanced":
        factors = means if class_weight is None else 1 / sizes
    else:
        raise InputError(f"`class_weight` must be 'balanced' or a dict of class to weight, not {class_weight!r}.")
    within = weights / weights.max() / means[codes]
    return factors / factors.max(), None if np.allclose(within, 1) else within


def _by_class(class_weight: Mapping[Any, float], classes: Array) -> Array:
    names = classes.tolist()
    for name, weight in class_weight.items():
        check_number(f"The weight of class {name!r}", weight)
        # A fold of a cross-validation may lack a class, but then the dict names all the others.
        if name not in names and not all(other in class_weight for other in names):
            raise unknown("class in `class_weight`:", name, names)
    factors = np.array([class_weight.get(name, 1) for name in names], float)
    if not factors.any():
        raise InputError("Every class weight is zero.")
    return factors

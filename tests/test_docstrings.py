"""A public class's docstring names each of its parameters and fitted attributes."""

import inspect
import re

import numpy as np
import pytest
from sklearn.base import BaseEstimator

import manyview as mv

CLASSES = [cls for name in mv.__all__ if inspect.isclass(cls := getattr(mv, name)) and not issubclass(cls, Exception)]
# The parts that an estimator is built from, which no user needs.
INNER = {"schema_", "frame_columns_", "projector_", "class_factors_", "row_weights_", "rows_", "term_weights_"}


def unexplained(names, cls):
    return [name for name in names if not re.search(rf"`{name}\b|^\s*{name} ?:", cls.__doc__, re.MULTILINE)]


def is_plain(value):
    """Whether it is made of numbers, text and arrays, and not of the library's private classes."""
    if isinstance(value, list | tuple | dict):
        return all(map(is_plain, value.values() if isinstance(value, dict) else value))
    return isinstance(value, BaseEstimator | np.ndarray | np.generic | str | float | int)


@pytest.mark.parametrize("cls", CLASSES)
def test_every_parameter_is_explained(cls):
    assert not unexplained(inspect.signature(cls).parameters, cls)


@pytest.mark.parametrize("cls", [cls for cls in CLASSES if issubclass(cls, BaseEstimator)])
@pytest.mark.filterwarnings("ignore:y has several values")
def test_every_fitted_attribute_is_explained(cls):
    estimator = cls()
    estimator.set_params(**{name: 1 for name in ("epochs", "max_iter") if name in estimator.get_params()})
    estimator.fit(np.random.default_rng(0).normal(size=(24, 3)), np.arange(24) % 2)
    fitted = {name for name in dir(estimator) if re.fullmatch(r"[a-z]\w*_", name)} - INNER
    assert not unexplained([name for name in fitted if is_plain(getattr(estimator, name, 0))], cls)

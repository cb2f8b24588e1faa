"""Random numbers that leave NumPy's global state alone."""

from typing import Any

import numpy as np


def generator(random_state: Any) -> np.random.Generator:
    """A private generator from a seed, None or a NumPy random state; the global state is left alone."""
    if isinstance(random_state, np.random.RandomState):
        random_state = random_state.randint(2**31 - 1)
    return np.random.default_rng(random_state)

import numpy as np
import pytest

from manyview.columns.moving import moves_on

ROW = np.arange(600)


def codes(pattern, numbers):
    return np.array([pattern.format(number) for number in numbers], object)


MOVING = {
    "record number": lambda rng: 40_000.0 + np.cumsum(rng.integers(1, 9, 600)),
    "order with several lines": lambda rng: 700.0 + np.cumsum(rng.random(600) < 0.3),
    "year": lambda rng: 1990.0 + ROW // 80,
    "three years": lambda rng: 2021.0 + ROW // 200,
    "lot": lambda rng: codes("L{:03}", ROW // 60),
    "newest first": lambda rng: 9000.0 - ROW,
    "a little out of order": lambda rng: 1.0 * ROW + rng.integers(0, 8, 600),
    "clock": lambda rng: np.cumsum(rng.exponential(size=600)),
    "shuffled": lambda rng: rng.permutation(1000)[:600].astype(float),
    "with wrong cells": lambda rng: np.where(ROW % 150 == 75, 1e7, ROW + 500.0),
}
STAYING = {
    "measurement": lambda rng: rng.normal(size=600),
    "whole measurement": lambda rng: rng.integers(0, 2000, 600).astype(float),
    "large whole measurement": lambda rng: rng.integers(0, 10**9, 600).astype(float),
    "sorted measurement": lambda rng: np.sort(rng.normal(500, 50, 600).round()),
    "sorted prices": lambda rng: np.sort(rng.lognormal(size=600)),
    "drifting measurement": lambda rng: ROW / 100 + rng.normal(0, 0.1, 600),
    "sorted classes": lambda rng: 1.0 * (ROW // 150),
    "hour of the day": lambda rng: 1.0 * (ROW % 24),
    "constant": lambda rng: np.ones(600),
    "sorted words": lambda rng: codes("{}", np.repeat(list("abcdef"), 100)),
    "empty": lambda rng: np.full(600, "", object),
}


@pytest.mark.parametrize("name", [*MOVING, *STAYING])
def test_what_moves_on_is_told_from_the_values(name):
    for seed in range(10):
        assert moves_on((MOVING | STAYING)[name](np.random.default_rng(seed))) == (name in MOVING)

import numpy as np
import pandas as pd
import pytest

import manyview as mv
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
    "lot as a number": lambda rng: 1.0 + ROW // 60,
    "short clock": lambda rng: ROW / 10 + rng.normal(0, 0.01, 600),
    "shuffled orders": lambda rng: rng.permutation(700.0 + np.arange(3000) // 3),
    "with wrong cells": lambda rng: np.where(ROW % 150 == 75, 1e7, ROW + 500.0),
}
STAYING = {
    "measurement": lambda rng: rng.normal(size=600),
    "whole measurement": lambda rng: rng.integers(0, 2000, 600).astype(float),
    "large whole measurement": lambda rng: rng.integers(0, 10**9, 600).astype(float),
    "sorted measurement": lambda rng: np.sort(rng.normal(500, 50, 600).round()),
    "sorted prices": lambda rng: np.sort(rng.lognormal(size=600)),
    "sorted ages": lambda rng: np.sort(rng.integers(18, 80, 600)).astype(float),
    "sorted shares": lambda rng: np.sort(rng.random(600)),
    "sorted waits": lambda rng: np.sort((500 * rng.random(600) ** 2).round()),
    "whole measurement that repeats": lambda rng: rng.integers(700, 1700, 3000).astype(float),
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


def people(n, rng):
    return pd.DataFrame({"a": rng.normal(size=n), "b": rng.normal(size=n), "v": rng.integers(18, 80, n)})


@pytest.mark.parametrize("with_ids", [False, True])
def test_a_table_that_is_sorted_by_a_measurement_keeps_it(with_ids, caplog):
    rng = np.random.default_rng(0)
    train, later = people(3000, rng).sort_values("v"), people(200, rng)
    later.loc[:1, "v"] = 450, 130
    rows = mv.fit(train.assign(id=np.arange(3000)) if with_ids else train).score(later).to_frame()
    assert rows.reason[:2].str.startswith("v is").all()
    assert rows.is_anomaly[:2].all()
    assert rows.is_anomaly[2:].mean() < 0.1
    assert "drifts" not in caplog.text


def test_where_the_values_cannot_tell_a_count_from_a_sorted_measurement_the_name_does():
    table = people(1000, np.random.default_rng(0)).assign(lot=18 + np.arange(1000) // 20)
    assert mv.fit(table[:600]).score(table[600:]).columns["is_anomaly"].mean() < 0.1


ROWS = np.arange(1000)
DAYS = (pd.Timestamp("2024-01-01") + pd.to_timedelta(ROWS // 10, "D")).astype(str)
SHUFFLED = {
    "lot beside a date": {"x": codes("L{:03}", ROWS // 60), "date": DAYS},
    "count beside another date": {"x": 18 + ROWS // 20, "shipped": DAYS},
    "order beside an id": {"x": 700 + ROWS // 7, "order_id": 5000 + ROWS},
    "year": {"x": 1990 + ROWS // 80},
}


@pytest.mark.parametrize("name", SHUFFLED)
def test_what_moves_on_is_known_in_shuffled_rows(name):
    table = people(1000, np.random.default_rng(0)).assign(**SHUFFLED[name])
    model = mv.fit(table[:600].sample(frac=1, random_state=0))
    assert model.score(table[600:]).columns["is_anomaly"].mean() < 0.1


@pytest.mark.parametrize("lots", [1, 3])
@pytest.mark.parametrize("form", ["L{:03}", "{}", "{0}{0}-AB"])
def test_a_new_lot_is_no_fault_however_few_lots_training_had(lots, form):
    table = people(1000, np.random.default_rng(0)).assign(lot=codes(form, 1 + ROWS // (600 // lots)))
    assert mv.fit(table[:600]).score(table[600:]).columns["is_anomaly"].mean() < 0.1


def test_lots_that_take_turns_are_categories():
    table = people(1000, np.random.default_rng(0)).assign(lot=codes("L{:03}", np.where(ROWS < 600, ROWS % 3, 7)))
    assert mv.fit(table[:600]).score(table[600:]).to_frame().reason.str.startswith("lot is L007").all()

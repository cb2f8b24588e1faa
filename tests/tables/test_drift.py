"""A dated table in which one column's level moves steadily."""

import numpy as np
import pandas as pd
import pytest

import manyview as mv

ROWS, NOISE = 2000, 0.02
AGE = np.linspace(0, 2, ROWS)


def sales(level):
    """The first half trains. `level` is the price's, in units of its noise."""
    rng = np.random.default_rng(0)
    times = pd.Timestamp("2023-01-01") + pd.to_timedelta(np.sort(rng.integers(400 * 86_400, size=ROWS)), "s")
    others = {"litres": rng.gamma(6, 6, ROWS), "wait": rng.lognormal(1, 0.5, ROWS), "basket": rng.gamma(2, 5, ROWS)}
    table = pd.DataFrame({"time": times, **others, "price": 1.5 + NOISE * (level + rng.normal(size=ROWS))})
    return table[: ROWS // 2], table[ROWS // 2 :]


COURSES = {"goes on": 6 * AGE, "falls": -6 * AGE, "stops": 6 * AGE.clip(max=1), "turns": 6 - 6 * abs(1 - AGE)}


@pytest.mark.parametrize("course", COURSES)
def test_later_rows_keep_the_rate_whatever_the_drift_does(course, tmp_path):
    training, later = sales(COURSES[course])
    mv.save(mv.fit(training), tmp_path / "sales.mv")
    assert mv.load(tmp_path / "sales.mv").score(later).columns["is_anomaly"].mean() < 0.06


def test_a_value_that_runs_ahead_of_the_drift_is_named_and_the_batch_says_what_has_moved():
    training, later = sales(6 * AGE)
    model = mv.fit(training)
    wrong = later.assign(price=(later.price + 10 * NOISE).round(2))
    rows = model.score(wrong).to_frame()
    named = [f"price is {price:g};" in reason for price, reason in zip(wrong.price, rows.reason, strict=True)]
    assert np.mean(named) > 0.95
    assert model.score(later[-300:]).events().column.tolist() == ["price"]


def test_a_step_in_training_excuses_no_further_one(caplog):
    training, later = sales(6.0 * (AGE > 0.5) + 6 * (AGE > 1.5))
    assert mv.fit(training).score(later[-400:]).columns["is_anomaly"].mean() > 0.9
    assert "drifts from" in caplog.text

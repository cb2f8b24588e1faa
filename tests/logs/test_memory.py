"""A log model's memory, its file, and its behaviour on odd columns."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from machines import noise, timed

import manyview as mv
from manyview.detect.logs.check import CHECKS
from manyview.detect.logs.machine import blocks_to_learn
from manyview.detect.logs.past import Past
from manyview.model.events import event_table


def plant(n, seed, gap_at=None):
    rng, row = np.random.default_rng(seed), np.arange(n)
    load = noise(rng, 1, 0.9, n) + 8 * (row // 160 % 2)
    log = timed(
        {
            "flow": np.where(rng.random(n) < 0.05, np.nan, load + noise(rng, 0.1, n=n)),
            "heat": (load + 2 * (row % 2) + noise(rng, 0.2, n=n)).round(1),
            "level": np.cumsum(rng.normal(size=n)),
            "wave": np.sin(row / 12) + noise(rng, 0.05, n=n),
            "litres": np.cumsum(rng.poisson(50, n)),
            "state": np.where(row // 160 % 2, "run", "idle"),
            "unit": np.where(row % 2, "a", "b"),
        }
    )
    return log.assign(time=log.time + pd.to_timedelta(np.cumsum(row == gap_at), "D"))


@pytest.fixture(scope="module")
def model():
    return mv.fit(plant(2400, 0), group="unit", settle="48rows", false_events="1/200rows")


@pytest.fixture(scope="module")
def eventful():
    new = plant(600, 1, gap_at=530)
    new.loc[100:400, "heat"] += 30
    new.loc[200:260, "wave"] = 0.5
    new.loc[280:320, "flow"] = np.nan
    new.loc[450:, "litres"] -= new.litres[450]
    new.loc[460:470, "state"] = "trip"
    return new


def test_the_fixture_uses_every_check(model, eventful):
    assert model.estimator.scorer_.checks[0].shares.keys() == CHECKS.keys()
    assert model.score(eventful).to_frame().standing.str.contains("heat").any()


@settings(max_examples=4)
@given(cuts=st.sets(st.integers(1, 599), max_size=8) | st.just(set(range(190, 290))))
def test_a_stream_gives_the_results_and_events_of_the_whole(model, eventful, cuts):
    stream, parts, closed = model.stream(), [], []
    for rows in np.split(np.arange(600), sorted(cuts)):
        parts.append(stream.score(eventful.iloc[rows]).to_frame())
        closed += stream.closed
    whole, streamed = model.score(eventful), pd.concat(parts)
    np.testing.assert_allclose(streamed.anomaly_score, whole.columns["anomaly_score"], rtol=1e-5, atol=1e-5)
    for name in ("is_anomaly", "standing", "reason"):
        assert streamed[name].tolist() == whole.columns[name].tolist()
    pd.testing.assert_frame_equal(pd.DataFrame(event_table(closed + stream.close())), whole.events(), check_dtype=False)


def test_no_later_row_informs_a_score(model, eventful):
    early, whole = (model.score(part).columns["anomaly_score"] for part in (eventful[:333], eventful))
    np.testing.assert_allclose(early, whole[:333], rtol=1e-5, atol=1e-5)


def test_memory_is_bounded(model):
    def size(tree):
        return sum(map(size, tree.values())) if isinstance(tree, dict) else np.size(tree)

    def kept(n):
        (stream := model.stream()).score(plant(n, 1))
        return size(stream.state["memory"]["check 0"])

    assert kept(128 * 52) == kept(128 * 70)


def test_it_is_saved_whole(model, eventful, tmp_path):
    mv.save(model, tmp_path / "plant.mv")
    again = mv.load(tmp_path / "plant.mv").score(eventful).to_frame()
    pd.testing.assert_frame_equal(again, model.score(eventful).to_frame(), check_exact=True)


@given(st.lists(st.booleans(), min_size=2, max_size=30), st.integers(1, 29))
def test_runs_are_counted_across_batches(holds, cut):
    memory, expected = {}, [0]
    for one in holds:
        expected.append((expected[-1] + 1) * one)
    parts = [np.array(part)[:, None] for part in (holds[:cut], holds[cut:]) if part]
    found = [Past(memory, np.zeros(len(part), bool)).runs("runs", part) for part in parts]
    assert np.concatenate(found).ravel().tolist() == expected[1:]


@pytest.mark.parametrize("n", [50, 1200])
def test_odd_columns_give_finite_scores(n):
    rng = np.random.default_rng(0)
    base = noise(rng, 1, n=2 * n)
    columns = {
        "base": base,
        "copy": base.copy(),
        "huge": 1e15 + 1e9 * noise(rng, 1, n=2 * n),
        "wild": np.where(np.arange(2 * n) == n + 5, 1e300, noise(rng, 1, n=2 * n)),
        "constant": np.full(2 * n, 0.1),
        "empty": np.full(2 * n, np.nan),
        "once": np.where(np.arange(2 * n) % n == 7, 2.5, np.nan),
        "twice": np.where(np.arange(2 * n) % (n // 2) == 7, np.arange(2 * n), np.nan),
    }
    log = timed(columns)
    results = mv.fit(log[:n], sensor_log=True).score(log[n:]).columns
    assert np.isfinite(results["anomaly_score"]).all()
    assert results["is_anomaly"][5] == 1


def test_units_make_no_difference():
    def scores(scale, offset):
        log = plant(1400, 0)[["flow", "heat", "time"]]
        log = log.assign(heat=log.heat * scale + offset)
        return mv.fit(log[:1200]).score(log[1200:]).columns["anomaly_score"]

    np.testing.assert_allclose(scores(1, 50), scores(1000, 1e6), atol=1e-2)


def test_a_long_log_keeps_its_one_stop():
    values = np.random.default_rng(0).normal(size=(400_000, 2))
    values[123_600:123_900] = -20
    rows = blocks_to_learn(values)
    assert len(rows) <= 60_000
    assert np.isin(np.arange(123_600, 123_900), rows).all()

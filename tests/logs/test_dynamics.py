"""The log encoder's memory, its file, and its behaviour on odd columns."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from machines import noise

import manyview as mv
from manyview.core.records import Records
from manyview.core.views import Views
from manyview.detect.log import LogDetector
from manyview.extract.categories import CategoryCodes
from manyview.extract.dynamics import Dynamics, checks, selection
from manyview.extract.dynamics.history import History


def records(n, seed, gap_at=None):
    rng, row = np.random.default_rng(seed), np.arange(n)
    load = noise(rng, 1, 0.9, n) + 8 * (row // 160 % 2)
    columns = {
        "flow": np.where(rng.random(n) < 0.05, np.nan, load + noise(rng, 0.1, n=n)),
        "heat": (load + 2 * (row % 2) + noise(rng, 0.2, n=n)).round(1),
        "level": np.cumsum(rng.normal(size=n)),
        "wave": np.sin(row / 6) + noise(rng, 0.05, n=n),
        "state": np.where(row // 160 % 2, "run", "idle").astype(object),
    }
    return Records(ids=row, columns=columns, groups=row % 2, times=np.cumsum(1.0 + 999 * (row == gap_at)))


@pytest.fixture(scope="module")
def encoder():
    views = {"water": ["flow", "level"], "other": ["heat", "wave", "state"]}
    return Dynamics(views, CategoryCodes(["state"], "states")).fit(records(1600, 0))


@pytest.fixture(scope="module")
def eventful():
    new = records(400, 1, gap_at=330)
    new.columns["heat"][100:140] += 30
    new.columns["wave"][200:260] = 0.5
    new.columns["flow"][280:320] = np.nan
    return new


def test_the_fixture_uses_every_part(encoder):
    assert encoder.rhythms and encoder.baselines
    assert len(encoder.sensors.expectations.regimes) > 1
    assert encoder.sensors.charts.wanders.tolist() == [False, True, False, False]


@settings(max_examples=10)
@given(cuts=st.sets(st.integers(1, 399), max_size=8) | st.just(set(range(90, 340))))
def test_batches_make_no_difference(encoder, eventful, cuts):
    memory = {}
    parts = [encoder.encode(eventful[rows], memory) for rows in np.split(np.arange(400), sorted(cuts))]
    whole = np.asarray(encoder.encode(eventful, {}))
    np.testing.assert_allclose(np.asarray(Views.concatenate(parts)), whole, rtol=1e-5, atol=1e-5)


def test_a_gap_in_time_starts_afresh(encoder, eventful):
    after = np.asarray(encoder.encode(eventful, {}))[330:]
    np.testing.assert_allclose(after, np.asarray(encoder.encode(eventful[330:], {})), rtol=1e-5, atol=1e-5)


def test_memory_is_bounded(encoder):
    def size(n):
        encoder.encode(records(n, 1), memory := {})
        return sum(np.size(value) for kept in memory.values() for value in kept.values())

    assert size(600) == size(3000)


def test_it_is_saved_whole(encoder, eventful, tmp_path):
    mv.save(encoder, tmp_path / "encoder.mv")
    again = mv.load(tmp_path / "encoder.mv").encode(eventful, {})
    np.testing.assert_array_equal(np.asarray(again), np.asarray(encoder.encode(eventful, {})))


@given(st.lists(st.booleans(), min_size=2, max_size=30), st.integers(1, 29))
def test_runs_are_counted_across_batches(holds, cut):
    memory, expected = {}, [0]
    for one in holds:
        expected.append((expected[-1] + 1) * one)
    parts = [np.array(part)[:, None] for part in (holds[:cut], holds[cut:]) if part]
    found = [History({"": len(part)}, None, None, memory).runs("runs", part) for part in parts]
    assert np.concatenate(found).ravel().tolist() == expected[1:]


@pytest.mark.parametrize("n", [50, 400])
def test_odd_columns_give_finite_evidence(n):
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
    log, encoder = Records(ids=base, columns=columns), Dynamics({"all": list(columns)})
    detector = LogDetector().fit(encoder.fit_encode(log[:n]))
    scores = detector.anomaly_score(encoder.encode(log[n:], {}))
    assert np.isfinite(scores).all()
    assert scores[5] > detector.threshold_


def test_units_make_no_difference():
    def evidence(scale, offset):
        log = records(800, 0)
        log.columns["heat"] = log.columns["heat"] * scale + offset
        return Dynamics({"all": ["flow", "heat"]}).fit(log[:600]).encode(log[600:], {})["all"]

    plain, other = (evidence(*unit)[:, checks.EVIDENCE :: len(checks.FEATURES)] for unit in ((1, 50), (1000, 1e6)))
    np.testing.assert_allclose(plain, other, atol=1e-3)


def test_a_long_log_keeps_its_one_stop():
    values = np.random.default_rng(0).normal(size=(400_000, 2))
    values[123_600:123_900] = -20
    rows = selection.blocks_to_learn(values)
    assert len(rows) <= 60_000
    assert np.isin(np.arange(123_600, 123_900), rows).all()


def test_the_detector_refuses_plain_features():
    with pytest.raises(mv.InputError, match="Dynamics"):
        LogDetector().fit(np.ones((100, 7)))

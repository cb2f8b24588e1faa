"""Several sensors that fail at once are each named, though they predict one another."""

import numpy as np
import pandas as pd

import manyview as mv


def rig(n, seed):
    rng = np.random.default_rng(seed)
    load = np.sin(np.arange(n) / 40 + seed) + rng.normal(0, 0.3, n)
    sensors = {name: 50 + 2 * load + rng.normal(0, 0.3, n) for name in ("flow", "heat", "current")}
    return pd.DataFrame({"time": pd.date_range("2024-01-01", periods=n, freq="min"), **sensors})


def test_a_reading_far_outside_its_range_is_not_excused_by_another_fault():
    new = rig(200, 1)
    new.loc[100:, "heat"] += 200
    new.loc[100:, "flow"] -= 18
    reason = mv.fit(rig(2000, 0), sensor_log=True).score(new).to_frame().reason[150]
    assert "heat is" in reason and "flow is" in reason and "current" not in reason


def test_a_pump_that_runs_at_a_quarter_of_its_flow_has_that_named(data_dir):
    train, new = (
        pd.read_csv(data_dir / f"sensors/skab/{name}.csv", sep=None, engine="python")
        for name in ("anomaly-free", "valve1_0")
    )
    named = set(mv.fit(train[:3000]).score(new[train.columns]).findings().column)
    assert {"Volume Flow RateRMS", "Accelerometer1RMS"} <= named

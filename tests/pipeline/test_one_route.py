"""One table gives the same results through `Detector`, `mv.fit`, the command line, a stream and the service."""

import numpy as np
import pandas as pd
import pytest
from command_line import run
from live_samples import serving

import manyview as mv

TRAIN, NEW = 300, 120


def tables(seed):
    """Numbers alone for seed 0, and then more and more kinds of column. The later rows have some wrong cells."""
    rng, n = np.random.default_rng(seed), TRAIN + NEW
    load = rng.normal(50, 5, n)
    numbers = {
        "order_id": 1000 + np.cumsum(rng.integers(1, 9, n)),
        "vorgang": 40_000 + np.cumsum(rng.integers(1, 9, n)),
        "load": load.round(2),
        "heat": np.where(rng.random(n) < 0.05, -999, 2 * load + rng.normal(size=n)).round(2),
        "count": rng.poisson(3, n),
    }
    others = {
        "shop": rng.choice(["north", "south", "east"], n),
        "wait": [f"{ms} ms" if ms < 1000 else f"{ms / 1000} s" for ms in rng.integers(600, 1300, n)],
        "paid": (pd.Timestamp("2031-01-01") + pd.to_timedelta(rng.integers(0, 300, n), "D")).strftime("%d/%m/%Y"),
        "code": [f"AB-{number}" for number in rng.integers(10_000, 99_999, n)],
    }
    table = pd.DataFrame(numbers | {name: others[name] for name in rng.permutation(list(others))[: 2 * seed]})
    new = table[TRAIN:].reset_index(drop=True).astype({"count": object})
    new.loc[5, "load"], new.loc[50, "count"] = 500, "see note"
    return table[:TRAIN], new


@pytest.mark.parametrize("seed", range(3))
def test_every_entry_point_agrees(tmp_path, seed):
    train, new = tables(seed)
    train.to_csv(tmp_path / "train.csv", index=False)
    new.to_csv(tmp_path / "new.csv", index=False)
    model, detector, rows = mv.fit(train), mv.Detector(random_state=0).fit(train), new.to_dict("records")
    expected = model.score(new).to_frame()
    assert expected.is_anomaly[[5, 50]].all() and expected.is_anomaly.mean() < 0.15

    run("fit", tmp_path / "train.csv", "-o", path := tmp_path / "model.mv")
    run("score", path, tmp_path / "new.csv", "-o", tmp_path / "scores.csv")
    stream = model.stream()
    with serving(path) as (client, _):
        served = client.post("/score", json=rows).json()
    for found in (
        pd.DataFrame({"anomaly_score": detector.anomaly_score(new), "is_anomaly": detector.predict(new) == -1}),
        pd.read_csv(tmp_path / "scores.csv"),
        pd.concat(stream.score(row).to_frame() for row in rows),
        pd.DataFrame(served),
    ):
        assert found.is_anomaly.astype(bool).tolist() == expected.is_anomaly.astype(bool).tolist()
        np.testing.assert_allclose(found.anomaly_score, expected.anomaly_score, rtol=1e-4)


def test_a_detector_of_a_frame_takes_its_matrix_too():
    train, _ = tables(0)
    detector = mv.Detector().fit(train)
    np.testing.assert_array_equal(detector.anomaly_score(train.to_numpy()), detector.anomaly_score(train))

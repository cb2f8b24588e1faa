"""One table gives the same flags through Detector, mv.fit, the command line, a stream and the service."""

import json

import numpy as np
import pandas as pd
import pytest
from command_line import run
from live_samples import serving

import manyview as mv

TRAINING, NEW = 300, 60


def random_table(rng):
    """Two related numbers, and some of the columns that the entry points could read differently."""
    n, load = TRAINING + NEW, rng.uniform(10, 90, TRAINING + NEW).round(2)
    optional = {
        "order_id": 5000 + np.cumsum(rng.integers(1, 9, n)),
        "dropouts": np.where(rng.random(n) < 0.05, -999, rng.normal(20, 2, n).round(1)),
        "gaps": np.where(rng.random(n) < 0.2, np.nan, rng.exponential(5, n).round(3)),
        "count": rng.poisson(2, n),
        "gear": np.where(load > 50, "high", "low"),
        "code": [f"AB-{number:05}" for number in rng.permutation(10 * n)[:n]],
        "paid": rng.random(n) < 0.7,
        "remark": [" ".join(rng.choice(["late", "box", "left", "at", "door", "sent", "back"], 6)) for _ in range(n)],
    }
    chosen = {name: cells for name, cells in optional.items() if rng.random() < 0.6}
    table = pd.DataFrame({"load": load, "flow": (2 * load + rng.normal(0, 1, n)).round(2), **chosen})
    table.loc[TRAINING : TRAINING + 4, "flow"] *= 10
    table.loc[rng.integers(TRAINING), "load"] = 1e5  # A gross fault in training.
    return table[:TRAINING], table[TRAINING:].reset_index(drop=True)


@pytest.mark.parametrize("seed", range(6))
def test_every_entry_point_gives_the_same_flags(seed, tmp_path):
    training, new = random_table(np.random.default_rng(seed))
    training.to_csv(tmp_path / "training.csv", index=False)
    new.to_csv(tmp_path / "new.csv", index=False)
    run("fit", tmp_path / "training.csv", "-o", saved := tmp_path / "m.mv")
    model, dicts = mv.fit(training), json.loads(new.to_json(orient="records"))
    stream = model.stream()
    flags = {
        "Detector": mv.Detector(random_state=0).fit(training).predict(new) == -1,
        "command line": [row["is_anomaly"] == "1" for row in run("score", saved, tmp_path / "new.csv").rows],
        "stream": [stream.score(row).columns["is_anomaly"][0] == 1 for row in dicts],
    }
    if seed < 2:  # A server takes seconds to start.
        with serving(saved) as (client, _):
            flags["service"] = [row["is_anomaly"] == 1 for row in client.post("/score", json=dicts).json()]
    expected = (model.score(new).columns["is_anomaly"] == 1).tolist()
    assert all(expected[:5])
    assert sum(expected[5:]) < NEW / 5
    assert {name: list(own) for name, own in flags.items()} == dict.fromkeys(flags, expected)


def test_a_rising_id_and_a_code_for_missing_flag_nothing_in_a_frame_of_numbers():
    rng = np.random.default_rng(0)
    level = np.where(rng.random(1500) < 0.05, -999, rng.normal(20, 2, 1500).round(1))
    table = pd.DataFrame({"order_id": 1000 + np.arange(1500), "level": level, "load": rng.normal(size=1500)})
    flagged = mv.Detector(random_state=0).fit(table[:1000]).predict(table[1000:]) == -1
    assert flagged.mean() < 0.1
    assert flagged[level[1000:] == -999].mean() < 0.2


LOADS = pd.DataFrame({"load": np.random.default_rng(0).normal(50, 5, TRAINING)})


def test_a_row_whose_only_cell_is_a_word_is_flagged():
    new = pd.DataFrame({"load": [50, "see note"]})
    assert mv.Detector().fit(LOADS).predict(new).tolist() == [1, -1]
    assert mv.fit(LOADS).score(new).columns["is_anomaly"].tolist() == [0, 1]


def test_a_condition_that_cannot_be_read_hides_no_row():
    flags = mv.fit(LOADS, only="load > 0").score(pd.DataFrame({"load": [-1, "see note"]})).columns["is_anomaly"]
    np.testing.assert_array_equal(flags, [np.nan, 1])


def test_a_detector_of_a_frame_takes_its_matrix_too():
    table = LOADS.assign(order_id=1000 + 3 * np.arange(TRAINING))
    detector = mv.Detector().fit(table)
    np.testing.assert_array_equal(detector.anomaly_score(table.to_numpy()), detector.anomaly_score(table))

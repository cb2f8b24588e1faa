"""A file of an older method is fitted again from what the user gave, whatever its fitted part holds."""

import json
import logging

import numpy as np
import pandas as pd
import pytest
from command_line import refusal, run
from safetensors import safe_open
from safetensors.numpy import save_file

import manyview as mv
from manyview.detect import METHOD_VERSION
from manyview.model.file.container import checksum


def table(n, seed, noise=0.3):
    rng = np.random.default_rng(seed)
    load = rng.uniform(10, 90, n).round(2)
    flow = (2 * load + rng.normal(0, noise, n)).round(2)
    return pd.DataFrame({"load": load, "flow": flow, "gear": np.where(load > 50, "high", "low")})


def as_of_method(path, method):
    """Make the file one of another method, whose fitted parts are of kinds that today's code does not know."""
    with safe_open(path, "numpy") as file:
        header, arrays = json.loads(file.metadata()["manyview"]), {key: file.get_tensor(key) for key in file.keys()}  # noqa: SIM118
    part = header["model"]["part"]
    _, _, given, fitted = part[2]["estimator"]["part"] if "estimator" in part[2] else part
    given["method_"] = method
    fitted.update({key: {"part": ["detect.forgotten", 1, {}]} for key in fitted})
    save_file(arrays, path, {"manyview": json.dumps(header | {"sha256": checksum(header["model"], arrays)})})
    return path


def test_a_model_keeps_its_settings_feedback_and_calibration(tmp_path):
    faults = table(12, 2).assign(flow=lambda rows: rows.flow + 9)
    for name, rows in {"train": table(400, 0), "leak": faults, "calm": table(300, 3, 0.4), "new": table(80, 1)}.items():
        rows.to_csv(tmp_path / f"{name}.csv", index=False)
    model, new = tmp_path / "m.mv", [tmp_path / "new.csv", tmp_path / "leak.csv"]
    run("fit", tmp_path / "train.csv", "--anomalies", new[1], "--false-alarm-rate", 0.1, "-o", model)
    run("calibrate", model, tmp_path / "calm.csv")
    before = run("score", model, *new)
    assert {row["resembles"] for row in before.rows[80:]} == {"leak"}

    after = run("score", as_of_method(model, METHOD_VERSION - 1), *new)
    assert after.err.count("older method") == 1
    assert after.out == before.out

    run("update", model)
    stored = run("score", model, *new)
    assert "older method" not in stored.err
    assert stored.out == before.out


@pytest.mark.parametrize(
    "as_given", [lambda rows: rows, lambda rows: [rows[[name]].to_numpy() for name in ("load", "flow")]]
)
def test_a_detector_from_python_is_fitted_again_too(tmp_path, caplog, as_given):
    normal, faults, calm, new = map(as_given, (table(300, 0), table(9, 2, 20), table(200, 3, 0.4), table(50, 1, 1)))
    detector = (
        mv.Detector(0.1, random_state=0).fit(normal, groups=np.arange(300) // 10, anomalies=faults).calibrate(calm)
    )
    mv.save(detector, path := tmp_path / "d.mv")
    with caplog.at_level(logging.WARNING):
        loaded = mv.load(as_of_method(path, METHOD_VERSION - 1))
    assert "older method" in caplog.text
    assert loaded.get_params() == detector.get_params()
    np.testing.assert_allclose(loaded.p_values(new), detector.p_values(new))


def test_a_newer_method_asks_for_an_upgrade(tmp_path):
    mv.save(mv.fit(table(60, 0)), path := tmp_path / "m.mv")
    assert "upgrade" in refusal("inspect", as_of_method(path, METHOD_VERSION + 1))

"""calibrate and update never cost a working model, or each other's work."""

import shutil

import numpy as np
import pytest
from command_line import fit_pump, pump, refusal, run, write_csv
from filelock import FileLock
from live_samples import started

import manyview as mv
from manyview.core.files import hidden_beside


@pytest.mark.parametrize("shift", [3, 20, 1000])
def test_calibrate_refuses_a_file_of_faults_unless_forced(tmp_path, shift):
    model, columns = fit_pump(tmp_path), pump(200, 1)
    data = write_csv(tmp_path / "faults.csv", columns | {"pressure": columns["pressure"] + shift})
    before, threshold = model.read_bytes(), mv.load(model).threshold
    assert "stays as it was" in refusal("calibrate", model, data) and model.read_bytes() == before
    run("calibrate", model, data, "--force")
    assert mv.load(model).threshold > threshold


def test_a_detector_refuses_them_too():
    train, more = np.random.default_rng(0).normal(size=(2, 300, 4))
    detector = mv.Detector(random_state=0).fit(train)
    before = detector.threshold_
    with pytest.raises(mv.InputError, match="stays as it was"):
        detector.calibrate(more + 10)
    assert detector.threshold_ == before < detector.calibrate(more + 10, force=True).threshold_


@pytest.mark.parametrize("command", ["update", "calibrate"])
def test_a_change_waits_for_another_and_both_take_effect(tmp_path, command):
    model, other = fit_pump(tmp_path), tmp_path / "other.mv"
    faults = write_csv(tmp_path / "faults.csv", pump(10, 1, faulty=range(10)))
    normal = write_csv(tmp_path / "normal.csv", pump(200, 2))
    run("update", model, "--anomalies", faults, "-o", other)
    lock = FileLock(hidden_beside(model, "lock"))
    lock.acquire()
    with started(command, model, *["--accept"] * (command == "update"), normal) as waiting:
        assert "Waiting for another" in waiting.stderr.readline()
        shutil.copyfile(other, model)
        lock.release()
        assert waiting.wait(120) == 0
    assert model.read_bytes() != other.read_bytes()
    assert {row["resembles"] for row in run("score", model, faults).rows} == {"leak"}

"""Format 2: what a part declares is kept, checked and upgraded, whatever happens to the code's own names."""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from safetensors import safe_open
from safetensors.numpy import save_file
from storage.verdicts import FIXTURES, assert_same, cases

import manyview as mv
from manyview.core.stored import PARTS, Added, stored
from manyview.model.file import load_state, save_state
from manyview.model.file.container import checksum


@pytest.fixture(autouse=True)
def forget_test_kinds():
    yield
    PARTS.pop("test.line", None)


@pytest.fixture
def path(tmp_path):
    @stored("test.line", weights="float[n]", names=[str], table=("int[n, 2]", None), gain=float)
    class Line:
        gain = 2.0

    line = Line()
    line.weights, line.names, line.table = np.ones(3), ["a"], np.ones((3, 2), int)
    mv.save(line, tmp_path / "m.mv")
    return tmp_path / "m.mv"


def rewritten(path, change):
    with safe_open(path, "numpy") as file:
        header, arrays = json.loads(file.metadata()["manyview"]), {key: file.get_tensor(key) for key in file.keys()}  # noqa: SIM118
    change(header["model"]["part"][2], arrays)
    save_file(arrays, path, {"manyview": json.dumps(header | {"sha256": checksum(header["model"], arrays)})})
    return path


def test_renaming_private_names_and_changing_a_constant_changes_no_saved_model(tmp_path):
    """In a copy of the package, the class LateFusion and its attribute `centre` get other names."""
    copy = shutil.copytree(Path(mv.__file__).parent, tmp_path / "manyview")
    edits = {r"\bLateFusion\b": "Pooling"}
    own_edits = {
        "late_fusion.py": {
            r"self\.centre\b": "self._middle",
            r'("detect.late-fusion",)': r'\1 attributes={"centre": "_middle"},',
        },
        "process.py": {r"^    noise = [\d.]+$": "    noise = 7.0"},
    }
    made = set()
    for file in copy.rglob("*.py"):
        text = file.read_text()
        for pattern, new in ({} if file.name == "format1.py" else edits | own_edits.get(file.name, {})).items():
            text, count = re.subn(pattern, new, text, flags=re.MULTILINE)
            made |= {pattern} if count else set()
        file.write_text(text)
    assert len(made) == 4
    program = """
import json, sys, numpy as np, manyview as mv
from manyview.detect.late_fusion import Pooling
from manyview.detect.tables.views.process import GaussianProcess
assert GaussianProcess.noise == 7
for folder in sys.argv[1:]:
    detector, arrays = mv.load(folder + "/detectors.mv")["default"], np.load(folder + "/arrays.npz")
    X = {view: arrays[view] for view in detector.view_names_}
    print(json.dumps({"anomaly_score": [*detector.anomaly_score(X)], "is_anomaly": (detector.predict(X) < 0).tolist()}))
"""
    folders = [FIXTURES / "format1_more", FIXTURES / "format2"]
    done = subprocess.run([sys.executable, "-c", program, *folders], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    for folder, line in zip(folders, done.stdout.splitlines(), strict=True):
        found, expected = json.loads(line), cases(folder)["detectors.mv"]["columns"]
        assert_same(found, {name: expected[f"default.{name}"] for name in found}, 1e-3)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda state, arrays: state.pop("gain"), "lacks 'gain'"),
        (lambda state, arrays: state.update(offset=1), "unknown key 'offset'"),
        (lambda state, arrays: state.update(gain="2"), "wrong type or shape in 'gain'"),
        (lambda state, arrays: state.update(names=[1]), "wrong type or shape in 'names'"),
        (lambda state, arrays: arrays.update({"0": np.ones(3, int)}), "wrong type or shape in 'weights'"),
        (lambda state, arrays: arrays.update({"0": np.ones((3, 1))}), "wrong type or shape in 'weights'"),
        (lambda state, arrays: arrays.update({"0": np.ones(4)}), "wrong type or shape in 'table'"),
        (lambda state, arrays: arrays.update({"1": np.ones((3, 3), int)}), "wrong type or shape in 'table'"),
    ],
)
def test_state_is_checked_on_loading(path, change, message):
    with pytest.raises(mv.InputError, match=rf"m\.mv is damaged.*test\.line .*{message}"):
        mv.load(rewritten(path, change))


def test_an_estimator_is_fitted_wholly_or_not_at_all(tmp_path):
    mv.save(mv.FishMML(3), path := tmp_path / "m.mv")
    assert vars(mv.load(path)) == vars(mv.FishMML(3))
    mv.save(fitted := mv.FishMML().fit(np.eye(4), [0, 1] * 2), path)
    with pytest.raises(mv.InputError, match="lacks 'projector_'"):
        mv.load(rewritten(path, lambda state, arrays: state.pop("projector_")))
    del fitted.schema_
    with pytest.raises(mv.InputError, match=r"cannot be saved.*lacks 'schema_'"):
        mv.save(fitted, path)


def test_an_older_part_is_upgraded_and_a_newer_one_refused(path):
    first = PARTS["test.line"]

    def upgrade(state, version):
        return {"scaled": state["weights"] * state["gain"] * version}

    @stored("test.line", version=2, upgrade=upgrade, scaled="float[n]", offset=Added(float, 0.0))
    class Later:
        offset = 5.0

    loaded = mv.load(path)
    assert (type(loaded), loaded.scaled.tolist(), loaded.offset) == (Later, [2, 2, 2], 0)
    mv.save(loaded, path)
    assert mv.load(path).scaled.tolist() == [2, 2, 2]
    PARTS["test.line"] = first
    with pytest.raises(mv.InputError, match=r"version 2 of test\.line.*upgrade"):
        mv.load(path)


def test_an_attribute_that_is_not_kept_is_named(path):
    (line := mv.load(path)).note = "checked on Monday"
    with pytest.warns(UserWarning, match=r"does not keep Line\.note"):
        mv.save(line, path)


def test_a_state_file_holds_a_plain_tree_and_is_no_model(path):
    state = path.with_name("state")
    save_state({"pump 1": {"rows": np.eye(2), "seen": [3, 0.5, None, "é"]}}, state)
    np.testing.assert_equal(load_state(state), {"pump 1": {"rows": np.eye(2), "seen": [3, 0.5, None, "é"]}})
    with pytest.raises(mv.InputError, match="not a manyview model"):
        mv.load(state)
    with pytest.raises(mv.InputError, match="not a manyview state"):
        load_state(path)

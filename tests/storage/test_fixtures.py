"""Model files that an earlier version wrote must load, and give the same results."""

import json
import re
import subprocess
import sys
from pathlib import Path

import fixture_results
import numpy as np
import pytest

import manyview


def test_kept_models_give_their_results_in_a_new_process():
    folder = Path(__file__).with_name("fixtures") / "format1"
    done = subprocess.run([sys.executable, fixture_results.__file__, folder], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    found = json.loads(done.stdout)
    for file, entry in json.loads((folder / "expected.json").read_text()).items():
        # Optical flow and nearest dictionary words round differently on other processors.
        tolerance = 0.02 if file in ("images.mv", "video.mv") else 1e-3
        for name, numbers in entry["results"].items():
            np.testing.assert_allclose(found[file][name], numbers, tolerance, tolerance, err_msg=f"{file}, {name}")


def test_a_new_process_finds_every_stored_class():
    pytest.importorskip("torch")
    sources = "\n".join(path.read_text() for path in Path(manyview.__file__).parent.rglob("*.py"))
    names = re.findall(r'^@?stored\(\s*"([\w.-]+)"', sources, re.MULTILINE)
    assert "detect.detector" in names
    script = "import sys; from manyview.model.file.registry import part_named; list(map(part_named, sys.argv[1:]))"
    subprocess.run([sys.executable, "-c", script, *names], check=True)

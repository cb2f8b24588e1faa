"""What only a real process shows: imports, signals, a full disk and a closed pipe."""

import json
import signal
import subprocess
import sys

import pytest
from command_line import PUMP_VIEWS, attempt, pump, read_csv, refusal, write_csv

from manyview.model.model import Model

posix = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals and limits")

# Stops the run after the first batch of rows has been written.
STOPPED = """
import os, sys
from manyview.cli import main
from manyview.model.model import Model

def score(self, paths, whole=Model.score):
    yield from whole(self, paths)
    os.kill(os.getpid(), int(sys.argv[1]))

Model.score = score
sys.exit(main(sys.argv[2:]))
"""


def python(*arguments, **options):
    return subprocess.run([sys.executable, *map(str, arguments)], capture_output=True, text=True, **options)


def test_help_loads_no_heavy_library():
    script = """
import json, sys
from manyview.cli import _COMMANDS, main
assert all(main([*command, "--help"]) == 0 for command in [[], *zip(_COMMANDS)])
print(json.dumps(list(sys.modules)))"""
    loaded = json.loads(python("-c", script, check=True).stdout.splitlines()[-1])
    assert not {"numpy", "sklearn", "torch", "matplotlib", "pyarrow"} & set(loaded)


def test_tables_and_logs_are_fitted_and_scored_without_scikit_learn(tmp_path):
    script = """
import sys
import numpy as np
from manyview.cli import main

rng = np.random.default_rng(0)
np.savetxt("table.csv", rng.normal(size=(200, 3)), delimiter=",", header="a,b,c")
np.savetxt("log.csv", np.c_[:200, np.sin(np.arange(200) / 9) + rng.normal(0, 0.1, 200)], delimiter=",", header="time,a")
for name in ("table", "log"):
    assert not main(["fit", f"{name}.csv", "-o", f"{name}.mv"]) and not main(["score", f"{name}.mv", f"{name}.csv"])
assert not {"sklearn", "scipy.stats", "pandas", "matplotlib"} & set(sys.modules)

import manyview as mv
assert type(mv.load("table.mv").estimator) is mv.Detector
assert mv.load("log.mv").estimator.set_params(false_alarm_rate=0.1).get_params()["false_alarm_rate"] == 0.1"""
    done = python("-c", script, cwd=tmp_path)
    assert done.returncode == 0, done.stderr


def test_the_module_is_the_command():
    done = python("-m", "manyview", "scor")
    assert done.returncode == 2
    assert done.stderr.count("\n") == 1
    assert "score" in done.stderr


def test_the_demo_needs_no_extra_and_a_missing_extra_is_one_sentence(tmp_path):
    script = """
import sys

class Absent:
    def find_spec(self, name, *_):
        if name in {"pandas", "polars", "torch", "timm", "cv2", "av", "dask"}:
            raise ModuleNotFoundError(name=name)

sys.meta_path.insert(0, Absent())
from manyview.cli import main
assert main(["demo"]) == 0
sys.exit(main(["fit", "manyview-demo/normal.csv", "--method", "dae", "-o", "deep.mv"]))"""
    done = python("-c", script, cwd=tmp_path)
    assert done.returncode == 2, done.stderr
    assert "pip install '.[deep]'" in done.stderr.splitlines()[-1]
    assert float(done.stdout.partition("AUROC")[2].partition("%")[0]) > 90
    assert done.stdout.partition("The strongest alarms")[2].count("; expected ") == 3
    assert len(read_csv(tmp_path / "manyview-demo/scores.csv")) == 197
    assert "of 197 rows are flagged" in (tmp_path / "manyview-demo/report.html").read_text()


@posix
@pytest.mark.parametrize(("name", "status"), [("SIGTERM", 143), ("SIGHUP", 129), ("SIGKILL", -9)])
def test_a_killed_run_leaves_the_earlier_output_whole(model, new, name, status):
    (output := new.with_name("scores.csv")).write_text("earlier")
    done = python("-c", STOPPED, int(getattr(signal, name)), "score", model, new, "-o", output, "--force")
    assert (done.returncode, output.read_text()) == (status, "earlier")
    assert name == "SIGKILL" or set(new.parent.iterdir()) == {new, output}


@pytest.mark.parametrize("name", ["scores.csv", "scores.parquet"])
def test_ctrl_c_leaves_the_earlier_output_and_nothing_else(model, new, monkeypatch, name):
    def score(self, paths, whole=Model.score):
        yield from whole(self, paths)
        raise KeyboardInterrupt

    monkeypatch.setattr(Model, "score", score)
    (output := new.with_name(name)).write_text("earlier")
    assert attempt("score", model, new, "-o", output, "--force").status == 130
    assert output.read_text() == "earlier"
    assert set(new.parent.iterdir()) == {new, output}


@posix
def test_a_full_disk_leaves_every_earlier_output_whole(model, tmp_path):
    outputs = [tmp_path / name for name in ("m.mv", "s.csv", "s.parquet", "r.html")]
    for output in outputs:
        output.write_text("earlier")
    data = write_csv(tmp_path / "data.csv", pump(200))
    commands = [
        ["fit", data, *PUMP_VIEWS, "-o", outputs[0]],
        ["score", model, data, "-o", outputs[1]],
        ["score", model, data, "-o", outputs[2]],
        ["score", model, data, "--report", outputs[3]],
    ]
    # A limit on the size of files makes writes fail midway, as a full disk does.
    script = """
import json, resource, sys
import manyview.report.page
from manyview.cli import main
resource.setrlimit(resource.RLIMIT_FSIZE, (4000, 4000))
print([main(command) for command in json.loads(sys.argv[1])])"""
    done = python("-B", "-c", script, json.dumps([[*command, "--force"] for command in commands], default=str))
    assert done.stdout.endswith("[1, 1, 1, 1]\n"), done.stderr
    assert "Traceback" not in done.stderr
    assert [output.read_text() for output in outputs] == ["earlier"] * 4
    assert set(tmp_path.iterdir()) == {data, *outputs}


@posix
def test_a_closed_pipe_ends_the_run_quietly(model, new):
    command = [sys.executable, "-m", "manyview", "score", model, new]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.close()
        assert (process.stderr.read(), process.wait(60)) == (b"", 141)


def test_a_missing_argument_is_one_sentence(new):
    assert "--output" in refusal("fit", new)

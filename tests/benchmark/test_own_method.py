import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
from benchmark.toys import Centre, TableCentre, clusters

import manyview as mv
from manyview.benchmark import Concatenated, OneVsRest, run, tables
from manyview.benchmark.identity import describe
from manyview.cli import main
from manyview.core.stored import PARTS
from manyview.detect.deep import METHODS, SumFusion

GUIDE = (Path(__file__).parents[2] / "docs/reference/adding-a-method.md").read_text("utf-8")
ONCE = OneVsRest(repeats=1, max_classes=1)
SMALL = {"epochs": 1, "hidden": (8,)}


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    yield
    forget()


def forget():
    """As in a new process."""
    for module in ("mine", "helpers"):
        sys.modules.pop(module, None)
    PARTS.pop("deep.MyFusion", None)
    METHODS.pop("lse", None)


def blocks(language):
    return re.findall(rf"```{language}\n(.*?)```", GUIDE, re.DOTALL)


@pytest.mark.parametrize("decorator", ['@stored("deep")', ""])
def test_the_guide_leads_from_an_empty_folder_to_a_table_and_a_model(decorator, capsys, monkeypatch):
    method, data = blocks("python")
    Path("mine.py").write_text(method.replace('@stored("deep")', decorator))
    exec(data, {})
    benchmark, fit, score = map(shlex.split, blocks("sh")[0].splitlines())
    assert main(benchmark[1:]) == 0
    printed = capsys.readouterr().out
    assert re.findall(r"^\| (\w+) +\| \**\d\d\.\d\d ±", printed, re.MULTILINE) == ["MyFusion", "sum", "max"]
    assert "Scaling of the views: minmax for all." in printed
    assert main(fit[1:]) == 0
    assert score[0] in capsys.readouterr().err

    forget()
    assert main(score[2:]) == 2
    assert "MANYVIEW_METHODS=MODULE:MyFusion" in capsys.readouterr().err
    assert "mine" not in sys.modules
    monkeypatch.setenv(*score[0].split("="))
    assert main(score[2:]) == 0
    scores = pd.read_csv("scores.csv")["anomaly_score"]
    assert scores[59:].median() > scores[:59].quantile(0.9)
    assert mv.load("mine.mv").estimator.method.sharpness == 8


@pytest.mark.parametrize(
    ("method", "message"), [("mine:Absent", "no attribute"), ("absent:X", "No module"), ("mine:Plain", "subclass")]
)
def test_fit_names_what_is_wrong_with_a_class(method, message):
    Path("mine.py").write_text("class Plain: pass")
    with pytest.raises(mv.InputError, match=message):
        mv.fit("unread.csv", method=method)


def test_a_method_that_is_registered_by_name_is_fitted_again_after_an_edit(monkeypatch):
    monkeypatch.setattr("manyview.benchmark.outputs.write_results", lambda *_: None)
    source = (
        "from manyview.detect.deep import METHODS, SumFusion\n"
        "class Mine(SumFusion):\n"
        "    def view_errors(self, *given): return {} * super().view_errors(*given)\n"
        "METHODS['lse'] = Mine\n"
    )
    rows = []
    for sign in (1, 1, -1):
        exec(source.format(sign), {"__name__": "notebook"})
        rows += run(clusters(gap=6), "lse", ONCE, settings=SMALL, output="out").rows
    assert rows[0] == rows[1]
    assert rows[2]["auroc"] == pytest.approx(1 - rows[0]["auroc"])


CODE = """
import functools
import helpers
from sklearn.svm import SVC
SIZE, TABLE, INNER = 10, {"k": 11}, SVC(C=12)
@functools.cache
def helper(x=13): return [x + 14 for _ in {"a", "b"}]
def unused(): return 99
class Base:
    level = 15
    @staticmethod
    def part(): return 16
    @property
    def size(self): return 17
    @functools.cached_property
    def kept(self): return 18
class Mine(Base):
    def fit(self, X): return helper() + SIZE + TABLE["k"] + INNER.C + helpers.far() + 20
"""


def described(edit=""):
    forget()
    for name, code in [("mine", CODE), ("helpers", "def far(): return 19")]:
        Path(f"{name}.py").write_text(code.replace(edit, "77") if edit else code)
    return describe(__import__("mine").Mine())


@pytest.mark.parametrize("edit", [*range(10, 21), 99])
def test_an_edit_is_noticed_in_all_that_a_method_reaches(edit, monkeypatch):
    monkeypatch.syspath_prepend(Path.cwd())
    assert (described(str(edit)) == described()) == (edit == 99)


def test_another_process_describes_a_method_alike(monkeypatch):
    monkeypatch.syspath_prepend(Path.cwd())
    here, code = described(), "import mine; from manyview.benchmark.identity import *; print(describe(mine.Mine()))"
    printed = subprocess.check_output([sys.executable, "-c", code], env=os.environ | {"PYTHONHASHSEED": "1"}, text=True)
    assert printed.strip() == here


def test_every_way_to_give_a_method_gets_the_same_preparation():
    methods = {
        "name": "sum",
        "path": "manyview.detect.deep:SumFusion",
        "class": SumFusion,
        "object": SumFusion(),
        "detector": mv.DeepDetector("sum", calibration=None),
        "views": Centre(power=2, random_state=0),
        "table": TableCentre(),
    }
    for settings, scaling in [({}, "minmax"), ({"scaling": "standard"}, "standard")]:
        results = run(clusters(), methods, ONCE, settings=SMALL | settings)
        assert len({row["auroc"] for row in results.rows[:5]}) == 1
        assert results.rows[5]["auroc"] == pytest.approx(results.rows[6]["auroc"], abs=0.05)
        assert f"Scaling of the views: {scaling} for all." in next(tables(results)).caption


def test_a_method_keeps_the_scaling_that_it_was_told():
    methods = [
        "sum",
        "max",
        "a=sum(scaling=auto)",
        "b=sum@unit",
        Concatenated(TableCentre(), "unit"),
        "auto",
        "c=auto@auto",
    ]
    caption = next(tables(run(clusters(), methods, ONCE, settings={"epochs": 1}))).caption
    assert "Scaling of the views: minmax, but auto for a, c and unit for b, TableCentre." in caption

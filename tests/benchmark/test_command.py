import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from benchmark.toys import clusters

import manyview as mv
from manyview.benchmark import GivenSplit
from manyview.benchmark.datasets import load_datasets
from manyview.cli import main


@pytest.fixture(autouse=True)
def toy_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    mv.write(clusters(gap=4), "toy.npz")


def benchmark(arguments):
    return main(["benchmark", *arguments.split()])


def test_a_users_method_beside_the_published_figures(tmp_path, capsys):
    (tmp_path / "first_column.py").write_text(
        "class First:\n    def fit(self, X): pass\n    def anomaly_score(self, X): return -X['signal'][:, 1]\n"
    )
    arguments = "toy.npz -m dae -m first_column:First --set epochs=1 --max-classes 1 --repeats 2 --entry wiki"
    assert benchmark(f"{arguments} --analysis late-fusion --analysis single-view --format csv -o out") == 0
    printed = capsys.readouterr().out
    assert all(text in printed for text in ["85.87 ± 0.56", "LF-MAX", "90.49 ± 0.84", "100.00 ± 0.00"])
    assert "Unlike the paper, this run has max_classes=1." in printed
    written = {path.name for path in (tmp_path / "out").iterdir()}
    assert written == {"journal.jsonl", "results.csv", "tables.md", "tables.tex", "comparison.png", "single-view.png"}
    rows = pd.read_csv("out/results.csv")
    assert {"seed", "versions", "settings", "auroc", "aupr", "tnr95"} <= set(rows)
    assert "TNR at 95% TPR" in (tmp_path / "out/tables.md").read_text("utf-8")


def test_classification_with_its_plots(tmp_path, capsys):
    arguments = "toy.npz --protocol classify -m knn --repeats 1 --ignore noise --metric pair_f1"
    assert benchmark(f"{arguments} --analysis t-sne --analysis convergence -o out") == 0
    assert "F1 over pairs" in capsys.readouterr().out
    assert all((tmp_path / "out" / name).stat().st_size > 5000 for name in ("t-sne.png", "convergence.png"))


def test_a_labelled_table_with_a_normal_class(capsys):
    data = clusters(gap=8)
    frame = pd.DataFrame(np.asarray(data.views)).add_prefix("x").assign(state=np.where(data.labels < 3, "ok", "fault"))
    frame.to_csv("pump.csv", index=False)
    assert benchmark("pump.csv --label state --normal ok --repeats 1") == 0
    assert "| auto   | 100.00 |" in capsys.readouterr().out


def test_a_log_is_split_in_unbroken_stretches():
    times = pd.date_range("2024-01-01", periods=400, freq="s")
    log = pd.DataFrame({"time": times, "x": np.sin(np.arange(400)), "state": ["ok"] * 360 + ["fault"] * 40})
    log.to_csv("log.csv", index=False)
    (case,) = GivenSplit("ok", repeats=1).cases(load_datasets("log.csv", label="state")["log"])
    assert set(np.bincount(case.train // 10)) == {0, 10}


def test_the_catalogue_is_listed(capsys):
    assert benchmark("--catalogue") == 0
    assert "not run" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("", "at least one data set"),
        ("absent.mat", "no file"),
        ("toy.npz --protocol classify --normal 1", "--normal is for the split protocol"),
        ("toy.npz --metric accuracy", "Unknown metric"),
        ("toy.npz --entry msrc", "classify protocol"),
        ("toy.npz -o toy.npz", "is also an input"),
        ("toy.npz -m sklearn.neighbors:LocalOutlierFactor --repeats 1", "No fit succeeded"),
    ],
)
def test_a_mistake_exits_2(arguments, message, capsys):
    assert benchmark(arguments) == 2
    assert message in capsys.readouterr().err


def test_the_command_imports_nothing_heavy():
    code = "import sys, manyview.cli.benchmark; sys.exit('numpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0

import subprocess
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from benchmark.toys import TESTS, Centre, Faulty, TableCentre, clusters, figures
from sklearn.decomposition import PCA
from sklearn.ensemble import IsolationForest
from sklearn.metrics import roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.svm import OneClassSVM

import manyview as mv
from manyview.benchmark import Classification, Concatenated, Mismatch, OneVsRest, run

ONCE, THRICE = OneVsRest(repeats=1), OneVsRest(repeats=3)
SMALL = {"epochs": 3, "hidden": (8,), "latent": 2}


def means(results, metric=None):
    return {(cell.method, cell.variant): cell.mean for cell in results.summary(metric)}


def fits(tally):
    return len(tally.read_text().split())


def test_a_row_is_what_a_plain_loop_gives():
    data = clusters()
    results = run(data, Centre(), THRICE)
    for row, case in zip(results.rows, THRICE.cases(data), strict=True):
        scores = Centre(random_state=case.repeat).fit(data.views[case.train]).anomaly_score(data.views[case.test])
        assert row["auroc"] == pytest.approx(roc_auc_score(case.truth, scores))
        assert row["seed"] == case.repeat
        assert f"manyview {mv.__version__}" in row["versions"]
    (cell,) = results.summary()
    by_repeat = np.reshape([row["auroc"] for row in results.rows], (3, 3)).mean(1)
    assert (cell.mean, cell.deviation) == pytest.approx((by_repeat.mean(), by_repeat.std()))


def test_every_kind_of_detector_gets_the_right_sign():
    methods = [
        "auto",
        TableCentre(),
        IsolationForest(n_estimators=10),
        make_pipeline(PCA(8), OneClassSVM()),
        "lof=sklearn.neighbors:LocalOutlierFactor(n_neighbors=5, novelty=True, metric=cosine)@none",
    ]
    results = run(clusters(gap=6), methods, ONCE)
    assert [method for method, _ in means(results)] == ["auto", "TableCentre", "IsolationForest", "Pipeline", "lof"]
    assert min(means(results).values()) > 0.75


def test_pyod_gets_the_right_sign_and_its_own_threshold():
    knn = pytest.importorskip("pyod.models.knn")
    methods = {"alone": knn.KNN(contamination=0.5), "piped": make_pipeline(PCA(), knn.KNN(contamination=0.01))}
    results = run(clusters(gap=6), methods, ONCE)
    assert min(means(results).values()) > 0.95
    assert means(results, "false_alarms")["alone", ""] > 0.3 > means(results, "false_alarms")["piped", ""]


def test_classifiers_and_bare_metric_learners_run_on_each_view():
    methods = ["knn", "fish", mv.FishMML(), Concatenated(PCA(2)), "sklearn.svm:SVC(C=10)"]
    results = run(clusters(gap=4), methods, Classification(repeats=1), analyses=["single-view"])
    assert not results.failures
    assert all(mean > 0.9 for (_, variant), mean in means(results).items() if variant in ("", "view=signal"))
    assert [cell.variant for cell in results.best_views()] == ["view=signal"] * 5


def test_a_single_view_leaves_out_the_rows_that_lack_it():
    data = clusters(gap=6)
    data.views["signal"][::4] = np.nan
    results = run(data, "auto", ONCE, settings={"false_alarm_rate": 0.2}, analyses=["single-view"])
    assert means(results)["auto", "view=signal"] > 0.99


def test_a_swap_is_invisible_in_one_view():
    data = clusters((300, 300), gap=3)
    data = replace(data, views=data.views.select(["signal", "echo"]))
    found = means(run(data, "sklearn.mixture:GaussianMixture", Mismatch(repeats=1), analyses=["single-view"]))
    assert found["GaussianMixture", ""] > 0.99
    assert abs(found["GaussianMixture", "view=signal"] - 0.5) < 0.15


def test_stacked_fits_and_free_variants_equal_separate_fits():
    data, protocol = clusters(), OneVsRest(repeats=2, max_classes=2)
    results = run(data, "dae", protocol, settings=SMALL, analyses=["late-fusion", "single-view"])
    found = {(row["normal"], row["repeat"], row["variant"]): row["auroc"] for row in results.rows}
    for case in protocol.cases(data):
        for variant, rule in [("", "mean"), ("late_fusion=min", "min"), ("late_fusion=max", "max")]:
            detector = mv.DeepDetector(
                late_fusion=rule, scaling="minmax", calibration=None, random_state=case.seed, **SMALL
            ).fit(data.views[case.train])
            expected = roc_auc_score(case.truth, detector.anomaly_score(data.views[case.test]))
            assert found[case.normal, case.repeat, variant] == pytest.approx(expected, abs=0.002)
        echo = detector.view_errors(data.views[case.test])[:, 1]
        assert found[case.normal, case.repeat, "view=echo"] == pytest.approx(roc_auc_score(case.truth, echo), abs=0.002)


def test_sensitivity_takes_the_papers_values_and_any_other_sweep(tmp_path):
    protocol, sweeps = OneVsRest(repeats=1, max_classes=1), {"Centre": {"power": [1, 2]}}
    results = run(
        clusters(), ["tf", Centre()], protocol, settings=SMALL, analyses=["sensitivity"], sweeps=sweeps, output=tmp_path
    )
    found = means(results)
    assert [variant for method, variant in found if method == "tf"] == ["", *(f"rank={r}" for r in (4, 8, 16, 32, 64))]
    assert "rank=64" in next(row["settings"] for row in results.rows if row["variant"] == "rank=64")
    assert found["Centre", "power=2"] == found["Centre", ""] != found["Centre", "power=1"]
    assert (tmp_path / "sensitivity.png").stat().st_size > 5000


@pytest.mark.parametrize(
    ("ending", "status", "reason"),
    [("error", "failed", "ZeroDivisionError: no luck"), ("nan", "failed", "finite"), ("hang", "timed out", "0.5 s")],
)
def test_a_failed_fit_is_recorded_and_the_run_goes_on(ending, status, reason):
    results = run(clusters(), [Faulty(ending=ending), Centre()], OneVsRest(repeats=3, max_classes=1), time_cap=0.5)
    (failure,) = results.failures
    assert (failure["method"], failure["repeat"], failure["status"]) == ("Faulty", 1, status)
    assert reason in failure["error"]
    faulty, sound = results.summary()
    assert (faulty.failed, faulty.values.tolist()) == (1, sound.values[[0, 2]].tolist())


def test_processes_give_the_same_rows_and_a_fit_that_kills_its_process_is_recorded():
    protocol = OneVsRest(repeats=3, max_classes=1)
    results = run(clusters(), [Centre(), Faulty(ending="kill")], protocol, n_jobs=2)
    assert figures(results)[:3] == figures(run(clusters(), Centre(), protocol))
    assert [row["status"] for row in results.rows[3:]] == ["ok", "failed", "ok"]


def test_a_killed_run_resumes_without_redoing_work(tmp_path):
    mv.write(clusters(), data := tmp_path / "toy.npz")
    tally, trap = tmp_path / "tally", tmp_path / "trap"
    trap.touch()
    method = f"benchmark.toys:Centre(tally={str(tally)!r}, trap={str(trap)!r})"
    command = [
        sys.executable,
        "-m",
        "manyview",
        "benchmark",
        data,
        "-m",
        method,
        "--repeats",
        "3",
        "-o",
        tmp_path / "o",
    ]
    assert subprocess.run(command, cwd=TESTS).returncode == -9
    assert fits(tally) == 3
    with (tmp_path / "o/journal.jsonl").open("a") as journal:
        journal.write('\n{"cut sho')
    resumed = run(data, method, THRICE, output=tmp_path / "o")
    assert fits(tally) == 9
    assert figures(resumed) == figures(run(data, method, THRICE))
    assert pd.read_parquet(tmp_path / "o/results.parquet")["auroc"].tolist() == [row["auroc"] for row in resumed.rows]


def test_only_what_changed_is_fitted_again(tmp_path, monkeypatch):
    monkeypatch.setattr("manyview.benchmark.outputs.write_results", lambda *_: None)
    tally = tmp_path / "tally"

    def new_fits(data, method, protocol, **options):
        tally.write_text("")
        run(data, method, protocol, output=tmp_path / "out", **options)
        return fits(tally)

    method = Centre(str(tally))
    assert new_fits(clusters(), method, ONCE) == 3
    assert new_fits(clusters(), method, ONCE) == 0
    assert new_fits(clusters(), method, THRICE) == 6
    assert new_fits(clusters(), Centre(str(tally), power=1), ONCE) == 3
    assert new_fits(clusters(gap=2), method, ONCE) == 3
    faulty = Faulty(str(tally), ending="error")
    assert [new_fits(clusters(), faulty, THRICE, retry=retry) for retry in (False, False, True)] == [9, 0, 3]


def test_editing_ones_own_method_voids_its_results(tmp_path, monkeypatch):
    monkeypatch.setattr("manyview.benchmark.outputs.write_results", lambda *_: None)
    monkeypatch.syspath_prepend(tmp_path)
    source = (
        "from benchmark.toys import Centre\nclass Mine(Centre):\n    def anomaly_score(self, X):\n        return {}"
    )
    found = []
    for score in ["super().anomaly_score(X)", "-super().anomaly_score(X)"]:
        (tmp_path / "my_method.py").write_text(source.format(score))
        found.append(run(clusters(), "my_method:Mine", ONCE, output=tmp_path / "out").summary()[0].mean)
        del sys.modules["my_method"]
    assert found[0] == pytest.approx(1 - found[1])


def test_other_files_in_the_output_folder_are_safe(tmp_path):
    (tmp_path / "results.csv").write_text("mine")
    with pytest.raises(mv.InputError, match="not from a benchmark"):
        run(clusters(), Centre(), ONCE, output=tmp_path, results_format="csv")
    assert (tmp_path / "results.csv").read_text() == "mine"


@pytest.mark.parametrize(
    ("methods", "options", "message"),
    [
        ("tf(rank=open('x'))", {}, "plain values"),
        ("tf(rnak=4)", {}, "did you mean 'rank'"),
        ("nowhere:Nothing", {}, "Cannot build"),
        ("auto@huge", {}, "Unknown scaling"),
        ("auto", {"test": "paired"}, "Unknown test"),
        ([Centre(), Centre(power=1)], {}, "Two methods are called 'Centre'"),
        (["a=dae", "a=tf"], {}, "Two methods are called 'a'"),
        ([3], {}, "fit method"),
        ("auto", {"settings": {"epochs": 3}}, "None of the methods"),
        ("auto", {"analyses": ["late-fusion"]}, "add `method=dae`"),
        ("auto", {"analyses": ["t-sne"]}, "Unknown analysis"),
        ("auto", {"entries": {"data": "bgdp"}}, "did you mean 'bdgp'"),
        ("auto", {"time_cap": 0}, "positive"),
    ],
)
def test_mistakes_are_named_before_any_fit(methods, options, message):
    with pytest.raises(mv.InputError, match=message):
        run(clusters(), methods, ONCE, **options)

"""A real Dask scheduler and two worker processes, on loopback."""

import os
import shutil

import numpy as np
import pandas as pd
import pytest
from benchmark.toys import TESTS, Centre, Faulty, clusters, figures
from machines import fan
from PIL import Image

import manyview as mv
from manyview.benchmark import OneVsRest, run
from manyview.cli import main
from manyview.detect.logs import check

distributed = pytest.importorskip("distributed")
pytestmark = pytest.mark.xdist_group("cluster")


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    """Each worker has a nanny, which replaces it when it is killed."""
    with distributed.LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        host="127.0.0.1",
        scheduler_port=0,
        dashboard_address=None,
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
        local_directory=tmp_path_factory.mktemp("dask"),
        env={"PYTHONPATH": str(TESTS)},
    ) as cluster:
        yield cluster


@pytest.fixture
def address(cluster):
    cluster.wait_for_workers(2)
    return cluster.scheduler_address


class Counted(mv.Dataset):
    """Counts the times that this process pickles it."""

    sent = 0

    def __reduce__(self):
        Counted.sent += 1
        return mv.Dataset.__new__, (mv.Dataset,), vars(self)


def test_the_cluster_gives_the_local_results_and_gets_the_data_once(address):
    data, methods = clusters(), [Centre(), "auto"]
    protocol = OneVsRest(repeats=2)
    remote = run(Counted(**vars(data)), methods, protocol, scheduler=address)
    assert Counted.sent == 1
    assert figures(remote) == figures(run(data, methods, protocol))


def test_the_time_cap_holds_on_a_worker(address):
    results = run(clusters(), Faulty(ending="hang"), OneVsRest(repeats=2, max_classes=1), scheduler=address, time_cap=1)
    assert results.rows[1]["status"] == "timed out"


def test_a_folder_of_parquet_files_scores_as_it_does_locally(address, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    for name in ["train", *(f"days/{i}" for i in range(7))]:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        pd.DataFrame(rng.normal(size=(60, 3)), columns=["a", "b", "c"]).to_parquet(f"{name}.parquet")
    assert main(["fit", "train.parquet", "-o", "m.mv"]) == 0
    assert main(["score", "m.mv", "days", "-o", "local.csv", "--findings", "local-findings.csv"]) == 0
    assert (
        main(["score", "m.mv", "days", "-o", "remote.csv", "--findings", "findings.csv", "--scheduler", address]) == 0
    )
    assert len(findings := (tmp_path / "findings.csv").read_text().splitlines()) > 1
    assert findings == (tmp_path / "local-findings.csv").read_text().splitlines()
    assert len(pd.read_csv("remote.csv")) == 7 * 60
    pd.testing.assert_frame_equal(pd.read_csv("remote.csv"), pd.read_csv("local.csv"))


@pytest.fixture
def images(tmp_path):
    rng = np.random.default_rng(0)
    for i in range(10):
        (folder := tmp_path / "images" / "ab"[i % 2]).mkdir(parents=True, exist_ok=True)
        Image.fromarray(rng.integers(256, size=(24, 24, 3), dtype="u1")).save(folder / f"{i}.png")
    (folder / "broken.png").write_bytes(b"not an image")
    return tmp_path / "images"


def test_images_are_extracted_as_they_are_locally(address, images, monkeypatch, capsys):
    monkeypatch.setattr("manyview.cluster.jobs._IMAGES_A_JOB", 4)
    monkeypatch.chdir(images.parent)
    assert main(["extract", "images", "-o", "remote.npz", "--scheduler", address]) == 0
    assert "broken.png" in capsys.readouterr().err
    assert main(["extract", "images", "-o", "local.npz"]) == 0
    remote, local = mv.read("remote.npz"), mv.read("local.npz")
    assert remote.ids.tolist() == local.ids.tolist()
    np.testing.assert_allclose(np.asarray(remote.views), np.asarray(local.views), atol=1e-5)
    assert not run("remote.npz", "auto(calibration=None)", OneVsRest(repeats=1)).failures


def test_a_worker_that_cannot_see_the_images_says_so(address, images, monkeypatch, capsys):
    monkeypatch.setattr("manyview.extract.images.Descriptors.fit", lambda *_: shutil.rmtree(images))
    assert main(["extract", str(images), "-o", str(images.parent / "x.npz"), "--scheduler", address]) == 2
    assert "A worker cannot see" in capsys.readouterr().err


def test_killing_a_worker_midway_changes_nothing(address, tmp_path):
    tally, trap = tmp_path / "tally", tmp_path / "trap"
    trap.touch()
    method, protocol = Centre(str(tally), str(trap)), OneVsRest(repeats=4)
    remote = run(clusters(), method, protocol, scheduler=address)
    assert not trap.exists()
    assert str(os.getpid()) not in tally.read_text().split()
    assert figures(remote) == figures(run(clusters(), method, protocol))


def test_a_fit_that_kills_every_worker_is_recorded(cluster, address, monkeypatch):
    monkeypatch.setattr(cluster.scheduler, "allowed_failures", 0)
    results = run(clusters(), Faulty(ending="kill"), OneVsRest(repeats=3, max_classes=1), scheduler=address)
    assert [row["status"] for row in results.rows] == ["ok", "failed", "ok"]


def test_a_method_that_the_workers_lack_is_one_sentence(address, tmp_path, monkeypatch):
    (tmp_path / "only_here.py").write_text("from benchmark.toys import Centre\nclass Mine(Centre): pass")
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(mv.InputError, match="modules of your own methods"):
        run(clusters(), "only_here:Mine", OneVsRest(repeats=1), scheduler=address)


def test_a_wrong_address_is_one_sentence():
    with pytest.raises(mv.InputError, match="No Dask scheduler answers"):
        run(clusters(), Centre(), scheduler="nonsense://127.0.0.1:0")


def test_the_groups_of_a_log_are_fitted_on_the_cluster(cluster, tmp_path, monkeypatch):
    fan(n=900).assign(unit=np.arange(900) % 3).to_csv(log := tmp_path / "log.csv", index=False)
    fit = ["fit", str(log), "--group", "unit", "-o"]
    assert main([*fit, str(tmp_path / "here.mv")]) == 0
    monkeypatch.setattr(check, "_FEWEST_IN_PARALLEL", 2)
    tasks = cluster.scheduler.n_tasks
    assert main([*fit, str(tmp_path / "there.mv"), "--scheduler", cluster.scheduler_address]) == 0
    here, there = (mv.load(tmp_path / name).score(log).columns["anomaly_score"] for name in ("here.mv", "there.mv"))
    assert cluster.scheduler.n_tasks > tasks
    np.testing.assert_allclose(here, there, atol=1e-6)

"""--state and --follow on a folder of pictures or sounds."""

import shutil
import time

import numpy as np
import pytest
import soundfile
from command_line import attempt, read_csv, refusal, run
from image_samples import stained, stripes, write_images
from live_samples import started, wait_until

from manyview.io.live import drop_folder, growing_file

pytestmark = pytest.mark.usefixtures("no_waiting")


@pytest.fixture(scope="module")
def line(tmp_path_factory):
    """Training pictures of two cameras, a model of both, and a model of one."""
    folder = tmp_path_factory.mktemp("line")
    for camera in ("top", "side"):
        write_images(folder / "train" / camera, stripes(40, across=camera == "top"))
    run("fit", folder / "train", "--cameras", "-o", folder / "cameras.mv")
    run("fit", folder / "train" / "side", "-o", folder / "one.mv")
    return folder


def ids_scored(model, folder, *options):
    return [row["id"] for row in run("score", model, folder, "--state", folder.with_name("state"), *options).rows]


def test_a_dropped_defect_gets_its_marked_picture(line, tmp_path):
    write_images(tmp_path / "drop", stained(stripes(1, seed=2)))
    assert ids_scored(line / "one.mv", tmp_path / "drop", "--annotate", tmp_path / "marked") == ["000.png"]
    assert {path.name for path in (tmp_path / "marked").iterdir()} == {"000.png.marked.jpg", "000.png.heat.jpg"}


def test_each_picture_is_scored_once_and_only_when_it_is_whole(line, tmp_path, monkeypatch):
    model, drop = line / "one.mv", tmp_path / "drop"
    drop.mkdir()
    assert ids_scored(model, drop) == []
    first, second = write_images(drop, [stripes(1, seed=1)[0], stained(stripes(1, seed=2))[0]])
    whole = second.read_bytes()
    second.write_bytes(whole[:500])
    assert ids_scored(model, drop) == ["000.png"]
    second.write_bytes(whole)
    first.touch()
    (result,) = run("score", model, drop, "--state", tmp_path / "state").rows
    assert (result["id"], result["is_anomaly"]) == ("001.png", "1") and ids_scored(model, drop) == []
    shutil.copy(first, drop / "same picture.png")
    first.write_bytes(whole)
    (drop / "damaged.png").write_bytes(whole[:500])
    assert ids_scored(model, drop) == ["000.png", "same picture.png"]
    monkeypatch.setattr(drop_folder, "PATIENCE_SECONDS", 0)
    assert ids_scored(model, drop) == ["damaged.png"] and ids_scored(model, drop) == []
    assert "folders of them" in refusal("score", model, model, "--state", tmp_path / "state")


def test_a_file_that_has_just_changed_is_not_ready(tmp_path, monkeypatch):
    write_images(tmp_path, stripes(1))
    folder = drop_folder.DropFolder([tmp_path], lambda _: True, [], 0, "{}")
    monkeypatch.setattr(growing_file, "SETTLE_SECONDS", 1000)
    assert folder.ready() == [] and len(folder.waiting) == 1
    monkeypatch.setattr(time, "time", lambda now=time.time: now() + 1001)
    assert [sample.id for sample in folder.ready()] == ["000.png"]


def test_a_part_waits_for_its_other_photographs_and_then_is_scored_with_what_came(line, tmp_path):
    model, drop = line / "cameras.mv", tmp_path / "drop"
    write_images(drop / "side", stripes(2, seed=1))
    assert ids_scored(model, drop, "--wait", 1000) == []
    write_images(drop / "top", stripes(1, seed=1, across=True))
    plain = run("score", model, drop).rows
    for wait, expected in zip((1000, 0), plain, strict=True):
        (result,) = run("score", model, drop, "--state", tmp_path / "state", "--wait", wait).rows
        assert result["id"] == expected["id"]
        assert float(result["anomaly_score"]) == pytest.approx(float(expected["anomaly_score"]), rel=1e-3, abs=1e-3)
    write_images(drop, stripes(1))
    ran = attempt("score", model, drop, "--state", tmp_path / "state")
    assert ran.status == 2 and "not in a camera's folder" in ran.err and ids_scored(model, drop) == []


def test_following_a_folder_goes_on_after_a_kill(line, tmp_path):
    drop, scores = tmp_path / "drop", tmp_path / "scores.csv"
    pictures = write_images(tmp_path / "made", stripes(4, seed=3))
    for count in (2, 4):
        with started("score", line / "one.mv", drop, "--follow", "--state", tmp_path / "state", "-o", scores):
            drop.mkdir(exist_ok=True)
            for picture in pictures[count - 2 : count]:
                shutil.copy(picture, drop)
            wait_until(lambda count=count: scores.exists() and len(read_csv(scores)) >= count)
    assert [row["id"] for row in read_csv(scores)] == [picture.name for picture in pictures]


def test_a_recording_is_scored_once_when_it_is_as_long_as_its_header_says(tmp_path):
    rng, drop = np.random.default_rng(0), tmp_path / "drop"
    for folder, count in (("train", 30), ("drop", 2)):
        (tmp_path / folder).mkdir()
        for number in range(count):
            soundfile.write(tmp_path / folder / f"{number}.wav", 0.1 * rng.normal(size=4000), 8000)
    run("fit", tmp_path / "train", "-o", model := tmp_path / "m.mv")
    plain, whole = run("score", model, drop).rows, (drop / "1.wav").read_bytes()
    for content, expected in zip((whole[:5000], whole), plain, strict=True):
        (drop / "1.wav").write_bytes(content)
        (result,) = run("score", model, drop, "--state", tmp_path / "state").rows
        assert (result["id"], result["end"]) == (expected["id"], expected["end"])
        assert float(result["anomaly_score"]) == pytest.approx(float(expected["anomaly_score"]), rel=1e-3, abs=1e-3)

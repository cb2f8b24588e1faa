"""The commands on images and on video."""

import av
import numpy as np
import pytest
from command_line import read_csv, refusal, run
from PIL import Image
from video.scenes import scene, write_video

import manyview as mv
from manyview.io.results.kinds import ANNOTATED_VIDEO


def write_tiles(folder, count, seed, scratched=False):
    folder.mkdir(parents=True)
    for i, noise in enumerate(np.random.default_rng(seed).integers(30, size=(count, 24, 24, 3))):
        pixels = (noise + 5 * np.arange(24)[:, None]).astype("u1")
        pixels[:, 8:16:2] = 255 if scratched else pixels[:, 8:16:2]
        Image.fromarray(pixels).save(folder / f"tile{i}.png")


def test_images_are_fitted_scored_shown_and_extracted(tmp_path):
    data, model, page = tmp_path / "tiles", tmp_path / "m.mv", tmp_path / "r.html"
    write_tiles(data / "train/good", 30, 0)
    write_tiles(data / "test/good", 3, 1)
    write_tiles(data / "test/scratch", 2, 2, scratched=True)
    run("fit", data, "-o", model)
    found = run("evaluate", model, data, "--json").json
    assert (found["rows"], found["training_rows"], found["auroc"]) == (5, 0, 1)
    rows = run("score", model, data / "test", "--report", page).rows
    assert [row["is_anomaly"] for row in rows if row["id"].startswith("scratch/")] == ["1", "1"]
    assert "of 5 images are flagged" in page.read_text()
    assert page.read_text().count("data:image/jpeg") == 2 * sum(row["is_anomaly"] == "1" for row in rows)
    assert "inside the input folder" in refusal("score", model, data, "-o", data / "test/s.csv")
    assert "does not apply to images" in refusal("evaluate", model, data, "--label", "state")
    assert ".npz or .mat" in refusal("extract", data, "-o", tmp_path / "views.csv")
    run("extract", data / "test", "-o", tmp_path / "views.npz")
    assert mv.read(tmp_path / "views.npz").ids.tolist() == [row["id"] for row in rows]


def test_video_gives_frames_events_stills_and_an_annotated_copy(tmp_path):
    model, events, page, copy = (tmp_path / name for name in ("m.mv", "e.csv", "r.html", "a.mp4"))
    run("fit", write_video(tmp_path / "calm.mp4", scene(200)), "-o", model)
    video = write_video(tmp_path / "new.mp4", scene(60, 1, running=range(30, 45)))
    rows = run("score", model, video, "--events", events, "--report", page, "--annotate", copy).rows
    assert [int(row["frame"]) for row in rows] == list(range(60))
    event = max(read_csv(events), key=lambda row: float(row["peak_score"]))
    assert float(event["start"]) <= 3.5 <= float(event["end"])
    assert "data:image/jpeg" in page.read_text()
    with av.open(copy) as container:
        assert sum(1 for _ in container.decode(video=0)) == 60
    assert "also an input" in refusal("score", model, video, "--annotate", video)
    assert ANNOTATED_VIDEO.describes(copy) and not ANNOTATED_VIDEO.describes(video)

    assert "trained on most" in refusal("calibrate", model, tmp_path / "calm.mp4")
    run("calibrate", model, other := write_video(tmp_path / "other.mp4", scene(100, 2)), "--false-alarm-rate", 0.3)
    assert np.mean([row["is_anomaly"] == "1" for row in run("score", model, other).rows]) == pytest.approx(0.3, abs=0.1)

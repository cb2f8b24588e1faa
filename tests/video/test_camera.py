"""Faults of the camera itself."""

import cv2
import numpy as np
import pytest
from command_line import run
from video.scenes import HEIGHT, WIDTH, scene, table, write_video

import manyview as mv
from manyview.extract.video.camera import Camera, glance

FAULTS = {
    "black": lambda frame, first: np.zeros_like(frame),
    "covered": lambda frame, first: cv2.blur(first, (61, 61)),
    "moved": lambda frame, first: np.roll(frame, (3, 6), (0, 1)),
    "frozen": lambda frame, first: first,
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_failed_camera_is_an_event_that_names_the_fault(camera, tmp_path, fault):
    frames = list(scene(70, seed=7))
    frames[20:50] = [FAULTS[fault](frame, frames[20]) for frame in frames[20:50]]
    rows = table(camera, path := write_video(tmp_path / "a.mp4", frames))
    assert rows["is_anomaly"][24:47].all()
    assert set(rows["top_view"][24:47]) == {"camera"}
    assert all(fault in reason for reason in rows["reason"][24:47])
    assert "camera" not in [*rows["top_view"][:18], *rows["top_view"][54:]]
    events = camera.score(path).events()
    assert events["top_view"][events["peak_score"].argmax()] == "camera"


@pytest.mark.parametrize("fault", FAULTS)
def test_a_video_that_is_faulty_from_its_first_frame_is_flagged(camera, tmp_path, fault):
    frames = list(scene(15, seed=7))
    path = write_video(tmp_path / "a.mp4", (FAULTS[fault](frame, frames[0]) for frame in frames))
    assert table(camera, path)["is_anomaly"].all()


def test_the_report_and_the_annotated_video_show_a_fault(camera_file, tmp_path):
    path, page = write_video(tmp_path / "a.mp4", np.zeros((30, HEIGHT, WIDTH, 3), np.uint8)), tmp_path / "page.html"
    rows = run("score", camera_file, path, "--report", page, "--annotate", tmp_path / "out.mp4").rows
    assert {row["reason"] for row in rows} == {"the picture is black"}
    assert "the picture is black" in page.read_text()


def test_other_light_and_an_empty_scene_are_no_fault(camera, tmp_path):
    frames = ((0.6 * frame).astype(np.uint8) for frame in scene(40, seed=8, still=range(20, 40)))
    assert "camera" not in table(camera, write_video(tmp_path / "dusk.mp4", frames))["top_view"]


def test_a_night_that_training_saw_is_no_fault(tmp_path):
    night = write_video(tmp_path / "night.mp4", np.full((20, HEIGHT, WIDTH, 3), 5, np.uint8))
    model = mv.fit([write_video(tmp_path / "day.mp4", scene(60)), night])
    assert not table(model, night)["is_anomaly"].any()


def test_sensor_noise_tells_an_empty_scene_from_a_frozen_one():
    rng, ground = np.random.default_rng(0), next(scene(1, still=[0]))

    def glances(noise):
        frames = (ground + rng.normal(0, noise, (12, HEIGHT, WIDTH, 1))).round().astype(np.uint8)
        return np.array([glance(frame, [frames[0]], np.zeros((HEIGHT, WIDTH), bool)) for frame in frames[1:]])

    camera = Camera([glances(0.3)])
    assert set(camera.faults(glances(0.3))) == {""}
    assert set(camera.faults(glances(0))) == {"frozen"}

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.pipeline import make_pipeline
from video.scenes import scene, texture, write_video

import manyview as mv
from manyview.extract.video import VideoObjects
from manyview.extract.video.boxes import ObjectFinder
from manyview.extract.video.streams import thinned, with_neighbours
from manyview.extract.video.traffic import Traffic
from manyview.io.video import find_videos


def sliding(count, pixels_a_frame):
    ground, skin = (texture(np.random.default_rng(0), *part) for part in ((64, 160, 170, 210), (20, 20, 0, 130)))
    for number in range(count):
        frame = ground.copy()
        frame[20:40, 10 + number * pixels_a_frame :][:, :20] = skin
        yield frame


@pytest.mark.parametrize(("rate", "pixels_a_frame"), [(5, 6), (10, 3), (15, 2), (30, 1)])
def test_an_object_has_its_box_and_its_speed_at_any_frame_rate(tmp_path, rate, pixels_a_frame):
    path = write_video(tmp_path / "a.mp4", sliding(rate, pixels_a_frame), rate)
    moments = list(VideoObjects().fit(path).moments(find_videos([path])[0]))
    assert np.concatenate([moment.frames for moment in moments]).tolist() == list(range(rate))
    for moment in moments[1:-1]:
        left = 10 + moment.key * pixels_a_frame
        assert moment.boxes * (160, 64, 160, 64) == pytest.approx(np.array([[left - 6, 20, left + 26, 40]]), abs=3)
        assert moment.measured["part_velocities"][0].max(0) == pytest.approx([30, 0], abs=3)


def test_a_small_fast_object_keeps_its_speed(tmp_path):
    path = write_video(tmp_path / "a.mp4", sliding(18, 7), 30)
    moments = list(VideoObjects().fit(path).moments(find_videos([path])[0]))
    assert moments[1].measured["part_velocities"][..., 0].max() == pytest.approx(210, rel=0.15)


def test_an_object_of_one_plain_colour_is_found(tmp_path):
    frames = np.full((10, 64, 96, 3), 200, np.uint8)
    for number, frame in enumerate(frames):
        frame[20:36, 10 + 3 * number :][:, :16] = 40
    assert len(VideoObjects().fit_transform(write_video(tmp_path / "a.mp4", frames))) >= 5


@pytest.mark.parametrize("size", [(480, 32), (32, 480), (32, 32)])
def test_frames_of_odd_shapes_have_a_flow(tmp_path, size):
    rest = (0, size[1] - 32), (0, size[0] - 32), (0, 0)
    path = write_video(tmp_path / "a.mp4", (np.pad(corner[:32, :32], rest) for corner in sliding(4, 2)))
    assert np.isfinite(VideoObjects().fit_transform(path)).all()


def test_the_papers_preset_gives_patches_for_every_frame(tmp_path):
    views = VideoObjects("paper").fit_transform(write_video(tmp_path / "a.mp4", sliding(12, 2), 30))
    assert (views["rgb"].shape, views["flow"].shape) == ((12, 3, 32, 32), (12, 2, 32, 32))
    assert views["flow"][:, :, 16, 16].mean(0) == pytest.approx([60, 0], abs=5)


def test_the_extractor_leads_a_pipeline(walking, incident):
    pipeline = make_pipeline(VideoObjects(), mv.Detector()).fit([walking])
    running = pipeline[0].transform([incident])["speed"][:, 0] > 2
    assert running.sum() >= 5
    assert (pipeline.predict([incident])[running] == -1).all()


def test_perspective_is_taken_out_of_speeds():
    measured = np.zeros(500, Traffic.record)
    measured["place"] = np.random.default_rng(0).uniform(size=(500, 2))
    measured["median_speed"] = 10 * 4 ** measured["place"][:, 1]
    measured["part_places"] = measured["place"][:, None]
    measured["part_velocities"][..., 0] = measured["median_speed"][:, None]
    pace, speed = Traffic().fit(measured).views(measured)["speed"].T
    assert speed == pytest.approx(1, abs=0.08)
    assert pace == pytest.approx(pace.mean(), rel=0.08)


def test_detected_boxes_come_first_and_hide_what_they_cover():
    moving = np.zeros((100, 200), bool)
    moving[10:30, 10:30] = moving[60:80, 60:80] = moving[90:93, 100:190] = moving[5:9, 100:104] = True
    detected = np.array([[12, 12, 36, 36], [5, 5, 35, 35], [150, 20, 180, 50], [0, 95, 3, 98]])
    boxes, masks = ObjectFinder().find_objects(moving, detected)
    assert boxes.tolist() == [[5, 5, 35, 35], [150, 20, 180, 50], [60, 60, 80, 80]]
    assert [mask.sum() for mask in masks] == [400, 900, 400]


@pytest.mark.parametrize(
    ("settings", "message"),
    [({"preset": "papr"}, "'paper'"), ({"flow": "x"}, "Unknown flow"), ({"frame_size": 20}, "too small")],
)
def test_wrong_settings_are_named(walking, settings, message):
    with pytest.raises(mv.InputError, match=message):
        VideoObjects(**settings).fit(walking)


def test_an_empty_scene_cannot_be_fitted(tmp_path):
    with pytest.raises(mv.InputError, match="Nothing moves"):
        VideoObjects().fit(write_video(tmp_path / "a.mp4", scene(10, still=range(10))))


@given(st.integers(0, 9))
def test_neighbours_are_the_adjacent_items(count):
    expected = [(i, [j for j in range(count) if abs(i - j) == 1]) for i in range(count)]
    assert [(item, sorted(near)) for item, near in with_neighbours(range(count))] == expected


@given(st.lists(st.integers(1, 9), max_size=200), st.integers(9, 100))
def test_thinning_is_even_and_bounded(sizes, most):
    kept, every = thinned(enumerate(sizes), most)
    assert kept == list(range(0, len(sizes), every))
    assert sum(sizes[::every]) <= most
    assert every == 1 or sum(sizes[:: every // 2]) > most

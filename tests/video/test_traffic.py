"""What the preset `auto` flags, and how videos are timed and held out."""

import numpy as np
import pytest
from scipy.special import ndtri
from video.scenes import BLOCK, HEIGHT, scene, table, texture, write_folder, write_video

import manyview as mv
from manyview.detect.video import objects
from manyview.model.video import VideoModel
from manyview.options.video import VideoOptions

GREY = texture(np.random.default_rng(98), BLOCK, BLOCK, 0, 130)
RED = (GREY * [0.5, 0.2, 0.2] + [180, 0, 0]).astype(np.uint8)


def with_stranger(top, skin):
    """Something crosses at a walker's speed, in place of the first walker if it takes that lane."""
    ground = next(scene(1, still=[0]))
    for number, frame in enumerate(scene(30, seed=9)):
        frame[top : top + BLOCK] = ground[top : top + BLOCK]
        frame[top : top + len(skin), 5 + 2 * number :][:, :BLOCK] = skin
        yield frame


@pytest.mark.parametrize(("view", "top", "skin"), [("position", HEIGHT - BLOCK, GREY), ("colour", 3, RED)])
def test_a_new_place_or_look_is_flagged_at_a_usual_speed(camera, tmp_path, view, top, skin):
    rows = table(camera, write_video(tmp_path / "a.mp4", with_stranger(top, skin)))
    assert rows["is_anomaly"].mean() > 0.8
    assert np.mean(rows["top_view"] == view) > 0.5


def test_the_same_scene_scores_alike_at_any_frame_rate(camera, tmp_path):
    frames = list(scene(150, seed=10, rate=30))
    scores = []
    for rate in (30, 25, 5):
        # Every rate keeps the frames that are looked at, so that the same instants are compared.
        kept = [frames[at] for at in range(len(frames)) if rate == 30 or (at % 6 == 3 if rate == 5 else at % 6 > 0)]
        rows = table(camera, write_video(tmp_path / f"{rate}.mp4", kept, rate))
        assert rows["is_anomaly"].mean() < 0.1
        scores.append(rows["anomaly_score"][:: rate // 5])
    assert np.median(scores, axis=1) == pytest.approx(np.median(scores), abs=0.5)


def test_whole_clips_are_held_out(tmp_path, monkeypatch):
    folds, real = [], objects.held_out_folds
    monkeypatch.setattr(objects, "held_out_folds", lambda *given: folds.extend(real(*given)) or folds)
    mv.fit([write_video(tmp_path / f"{count}.mp4", scene(count, seed=count)) for count in (40, 60)])
    assert [np.flatnonzero(fold).tolist() for fold in folds] == [list(range(20)), list(range(20, 50))]


def test_a_short_recording_gets_a_wider_margin():
    scores = ndtri(np.arange(1, 100) / 100)
    short, long = (objects.widened(scores, seconds) for seconds in (20, 3600))
    assert short[94] > 2 * scores[94]
    assert long == pytest.approx(scores, abs=0.05)


def test_later_files_keep_their_own_clock_unless_training_had_none(tmp_path):
    model = mv.fit(write_folder(tmp_path / "frames", scene(60), "{}.png"), frame_rate=10)
    clocked = write_video(tmp_path / "a.mp4", scene(6), 20)
    bare = write_video(tmp_path / "a.mjpeg", scene(6), 20, "mjpeg")
    assert [table(model, path)["time"][1] for path in (clocked, bare, tmp_path / "frames")] == [0.05, 0.1, 0.1]
    model.options.frame_rate = 10
    assert table(model, clocked)["time"][1] == 0.1


def test_a_rate_that_corrected_the_training_files_corrects_later_ones(tmp_path):
    path = write_video(tmp_path / "a.mp4", scene(60), 25)
    mv.save(mv.fit(path, frame_rate=10), tmp_path / "camera.mv")
    assert table(mv.load(tmp_path / "camera.mv"), path)["time"][1] == 0.1


def test_a_network_is_calibrated_on_the_most_crowded_clip(tmp_path):
    ground = next(scene(1, still=[0]))
    lone_walker = (np.vstack([frame[:20], ground[20:]]) for frame in scene(40, 1))
    clips = [write_video(tmp_path / "a.mp4", scene(30)), write_video(tmp_path / "b.mp4", lone_walker)]
    detector = mv.DeepDetector("dsv", epochs=1, hidden=(8,), latent=4, random_state=0)
    model = VideoModel(detector, VideoOptions(preset="paper")).fit(clips)
    assert len(model.alarm.calibrator.scores) == 30
    assert table(model, write_video(tmp_path / "later.mp4", scene(40, 2)))["is_anomaly"].mean() < 0.2

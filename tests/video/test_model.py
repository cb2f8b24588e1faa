import pickle
import tracemalloc
from collections import deque
from fractions import Fraction

import av
import cv2
import numpy as np
import pytest
from command_line import run
from video.scenes import BLOCK, RUNNER_TOP, damage, scene, table, write_folder, write_video

import manyview as mv
from manyview.model.evaluation import evaluate, fit_with_holdout
from manyview.model.events import event_table
from manyview.model.scores import Scores
from manyview.model.sources import video as video_module
from manyview.model.thresholds import calibrate
from manyview.model.video import VideoModel
from manyview.options.video import VideoOptions


def new_model(detector=None, **options):
    return VideoModel(detector or mv.Detector(random_state=0), VideoOptions(**options))


def is_red(pixels):
    return (pixels[..., 0] > 200) & (pixels[..., 1:].max(-1) < 90)


def test_every_frame_has_a_row_and_the_runner_is_an_event(camera, incident):
    rows = table(camera, incident)
    assert list(rows)[:8] == ["id", "video", "frame", "time", "anomaly_score", "p_value", "is_anomaly", "top_view"]
    assert rows["frame"].tolist() == list(range(100))
    assert rows["is_anomaly"][41:59].all()
    assert (rows["is_anomaly"] == (rows["p_value"] <= 0.05)).all()
    assert (rows["is_anomaly"] == (rows["anomaly_score"] > camera.threshold)).all()
    assert (rows["p_value"][82:] == 1).all()
    events = camera.score(incident).events()
    strongest = events["peak_score"].argmax()
    assert events["video"][strongest] == "incident.mp4"
    assert (events["start"][strongest], events["end"][strongest]) == pytest.approx((4, 6), abs=0.65)


def test_events_join_short_pauses_at_each_videos_own_rate(camera):
    flagged = [2, 3, 13, 29, 30, 55, 89]
    columns = {
        "video": np.repeat(["slow", "fast"], [30, 60]),
        "frame": np.r_[:30, :60],
        "time": np.r_[np.arange(30) / 10, np.arange(60) / 30],
        "is_anomaly": np.isin(np.arange(90), flagged).astype(int),
        "anomaly_score": np.arange(90.0),
        "top_view": np.full(90, "speed"),
    }
    for size in (90, 10):
        tracker = camera.event_tracker()
        closed = [
            tracker.add(Scores({k: v[at : at + size] for k, v in columns.items()}, None))[1]
            for at in range(0, 90, size)
        ]
        events = event_table([event for part in closed for event in part] + tracker.finish())
        found = np.column_stack([events[name] for name in ("start", "end", "first_row", "peak_row", "rows")])
        assert found.tolist() == [
            [0.2, 1.4, 2, 13, 12],
            [2.9, 3, 29, 29, 1],
            [0, 0.867, 30, 55, 26],
            [1.967, 2, 89, 89, 1],
        ]
    assert camera.event_tracker().add(Scores(columns | {"is_anomaly": np.zeros(90)}, None)) == ([], [])


def test_false_alarms_follow_the_rate(camera, tmp_path):
    path = write_video(tmp_path / "more.mp4", scene(400, seed=2))
    for rate, low, high in [(0.05, 0, 0.08), (0.3, 0.1, 0.4)]:
        camera.estimator.false_alarm_rate = rate
        assert low <= table(camera, path)["is_anomaly"].mean() < high


def test_a_quiet_camera_does_not_flag_every_passer_by(tmp_path):
    quiet = [number for number in range(600) if number % 50 >= 10]
    model = new_model(mv.Detector(0.2)).fit(write_video(tmp_path / "quiet.mp4", scene(600, still=set(quiet))))
    assert table(model, write_video(tmp_path / "busy.mp4", scene(100, seed=3)))["is_anomaly"].mean() < 0.5


def test_batches_and_other_videos_make_no_difference(camera, walking, incident, monkeypatch):
    alone = table(camera, incident)["anomaly_score"]
    monkeypatch.setattr(video_module, "_BATCH_MOMENTS", 7)
    assert table(camera, [walking, incident])["anomaly_score"][200:] == pytest.approx(alone, rel=1e-3, abs=1e-3)


def test_another_resolution_and_rate_give_the_same_event(camera, tmp_path):
    frames = (cv2.resize(frame, (192, 128)) for frame in scene(121, seed=4, rate=30, running=range(60, 90)))
    rows = table(camera, write_video(tmp_path / "large.mp4", frames, 30))
    assert len(rows["frame"]) == 121
    assert rows["anomaly_score"][63:87].min() > rows["anomaly_score"][:54].max()


def test_another_cameras_shape_is_refused(camera, tmp_path):
    with pytest.raises(mv.InputError, match="one camera"):
        table(camera, write_video(tmp_path / "a.mp4", (frame[:, :64].copy() for frame in scene(5))))


def test_damaged_and_lone_frames_are_unscored_rows(camera, tmp_path):
    path = write_video(tmp_path / "a.avi", scene(20), codec="mjpeg")
    damage(path, 7)
    assert np.flatnonzero(np.isnan(table(camera, path)["anomaly_score"])).tolist() == [7]
    assert np.isnan(table(camera, write_video(tmp_path / "one.mp4", scene(1)))["anomaly_score"]).tolist() == [True]


def test_evaluation_from_masks(camera, incident, tmp_path):
    truth = np.isin(np.arange(100), range(40, 60))
    np.save(tmp_path / "incident.npy", truth)
    camera.options.masks = str(tmp_path)
    figures = evaluate(camera, incident)
    assert (figures["anomalous_rows"], figures["training_rows"]) == (20, 0)
    assert figures["auroc"] > 0.98
    np.save(tmp_path / "incident.npy", np.r_[truth, truth])
    with pytest.raises(mv.InputError, match="200 frames, but its video has 100"):
        evaluate(camera, incident)


def test_evaluation_from_folders(camera, tmp_path):
    write_folder(tmp_path / "normal/a", scene(20, seed=5), "{}.png")
    write_folder(tmp_path / "running/b", scene(15, seed=6, running=range(15)), "{}.png")
    camera.options.frame_rate = 10
    figures = evaluate(camera, tmp_path)
    assert (figures["normal_rows"], figures["anomalous_rows"]) == (20, 15)
    assert figures["auroc"] > 0.95


def test_fitting_leaves_out_what_the_masks_mark(incident, tmp_path):
    training = write_video(tmp_path / "a.mp4", scene(240, running=range(100, 140)))
    np.save(tmp_path / "mask.npy", np.isin(np.arange(240), range(100, 140)))
    model = new_model(masks=str(tmp_path / "mask.npy")).fit(training)
    assert table(model, incident)["is_anomaly"][42:58].all()
    assert model.options.masks is None


def test_training_video_and_incidents_do_not_move_the_threshold(camera, walking, incident):
    with pytest.raises(mv.InputError, match="trained on"):
        calibrate(camera, walking)
    before = camera.threshold
    with pytest.raises(mv.InputError, match="gross faults"):
        calibrate(camera, incident)
    assert camera.threshold == before


def test_a_hold_out_measures_false_alarms(walking):
    figures = fit_with_holdout(new_model(), walking, (), 0.3, seed=0)
    assert figures["normal_rows"] == 60
    assert figures["false_alarm_rate"] < 0.25


def test_a_deep_detector_is_calibrated_on_frames_that_it_did_not_see(walking, incident, tmp_path):
    detector = mv.DeepDetector(method="dae", epochs=2, calibration=None, random_state=0)
    model = new_model(detector, preset="paper").fit(walking)
    assert len(model.alarm.calibrator.scores) == 40
    mv.save(model, tmp_path / "deep.mv")
    assert "DeepDetector" in run("inspect", tmp_path / "deep.mv").out
    assert table(mv.load(tmp_path / "deep.mv"), incident)["is_anomaly"][41:59].mean() > 0.8


def test_extraction_labels_the_objects_that_touch_the_mask(incident, tmp_path):
    masks = np.zeros((100, 32, 48), bool)
    masks[40:60, RUNNER_TOP // 2 + 2 :] = True
    np.savez(tmp_path / "incident.npz", masks)
    data = new_model(masks=str(tmp_path)).source.extract(incident)
    abnormal = data.labels == "abnormal"
    assert sorted({int(name.split(":")[1]) for name in data.ids[abnormal]}) == list(range(41, 60, 2))
    assert np.median(data.views["speed"][abnormal, 1]) > 1.4 * np.median(data.views["speed"][~abnormal, 1])
    assert len(set(data.groups)) == 2


def test_the_still_and_the_annotated_video_box_the_runner(camera, incident, tmp_path):
    (picture,) = camera.source.pictures(camera, next(iter(camera.score(incident)))[[50]])
    assert picture.caption == "incident.mp4, frame 51"
    camera.annotate(incident, tmp_path / "out.mp4")
    with av.open(tmp_path / "out.mp4") as container:
        frames = [frame.to_ndarray(format="rgb24") for frame in container.decode(video=0)]
    assert len(frames) == 100
    assert not is_red(frames[90]).any()
    for pixels in (picture.pixels, frames[50][: len(picture.pixels) - 4]):
        assert np.nonzero(is_red(pixels))[0].max() * 96 / pixels.shape[1] == pytest.approx(RUNNER_TOP + BLOCK, abs=4)


def test_annotation_does_not_overwrite_its_input(camera, incident):
    before = incident.read_bytes()
    with pytest.raises(mv.InputError, match="another name"):
        camera.annotate(incident, incident)
    assert incident.read_bytes() == before


def test_memory_does_not_grow_with_length(camera, tmp_path, monkeypatch):
    monkeypatch.setattr(video_module, "_BATCH_MOMENTS", 8)
    peaks = []
    for count in (40, 400):
        path = write_video(tmp_path / f"{count}.mp4", scene(count))
        tracemalloc.start()
        deque(camera.score(path), maxlen=0)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.3 * peaks[0]


def test_umn(data_dir):
    figures = evaluate(new_model().fit(data_dir / "video/umn1/train"), data_dir / "video/umn1/test")
    assert figures["auroc"] >= 0.99
    assert figures["false_alarm_rate"] <= 0.1


def test_a_faster_video_is_looked_at_as_often_as_the_training_video(tmp_path):
    model = new_model().fit(write_video(tmp_path / "slow.mp4", scene(100, rate=5), 5))
    (scores,) = model.score(write_video(tmp_path / "fast.mp4", scene(60, seed=1, rate=30), 30))
    assert [len(moment.frames) for moment in dict.fromkeys(scores.samples.columns["moment"])] == [6] * 10


def test_too_slow_a_video_is_refused_unless_it_only_drops_idle_frames(camera, tmp_path):
    with pytest.raises(mv.InputError, match=r"over 0\.5 s and not the first training video's 0\.2 s"):
        table(camera, write_video(tmp_path / "slower.mp4", scene(10, rate=2), 2))
    stamps = [*range(30), *range(300, 330)]
    assert len(table(camera, write_video(tmp_path / "a.mp4", scene(60, seed=1), stamps=stamps))["is_anomaly"]) == 60


def test_a_copy_and_an_unfinished_file_are_named_and_left_out(camera, walking, tmp_path, caplog):
    for name, content in [("a.mp4", walking.read_bytes()), ("b.mp4", b""), ("c.mp4", walking.read_bytes())]:
        (tmp_path / name).write_bytes(content)
    assert new_model().fit(tmp_path).threshold == pytest.approx(camera.threshold)
    assert "b.mp4 is not a video" in caplog.text
    assert "left out: 'c.mp4'" in caplog.text


def test_test_videos_do_not_stand_in_for_unreadable_training_videos(tmp_path):
    write_video(tmp_path / "test/normal/a.mp4", scene(3))
    write_video(tmp_path / "train/a.mp4", scene(3)).write_bytes(b"")
    with pytest.raises(mv.InputError, match="not a video"):
        new_model().fit(tmp_path)


def test_an_anamorphic_recording_of_the_same_camera_gives_the_same_event(camera, tmp_path):
    frames = (cv2.resize(frame, (192, 192)) for frame in scene(60, seed=4, running=range(20, 40)))
    rows = table(camera, write_video(tmp_path / "narrow.mp4", frames, pixel_aspect=Fraction(3, 2)))
    assert rows["is_anomaly"][22:38].all()
    assert rows["anomaly_score"][22:38].min() > rows["anomaly_score"][:16].max()


def test_a_model_that_has_scored_can_be_pickled(camera, incident):
    scores = camera.score(incident).columns["anomaly_score"]
    assert np.array_equal(pickle.loads(pickle.dumps(camera)).score(incident).columns["anomaly_score"], scores)


def test_video_is_a_plain_model_whose_findings_box_the_runner(camera, incident):
    assert type(camera) is mv.Model
    found = camera.score(incident).findings()
    first = found[found["id"] == "incident.mp4:50"].iloc[0]
    assert first["reason"].startswith("an object moves at")
    assert (first["top"], first["bottom"]) == pytest.approx((RUNNER_TOP, RUNNER_TOP + BLOCK), abs=4)


def test_still_frames_do_not_lower_a_calibrated_threshold(camera, tmp_path):
    calibrate(camera, write_video(tmp_path / "idle.mp4", scene(300, seed=9, still=range(100, 300))))
    assert len(camera.alarm.calibrator.scores) == pytest.approx(100, abs=6)


def test_a_later_method_fits_the_detector_of_objects_again(camera, incident, tmp_path, monkeypatch, caplog):
    mv.save(camera, tmp_path / "m.mv")
    monkeypatch.setattr("manyview.model.file.codec.METHOD_VERSION", 10**6)
    assert (
        table(mv.load(tmp_path / "m.mv"), incident)["is_anomaly"].tolist()
        == table(camera, incident)["is_anomaly"].tolist()
    )
    assert "older method" in caplog.text

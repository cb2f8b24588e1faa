import pytest
from video.scenes import scene, write_video

import manyview as mv
from manyview.model.video import VideoModel
from manyview.options.video import VideoOptions


@pytest.fixture(scope="session")
def walking(tmp_path_factory):
    return write_video(tmp_path_factory.mktemp("video") / "walking.mp4", scene(200))


@pytest.fixture(scope="session")
def incident(tmp_path_factory):
    """A runner in frames 40 to 59, and nobody from frame 80 on."""
    frames = scene(100, seed=1, running=range(40, 60), still=range(80, 100))
    return write_video(tmp_path_factory.mktemp("video") / "incident.mp4", frames)


@pytest.fixture(scope="session")
def camera_file(walking, tmp_path_factory):
    path = tmp_path_factory.mktemp("video") / "camera.mv"
    mv.save(VideoModel(mv.Detector(random_state=0), VideoOptions()).fit(walking), path)
    return path


@pytest.fixture
def camera(camera_file):
    return mv.load(camera_file)

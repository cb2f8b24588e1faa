"""The optional networks' plumbing, with small untrained ones."""

import numpy as np
import pytest
import torch
from torchvision.models import optical_flow
from video.scenes import scene, write_video

import manyview as mv
from manyview.extract.video import VideoObjects
from manyview.extract.video.flow import flow_method


def test_raft_takes_any_size_of_frame(monkeypatch):
    untrained = optical_flow.raft_small()
    monkeypatch.setattr(optical_flow, "raft_small", lambda **_: untrained)
    flow = flow_method("raft")(*np.random.default_rng(0).integers(0, 255, (2, 50, 131, 3), np.uint8))
    assert (flow.shape, flow.dtype) == ((50, 131, 2), np.float32)


def test_weights_that_cannot_be_fetched_are_explained(monkeypatch):
    def offline(**_):
        raise OSError

    monkeypatch.setattr(optical_flow, "raft_small", offline)
    with pytest.raises(mv.InputError, match="`flow=dis`"):
        flow_method("raft")


def test_a_detector_finds_what_stands_still(tmp_path):
    transformers = pytest.importorskip("transformers")
    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1}
    config = transformers.YolosConfig(**sizes, image_size=[64, 96], num_detection_tokens=2)
    network = transformers.YolosForObjectDetection(config)
    # It is sure of one box in the middle of the frame, half as wide and as high.
    with torch.no_grad():
        network.class_labels_classifier.layers[-1].bias[0] = 10
    network.save_pretrained(tmp_path / "detector")
    transformers.YolosImageProcessor(size={"height": 64, "width": 96}).save_pretrained(tmp_path / "detector")
    path = write_video(tmp_path / "a.mp4", scene(3, still=range(3)))
    views = VideoObjects(object_detector=str(tmp_path / "detector")).fit_transform(path)
    assert views["size"][:, :2].tolist() == [[48, 32]] * 3
    with pytest.raises(mv.InputError, match="Cannot load"):
        VideoObjects(object_detector=str(tmp_path)).fit(path)

"""The optional networks' plumbing, with small untrained ones."""

import numpy as np
import pytest
import torch
from torchvision.models import optical_flow
from video.scenes import scene, write_video

import manyview as mv
from manyview.extract.video import VideoObjects
from manyview.extract.video.flow import flow_method
from manyview.extract.video.weights import fetch_weights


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


def test_a_detector_from_the_hub_is_fetched_again_at_the_commit_of_the_fit(tmp_path, monkeypatch):
    branches = {None: "first", "v2": "second"}
    for commit in branches.values():
        (tmp_path / commit).mkdir()
        (tmp_path / commit / "model.safetensors").write_text(commit)

    def download(repository, revision, **_):
        assert repository == "maker/detector"
        return str(tmp_path / branches.get(revision, revision))

    monkeypatch.setattr("huggingface_hub.snapshot_download", download)
    fitted = fetch_weights("maker/detector", None)[1]
    branches[None] = "second"
    assert fetch_weights("maker/detector", fitted) == (tmp_path / "first", fitted)
    assert fetch_weights("maker/detector@v2", None)[1].revision == "second"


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
    objects = VideoObjects(object_detector=str(tmp_path / "detector")).fit(path)
    assert objects.transform(path)["size"][:, :2].tolist() == [[48, 32]] * 2
    mv.save(objects, tmp_path / "objects.mv")
    assert len(mv.load(tmp_path / "objects.mv").transform(path)) == 2
    with torch.no_grad():
        network.class_labels_classifier.layers[-1].bias[0] = 9
    network.save_pretrained(tmp_path / "detector")
    with pytest.raises(mv.InputError, match="has changed since the fit"):
        mv.load(tmp_path / "objects.mv").transform(path)
    with pytest.raises(mv.InputError, match="Cannot load"):
        VideoObjects(object_detector=str(tmp_path)).fit(path)

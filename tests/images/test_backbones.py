import json
import pickle

import numpy as np
import pytest
import timm
import torch
from image_samples import QUICK_RESNET, RESNET, stained, stripes, write_images
from PIL import Image
from safetensors.torch import save_file
from torch import nn

import manyview as mv
from manyview import InputError
from manyview.extract.images import BACKBONE_PRESETS, Backbones, acceleration, network

IMAGES = stripes(12, 96)


@pytest.fixture(scope="module")
def fitted():
    return Backbones(QUICK_RESNET, patches=True, precision="float32", device="cpu").fit(IMAGES)


def random_weights(tmp_path, architecture, **options):
    """A backbone's name, with local weights that are untrained but for the batch norms' statistics."""
    torch.manual_seed(0)
    module = timm.create_model(architecture, **options)
    module(torch.randn(4, 3, 64, 64))
    save_file(module.state_dict(), tmp_path / "weights.safetensors")
    return module.eval(), f"{architecture}@64={tmp_path / 'weights.safetensors'}"


def plain_features(module, images, side):
    config = module.pretrained_cfg
    resampling = Image.Resampling[config["interpolation"].upper()]
    pixels = np.stack([Image.fromarray(image).resize((side, side), resampling) for image in images])
    inputs = torch.tensor((pixels / 255 - config["mean"]) / config["std"]).float().permute(0, 3, 1, 2)
    with torch.no_grad():
        return module.forward_head(module.forward_features(inputs), pre_logits=True).numpy()


def test_features_are_timms_own_though_batch_norm_is_folded():
    backbones = Backbones(RESNET, precision="float32")
    views = backbones.fit_transform(IMAGES[:2])
    expected = plain_features(timm.create_model("resnet18.a1_in1k", pretrained=True).eval(), IMAGES[:2], 224)
    assert views.names == ["resnet18"]
    np.testing.assert_allclose(views["resnet18"], expected, atol=1e-3)
    assert not any(isinstance(layer, nn.BatchNorm2d) for layer in backbones.networks_[0]._module.modules())


@pytest.mark.parametrize(
    ("architecture", "options"),
    [("test_vit", {"img_size": 64}), ("test_efficientnet", {}), ("test_convnext", {}), ("dla46_c", {})],
)
def test_local_weights_of_other_families_travel_in_the_model(tmp_path, architecture, options):
    module, name = random_weights(tmp_path, architecture, **options)
    mv.save(Backbones(name, patches=True, precision="float32").fit(IMAGES[:3]), tmp_path / "b.mv")
    (tmp_path / "weights.safetensors").unlink()
    loaded = mv.load(tmp_path / "b.mv")
    np.testing.assert_allclose(loaded.transform(IMAGES)[architecture], plain_features(module, IMAGES, 64), atol=1e-3)
    assert np.isfinite(loaded.heat_maps(IMAGES[3:4])[""]).all()


def test_a_bundle_needs_no_download(fitted, tmp_path, monkeypatch):
    mv.save(Backbones(QUICK_RESNET, precision="float32", bundle=True).fit(IMAGES), tmp_path / "b.mv")
    monkeypatch.setattr("timm.models._builder.load_pretrained", lambda *_, **__: pytest.fail("a download"))
    found = mv.load(tmp_path / "b.mv").transform(IMAGES[:2])["resnet18"]
    np.testing.assert_allclose(found, fitted.transform(IMAGES[:2])["resnet18"], atol=1e-3)


def test_a_folder_that_timm_saved(tmp_path):
    module, _ = random_weights(tmp_path, "test_resnet")
    (tmp_path / "weights.safetensors").rename(tmp_path / "model.safetensors")
    config = {"architecture": "test_resnet", "pretrained_cfg": module.pretrained_cfg | {"input_size": [3, 64, 64]}}
    (tmp_path / "config.json").write_text(json.dumps(config))
    views = Backbones(str(tmp_path), precision="float32").fit_transform(IMAGES[:2])
    np.testing.assert_allclose(views["test_resnet"], plain_features(module, IMAGES[:2], 64), atol=1e-3)


def test_presets_name_weights_that_timm_has():
    for name in [*BACKBONE_PRESETS["default"], *BACKBONE_PRESETS["paper"]]:
        assert name.partition("@")[0] in timm.list_pretrained()


def test_an_image_is_the_same_alone_and_after_saving_or_pickling(fitted, tmp_path):
    images = stripes(5, 96, seed=1)
    together = np.asarray(fitted.transform(images))
    mv.save(fitted, tmp_path / "b.mv")
    assert (tmp_path / "b.mv").stat().st_size < 2**20
    state = torch.get_rng_state()
    for again in (mv.load(tmp_path / "b.mv"), pickle.loads(pickle.dumps(fitted))):
        np.testing.assert_allclose(np.asarray(again.transform(images[3:4])), together[3:4], atol=1e-3)
    assert torch.equal(state, torch.get_rng_state())


def test_training_images_are_described_as_new_ones_would_be():
    backbones = Backbones(QUICK_RESNET, patches=True, precision="float32")
    training = backbones.fit_transform(stripes(40, 96))["patches"]
    new = backbones.transform(stripes(40, 96, seed=1))["patches"]
    assert (np.abs(training.mean(0) - new.mean(0)) < 0.7 * new.std(0)).all()
    # Scored again, they are in the bank, and that is not strange.
    assert (backbones.transform(stripes(40, 96)[:2])["patches"] >= training.min(0)).all()


def test_near_copies_that_follow_each_other_do_not_vouch_for_each_other():
    backbones = Backbones(f"{RESNET}@64", patches=True, precision="float32")
    twice = backbones.fit_transform(stripes(20, 64).repeat(2, axis=0))["patches"]
    new = backbones.transform(stripes(20, 64, seed=1))["patches"]
    assert np.abs(twice.mean(0) - new.mean(0)).max() < 0.3


def test_the_heat_map_peaks_on_the_stain(fitted):
    clean = stripes(1, 96, seed=1)
    calm, hot = fitted.heat_maps(np.concatenate([clean, stained(clean)]), (100, 200))[""]
    y, x = np.unravel_index(hot.argmax(), hot.shape)
    assert 5 <= y <= 35
    assert 120 <= x <= 180
    assert hot.max() > 3 * calm.max()


def test_bfloat16_is_near_float32_and_does_not_depend_on_the_batch(fitted, monkeypatch):
    monkeypatch.setattr(network, "has_bfloat16", lambda: True)
    monkeypatch.setitem(network._BATCH_PIXELS, "cpu", 2 * 96**2)
    halved = Backbones(QUICK_RESNET, device="cpu").fit(IMAGES)
    rough, exact = (backbones.transform(IMAGES[:2])["resnet18"] for backbones in (halved, fitted))
    assert 1e-4 < np.linalg.norm(rough - exact) / np.linalg.norm(exact) < 0.05
    np.testing.assert_array_equal(halved.transform(IMAGES[1:2])["resnet18"], rough[1:])


def test_a_fold_that_changes_the_features_is_not_used(monkeypatch):
    def misfolded(module):
        module = acceleration.folded(module)
        module.act1 = nn.Identity()
        return module

    expected = Backbones(QUICK_RESNET, precision="float32").fit_transform(IMAGES[:1])["resnet18"]
    monkeypatch.setattr(network, "folded", misfolded)
    found = Backbones(QUICK_RESNET, precision="float32").fit_transform(IMAGES[:1])["resnet18"]
    np.testing.assert_allclose(found, expected, atol=1e-3)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"architecture": "hf-hub:someone/resnet18"}, "not one that this timm can build"),
        ({"architecture": "local-dir:/tmp"}, "not one that this timm can build"),
        ({"size": 10**6}, "at most 1024"),
        ({"probe": np.ones((1, 512), "f4")}, "no longer gives"),
    ],
)
def test_a_model_file_cannot_choose_other_weights(fitted, tmp_path, change, message):
    changed = pickle.loads(pickle.dumps(fitted))
    vars(changed.networks_[0]).update(change)
    mv.save(changed, tmp_path / "b.mv")
    with pytest.raises(InputError, match=message):
        mv.load(tmp_path / "b.mv").transform(IMAGES[:1])


class Touch:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return self.path.touch, ()


def test_pickled_weights_run_no_code(tmp_path):
    torch.save({"weight": Touch(tmp_path / "ran")}, tmp_path / "weights.pth")
    with pytest.raises(InputError, match="Cannot load the backbone"):
        Backbones(f"test_resnet={tmp_path / 'weights.pth'}").fit(IMAGES)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("name", "message"),
    [("resnet_18", "did you mean 'resnet18'"), ("resnet18=absent.pth", "no file of weights"), ("resnet18@4", "32 to")],
)
def test_wrong_names(name, message):
    with pytest.raises(InputError, match=message):
        Backbones(name).fit(IMAGES)


def test_unreadable_images_keep_their_rows(fitted, tmp_path):
    paths = write_images(tmp_path, IMAGES[:3])
    paths[0].write_bytes(b"")
    assert fitted.transform(paths).present.all(1).tolist() == [False, True, True]


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_a_gpu_fit_gives_the_same_views_without_one(fitted, tmp_path, monkeypatch):
    images = stripes(4, 96, seed=1)
    on_gpu = Backbones(QUICK_RESNET, patches=True, device="cuda").fit(IMAGES)
    assert next(on_gpu.networks_[0]._module.parameters()).is_cuda
    views, heat = np.asarray(on_gpu.transform(images)), on_gpu.heat_maps(images)[""]
    np.testing.assert_allclose(heat, fitted.heat_maps(images)[""], atol=1e-2)
    mv.save(on_gpu, tmp_path / "b.mv")
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    np.testing.assert_allclose(np.asarray(mv.load(tmp_path / "b.mv").transform(images)), views, atol=1e-3)

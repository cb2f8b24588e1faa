import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from image_samples import RESNET, stripes
from torch.nn import functional

import manyview as mv
from manyview.extract.images import Backbones
from manyview.extract.images.base import Roll
from manyview.extract.images.gallery import shown
from manyview.extract.images.marks import strongest_runs
from manyview.extract.images.patches import PatchLayer
from manyview.extract.images.tiling import layout, tiles_across, wants_finer_tiles
from manyview.io.images import object_array


@given(st.integers(1, 5000), st.integers(1, 5000), st.sampled_from([1, 2]))
def test_tiles_cover_the_image_and_keep_its_shape(height, width, across):
    corners, extent = layout((height, width), 20, across)
    covered = np.zeros(extent, bool)
    for y, x in corners:
        assert covered[y : y + 20, x : x + 20].shape == (20, 20)
        covered[y : y + 20, x : x + 20] = True
    assert covered.all()
    assert len(corners) <= 8
    if max(height / width, width / height) * across**2 <= 8:
        assert extent[0] / extent[1] == pytest.approx(height / width, rel=0.18)


@pytest.mark.parametrize(
    ("size", "across"),
    [((375, 500), 0), ((64, 200), 0), ((1260, 500), 1), ((230, 630), 1), ((1024, 1024), 2), ((1000, 6000), 1)],
)
def test_only_large_or_long_images_are_tiled(size, across):
    assert tiles_across(size, 224) == across


def strips(count, seed):
    """Mottled, and six times as tall as wide."""
    return np.concatenate([stripes(count, 64, seed + part, across=True) for part in range(6)], axis=1)


def test_a_thin_crack_in_a_tall_image_is_flagged_and_mapped(tmp_path):
    backbones = Backbones(f"{RESNET}@64", patches=True, precision="float32")
    detector = mv.Detector(0.1, random_state=0).fit(backbones.fit_transform(strips(20, 0)))
    mv.save(backbones, tmp_path / "b.mv")
    backbones, images = mv.load(tmp_path / "b.mv"), strips(6, 100)
    images[3:, 280, 10:40] //= 2
    views = backbones.transform(images)
    assert (detector.predict(views)[3:] == -1).all()
    assert views["patches"][3:].min() > views["patches"][:3].max() + 2
    heat = backbones.heat_maps(images[3:4], (384, 64))[""][0]
    assert abs(heat.max(1).argmax() - 280) < 24
    # An image of another shape is cut at the same scale.
    assert np.isfinite(backbones.transform([images[0, :150], images[0, :64]])["patches"]).all()


@pytest.mark.parametrize(
    ("size", "finer"), [((1260, 500), True), ((630, 230), False), ((1024, 1024), False), ((1000, 6000), False)]
)
def test_only_long_images_with_detail_to_spare_get_a_finer_scale(size, finer):
    assert wants_finer_tiles(size, 224) == finer


def test_both_scales_are_saved_and_learn_from_feedback(tmp_path):
    def tall(count, seed):
        return strips(count, seed)[:, :160].repeat(2, axis=1).repeat(2, axis=2)

    backbones = Backbones(f"{RESNET}@64", patches=True, precision="float32")
    normal = backbones.fit_transform(tall(12, 0))["patches"]
    mv.save(backbones, tmp_path / "b.mv")
    backbones, images = mv.load(tmp_path / "b.mv"), tall(2, 100)
    assert [bank.across for bank in (backbones.banks_[""], backbones.finer_banks_[""])] == [1, 2]
    images[1, 240, 20:100] //= 3
    views = backbones.transform(images)
    assert views["patches"][1] > max(normal.max(), views["patches"][0]) + 2
    left, top, right, bottom = views.details[""][1].boxes()[0]
    assert left < 60 < right
    assert 190 < top < 240 < bottom < 290
    assert backbones.accepting(images[1:], np.array([7])).transform(images[1:])["patches"] <= normal.max()


def test_a_line_of_patches_outweighs_as_many_scattered_ones():
    scores = np.zeros((3, 2, 8, 8))
    scores[0, 1, [2, 3, 3, 2], [1, 2, 3, 4]] = scores[1, 0, 4:, 0] = scores[2, 0, [0, 0, 5, 7], [0, 7, 0, 7]] = 4
    assert strongest_runs(scores.reshape(3, 2, 64), 4).tolist() == [4, 4, 1]


def test_the_report_shows_a_tall_image_at_a_useful_width():
    image = strips(1, 0).repeat(3, axis=1).repeat(3, axis=2)
    assert shown(Roll("", object_array(image)), image.shape[1:3]).shape == (576, 96, 3)


def test_one_flawed_training_image_does_not_vouch_for_its_flaw():
    generator = torch.Generator().manual_seed(0)
    tiles = functional.normalize(1 + 0.1 * torch.randn(42, 256, 8, generator=generator), dim=2)
    tiles[[0, 41], 5] = torch.eye(8)[0]
    flawed, clean = PatchLayer(tiles[:40], np.arange(40)).distances(tiles[[41, 40]])
    assert flawed.argmax() == 5
    assert flawed.max() > 10 * clean.max()


def test_a_transformer_gives_patches_at_two_depths_and_the_same_whole_view(tmp_path):
    images, name = stripes(3, 56), "vit_small_patch14_dinov2.lvd142m@56"
    backbones = Backbones(name, patches=True, precision="float32")
    views, network = backbones.fit_transform(images), backbones.networks_[0]
    np.testing.assert_allclose(views[views.names[0]], network.run(images)[0], atol=1e-3)
    full, stopped = (network.run(images, (1 / 3, 3 / 4), whole=whole)[1] for whole in (True, False))
    assert [tuple(own.shape) for own in full] == [(3, 16, 384)] * 2
    np.testing.assert_allclose(torch.stack(full), torch.stack(stopped), atol=1e-5)
    assert not np.allclose(*full, atol=0.01)


def test_patches_are_weak_evidence_only_among_varied_scenes(data_dir):
    backbones = Backbones("vit_small_patch14_dinov2.lvd142m@112", patches=True, precision="float32")
    for folder, varied in [("cats_vs_dogs/dog", True), ("bottle/train/good", False)]:
        views = backbones.fit_transform(sorted((data_dir / "images" / folder).iterdir())[:6])
        assert views.fields["patches"][0].open_ended == varied


@pytest.mark.parametrize("count", [1, 2])
def test_very_few_training_images_give_finite_views(count):
    backbones = Backbones(f"{RESNET}@64", patches=True, precision="float32")
    assert np.isfinite(np.asarray(backbones.fit_transform(stripes(count, 64)))).all()
    assert np.isfinite(backbones.heat_maps(stripes(1, 64, seed=1))[""]).all()

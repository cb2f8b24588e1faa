import numpy as np
import pytest
from image_samples import RESNET
from PIL import Image, ImageDraw
from scipy.ndimage import gaussian_filter
from sklearn.metrics import roc_auc_score

import manyview as mv
from manyview.extract.images import Backbones
from manyview.extract.images.marks import MarkFinder, marred, patch_changes


def blotched(count, seed, cracked=False):
    """Surfaces whose grain and broad blotches differ from one to the next, so that every one is somewhat new."""
    rng, images = np.random.default_rng(seed), []
    for _ in range(count):
        grain, blotches = (
            gaussian_filter(rng.normal(size=(128, 128)), rng.uniform(*s, 2)) for s in [(0.5, 3), (5, 20)]
        )
        pixels = 130 + rng.uniform(2, 8) * grain / grain.std() + rng.uniform(5, 25) * blotches / blotches.std()
        line = Image.new("L", (128, 128))
        if cracked:
            ImageDraw.Draw(line).arc([*rng.integers(10, 40, 2), *rng.integers(80, 120, 2)], 0, 70, fill=255)
        images.append((pixels * (1 - 0.3 * np.asarray(line) / 255)).clip(0, 255).astype(np.uint8))
    return images


def test_a_hairline_is_flagged_on_surfaces_that_vary(tmp_path):
    backbones = Backbones("vit_small_patch14_dinov2.lvd142m@112", patches=True, precision="float32")
    detector = mv.Detector(0.1, random_state=0).fit(backbones.fit_transform(blotched(40, 0)))
    mv.save(backbones, tmp_path / "b.mv")
    views = mv.load(tmp_path / "b.mv").transform(blotched(20, 1) + blotched(20, 2, cracked=True))
    flagged = detector.predict(views) == -1
    assert roc_auc_score(np.arange(40) >= 20, detector.anomaly_score(views)) > 0.95
    assert flagged[20:].mean() >= 0.8
    assert flagged[:20].mean() <= 0.2


@pytest.mark.parametrize("seed", range(5))
def test_marks_leave_most_of_a_tile_as_it_was(seed):
    tile = np.full((224, 224, 3), 120, np.uint8)
    changes = patch_changes(tile, marred(tile, np.random.default_rng(seed))[None], 256)
    assert changes.shape == (1, 16, 16)
    assert 0 < (changes > 1.5).mean() < 0.2


def test_no_finder_is_learned_where_no_mark_shows():
    signs = np.random.default_rng(0).normal(size=(8, 16, 5)).astype(np.float32)
    assert MarkFinder.of(signs, signs, np.zeros((8, 4, 4), np.float32), np.arange(8), 1) is None


def test_plain_images_give_finite_views():
    backbones = Backbones(f"{RESNET}@64", patches=True, precision="float32")
    images = np.zeros((6, 64, 64, 3), np.uint8)
    assert np.isfinite(np.asarray(backbones.fit_transform(images))).all()
    assert np.isfinite(backbones.heat_maps(images[:1] + 9)[""]).all()

import os
import subprocess
import sys

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from sklearn.base import clone

import manyview as mv
from manyview.detect import deep
from manyview.detect.deep.batches import Batches, TrainingSet
from manyview.detect.deep.trainer import Adam

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")


def small(method="dae", **options):
    defaults = {"hidden": (16, 8), "latent": 4, "epochs": 2, "batch_size": 16, "calibration": None, "random_state": 0}
    return mv.DeepDetector(method, **defaults | options)


def mixed_views(n, seed=0):
    """A table with gaps, images and a sparse view."""
    rng = np.random.default_rng(seed)
    table, words = rng.normal(size=(n, 5)), sparse.csr_array(rng.random((n, 60)) < 0.1)
    table[::7] = np.nan
    return mv.Views({"table": table, "image": rng.integers(0, 256, (n, 2, 9, 6), np.uint8), "words": words})


@pytest.mark.parametrize("method", deep.METHODS)
def test_stacked_fits_equal_separate_ones(method):
    datasets, new = [mixed_views(n, seed=n) for n in (40, 20, 35)], mixed_views(10)
    detector = small(method, device="cpu")
    for together, X in zip(deep.fit_many(detector, datasets), datasets, strict=True):
        np.testing.assert_allclose(together.anomaly_score(new), clone(detector).fit(X).anomaly_score(new), rtol=2e-3)
    assert not hasattr(detector, "scorer_")


def test_fit_many_calibrates_and_takes_different_layouts_and_seeds():
    rng = np.random.default_rng(0)
    datasets = [[rng.normal(size=(40, d)), rng.normal(size=(40, 2))] for d in (3, 5, 3)]
    detector = small("sum", calibration="auto")
    together = [fitted.threshold_ for fitted in deep.fit_many(detector, datasets, random_states=range(3))]
    apart = [detector.set_params(random_state=seed).fit(X).threshold_ for seed, X in enumerate(datasets)]
    assert together == pytest.approx(apart, rel=1e-3)
    assert deep.fit_many(detector, []) == []


@given(sizes=st.lists(st.integers(2, 40), min_size=1, max_size=3), count=st.integers(1, 5))
def test_an_epoch_gives_each_fit_each_of_its_rows_once(sizes, count):
    blocks = [100.0 * fit + np.arange(n)[:, None] for fit, n in enumerate(sizes)]
    rng = np.random.default_rng(0)
    sets = [TrainingSet(mv.Views([b]), np.arange(len(b)), "none", rng, count) for b in blocks]
    epoch = list(Batches(sets, np.ones(1, bool), torch.device("cpu")))
    for fit, block in enumerate(blocks):
        seen = torch.cat([batch.views[0][fit, batch.present[fit, 0] > 0] for batch in epoch])
        assert sorted(seen.ravel().tolist()) == block.ravel().tolist()


def test_adam_is_pytorchs_with_the_weight_decay_of_eq_23():
    ours, theirs = (torch.linspace(-1, 2, 7).requires_grad_() for _ in range(2))
    optimiser, reference = Adam([ours], 0.05, weight_decay=0.3), torch.optim.Adam([theirs], 0.05)
    for _ in range(10):
        optimiser.step(ours.sin().sum())
        reference.zero_grad()
        (theirs.sin().sum() + 0.3 / 2 * theirs.square().sum()).backward()
        reference.step()
    torch.testing.assert_close(ours, theirs)


@pytest.mark.parametrize("shape", [(3, 32, 32), (1, 1, 1), (13, 7), (2, 3, 40)])
def test_images_of_any_size_get_convolutions(shape):
    images = np.random.default_rng(0).random((9, *shape))
    detector = small().fit([images])
    assert any(weights.ndim == 4 for weights in detector.scorer_.checks[0].network.weights.values())
    assert np.isfinite(detector.explain([images]).anomaly_score).all()


def test_convolutions_learn_what_the_images_show():
    bars = np.zeros((128, 1, 8, 8), np.uint8)
    bars[np.arange(128), 0, np.arange(128) % 8] = 255
    detector = small(epochs=12, hidden=(32,), latent=8, learning_rate=5e-3).fit([bars])
    assert detector.anomaly_score([bars.swapaxes(2, 3)]).min() > 2 * detector.anomaly_score([bars]).max()


def test_a_sparse_view_gives_the_dense_result_and_is_dense_only_in_batches(monkeypatch):
    words, toarray, heights = (
        sparse.random_array((80, 300), density=0.05, format="csr", rng=0),
        sparse.csr_array.toarray,
        [],
    )
    expected = small().fit([words.toarray()]).anomaly_score([words])
    np.testing.assert_allclose(small().fit([words]).anomaly_score([words]), expected, rtol=1e-5)
    monkeypatch.setattr(sparse.csr_array, "toarray", lambda self: heights.append(self.shape[0]) or toarray(self))
    rows = TrainingSet(mv.Views([words]), np.arange(80), "standard", np.random.default_rng(0), 5)
    list(Batches([rows], np.ones(1, bool), torch.device("cpu")))
    assert heights == [16] * 5


def test_sparse_and_dense_views_weigh_alike():
    rng = np.random.default_rng(0)
    X = [sparse.csr_array(rng.random((40, 500)) < 0.05), rng.normal(size=(40, 30))]
    np.testing.assert_allclose(small().fit(X).view_errors(X).mean(0), 1, rtol=0.2)


def test_global_state_is_left_alone_and_does_not_matter():
    X, state = mixed_views(20), torch.get_rng_state()
    expected = small("tf", device="cpu").fit(X).anomaly_score(X)
    with torch.no_grad():
        np.testing.assert_array_equal(small("tf", device="cpu").fit(X).anomaly_score(X), expected)
    assert torch.equal(state, torch.get_rng_state())


@pytest.mark.parametrize("method", ["dae", "dcca"])
def test_divergence_is_an_error_and_leaves_the_earlier_fit(method):
    detector, X = small(method).fit(mixed_views(40)), mixed_views(40)
    expected = detector.anomaly_score(X)
    with pytest.raises(mv.InputError, match="lower learning_rate"):
        detector.set_params(learning_rate=1e30).fit(X.select(["table", "words"]))
    np.testing.assert_array_equal(detector.anomaly_score(X), expected)


def test_a_model_for_a_gpu_that_is_absent_scores_on_the_cpu(tmp_path):
    detector = small(device="cpu").fit(X := mixed_views(20))
    expected = detector.anomaly_score(X)
    mv.save(detector.set_params(device="cuda:99"), tmp_path / "model.mv")
    np.testing.assert_array_equal(mv.load(tmp_path / "model.mv").anomaly_score(X), expected)


@needs_gpu
@pytest.mark.parametrize("method", deep.METHODS)
def test_a_gpu_trains_as_the_cpu_does(method):
    X, state = mixed_views(48), torch.cuda.get_rng_state()
    gpu, cpu = (small(method, device=device, calibration="auto").fit(X) for device in ("cuda", "cpu"))
    expected = cpu.anomaly_score(X)
    # Distances from Deep SVDD's centre come near zero, where rounding is large beside them.
    np.testing.assert_allclose(gpu.explain(X).anomaly_score, expected, rtol=0.02, atol=0.02 * expected.mean())
    assert torch.equal(state, torch.cuda.get_rng_state())


@needs_gpu
def test_a_model_fitted_on_a_gpu_loads_without_one(tmp_path):
    images = np.random.default_rng(0).random((30, 3, 8, 8))
    detector = small("tf", device="cuda").fit([images, images[:, 0, 0]])
    mv.save(detector, tmp_path / "model.mv")
    np.savez(tmp_path / "data.npz", images=images, scores=detector.anomaly_score([images, images[:, 0, 0]]))
    script = """
import manyview as mv, numpy as np, torch
assert not torch.cuda.is_available()
images, scores = np.load("data.npz").values()
np.testing.assert_allclose(mv.load("model.mv").anomaly_score([images, images[:, 0, 0]]), scores, rtol=1e-5)
"""
    subprocess.run(
        [sys.executable, "-c", script], cwd=tmp_path, env=os.environ | {"CUDA_VISIBLE_DEVICES": ""}, check=True
    )

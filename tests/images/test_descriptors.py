import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from image_samples import stained, stripes, write_images
from scipy.ndimage import gaussian_filter, map_coordinates
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline

import manyview as mv
from manyview import InputError
from manyview.core.blocks import dense
from manyview.extract.images import Descriptors, local, texture
from manyview.extract.images.coding import Dictionary

IMAGES = stripes(12)


@pytest.fixture(scope="module")
def fitted():
    return Descriptors().fit(IMAGES)


def test_the_papers_views(fitted):
    views = fitted.transform(IMAGES)
    assert views.names == ["colour", "gist", "hog2x2", "hog3x3", "lbp", "sift"]
    assert views.widths == [5376, 512, 5376, 5376, 1239, 5376]
    np.testing.assert_allclose(np.linalg.norm(dense(views["sift"]), axis=1), 1, rtol=1e-5)


def test_every_view_sees_a_change(fitted):
    usual, alike = fitted.transform(IMAGES), fitted.transform(np.roll(IMAGES, 1, axis=2))
    odd = fitted.transform(stained(stripes(12, seed=2, across=True)))
    for name in usual.names:
        near, far = (np.linalg.norm(dense(views[name] - usual[name]), axis=1) for views in (alike, odd))
        assert far.mean() > near.mean(), name


def test_an_image_is_the_same_alone_in_a_batch_and_from_a_file(fitted, tmp_path):
    images = stripes(40, seed=3)
    together = np.asarray(fitted.transform(images)[[5, 39]])
    np.testing.assert_allclose(np.asarray(fitted.transform(images[5:6])), together[:1], atol=1e-6)
    write_images(tmp_path, images[[5, 39]])
    np.testing.assert_allclose(np.asarray(fitted.transform(tmp_path)), together, atol=1e-6)


def test_one_seed_gives_one_dictionary_and_it_is_saved(fitted, tmp_path):
    mv.save(clone(fitted).fit(IMAGES), tmp_path / "d.mv")
    again = mv.load(tmp_path / "d.mv").transform(IMAGES[:2])
    np.testing.assert_allclose(np.asarray(again), np.asarray(fitted.transform(IMAGES[:2])), atol=1e-3)


def test_an_unreadable_image_is_named_and_keeps_its_row(fitted, tmp_path, caplog):
    paths = write_images(tmp_path, IMAGES[:3])
    paths[1].write_text("not an image")
    views = fitted.transform(paths)
    assert views.present.tolist() == [[True] * 6, [False] * 6, [True] * 6]
    np.testing.assert_allclose(np.asarray(views[2]), np.asarray(fitted.transform(IMAGES[2:3])), atol=1e-6)
    assert caplog.text.count("001.png") == 1
    assert not fitted.transform(paths[1:2]).present.any()


@given(st.integers(0, 255), st.integers(1, 70), st.integers(1, 70))
def test_blank_images_of_any_size_give_finite_views(fitted, level, height, width):
    assert np.isfinite(np.asarray(fitted.transform([np.full((height, width), level, "u1")]))).all()


def test_dictionaries_can_be_learned_from_blank_images():
    assert np.isfinite(np.asarray(Descriptors().fit(np.zeros((2, 28, 28), "u1")).transform(IMAGES[:2]))).all()


def test_in_a_pipeline():
    images, labels = np.concatenate([IMAGES, stripes(12, across=True)]), np.repeat([0, 1], 12)
    pipeline = make_pipeline(Descriptors(["gist", "lbp"]), mv.Classifier())
    assert cross_val_score(pipeline, images, labels, cv=2).tolist() == [1, 1]


def test_mistakes_are_named(fitted):
    with pytest.raises(InputError, match="did you mean 'colour'"):
        Descriptors(["color"]).fit(IMAGES)
    with pytest.raises(InputError, match="24 to 256"):
        Descriptors(size=8).fit(IMAGES)
    with pytest.raises(InputError, match="cameras are 'top', but in the fit they were none"):
        fitted.transform({"top": IMAGES})
    with pytest.raises(NotFittedError):
        Descriptors().transform(IMAGES)


def test_codes_solve_the_constrained_least_squares():
    rng = np.random.default_rng(0)
    dictionary = Dictionary(rng.normal(size=(10, 6, 60)).astype("f4"), rng)
    values = rng.normal(size=(1, 6, 20)).astype("f4")
    nearest, weights = dictionary.codes(values)
    for value, words, found in zip(values[0].T, nearest.T, weights.T, strict=True):
        assert words.tolist() == np.argsort(np.linalg.norm(dictionary.words - value, axis=1))[:3].tolist()
        gram = (dictionary.words[words] - value) @ (dictionary.words[words] - value).T
        expected = np.linalg.solve(gram + 1e-4 * np.trace(gram) * np.eye(3), np.ones(3))
        np.testing.assert_allclose(found, expected / expected.sum(), atol=1e-3)


def test_binary_patterns_sample_a_circle():
    images = np.random.default_rng(0).uniform(0, 255, (2, 12, 12)).astype("f4")
    y, x = np.mgrid[1:11, 1:11]
    for image, codes in zip(images, texture.binary_patterns(images), strict=True):
        angles = np.arange(8) * np.pi / 4
        ring = [map_coordinates(image, [y - np.sin(a), x + np.cos(a)], order=1, mode="nearest") for a in angles]
        np.testing.assert_array_equal(codes, sum((values >= image[y, x]) << bit for bit, values in enumerate(ring)))


def cell_histogram(image, centre, width, directions):
    """One cell's bilinear votes, pixel by pixel."""
    down, right = np.gradient(image)
    turns = np.arctan2(down, right)[..., None] * directions / (2 * np.pi) - np.arange(directions)
    votes = np.hypot(down, right)[..., None] * (
        1 - np.abs((turns + directions / 2) % directions - directions / 2)
    ).clip(0)
    rows, columns = ((1 - np.abs(np.arange(len(image)) + 0.5 - place) / width).clip(0) for place in centre)
    return np.einsum("y,x,yxd->d", rows, columns, votes)


def test_hog_at_a_corner_is_that_of_the_padded_image():
    image = np.random.default_rng(0).integers(256, size=(32, 32), dtype="u1")
    padded = np.pad(image.astype(float), 22, "symmetric")
    places = 22.5 + np.array([-12, -4, 4])
    cells = np.array([[cell_histogram(padded, (y, x), 8, 18) for x in places] for y in places])
    energy = ((cells[..., :9] + cells[..., 9:]) ** 2).sum(2)
    clipped = [np.minimum(cells[1, 1] / np.sqrt(energy[y : y + 2, x : x + 2].sum()), 0.2) for y, x in np.ndindex(2, 2)]
    found = local.hog(np.dstack([image] * 3)[None], 2).values.reshape(31, 4, -1)[:, 0, 0]
    np.testing.assert_allclose(found[:18], sum(clipped) / 2, atol=1e-5)
    np.testing.assert_allclose(found[27:], np.sum(clipped, axis=1) / 18**0.5, atol=1e-5)


def test_sift_is_the_clipped_histogram_of_the_blurred_image():
    image = np.random.default_rng(0).integers(256, size=(32, 32), dtype="u1")
    blurred, places = gaussian_filter(image.astype(float), 0.8), 4 * np.array([-1.5, -0.5, 0.5, 1.5])
    expected = np.array([[cell_histogram(blurred, (10 + y, 16 + x), 4, 8) for x in places] for y in places])
    expected = np.minimum(expected / np.linalg.norm(expected), 0.2).transpose(2, 0, 1).ravel()
    # After the 25 patches of 8 pixels, the second of 16.
    found = local.sift(np.dstack([image] * 3)[None]).values[0, :, 26]
    np.testing.assert_allclose(found, expected / np.linalg.norm(expected), atol=1e-4)


def test_colour_counts_the_nearest_palette_colours():
    palette = np.linspace([0, 0, 0], [245, 0, 0], 50, dtype="f4")
    image = np.zeros((1, 24, 24, 3), "u1")
    image[0, :2, :, 0] = 51
    histogram = local.colour(image, palette).values[0, :, 0]
    np.testing.assert_allclose(histogram[[0, 10]], np.array([3, 1]) / 10**0.5, rtol=1e-6)


def test_gist_answers_to_orientation():
    by_orientation = [texture.gist(stripes(1, across=across)).reshape(4, 8, 16).sum((0, 2)) for across in (True, False)]
    assert [response.argmax() for response in by_orientation] == [0, 4]

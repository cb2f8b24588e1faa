import tracemalloc

import numpy as np
import pytest
from command_line import refusal, run
from image_samples import QUICK_RESNET, RESNET, stained, stripes, write_images
from PIL import Image
from sklearn.base import clone
from sklearn.metrics import roc_auc_score

import manyview as mv
from manyview import InputError
from manyview.extract.images import Backbones, Descriptors, read_images
from manyview.model.scores import concatenate_columns
from manyview.model.sources.images import ImageSource
from manyview.options.images import ImageOptions


def image_model(estimator, options):
    return mv.Model(estimator, ImageSource(options))


def mvtec(root, side):
    write_images(root / "train/good", stripes(30, side))
    write_images(root / "test/good", stripes(4, side, seed=1))
    write_images(root / "test/stain", stained(stripes(4, side, seed=2)))
    write_images(root / "ground_truth/stain", np.zeros((4, side, side), "u1"))
    return root


def scored(model, paths):
    return concatenate_columns([scores.columns for scores in model.score(paths)])


@pytest.fixture(scope="module", params=["descriptors", "backbone"])
def case(request, tmp_path_factory):
    """A detector, as loaded from its file, and its folder."""
    small = request.param == "descriptors"
    root = mvtec(tmp_path_factory.mktemp("parts"), 32 if small else 96)
    options = ImageOptions() if small else ImageOptions(backbone=[QUICK_RESNET], precision="float32")
    options.keep_images = True
    mv.save(image_model(mv.Detector(0.1, random_state=0), options).fit(root), root / "model.mv")
    model = mv.load(root / "model.mv")
    assert isinstance(model.extractor, Descriptors if small else Backbones)
    return model, root


def test_only_training_images_are_fitted_and_stains_are_flagged(case):
    model, root = case
    assert all(name.startswith("train/good/") for name in model.encoding.encoders[0].galleries[""].ids)
    columns = scored(model, root / "test")
    assert columns["id"][[0, 7]].tolist() == ["good/000.png", "stain/003.png"]
    assert columns["is_anomaly"][4:].all()
    assert columns["anomaly_score"][:4].max() < columns["anomaly_score"][4:].min()


def test_one_image_is_scored_alone(case):
    model, root = case
    alone = scored(model, root / "test/stain/001.png")
    assert alone["id"].tolist() == ["001.png"]
    assert alone["anomaly_score"][0] == pytest.approx(scored(model, root / "test")["anomaly_score"][5], rel=1e-3)


def test_an_unreadable_image_is_named_and_left_unscored(case, tmp_path, caplog):
    model, root = case
    for name in ("a.png", "c.PNG"):
        (tmp_path / name).write_bytes((root / "test/stain/000.png").read_bytes())
    (tmp_path / "b.jpg").write_bytes(b"\xff\xd8\xff")
    scores = scored(model, tmp_path)["anomaly_score"]
    assert np.isnan(scores).tolist() == [False, True, False]
    assert scores[0] == pytest.approx(scores[2], rel=1e-4)
    assert "b.jpg" in caplog.text
    assert model.source.pictures(model, next(iter(model.score([tmp_path])))[[1]]) == []


def test_pictures_show_the_nearest_normal_image_and_the_stain(case, tmp_path):
    model, root = case
    kept = model.encoding.encoders[0].galleries[""].ids[7]
    original = np.asarray(Image.open(root / kept))[None]
    write_images(tmp_path, np.concatenate([original, stained(original)]))
    samples = next(model.read([tmp_path]))
    assert model.source.pictures(model, model.score_records(samples[[0]], {}))[1].caption == f"Nearest normal: {kept}"
    image, nearest, heat = (
        picture.pixels for picture in model.source.pictures(model, model.score_records(samples[[1]], {}))
    )
    assert image.shape == nearest.shape == heat.shape == (192, 192, 3)
    coloured = np.ptp(heat, axis=2) > 60
    assert coloured[38, 144]
    assert not coloured[120:].any()


def test_by_default_a_model_holds_no_picture_or_name_and_still_maps_the_stain(case, tmp_path):
    kept, root = case
    options = [f"--backbone={name}" for name in kept.options.backbone]
    run("fit", root, "-o", tmp_path / "m.mv", "--precision=float32", *options)
    for mark in (b"\xff\xd8\xff\xe0\x00\x10JFIF", b"007.png"):
        assert mark in (root / "model.mv").read_bytes()
        assert mark not in (tmp_path / "m.mv").read_bytes()
    model = mv.load(tmp_path / "m.mv")
    samples = next(model.read([root / "test"]))
    calm, hot = (
        np.ptp(model.source.pictures(model, model.score_records(samples[[row]], {}))[1].pixels, axis=2) > 60
        for row in (0, 4)
    )
    assert hot[38, 144]
    assert not hot[120:].any()
    assert calm.mean() < hot.mean() / 2


def test_dictionary_images_do_not_calibrate(tmp_path, monkeypatch):
    seen, fit = [], Descriptors.fit
    monkeypatch.setattr(Descriptors, "fit", lambda self, X: seen.extend(path.name for path in X) or fit(self, X))
    write_images(tmp_path, stripes(15))
    model = image_model(mv.Detector(0.2), ImageOptions(keep_images=True)).fit(tmp_path, normal=[tmp_path.name])
    assert len(seen) == 3
    assert sorted([*seen, *model.encoding.encoders[0].galleries[""].ids]) == read_images(tmp_path).ids.tolist()
    assert len(model.alarm.calibrator.scores) == 12


def test_cameras_are_views_and_one_may_be_missing(tmp_path):
    write_images(tmp_path / "train/top", stripes(20))
    write_images(tmp_path / "train/side", stripes(20, across=True)[:, ::2])
    write_images(tmp_path / "new/top", stripes(2, seed=1))
    write_images(tmp_path / "new/side", stained(stripes(1, seed=1)))
    model = image_model(mv.Detector(0.1), ImageOptions(cameras=True)).fit(tmp_path / "train")
    (scores,) = model.score(tmp_path / "new")
    assert scores.columns["top_view"][0].startswith("side.")
    assert np.isnan(scores.columns["score_side.gist"]).tolist() == [False, True]
    assert scores.scored.all()
    assert [picture.pixels.shape[0] for picture in model.source.pictures(model, scores[[0]])] == [96] * 2 + [192] * 2
    assert len(model.source.pictures(model, scores[[1]])) == 2


@pytest.mark.parametrize("backbone", [[], [QUICK_RESNET]])
def test_a_classifier(tmp_path, backbone):
    for split, count, seed in [("train", 8, 0), ("test", 2, 1)]:
        write_images(tmp_path / split / "across", stripes(count, seed=seed, across=True))
        write_images(tmp_path / split / "down", stripes(count, seed=seed))
    model = image_model(mv.Classifier(), ImageOptions(backbone=backbone)).fit(tmp_path)
    (scores,) = model.score(tmp_path / "test")
    assert scores.columns["prediction"].tolist() == ["across", "across", "down", "down"]
    assert "patches" not in scores.views.names
    assert [picture.caption for picture in model.source.pictures(model, scores[[0]])] == ["This image"]


def test_extract_fits_on_the_training_split_alone(case):
    fitted, root = case
    data = ImageSource(fitted.options).extract(root)
    assert data.split.tolist() == ["test"] * 8 + ["train"] * 30
    extractor, samples = clone(fitted.extractor), read_images(root)
    expected = mv.Views.concatenate([extractor.fit_transform(samples[8:]), extractor.transform(samples[:8])])
    np.testing.assert_allclose(np.asarray(data.views[np.r_[8:38, :8]]), np.asarray(expected), atol=1e-3)


def test_an_extracted_patch_view_is_still_a_score(tmp_path):
    run("extract", mvtec(tmp_path / "parts", 64), "--backbone", f"{RESNET}@64", "-o", tmp_path / "views.npz")
    run("fit", tmp_path / "views.npz", "-o", tmp_path / "m.mv")
    model = mv.load(tmp_path / "m.mv")
    views = next(iter(model.score(tmp_path / "views.npz"))).views[[0, 0]]
    views["patches"][:, 0] = -50, 50
    assert model.estimator.predict(views)[1] == -1
    assert model.estimator.anomaly_score(views)[0] < model.estimator.anomaly_score(views)[1] - 10


def test_memory_does_not_grow_with_the_pixels(tmp_path):
    Image.fromarray(stripes(1, 256)[0]).save(tmp_path / "a.bmp")
    descriptors = Descriptors(["lbp"]).fit(tmp_path)
    tracemalloc.start()
    descriptors.transform([tmp_path / "a.bmp"] * 200)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 200 * 256 * 256 * 3 / 4


def test_descriptors_and_backbones_exclude_each_other(tmp_path):
    write_images(tmp_path, stripes(3))
    with pytest.raises(InputError, match="not both"):
        image_model(mv.Detector(), ImageOptions(descriptors=True, backbone=[RESNET])).fit(tmp_path)


def test_bottle(data_dir):
    options = ImageOptions(backbone=[RESNET], precision="float32")
    model = image_model(mv.Detector(), options).fit(sorted((data_dir / "images/bottle/train/good").iterdir())[::3])
    (scores,) = model.score(data_dir / "images/bottle/test")
    assert roc_auc_score(scores.samples.labels != "good", scores.columns["anomaly_score"]) > 0.98


def test_copies_of_training_images_do_not_lower_the_threshold(case, tmp_path, caplog):
    model, root = case
    write_images(tmp_path, np.concatenate([stripes(30, Image.open(root / "test/good/000.png").width)] * 2))
    twice = image_model(clone(model.estimator), model.options).fit(tmp_path)
    assert twice.threshold == pytest.approx(model.threshold, rel=1e-3)
    assert "030.png" in caplog.text


@pytest.mark.parametrize("normal", [[], ["good"]])
def test_training_images_need_no_folder_of_their_own(tmp_path, normal):
    write_images(tmp_path / "train", stripes(10))
    write_images(tmp_path / "test/good", stripes(2, seed=1))
    samples, rows = image_model(mv.Detector(), ImageOptions()).read_for_fit(tmp_path, normal)
    assert samples.ids[rows].tolist() == [f"train/{number:03}.png" for number in range(10)]


@pytest.mark.parametrize(("train", "test"), [("training_set", "test_set"), ("train", "val")])
def test_other_names_of_splits_are_not_taken_for_classes(tmp_path, train, test):
    for folder in (f"{train}/cat", f"{train}/dog", f"{test}/cat"):
        write_images(tmp_path / folder, stripes(1))
    samples = read_images(tmp_path)
    found = sorted(zip(samples.split, samples.labels, strict=True))
    assert found == [("test", "cat"), ("train", "cat"), ("train", "dog")]


def test_folders_keep_their_labels_however_they_are_given(case, tmp_path):
    model, root = case
    assert next(model.read([root / "test/good"])).labels.tolist() == ["good"] * 4
    samples = read_images([root / "train/good", root / "test"])
    assert set(zip(samples.split, samples.labels, strict=True)) == {
        ("train", "good"),
        ("test", "good"),
        ("test", "stain"),
    }
    for folder in ("good/top", "good/side", "bad/top", "bad/side"):
        write_images(tmp_path / folder, stripes(1))
    assert read_images([tmp_path / "good", tmp_path / "bad"], cameras=True).labels.tolist() == ["good", "bad"]


def test_views_that_were_learnt_in_separate_extracts_are_not_compared(tmp_path):
    first, second = tmp_path / "first.npz", tmp_path / "second.mat"
    for seed, output in enumerate((first, second)):
        write_images(tmp_path / output.stem, stripes(22, 24, seed=seed))
        run("extract", tmp_path / output.stem, "--descriptors", "-o", output)
    run("fit", first, "-o", tmp_path / "m.mv")
    run("score", tmp_path / "m.mv", first)
    assert "separate runs" in refusal("score", tmp_path / "m.mv", second)
    assert "separate runs" in refusal("fit", first, second, "--combine", "rows", "-o", tmp_path / "m.mv")

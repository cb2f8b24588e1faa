"""The job on a line: where the defect is, marked pictures, feedback, and figures by pixel."""

import base64
import shutil

import numpy as np
import pytest
from command_line import read_csv, refusal, run
from hypothesis import given, settings
from hypothesis import strategies as st
from image_samples import QUICK_RESNET, stripes, write_images
from live_samples import serving
from PIL import Image, ImageOps
from sklearn.metrics import roc_auc_score

import manyview as mv
from manyview.core.heat import HeatMap
from manyview.model.evaluation import evaluate
from manyview.model.pixel_figures import count_pixels, figures_of_counts

SIDE = 96
STAIN, LABEL = (60, 10, 80, 30), (10, 60, 34, 84)
SIDES = ("left", "top", "right", "bottom")


def painted(images, box=STAIN, colour=(220, 20, 20)):
    images = images.copy()
    images[:, box[1] : box[3], box[0] : box[2]] = colour
    return images


def labelled(count, seed):
    """With a chequered sticker, which is no defect."""
    return painted(stripes(count, SIDE, seed), LABEL, 255 * (np.indices((24, 24, 1)).sum(0) // 4 % 2))


def holds_centre(box, of, scale=1):
    left, top, right, bottom = (float(box[side]) / scale for side in SIDES)
    return left < (of[0] + of[2]) / 2 < right and top < (of[1] + of[3]) / 2 < bottom and right - left < SIDE * 0.7


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    root = tmp_path_factory.mktemp("line")
    write_images(root / "parts/test/good", stripes(4, SIDE, seed=1))
    write_images(root / "parts/test/stain", painted(stripes(4, SIDE, seed=2)))
    masks = painted(np.zeros((4, SIDE, SIDE), np.uint8), colour=255)
    for path in write_images(root / "parts/ground_truth/stain", masks):
        path.rename(path.with_stem(f"{path.stem}_mask"))
    write_images(root / "train", stripes(30, SIDE))
    for name, options in {"backbone": ["--backbone", QUICK_RESNET], "descriptors": ["--descriptors"]}.items():
        run("fit", root / "train", "-o", root / f"{name}.mv", "--precision", "float32", *options)
    shutil.rmtree(root / "train")
    return root


@pytest.fixture(params=["backbone", "descriptors"])
def model(request, root):
    return root / f"{request.param}.mv"


def test_findings_and_marked_pictures_say_where_the_defect_is(model, root, tmp_path):
    outputs = ["--findings", tmp_path / "found.csv", "--annotate", tmp_path / "marked"]
    rows = run("score", model, root / "parts/test", *outputs).rows
    first = {finding["id"]: finding for finding in reversed(read_csv(tmp_path / "found.csv"))}
    assert first.keys() == {row["id"] for row in rows if row["is_anomaly"] == "1"}
    for row in rows[4:]:
        assert holds_centre(first[row["id"]], STAIN)
        assert row["reason"].startswith("an unusual area of ")
        assert "pixels at the top right" in row["reason"]
        assert "unlike the normal samples" not in row["reason"]
    written = {str(path.relative_to(tmp_path / "marked")) for path in (tmp_path / "marked").rglob("*.jpg")}
    assert written == {f"{name}.{kind}.jpg" for name in first for kind in ("marked", "heat")}
    box = [round(float(first["stain/000.png"][side])) for side in SIDES]
    marked, heat = (np.asarray(Image.open(tmp_path / f"marked/stain/000.png.{k}.jpg"), int) for k in ("marked", "heat"))
    frame = marked[box[3], box[0] : box[2]]
    assert (frame[:, 0] - frame[:, 2]).mean() > 50
    assert np.ptp(heat[20, 70]) > 60 > np.ptp(heat[80, 10])


def test_boxes_are_in_the_pixels_of_a_large_turned_photograph(root, tmp_path):
    upright = (
        Image.fromarray(painted(stripes(1, SIDE, seed=3))[0]).resize((SIDE * 10, SIDE * 10)).crop((0, 0, 960, 900))
    )
    exif = Image.Exif()
    exif[274] = 6
    upright.rotate(90, expand=True).save(path := tmp_path / "a.jpg", exif=exif, quality=95)
    assert ImageOps.exif_transpose(Image.open(path)).size == (960, 900)
    model = mv.load(root / "backbone.mv")
    assert holds_centre(model.score(path).findings().iloc[0], STAIN, scale=10)
    model.annotate(path, tmp_path / "marked")
    assert Image.open(tmp_path / "marked/a.jpg.marked.jpg").size == (960, 900)


def test_marked_pictures_stay_out_of_the_input(root, tmp_path):
    test, model = root / "parts/test", root / "descriptors.mv"
    assert "inside the input" in refusal("score", model, test, "--annotate", test / "marked")
    assert "name a folder" in refusal("score", model, test, "--annotate", model)
    with pytest.raises(mv.InputError, match="pictures or of video"):
        mv.fit([{"flow": row % 7} for row in range(40)]).annotate([{"flow": 1}], tmp_path)


def test_the_service_answers_with_the_boxes(root):
    files = [root / "parts/test" / name for name in ("stain/000.png", "good/000.png")]
    with serving(root / "descriptors.mv") as (client, _):
        rows = [{"image": base64.b64encode(file.read_bytes()).decode()} for file in files]
        stained, good = client.post("/score", json=rows).json()
    assert holds_centre(stained["findings"][0], STAIN)
    assert bool(good["findings"]) == bool(good["is_anomaly"])


def test_a_finding_names_its_camera(tmp_path):
    for camera in ("top", "side"):
        write_images(tmp_path / "train" / camera, stripes(26, seed=len(camera)))
    write_images(tmp_path / "new/top", stripes(1, seed=1))
    write_images(tmp_path / "new/side", painted(stripes(1, seed=2), (20, 3, 28, 11)))
    model = mv.fit(tmp_path / "train", cameras=True)
    first = model.score(tmp_path / "new").findings().iloc[0]
    assert (first["column"], first["reason"][:28]) == ("side", "camera side: an unusual area")
    model.annotate(tmp_path / "new", tmp_path / "marked")
    assert len(list((tmp_path / "marked").glob("000.png.*.heat.jpg"))) == 2
    assert not mv.update(model, accept=tmp_path / "new").score(tmp_path / "new").columns["is_anomaly"].any()


def test_an_accepted_kind_passes_and_defects_stay_flagged(root, tmp_path):
    write_images(tmp_path / "fine", labelled(5, seed=4))
    write_images(tmp_path / "new/0 sticker", labelled(6, seed=5))
    write_images(tmp_path / "new/1 both", painted(labelled(3, seed=6)))
    write_images(tmp_path / "new/2 stain", painted(stripes(3, SIDE, seed=7)))
    assert mv.load(root / "backbone.mv").score(tmp_path / "new").columns["is_anomaly"].all()
    told = run("update", root / "backbone.mv", "--accept", tmp_path / "fine", "-o", tmp_path / "m.mv").err
    assert "5 of them were flagged, and 0 are now" in told
    results = mv.load(tmp_path / "m.mv").score(tmp_path / "new")
    assert results.columns["is_anomaly"][:6].sum() <= 1
    assert results.columns["is_anomaly"][6:].all()
    write_images(tmp_path / "batch", np.concatenate([labelled(12, seed=9), stripes(24, SIDE, seed=10)]))
    assert mv.load(tmp_path / "m.mv").score(tmp_path / "batch").events().empty
    found = results.findings()
    assert holds_centre(found[found["id"] == "1 both/000.png"].iloc[0], STAIN)


def test_the_latest_word_on_a_picture_holds(model, root, tmp_path):
    (picture,) = write_images(tmp_path / "sticker", labelled(1, seed=4))
    accepted = mv.update(mv.load(model), accept=picture)
    assert not accepted.score(picture).columns["is_anomaly"][0]
    rejected = mv.update(accepted, anomalies=picture.parent)
    assert rejected.score(picture).columns["is_anomaly"][0]
    assert not accepted.score(picture).columns["is_anomaly"][0]
    assert not mv.update(rejected, accept=picture).score(picture).columns["is_anomaly"][0]


def test_known_defects_are_named(model, root, tmp_path):
    write_images(tmp_path / "ink", painted(stripes(5, SIDE, seed=8)))
    run("update", model, "--anomalies", tmp_path / "ink", "-o", tmp_path / "m.mv")
    rows = run("score", tmp_path / "m.mv", root / "parts/test/stain").rows
    assert {(row["is_anomaly"], row["resembles"]) for row in rows} == {("1", "ink")}


def test_evaluation_reads_the_masks(model, root, tmp_path):
    figures = run("evaluate", model, root / "parts/test", "--normal", "good", "--json").json
    assert figures["pixel_auroc"] > 0.95
    assert figures["aupro"] > 0.85
    assert "AUPRO" in run("evaluate", model, root / "parts/test", "--normal", "good").out
    assert "aupro" not in evaluate(
        mv.load(model), shutil.copytree(root / "parts/test", tmp_path / "a/b/c/test"), "good"
    )


def test_pixel_figures_match_their_definitions():
    rng, mask = np.random.default_rng(0), np.zeros((60, 60), bool)
    mask[5:35, 5:35] = mask[50:53, 50:53] = True
    heat = np.exp(rng.normal(0, 0.4, mask.shape) + 0.5 * mask)
    expected = roc_auc_score(mask.ravel(), heat.ravel())
    assert figures_of_counts(count_pixels(heat, mask))["pixel_auroc"] == pytest.approx(expected, abs=1e-3)
    # Each defect counts alike, so one that is wholly missed costs half, however small it is.
    heat[5:35, 5:35], heat[50:53, 50:53] = 100, 0.02
    assert figures_of_counts(count_pixels(heat, mask))["aupro"] == pytest.approx(0.5, abs=1e-3)


@settings(max_examples=40, deadline=None)
@given(st.integers(0, 1000), st.integers(1, 3000), st.integers(1, 3000))
def test_boxes_lie_in_the_picture_and_the_first_holds_the_hottest_place(seed, height, width):
    values = np.exp(np.random.default_rng(seed).normal(0, 0.4, (12, 9)))
    boxes, (y, x) = HeatMap(values, (height, width)).boxes(), np.unravel_index(values.argmax(), values.shape)
    assert all(0 <= left < right <= width and 0 <= top < bottom <= height for left, top, right, bottom in boxes)
    assert boxes[0][0] <= (x + 0.5) * width / 9 <= boxes[0][2]
    assert boxes[0][1] <= (y + 0.5) * height / 12 <= boxes[0][3]


def test_two_defects_get_a_box_each_and_a_calm_picture_none():
    values = np.full((10, 10), 0.5)
    assert HeatMap(values, (100, 200)).boxes() == []
    values[1:3, 1:4], values[3, 1], values[7, 8] = 6, 2.5, 2
    assert HeatMap(values, (100, 200)).boxes() == [(20, 10, 80, 30), (160, 70, 180, 80)]

"""The figures of docs/reference/images.md. MANYVIEW_DATA is a folder that has images/.

python benchmarks/images.py [SET...] [--method manyview] [--method patchcore] [--backbone NAME]... [--most N]
    [--feedback]

Times are processor seconds, starting from the files.
"""

import argparse
import os
import tempfile
import time
from pathlib import Path

import long_photographs
import numpy as np
from patchcore import PatchCore
from PIL import Image, ImageDraw
from sklearn.metrics import roc_auc_score

import manyview as mv
from manyview.core.calibration import evenly_spaced
from manyview.extract.images import read_images
from manyview.io.image_masks import mask_folder, read_mask
from manyview.model.pixel_figures import count_pixels, figures_of_counts

IMAGES = Path(os.environ["MANYVIEW_DATA"]) / "images"
# Each set's folder, or None if it is made here, and its normal class.
SETS = {
    "tiles": ("tiles", "good"),
    "bottle": ("bottle", "good"),
    "cats": ("cats_vs_dogs", "cat"),
    "dogs": ("cats_vs_dogs", "dog"),
    "tall": (None, "good"),
    "large": (None, "good"),
}


class Manyview:
    """What `manyview fit` and `manyview score` do. Unlike PatchCore's, its fit includes loading the network."""

    def __init__(self, backbone, precision):
        self.options = {"backbone": backbone or ["default"], "precision": precision}

    def fit(self, files):
        self.model = mv.fit(list(files), **self.options)
        return self

    def anomaly_score(self, files):
        batches = list(self.model.score(list(files)))
        order = {path: row for row, path in enumerate(path for one in batches for path in one.samples.columns["image"])}
        rows = [order[path.absolute()] for path in files]
        findings = [own for batch in batches for own in batch.findings]
        heat = np.concatenate([batch.views.details[""] for batch in batches])
        self.findings, self.heat = [findings[row] for row in rows], heat[rows]
        return np.concatenate([batch.columns["anomaly_score"] for batch in batches])[rows]


def auroc(anomalous, scores):
    return 100 * roc_auc_score(anomalous, scores)


def split(name, scratch):
    """Return the training and the test samples. Where there is no split, the first 70% of each class trains."""
    folder, normal = SETS[name]
    samples = read_images(IMAGES / folder if folder else long_photographs.write(name, IMAGES / "tiles", scratch))
    if samples.split is None:
        samples.split = np.full(len(samples), "test", "U5")
        for label in np.unique(samples.labels):
            rows = np.flatnonzero(samples.labels == label)
            samples.split[rows[: round(0.7 * len(rows))]] = "train"
    return samples[(samples.split == "train") & (samples.labels == normal)], samples[samples.split == "test"]


def measure(name, method, training, test):
    anomalous, start = test.labels != SETS[name][1], time.process_time()
    method.fit(training.images)
    fitted = time.process_time()
    scores = method.anomaly_score(test.images)
    figures = [
        f"AUROC {auroc(anomalous, scores):.2f}",
        f"fit {fitted - start:.0f} s",
        f"score {time.process_time() - fitted:.0f} s",
    ]
    if isinstance(method, Manyview):
        flagged = scores > method.model.threshold
        for kind, rows in [("anomalous", anomalous), ("normal", ~anomalous)]:
            figures.append(f"flagged {flagged[rows].sum()} of {rows.sum()} {kind}")
        if name == "bottle":
            figures += where_figures(method, test.images, flagged & anomalous)
    print(f"{name}, {type(method).__name__}: {', '.join(figures)}", flush=True)


def where_figures(method, files, caught):
    masks = [read_mask(mask_folder(path), path, heat.size) for path, heat in zip(files, method.heat, strict=True)]
    counts = sum(count_pixels(heat.at(heat.size), mask) for heat, mask in zip(method.heat, masks, strict=True))
    boxes = [(masks[row], *method.findings[row][0].box) for row in np.flatnonzero(caught)]
    touching = sum(mask[top:bottom, left:right].any() for mask, left, top, right, bottom in boxes)
    area = np.median([(right - left) * (bottom - top) / mask.size for mask, left, top, right, bottom in boxes])
    pixel = [f"{name} {100 * figure:.1f}" for name, figure in figures_of_counts(counts).items()]
    return [*pixel, f"first box touches the mask in {touching} of {len(boxes)}, and covers {area:.1%} of the picture"]


def stamped(path, kind, rng, folder):
    """Write a copy with a harmless mark at a random place: an inspector's number, or a green dot."""
    image = Image.open(path).convert("RGB")
    (x, y), size = rng.uniform(0.22, 0.66, 2) * image.size, 0.07 * min(image.size)
    if kind == "number":
        ImageDraw.Draw(image).text((x, y), f"QC{rng.integers(10, 99)}", fill=(230, 230, 230), font_size=size)
    else:
        ImageDraw.Draw(image).ellipse((x, y, x + size, y + size), fill=(40, 200, 60))
    image.save(copy := folder / f"{kind}-{path.stem}.png")
    return copy


def feedback(name, model, test, scratch):
    """Accept four good parts that bear a mark, and score 16 others, and up to 60 defective ones."""
    rng, normal = np.random.default_rng(0), test.labels == SETS[name][1]
    defective = list(test.images[~normal][evenly_spaced((~normal).sum(), 60)])
    for kind in ("number", "dot"):
        marked, start = [stamped(path, kind, rng, scratch) for path in test.images[normal][:20]], time.process_time()
        updated = mv.update(model, accept=marked[:4])
        figures = [f"update {time.process_time() - start:.1f} s"]
        for what, files in [("marked", marked[4:]), ("defective", defective)]:
            before, after = (int(one.score(files).columns["is_anomaly"].sum()) for one in (model, updated))
            figures.append(f"of {len(files)} {what}, {before} flagged before and {after} after")
        print(f"{name}, accepting a {kind}: {', '.join(figures)}", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("sets", nargs="*", metavar="SET", help=", ".join(SETS))
    parser.add_argument("--method", action="append", choices=["manyview", "patchcore"])
    parser.add_argument("--backbone", action="append")
    parser.add_argument("--precision", default="float32")
    parser.add_argument("--most", type=int, default=10**6, help="use at most this many training and test images")
    parser.add_argument("--feedback", action="store_true", help="also accept a harmless kind of mark")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        for name in given.sets or SETS:
            training, test = (part[evenly_spaced(len(part), given.most)] for part in split(name, Path(scratch)))
            for method in given.method or ["manyview", "patchcore"]:
                chosen = PatchCore() if method == "patchcore" else Manyview(given.backbone, given.precision)
                measure(name, chosen, training, test)
                if given.feedback and method == "manyview":
                    feedback(name, chosen.model, test, Path(scratch))


if __name__ == "__main__":
    main()

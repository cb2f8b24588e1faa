"""The figures of docs/results-images.md. MANYVIEW_DATA is a folder that has images/.

python benchmarks/images.py [SET...] [--method manyview] [--method patchcore] [--backbone NAME]... [--most N]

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
from PIL import Image
from sklearn.metrics import roc_auc_score

import manyview as mv
from manyview.core.calibration import evenly_spaced
from manyview.extract.images import Backbones, read_images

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
        self.backbones = Backbones(backbone or "default", patches=True, precision=precision)

    def fit(self, files):
        self.detector = mv.Detector(random_state=0).fit(self.backbones.fit_transform(files))
        return self

    def anomaly_score(self, files):
        return self.detector.anomaly_score(self.backbones.transform(files))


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
        flagged = scores > method.detector.threshold_
        for kind, rows in [("anomalous", anomalous), ("normal", ~anomalous)]:
            figures.append(f"flagged {flagged[rows].sum()} of {rows.sum()} {kind}")
        if name == "bottle":
            masks = np.stack([mask_of(path) for path in test.images])
            heat = method.backbones.heat_maps(test, masks.shape[1:])[""]
            figures.append(f"pixel AUROC {auroc(masks.ravel(), heat.ravel()):.2f}")
    print(f"{name}, {type(method).__name__}: {', '.join(figures)}", flush=True)


def mask_of(path):
    if path.parent.name == "good":
        return np.zeros(Image.open(path).size[::-1], bool)
    mask = Image.open(path.parents[2] / "ground_truth" / path.parent.name / f"{path.stem}_mask.png")
    return np.asarray(mask.convert("L")) > 127


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("sets", nargs="*", metavar="SET", help=", ".join(SETS))
    parser.add_argument("--method", action="append", choices=["manyview", "patchcore"])
    parser.add_argument("--backbone", action="append")
    parser.add_argument("--precision", default="float32")
    parser.add_argument("--most", type=int, default=10**6, help="use at most this many training and test images")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        for name in given.sets or SETS:
            training, test = (part[evenly_spaced(len(part), given.most)] for part in split(name, Path(scratch)))
            for method in given.method or ["manyview", "patchcore"]:
                chosen = PatchCore() if method == "patchcore" else Manyview(given.backbone, given.precision)
                measure(name, chosen, training, test)


if __name__ == "__main__":
    main()

"""The accuracy figures of docs/results-images.md. MANYVIEW_DATA is a folder that has images/.

python benchmarks/images.py photographs [--backbone NAME]...   bottle, and cats against dogs
python benchmarks/images.py descriptors FOLDER [--method dae]  small images, whose views are kept in FOLDER
"""

import argparse
import os
from pathlib import Path

import numpy as np
from PIL import Image
from sklearn.base import clone
from sklearn.metrics import roc_auc_score

import manyview as mv
from manyview.extract.images import Backbones, Descriptors, read_images

IMAGES = Path(os.environ["MANYVIEW_DATA"]) / "images"
SMALL_SETS = {
    "fashion_mnist": Path(os.environ.get("FASHION_MNIST", "/usr/share/datasets/fashion-mnist")),
    "mnist": IMAGES / "mnist",
    "cifar10": IMAGES / "cifar10_sample.tar.gz",
    "breastmnist": IMAGES / "breastmnist.npz",
}
MOST_IMAGES = 2000


def auroc(anomalous, scores):
    return 100 * roc_auc_score(anomalous, scores)


def with_split(samples):
    """Where there is no split, the first 70% of each class trains."""
    if samples.split is None:
        samples.split = np.full(len(samples), "test", "U5")
        for label in np.unique(samples.labels):
            rows = np.flatnonzero(samples.labels == label)
            samples.split[rows[: round(0.7 * len(rows))]] = "train"
    return samples


def photographs(backbones, detector):
    """As `manyview fit` and `manyview evaluate` do it."""
    for folder, normal in [("bottle", "good"), ("cats_vs_dogs", "cat"), ("cats_vs_dogs", "dog")]:
        samples = with_split(read_images(IMAGES / folder))
        training, test = (
            samples[(samples.split == "train") & (samples.labels == normal)],
            samples[samples.split == "test"],
        )
        backbones.set_params(patches=True)
        fitted = clone(detector).fit(backbones.fit_transform(training))
        views, anomalous = backbones.transform(test), test.labels != normal
        flagged = fitted.predict(views) == -1
        print(
            f"{folder}, {normal} normal: AUROC {auroc(anomalous, fitted.anomaly_score(views)):.2f}, flagged "
            f"{flagged[anomalous].sum()} of {anomalous.sum()} anomalous and "
            f"{flagged[~anomalous].sum()} of {(~anomalous).sum()} normal",
            flush=True,
        )
        if folder == "bottle":
            masks = np.stack([mask_of(path) for path in test.images])
            heat = backbones.heat_maps(test, masks.shape[1:])[""]
            print(f"{folder}: pixel AUROC {auroc(masks.ravel(), heat.ravel()):.2f}", flush=True)


def mask_of(path):
    if path.parent.name == "good":
        return np.zeros(Image.open(path).size[::-1], bool)
    mask = Image.open(path.parents[2] / "ground_truth" / path.parent.name / f"{path.stem}_mask.png")
    return np.asarray(mask.convert("L")) > 127


def described(name, folder):
    """The first 2,000 training images a class and the first 2,000 test images, on one unlabelled dictionary."""
    if not (file := folder / f"{name}.npz").exists():
        samples = with_split(read_images(SMALL_SETS[name]))
        parts = [(samples.split == "train") & (samples.labels == label) for label in np.unique(samples.labels)]
        samples = samples[np.concatenate([np.flatnonzero(p)[:MOST_IMAGES] for p in [*parts, samples.split == "test"]])]
        views = Descriptors().fit(samples[samples.split == "train"]).transform(samples)
        mv.write(mv.Dataset(views=views, ids=samples.ids, labels=samples.labels, split=samples.split), file)
    return mv.read(file)


def one_against_the_rest(name, data, detector):
    test, figures = data[data.split == "test"], []
    for label in np.unique(data.labels):
        fitted = clone(detector).fit(data.views[(data.split == "train") & (data.labels == label)])
        figures.append(auroc(test.labels != label, fitted.anomaly_score(test.views)))
    print(f"{name}: AUROC {np.mean(figures):.2f}; by class {' '.join(f'{x:.1f}' for x in figures)}", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("part", choices=["photographs", "descriptors"])
    parser.add_argument("folder", nargs="?", type=Path, default=Path())
    parser.add_argument("--backbone", action="append")
    parser.add_argument("--precision", default="float32")
    parser.add_argument("--method", help="a deep method, in place of the default detector")
    parser.add_argument("--only", action="append", choices=SMALL_SETS)
    given = parser.parse_args()
    detector = mv.DeepDetector(method=given.method, random_state=0) if given.method else mv.Detector(random_state=0)
    if given.part == "photographs":
        photographs(Backbones(given.backbone or "default", precision=given.precision), detector)
    else:
        for name in given.only or SMALL_SETS:
            one_against_the_rest(name, described(name, given.folder), detector.set_params(calibration=None))


if __name__ == "__main__":
    main()

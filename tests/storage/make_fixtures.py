"""Write a small model file of each kind into fixtures/, with inputs and the results that they must keep giving.

Run it once for each format version: `python tests/storage/make_fixtures.py`. Never rewrite the fixtures of a
released version, since users hold such files.
"""

import json
import shutil
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import numpy as np
from PIL import Image

sys.path.insert(0, str(Path(__file__).parents[1]))

from command_line import PUMP_VIEWS, pump, run, with_times, write_csv
from fixture_results import results
from video.scenes import scene, write_video

import manyview as mv
from manyview.classify import METRICS
from manyview.detect.deep import METHODS
from manyview.extract.images import Descriptors
from manyview.model.file.container import FORMAT_VERSION

FOLDER = Path(__file__).with_name("fixtures") / f"format{FORMAT_VERSION}"
TINY = {"hidden": (4,), "latent": 2, "epochs": 2, "random_state": 0}


def arrays(n, seed):
    """Two narrow views, of which one row lacks the first; a bag of words; tiny images; and two classes."""
    rng, labels = np.random.default_rng(seed), np.arange(n) % 2
    views = {"a": rng.normal(size=(n, 3)) + 2 * labels[:, None], "b": rng.normal(size=(n, 2))}
    views["a"][0] = np.nan
    return {**views, "words": rng.random((n, 50)) < 0.1, "image": rng.random((n, 1, 4, 4), "f4")}, labels


def save_estimators():
    """A file holds a dict of estimators, since each is small."""
    X, y = arrays(24, 0)
    X = mv.Views(X)
    narrow = X.select("ab")
    np.savez_compressed(FOLDER / "arrays.npz", **arrays(4, 1)[0])
    files = {
        "detector.mv": {"default": mv.Detector(random_state=0).fit(X)},
        "deep.mv": {name: mv.DeepDetector(method=name, **TINY).fit(narrow) for name in METHODS},
        "convolutional.mv": {"dae": mv.DeepDetector(method="dae", **TINY).fit(X.select(["a", "image"]))},
        "classifiers.mv": {name: mv.Classifier(cls(), random_state=0).fit(narrow, y) for name, cls in METRICS.items()},
    }
    for name, estimators in files.items():
        mv.save(estimators, FOLDER / name)
    return dict.fromkeys(files, "arrays.npz")


def save_models(scratch):
    def log(n, seed, faulty):
        return {**with_times(pump(n, seed, faulty)), "valve": ["open", "half"] * (n // 2)}

    def images(folder, n, seed):
        folder.mkdir()
        for i, frame in enumerate(scene(n, seed)):
            Image.fromarray(frame).resize((24, 24)).save(folder / f"part-{chr(97 + i % 26)}{i // 26}.png")
        return folder

    write_csv(FOLDER / "log.csv", log(8, 1, [5]))
    images(FOLDER / "images", 2, 1)
    write_video(FOLDER / "video.mp4", scene(8, 1, running=range(4, 8)))
    table = [write_csv(scratch / "log.csv", log(40, 0, range(30, 40))), "--id", "name", "--label", "state"]
    fits = {
        "table.mv": ("log.csv", [*table, "--normal", "ok", "--window", 3]),
        "table_classifier.mv": ("log.csv", [*table, *PUMP_VIEWS, "--task", "classify"]),
        "images.mv": ("images", [images(scratch / "images", 5, 0), "--false-alarm-rate", 0.25]),
        "video.mv": ("video.mp4", [write_video(scratch / "video.mp4", scene(30)), "--false-alarm-rate", 0.25]),
    }
    # Two of the six descriptors, one with a dictionary and one without, keep the file small.
    with patch.object(Descriptors.__init__, "__defaults__", (("colour", "lbp"),)):
        for name, (_, arguments) in fits.items():
            run("fit", *arguments, "-o", FOLDER / name)
    return {name: data for name, (data, _) in fits.items()}


if __name__ == "__main__":
    shutil.rmtree(FOLDER, ignore_errors=True)
    FOLDER.mkdir(parents=True)
    with TemporaryDirectory() as scratch:
        inputs = save_estimators() | save_models(Path(scratch))
    expected = {
        name: {"input": data, "results": results(FOLDER / name, FOLDER / data)} for name, data in inputs.items()
    }
    (FOLDER / "expected.json").write_text(json.dumps(expected) + "\n")

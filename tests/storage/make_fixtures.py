"""Write a small model file of each kind into fixtures/, with inputs and the scores and flags that they must keep.

`python tests/storage/make_fixtures.py` writes the current format's folder anew, until that format is released. Users
hold files of a released format, so its folder is never written again.
"""

import json
import shutil
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import timm
import torch
from PIL import Image
from safetensors.torch import save_file
from scipy import sparse

sys.path.insert(0, str(Path(__file__).parents[1]))

import machines
from command_line import PUMP_VIEWS, pump, run, with_times, write_csv
from record_samples import COLOURS, hum, listings, picture, save_picture, save_sound
from storage.user_method import SoftMaxFusion
from storage.verdicts import FIXTURES, verdicts
from video.scenes import scene, write_video

import manyview as mv
from manyview.classify import METRICS
from manyview.detect.deep import METHODS, PlainPrediction, TensorFusion, ViewPrediction
from manyview.extract.images import Descriptors
from manyview.extract.video import VideoObjects
from manyview.model.file.container import FORMAT_VERSION

RELEASED_FORMATS = (1, 2)
TINY = {"hidden": (4,), "latent": 2, "epochs": 2, "random_state": 0}
ROLES = ["--id", "name", "--label", "state"]
DETECT = [*ROLES, "--normal", "ok", "--false-alarm-rate", 0.1]
GEARS = ["--id", "name", "--label", "size", "--view", "all=flow,gear,zone", "--task", "classify"]
FEW_LANDMARKS = ["--set", "n_landmarks=24"]


def arrays(n, seed):
    """Narrow views, of which the first has gaps; a bag of words; tiny images; and two classes."""
    rng, labels = np.random.default_rng(seed), np.arange(n) % 2
    views = {"a": rng.normal(size=(n, 3)) + 2 * labels[:, None]} | {name: rng.normal(size=(n, 2)) for name in "bcdefg"}
    views["a"][0] = views["a"][1, 1] = np.nan
    views["b"][-1] += 9 * seed
    return {**views, "words": rng.random((n, 50)) < 0.1, "image": rng.random((n, 1, 4, 4), "f4")}, labels


def records(n, seed, faulty=(), zones=70):
    """A pump's rows with a machine, a few-valued, an open-ended and a many-valued category, and empty cells."""
    rng, columns = np.random.default_rng(seed), pump(n, seed, faulty)
    return columns | {
        "pressure": ["" if row % 11 == 3 else value for row, value in enumerate(columns["pressure"])],
        "machine": [f"m{row % 3}" for row in range(n)],
        "valve": ["shut" if seed and row == 2 else ["open", "Half", "OPEN", "half", ""][row % 5] for row in range(n)],
        "operator": [f"guest{seed}-{row}" if row % 8 == 1 else f"crew{row % 3}" for row in range(n)],
        "zone": [f"zone {zone}" for zone in rng.permutation(np.arange(max(n, zones)) % zones)[:n]],
        "gear": rng.integers(1, 4 + seed, n),
        "size": np.where(columns["flow"] // 2 % 2, "large", "small"),
    }


def only(columns, *names):
    return {name: columns[name] for name in names}


def images(folder, n, seed, side, **options):
    folder.mkdir(parents=True)
    for i, frame in enumerate(scene(n, seed, **options)):
        Image.fromarray(frame).resize((side, side)).save(folder / f"part-{chr(97 + i % 26)}{i // 26}.png")
    return folder


def save_estimators(folder, scratch):
    """Files that `mv.save` writes. Returns each one's inputs, as the next two functions do."""
    X, y = arrays(24, 0)
    X = mv.Views(X | {"words": sparse.csr_array(X["words"])})
    narrow, wide = X.select("ab"), X.select(["a", "words"])
    np.savez_compressed(folder / "arrays.npz", **arrays(6, 1)[0])
    sensors = ["accel_x", "accel_y", "flow", "pressure"]
    frame, groups = pd.DataFrame(only(pump(30), *sensors)), {"shaking": "accel*", "water": ["flow", "pressure"]}
    write_csv(folder / "frame.csv", only(pump(6, 1, [4]), *sensors[::-1]))
    methods = {name: name for name in METHODS} | {
        "own": SoftMaxFusion(2.0),
        "one way": ViewPrediction(["a"], ["b"]),
        "nested": PlainPrediction(TensorFusion(2)),
    }
    files = {
        ("detectors.mv", "arrays.npz"): {
            "default": mv.Detector(0.1, random_state=0).fit(X.select(["a", "b", "words"])),
            "ranking only": mv.Detector(scaling="minmax", calibration=None, random_state=0).fit(X.select("b")),
        },
        ("deep.mv", "arrays.npz"): {
            **{name: mv.DeepDetector(method, **TINY).fit(narrow) for name, method in methods.items()},
            "seven views": mv.DeepDetector("sum", **TINY).fit(X.select("abcdefg")),
            "convolutional": mv.DeepDetector(late_fusion="min", calibration=None, **TINY).fit(X.select(["b", "image"])),
        },
        ("classifiers.mv", "arrays.npz"): {
            **{name: mv.Classifier(cls(), random_state=0).fit(narrow, y) for name, cls in METRICS.items()},
            "votes": mv.Classifier(n_neighbors=3, calibration=None).fit(wide, np.array(["no", "yes"])[y]),
            "landmarks": mv.Classifier(mv.KernelRidgeMetric(n_landmarks=8), random_state=0).fit(wide, y == 1),
            "batches": mv.FishMML().partial_fit(narrow[:12], y[:12]).partial_fit(narrow[12:], y[12:]),
        },
        ("frames.mv", "frame.csv"): {
            "views": mv.Detector(views=groups, n_landmarks=12, random_state=0).fit(frame),
            "classifier": mv.Classifier(views=groups, random_state=0).fit(frame, frame.flow > 100),
            "to pandas": mv.FishMML().set_output(transform="pandas").fit(frame, frame.flow > 100),
        },
        ("descriptors.mv", "images"): {
            "three": Descriptors(["gist", "hog2x2", "lbp"], size=24).fit(images(scratch / "few", 2, 0, 24))
        },
        ("objects.mv", "video.mp4"): {"paper": VideoObjects("paper").fit(folder / "video.mp4")},
    }
    for (name, _), estimators in files.items():
        mv.save(estimators, folder / name)
    return {name: [data] for name, data in files}


def fit_tables(folder, scratch):
    new, old = records(12, 1, [5, 6], zones=75), records(60, 0, range(54, 60))
    tables = {"records": (new, old), "zones": (new, records(420, 0)), "log": (with_times(new), with_times(old))}
    tables["shaking"] = [only(columns, "name", "accel_x", "accel_y", "state") for columns in (new, old)]
    tables["water"] = [
        {k: v[:0:-1] for k, v in only(columns, "name", "flow", "valve").items()} for columns in (new, old)
    ]
    for place, side in ((folder, 0), (scratch, 1)):
        for name, both in tables.items():
            write_csv(place / f"{name}.csv", both[side])
        numbers = np.column_stack([*only((new, old)[side], "accel_x", "accel_y", "flow").values()])
        np.savetxt(place / "nameless.csv", numbers, "%.4f", ",")
        views, labels = arrays((6, 48)[side], 1 - side)
        np.savez_compressed(place / "set.npz", **only(views, "a", "b", "words"), y=labels)
        fan = machines.heated(machines.fan(1 + np.arange(machines.ROWS) // 150 % 2 / 2), 4 * (1 - side))
        fan = fan.assign(unit=np.arange(len(fan)) % 2, level=np.sqrt(np.arange(len(fan)))).round({"level": 3})
        (fan[2770:2830], fan[:900])[side].to_csv(place / "fan.csv", index=False, float_format="%.4g")
    plain = ["--ignore", "zone,operator,machine,size"]
    kinds = ["--view", "water=flow,pressure,valve", "--view", "who=operator,gear", "--categorical", "gear"]
    tiny = ["--set", "hidden=4,3", "--set", "latent=2", "--set", "epochs=2"]
    fits = {
        "one_view.mv": ("records.csv", *DETECT, *plain),
        "categories.mv": ("records.csv", *DETECT, *kinds, *FEW_LANDMARKS),
        "many_values.mv": ("zones.csv", *DETECT, "--view", "z=zone", "--view", "m=flow,accel_x", *FEW_LANDMARKS),
        "many_values_one_view.mv": ("zones.csv", *DETECT, *FEW_LANDMARKS),
        "groups.mv": ("records.csv", *DETECT, *PUMP_VIEWS, "--group", "machine", *FEW_LANDMARKS),
        "log.mv": ("log.csv", *DETECT, *plain),
        "sensor_log.mv": ("fan.csv", "--group", "unit", "--false-events", "1/day"),
        "windows.mv": ("log.csv", *DETECT, *PUMP_VIEWS, "--view", "v=valve", "--window", 4, *FEW_LANDMARKS),
        "grouped_windows.mv": ("log.csv", *DETECT, *PUMP_VIEWS, "--group", "machine", "--window", 3, *FEW_LANDMARKS),
        "timeless_windows.mv": ("records.csv", *DETECT, *plain, "--window", 2),
        "joined.mv": ("shaking.csv water.csv", *DETECT, *FEW_LANDMARKS),
        "nameless.mv": ("nameless.csv", "--header", 0, "--view", "x=1-2", "--view", "y=3", *FEW_LANDMARKS),
        "set.mv": ("set.npz", "--normal", 0, "--false-alarm-rate", 0.2),
        "set_classifier.mv": ("set.npz", "--task", "classify"),
        "deep_table.mv": ("records.csv", *DETECT, *kinds, "--method", "tf", "--set", "rank=2", *tiny),
        "deep_log.mv": ("log.csv", *DETECT, *PUMP_VIEWS, "--window", 3, "--method", "dsv", *tiny),
        "categories_classifier.mv": ("records.csv", *ROLES, *kinds, "--task", "classify"),
        "trees.mv": ("zones.csv", *GEARS, "--set", "class_weight=balanced", "--method", "kernel-ridge", *FEW_LANDMARKS),
        "log_classifier.mv": ("log.csv", *ROLES, *PUMP_VIEWS, "--window", 3, "--task", "classify", "--method", "fish"),
    }
    for name, (files, *options) in fits.items():
        run("fit", *(scratch / file for file in files.split()), *options, "-o", folder / name)
    later = write_csv(scratch / "later.csv", with_times(records(40, 2)))
    run("calibrate", folder / "windows.mv", later, "-o", folder / "calibrated.mv")
    faults = write_csv(scratch / "faults.csv", records(4, 3, range(4)))
    run("update", folder / "one_view.mv", "--anomalies", faults, "-o", folder / "known_faults.mv")
    changed = {"calibrated.mv": ["log.csv"], "known_faults.mv": ["records.csv"]}
    return {name: files.split() for name, (files, *_) in fits.items()} | changed


def shop(folder, n, seed):
    """A table in which a title goes with a category, and a colour with a photograph and a recording."""
    rng, colours = np.random.default_rng(seed), [list(COLOURS)[row % 2] for row in range(n)]
    photos, sounds = ([f"shop/{row}.{suffix}" for row in range(n)] for suffix in ("png", "wav"))
    for colour, photo, sound in zip(colours, photos, sounds, strict=True):
        save_picture(folder / photo, picture(colour, rng))
        save_sound(folder / sound, hum(rng, 0.2, 300 if colour == "red" else 1200))
    table = pd.DataFrame(listings(n, seed)).assign(colour=colours, photo=photos, mic=sounds)
    table.to_csv(folder / "shop.csv", index=False)
    return folder / "shop.csv"


def fit_media(folder, scratch):
    torch.manual_seed(0)
    network = timm.create_model("test_efficientnet")
    for _ in range(20):  # Untrained but for the batch norms' statistics.
        network(torch.randn(2, 3, 32, 32))
    save_file(network.state_dict(), scratch / "weights.safetensors")
    backbone = ["--backbone", f"test_efficientnet@64={scratch / 'weights.safetensors'}", "--precision", "float32"]
    rate, video = ["--false-alarm-rate", 0.25], write_video(scratch / "video.mp4", scene(30))
    run("fit", images(scratch / "images", 8, 0, 24), *backbone, *rate, "-o", folder / "backbone.mv")
    run("fit", video, *rate, "--set", "n_landmarks=8", "-o", scratch / "video.mv")
    run("calibrate", scratch / "video.mv", write_video(scratch / "later.mp4", scene(20, 2)), "-o", folder / "video.mv")
    shop(folder, 3, 1)
    run("fit", shop(scratch, 60, 0), *backbone, *rate, *FEW_LANDMARKS, "-o", folder / "shop.mv")
    run("fit", *sorted(scratch.glob("shop/*.wav")), *rate, *FEW_LANDMARKS, "-o", folder / "sound.mv")
    return {"backbone.mv": ["images"], "video.mv": ["video.mp4"], "shop.mv": ["shop.csv"], "sound.mv": ["shop/0.wav"]}


def make(folder):
    folder.mkdir(parents=True)
    images(folder / "images", 3, 1, 24, running=[2])
    write_video(folder / "video.mp4", scene(8, 1, running=range(4, 8)))
    with TemporaryDirectory() as scratch:
        for write in (save_estimators, fit_tables, fit_media):
            yield from write(folder, Path(scratch)).items()


def record(folder, inputs):
    lines = [
        f"{json.dumps(name)}: {json.dumps({'inputs': files, 'columns': _rounded(folder, name, files)})}"
        for name, files in inputs.items()
    ]
    (folder / "verdicts.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


def _rounded(folder, name, files):
    found = verdicts(folder / name, [folder / file for file in files])
    return json.loads(json.dumps(found), parse_float=lambda text: float(f"{float(text):.7g}"))


if __name__ == "__main__":
    if FORMAT_VERSION in RELEASED_FORMATS:
        sys.exit(f"Format {FORMAT_VERSION} is released, so its fixtures stay as they are.")
    shutil.rmtree(current := FIXTURES / f"format{FORMAT_VERSION}", ignore_errors=True)
    record(current, dict(make(current)))

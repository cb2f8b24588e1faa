"""Table II on ped1: the closest reproduction, with all eleven methods, and the steps that lead to it.

MANYVIEW_DATA=DATA python benchmarks/video_ablation.py FOLDER [--steps]

FOLDER keeps the detector's boxes and the scores, so a second run resumes. It needs the objects extra. To suit a CPU,
it looks at every sixth frame and runs DETR's backbone in bfloat16.
"""

import argparse
import os
from functools import cache
from pathlib import Path

import joblib
import numpy as np
import torch
from sklearn.metrics import roc_auc_score

import manyview as mv
from manyview import benchmark
from manyview.benchmark.methods import PAPER_DETECTORS
from manyview.core.scaling import Scaler
from manyview.extract.video.boxes import ObjectFinder, blur
from manyview.extract.video.flow import flow_method
from manyview.extract.video.presets import Patches
from manyview.extract.video.pretrained import ObjectDetector
from manyview.io.video import find_videos
from manyview.io.video_frames import read_frames
from manyview.io.video_masks import find_masks

PED1 = Path(os.environ["MANYVIEW_DATA"]) / "video/ped1"
EVERY = 6
EPOCHS = 4
FINDER = ObjectFinder()


@cache
def detr():
    detector = ObjectDetector("facebook/detr-resnet-50", FINDER.least_confidence)
    backbone = detector.network.model.backbone.to(torch.bfloat16, memory_format=torch.channels_last)
    # The rest stays in float32, which a box's corners need.
    backbone.register_forward_pre_hook(lambda _, given: (given[0].bfloat16(), *given[1:]))
    backbone.register_forward_hook(lambda _, given, maps: [(features.float(), mask) for features, mask in maps])
    return detector


def detr_boxes(pixels):
    return detr()(pixels)


def no_boxes(pixels):
    return np.empty((0, 4), int)


def objects(detect, flow):
    """Return the paper's patches from the chosen frames, as a Dataset."""
    videos, flow = find_videos([PED1]), flow_method(flow)
    masks = find_masks(videos, str(PED1 / "masks"))
    measured, labels, splits, clips = [], [], [], []
    for video in videos:
        frames = [frame.pixels() for frame in read_frames(video)]
        for number in range(1, len(frames) - 1, EVERY):
            last, pixels, following = frames[number - 1 : number + 2]
            moving = FINDER.moving_pixels(blur(pixels), [blur(following), blur(last)])
            boxes, own_pixels = FINDER.find_objects(moving, detect(pixels))
            measured.append(Patches().measure(pixels, moving, [10 * flow(pixels, following)], boxes, own_pixels))
            shares = boxes / (pixels.shape[1::-1] * 2)
            abnormal = masks[video].touching(number, shares) if video in masks else [False] * len(boxes)
            labels += ["abnormal" if one else "normal" for one in abnormal]
            splits += [video.split] * len(boxes)
            clips += [str(video.path)] * len(boxes)
    views = Patches().views(np.concatenate(measured))
    known = {"labels": np.array(labels), "split": np.array(splits), "groups": np.array(clips)}
    return mv.Dataset(views=views, ids=np.arange(len(labels)), **known)


class DistanceToMean:
    """No network: each view's mean squared distance from the training mean, scaled as the paper scales it."""

    def fit(self, views):
        self.scalers = {name: Scaler(block, "minmax") for name, block in views.blocks.items()}
        self.means = {name: scaler.transform(views[name]).mean(0) for name, scaler in self.scalers.items()}
        return self

    def view_errors(self, views):
        offsets = (self.scalers[name].transform(views[name]) - mean for name, mean in self.means.items())
        return np.column_stack([(own**2).mean(1) for own in offsets])


def network(method="dae", epochs=EPOCHS, scaling="minmax"):
    return mv.DeepDetector(method, epochs=epochs, scaling=scaling, calibration=None, random_state=0)


def test_errors(data, method):
    return method.fit(data[data.split == "train"].views).view_errors(data[data.split == "test"].views)


def test_scores(data, method):
    return method.fit(data[data.split == "train"].views).anomaly_score(data[data.split == "test"].views)


def auroc_with_error(data, scores):
    """The AUROC, and its standard error from the choice of test clips, by drawing the eight again."""
    test, rng = data[data.split == "test"], np.random.default_rng(0)
    abnormal = test.labels == "abnormal"
    clips = [np.flatnonzero(test.groups == clip) for clip in np.unique(test.groups)]
    draws = (np.concatenate([clips[i] for i in rng.integers(len(clips), size=len(clips))]) for _ in range(200))
    error = np.std([roc_auc_score(abnormal[rows], scores[rows]) for rows in draws])
    return f"{100 * roc_auc_score(abnormal, scores):.1f} ± {100 * error:.1f}"


def closest(detect, remember):
    data, paper = objects(detect, "dis-smooth"), benchmark.catalogue()["ped1"].figures
    print(f"{np.sum(data.split == 'train'):,} training and {np.sum(data.split == 'test'):,} test objects\n")
    print("| Method | AUROC | Paper |\n|---|---|---|")
    for name in PAPER_DETECTORS:
        scores = remember(test_scores)(data, network(name, scaling="standard"))
        print(f"| `{name}` | {auroc_with_error(data, scores)} | {paper[name, '', 'auroc'].mean:.1f} |", flush=True)


def steps(detect, remember):
    moving, detected, smooth = objects(no_boxes, "dis"), objects(detect, "dis"), objects(detect, "dis-smooth")
    print("| `dae` | Training objects | Both views | `rgb` alone | `flow` alone | Usual `rgb` error over `flow`'s |")
    print("|---" * 6 + "|")
    for title, data, method in [
        ("Moving regions", moving, network()),
        ("The same with 20 epochs", moving, network(epochs=20)),
        ("The same with no network, by distance to the mean", moving, DistanceToMean()),
        ("DETR's objects", detected, network()),
        ("Those, and `dis-smooth` flow", smooth, network()),
        ("The same with 20 epochs", smooth, network(epochs=20)),
        ("The same with standardised views, at 4 epochs", smooth, network(scaling="standard")),
    ]:
        errors, abnormal = remember(test_errors)(data, method), data.labels[data.split == "test"] == "abnormal"
        alone = [f"{100 * roc_auc_score(abnormal, own):.1f}" for own in errors.T]
        weight = f"{np.divide(*np.median(errors, axis=0)):.1f}"
        cells = [title, f"{np.sum(data.split == 'train'):,}", auroc_with_error(data, errors.mean(1)), *alone, weight]
        print(f"| {' | '.join(cells)} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--steps", action="store_true", help="change the budget, objects, flow and scaling in turn")
    arguments = parser.parse_args()
    remember = joblib.Memory(str(arguments.folder), verbose=0).cache
    (steps if arguments.steps else closest)(remember(detr_boxes), remember)


if __name__ == "__main__":
    main()

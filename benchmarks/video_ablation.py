"""Why the deep methods trail Table II on ped1: change the budget, network, objects, flow and scaling in turn.

MANYVIEW_DATA=DATA python benchmarks/video_ablation.py FOLDER      FOLDER keeps the detector's boxes and the results

It needs the objects extra. To suit a CPU, it looks at every sixth frame.
"""

import argparse
import os
from functools import cache
from pathlib import Path

import cv2
import joblib
import numpy as np
from sklearn.metrics import roc_auc_score

import manyview as mv
from manyview import benchmark
from manyview.core.scaling import Scaler
from manyview.extract.video.boxes import ObjectFinder, blur
from manyview.extract.video.flow import DenseInverseSearch
from manyview.extract.video.presets import Patches
from manyview.io.video import find_videos
from manyview.io.video_frames import read_frames
from manyview.io.video_masks import find_masks

PED1 = Path(os.environ["MANYVIEW_DATA"]) / "video/ped1"
EVERY = 6
EPOCHS = 4
FINDER = ObjectFinder()


@cache
def detr():
    from manyview.extract.video.pretrained import ObjectDetector

    return ObjectDetector("facebook/detr-resnet-50", FINDER.least_confidence)


def detr_boxes(pixels):
    return detr()(pixels)


def no_boxes(pixels):
    return np.empty((0, 4), int)


def smooth_flow():
    """DIS with its variational refinement, which is nearer to a network's smooth fields."""
    flow = DenseInverseSearch()
    flow.search = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_MEDIUM)
    flow.search.setFinestScale(0)
    return flow


def objects(detect, flow):
    """Return the paper's patches from the chosen frames, as a Dataset."""
    videos = find_videos([PED1])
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


def dae(epochs=EPOCHS, scaling="minmax"):
    return mv.DeepDetector("dae", epochs=epochs, scaling=scaling, calibration=None, random_state=0)


def measure(title, data, method):
    """Print the AUROC of both views and of each, and how much the first varies with the choice of test clips."""
    training, test = data[data.split == "train"], data[data.split == "test"]
    errors, abnormal = method.fit(training.views).view_errors(test.views), test.labels == "abnormal"
    scores, rng = errors.mean(1), np.random.default_rng(0)
    both, rgb, flow = (100 * roc_auc_score(abnormal, own) for own in (scores, *errors.T))
    clips = [np.flatnonzero(test.groups == clip) for clip in np.unique(test.groups)]
    draws = (np.concatenate([clips[i] for i in rng.integers(len(clips), size=len(clips))]) for _ in range(200))
    spread = 100 * np.std([roc_auc_score(abnormal[rows], scores[rows]) for rows in draws])
    weight = np.divide(*np.median(errors, axis=0))
    print(
        f"| {title} | {len(training):,} | {both:.1f} ± {spread:.1f} | {rgb:.1f} | {flow:.1f} | {weight:.1f} |",
        flush=True,
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    detect = joblib.Memory(str(folder), verbose=0).cache(detr_boxes)
    moving, detected = (objects(finder, DenseInverseSearch()) for finder in (no_boxes, detect))
    smooth = objects(detect, smooth_flow())
    print("| `dae` | Training objects | Both views | `rgb` alone | `flow` alone | Usual `rgb` error over `flow`'s |")
    measure("Moving regions", moving, dae())
    measure("The same with five times the epochs", moving, dae(5 * EPOCHS))
    measure("The same with no network, by distance to the mean", moving, DistanceToMean())
    measure("DETR's objects", detected, dae())
    measure("Those, and DIS with variational refinement", smooth, dae())
    measure("The same with five times the epochs", smooth, dae(5 * EPOCHS))
    measure("The same with standardised channels", smooth, dae(scaling="standard"))
    for scaling in ("minmax", "standard"):
        settings, protocol = {"epochs": EPOCHS, "scaling": scaling}, benchmark.GivenSplit(["normal"])
        results = benchmark.run({"ped1": smooth}, "paper", protocol, settings=settings, output=folder / scaling)
        print(scaling, *(f"{cell.method} {100 * cell.mean:.1f}" for cell in results.summary("auroc")), flush=True)


if __name__ == "__main__":
    main()

"""Why the deep methods trail Table II on ped1: change the budget, network, objects, flow and scaling in turn.

MANYVIEW_DATA=DATA python benchmarks/video_ablation.py FOLDER      FOLDER keeps the detector's boxes and the results

It needs the objects extra. To suit a CPU, it looks at every sixth frame, and DETR at 320 pixels in place of 800.
"""

import argparse
import os
from functools import cache
from pathlib import Path

import cv2
import joblib
import numpy as np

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

    detector = ObjectDetector("facebook/detr-resnet-50", FINDER.least_confidence)
    detector.processor.size = {"shortest_edge": 320, "longest_edge": 1333}
    return detector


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
    measured, labels, splits = [], [], []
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
    views = Patches().views(np.concatenate(measured))
    return mv.Dataset(views=views, ids=np.arange(len(labels)), labels=np.array(labels), split=np.array(splits))


class DistanceToMean:
    """No network: each view's mean squared distance from the training mean, scaled as the paper scales it."""

    def fit(self, views):
        self.scalers = {name: Scaler(block, "minmax") for name, block in views.blocks.items()}
        self.means = {name: scaler.transform(views[name]).mean(0) for name, scaler in self.scalers.items()}

    def anomaly_score(self, views):
        return sum(
            ((self.scalers[name].transform(views[name]) - mean) ** 2).mean(1) for name, mean in self.means.items()
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    detect = joblib.Memory(str(folder), verbose=0).cache(detr_boxes)
    moving, detected = (objects(finder, DenseInverseSearch()) for finder in (no_boxes, detect))
    smooth = objects(detect, smooth_flow())
    steps = [
        ("Moving regions", moving, "dae", {"epochs": EPOCHS}),
        ("Five times the epochs", moving, "dae", {"epochs": 5 * EPOCHS}),
        ("No network", moving, DistanceToMean(), {}),
        ("DETR's objects", detected, "dae", {"epochs": EPOCHS}),
        ("and smoother flow", smooth, "dae", {"epochs": EPOCHS}),
        ("and standardised channels", smooth, "paper", {"epochs": EPOCHS, "scaling": "standard"}),
    ]
    for title, data, methods, settings in steps:
        results = benchmark.run(
            {"ped1": data},
            methods,
            benchmark.GivenSplit(["normal"]),
            settings=settings,
            analyses=["single-view"] if isinstance(methods, str) else [],
            output=folder,
        )
        figures = (f"{cell.method} {cell.variant} {100 * cell.mean:.1f}" for cell in results.summary("auroc"))
        print(f"{title} ({(data.split == 'train').sum():,} training objects): {', '.join(figures)}", flush=True)


if __name__ == "__main__":
    main()

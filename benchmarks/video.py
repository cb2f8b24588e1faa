"""The accuracy figures of docs/results-video.md. MANYVIEW_DATA is a folder that has video/ped1 and video/umn1.

python benchmarks/video.py          the default detector, with both presets
python benchmarks/video.py deep     the eleven deep methods, with the paper's preset
"""

import argparse
import os
from pathlib import Path

import numpy as np
from sklearn.metrics import roc_auc_score

import manyview as mv
from manyview.io.video import find_videos
from manyview.io.video_masks import find_masks
from manyview.model.video import VideoModel
from manyview.options.video import VideoOptions


class Scene:
    """A data set, whose objects are found once for all the detectors."""

    def __init__(self, folder, preset):
        masks = str(folder / "masks") if (folder / "masks").exists() else None
        self.model = VideoModel(None, VideoOptions(preset=preset))
        self.training = self.model.source.read_training([folder / "train"])
        self.model.options.masks = masks
        self.test = list(self.model.read([folder / "test"]))
        self.masks = find_masks(find_videos([folder / "test"]), masks)

    def figures(self, detector, most_objects=np.inf):
        """AUROC by object and by frame, and the shares of normal and of abnormal frames that are flagged."""
        self.model.estimator = detector
        every = int(sum(len(moment.boxes) for moment in self.training.key_moments) // most_objects) + 1
        self.model.fit_records(self.training[::every])
        objects, frames = [], []
        for batch in self.model.score_batches(self.test):
            abnormal = batch.samples.labels == "abnormal"
            frames += zip(abnormal, batch.columns["anomaly_score"], batch.columns["is_anomaly"], strict=True)
            for row, moment in enumerate(batch.samples.moments):
                if moment.key == batch.columns["frame"][row]:
                    masks = self.masks.get(moment.video)
                    truth = masks.touching(moment.key, moment.boxes) if masks else [abnormal[row]] * len(moment.boxes)
                    objects += zip(truth, batch.samples.object_scores[row], strict=True)
        abnormal, scores, flagged = map(np.array, zip(*frames, strict=True))
        aurocs = roc_auc_score(*zip(*objects, strict=True)), roc_auc_score(abnormal, scores)
        return [*aurocs, flagged[~abnormal].mean(), flagged[abnormal].mean()]


def print_row(title, figures):
    print(f"| {title} | " + " | ".join(f"{100 * figure:.1f}" for figure in figures) + " |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("part", nargs="?", choices=["default", "deep"], default="default")
    parser.add_argument("--presets", nargs="+", default=["auto", "paper"], help="for the default detector")
    parser.add_argument("--patches", type=int, default=2500, help="for a deep method: most training objects")
    parser.add_argument("--epochs", type=int, default=5, help="for a deep method")
    args = parser.parse_args()
    print("| | By object | By frame | Normal frames flagged | Abnormal frames flagged |\n|---|---|---|---|---|")
    for name in ("umn1", "ped1"):
        folder = Path(os.environ["MANYVIEW_DATA"]) / "video" / name
        if args.part == "default":
            for preset in args.presets:
                print_row(f"{name}, `{preset}`", Scene(folder, preset).figures(mv.Detector(random_state=0)))
            continue
        from manyview.detect.deep import METHODS

        scene = Scene(folder, "paper")
        for method in METHODS:
            detector = mv.DeepDetector(method=method, epochs=args.epochs, calibration=None, random_state=0)
            print_row(f"{name}, `{method}`", scene.figures(detector, args.patches))


if __name__ == "__main__":
    main()

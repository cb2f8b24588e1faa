"""The figures of docs/reference/video.md. MANYVIEW_DATA is a folder that has video/ped1 and video/umn1.

python benchmarks/video.py accuracy [--preset paper] [--method dsv]   normal and abnormal frames
python benchmarks/video.py clips                                      false alarms on clips that training lacked
python benchmarks/video.py rates                                      false alarms at other frame rates
python benchmarks/video.py camera                                     a covered, black, frozen or moved camera
"""

import argparse
import os
import tempfile
from itertools import combinations
from pathlib import Path

import av
import cv2
import numpy as np
from sklearn.metrics import roc_auc_score

import manyview as mv
from manyview.io.video import find_videos
from manyview.io.video_frames import frame_rate_of, read_frames
from manyview.model.scores import concatenate_columns
from manyview.model.video import VideoModel
from manyview.options.video import VideoOptions

VIDEO = Path(os.environ["MANYVIEW_DATA"]) / "video"
WALKS = [VIDEO / "umn1/train/walk1.mp4", VIDEO / "umn1/test/normal/walk2.mp4"]
RUNS = [VIDEO / "umn1/test/abnormal/run1.mp4", VIDEO / "umn1/test/abnormal/run2.mp4"]
FAULTS = {
    "black": lambda frame, first: np.zeros_like(frame),
    "covered": lambda frame, first: cv2.blur(first, (99, 99)),
    "half covered": lambda frame, first: np.where(np.arange(frame.shape[1])[:, None] < frame.shape[1] / 2, 60, frame),
    "moved by 4%": lambda frame, first: np.roll(frame, round(0.04 * frame.shape[1]), 1),
    "frozen": lambda frame, first: first,
    "none: 40% less light": lambda frame, first: 0.6 * frame,
    "none: moved by a pixel": lambda frame, first: np.roll(frame, 1, 1),
}


def new_model(preset="auto"):
    return VideoModel(mv.Detector(random_state=0), VideoOptions(preset=preset))


def frames_of(path):
    """Return a video's frames, and how many it has per second."""
    (video,) = find_videos([path])
    return [frame.pixels() for frame in read_frames(video)], frame_rate_of(video)


def write(path, frames, rate):
    with av.open(path, "w") as container:
        height, width = frames[0].shape[:2]
        stream = container.add_stream(
            "h264", round(rate), {"crf": "18", "preset": "veryfast"}, width=width, height=height
        )
        for pixels in frames:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(pixels.astype(np.uint8), "rgb24")))
        container.mux(stream.encode())
    return path


def flagged(model, data):
    return model.score(data).columns["is_anomaly"].mean()


def print_row(title, figures):
    print(f"| {title} | " + " | ".join(f"{100 * figure:.1f}" for figure in figures) + " |", flush=True)


def accuracy(given, _):
    print("| | AUROC by frame | Normal frames flagged | Abnormal frames flagged |\n|---|---|---|---|")
    for name in given.only or ("umn1", "ped1"):
        model, masks = new_model(given.preset), VIDEO / name / "masks"
        training = model.source.read_training([VIDEO / name / "train"])
        model.options.masks = str(masks) if masks.exists() else None
        test = []
        for method in given.method or ["auto"]:
            model.estimator = mv.Detector(random_state=0)
            if method != "auto":
                model.estimator = mv.DeepDetector(method=method, epochs=given.epochs, calibration=None, random_state=0)
            model.fit_records(training)
            test = test or list(model.read([VIDEO / name / "test"]))
            abnormal = np.concatenate([frames.labels for frames in test]) == "abnormal"
            rows = concatenate_columns([batch.columns for batch in model.score_batches(test)])
            shares = [rows["is_anomaly"][kind].mean() for kind in (~abnormal, abnormal)]
            print_row(f"{name}, `{given.preset}`, {method}", [roc_auc_score(abnormal, rows["anomaly_score"]), *shares])


def clips(_, folder):
    print("| Training clips | Mean share of another clip flagged | Median | Worst |\n|---|---|---|---|")
    halves = []
    for path in WALKS:
        frames, rate = frames_of(path)
        halves += [
            write(folder / f"{len(halves) + i}.mp4", own, rate) for i, own in enumerate(np.array_split(frames, 2))
        ]
    ped1 = sorted((VIDEO / "ped1/train").glob("*.mp4"))
    for name, paths, count in [("umn1", halves, 2), ("ped1", ped1, 2), ("ped1", ped1, 6)]:
        model = new_model()
        frames = model.source.read_training(paths)
        choices = (
            combinations(paths, count) if len(paths) < 5 else (np.roll(paths, i)[:count] for i in range(len(paths)))
        )
        shares = []
        for chosen in choices:
            trains = np.isin(frames.carried["video"], [path.name for path in chosen])
            model.fit_records(frames[trains])
            others = [frames[frames.carried["video"] == path.name] for path in paths if path not in chosen]
            shares += [batch.columns["is_anomaly"].mean() for batch in model.score_batches(others)]
        print_row(f"{name}, {count} of {len(paths)}", [np.mean(shares), np.median(shares), max(shares)])


def rates(_, folder):
    print(
        "| Frames per second, after training at 30 | Normal frames flagged | Abnormal frames flagged |\n|---|---|---|"
    )
    model, originals = new_model().fit(WALKS[0]), [frames_of(path)[0] for path in (WALKS[1], *RUNS)]
    for rate in (30, 25, 24, 15, 12, 10, 8, 5):
        # The nearest frames are kept, so at 24, 12 and 8 they lie up to a sixtieth of a second from their times.
        walk, *runs = (
            write(folder / f"{i}.mp4", [frames[round(at)] for at in np.arange(0, len(frames) - 1, 30 / rate)], rate)
            for i, frames in enumerate(originals)
        )
        print_row(rate, [flagged(model, walk), flagged(model, runs)])


def camera(_, folder):
    print("| Fault | Frames blamed on the camera, umn1 | ped1 |\n|---|---|---|")
    scenes = [
        (new_model().fit(VIDEO / "umn1/train"), WALKS[1]),
        (new_model().fit(VIDEO / "ped1/train"), VIDEO / "ped1/test/clip03.mp4"),
    ]
    scenes = [(model, *frames_of(path)) for model, path in scenes]
    for name, fault in FAULTS.items():
        shares = []
        for model, frames, rate in scenes:
            start = round(rate)
            spoiled = [fault(frame, frames[start]) for frame in frames[start : 6 * start]]
            path = write(folder / "fault.mp4", frames[:start] + spoiled, rate)
            shares.append(np.mean(model.score(path).columns["top_view"][start:] == "camera"))
        print_row(name, shares)


def main():
    parts = {part.__name__: part for part in (accuracy, clips, rates, camera)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("part", choices=parts)
    parser.add_argument("--only", action="append", choices=["umn1", "ped1"])
    parser.add_argument("--preset", default="auto")
    parser.add_argument("--method", action="append", help="a deep method, in place of the default detector")
    parser.add_argument("--epochs", type=int, default=5, help="for a deep method")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        parts[given.part](given, Path(folder))


if __name__ == "__main__":
    main()

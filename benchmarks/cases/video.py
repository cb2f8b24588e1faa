"""Scoring video with the command line, start-up and decoding included, against the time that it takes to play."""

import time

import av
import cv2
import numpy as np
from harness import Result, command, peak_gigabytes

RATE = 30


def crowd(path, size, clip_seconds, repeats=1):
    """Twelve figures walk on a textured square, under a little sensor noise. The encoded clip is repeated."""
    rng = np.random.default_rng(0)
    width, height = size
    ground = cv2.resize(rng.integers(130, 190, (60, 80, 3), np.uint8), size)
    grounds = [ground + rng.integers(0, 4, ground.shape, np.uint8) for _ in range(3)]
    figures = [cv2.resize(rng.integers(0, 120, (8, 4, 3), np.uint8), (height // 20, height // 8)) for _ in range(12)]
    starts, velocities = rng.uniform(0, 2, (12, 2)), rng.uniform(0.04, 0.09, (12, 2)) / RATE
    with av.open(path, "w") as container:
        stream = container.add_stream("h264", RATE, {"preset": "superfast", "bf": "0"}, width=width, height=height)
        packets = []
        for number in range(clip_seconds * RATE):
            frame = grounds[number % 3].copy()
            places = np.abs((starts + number * velocities) % 2 - 1) * (0.85 * width, 0.85 * height)
            for figure, (left, top) in zip(figures, places.astype(int), strict=True):
                frame[top : top + figure.shape[0], left : left + figure.shape[1]] = figure
            packets += stream.encode(av.VideoFrame.from_ndarray(frame, "rgb24"))
        packets += stream.encode()
        for number, packet in enumerate(packets * repeats):
            copy = av.Packet(bytes(packet))
            copy.stream, copy.time_base, copy.is_keyframe = stream, stream.codec_context.time_base, packet.is_keyframe
            copy.pts = copy.dts = number
            container.mux(copy)
    return path


def score(model, video):
    """Seconds, and the peak memory in megabytes."""
    start = time.perf_counter()
    peak = peak_gigabytes("score", model, video, "-o", video.with_suffix(".csv"))
    return time.perf_counter() - start, 1000 * peak


def case_small_frames(folder):
    short, long = (crowd(folder / f"{repeats}.mp4", (320, 240), 20, repeats) for repeats in (1, 10))
    command("fit", short, "-o", folder / "small.mv")
    (short_time, short_peak), (long_time, long_peak) = (score(folder / "small.mv", video) for video in (short, long))
    yield Result("Score 200 s of 320 x 240 at 30 frames a second", "real time", long_time, 200, target=4)
    yield Result("The same, against a tenth of the length", "ten times 20 s", long_time, 10 * short_time, target=0.9)
    yield Result("Its peak memory", "that for 20 s", long_peak, short_peak, target=0.9, unit="MB")


def case_full_hd(folder):
    command("fit", crowd(folder / "short.mp4", (1920, 1080), 4), "-o", folder / "large.mv")
    taken, _ = score(folder / "large.mv", crowd(folder / "long.mp4", (1920, 1080), 4, repeats=5))
    yield Result("Score 20 s of 1080p at 30 frames a second", "real time", taken, 20, target=1)

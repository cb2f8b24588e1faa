"""Small made-up videos: textured blocks cross a textured ground."""

from fractions import Fraction

import av
import cv2
import numpy as np
from PIL import Image

from manyview.model.scores import concatenate_columns

WIDTH, HEIGHT = 96, 64
RUNNER_TOP, BLOCK = 44, 14


def texture(rng, height, width, low, high):
    coarse = rng.uniform(low, high, (height // 2 + 1, width // 2 + 1, 3)).astype(np.uint8)
    return cv2.resize(coarse, (width, height))


def scene(count, seed=0, rate=10, running=(), still=()):
    """Frames with two walkers, but for the frames in `still`, and a runner in those in `running`."""
    rng = np.random.default_rng(seed)
    ground = texture(np.random.default_rng(99), HEIGHT, WIDTH, 170, 210)
    skin = texture(np.random.default_rng(98), BLOCK, BLOCK, 0, 130)
    places = rng.uniform(0, 160, 3)
    for number in range(count):
        places += np.array([*rng.uniform(14, 26, 2), 60]) / rate
        frame = ground.copy()
        shown = [number not in still, number not in still, number in running]
        for top, place in np.array([[3, 23, RUNNER_TOP], places]).T[shown]:
            left = round(abs(place % 160 - 80))
            frame[int(top) : int(top) + BLOCK, left : left + BLOCK] = skin
        yield frame


def write_video(path, frames, rate=10, codec="libx264", stamps=None, pixel_aspect=None, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(path, "w") as container:
        stream = container.add_stream(codec, rate, options or {"crf": "14", "preset": "veryfast", "qmax": "2"})
        for number, pixels in enumerate(frames):
            if not number:
                stream.codec_context.height, stream.codec_context.width = pixels.shape[:2]
                stream.codec_context.pix_fmt = "yuvj420p" if codec == "mjpeg" else "yuv420p"
                if pixel_aspect:
                    stream.codec_context.sample_aspect_ratio = pixel_aspect
            frame = av.VideoFrame.from_ndarray(pixels, "rgb24")
            frame.pts, frame.time_base = number if stamps is None else stamps[number], Fraction(1, rate)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path


def write_folder(folder, frames, name="{:03}.tif", first=1):
    folder.mkdir(parents=True)
    for number, pixels in enumerate(frames, first):
        Image.fromarray(pixels).save(folder / name.format(number))
    return folder


def table(model, paths):
    return concatenate_columns([batch.columns for batch in model.score(paths)])


def damage(path, position):
    """Overwrite the start of one packet; `position` counts in the order of decoding."""
    with av.open(path) as container:
        content = [bytes(packet) for packet in container.demux(video=0)][position]
    data = path.read_bytes()
    assert data.count(content) == 1
    path.write_bytes(data.replace(content, b"\xff" * len(content)))

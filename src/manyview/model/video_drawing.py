"""Draw verdicts on frames: a still for the report, and an annotated video."""

from collections.abc import Iterable, Iterator, Sequence
from fractions import Fraction
from pathlib import Path
from typing import Any

import av
import cv2
import numpy as np

from manyview.core.files import PathLike, atomic_output
from manyview.core.records import Records
from manyview.core.types import Array
from manyview.detect.explanation import Finding
from manyview.errors import InputError, listing
from manyview.extract.video import Moment
from manyview.extract.video.encoder import MOMENT
from manyview.io.results.kinds import VIDEO_COMMENT
from manyview.io.video_frames import frame_rate_of, frame_size_of, read_frames
from manyview.model.scores import Scores

_RED, _WHITE = (255, 40, 40), (255, 255, 255)
_CAPTION_HEIGHT = 24
_SUFFIXES = (".mp4", ".mkv", ".mov")


def display_size(size: tuple[int, int]) -> tuple[int, int]:
    """Large enough to read and small enough to encode quickly, with the even sides that H.264 wants."""
    scale = min(max(max(size), 640), 1280) / max(size)
    return 2 * round(size[0] * scale / 2), 2 * round(size[1] * scale / 2)


def still(moment: Moment, findings: Sequence[Finding]) -> Array | None:
    """A moment's frame, with the findings' boxes."""
    if moment.still is None:
        return None
    pixels: Any = cv2.imdecode(moment.still, cv2.IMREAD_COLOR)
    pixels = cv2.resize(cv2.cvtColor(pixels, cv2.COLOR_BGR2RGB), display_size(pixels.shape[1::-1]))
    _draw_boxes(pixels, moment, findings)
    return pixels


def write_annotated(batches: Iterable[Scores], output: PathLike) -> Iterator[Scores]:
    """Pass the scores on, and write their videos, one after another, at the first one's size and rate."""
    if Path(output).suffix.lower() not in _SUFFIXES:
        raise InputError(f"An annotated video's name must end in one of {listing(_SUFFIXES)}.")
    with atomic_output(output) as temporary, av.open(f"file:{temporary}", "w") as container:
        container.metadata["comment"] = VIDEO_COMMENT
        stream, video = None, None
        for batch in batches:
            assert isinstance(batch.samples, Records) and batch.findings is not None
            moments = batch.samples.columns[MOMENT]
            if video != (video := moments[0].video):
                if video.path.resolve() == Path(output).resolve():
                    raise InputError(f"{output} is one of the videos to score: choose another name.")
                frames = read_frames(video, quiet=True)
            if stream is None:
                size = display_size(frame_size_of(video))
                stream = _add_stream(container, size, frame_rate_of(video))
            for row, frame in zip(range(len(batch)), frames, strict=False):
                pixels = np.zeros((size[1] + _CAPTION_HEIGHT, size[0], 3), np.uint8)
                if frame.image is not None:
                    pixels[:-_CAPTION_HEIGHT] = frame.pixels(size)
                _draw_boxes(pixels[:-_CAPTION_HEIGHT], moments[row], batch.findings[row])
                _draw_caption(pixels[-_CAPTION_HEIGHT:], {name: column[row] for name, column in batch.columns.items()})
                container.mux(stream.encode(av.VideoFrame.from_ndarray(pixels, "rgb24")))
            yield batch
        container.mux(stream.encode() if stream else [])


def _add_stream(container: Any, size: tuple[int, int], rate: float) -> Any:
    stream = container.add_stream("h264", Fraction(rate).limit_denominator(1001), {"preset": "superfast"})
    codec = stream.codec_context
    codec.width, codec.height, codec.pix_fmt = size[0], size[1] + _CAPTION_HEIGHT, "yuv420p"
    return stream


def _draw_boxes(pixels: Array, moment: Moment, findings: Sequence[Finding]) -> None:
    scale = np.tile(np.divide(pixels.shape[1::-1], moment.size), 2)
    for box in (finding.box for finding in findings if finding.box):
        left, top, right, bottom = np.multiply(box, scale).round().astype(int).tolist()
        cv2.rectangle(pixels, (left, top), (right - 1, bottom - 1), _RED, 2)


def _draw_caption(strip: Array, row: dict[str, Any]) -> None:
    verdict = "unreadable" if np.isnan(row["anomaly_score"]) else ""
    if row["is_anomaly"] == 1:
        strip[:] = 170, 0, 0
        verdict = row["reason"] if row["top_view"] == "camera" else f"unusual {row['top_view']}"
    text = f"{row['video'][-30:]}   frame {row['frame']}   {row['time']:.1f} s   {verdict}"
    cv2.putText(strip, text, (6, _CAPTION_HEIGHT - 7), cv2.FONT_HERSHEY_SIMPLEX, 0.5, _WHITE, 1, cv2.LINE_AA)

"""Stream a video's frames. A frame that cannot be read keeps its place, so that the others' numbers stay true."""

import heapq
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from manyview.core.progress import log
from manyview.core.types import Array
from manyview.errors import InputError, listing, needs_extra
from manyview.io.video import Video, frame_files

with needs_extra("vision", "Reading video"):
    import av
    from av.video.reformatter import VideoReformatter

    from manyview.io.image_pixels import UnreadableImageError, rgb

MOST_PIXELS = 8192 * 4320
# Containers only: playlists and scripts, which FFmpeg also opens, would read other files.
_CONTAINERS = "mov,matroska,avi,mpeg,mpegts,mpegvideo,asf,flv,ogg,mxf,h264,hevc,m4v,mjpeg,jpeg_pipe,yuv4mpegpipe,gif"
_LONGEST_DROPOUT_SECONDS = 10


@dataclass
class Frame:
    """`number` counts from 0 and `time` is in seconds. `image` is PyAV's frame, or None if it cannot be read."""

    number: int
    time: float
    image: Any
    scaler: VideoReformatter

    @property
    def size(self) -> tuple[int, int]:
        """Width and height, upright."""
        return (self.image.width, self.image.height)[:: -1 if self._turns % 2 else 1]

    def pixels(self, size: tuple[int, int] | None = None) -> Array:
        """H x W x 3 bytes, upright. Converting costs more than decoding, so it is done only on demand."""
        width, height = (size or self.size)[:: -1 if self._turns % 2 else 1]
        image = self.scaler.reformat(self.image, width, height, "rgb24", interpolation="AREA")
        return np.ascontiguousarray(np.rot90(image.to_ndarray(), self._turns))

    @property
    def _turns(self) -> int:
        return round(self.image.rotation / 90)


def frame_rate_of(video: Video) -> float:
    if video.frame_rate:
        return video.frame_rate
    with _opened(video.path) as stream:
        return _rate(stream)


def read_frames(video: Video, *, quiet: bool = False) -> Iterator[Frame]:
    """Every frame in turn. Unless `quiet`, a warning at the end lists those that could not be read."""
    images = _folder_images(video.path, video.frame_rate) if video.frame_rate else _file_images(video.path)
    lost: list[int] = []
    scaler, n_lost, number = VideoReformatter(), 0, -1
    for number, (time, image) in enumerate(images):
        if image is None:
            n_lost += 1
            lost = [*lost, number][:5]
        yield Frame(number, time, image, scaler)
    if n_lost == number + 1:
        raise InputError(f"No frame of {video.path} can be read.")
    if n_lost and not quiet:
        log.warning(f"{video.name}: {n_lost} frame(s) are damaged or missing, starting with {listing(lost)}.")


def frame_size_of(video: Video) -> tuple[int, int]:
    return next(frame.size for frame in read_frames(video) if frame.image is not None)


def playable(videos: list[Video]) -> list[Video]:
    """Leave out and name those with no frame, such as a camera's unfinished last file, unless a whole split is such."""
    faults = {}
    for video in videos:
        try:
            frame_size_of(video)
        except InputError as error:
            faults[video] = error
    kept = [video for video in videos if video not in faults]
    for video, fault in faults.items():
        if all(other.split != video.split for other in kept):
            raise fault
        log.warning(f"{fault} It is left out.")
    return kept


def _folder_images(folder: Path, rate: float) -> Iterator[tuple[float, Any]]:
    for number, path in enumerate(frame_files(folder)):
        yield number / rate, path and _image_file(path)


def _image_file(path: Path) -> Any:
    try:
        return av.VideoFrame.from_ndarray(rgb(path), "rgb24")
    except UnreadableImageError:
        return None


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    try:
        container = av.open(f"file:{path}", options={"format_whitelist": _CONTAINERS}, metadata_errors="ignore")
    except av.FFmpegError as error:
        raise InputError(f"{path} is not a video, or it is cut short or damaged.") from error
    with container:
        stream: Any = container.streams.best("video")
        if stream is None or stream.codec_context is None:
            raise InputError(f"{path} has no video track that can be decoded.")
        if stream.width * stream.height > MOST_PIXELS:
            raise InputError(f"{path} has frames of {stream.width} x {stream.height}; the limit is 8192 x 4320.")
        yield stream


def _rate(stream: Any) -> float:
    return float(stream.average_rate or stream.guessed_rate or 25)


def _file_images(path: Path) -> Iterator[tuple[float, Any]]:
    """Times and images, with a gap for each frame that the container lost."""
    with _opened(path) as stream:
        period = 1 / _rate(stream)
        # Without an index, a lost frame leaves only a hole in the times; at a varying rate a hole means nothing.
        holes_are_losses = not stream.frames and stream.average_rate == stream.base_rate
        count, time, last_stamp = 0, -period, None
        for stamp, image in _decode(stream):
            step = period if stamp is None or last_stamp is None else float((stamp - last_stamp) * stream.time_base)
            if holes_are_losses and 1.75 * period < step < _LONGEST_DROPOUT_SECONDS:
                yield from ((time + k * period, None) for k in range(1, round(step / period)))
            count, time, last_stamp = count + 1, time + (step if step > 0 else period), stamp
            yield round(time, 6), image
        stated = float(max(stream.duration or 0, stream.frames) * stream.time_base)
        if count < stream.frames and time + 3 * period < stated:
            log.warning(f"{path.name} is cut short: it has {count} of its {stream.frames} frames.")


def _decode(stream: Any) -> Iterator[tuple[int | None, Any]]:
    """Time stamps and images in the order of showing. A packet that gives no image was a damaged frame."""
    # By default a decoder paints over damage, which would then look like motion.
    stream.codec_context.options = {"err_detect": "explode"}
    # AVI has only the times of decoding, so its images take them in turn.
    in_turn = stream.container.format.name == "avi"
    waiting: list[int] = []
    for packet in _packets(stream):
        stamp = None if packet is None else packet.dts if in_turn else packet.pts
        if stamp is not None and not packet.is_discard:
            heapq.heappush(waiting, stamp)
        try:
            images = stream.codec_context.decode(packet)
        except av.FFmpegError:
            images = [None] if packet is not None and (in_turn or stamp is None) else []
        for image in images:
            shown = waiting[0] if in_turn and waiting else image and image.pts
            while waiting and shown is not None and waiting[0] <= shown:
                if (earlier := heapq.heappop(waiting)) < shown:
                    yield earlier, None
            yield shown, None if image is None or image.is_corrupt else image
    yield from ((stamp, None) for stamp in sorted(waiting))


def _packets(stream: Any) -> Iterator[Any]:
    """The stream's packets, then None, which asks the decoder for the frames that it holds back."""
    try:
        yield from (packet for packet in stream.container.demux(stream) if packet.size)
    except av.FFmpegError as error:
        log.warning(f"{Path(stream.container.name).name} cannot be read to its end: {error.strerror}.")
    yield None

"""Stream a video's frames. A frame that cannot be read keeps its place, so that the others' numbers stay true."""

import heapq
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from math import inf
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
_BARE_STREAMS = ("h264", "hevc", "m4v", "mpegvideo", "mjpeg", "jpeg_pipe")
_UNPADDED_CONTAINERS = ("matroska,webm", "flv")
_MOST_HEADER_BYTES = 100
_LONGEST_DROPOUT_SECONDS = 10
_REORDERED_FRAMES = 8
_MOST_PIXEL_ASPECT = 4


@dataclass
class Frame:
    """One frame of a video.

    Attributes:
        number: Its position, from 0.
        time: Seconds from the first frame.
        image: PyAV's frame, or None if it cannot be read.
        scaler: Converts the video's frames to pixels.
        pixel_aspect: A stored pixel's width over its height, which is 1 unless the video is anamorphic.
    """

    number: int
    time: float
    image: Any
    scaler: VideoReformatter
    pixel_aspect: float = 1.0

    @property
    def size(self) -> tuple[int, int]:
        """Width and height as a player shows them."""
        return self._turned((round(self.image.width * self.pixel_aspect), self.image.height))

    @property
    def stored_size(self) -> tuple[int, int]:
        """Width and height in stored pixels, upright."""
        return self._turned((self.image.width, self.image.height))

    def pixels(self, size: tuple[int, int] | None = None) -> Array:
        """Return H x W x 3 bytes, as a player shows them. Converting costs more than decoding, so it is on demand."""
        width, height = self._turned(size or self.size)
        pixels = self.scaler.reformat(self.image, width, height, "rgb24", interpolation="AREA").to_ndarray()
        transposed, rightward, downward = self._orientation
        return np.ascontiguousarray((pixels.swapaxes(0, 1) if transposed else pixels)[::downward, ::rightward])

    def _turned(self, size: tuple[int, int]) -> tuple[int, int]:
        return size[::-1] if self._orientation[0] else size

    @cached_property
    def _orientation(self) -> tuple[bool, int, int]:
        """Whether rows become columns, and then the directions, 1 or -1, in which columns and rows run."""
        matrix = self.image.side_data.get("DISPLAYMATRIX")
        if matrix is None:
            return False, 1, 1
        a, b, _, c, d = np.frombuffer(matrix, np.int32)[:5].tolist()
        transposed = abs(b) > abs(a)
        rightward, downward = (c, b) if transposed else (a, d)
        return transposed, -1 if rightward < 0 else 1, -1 if downward < 0 else 1


def frame_rate_of(video: Video) -> float:
    """Return the frames per second: as given, or else as the file states, or else as assumed."""
    if video.frame_rate:
        return video.frame_rate
    with _opened(video.path) as stream:
        return _stated_rate(stream) or video.assumed_rate


def has_steady_rate(video: Video) -> bool:
    """A camera that drops idle frames has a low mean rate, and yet its full rate wherever something moves."""
    if video.frame_rate:
        return True
    with _opened(video.path) as stream:
        return not stream.guessed_rate or stream.guessed_rate < 1.1 * frame_rate_of(video)


def read_frames(video: Video, *, quiet: bool = False) -> Iterator[Frame]:
    """Every frame in turn. Unless `quiet`, a warning at the end lists those that could not be read."""
    images = _folder_images(video.path) if video.path.is_dir() else _file_images(video, quiet)
    lost: list[int] = []
    scaler, n_lost, number = VideoReformatter(), 0, -1
    for number, (time, image, pixel_aspect) in enumerate(images):
        if image is None:
            n_lost += 1
            lost = [*lost, number][:5]
        yield Frame(number, number / video.frame_rate if video.frame_rate else time, image, scaler, pixel_aspect)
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


def _folder_images(folder: Path) -> Iterator[tuple[float, Any, float]]:
    return ((0.0, path and _image_file(path), 1.0) for path in frame_files(folder))


def _image_file(path: Path) -> Any:
    try:
        return av.VideoFrame.from_ndarray(rgb(path), "rgb24")
    except UnreadableImageError:
        return None


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    try:
        container = av.open(f"file:{path}", options={"format_whitelist": _CONTAINERS})
    except av.FFmpegError as error:
        raise InputError(f"{path} is not a video, or it is cut short or damaged.") from error
    with container:
        stream: Any = container.streams.best("video")
        if stream is None or stream.codec_context is None:
            raise InputError(f"{path} has no video track that can be decoded.")
        width, height = stream.codec_context.width, stream.codec_context.height
        if width * height > MOST_PIXELS:
            raise InputError(f"{path} has frames of {width} x {height}; the limit is 8192 x 4320.")
        yield stream


def _stated_rate(stream: Any) -> float | None:
    """A bare stream has no container to time it, and FFmpeg reports 25 whatever the stream's own header says."""
    if stream.container.format.name in _BARE_STREAMS:
        rate = stream.codec_context.framerate
    else:
        rate = stream.average_rate or stream.guessed_rate
    return float(rate) if rate else None


def _file_images(video: Video, quiet: bool) -> Iterator[tuple[float, Any, float]]:
    """Yield times, images and their pixels' aspect, with no image for a frame that the container lost."""
    path = video.path
    with _opened(path) as stream:
        period = 1 / (rate := _stated_rate(stream) or video.assumed_rate)
        timed = stream.container.format.name not in _BARE_STREAMS
        pixel_aspect = float(stream.sample_aspect_ratio or 1)
        if not 1 / _MOST_PIXEL_ASPECT <= pixel_aspect <= _MOST_PIXEL_ASPECT:
            pixel_aspect = 1.0
        breaks: deque[int] = deque(maxlen=_REORDERED_FRAMES)
        reach = _REORDERED_FRAMES * period / stream.time_base
        count, time, last_stamp = 0, -period, None
        for stamp, image in _decode(stream, breaks):
            step = period
            if timed and stamp is not None and last_stamp is not None:
                step = float((stamp - last_stamp) * stream.time_base)
                # Many cameras vary their rate, so a hole in the times is a loss only where the file is broken.
                broken = any(last_stamp - reach <= at <= stamp + reach for at in breaks)
                if broken and 1.75 * period < step < _LONGEST_DROPOUT_SECONDS:
                    yield from ((time + k * period, None, 1.0) for k in range(1, round(step / period)))
            count, time, last_stamp = count + 1, time + (step if step > 0 else period), stamp
            yield round(time, 6), image, pixel_aspect
        if not (quiet or video.frame_rate or _stated_rate(stream)):
            log.info(f"{video.name} does not state its frame rate, so {rate:.3g} is assumed; `frame_rate` sets it.")
        stated = float(max(stream.duration or 0, stream.frames) * stream.time_base)
        if count < stream.frames and time + 3 * period < stated:
            log.warning(f"{path.name} is cut short: it has {count} of its {stream.frames} frames.")


def _decode(stream: Any, breaks: deque[int]) -> Iterator[tuple[int | None, Any]]:
    """Time stamps and images in the order of showing. A packet that gives no image was a damaged frame."""
    # By default a decoder paints over damage, which would then look like motion.
    stream.codec_context.options = {"err_detect": "explode"}
    # AVI has only the times of decoding, so its images take them in turn.
    in_turn = stream.container.format.name == "avi"
    waiting: list[int] = []
    for packet in _packets(stream, breaks):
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


def _packets(stream: Any, breaks: deque[int]) -> Iterator[Any]:
    """Yield the stream's packets, then None, which asks the decoder for the frames that it holds back.

    `breaks` gets the time stamps at which the container lost data: it says so, or it skipped bytes to find its place.
    """
    unpadded = stream.container.format.name in _UNPADDED_CONTAINERS
    next_by = inf
    try:
        for packet in stream.container.demux():
            if packet.size and packet.stream.index == stream.index:
                skipped = unpadded and packet.pos is not None and packet.pos > next_by
                if (packet.is_corrupt or skipped) and packet.pts is not None and not stream.frames:
                    breaks.append(packet.pts)
                next_by = inf if packet.pos is None else packet.pos
                yield packet
            next_by += packet.size + _MOST_HEADER_BYTES
    except av.FFmpegError as error:
        log.warning(f"{Path(stream.container.name).name} cannot be read to its end: {error.strerror}.")
    yield None

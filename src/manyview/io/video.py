"""Find the videos among a user's files: video files, and folders of frames."""

import glob
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from manyview.errors import InputError
from manyview.io.image_folders import (
    IMAGE_SUFFIXES,
    is_image_file,
    split_named,
    visible_children,
    walk,
    with_test_split,
)

VIDEO_SUFFIXES = {
    *(".mp4", ".m4v", ".mov", ".avi", ".mkv", ".webm", ".mpg", ".mpeg", ".ts", ".mts", ".m2ts"),
    *(".wmv", ".asf", ".flv", ".ogv", ".3gp", ".mxf", ".h264", ".264", ".h265", ".hevc", ".mjpeg", ".y4m"),
}
NORMAL, ABNORMAL = "normal", "abnormal"
MASK_FOLDER_ENDING = "_gt"
_UCSD_FOLDER = re.compile(r"(Train|Test)\d{3}")
_UCSD_FRAME_RATE = 10.0
_COMMON_FRAME_RATE = 25.0
_LAST_NUMBER = re.compile(r"\d+(?=\D*$)")
_STILLS_A_VIDEO = 2


@dataclass(frozen=True)
class Video:
    """A video file, or a folder of frames. `label` and `split` come from folder names.

    `frame_rate`, which a folder always has, overrides a file's own clock. `assumed_rate` is for a file that has none.
    """

    path: Path
    name: str
    frame_rate: float | None = None
    label: str = ""
    split: str = ""
    assumed_rate: float = _COMMON_FRAME_RATE


def holds_video(paths: list[Path]) -> bool:
    """Whether there are video files or UCSD's folders, and not just a stray clip in a folder of photographs."""
    videos = [video for path in paths for video in _search(path, None)]
    if not videos or any(video in paths or video.is_dir() for video in videos):
        return bool(videos)
    # A video may have thumbnails, and folders of its frames or masks.
    own = {"frames", "masks", *(video.stem + ending for video in videos for ending in ("", MASK_FOLDER_ENDING))}
    files = (file.relative_to(path) for path in paths for file in walk(path))
    stills = (file for file in files if is_image_file(file) and own.isdisjoint(file.parts))
    return not any(islice(stills, _STILLS_A_VIDEO * len(videos), None))


def find_videos(paths: list[Path], frame_rate: float | None = None) -> list[Video]:
    """Return the videos in or under `paths`. With a `frame_rate`, all run at it, and every image folder is one."""
    if frame_rate is not None and not 0 < frame_rate < 1e6:
        raise InputError(f"The frame rate must be above 0, such as 25, not {frame_rate}.")
    found: dict[Path, tuple[Path, Path]] = {}
    for root in paths:
        # A file that is named outright is tried whatever its suffix.
        under = [root] if root.is_file() else list(_search(root, frame_rate))
        if not under:
            raise InputError(f"There is no video in {root}; to read folders of frames, give their `frame_rate`.")
        for path in under:
            found.setdefault(path.resolve(), (path, root))
    names = [_relative_name(path, root) for path, root in found.values()]
    counts, splits = Counter(names), with_test_split([_split(path, root) for path, root in found.values()])
    return [
        Video(
            path.absolute(),
            name if counts[name] == 1 else path.as_posix(),
            frame_rate or (_UCSD_FRAME_RATE if path.is_dir() else None),
            _label(path, root, several_folders=len(paths) > 1),
            split,
        )
        for (path, root), name, split in zip(found.values(), names, splits, strict=True)
    ]


def frame_files(folder: Path) -> list[Path | None]:
    """Return a folder's images in order of their numbers, with None where a run of consecutive numbers lacks one.

    A run that starts just after 1 lacks its first frames. One that starts much later is an excerpt, and lacks none.
    """
    files = list(filter(is_image_file, visible_children(folder)))
    numbers = [int(digits[0]) for path in files if (digits := _LAST_NUMBER.search(path.stem))]
    if not files or len(numbers) < len(files) or numbers != sorted(set(numbers)):
        return list(files)
    earliest = numbers[-1] - 1.25 * len(files)
    if numbers[0] < earliest:
        return list(files)
    first = _first_number(files[0]) if numbers[0] > 0 and earliest <= 1 else numbers[0]
    by_number = dict(zip(numbers, files, strict=True))
    return [by_number.get(number) for number in range(first, numbers[-1] + 1)]


def _first_number(frame: Path) -> int:
    """Return 0 if most of the neighbouring folders whose frames are named like this one count from 0, and else 1."""

    def folders_with(number: int) -> int:
        name = _LAST_NUMBER.sub(lambda digits: str(number).zfill(len(digits[0])), frame.stem) + frame.suffix
        return sum(other.parent != own for other in own.parent.glob(f"*/{glob.escape(name)}"))

    own = frame.parent.resolve()
    return 0 if 2 * folders_with(0) > folders_with(1) else 1


def _search(path: Path, frame_rate: float | None, above: tuple[Path, ...] = ()) -> Iterator[Path]:
    if not path.is_dir():
        if path.suffix.lower() in VIDEO_SUFFIXES:
            yield path
        return
    real = path.resolve()
    if real in above or (above and path.name.endswith(MASK_FOLDER_ENDING)):
        return
    children = visible_children(path)
    frames = IMAGE_SUFFIXES if frame_rate else {".tif"} if _UCSD_FOLDER.fullmatch(real.name) else set()
    if any(child.suffix.lower() in frames for child in children):
        yield path
    for child in children:
        yield from _search(child, frame_rate, (*above, real))


def _relative_name(path: Path, root: Path) -> str:
    return path.resolve().name if path == root else path.relative_to(root).as_posix()


def _split(path: Path, root: Path) -> str:
    folders = (_home(path, root).name, *path.relative_to(root).parts[:-1])
    return next(filter(None, map(split_named, folders[::-1])), "")


def _label(path: Path, root: Path, several_folders: bool) -> str:
    """The first folder under `root` that is not a split. Training videos with no such folder are normal."""
    home = _home(path, root).name
    folders = list(path.relative_to(root).parts[:-1])
    if not folders and (home.lower() in (NORMAL, ABNORMAL) or (several_folders and path != root)):
        folders = [home]
    unnamed = NORMAL if _split(path, root) == "train" else ""
    return next((name for name in folders if not split_named(name)), unnamed)


def _home(path: Path, root: Path) -> Path:
    return root.resolve().parent if path == root else root.resolve()

"""Masks that mark what is abnormal in a video: UCSD's images, Avenue's MAT files and NumPy arrays."""

from collections.abc import Sequence
from functools import lru_cache
from math import ceil
from pathlib import Path
from typing import Any

import numpy as np

from manyview.core.progress import log
from manyview.core.types import Array
from manyview.errors import InputError, listing
from manyview.io.image_folders import visible_children
from manyview.io.image_pixels import decode
from manyview.io.limits import refusing_damage
from manyview.io.video import MASK_FOLDER_ENDING, Video, frame_files

_ARRAY_SUFFIXES = (".npy", ".npz", ".mat")


class Masks:
    """One video's masks. They may have another resolution than the video, or be a single number a frame."""

    def __init__(self, path: Path):
        self.path = path

    @property
    def frames(self) -> Any:
        return _frames(self.path, self.path.stat().st_mtime_ns)

    def __getitem__(self, frame: int) -> Array:
        if frame >= len(self.frames):
            raise InputError(f"{self.path} has masks for {len(self.frames)} frames, but its video is longer.")
        return _read_image(self.frames[frame], self.path) if self.path.is_dir() else np.atleast_2d(self.frames[frame])

    def check_length(self, frames: int) -> None:
        if frames != len(self.frames):
            raise InputError(f"{self.path} has masks for {len(self.frames)} frames, but its video has {frames}.")

    def touching(self, frame: int, boxes: Array) -> Array:
        """Which of a frame's boxes, given as shares of its sides, overlap its mask."""
        mask = self[frame]
        corners = (boxes * (mask.shape[::-1] * 2)).round(6)
        return np.array([mask[int(y) : ceil(y2), int(x) : ceil(x2)].any() for x, y, x2, y2 in corners], bool)


def find_masks(videos: Sequence[Video], place: str | None) -> dict[Video, Masks]:
    """Each video's masks in `place`, by its name. UCSD's, which lie beside their frames, are found without it."""
    if place is None:
        beside = {video: video.path.with_name(video.path.name + MASK_FOLDER_ENDING) for video in videos}
        return {video: Masks(path) for video, path in beside.items() if path.is_dir()}
    folder = Path(place)
    if not folder.exists():
        raise InputError(f"There is no file or folder of masks {place}.")
    if len(videos) == 1 and (folder.is_file() or frame_files(folder)):
        return {videos[0]: Masks(folder)}
    if folder.is_file():
        raise InputError(f"{place} is one video's masks: for {len(videos)} videos, give a folder with a mask for each.")
    # Avenue numbers its training and test videos alike, and has masks for the test videos only.
    has_test = any(video.split == "test" for video in videos)
    wanted = [video for video in videos if not (has_test and video.split == "train")]
    found = {video: path for video in wanted if (path := _mask_of(video, folder))}
    if not found:
        raise InputError(f"No mask in {place} is named after a video, as {wanted[0].path.stem}.npy would be.")
    if len(set(found.values())) < len(found):
        raise InputError(f"Two videos have one name, and so one mask: give {place} the same subfolders as the videos.")
    if bare := [video.name for video in wanted if video not in found]:
        log.warning(f"{place} has no masks for {listing(bare, 5)}.")
    return {video: Masks(path) for video, path in found.items()}


@lru_cache(maxsize=1)
def _frames(path: Path, _modified: int) -> Any:
    """Videos are read in turn, so one video's masks are in memory at a time."""
    return frame_files(path) if path.is_dir() else _read_array(path)


def _mask_of(video: Video, folder: Path) -> Path | None:
    stem = video.path.name if video.path.is_dir() else video.path.stem
    names = {stem, stem + MASK_FOLDER_ENDING, f"{stem}_label", f"{stem.lstrip('0')}_label"}
    for home in filter(Path.is_dir, (folder / Path(video.name).parent, folder)):
        for path in visible_children(home):
            name = path.stem if path.suffix.lower() in _ARRAY_SUFFIXES else path.name if path.is_dir() else None
            if name in names and path.resolve() != video.path.resolve():
                return path
    return None


def _read_image(path: Path | None, folder: Path) -> Array:
    if path is None:
        raise InputError(f"A mask is missing from the numbered images in {folder}.")
    # JPEG leaves faint noise around edges.
    marked = decode(path)[..., :3] > (127 if path.suffix.lower() in (".jpg", ".jpeg") else 0)
    return np.logical_or.reduce(list(np.moveaxis(marked, 2, 0)))


def _read_array(path: Path) -> Any:
    """Frames x H x W, a number a frame, or Avenue's cell of matrices."""
    from manyview.io.arrays.reader import load_variables

    if path.suffix.lower() not in _ARRAY_SUFFIXES:
        raise InputError(f"{path} is not a mask: give a folder of images, or a .npy, .npz or .mat file.")
    with refusing_damage(path, "an array of masks"):
        variables = {"": np.load(path, mmap_mode="r")} if path.suffix.lower() == ".npy" else load_variables(path, [])
    arrays = [value for value in variables.values() if isinstance(value, list) or np.size(value) > 1]
    if len(arrays) != 1:
        raise InputError(f"{path} must hold one array of masks, but it has {listing(variables) or 'none'}.")
    frames = arrays[0]
    if isinstance(frames, np.ndarray):
        frames = frames.ravel() if frames.ndim == 2 and 1 in frames.shape else frames
        usable = frames.ndim in (1, 3) and frames.dtype.kind in "biuf"
    else:
        usable = isinstance(frames, list) and all(isinstance(mask, np.ndarray) and mask.ndim == 2 for mask in frames)
    if not usable:
        raise InputError(f"{path} must hold frames x height x width numbers, or one number a frame.")
    return frames

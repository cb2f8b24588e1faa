"""What a tree of folders says about its images: ids, labels, splits and cameras."""

import os
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np

from manyview.core.types import Array
from manyview.errors import InputError, listing
from manyview.io.selection import SPLIT_NAMES, naturally_sorted

# HEIC is listed though it cannot be decoded, so that such a photograph is reported and not passed over.
IMAGE_SUFFIXES = {
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".tif", ".tiff", ".bmp", ".gif", ".webp"),
    *(".pbm", ".pgm", ".ppm", ".pnm", ".jp2", ".avif", ".heic", ".heif"),
}
_SPLIT_FOLDER = re.compile(r"([a-z]+?)(?:[ _-]?(?:videos|images|set|data))?")
MASK_FOLDER = "ground_truth"
_SKIPPED_FOLDERS = {MASK_FOLDER, "@eaDir"}


@dataclass(frozen=True)
class Entry:
    """One sample. `folders` are those that may name its split, label and camera."""

    id: str
    folders: tuple[str, ...]
    source: Any

    @property
    def split(self) -> str:
        return next(filter(None, map(split_named, self.folders)), "")

    def label(self, has_splits: bool) -> str:
        """The folder under the split's, or else the first."""
        at = next((i for i, name in enumerate(self.folders) if has_splits and split_named(name)), -1)
        return (*self.folders[at + 1 :], *self.folders[: max(at, 0)][::-1], "")[0]


def split_named(folder: str) -> str:
    """The split that a folder's name stands for, as `Test` and `training_set` do; else empty."""
    match = _SPLIT_FOLDER.fullmatch(folder.lower())
    return SPLIT_NAMES.get(match[1], "") if match else ""


def with_test_split(splits: list[str]) -> list[str]:
    """Where there is a `val` folder but no `test`, as in ImageNet's layout, it is what a model is tested on."""
    return splits if "test" in splits else ["test" if split == "validation" else split for split in splits]


def is_image_file(path: Path) -> bool:
    return path.suffix.lower() in IMAGE_SUFFIXES


def visible_children(folder: Path) -> list[Path]:
    """What is not hidden, with 2 before 10."""
    return naturally_sorted(path for path in folder.iterdir() if not path.name.startswith((".", "__MACOSX")))


def walk(path: Path, above: tuple[Path, ...] = ()) -> Iterator[Path]:
    """The files at or under `path`, less hidden ones and MVTec's masks. Links are followed, but not in circles."""
    if not path.is_dir():
        yield path
    elif (real := path.resolve()) not in above and not (above and path.name in _SKIPPED_FOLDERS):
        for child in visible_children(path):
            yield from walk(child, (*above, real))


def list_entries(roots: list[Path], wanted: Callable[[Path], bool] = is_image_file) -> list[Entry]:
    """An entry an image, with its path below the roots' common folder as its id."""
    roots = [Path(os.path.abspath(root)) for root in roots]  # noqa: PTH100 (resolve would rename links)
    homes = [root if root.is_dir() else root.parent for root in roots]
    common = Path(os.path.commonpath(homes))
    found = {file: home for root, home in zip(roots, homes, strict=True) for file in walk(root) if wanted(file)}
    flat = all(file.parent == common for file in found)
    entries = []
    for file, home in found.items():
        folders = file.parent.relative_to(home).parts
        if not flat and (not folders or (home != common and split_named(home.name))):
            folders = (home.name, *folders)
        folders = (*filter(split_named, home.relative_to(common).parts[:-1]), *folders)
        entries.append(Entry(_printable(file.relative_to(common).as_posix()), tuple(map(_printable, folders)), file))
    return entries


def splits_of(entries: list[Entry]) -> Array | None:
    """None where the folders are not splits: `train` beside `bus` and `car` is a class."""
    splits = np.array(with_test_split([entry.split for entry in entries]))
    named = set(splits) - {""}
    return splits if len(named) > 1 or "" not in splits else None


def match_cameras(entries: list[Entry], cameras: list[str] | None) -> list[Entry]:
    """An entry an object, whose source maps each camera to its photograph, or to None."""
    cameras = cameras or _find_cameras(entries)
    objects: dict[PurePosixPath, Entry] = {}
    for entry in entries:
        camera = next((name for name in (entry.source.parent.name, *entry.folders) if name in cameras), None)
        if camera is None:
            raise InputError(f"{entry.source} is not in a camera's folder; the cameras are {listing(cameras)}.")
        name = PurePosixPath(*(part for part in PurePosixPath(entry.id).parts if part != camera))
        folders = tuple(folder for folder in entry.folders if folder != camera) or name.parent.parts
        empty = replace(entry, id=str(name), folders=folders, source=dict.fromkeys(cameras))
        photographs = objects.setdefault(name.with_suffix(""), empty).source
        if photographs[camera] is not None:
            raise InputError(f"{photographs[camera]} and {entry.source} are one object's, from one camera: keep one.")
        photographs[camera] = entry.source
    return list(objects.values())


def _find_cameras(entries: list[Entry]) -> list[str]:
    """The folders at the depth across which file names match best; in a tie, the deeper ones."""
    paths = [[name for name in entry.folders if not split_named(name)] for entry in entries]
    best, cameras = 0.0, []
    for depth in range(1, min(map(len, paths)) + 1):
        names = sorted({path[-depth] for path in paths})
        objects = {
            (entry.split, *path[:-depth], *path[len(path) - depth + 1 :], entry.source.stem)
            for entry, path in zip(entries, paths, strict=True)
        }
        if len(objects) < len(entries) and (filled := len(entries) / len(objects) / len(names)) > best:
            best, cameras = filled, names
    if not cameras:
        raise InputError("`cameras` needs every image in a camera's folder, and an object's files to share one name.")
    return cameras


def _printable(name: str) -> str:
    """A file's name need not be valid text."""
    return os.fsencode(name).decode(errors="backslashreplace")

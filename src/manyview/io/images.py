"""Find the images among a user's files, with their ids, labels and splits. No image file is decoded here."""

import atexit
import shutil
import tarfile
import tempfile
import zipfile
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from itertools import islice
from pathlib import Path

import numpy as np

from manyview.core.files import PathLike, as_paths
from manyview.core.progress import log
from manyview.core.records import Samples
from manyview.core.types import Array
from manyview.errors import InputError, listing
from manyview.io.image_arrays import is_array_file, read_array_files
from manyview.io.image_folders import Entry, is_image_file, list_entries, match_cameras, splits_of, walk
from manyview.io.limits import Allowance, refusing_damage

_ARCHIVES = (".tar", ".tar.gz", ".tgz", ".zip")
_TABLES = {".csv", ".tsv", ".dat", ".parquet", ".xlsx", ".xls"}
_GLANCE = 500


@dataclass(kw_only=True)
class ImageSet(Samples):
    """`images` holds a path or an array a sample; with cameras, a dict of camera to path."""

    images: Array


def holds_images(paths: list[Path]) -> bool:
    """Whether these are images. In a folder that also has tables, the more numerous kind decides."""
    files = [file for path in paths for file in islice(walk(path), _GLANCE)]
    images = sum(map(is_image_file, files))
    if images and images >= sum(file.suffix.lower() in _TABLES for file in files):
        return True
    return any(map(_is_image_archive, paths)) or any(map(is_array_file, files))


def read_images(paths: PathLike | Iterable[PathLike], cameras: bool | list[str] = False) -> ImageSet:
    """List the images in files, folders and archives. `cameras` is True to find the cameras' folders, or names them."""
    given = as_paths(paths)
    roots = [_unpacked(path.absolute(), path.stat().st_mtime_ns) if _is_image_archive(path) else path for path in given]
    packed = [file for root in roots for file in walk(root) if is_array_file(file)]
    entries = list_entries(roots)
    if packed and cameras:
        raise InputError(f"`cameras` needs a folder a camera, not a file of many images such as {packed[0].name}.")
    if packed and entries:
        raise InputError(f"There are image files beside {packed[0]}, which holds images too: give one or the other.")
    _check_nothing_is_dropped(given, roots)
    if packed:
        return _from_arrays(packed)
    if not entries:
        raise InputError(f"There are no images in {', '.join(map(str, given))}.")
    if cameras:
        entries = match_cameras(entries, None if cameras is True else cameras)
    return _from_entries(entries)


def _check_nothing_is_dropped(given: list[Path], roots: list[Path]) -> None:
    """Refuse a path with no images beside others that have some, and point out tables that lie among the images."""
    has_images = [any(is_image_file(file) or is_array_file(file) for file in walk(root)) for root in roots]
    if any(has_images) and not all(has_images):
        raise InputError(
            f"{given[has_images.index(False)]} holds no images, and one model reads one kind of input. To use a table "
            "with its photographs, give only the table, with a column of the photographs' paths."
        )
    if tables := [
        file.name for root in roots for file in islice(walk(root), _GLANCE) if file.suffix.lower() in _TABLES
    ]:
        log.info(f"Reading the images, and not the table {listing(tables, 3)} among them.")


def object_array(items: Iterable[object]) -> Array:
    """A 1-D array of the items, even where they are arrays themselves."""
    return np.fromiter(items, object)


def _from_entries(entries: list[Entry]) -> ImageSet:
    split = splits_of(entries)
    labels = np.array([entry.label(split is not None) for entry in entries])
    notes = []
    if isinstance(entries[0].source, dict):
        notes.append(f"Cameras: {', '.join(entries[0].source)}.")
    if split is not None and "train" not in split:
        split = None
    return ImageSet(
        ids=np.array([entry.id for entry in entries]),
        images=object_array(entry.source for entry in entries),
        labels=labels if (labels != "").any() else None,
        split=split,
        notes=notes,
    )


def _from_arrays(files: list[Path]) -> ImageSet:
    parts = list(read_array_files(files))
    split = np.concatenate([np.full(len(part.images), part.split) for part in parts])
    labels = [part.labels for part in parts if part.labels is not None]
    return ImageSet(
        ids=np.array([f"{part.name}:{row}" for part in parts for row in range(len(part.images))]),
        images=object_array(image for part in parts for image in part.images),
        labels=np.concatenate(labels) if len(labels) == len(parts) else None,
        class_names=parts[0].class_names,
        split=split if "train" in split else None,
    )


def _is_image_archive(path: Path) -> bool:
    if not (path.name.lower().endswith(_ARCHIVES) and path.is_file()):
        return False
    try:
        with zipfile.ZipFile(path) as archive:
            return any(is_image_file(Path(name)) for name in archive.namelist())
    except zipfile.BadZipFile:
        return path.suffix.lower() != ".zip"


@cache
def _unpacked(path: Path, _modified: int) -> Path:
    """The archive's contents, in a folder that lasts as long as the process."""
    folder = Path(tempfile.mkdtemp(prefix="manyview-"))
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    contents = folder / path.name
    contents.mkdir()
    allowance = Allowance(path)
    with refusing_damage(path, "an archive that can be unpacked"):
        if path.suffix.lower() == ".zip":
            with zipfile.ZipFile(path) as zipped:
                allowance.claim(sum(member.file_size for member in zipped.infolist()))
                zipped.extractall(contents)
        else:
            _untar(path, contents, allowance)
    inside = [child for child in contents.iterdir() if child.name != "__MACOSX"]
    return inside[0] if len(inside) == 1 and inside[0].is_dir() else contents


def _untar(path: Path, folder: Path, allowance: Allowance) -> None:
    """Copy out the files' bytes alone: no link, device or mode. tarfile's own filters need Python 3.11.4."""

    def place(name: str) -> Path:
        target = (folder / name.lstrip("/")).resolve()
        if not target.is_relative_to(folder.resolve()):
            raise InputError(f"{path} holds {name!r}, which lies outside the archive's own folder.")
        return target

    with tarfile.open(path) as tar:
        for member in tar:
            # tar stores the second name of a hard-linked file as a link to the first.
            allowance.claim(place(member.linkname).stat().st_size if member.islnk() else member.size)
            if (member.isfile() or member.islnk()) and (source := tar.extractfile(member)):
                target = place(member.name)
                target.parent.mkdir(parents=True, exist_ok=True)
                with target.open("wb") as copy:
                    shutil.copyfileobj(source, copy)

"""Find and read the masks of defects, as MVTec AD lays them out."""

from functools import lru_cache
from pathlib import Path

from manyview.core.progress import log
from manyview.core.types import Array
from manyview.io.image_folders import IMAGE_SUFFIXES, MASK_FOLDER
from manyview.io.image_pixels import UnreadableImageError, decode, resized

# How many folders may lie between a picture and the masks' folder: its split, its label and its camera.
_MOST_DEPTH = 4


def mask_folder(picture: Path) -> Path | None:
    """Return where the masks of this picture's folder would be: `ground_truth/crack` for `test/crack/007.png`."""
    for root in picture.parents[:_MOST_DEPTH]:
        if (root / MASK_FOLDER).is_dir():
            below = picture.parent.relative_to(root).parts
            places = [root.joinpath(MASK_FOLDER, *below), root.joinpath(MASK_FOLDER, *below[1:])]
            return places[0] if places[0].is_dir() else places[1]
    return None


def read_mask(folder: Path, picture: Path, size: tuple[int, int]) -> Array | None:
    """Return which pixels of the picture are defective, at `size`, from `007_mask.png` or `007.png`; else None."""
    files = _by_stem(folder, folder.stat().st_mtime_ns) if folder.is_dir() else {}
    if not (file := files.get(f"{picture.stem}_mask") or files.get(picture.stem)):
        return None
    try:
        values = decode(file)[..., :3].max(2)
    except UnreadableImageError as error:
        log.warning(str(error))
        return None
    # A mask may number its kinds of defect from 1. In a JPEG, though, small numbers are noise.
    least = values.max() / 2 if file.suffix.lower() in (".jpg", ".jpeg") else 0
    return resized((values > least).astype("u1"), size, "nearest") > 0


@lru_cache(16)
def _by_stem(folder: Path, _modified: int) -> dict[str, Path]:
    return {file.stem: file for file in folder.iterdir() if file.suffix.lower() in IMAGE_SUFFIXES}

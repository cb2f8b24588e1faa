"""Draw verdicts on pictures: the boxes, and the heat map."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import product
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

from manyview.core.files import PathLike, atomic_output
from manyview.core.records import Records
from manyview.core.types import Array
from manyview.detect.explanation import Finding
from manyview.detect.images.places import IMAGE
from manyview.errors import InputError
from manyview.extract.images.encoder import Images
from manyview.extract.images.gallery import overlaid
from manyview.io.image_pixels import resized, rgb
from manyview.model.scores import Scores

_RED = (255, 40, 40)
_LONGEST_HEAT_MAP = 2048


def marked(pixels: Array, camera: str, size: tuple[int, int], findings: Sequence[Finding]) -> Array:
    """Return a camera's picture, whose own height and width are `size`, with a frame around each of its findings."""
    image, width = Image.fromarray(pixels), max(1, round(max(pixels.shape) / 200))
    scale = np.tile(np.divide(pixels.shape[:2], size)[::-1], 2)
    for box in (finding.box for finding in findings if finding.box and finding.name == (camera or IMAGE)):
        # The frame lies outside the box, so that it hides nothing of the defect.
        frame = np.multiply(box, scale).round() + np.array([-width, -width, width - 1, width - 1])
        ImageDraw.Draw(image).rectangle(frame.clip(0, np.tile(image.size, 2) - 1).tolist(), outline=_RED, width=width)
    return np.asarray(image)


def write_marked(batches: Iterable[Scores], encoder: Images, folder: PathLike) -> Iterator[Scores]:
    """Pass the scores on, and write `ID.marked.jpg` and `ID.heat.jpg` for each flagged picture.

    With cameras the names are `ID.CAMERA.marked.jpg`, and so on.
    """
    folder = Path(folder)
    if folder.is_file() or not folder.absolute().parent.is_dir():
        raise InputError(f"Cannot write marked pictures to {folder}: name a folder, within one that exists.")
    folder.mkdir(exist_ok=True)
    for batch in batches:
        assert isinstance(batch.samples, Records) and batch.views is not None and batch.findings is not None
        if not batch.views.details:
            raise InputError("This model makes no heat maps: fit it again.")
        rolls = encoder.transformer.rolls(batch.samples.columns[encoder.columns[0]])
        for row, roll in product(np.flatnonzero(batch.columns["is_anomaly"] == 1).tolist(), rolls):
            if (heat := batch.views.details[roll.camera][row]) is None:
                continue
            pixels, shrink = rgb(roll.sources[row], roll.levels), min(1, _LONGEST_HEAT_MAP / max(heat.size))
            size = max(1, round(heat.size[0] * shrink)), max(1, round(heat.size[1] * shrink))
            stem = folder / ".".join(filter(None, [str(batch.samples.ids[row]).replace(":", "-"), roll.camera]))
            stem.parent.mkdir(parents=True, exist_ok=True)
            _write(f"{stem}.marked.jpg", marked(pixels, roll.camera, heat.size, batch.findings[row]))
            _write(f"{stem}.heat.jpg", overlaid(resized(pixels, size), heat.at(size)))
        yield batch


def _write(path: str, pixels: Array) -> None:
    with atomic_output(path) as temporary:
        Image.fromarray(pixels).save(temporary, quality=92)

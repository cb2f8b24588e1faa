"""What there is to see and hear of one row: its pictures, its sound, and that sound's spectra."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from manyview.core.progress import log
from manyview.core.records import Records
from manyview.core.text import shortened
from manyview.extract.files import folder_digest
from manyview.extract.photographs import Photographs
from manyview.extract.sound import Sound
from manyview.io.sound import Segment
from manyview.model.model import Model
from manyview.model.scores import Picture, Scores
from manyview.report.embedded import picture_url, sound_url
from manyview.report.listing import ListedRow
from manyview.report.timeline import significant
from manyview.report.traces import band

_MOST_PICTURES = 9
_PICTURE_BYTES = (8_000, 60_000)


@dataclass
class Media:
    """`pictures` and `sounds` are captions with data URLs, and `spectra` are band charts for the page's script."""

    pictures: list[tuple[str, str]] = field(default_factory=list)
    sounds: list[tuple[str, str]] = field(default_factory=list)
    spectra: list[dict[str, Any]] = field(default_factory=list)

    @property
    def size(self) -> int:
        return sum(len(url) for _, url in self.pictures + self.sounds) + len(str(self.spectra))


class PictureFolders:
    """Where a report may take pictures and sounds from. A table from elsewhere could name any on this machine."""

    def __init__(self, folders: Iterable[Path], with_training: bool):
        self._digests, self._with_training = {folder_digest(folder) for folder in folders}, with_training
        self._refused: set[str] = set()

    def allow(self, cell: Any, encoder: Photographs | Sound) -> bool:
        """Links are followed, so one that leads out of the folders does not count. A column's first refusal warns."""
        if not isinstance(path := cell.source if isinstance(cell, Segment) else cell, Path):
            return True
        trained = encoder.folders_ if self._with_training else ()
        if not self._digests.union(trained).isdisjoint(map(folder_digest, path.resolve().parents)):
            return True
        if (column := encoder.columns[0]) not in self._refused:
            self._refused.add(column)
            log.warning(
                f"The report leaves out {encoder.noun}s in {column!r} that lie outside the table's folder and those of "
                "the training files. To show them, name their folder with `report_pictures`."
            )
        return False


def media_of_rows(model: Model, rows: Sequence[ListedRow], allowed: PictureFolders, room: int) -> dict[int, Media]:
    """Return the media by row position, for as many as fit in `room` bytes: events' peaks, then the strongest."""
    found, waiting = {}, sorted((row for row in rows if row.scores), key=lambda row: not row.is_peak)
    for done, row in enumerate(waiting):
        assert row.scores
        media = _media(model, row.scores, allowed, room // (len(waiting) - done))
        if (room := room - media.size) < 0:
            break
        found[row.position] = media
    return found


def _media(model: Model, row: Scores, allowed: PictureFolders, room: int) -> Media:
    assert isinstance(row.samples, Records) and row.views is not None
    media, pictures = Media(), model.source.pictures(model, row)
    for encoder in (one for one in model.encoding.encoders if isinstance(one, Photographs | Sound)):
        name, cell = encoder.columns[0], row.samples.columns[encoder.columns[0]][0]
        if isinstance(encoder, Photographs):
            if (pixels := encoder.thumbnail(cell)) is not None and allowed.allow(cell, encoder):
                pictures.append(Picture(name, pixels))
        elif spectra := encoder.spectra(row.views):
            for one in spectra:
                middles = significant(np.sqrt(one.edges[1:] * one.edges[:-1]), 4)
                media.spectra.append({"name": shortened(one.name, 80), "x": middles, "axis": "hertz"})
                media.spectra[-1] |= band(one.levels, one.low, one.high)
            if allowed.allow(cell, encoder) and (wave := encoder.clip(cell)):
                media.sounds.append((name, sound_url(wave)))
    pictures = pictures[:_MOST_PICTURES]
    # Base64 takes four characters for three bytes.
    each = int(np.clip(0.75 * room / max(len(pictures), 1), *_PICTURE_BYTES))
    media.pictures = [(picture.caption, picture_url(picture.pixels, each)) for picture in pictures]
    return media

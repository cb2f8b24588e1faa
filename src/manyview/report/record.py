"""One record whole: its cells, its photographs and its recordings' spectra."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import EngFormatter, NullFormatter

from manyview.core.progress import log
from manyview.core.records import Records
from manyview.core.text import shortened
from manyview.core.views import Views
from manyview.extract.photographs import Photographs, folder_digest
from manyview.extract.sound import Sound
from manyview.extract.sound.encoder import Spectrum
from manyview.extract.text import Text
from manyview.model.model import Model
from manyview.model.scores import Picture
from manyview.report.embedded import plot_url
from manyview.report.style import ALARM, CALM, INK, axes

_MOST_CELLS = 16
_MOST_CHARACTERS = 2000


@dataclass
class WholeRecord:
    """`cells` maps a column to its text, and `spectra` holds captions with the URLs of their plots."""

    cells: dict[str, str] = field(default_factory=dict)
    pictures: list[Picture] = field(default_factory=list)
    spectra: list[tuple[str, str]] = field(default_factory=list)


class PictureFolders:
    """Where a report may take pictures from. A table from elsewhere could name any picture on this machine."""

    def __init__(self, folders: Iterable[Path], with_training: bool):
        self._digests, self._with_training = {folder_digest(folder) for folder in folders}, with_training

    def hold(self, picture: Path, encoder: Photographs) -> bool:
        """Links are followed, so one that leads out of the folders does not count."""
        allowed = self._digests.union(encoder.folders_ if self._with_training else ())
        return not allowed.isdisjoint(map(folder_digest, picture.resolve().parents))


def whole_record(model: Model, record: Records, views: Views, allowed: PictureFolders) -> WholeRecord:
    """Return what there is to show of one row. It is empty unless the row has text, a photograph or a recording."""
    whole, encoders = WholeRecord(), model.encoding.encoders
    if not any(isinstance(encoder, Text | Photographs | Sound) for encoder in encoders):
        return whole
    for encoder in sorted(encoders, key=lambda encoder: not isinstance(encoder, Text)):
        name = encoder.columns[0]
        if isinstance(encoder, Photographs | Sound) and isinstance(path := record.columns[name][0], Path):
            # A reader elsewhere has no need to know the folder.
            whole.cells[name] = _cell_text(path.name)
        if isinstance(encoder, Photographs):
            if (pixels := encoder.thumbnail(cell := record.columns[name][0])) is None:
                continue
            if not isinstance(cell, Path) or allowed.hold(cell, encoder):
                whole.pictures.append(Picture(name, pixels))
            else:
                log.warning(
                    f"The report leaves out pictures in {name!r} that lie outside the table's folder and those of the "
                    "training pictures. To show them, name their folder with `report_pictures`."
                )
        elif isinstance(encoder, Sound):
            whole.spectra += [(one.name, plot_url(partial(_draw, one), 3.5, 1.8)) for one in encoder.spectra(views)]
        else:
            names = [name for name in encoder.columns if name in record.columns][
                : max(_MOST_CELLS - len(whole.cells), 0)
            ]
            whole.cells |= {name: _cell_text(record.columns[name][0]) for name in names}
    return whole


def _cell_text(cell: object) -> str:
    if isinstance(cell, float):
        return "" if np.isnan(cell) else f"{cell:.10g}"
    return shortened(" ".join(str(cell).split()), _MOST_CHARACTERS)


def _draw(spectrum: Spectrum, ax: Axes) -> None:
    ax, edges, levels = axes(ax), spectrum.edges, spectrum.levels
    ax.stairs(spectrum.high, edges, baseline=spectrum.low, fill=True, color=CALM, alpha=0.25, linewidth=0)
    ax.stairs(levels, edges, baseline=None, color=INK, linewidth=0.9)
    outside = (levels > spectrum.high) | (levels < spectrum.low)
    ax.hlines(levels[outside], edges[:-1][outside], edges[1:][outside], color=ALARM, linewidth=2)
    ax.set(xscale="log", xlim=(edges[0], edges[-1]), ylabel="dB")
    ax.use_sticky_edges = False
    ax.xaxis.set_major_formatter(EngFormatter("Hz"))
    ax.xaxis.set_minor_formatter(NullFormatter())

"""The encoder for a column of recordings."""

import re
import wave
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from io import BytesIO
from itertools import groupby, pairwise
from typing import Any, Self

import numpy as np

from manyview.core.calibration import evenly_spaced
from manyview.core.columns import quantiles
from manyview.core.fields import Field
from manyview.core.progress import log, track
from manyview.core.records import Records
from manyview.core.stored import drop_caches, stored
from manyview.core.types import Array
from manyview.core.views import Views
from manyview.errors import InputError, listing
from manyview.extract.base import Memory
from manyview.extract.files import Description, FileEncoder, attempt, folders_of
from manyview.extract.sound.analysis import FEWEST_SAMPLES, Analysis
from manyview.io.sound import SOUND, SOUND_SUFFIXES, Recording, Segment, UnreadableSoundError, opened

_MEASURED = 100
# Longer recordings are read and analysed in pieces, so memory does not grow with their length.
_PIECE_SAMPLES = 2**18
# Recordings have a course, as a word or a knock has, if their parts typically differ by more than this.
_STEADY_DECIBELS = 2.0
_CLIP_SECONDS, _PLAYABLE_RATES = 10, (8000, 48_000)


@dataclass
class Spectrum:
    """One channel's `levels` in dB, in the bands between `edges` in Hz, and their usual range in training."""

    name: str
    edges: Array
    levels: Array
    low: Array
    high: Array


@stored(
    "sound.encoder", analysis_=Analysis, channels_=[str], groups_=[str], usual_={str: "float[2, _]"}, folders_=[str]
)
class Sound(FileEncoder):
    """Recordings of sound or vibration, as the views `VIEW.spectrum`, `VIEW.envelope` and `VIEW.levels`.

    Recordings that change as they go, such as words, also get `VIEW.course`. `Analysis` describes the features.

    Args:
        columns: The name of the one column of recordings. A cell is anything that `io.sound.opened` takes.
        view: The start of the views' names.

    Attributes:
        analysis_: The bands, and the training recordings' usual rate, to which others are resampled.
        channels_: The names of the training recordings' usual channels.
        groups_: The groups of features that become views.
        usual_: The lowest and highest usual level in each band of the spectrum and the envelope, for the report.
        folders_: The `folder_digest` of each folder in which a table named a training recording.
    """

    suffixes = SOUND_SUFFIXES
    signature = re.compile(rb"(RIF[FX]|RF64)....WAVE|fLaC|OggS|ID3|FORM....AIF", re.S)
    noun = "recording"

    @classmethod
    def _holds(cls, cell: Any) -> bool:
        return isinstance(cell, Mapping)

    def fit(self, records: Records) -> Self:
        drop_caches(self)
        cells = self.filled(records)
        self.folders_ = folders_of(cells)
        cells = cells[evenly_spaced(len(cells), _MEASURED)]
        tried = [attempt(self._header, cell) for cell in cells]
        if not (headers := [header for header in tried if isinstance(header, Recording)]):
            raise self._none_readable(tried)
        rate = Counter(header.rate for header in headers).most_common(1)[0][0]
        self.channels_ = list(Counter(tuple(header.channels) for header in headers).most_common(1)[0][0])
        self.analysis_ = Analysis(rate, int(np.median([header.length * rate / header.rate for header in headers])))
        if not (known := [own for own in self.described(cells) if own]):
            raise self._none_readable([])
        changes = np.nanmedian([np.nanmean(np.abs(own["course"])) for own in known])
        self.groups_ = [group for group in self._names if group != "course" or changes > _STEADY_DECIBELS]
        ranges = {group: [own[group] for own in known] for group in ("spectrum", "envelope")}
        self.usual_ = {group: quantiles(np.array(own), [0.01, 0.99], len(own)) for group, own in ranges.items()}
        return self

    def encode(self, records: Records, memory: Memory) -> Views:
        described = self.described(records.columns[self.columns[0]])
        blocks, columns, fields = {}, {}, {}
        for group in self.groups_:
            view, names = f"{self.view}.{group}", self._names[group]
            missing = np.full(len(names), np.nan, np.float32)
            blocks[view] = np.array([own[group] if own else missing for own in described]).reshape(-1, len(names))
            columns[view], fields[view] = names, self._fields[group]
        return Views.trusted(blocks, columns, fields=fields)

    def spectra(self, views: Views) -> list[Spectrum]:
        """Return the first row's spectrum and envelope spectrum, each of the channel in which it is least usual."""
        found = []
        for group, bands in (("spectrum", self.analysis_.spectrum), ("envelope", self.analysis_.envelope)):
            rows = np.vstack([views[f"{self.view}.{group}"][:1], self.usual_[group]])
            levels, low, high = rows.reshape(3, len(self.channels_), -1)
            excess = np.nan_to_num(np.maximum(levels - high, low - levels), nan=-np.inf).max(1)
            if np.isfinite(levels[worst := int(excess.argmax())]).any():
                name = f"{self._titles[worst]} {group}"
                found.append(Spectrum(name, bands.hertz(self.analysis_.rate), levels[worst], low[worst], high[worst]))
        return found

    def clip(self, cell: Any) -> bytes | None:
        """Return the start of a cell's sound as a WAV file that a browser plays: mono, and at full volume."""
        try:
            with opened(_source(cell)) as recording:
                start, stop = (cell.start, cell.stop) if isinstance(cell, Segment) else (0, recording.length)
                stop, rate = min(stop, start + round(_CLIP_SECONDS * recording.rate)), recording.rate
                signal = _bridged(recording, start, stop, np.zeros(len(recording.channels), bool)).mean(1)
        except UnreadableSoundError:
            return None
        played_rate = round(np.clip(rate, *_PLAYABLE_RATES))
        (signal,) = _resampled((signal - signal.mean())[None], played_rate / rate)
        buffer = BytesIO()
        with wave.open(buffer, "wb") as file:
            file.setparams((1, 2, played_rate, 0, "NONE", ""))
            file.writeframes((signal * 30_000 / (np.abs(signal).max() or 1)).astype("<i2").tobytes())
        return buffer.getvalue()

    def notes(self) -> list[str]:
        edges = self.analysis_.spectrum.hertz(self.analysis_.rate)
        return [
            f"{self.columns[0]!r} is sound at {self.analysis_.rate:,.12g} Hz ({listing(self.channels_, 6)}), "
            f"measured in {len(edges) - 1} bands up to {edges[-1]:,.0f} Hz."
        ]

    @property
    def _titles(self) -> list[str]:
        """What to call each channel. A column's only channel goes by the column's name."""
        if self.view == SOUND:
            return self.channels_
        return [f"{self.view} {channel}" for channel in self.channels_] if len(self.channels_) > 1 else [self.view]

    @cached_property
    def _names(self) -> dict[str, list[str]]:
        groups = self.analysis_.names().items()
        return {group: [f"{title} {name}" for title in self._titles for name in names] for group, names in groups}

    @cached_property
    def _fields(self) -> dict[str, list[Field]]:
        return {
            group: [Field(name, "number", j, j + 1) for j, name in enumerate(names)]
            for group, names in self._names.items()
        }

    def _header(self, cell: Any) -> Recording:
        with opened(_source(cell)) as recording:
            return replace(recording, length=cell.stop - cell.start) if isinstance(cell, Segment) else recording

    def _describe(self, cells: Sequence[Any]) -> Iterator[Description | InputError]:
        # Segments of one file follow one another, so it is opened once and read from start to end.
        runs = [list(run) for _, run in groupby(cells, lambda cell: id(_source(cell)))]
        for run in track(runs, "Analysing sound", len(runs)):
            results: list[Description | InputError] = []
            try:
                with opened(_source(run[0])) as recording:
                    for cell in run:
                        start, stop = (cell.start, cell.stop) if isinstance(cell, Segment) else (0, recording.length)
                        results.append(self._analyse(recording, start, stop))
            except UnreadableSoundError as error:
                results += [error] * (len(run) - len(results))
            yield from results

    def _analyse(self, recording: Recording, start: int, stop: int) -> Description | InputError:
        ratio = self.analysis_.rate / recording.rate
        if (stop - start) * min(ratio, 1) < FEWEST_SAMPLES:
            return InputError(f"{recording.name} is too short, with {stop - start} samples.")
        if ratio > _PIECE_SAMPLES / 256:
            return InputError(f"{recording.name} has a rate of only {recording.rate:g} Hz.")
        if ratio > 1:
            self._warn_once(
                f"Some recordings in {self.columns[0]!r} have a lower rate than the model's {self.analysis_.rate:,g} "
                f"Hz: the bands that {recording.rate:,g} Hz cannot hold are not judged."
            )
        mix = self._mix(recording.channels)
        count = max(1, round((stop - start) * max(ratio, 1) / _PIECE_SAMPLES))
        bounds = np.linspace(start, stop, count + 1).astype(int).tolist()
        empty = np.zeros(len(recording.channels), bool)
        try:
            pieces = (_resampled(mix @ _bridged(recording, *piece, empty).T, ratio) for piece in pairwise(bounds))
            features = self.analysis_(pieces, recording.rate)
        except UnreadableSoundError as error:
            return error
        spoiled = mix[:, empty].any(1)
        if (absent := spoiled | ~mix.any(1)).all():
            return InputError(f"{recording.name} is empty at {start / recording.rate:.4g} s.")
        if spoiled.any():
            names = listing(self.channels_[i] for i in np.flatnonzero(spoiled))
            self._warn_once(f"Some recordings in {self.columns[0]!r} are empty in {names}, and are judged without.")
        for values in features.values():
            values[absent] = np.nan
        return {group: values.astype(np.float32).ravel() for group, values in features.items()}

    def _mix(self, channels: list[str]) -> Array:
        """Return the model's channels x a recording's: how to make the former from the latter."""
        wanted = self.channels_
        if channels == wanted:
            return np.eye(len(wanted))
        if wanted == ["channel 1"] and channels[0] == wanted[0]:
            return np.full((1, len(channels)), 1 / len(channels))
        # Loggers often put the run's number into each channel's name, as in X097_DE_time.
        for spell in (str, lambda name: re.sub(r"\d", "", name)):
            same = np.array([[spell(name) == spell(other) for other in channels] for name in wanted], float)
            if same.any() and same.sum(0).max() == same.sum(1).max() == 1:
                break
        else:
            same = np.eye(len(wanted), len(channels))
        if not same.any(1).all():
            absent = listing(name for name, row in zip(wanted, same, strict=True) if not row.any())
            self._warn_once(f"Some recordings in {self.columns[0]!r} lack {absent}, and are judged without.")
        return same

    def _warn_once(self, message: str) -> None:
        if message not in self._warned:
            self._warned.add(message)
            log.warning(message)

    @cached_property
    def _warned(self) -> set[str]:
        return set()


def _source(cell: Any) -> Any:
    return cell.source if isinstance(cell, Segment) else cell


def _bridged(recording: Recording, start: int, stop: int, empty: Array) -> Array:
    """Return samples x channels, with gaps bridged. A channel that is mostly gaps is zeros, and marked in `empty`."""
    samples = recording.read(start, stop).astype(float)
    lost = ~(np.abs(samples) < 1e15)
    if len(samples) < FEWEST_SAMPLES:
        raise UnreadableSoundError(f"{recording.name} is cut short at {start / recording.rate:.4g} s.")
    empty |= lost.mean(0) > 0.5
    samples[:, empty] = 0
    for channel in np.flatnonzero(lost.any(0) & ~empty):
        gaps, kept = np.flatnonzero(lost[:, channel]), np.flatnonzero(~lost[:, channel])
        samples[gaps, channel] = np.interp(gaps, kept, samples[kept, channel])
    return samples


def _resampled(signal: Array, ratio: float) -> Array:
    if ratio == 1:
        return signal
    from scipy.signal import resample

    resampled: Array = resample(signal, max(2, round(signal.shape[1] * ratio)), axis=1)
    return resampled

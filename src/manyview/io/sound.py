"""Open a recording, be it a file, a file's bytes or an array, and read any part of it."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from manyview.core.types import Array
from manyview.errors import InputError

# The column of records that are recordings and nothing else.
SOUND = "sound"
SOUND_SUFFIXES = (".wav", ".wave", ".flac", ".ogg", ".oga", ".opus", ".mp3", ".aif", ".aiff", ".w64", ".rf64")
MOST_CHANNELS = 64


class UnreadableSoundError(InputError):
    """One recording cannot be decoded."""


@dataclass(eq=False)
class Recording:
    """An open recording of `length` samples per channel, at `rate` Hz. `read(start, stop)` gives samples x channels."""

    rate: float
    channels: list[str]
    length: int
    read: Callable[[int, int], Array]
    name: str = "A recording"

    @classmethod
    def of(cls, samples: Any, rate: float, channels: list[str] | None = None) -> "Recording":
        """Wrap numbers in memory. Unless the channels are named, time is the longer axis."""
        values = np.asarray(samples)
        if values.dtype.kind not in "iuf":
            values = values.astype(float)
        if values.ndim == 1:
            values = values[:, None]
        elif values.ndim == 2 and channels is None and len(values) < values.shape[1]:
            values = values.T
        if values.ndim != 2 or values.shape[1] > MOST_CHANNELS:
            raise ValueError(f"it has the shape {values.shape}, not samples x at most {MOST_CHANNELS} channels")
        return cls(rate, channels or _numbered(values.shape[1]), len(values), lambda start, stop: values[start:stop])


@dataclass(frozen=True)
class Segment:
    """The samples from `start` up to `stop` of a longer recording, which is any cell that `opened` takes."""

    source: Any
    start: int
    stop: int


def is_sound_file(path: Path) -> bool:
    return path.suffix.lower() in SOUND_SUFFIXES


@contextmanager
def opened(cell: Any, most_samples: float = np.inf) -> Iterator[Recording]:
    """Open a `Path`, a file's bytes, a `Recording`, or a dict of `array` and `sampling_rate`.

    Text is never taken for a path. A file that does not state its length is decoded to find it, but not far beyond
    `most_samples` over all its channels.
    """
    name = str(cell) if isinstance(cell, Path) else "A recording"
    try:
        if isinstance(cell, Path | bytes):
            with _file(cell, name, most_samples) as recording:
                yield recording
        elif isinstance(cell, Recording):
            yield cell
        elif isinstance(cell, Mapping):
            yield Recording.of(cell["array"], checked_rate(cell["sampling_rate"]))
        else:
            raise ValueError("it is no file, and numbers need `sample_rate`")
    except InputError:
        raise
    except (RuntimeError, ValueError, TypeError, OSError) as error:
        cause = str(getattr(error, "error_string", error)).rstrip(".")
        raise UnreadableSoundError(f"{name} cannot be read: {cause[:1].lower()}{cause[1:]}.") from error


def checked_rate(rate: Any) -> float:
    if not 0 < float(rate) < np.inf:
        raise InputError(f"`sample_rate` must be a positive number of Hz, not {rate}.")
    return float(rate)


@contextmanager
def _file(source: Path | bytes, name: str, most_samples: float) -> Iterator[Recording]:
    from manyview.io.sound_file import Decoder, length_of

    if isinstance(source, Path) and not source.is_file():
        raise ValueError("there is no such file")
    with closing(Decoder(source)) as decoder:
        if decoder.channels > MOST_CHANNELS:
            raise ValueError(f"it has over {MOST_CHANNELS} channels")
        length = length_of(decoder, name, most_samples / decoder.channels)
        yield Recording(decoder.rate, _numbered(decoder.channels), length, decoder.read, name)


def _numbered(count: int) -> list[str]:
    return [f"channel {number}" for number in range(1, count + 1)]

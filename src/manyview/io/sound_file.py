"""Decode a sound file in parts, with the samples and the length that decoding it whole gives."""

from hashlib import sha256
from io import BytesIO
from pathlib import Path
from threading import Lock
from typing import BinaryIO

import numpy as np
import soundfile
from cachetools import LRUCache, cached

from manyview.core.progress import log
from manyview.core.types import Array

_BLOCK = 2**12
# An MP3 frame borrows bits from earlier ones, so after a seek this many samples are decoded and dropped.
_RUN_UP = 2**15
# An MP3's stated length leaves out the encoder's padding, which is a few frames at most.
_PADDING_BYTES = 4096


class _Sequential(soundfile.SoundFile):
    """After each read of a seekable file, soundfile seeks to where it already is, which resets an MP3's decoder."""

    def seekable(self) -> bool:
        return False


class Decoder:
    """An open file, or a file's bytes. It is quickest when each part that is read follows the last."""

    def __init__(self, source: Path | bytes):
        self.source = source
        self._open()
        self.rate, self.channels, self.format = float(self._file.samplerate), self._file.channels, self._file.format
        self.stated_length: int = self._file.frames

    def _open(self) -> None:
        self._file = _Sequential(BytesIO(self.source) if isinstance(self.source, bytes) else self.source)
        self._position = 0

    def close(self) -> None:
        self._file.close()

    def read(self, start: int, stop: int) -> Array:
        """Return samples x channels. There are fewer than were asked for if the file ends."""
        if not self._position <= start <= self._position + _RUN_UP:
            self._go_before(start)
        while self._position < start and len(self._next(min(start - self._position, _RUN_UP))):
            pass
        return self._next(stop - start)

    def _go_before(self, start: int) -> None:
        if soundfile.SoundFile.seekable(self._file):
            self._position = self._file.seek(max(start - _RUN_UP, 0) if self.format == "MP3" else start)
        elif start < self._position:  # Telephone codecs such as GSM.
            self.close()
            self._open()

    def _next(self, count: int) -> Array:
        samples: Array = self._file.read(count, "float32", always_2d=True)
        self._position += len(samples)
        return samples


def length_of(decoder: Decoder, name: str, most: float) -> int:
    """Return the number of samples per channel. If they have to be counted, counting stops soon after `most`.

    libsndfile checks the other formats' lengths. A FLAC or MP3 that was written to a pipe states none, or a guess.
    """
    if decoder.format not in ("FLAC", "MP3"):
        return decoder.stated_length
    return _checked_length(decoder.source, name, most)


def _version_of(source: Path | bytes, _: str, most: float) -> object:
    if isinstance(source, bytes):
        return sha256(source).digest(), most
    status = source.stat()
    return source.absolute(), status.st_size, status.st_mtime_ns, most


# A long recording is opened again for each batch of its segments.
@cached(LRUCache(1024), _version_of, Lock())
def _checked_length(source: Path | bytes, name: str, most: float) -> int:
    with BytesIO(source) if isinstance(source, bytes) else source.open("rb") as content:
        with _Sequential(content) as file:
            if _reaches_stated_end(file):
                if file.format == "MP3" and _has_more_frames(content):
                    stated = file.frames / file.samplerate
                    raise ValueError(f"it is longer than the {stated:.4g} s that it states, so convert it to FLAC")
                return int(file.frames)
        content.seek(0)
        with _Sequential(content) as file:
            return _counted(file, name, most)


def _reaches_stated_end(file: _Sequential) -> bool:
    try:
        file.seek(max(file.frames - 1, 0))
        return len(file.read(1)) == 1
    except soundfile.LibsndfileError:
        return False


def _has_more_frames(content: BinaryIO) -> bool:
    """libsndfile stops at an MP3's stated length. Tags may follow, or a frame, which starts with 11 set bits."""
    rest = content.read(_PADDING_BYTES)
    return len(rest) == _PADDING_BYTES and rest[0] == 0xFF and rest[1] >= 0xE0


def _counted(file: _Sequential, name: str, most: float) -> int:
    length, block = 0, np.empty((_BLOCK, file.channels), np.float32)
    try:
        while length <= most and (count := len(file.read(out=block))):
            length += count
    except soundfile.LibsndfileError:
        if not length:
            raise
        log.warning(f"{name} is damaged or cut short at {length / file.samplerate:.4g} s, and is read up to there.")
    return length

"""Open the files in a request before any row is scored. In a table on disk, a bad one would only count as empty."""

from collections.abc import Mapping
from typing import Any

from starlette.exceptions import HTTPException

from manyview.errors import InputError
from manyview.io.selection import name_key

# A small file may unpack to a long recording.
MOST_SECONDS = 3600
MOST_SAMPLES = 2**29
_PREVIEW_SIDE = 64


def check_contents(rows: list[dict[str, Any]], kinds: Mapping[str, str]) -> None:
    """`kinds` says of each column of files whether it is "image" or "sound"."""
    kind_of, seconds, samples = {name_key(name): kind for name, kind in kinds.items()}, 0.0, 0
    for number, row in enumerate(rows, 1):
        for name, cell in row.items():
            kind = kind_of.get(name_key(name))
            try:
                if kind == "image" and cell is not None:
                    _decode_image(cell)
                elif kind == "sound" and isinstance(cell, bytes):
                    own_seconds, own_samples = _size_of_sound(cell, MOST_SAMPLES - samples)
                    seconds, samples = seconds + own_seconds, samples + own_samples
            except InputError:
                raise InputError(f"In row {number}, the column {name!r} holds no {kind} that can be read.") from None
    if seconds > MOST_SECONDS or samples > MOST_SAMPLES:
        raise HTTPException(413, f"The request has more than {MOST_SECONDS:,} s or {MOST_SAMPLES:,} samples of sound.")


def _decode_image(content: Any) -> None:
    from manyview.io.image_pixels import decode

    decode(content if isinstance(content, bytes) else b"", _PREVIEW_SIDE)


def _size_of_sound(content: bytes, most_samples: int) -> tuple[float, int]:
    from manyview.io.sound import opened

    with opened(content, most_samples) as recording:
        return recording.length / recording.rate, recording.length * len(recording.channels)

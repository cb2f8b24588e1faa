"""Describe a recording's channels by their spectra, envelope spectra and levels."""

from collections.abc import Iterable
from itertools import pairwise

import numpy as np
import scipy  # Its submodules load when first used, so a table does not wait for them.

from manyview.core.stored import stored
from manyview.core.types import Array
from manyview.extract.sound.bands import Bands, span

# As a share of the sample rate. Above it, what is left depends on the recorder's or the resampler's filter.
USABLE_BAND = 0.45
FEWEST_SAMPLES = 16
_LONGEST_FRAME = 8192
_BANDS_PER_OCTAVE = 8
_SILENCE = 1e-30


@stored(
    "sound.analysis",
    rate=float,
    spectrum=Bands,
    envelope=Bands,
    carrier=float,
    floor=float,
    envelope_floor=float,
    parts=int,
)
class Analysis:
    """The measurements that suit recordings of about `length` samples at `rate` Hz.

    | Group | Features, for each channel |
    |---|---|
    | spectrum | The level in each band, in dB |
    | envelope | How deeply the upper frequencies pulse at each rate, in dB. A bearing's defect shows here |
    | levels | The whole level, crest factor and kurtosis, and how far each wide band's loudest moment stands out |
    | course | The level of each wide band in each of `parts` parts of the recording, against the band's mean |
    """

    # The envelope is of the frequencies above this share of the sample rate, and is measured below it.
    carrier = 1 / 16
    # A band this far below the whole counts as empty, so that rounding noise is not measured.
    floor = 1e-7
    envelope_floor = 1e-4
    parts = 4

    def __init__(self, rate: float, length: int):
        frame = int(np.clip(2 ** int(np.log2(max(length // 4, 1))), 2 * FEWEST_SAMPLES, _LONGEST_FRAME))
        self.rate = rate
        self.spectrum = Bands.spaced(frame, USABLE_BAND, _BANDS_PER_OCTAVE, narrowest=2)
        self.envelope = Bands.spaced(4 * frame, self.carrier, _BANDS_PER_OCTAVE // 2, narrowest=3)

    def names(self) -> dict[str, list[str]]:
        """Return the names of one channel's features, by group."""
        wide = [span(low, high) for low, high in pairwise(self.spectrum.hertz(self.rate)[self._wide_edges()])]
        return {
            "spectrum": [f"level at {band} (dB)" for band in self.spectrum.names(self.rate)],
            "envelope": [f"envelope at {band} (dB)" for band in self.envelope.names(self.rate)],
            "levels": ["level (dB)", "crest factor (dB)", "kurtosis", *(f"burst at {band} (dB)" for band in wide)],
            "course": [f"level at {band} in part {i + 1} (dB)" for i in range(self.parts) for band in wide],
        }

    def __call__(self, pieces: Iterable[Array], own_rate: float) -> dict[str, Array]:
        """Return channels x features, by group, for a recording that comes in pieces of channels x samples.

        The pieces have this analysis's rate. Bands that a recording made at `own_rate` cannot hold are NaN.
        """
        spectra, envelopes, moments = zip(*map(self._measure, pieces), strict=True)
        frames = np.concatenate(spectra, axis=1)
        count, squares, fourths, peaks = np.stack(moments, axis=1)
        power = squares.sum(0) / count.sum(0) + _SILENCE
        frames += (self.floor * power)[:, None, None]
        if own_rate < self.rate:
            frames[..., self.spectrum.hertz(self.rate)[1:] > USABLE_BAND * own_rate] = np.nan
        wide = np.add.reduceat(frames, self._wide_edges()[:-1], axis=2)
        wide /= wide.mean(1, keepdims=True)
        crest, kurtosis = (peaks.max(0) ** 2 + _SILENCE) / power, fourths.sum(0) / count.sum(0) / power**2
        return {
            "spectrum": _decibels(frames.mean(1)),
            "envelope": _decibels(np.concatenate(envelopes, axis=1).mean(1) + self.envelope_floor),
            "levels": np.column_stack([_decibels(power), _decibels(crest), kurtosis, _decibels(wide.max(1))]),
            "course": _decibels(self._by_part(wide, np.nansum(frames, axis=(0, 2)))).reshape(len(frames), -1),
        }

    def _measure(self, piece: Array) -> tuple[Array, Array, Array]:
        piece = piece - piece.mean(1, keepdims=True, dtype=float)
        squares, size = piece**2, scipy.fft.next_fast_len(piece.shape[1], real=True)
        moments = [np.full(len(piece), piece.shape[1]), squares.sum(1), (squares**2).sum(1), np.abs(piece).max(1)]
        piece = piece.astype(np.float32)
        upper = scipy.fft.rfft(piece, size)
        upper[:, : int(self.carrier * size) + 1] = upper[:, int(USABLE_BAND * size) :] = 0
        # Without its negative frequencies, a signal's magnitude is its envelope.
        envelope = np.abs(scipy.fft.ifft(upper, size)[:, : piece.shape[1]])
        mean = envelope.mean(1, keepdims=True)
        depth = (envelope - mean) / np.where(mean > 0, mean, 1)
        return self.spectrum.powers(piece), self.envelope.powers(depth), np.stack(moments)

    def _wide_edges(self) -> Array:
        """Return the edges of bands about half an octave wide or more, as positions among the narrow bands' edges."""
        return np.r_[np.arange(0, max(len(self.spectrum) - 1, 1), 4), len(self.spectrum)]

    def _by_part(self, wide: Array, loudness: Array) -> Array:
        """Return channels x parts x bands. Quiet frames count for less, so silence at the ends shifts nothing."""
        reached = np.r_[0, np.cumsum(loudness**0.3)]
        reached *= self.parts / reached[-1]
        part = np.arange(self.parts)[:, None]
        shares = np.minimum(reached[1:], part + 1) - np.maximum(reached[:-1], part)
        return shares.clip(0) @ wide


def _decibels(power: Array) -> Array:
    return 10 * np.log10(power)

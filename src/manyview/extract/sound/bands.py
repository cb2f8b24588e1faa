"""The power of a signal in bands of frequency, frame by frame."""

from functools import lru_cache
from itertools import pairwise
from typing import Self

import numpy as np
import scipy  # Its submodules load when first used, so a table does not wait for them.
from numpy.lib.stride_tricks import sliding_window_view

from manyview.core.stored import stored
from manyview.core.types import Array


@stored("sound.bands", frame=int, edges="int[_]")
class Bands:
    """Bands of a Fourier transform of `frame` samples. Band i holds the bins from `edges[i]` up to `edges[i + 1]`."""

    def __init__(self, frame: int, edges: Array):
        self.frame, self.edges = frame, edges

    @classmethod
    def spaced(cls, frame: int, top: float, per_octave: int, narrowest: int) -> Self:
        """Bands up to `top` times the sample rate: `per_octave` per octave, but at least `narrowest` bins wide."""
        edges, last = [1], max(int(top * frame), 1 + narrowest)
        while (edge := max(edges[-1] + narrowest, round(edges[-1] * 2 ** (1 / per_octave)))) <= last - narrowest:
            edges.append(edge)
        return cls(frame, np.array([*edges, last]))

    def __len__(self) -> int:
        return len(self.edges) - 1

    def powers(self, signal: Array) -> Array:
        """Return each band's mean square, as channels x frames x bands, for a signal of channels x samples."""
        size = min(self.frame, signal.shape[1])
        # Frames overlap by at least half, and reach both ends.
        count = 1 + int(np.ceil(2 * (signal.shape[1] - size) / size))
        starts = np.arange(count) * (signal.shape[1] - size) // max(count - 1, 1)
        spectra = scipy.fft.rfft(sliding_window_view(signal, size, axis=1)[:, starts] * _window(size), self.frame)
        bins = np.abs(spectra[..., : self.edges[-1]]).astype(float) ** 2
        return np.add.reduceat(bins, self.edges[:-1], axis=2) * (2 / self.frame)

    def hertz(self, rate: float) -> Array:
        """Return the bands' edges in Hz."""
        return (self.edges - 0.5) * rate / self.frame

    def names(self, rate: float) -> list[str]:
        return [span(low, high) for low, high in pairwise(self.hertz(rate))]


def span(low: float, high: float) -> str:
    """Return a band's name, such as `1,240-1,350 Hz`."""
    return "-".join(f"{float(f'{edge:.3g}'):,.12g}" for edge in (low, high)) + " Hz"


@lru_cache(8)
def _window(size: int) -> Array:
    """A Hann window that keeps the signal's power."""
    window = np.hanning(size + 2)[1:-1]
    return (window / np.linalg.norm(window)).astype(np.float32)

"""Look along a stream without keeping it."""

from collections import deque
from collections.abc import Iterable, Iterator
from itertools import chain, islice, repeat
from typing import TypeVar

T = TypeVar("T")


def batches(items: Iterable[T], size: int) -> Iterator[list[T]]:
    remaining = iter(items)
    while batch := list(islice(remaining, size)):
        yield batch


def with_neighbours(items: Iterable[T], reach: int) -> Iterator[tuple[T, list[T]]]:
    """Each item with those up to `reach` places away: the nearest first, and of two as near, the later."""
    window: deque[T | None] = deque(repeat(None, reach), 2 * reach + 1)
    order = [reach + side * distance for distance in range(1, reach + 1) for side in (1, -1)]
    for item in chain(items, repeat(None, reach)):
        window.append(item)
        if len(window) == window.maxlen and (middle := window[reach]) is not None:
            yield middle, [other for i in order if (other := window[i]) is not None]


def thinned(runs: Iterable[tuple[T, int]], most: int) -> tuple[list[T], int]:
    """Of runs and their sizes, every nth, so that the sizes add up to `most` at most; and n."""
    kept: list[tuple[T, int]] = []
    every, total = 1, 0
    for position, (run, size) in enumerate(runs):
        if position % every == 0:
            kept.append((run, size))
            total += size
        while total > most and len(kept) > 1:
            kept, every = kept[::2], 2 * every
            total = sum(size for _, size in kept)
    return [run for run, _ in kept], every

"""Look along a stream without keeping it."""

from collections.abc import Iterable, Iterator
from itertools import chain, islice, pairwise
from typing import TypeVar

T = TypeVar("T")


def batches(items: Iterable[T], size: int) -> Iterator[list[T]]:
    remaining = iter(items)
    while batch := list(islice(remaining, size)):
        yield batch


def with_neighbours(items: Iterable[T]) -> Iterator[tuple[T, list[T]]]:
    """Each item with the next and the last, where there are such."""
    last = None
    for item, following in pairwise(chain(items, [None])):
        assert item is not None
        yield item, [other for other in (following, last) if other is not None]
        last = item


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

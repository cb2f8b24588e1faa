"""Refuse damaged files, and small files that claim huge contents, before the memory is taken."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from manyview.errors import InputError

# Any file may unpack to ALWAYS_ALLOWED bytes, and a larger one to MOST_EXPANSION times its size.
# Dense citation graphs, the most compressible of real data sets, expand about 150 times.
ALWAYS_ALLOWED = 2**30
MOST_EXPANSION = 500
# What a sparse matrix costs for each row and column, however few values it holds.
_BYTES_PER_SPARSE_LINE = 32


class Allowance:
    """The memory that one file's contents may take. Claim each array's bytes before reading it.

    A file that is `streamed`, a part at a time, may be larger than the machine's memory.
    """

    def __init__(self, path: Path, *, streamed: bool = False):
        self.path = path
        self.streamed = streamed
        self.claimed = 0
        self.limit = max(ALWAYS_ALLOWED, MOST_EXPANSION * path.stat().st_size)

    def claim(self, n_bytes: int) -> None:
        self.claimed += abs(int(n_bytes))
        size = f"{self.path} claims to hold {self.claimed / 2**30:,.1f} GiB"
        if self.claimed > self.limit:
            raise InputError(
                f"{size}, but a file of its size may unpack to {self.limit / 2**30:,.1f} GiB at most: "
                "it is damaged, or must be saved without compression."
            )
        if not self.streamed and self.claimed > _physical_memory():
            raise InputError(f"{size}, which is more than this machine's memory.")

    def claim_sparse(self, shape: tuple[int, ...]) -> None:
        self.claim(_BYTES_PER_SPARSE_LINE * sum(abs(int(size)) for size in shape))


def _physical_memory() -> float:
    return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") if hasattr(os, "sysconf") else float("inf")


@contextmanager
def refusing_damage(path: Path, kind: str) -> Iterator[None]:
    """Turn a parser's failure in the block into one sentence. Parsers raise all sorts of errors on damaged bytes."""
    try:
        yield
    except (InputError, MemoryError, PermissionError):
        raise
    except Exception as error:
        raise InputError(f"{path} is not {kind}, or it is cut short or damaged.") from error

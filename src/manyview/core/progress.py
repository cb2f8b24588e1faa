"""Progress and messages, on standard error."""

import logging
import sys
import time
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import TypeVar

_Item = TypeVar("_Item")
_PATIENCE_SECONDS = 2.0

# `info` says what was understood and `warning` what needs attention. The command line prints both.
log = logging.getLogger("manyview")


@contextmanager
def quietly() -> Iterator[None]:
    """Say nothing of a fit that is only a step on the way."""
    disabled, log.disabled = log.disabled, True
    try:
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            yield
    finally:
        log.disabled = disabled


def track(items: Iterable[_Item], description: str, total: int | None = None) -> Iterator[_Item]:
    """Yield the items, and show a bar on a terminal once they have taken a while."""
    start, remaining = time.monotonic(), iter(items)
    for done, item in enumerate(remaining, 1):
        yield item
        if time.monotonic() - start > _PATIENCE_SECONDS and sys.stderr.isatty():
            from rich.console import Console
            from rich.markup import escape
            from rich.progress import Progress

            with Progress(console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
                task = bar.add_task(escape(description), total=total, completed=done)
                for item in remaining:
                    yield item
                    bar.advance(task)

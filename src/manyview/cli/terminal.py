"""Results to standard output and messages to standard error. Users' text never controls the terminal."""

import logging
import os
import re
import signal
import sys
import time
import warnings
from collections.abc import Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, suppress
from typing import Any, TextIO

from manyview.core.database_paths import without_passwords
from manyview.core.progress import log
from manyview.core.text import printable

# A setting as the library's messages name it. Text in quotes is the user's, and stays as it is.
_SETTING = re.compile(r"""(?<!\w)'[^']*'|`([a-z_]+)(?:=([^`]+))?`""")
_MOST_REMEMBERED = 1000
_STOPPING = [number for number in signal.Signals if number.name in ("SIGTERM", "SIGHUP", "SIGQUIT")]


def as_options(message: str) -> str:
    """Return the message with `date_format` spelt --date-format, and `header=0` spelt --header 0."""

    def respelt(match: re.Match[str]) -> str:
        if not match[1]:
            return match[0]
        name, value = match[1].replace("_", "-"), match[2]
        return f"--no-{name}" if value == "False" else f"--{name}" if value in (None, "True") else f"--{name} {value}"

    return _SETTING.sub(respelt, message)


def show(text: str, stream: TextIO | None = None) -> None:
    """Print lines of results."""
    stream = stream or sys.stdout
    lines = "\n".join(map(printable, text.split("\n")))
    encoding = stream.encoding or "utf-8"
    print(lines.encode(encoding, "backslashreplace").decode(encoding), file=stream)


def write_results(text: str) -> None:
    """Lines of a table: exact UTF-8 for a pipe or a file, and made safe for a terminal."""
    if sys.stdout.isatty():
        show(text.removesuffix("\n"))
    else:
        sys.stdout.flush()
        sys.stdout.buffer.write(text.encode(errors="backslashreplace"))
        sys.stdout.buffer.flush()


def show_facts(facts: Mapping[str, str], stream: TextIO | None = None) -> None:
    """Print names and values in two columns."""
    width = min(32, max(map(len, facts), default=0))
    for name, value in facts.items():
        show(printable(f"{name:<{width}}  {value}"), stream)


def complain(error: object, status: int) -> int:
    if isinstance(error, OSError) and error.strerror:
        error = f"{error.strerror}{f': {error.filename}' if error.filename else ''}."
    show(printable("Error: " + as_options(without_passwords(" ".join(str(error).split())))), sys.stderr)
    return status


class _Messages(logging.Handler):
    """Prints each message once, since a run may read its input twice."""

    def __init__(self) -> None:
        super().__init__()
        self.told: dict[str, None] = {}

    def emit(self, record: logging.LogRecord) -> None:
        if (message := record.getMessage()) not in self.told:
            self.told[message] = None
            if len(self.told) > _MOST_REMEMBERED:
                del self.told[next(iter(self.told))]
            text = ("Warning: " if record.levelno >= logging.WARNING else "") + as_options(message)
            with suppress(OSError):  # A log on a full disk must not fail the work that it tells of.
                show(printable(text), sys.stderr)


@contextmanager
def messages_to_stderr() -> Iterator[None]:
    """Print the library's log and Python's warnings as plain sentences."""
    handler, level, propagate = _Messages(), log.level, log.propagate
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    log.propagate = False
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: log.warning(" ".join(str(message).split()))
            yield
    finally:
        log.removeHandler(handler)
        log.setLevel(level)
        log.propagate = propagate


@contextmanager
def stop_cleanly_when_terminated() -> Iterator[None]:
    """Unwind on SIGTERM, SIGHUP and SIGQUIT as on Ctrl-C, so that no partial file is left behind."""

    def stop(number: int, _: Any) -> None:
        raise SystemExit(128 + number)

    with _handling(_STOPPING, stop):
        yield


@contextmanager
def uninterrupted() -> Iterator[None]:
    """Put off a signal to stop until the block has ended. One that comes a second or more later is not put off."""
    received: list[tuple[int, float]] = []

    def note(number: int, _: Any) -> None:
        received.append((number, time.monotonic()))
        if received[-1][1] - received[0][1] >= 1:
            os._exit(128 + number)

    with _handling([signal.SIGINT, *_STOPPING], note):
        yield
    if received:
        signal.raise_signal(received[0][0])


def hangup_as_termination() -> AbstractContextManager[None]:
    """A server knows how to stop on SIGTERM, but not on the other signals."""
    others = [number for number in _STOPPING if number != signal.SIGTERM]
    return _handling(others, lambda *_: signal.raise_signal(signal.SIGTERM))


@contextmanager
def _handling(numbers: Iterable[signal.Signals], handler: Any) -> Iterator[None]:
    """A signal that is ignored, as under nohup, stays so."""
    previous = {one: signal.signal(one, handler) for one in numbers if signal.getsignal(one) != signal.SIG_IGN}
    try:
        yield
    finally:
        for number, earlier in previous.items():
            signal.signal(number, earlier)

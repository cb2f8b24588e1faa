"""The errors that a user can fix, each told in one sentence.

A message names a setting as Python does, in backticks: `date_format`, or `header=0` with a value. The command line
respells those as its options.
"""

from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches


class InputError(ValueError):
    """Data, a file or an option is wrong."""


class MissingExtraError(ImportError):
    """A feature needs libraries that are not installed."""


@contextmanager
def needs_extra(extra: str, feature: str) -> Iterator[None]:
    """Turn a failed import in the block into advice on what to install."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise MissingExtraError(
            f"{feature} needs {error.name}: run pip install '.[{extra}]' in manyview's folder."
        ) from error


@contextmanager
def loading_network(name: str, advice: str) -> Iterator[None]:
    """Turn a failure to load a pretrained network in the block into one sentence, which ends with the advice."""
    try:
        yield
    except MemoryError:
        raise
    except Exception as error:  # The hub's client, PyTorch and the libraries of models each raise their own kinds.
        cause = " ".join(str(error).split())[:160].rstrip(".") or type(error).__name__
        raise InputError(
            f"Cannot load {name} ({cause}): check the name and the connection to Hugging Face, or {advice}."
        ) from error


def listing(items: Iterable[object], most: int = 12) -> str:
    """Quote the first few items for a message."""
    quoted = [repr(str(item)) for item in items]
    return ", ".join(quoted[:most]) + (f" and {len(quoted) - most} more" if len(quoted) > most else "")


def unknown(kind: str, name: object, known: Collection[object]) -> InputError:
    """The error for a name that is not one of `known`."""
    close = get_close_matches(str(name), [str(item) for item in known], n=1)
    hint = f" (did you mean {close[0]!r}?)" if close else ""
    return InputError(f"Unknown {kind} {str(name)!r}{hint}; the choices are {listing(known)}.")

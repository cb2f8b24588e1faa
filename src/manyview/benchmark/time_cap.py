"""Stop a fit that takes too long."""

import ctypes
import threading
from collections.abc import Iterator
from contextlib import contextmanager


class OutOfTime(BaseException):
    """Not an `Exception`, so that an estimator's own error handling lets it through."""


@contextmanager
def time_cap(seconds: float | None) -> Iterator[None]:
    """Raise `OutOfTime` in the block after `seconds`. A call into compiled code runs to its end first.

    A signal would not do: Dask runs its tasks outside the main thread, in processes that may not have children.
    """
    if seconds is None:
        yield
        return
    thread = ctypes.c_ulong(threading.get_ident())
    timer = threading.Timer(seconds, ctypes.pythonapi.PyThreadState_SetAsyncExc, [thread, ctypes.py_object(OutOfTime)])
    timer.start()
    try:
        yield
    finally:
        timer.cancel()
        timer.join()

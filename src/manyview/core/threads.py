"""Share work among the processor's cores. NumPy lets other threads run while it computes."""

from collections.abc import Callable, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from contextvars import ContextVar, copy_context
from functools import cache
from threading import Lock
from typing import TypeVar

from threadpoolctl import ThreadpoolController

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")

# More would mostly wait for Python's own lock.
_MOST_THREADS = 4
_pool: ContextVar[ThreadPoolExecutor | None] = ContextVar("pool", default=None)
# The limit on matrix threads is the whole process's, so one caller at a time may move it.
_cores = Lock()


def in_threads(work: Callable[[_Item], _Result], items: Iterable[_Item]) -> list[_Result]:
    """Return `work(item)` for each item, in order. `work` may call this again.

    It takes as many cores as NumPy's matrix products may, so `OMP_NUM_THREADS` and threadpoolctl limit both.
    """
    items = list(items)
    if len(items) > 1 and (pool := _pool.get()):
        return _shared(pool, work, items)
    if len(items) > 1 and _cores.acquire(blocking=False):
        try:
            cores = min((library.num_threads for library in _blas().lib_controllers), default=1)
            if (count := min(cores, _MOST_THREADS)) > 1:
                with _blas().limit(limits=cores // count), ThreadPoolExecutor(count - 1) as pool:
                    context = copy_context()
                    context.run(_pool.set, pool)
                    return context.run(_shared, pool, work, items)
        finally:
            _cores.release()
    return list(map(work, items))


def _shared(pool: ThreadPoolExecutor, work: Callable[[_Item], _Result], items: list[_Item]) -> list[_Result]:
    """The caller does the items that no thread has begun, from the last, so it never waits for a free thread."""
    futures: list[Future[_Result]] = [pool.submit(copy_context().run, work, item) for item in items]
    try:
        own = {place: work(items[place]) for place in reversed(range(len(items))) if futures[place].cancel()}
        return [own[place] if place in own else future.result() for place, future in enumerate(futures)]
    finally:
        for future in futures:
            future.cancel()


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")

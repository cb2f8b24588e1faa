"""Run jobs on this machine's cores with joblib, or on a Dask cluster."""

import pickle
import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from concurrent.futures.process import BrokenProcessPool
from contextlib import contextmanager
from functools import partial
from itertools import islice
from typing import Any, NamedTuple

from joblib import Parallel, delayed, effective_n_jobs, parallel_config

from manyview.core.progress import log
from manyview.errors import InputError, needs_extra

_CONNECT_SECONDS = 10
_WAIT_FOR_WORKER_SECONDS = 300


class Job(NamedTuple):
    """`work(shared, argument)`. Jobs that hold the same `shared` object, a data set or a model, send it once."""

    work: Callable[[Any, Any], Any]
    shared: Any
    argument: Any


class Crashed:
    """Stands for the result of a job whose process died, as when it runs out of memory."""


def finish(jobs: Sequence[Job], n_jobs: int = 1, scheduler: str | None = None) -> Iterator[tuple[int, Any]]:
    """Each job's position and result, as they finish."""
    if not jobs:
        return iter(())
    return _finish_on_cluster(jobs, scheduler) if scheduler else _finish_locally(jobs, n_jobs)


def in_order(jobs: Sequence[Job], scheduler: str) -> Iterator[Any]:
    """The results from a cluster in the jobs' order. Few jobs run ahead, so that results do not pile up."""
    with _connected(scheduler) as client:
        futures = _submit(client, jobs)
        running = list(islice(futures, 2 * max(1, sum(client.nthreads().values()))))
        while running:
            running += islice(futures, 1)
            result = _result(running.pop(0))
            if isinstance(result, Crashed):
                raise InputError("A job ended every worker that tried it: give the workers more memory.")
            yield result


@contextmanager
def parallel_on(scheduler: str) -> Iterator[None]:
    """Have what joblib would spread over this machine's cores done by a cluster's workers."""
    with _connected(scheduler) as client, parallel_config("dask", client=client):
        yield


def _finish_locally(jobs: Sequence[Job], n_jobs: int) -> Iterator[tuple[int, Any]]:
    processes = effective_n_jobs(n_jobs)
    waiting, suspects = dict(enumerate(jobs)), 0
    while waiting:
        # A dead process breaks the whole pool, so the jobs that may have been running are tried again one by one.
        batch = list(islice(waiting.items(), 1 if suspects else None))
        pool = Parallel(processes, return_as="generator_unordered", batch_size=1, pre_dispatch="n_jobs")
        try:
            for position, result in pool(delayed(_numbered)(*item) for item in batch):
                del waiting[position]
                yield position, result
        except BrokenProcessPool:
            if not suspects:
                suspects = processes
                continue
            del waiting[batch[0][0]]
            yield batch[0][0], Crashed()
        suspects = max(0, suspects - 1)


def _numbered(position: int, job: Job) -> tuple[int, Any]:
    return position, job.work(job.shared, job.argument)


def _finish_on_cluster(jobs: Sequence[Job], scheduler: str) -> Iterator[tuple[int, Any]]:
    with _connected(scheduler) as client:
        from distributed import as_completed

        positions = {future: position for position, future in enumerate(_submit(client, jobs))}
        suspects = []
        for future in as_completed(list(positions), loop=client.loop):
            position, result = positions.pop(future), _result(future)
            if isinstance(result, Crashed):
                suspects.append(position)
            else:
                yield position, result
        # Dask blames every job that a dead worker held, so each of those is tried again alone.
        for position in suspects:
            yield position, _result(next(_submit(client, [jobs[position]])))


@contextmanager
def _connected(address: str) -> Iterator[Any]:
    with needs_extra("cluster", "`scheduler`"):
        from distributed import Client

    try:
        client = Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"No Dask scheduler answers at {address}: start one with `dask scheduler`.") from error
    with client:
        if not client.nthreads():
            log.info(f"Waiting for a worker: start one with `dask worker {address}`.")
            try:
                client.wait_for_workers(1, timeout=_WAIT_FOR_WORKER_SECONDS)
            except TimeoutError as error:
                raise InputError(f"The Dask scheduler at {address} has no workers.") from error
        yield client


def _submit(client: Any, jobs: Sequence[Job]) -> Iterator[Any]:
    """Work travels as bytes that the task itself opens: a worker that Dask hands an unknown class shuts down."""
    from cloudpickle import dumps

    sent: dict[int, Any] = {}
    for job in jobs:
        with warnings.catch_warnings():
            # Dask advises scattering, but scattered data dies with its worker; a task's result is made again.
            warnings.filterwarnings("ignore", "Sending large graph")
            if id(job.shared) not in sent:
                sent[id(job.shared)] = client.submit(partial(pickle.loads, dumps(job.shared)), pure=False)
            packed = dumps(partial(_apply, job.work, job.argument))
            task = partial(lambda work, shared: pickle.loads(work)(shared), packed)
            future = client.submit(task, sent[id(job.shared)], pure=False)
        yield future


def _apply(work: Callable[[Any, Any], Any], argument: Any, shared: Any) -> Any:
    return work(shared, argument)


def _result(future: Any) -> Any:
    from distributed import KilledWorker

    try:
        return future.result()
    except KilledWorker:
        return Crashed()
    except CancelledError as error:
        raise ConnectionError("The Dask scheduler dropped the work: see that it is running, and try again.") from error
    except ImportError as error:
        raise InputError(
            f"The cluster could not run a job ({error}): its workers need the same packages as this machine, "
            "and the modules of your own methods."
        ) from error

"""Extract images and score tables on a Dask cluster. Its workers must see the files at the same paths."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from logging import WARNING
from logging.handlers import BufferingHandler
from pathlib import Path
from sys import maxsize
from typing import TYPE_CHECKING, Any, cast

from manyview.cluster.workers import Job, in_order
from manyview.columns.reader import read_in_batches
from manyview.core.files import Paths, as_paths
from manyview.core.progress import log, track
from manyview.core.records import Records
from manyview.core.views import Views
from manyview.errors import InputError
from manyview.extract.base import Encoder
from manyview.io.dataset import Dataset
from manyview.io.tables.inputs import data_files
from manyview.model.model import Model
from manyview.model.scores import Scores
from manyview.model.sources.tables import TableSource

if TYPE_CHECKING:
    from manyview.model.sources.images import ImageSource

_IMAGES_A_JOB = 256


def extract_on_cluster(model: Model, paths: Paths, scheduler: str) -> Dataset:
    """Return the images' views. The encoder is fitted here, and the workers describe the images."""
    if model.source.name != "images":
        raise InputError("A cluster extracts images only: leave out `scheduler`.")

    def describe(encoder: Encoder, records: Records) -> Views:
        parts = [records[start : start + _IMAGES_A_JOB] for start in range(0, len(records), _IMAGES_A_JOB)]
        return Views.concatenate(list(_spread(_describe, encoder, parts, scheduler, "Describing images")))

    return cast("ImageSource", model.source).extract(paths, describe)


def score_on_cluster(model: Model, paths: Paths, scheduler: str) -> Iterator[Scores]:
    """Yield what `model.score(paths)` would, with one job per file. The features stay on the workers."""
    if model.source.name != "tables":
        raise InputError("A cluster scores tables only: leave out `scheduler`.")
    if not isinstance(model.source, TableSource) or model.source.layout_.reads_together or model.options.labels:
        raise InputError("These files must be read together, not a job each: leave out `scheduler`.")
    files = [file.absolute() for file in data_files(as_paths(paths), model.options)]
    for batches in _spread(partial(_score_file, files=files), model, files, scheduler, "Scoring files"):
        yield from batches


def _spread(work: Callable, shared: object, parts: Sequence[Any], scheduler: str, description: str) -> Iterator[Any]:
    """`work(shared, part)` for each part, in order, with the workers' warnings told here."""
    jobs = [Job(partial(_with_warnings, work), shared, part) for part in parts]
    for result, warnings in track(in_order(jobs, scheduler), description, len(jobs)):
        for warning in warnings:
            log.warning(warning)
        yield result


def _with_warnings(work: Callable, shared: object, part: Any) -> tuple[Any, list[str]]:
    handler = BufferingHandler(maxsize)
    handler.setLevel(WARNING)
    log.addHandler(handler)
    try:
        return work(shared, part), [record.getMessage() for record in handler.buffer]
    finally:
        log.removeHandler(handler)


def _describe(encoder: Encoder, records: Records) -> Views:
    for source in records.columns[encoder.columns[0]]:
        _check_visible(source.values() if isinstance(source, dict) else [source])
    return encoder.encode(records, {})


def _score_file(model: Model, file: Path, files: list[Path]) -> list[Scores]:
    _check_visible([file])
    assert isinstance(model.source, TableSource)
    batches = read_in_batches(
        files, model.source.layout_, model.options, model.encoding.width, model.encoding.remembers, file
    )
    # The rows of all the files are judged together as a batch, which takes their cells and sometimes their views.
    baseline = model.batch_baseline()
    return [
        Scores(
            own.columns,
            own.samples if baseline else replace(cast(Records, own.samples), columns={}),
            own.views if baseline and baseline.measures.directions else None,
            own.findings,
        )
        for own in model.score_batches(batches)
    ]


def _check_visible(sources: Iterable[Any]) -> None:
    """A file that a worker cannot see would otherwise pass for an unreadable one."""
    for source in sources:
        if isinstance(source, Path) and not (source.exists() or source.is_symlink()):
            raise InputError(f"A worker cannot see {source}: put the data on a file system that all workers share.")

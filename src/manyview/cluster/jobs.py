"""Extract images and score tables on a Dask cluster. Its workers must see the files at the same paths."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import fields
from functools import partial
from logging import WARNING
from logging.handlers import BufferingHandler
from pathlib import Path
from sys import maxsize
from typing import Any

from manyview.cluster.workers import Job, in_order
from manyview.core.files import Paths, as_paths
from manyview.core.progress import log, track
from manyview.core.records import Samples
from manyview.core.views import Views
from manyview.errors import InputError
from manyview.io.dataset import Dataset
from manyview.io.images import ImageSet
from manyview.model.base import Model
from manyview.model.scores import Scores
from manyview.options.images import ImageOptions
from manyview.options.tables import TableOptions

_IMAGES_A_JOB = 256


def extract_on_cluster(model: Any, paths: Paths, scheduler: str) -> Dataset:
    """As `model.extract(paths)`. The extractor is fitted here, and the workers describe the images."""
    if not isinstance(model.options, ImageOptions):
        raise InputError("A cluster extracts images only: leave out `scheduler`.")

    def describe(samples: ImageSet) -> Views:
        parts = [samples[start : start + _IMAGES_A_JOB] for start in range(0, len(samples), _IMAGES_A_JOB)]
        return Views.concatenate(list(_spread(_describe, model, parts, scheduler, "Describing images")))

    dataset: Dataset = model.extract(paths, describe)
    return dataset


def score_on_cluster(model: Any, paths: Paths, scheduler: str) -> Iterator[Scores]:
    """As `model.score(paths)`, with a job a file. The features stay on the workers, so `views` is None."""
    if not isinstance(model.options, TableOptions):
        raise InputError("A cluster scores tables only: leave out `scheduler`.")
    files = [file.absolute() for file in model.files(as_paths(paths))]
    if not files:
        raise InputError("These files must be read together, not a job each: leave out `scheduler`.")
    for batches in _spread(partial(_score_file, files=files), model, files, scheduler, "Scoring files"):
        yield from batches


def _spread(work: Callable, model: Model, parts: Sequence[Any], scheduler: str, description: str) -> Iterator[Any]:
    """`work(model, part)` for each part, in order, with the workers' warnings told here."""
    jobs = [Job(partial(_with_warnings, work), model, part) for part in parts]
    for result, warnings in track(in_order(jobs, scheduler), description, len(jobs)):
        for warning in warnings:
            log.warning(warning)
        yield result


def _with_warnings(work: Callable, model: Model, part: Any) -> tuple[Any, list[str]]:
    handler = BufferingHandler(maxsize)
    handler.setLevel(WARNING)
    log.addHandler(handler)
    try:
        return work(model, part), [record.getMessage() for record in handler.buffer]
    finally:
        log.removeHandler(handler)


def _describe(model: Model, samples: ImageSet) -> Views:
    for source in samples.images:
        _check_visible(source.values() if isinstance(source, dict) else [source])
    return model.views_of(samples)


def _score_file(model: Any, file: Path, files: list[Path]) -> list[Scores]:
    _check_visible([file])
    return [
        Scores(batch.columns, Samples(**{field.name: getattr(batch.samples, field.name) for field in fields(Samples)}))
        for samples in model.read_file(file, files)
        for batch in model.score_samples(samples)
    ]


def _check_visible(sources: Iterable[Any]) -> None:
    """A file that a worker cannot see would otherwise pass for an unreadable one."""
    for source in sources:
        if isinstance(source, Path) and not (source.exists() or source.is_symlink()):
            raise InputError(f"A worker cannot see {source}: put the data on a file system that all workers share.")

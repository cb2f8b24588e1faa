"""Plan the grid of fits, run those that are not in the journal, and collect the rows."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from typing import Any

import joblib
import numpy as np

from manyview.benchmark.analyses import Sweeps, check_analyses, free_variants, on_single_views, with_variants
from manyview.benchmark.datasets import Sources, load_datasets, match_entries
from manyview.benchmark.identity import describe, manyview_digest
from manyview.benchmark.journal import Journal, Outcome
from manyview.benchmark.methods import Contender, Methods, contenders
from manyview.benchmark.protocols import Case, Classification, OneVsRest, Protocol
from manyview.benchmark.results import Results, Row
from manyview.benchmark.significance import TESTS
from manyview.benchmark.trials import Trial, failed, run_trial
from manyview.cluster.workers import Crashed, Job, finish
from manyview.core.files import PathLike
from manyview.core.progress import log, track
from manyview.errors import InputError, unknown
from manyview.io.dataset import Dataset

# A stack is also the unit of resuming and of sharing work out, so it is kept to about a minute's training.
_MOST_STACKED_FITS = 20
_MOST_STACKED_CELLS = 2**22
_FORMATS = ("parquet", "csv")


@dataclass
class Fit:
    """A cell of the grid. `key` changes with the data, the split, the seed, the settings and the code."""

    dataset: str
    contender: Contender
    case: Case
    settings: str
    key: str


def run(
    data: Sources,
    methods: Methods = "auto",
    protocol: Protocol | None = None,
    *,
    settings: Mapping[str, Any] | None = None,
    analyses: Collection[str] = (),
    sweeps: Sweeps | None = None,
    entries: Mapping[str, str] | None = None,
    test: str = "student",
    output: PathLike | None = None,
    results_format: str = "parquet",
    time_cap: float | None = None,
    retry: bool = False,
    n_jobs: int = 1,
    scheduler: str | None = None,
) -> Results:
    """Run every method on every data set. docs/reference/benchmark.md describes the arguments.

    With `output`, that folder gets the results, tables and plots, and a later call skips the fits that it holds.
    """
    protocol, analyses = protocol or OneVsRest(), [analyses] if isinstance(analyses, str) else analyses
    classify = isinstance(protocol, Classification)
    if n_jobs == 0 or (time_cap is not None and not time_cap > 0):
        raise InputError("The number of jobs cannot be 0, and the time cap must be a positive number of seconds.")
    if results_format not in _FORMATS:
        raise unknown("format", results_format, _FORMATS)
    if test not in TESTS:
        raise unknown("test", test, TESTS)
    check_analyses(analyses, classify)
    chosen = with_variants(contenders(methods, protocol, settings), analyses, sweeps or {})
    datasets = load_datasets(data)
    matched, notes = match_entries(datasets, entries or {}, protocol)
    fits = [fit for name, dataset in datasets.items() for fit in _plan(name, dataset, chosen, protocol, analyses)]
    journal = Journal.in_folder(Path(output)) if output else Journal(None)

    waiting = [fit for fit in fits if not _is_done(journal.outcomes.get(fit.key), retry)]
    if len(waiting) < len(fits):
        log.info(f"Resuming: {len(fits) - len(waiting):,} of the {len(fits):,} fits are done.")
    stacks = list(_stacks(list({fit.key: fit for fit in waiting}.values()), datasets))
    trials = [Trial(stack[0].contender, [fit.case for fit in stack], classify, time_cap) for stack in stacks]
    jobs = [Job(run_trial, datasets[stack[0].dataset], trial) for stack, trial in zip(stacks, trials, strict=True)]
    for position, outcomes in track(finish(jobs, n_jobs, scheduler), "Fitting", len(jobs)):
        if isinstance(outcomes, Crashed):
            outcomes = failed(trials[position], "failed", "Its process died, perhaps for lack of memory.")
        journal.add({fit.key: outcome for fit, outcome in zip(stacks[position], outcomes, strict=True)})

    rows = [row for fit in fits for row in _rows(fit, journal, datasets[fit.dataset], protocol, analyses)]
    results = Results(rows, matched, [*protocol.notes, *notes], test)
    if failures := results.failures:
        first = "{method} on {dataset}: {error}".format(**failures[0])
        log.warning(f"{len(failures):,} of {len(rows):,} results are missing, and `retry` runs them again. {first}")
    if output:
        # Imported here to spare every worker the loading of Matplotlib.
        from manyview.benchmark.outputs import write_fish_plots, write_results

        write_results(results, Path(output), results_format)
        if {"convergence", "t-sne"} & set(analyses):
            write_fish_plots(datasets, protocol, analyses, Path(output))
    return results


def _plan(
    name: str, data: Dataset, chosen: list[Contender], protocol: Protocol, analyses: Collection[str]
) -> Iterator[Fit]:
    try:
        cases = protocol.cases(data)
    except InputError as error:
        raise InputError(f"{name}: {error}") from error
    content = joblib.hash([protocol.name, data.views.blocks, data.labels, data.groups], coerce_mmap=True)
    splits = [joblib.hash([manyview_digest(), content, case]) for case in cases]
    alone = on_single_views(chosen, data.views.names) if "single-view" in analyses else []
    for contender in chosen + alone:
        settings = describe(contender.estimator)
        for case, split in zip(cases, splits, strict=True):
            yield Fit(name, contender, case, settings, joblib.hash(repr([split, settings, contender.view])))


def _is_done(outcome: Outcome | None, retry: bool) -> bool:
    return outcome is not None and (outcome["status"] == "ok" or not retry)


def _stacks(fits: list[Fit], datasets: Mapping[str, Dataset]) -> Iterator[list[Fit]]:
    """The fits in runs that one job does: several for a deep method, else one."""
    for _, group in groupby(fits, lambda fit: (fit.dataset, id(fit.contender))):
        alike = list(group)
        contender, data, size = alike[0].contender, datasets[alike[0].dataset], 1
        # A stack cannot hold groups out together, which only calibration does.
        if contender.is_deep and (data.groups is None or contender.estimator.calibration is None):
            cells = max(len(fit.case.train) for fit in alike) * data.views.shape[1]
            size = int(np.clip(_MOST_STACKED_CELLS // cells, 1, _MOST_STACKED_FITS))
            alike.sort(key=lambda fit: len(fit.case.train))
        yield from (alike[start : start + size] for start in range(0, len(alike), size))


def _rows(fit: Fit, journal: Journal, data: Dataset, protocol: Protocol, analyses: Collection[str]) -> Iterator[Row]:
    case, outcome = fit.case, journal.outcomes[fit.key]
    for variant in ["", *free_variants(fit.contender, data.views.names, analyses)]:
        yield {
            "dataset": fit.dataset,
            "protocol": protocol.name,
            "method": fit.contender.method,
            "variant": variant or fit.contender.variant,
            "normal": case.normal,
            "repeat": case.repeat,
            "seed": case.seed,
            "train_rows": len(case.train),
            "test_rows": len(case.test),
            **{name: outcome[name] for name in ("status", "error", "versions")},
            "seconds": np.nan if outcome["seconds"] is None else outcome["seconds"],
            "scaling": fit.contender.scaling,
            "settings": fit.settings,
            **outcome["figures"].get(variant, {}),
        }

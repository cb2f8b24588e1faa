"""manyview score"""

from contextlib import AbstractContextManager, nullcontext
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from manyview.cli.arguments import Force, NewTables, NewVideo, Normal, OptionalOutput, given, inputs, open_model
from manyview.cli.terminal import write_results
from manyview.core.progress import log
from manyview.errors import InputError

if TYPE_CHECKING:
    from collections.abc import Callable, Iterable

    from manyview.io.results.table_file import WriteRows
    from manyview.model.scores import Scores


def score(
    model: Path,
    data: list[Path],
    /,
    *,
    output: OptionalOutput = None,
    report: Path | None = None,
    events: Path | None = None,
    annotate: Path | None = None,
    false_alarm_rate: float | None = None,
    false_discovery_rate: float | None = None,
    normal: Normal = (),
    scheduler: str | None = None,
    force: Force = False,
    tables: NewTables = None,
    video: NewVideo = None,
) -> None:
    """Score new data with a model.

    Args:
        model: A file from manyview fit.
        data: Input of the kind that the model was fitted on.
        output: A .csv or .parquet file. Without it, CSV goes to standard output.
        report: Write an HTML page of the findings.
        events: Write the runs of flagged rows of a log or video to a .csv or .parquet file.
        annotate: Write a copy of the video, with the flagged objects boxed, to an .mp4 file.
        false_alarm_rate: The share of normal rows to flag, for this run only.
        false_discovery_rate: Flag so that at most about this share of the flags are false. Scores the data twice.
        normal: The label of the normal rows, for the report, if it is not the fitted one.
        scheduler: The address of a Dask scheduler, whose workers score a file each.
    """
    from manyview.core.files import as_paths, check_suffix
    from manyview.io.results.kinds import ANNOTATED_VIDEO, EVENTS, REPORT, SCORES
    from manyview.io.results.outputs import prepare_outputs
    from manyview.io.results.table_file import TABLE_SUFFIXES, table_writer
    from manyview.model.thresholds import set_false_alarm_rate, set_false_discovery_rate
    from manyview.report.summary import Summary

    output = None if output == Path("-") else output
    options = given(tables, video)
    fitted, paths = open_model(model, options), as_paths(data)
    outputs = {SCORES: output, REPORT: report, EVENTS: events, ANNOTATED_VIDEO: annotate}
    prepare_outputs(outputs, inputs([model, *paths], given(fitted.options)), force)
    check_suffix(events, *TABLE_SUFFIXES)
    check_suffix(report, ".html", ".htm")
    if annotate and not hasattr(fitted, "annotating"):
        raise InputError("--annotate takes a model of video.")
    if false_alarm_rate is not None and false_discovery_rate is not None:
        raise InputError("Give --false-alarm-rate or --false-discovery-rate, not both.")
    fitted.normal = normal or fitted.normal
    set_false_alarm_rate(fitted, false_alarm_rate)
    scores: Callable[[], Iterable[Scores]] = partial(fitted.score, paths)
    if scheduler:
        from manyview.cluster.jobs import score_on_cluster

        scores = partial(score_on_cluster, fitted, paths, scheduler)
    summary = Summary(fitted, for_report=bool(report), for_events=bool(events))
    with _rows_to(output) as write:
        if false_discovery_rate is not None:
            set_false_discovery_rate(fitted, scores(), false_discovery_rate)
        for batch in fitted.annotating(scores(), annotate) if annotate else scores():  # type: ignore[attr-defined]
            summary.add(batch)
            if events and not summary.tracker:
                raise InputError("--events takes a detector of video, or of a table with a time column.")
            write(batch.columns)
        if not summary.scored and not summary.idle:
            raise InputError("The data has no row that can be scored.")
    summary.tell()
    if events and summary.events is not None:
        with table_writer(events) as write:
            write(summary.events)
    if report:
        from manyview.report.page import title_for, write_report

        write_report(summary, report, title_for(paths), model.name)
    if written := [str(path) for path in (output, events, report, annotate) if path]:
        log.info(f"Wrote {', '.join(written)}.")


def _rows_to(output: Path | None) -> "AbstractContextManager[WriteRows]":
    from manyview.io.results.table_file import CsvRows, table_writer

    return table_writer(output) if output else nullcontext(CsvRows(write_results))

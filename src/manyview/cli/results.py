"""Write a run's results, its findings, its events and its report, and say what was found."""

from collections.abc import Iterable
from contextlib import nullcontext
from pathlib import Path

from manyview.cli.terminal import write_results
from manyview.core.database_paths import engine_of
from manyview.core.files import check_suffix
from manyview.core.progress import log
from manyview.errors import InputError
from manyview.io.databases.writing import database_tables, staged
from manyview.io.results.table_file import TABLE_SUFFIXES, table_writer, text_rows
from manyview.model.model import Model
from manyview.model.recordings import verdicts_by_recording
from manyview.model.scores import Scores
from manyview.report.summary import Summary


def check_suffixes(output: Path | None, events: Path | None, report: Path | None, *more_tables: Path | None) -> None:
    """Refuse a format that cannot be written, before any work is done."""
    for table in (output, events, *more_tables):
        check_suffix(None if table and engine_of(table) else table, *TABLE_SUFFIXES)
    check_suffix(report, ".html", ".htm")


def write_all(
    model: Model,
    batches: Iterable[Scores],
    paths: list[Path],
    output: Path | None,
    events: Path | None,
    report: Path | None,
    *,
    findings: Path | None = None,
    recordings: Path | None = None,
    picture_folders: Iterable[Path] = (),
    form: str = "csv",
    model_path: Path | None = None,
    is_scan: bool = False,
    force: bool = False,
) -> Summary:
    """Write the batches to `output` or else to standard output, in the format `form`. Returns what they held."""
    summary = Summary(model, for_report=bool(report), for_events=bool(events), is_scan=is_scan)
    if events:
        model.check_has_events("`events`")
    if findings:
        model.check_detects("`findings`")
    tables = {"results": output, "findings": findings, "events": events}
    with staged(tables, force) as files:
        with (
            table_writer(files["results"])
            if files["results"]
            else nullcontext(text_rows(write_results, form)) as write,
            table_writer(files["findings"]) if files["findings"] else nullcontext() as write_findings,
            table_writer(recordings) if recordings else nullcontext() as write_recordings,
        ):
            for batch in batches:
                summary.add(batch)
                if write_recordings:
                    write_recordings(verdicts_by_recording(batch.columns, model.source, model.alarm.rate))
                write(batch.columns)
                if write_findings:
                    write_findings(model.findings_table(batch))
            if not summary.scored and not summary.idle:
                raise InputError("The data has no row that can be scored.")
        summary.tell()
        if files["events"] and summary.events is not None:
            with table_writer(files["events"]) as write:
                write(summary.events)
    if report:
        from manyview.report.page import write_report

        write_report(summary, report, paths, model_path, list(picture_folders))
    names = tables | {what: f"the table {name!r} in {tables[what]}" for what, name in database_tables(tables).items()}
    if written := [str(name) for name in (*names.values(), recordings, report) if name]:
        log.info(f"Wrote {', '.join(written)}.")
    return summary

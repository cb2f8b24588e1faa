"""manyview score"""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from cyclopts import Parameter, validators

from manyview.cli.arguments import (
    STANDARD_STREAM,
    Data,
    Force,
    NewTables,
    NewVideo,
    Normal,
    ReportPictures,
    ResultsOutput,
    TableOutput,
    given,
    inputs,
    open_model,
)
from manyview.core.database_paths import engine_of
from manyview.core.progress import log
from manyview.errors import InputError

if TYPE_CHECKING:
    from collections.abc import Callable, Iterable

    from manyview.model.scores import Scores

_EVENT_STATUS = 3


def score(
    model: Path,
    data: Data,
    /,
    *,
    output: ResultsOutput = None,
    report: Path | None = None,
    report_pictures: ReportPictures = (),
    findings: TableOutput = None,
    events: TableOutput = None,
    notify: str | None = None,
    recordings: Path | None = None,
    annotate: Path | None = None,
    follow: bool = False,
    wait: Annotated[float, Parameter(validator=validators.Number(gte=0))] = 10,
    state: Path | None = None,
    form: Annotated[Literal["csv", "jsonl"], Parameter(name="--format")] = "csv",
    fail_on_event: bool = False,
    false_alarm_rate: float | None = None,
    false_discovery_rate: float | None = None,
    normal: Normal = (),
    scheduler: str | None = None,
    force: Force = False,
    tables: NewTables = None,
    video: NewVideo = None,
) -> int:
    """Score new data with a model.

    Args:
        model: A file from manyview fit.
        data: Input of the kind that the model was fitted on; or - for CSV or JSON Lines on standard input.
        output: A .csv, .jsonl or .parquet file, or a database's URL. Without it, results go to standard output.
        report: Write an HTML page of the findings.
        findings: Write a row for each wrong cell, with what was expected, to a .csv, .jsonl or .parquet file.
        events: Write what is wrong with a table's batch, or a log's runs of flagged rows, to such a file.
        notify: Post each event to this URL of Alertmanager or a chat webhook, or to the URL in this file.
        recordings: Write one verdict for each recording of sound to a .csv, .jsonl or .parquet file.
        annotate: Write flagged pictures with boxes and heat maps to this folder, or the video with boxes to an .mp4.
        follow: Keep reading the file as it grows or is rotated, or the folder as pictures or sounds arrive.
        wait: With cameras, the seconds that a live run waits for a part's other photographs.
        state: Go on from where the last run with this file stopped, and add to its outputs.
        form: The format of standard output.
        fail_on_event: Exit with status 3 if an event opened.
        false_alarm_rate: The share of normal rows to flag, for this run only.
        false_discovery_rate: Flag so that at most about this share of the flags are false. Scores the data twice.
        normal: The label of the normal rows, for the report, if it is not the fitted one.
        scheduler: The address of a Dask scheduler, whose workers score a file each.
    """
    from manyview.cli.results import check_suffixes, write_all
    from manyview.core.files import as_paths
    from manyview.io.live.lines import is_pipe
    from manyview.io.results.kinds import ANNOTATED_VIDEO, EVENTS, FINDINGS, RECORDINGS, REPORT, SCORES, STATE
    from manyview.io.results.outputs import check_output_folder, prepare_outputs
    from manyview.model.thresholds import set_false_alarm_rate, set_false_discovery_rate

    is_live = follow or state or any(path == STANDARD_STREAM or is_pipe(path) for path in data)
    live_events, events = events, None if is_live and events == STANDARD_STREAM else events
    output = None if output == STANDARD_STREAM else output
    fitted = open_model(model, given(tables, video))
    paths = data if follow else as_paths(path for path in data if path != STANDARD_STREAM)
    outputs = {
        SCORES: output,
        REPORT: report,
        FINDINGS: findings,
        EVENTS: events,
        RECORDINGS: recordings,
        ANNOTATED_VIDEO: annotate if fitted.source.name == "video" else None,
        STATE: state,
    }
    options = given(fitted.options)
    prepare_outputs(outputs, inputs([model, *paths], options), force, options.get("table") or options.get("query"))
    if annotate and fitted.source.name == "images":
        check_output_folder(annotate, paths)
    if fail_on_event:
        fitted.check_has_events("`fail_on_event`")
    webhook = None
    if notify is not None:
        from manyview.notify import Webhook

        fitted.check_has_events("`notify`")
        webhook = Webhook(notify)
    if is_live:
        from manyview.cli.live import score_live
        from manyview.cli.live_run import LiveOutputs

        whole: dict[str, object] = {"report": report, "false_discovery_rate": false_discovery_rate}
        whole |= {"recordings": recordings, "scheduler": scheduler}
        whole |= {} if fitted.source.name == "images" else {"annotate": annotate}
        if names := [name for name, value in whole.items() if value is not None]:
            raise InputError(f"`{names[0]}` takes whole files, and not standard input, --follow or --state.")
        if database := next((path for path in (*data, output, findings, events) if path and engine_of(path)), None):
            raise InputError(f"A live run takes files, and {database} is a database: choose its new rows with `query`.")
        set_false_alarm_rate(fitted, false_alarm_rate)
        live = LiveOutputs(output or STANDARD_STREAM, live_events, findings, state, form, force, webhook, model)
        live.marked = annotate
        run = score_live(fitted, data, follow, wait, live)
        if fail_on_event and run.events:
            return _EVENT_STATUS
        run.check_complete()
        return 0
    check_suffixes(output, events, report, findings, recordings)
    if false_alarm_rate is not None and false_discovery_rate is not None:
        raise InputError("Give --false-alarm-rate or --false-discovery-rate, not both.")
    fitted.normal = normal or fitted.normal
    set_false_alarm_rate(fitted, false_alarm_rate)
    scores: Callable[[], Iterable[Scores]] = partial(fitted.score, paths)
    if scheduler:
        from manyview.cluster.jobs import score_on_cluster

        scores = partial(score_on_cluster, fitted, paths, scheduler)
    if false_discovery_rate is not None:
        set_false_discovery_rate(fitted, scores(), false_discovery_rate)
    batches = fitted.annotating(scores(), annotate) if annotate else scores()
    if fitted.alarm.by_cause and (events or webhook):
        from manyview.model.event_rows import EventRows

        batches = EventRows(model).watching(fitted, batches)
    summary = write_all(
        fitted,
        batches,
        paths,
        output,
        events,
        report,
        findings=findings,
        recordings=recordings,
        picture_folders=report_pictures,
        force=force,
        form=form,
        model_path=model,
    )
    if annotate:
        log.info(f"Wrote {annotate}.")
    has_failed = fail_on_event and summary.events and any(map(len, summary.events.values()))
    if webhook and summary.events:
        from manyview.notify import notify_of_table

        notifier = notify_of_table(webhook, model.name, summary.events)
        if not has_failed:
            notifier.check_none_lost(has_state=False)
    return _EVENT_STATUS if has_failed else 0

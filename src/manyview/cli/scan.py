"""manyview scan"""

from pathlib import Path

from manyview.cli.arguments import (
    STANDARD_STREAM,
    Accept,
    Anomalies,
    Data,
    Force,
    Images,
    Normal,
    ReportPictures,
    ResultsOutput,
    Seed,
    TableOutput,
    Tables,
    given,
    inputs,
)
from manyview.core.progress import log


def scan(
    data: Data,
    /,
    *,
    output: ResultsOutput = None,
    report: Path | None = None,
    report_pictures: ReportPictures = (),
    findings: TableOutput = None,
    events: TableOutput = None,
    anomalies: Anomalies = (),
    accept: Accept = (),
    false_alarm_rate: float | None = None,
    normal: Normal = (),
    seed: Seed = 0,
    force: Force = False,
    tables: Tables = None,
    images: Images = None,
) -> None:
    """Find the wrong cells and odd rows of data that has no clean part. No model is kept.

    Args:
        data: Tables, a log, recordings or images.
        output: A .csv, .jsonl or .parquet file, or a database's URL. Without it, CSV goes to standard output.
        report: Write an HTML page of the findings.
        findings: Write a row for each wrong cell, with what was expected, to a .csv, .jsonl or .parquet file.
        events: Write the runs of flagged rows of a log to a .csv, .jsonl or .parquet file.
        anomalies: Rows that are known to be faulty, as for fit. Rows like them are flagged.
        accept: Rows of a table that are known to be normal. Rows like them are not flagged.
        false_alarm_rate: Flag this share of the other rows too. By default, only rows that stand apart are flagged.
        normal: The label of the normal rows, for the report's figures. Labels play no part in the scan.
        seed: The same seed and data give the same results.
    """
    from manyview.cli.results import check_suffixes, write_all
    from manyview.core.files import as_paths
    from manyview.io.results.kinds import EVENTS, FINDINGS, REPORT, SCORES
    from manyview.io.results.outputs import prepare_outputs
    from manyview.model import scanning
    from manyview.report.causes import tell_causes

    paths, options = as_paths(data), given(tables, images)
    output = None if output == STANDARD_STREAM else output
    outputs = {SCORES: output, REPORT: report, FINDINGS: findings, EVENTS: events}
    prepare_outputs(
        outputs,
        inputs([*paths, *accept], options | {"anomalies": anomalies}),
        force,
        options.get("table") or options.get("query"),
    )
    check_suffixes(output, events, report, findings)
    results = scanning.scan(
        paths,
        anomalies=list(anomalies) or None,
        accept=list(accept) or None,
        false_alarm_rate=false_alarm_rate,
        seed=seed,
        **options,
    )
    results.model.normal = normal
    summary = write_all(
        results.model,
        results,
        paths,
        output,
        events,
        report,
        findings=findings,
        picture_folders=report_pictures,
        force=force,
        is_scan=True,
    )
    tell_causes(own for batch in results for own in batch.findings or ())
    if not (summary.flagged or results.kind.any()):
        log.info("No row stands apart from the rest. Sort by anomaly_score to see the strangest, with their reasons.")

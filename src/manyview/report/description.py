"""Say in words what a data set or a model is, and what an evaluation found."""

import shlex
from collections import Counter
from collections.abc import Iterator
from typing import Any

from manyview.core.calibration import NEVER
from manyview.core.durations import duration_text, rate_text
from manyview.core.text import counted, label_order, percent
from manyview.core.types import Array
from manyview.detect.detector import PlainDetector
from manyview.detect.tables.links import Links
from manyview.errors import listing
from manyview.extract.readings import LogReadings
from manyview.io.labels import label_texts
from manyview.model.model import Model
from manyview.model.sources.base import Source
from manyview.model.sources.tables import TableSource
from manyview.options.changes import given

Facts = dict[str, str]
_MOST_LABELS = 30
_MOST_FOUND = 10
FIGURE_NAMES = {
    "auroc": "AUROC",
    "partial_auc": "Partial AUC, to 10% false alarms",
    "pixel_auroc": "Pixel AUROC",
    "aupro": "AUPRO",
    "aupr_anomalies": "AUPR, finding anomalies",
    "aupr": "AUPR, finding normal rows",
    "tnr95": "TNR at 95% TPR",
    "false_alarm_rate": "False alarms",
    "detection_rate": "Detected",
    "recording_auroc": "AUROC by recording",
    "recording_partial_auc": "Partial AUC by recording",
    "recording_false_alarm_rate": "Normal recordings flagged",
    "recording_detection_rate": "Anomalous recordings flagged",
    "accuracy": "Accuracy",
    "balanced_accuracy": "Balanced accuracy",
    "macro_f1": "Macro F1",
}


def describe_data(source: Source, data: Any) -> tuple[Facts, list[str]]:
    """Return what `fit` would understand, and the notes on it."""
    samples = source.read_training(data)
    facts, notes = {"Input": source.name, "Samples": f"{len(samples):,}"}, samples.notes
    as_log = source.preview_log(samples) if isinstance(source, TableSource) else None
    encoding, log_notes = as_log or (source.preview(), [])
    if encoding:
        slow = {encoder: text for encoder in encoding.encoders if (text := encoder.glance(samples))}
        encoding.encoders = [encoder for encoder in encoding.encoders if encoder not in slow]
        if encoding.encoders:
            views = encoding.fit_encode(samples)
            facts |= _view_facts({name: block.shape[1:] for name, block in views.blocks.items()}, views.columns)
            facts |= _found_facts(links.groups() if not as_log and (links := Links.of(views)) else [])
        facts |= {f"View {encoder.view}": text for encoder, text in slow.items()}
        notes = notes + log_notes + encoding.notes()
    if samples.labels is not None:
        facts["Labels"] = _counts(label_texts(samples.labels), samples.class_names or {})
    if samples.split is not None:
        facts["Split"] = _counts(samples.split, {})
    return facts, notes


def describe_model(saved: Any, with_label: bool = True) -> Facts:
    """`saved` is a Model, or an estimator that was saved from Python."""
    model = saved if isinstance(saved, Model) else None
    estimator = model.estimator if model else saved
    facts = {"Estimator": _estimator_text(model.source.chosen(estimator) if model else estimator)}
    if model:
        facts["Input"] = f"{model.source.name} {shlex.join(_flags(model.options))}".strip()
        if model.trained_on:
            labelled = f" labelled {listing(model.normal)}" if model.normal and with_label else ""
            facts["Trained on"] = f"{model.trained_on.count:,} samples{labelled}"
    if schema := getattr(estimator, "schema_", None):
        shapes, columns = schema.shapes, schema.columns
        for encoder in model.encoding.encoders if model else ():
            if isinstance(encoder, LogReadings):  # Its views also count their empty cells, which are no sensors.
                shapes, columns = {view: (len(names),) for view, names in encoder.views.items()}, encoder.views
        facts |= _view_facts(shapes, columns, getattr(estimator, "view_contributions_", None))
    if hasattr(estimator, "classes_"):
        facts["Classes"] = listing(sorted(estimator.classes_, key=label_order), _MOST_LABELS)
    elif hasattr(estimator, "threshold_"):
        threshold, rate = (alarm := model.alarm if model else estimator.alarm_).threshold, alarm.rate
        shown = "none: too few normal rows" if threshold == NEVER else f"{threshold:.4g},"
        facts["Threshold"] = f"{shown} for {100 * rate:.3g}% false alarms"
        if known := estimator.known_faults_:
            facts["Known faults"] = f"{counted(known.count, 'row')}: {listing(known.labels, _MOST_LABELS)}"
        if model and model.alarm.false_events is not None:
            facts["False events"] = _expected_events(model)
    return facts


def describe_figures(figures: dict[str, Any]) -> Facts:
    facts = {title: percent(figures[key]) for key, title in FIGURE_NAMES.items() if figures.get(key) is not None}
    if "False alarms" in facts:
        promised = 100 * figures["promised_false_alarm_rate"]
        facts["False alarms"] += f" of {figures['normal_rows']:,} normal rows ({promised:.3g}% asked for)"
    if "Detected" in facts:
        facts["Detected"] += f" of {figures['anomalous_rows']:,} anomalous rows"
    facts |= _event_facts(figures) if "faults" in figures else {}
    verb = "flagged" if "flagged_by_label" in figures else "correct"
    if 2 < len(by_label := figures[f"{verb}_by_label"]) <= _MOST_LABELS:
        facts |= {f"Label {name}": f"{percent(x['share'])} of {x['rows']:,} {verb}" for name, x in by_label.items()}
    return facts


def _estimator_text(estimator: Any) -> str:
    if not isinstance(estimator, PlainDetector):
        return " ".join(repr(estimator).split())
    # The rate is told beside the threshold.
    changed = {name: value for name, value in estimator.changed_settings.items() if name != "false_alarm_rate"}
    settings = ", ".join(f"{name}={value!r}" for name, value in changed.items())
    return f"Detector({settings})"


def _expected_events(model: Model) -> str:
    alarm = model.alarm
    each = " per group" if getattr(model.options, "group", None) else ""
    rule = f"an event takes {alarm.least_rows} flagged rows, up to {alarm.gap_rows} rows apart"
    per_row = alarm.false_events or 0
    rate = rate_text(per_row / alarm.row_seconds) if alarm.row_seconds else f"{1000 * per_row:.2g} per 1,000 rows"
    return f"about {rate}{each}; {rule}" if per_row else f"none in the held-out rows; {rule}"


def _event_facts(figures: dict[str, Any]) -> Facts:
    facts, per_day = {}, figures["false_events_per_day"]
    if figures["normal_rows"]:
        facts["False events"] = f"{figures['false_events']:,}" + (
            f", or {rate_text(per_day / 86_400)}" if per_day else ""
        )
    if figures["faults"]:
        facts["Faults caught"] = f"{figures['faults_caught']:,} of {figures['faults']:,}"
    if (rows := figures["median_delay_rows"]) is not None:
        seconds, delay = figures["median_delay_seconds"], counted(round(rows), "row")
        facts["Median delay"] = delay if seconds is None else f"{duration_text(seconds)} ({delay})"
    return facts


def _flags(options: Any) -> Iterator[str]:
    for name, value in given(options).items():
        for item in value if isinstance(value, list) else [value]:
            yield ("--no-" if item is False else "--") + name.replace("_", "-")
            if not isinstance(item, bool):
                yield str(item)


def _view_facts(shapes: dict[str, Any], columns: dict[str, list[str]], shares: dict[str, float] | None = None) -> Facts:
    # The checks of sound and video do not weigh views, and their shares come out equal.
    facts, shares = {}, shares if shares and len(set(shares.values())) > 1 else None
    for name, shape in shapes.items():
        share = f", {shares[name]:.0%} of the score" if shares and name in shares and len(shapes) > 1 else ""
        names = f": {listing(columns[name], 4)}" if name in columns else ""
        facts[f"View {name}"] = f"{' x '.join(map(str, shape))} feature{'s' * (shape != (1,))}{share}{names}"
    return facts


def _found_facts(groups: list[list[str]]) -> Facts:
    return {f"Found view {i}": listing(group, 8) for i, group in enumerate(groups[:_MOST_FOUND], 1)}


def _counts(texts: Array, names: dict[str, str]) -> str:
    counts = Counter(texts.tolist())
    parts = [
        f"{value or 'none'}{f' = {names[value]}' if value in names else ''} ({counts[value]:,})"
        for value in sorted(counts, key=label_order)[:_MOST_LABELS]
    ]
    return ", ".join(parts) + (f" and {len(counts) - len(parts):,} more" if len(counts) > len(parts) else "")

"""Compare a model's verdicts with labels."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any
from zlib import crc32

import numpy as np

from manyview.core.progress import log
from manyview.core.records import Records, Samples
from manyview.core.splitter import held_out_share, several_groups
from manyview.core.text import label_list, label_order
from manyview.core.types import Array
from manyview.errors import InputError, listing
from manyview.io.labels import label_texts, normal_rows
from manyview.model.model import Model
from manyview.model.normal_label import which_is_normal
from manyview.model.scores import Scores, concatenate_columns
from manyview.model.timing import event_figures

_TIMED = ("anomaly_score", "sequence", "time")
_VERDICTS = ("anomaly_score", "is_anomaly", "prediction")


@dataclass
class Outcomes:
    """The scored rows' verdicts, with `label`, `is_test` and `fingerprint` columns, and none of their features.

    A log's rows also have their `sequence` and `time`, and any source's rows what it needs for its own figures.
    """

    columns: dict[str, Array]
    class_names: dict[str, str]

    @classmethod
    def of(cls, model: Model, batch: Scores) -> "Outcomes":
        samples, n = batch.samples, len(batch)
        columns = {name: batch.columns[name] for name in _VERDICTS if name in batch.columns}
        columns["label"] = np.full(n, "") if samples.labels is None else label_texts(samples.labels)
        columns["is_test"] = np.zeros(n, bool) if samples.split is None else samples.split == "test"
        if not model.classifies:
            columns["has_opinion"] = batch.scored
            columns["has_opinion"][batch.scored] = batch.judgement.has_opinion if batch.judgement else True
        if batch.views is not None and isinstance(samples, Records):
            columns |= {} if model.classifies else model.source.outcomes(batch)
            columns["fingerprint"] = model.source.fingerprints(samples, batch.views, model.encoding)
            if model.alarm.gap_rows is not None and model.source.in_time_order and not model.classifies:
                columns["sequence"] = _sequences(samples)
                columns["in_events"] = model.source.in_events(batch.columns, model.alarm)
                columns["time"] = np.full(n, np.nan) if samples.times is None else samples.times
        return cls(columns, samples.class_names or {})[batch.scored]

    @classmethod
    def join(cls, parts: Iterable["Outcomes"]) -> "Outcomes":
        if not (parts := list(parts)):
            raise InputError("The data has no rows.")
        names = {label: name for part in parts for label, name in part.class_names.items()}
        return cls(concatenate_columns([part.columns for part in parts]), names)

    def __getitem__(self, rows: Array) -> "Outcomes":
        return Outcomes({name: column[rows] for name, column in self.columns.items()}, self.class_names)

    def __len__(self) -> int:
        return len(self.labels)

    @property
    def labels(self) -> Array:
        return self.columns["label"]

    def names(self, column: str = "label") -> Array:
        """The labels, or the predictions, by their classes' names where the file gives any."""
        if not self.class_names:
            return self.columns[column]
        labels, codes = np.unique(self.columns[column], return_inverse=True)
        return np.array([self.class_names.get(label, label) for label in labels.tolist()])[codes]

    def for_testing(self) -> "Outcomes":
        """The labelled rows; of the test split alone, if there is one."""
        is_test = self.columns["is_test"]
        return self[(self.labels != "") & (is_test | ~is_test.any())]

    def is_normal(self, model: Model, normal: Sequence[str] = ()) -> Array:
        """Return a mask of the normal rows. A given label must occur; the fitted one need not, as among faults."""
        if "" in normal or not (normal or model.normal):
            raise which_is_normal(self.labels)
        return normal_rows(self.labels, normal or model.normal, self.class_names, must_match=bool(normal))

    def without_training_rows(self, model: Model) -> "Outcomes":
        """Drop the training rows that the model recognises. Of very many, it recognises only a sample."""
        if model.trained_on is None or "fingerprint" not in self.columns:
            return self
        return self[~np.isin(self.columns["fingerprint"], model.trained_on.kept)]

    def count_trained_on(self, model: Model) -> int:
        if model.trained_on is None or "fingerprint" not in self.columns:
            return 0
        return min(len(self), round(model.trained_on.count_among(self.columns["fingerprint"])))


def outcomes_of(model: Model, batches: Iterable[Scores]) -> Outcomes:
    outcomes = Outcomes.join(Outcomes.of(model, batch) for batch in batches)
    if not len(outcomes):
        why = "meets the conditions of `only`" if getattr(model.options, "only", None) else "has values to score"
        raise InputError(f"No row of the data {why}.")
    return outcomes


def evaluate(model: Model, data: Any, normal: Sequence[str] = ()) -> dict[str, Any]:
    """Score the data, and return its `figures`: on the labelled rows, or on the test split if there is one."""
    everything = outcomes_of(model, model.score(data))
    outcomes = everything.for_testing()
    if not len(outcomes):
        raise InputError("There are no labels to evaluate against: give `label`, `labels`, `masks` or class folders.")
    normal = label_list(normal)
    if not model.classifies and ("" in normal or not (normal or model.normal)):
        raise which_is_normal(everything.labels)
    if len(outcomes) < len(everything):
        which = "labelled rows of the test split" if everything.columns["is_test"].any() else "rows with a label"
        log.info(f"Evaluating the {len(outcomes):,} {which}, of {len(everything):,} in all.")
    found = figures(model, outcomes, normal)
    if count := found["training_rows"]:
        about = "" if model.trained_on and model.trained_on.share_kept == 1 else "about "
        log.warning(
            f"The model was trained on {about}{count:,} of these {len(outcomes):,} rows, or on copies of them, "
            "which flatters it; use other data, or fit with `holdout=0.3`."
        )
    return found


def figures(model: Model, outcomes: Outcomes, normal: Sequence[str] = ()) -> dict[str, Any]:
    """Shares from 0 to 1, and counts. A figure that the labels cannot give is None."""
    from sklearn.metrics import f1_score  # Slow to import, and scoring does without it.

    from manyview.core.metrics import anomaly_precision, detection_metrics

    counts = {"rows": len(outcomes), "training_rows": outcomes.count_trained_on(model)}
    if model.classifies:
        truth, predicted = outcomes.labels, outcomes.columns["prediction"].astype(str)
        by_label = _share_by_label(outcomes, truth == predicted)
        return {
            "accuracy": float((truth == predicted).mean()),
            "balanced_accuracy": float(np.mean([entry["share"] for entry in by_label.values()])),
            "macro_f1": float(f1_score(truth, predicted, average="macro")),
            **counts,
            "correct_by_label": by_label,
        }
    is_normal, flagged = outcomes.is_normal(model, normal), outcomes.columns["is_anomaly"] == 1
    both = 0 < is_normal.sum() < len(outcomes)
    if not is_normal.any():
        log.warning(f"No row has the normal label {listing(model.normal)}; if it has another name, give `normal`.")
    columns = outcomes.columns
    scores = columns["anomaly_score"]
    return {
        **(detection_metrics(~is_normal, scores) if both else dict.fromkeys(["auroc", "aupr", "tnr95"])),
        "aupr_anomalies": anomaly_precision(~is_normal, scores) if both else None,
        "false_alarm_rate": float(flagged[is_normal].mean()) if is_normal.any() else None,
        "detection_rate": None if is_normal.all() else float(flagged[~is_normal].mean()),
        **model.source.figures(columns, is_normal),
        "promised_false_alarm_rate": model.alarm.rate,
        **counts,
        "normal_rows": int(is_normal.sum()),
        "anomalous_rows": int((~is_normal).sum()),
        "flagged_by_label": _share_by_label(outcomes, flagged),
        **(
            event_figures(model.alarm, columns["in_events"], ~is_normal, *(columns[name] for name in _TIMED))
            if "sequence" in columns
            else {}
        ),
    }


def _sequences(records: Records) -> Array:
    """Return a number per row that stands for its file and group, and is the same in every batch."""
    numbers = np.zeros(len(records), np.int64) if records.files is None else records.files.astype(np.int64) << 32
    if records.groups is not None:
        names, codes = np.unique(records.groups.astype(str), return_inverse=True)
        numbers += np.array([crc32(name.encode(errors="replace")) for name in names.tolist()])[codes]
    return numbers


def _share_by_label(outcomes: Outcomes, hit: Array) -> dict[str, dict[str, float]]:
    names, codes, rows = np.unique(outcomes.names(), return_inverse=True, return_counts=True)
    shares = np.bincount(codes, hit) / rows
    order = sorted(range(len(names)), key=lambda i: label_order(names[i]))
    return {str(names[i]): {"rows": int(rows[i]), "share": float(shares[i])} for i in order}


def fit_with_holdout(
    model: Model, data: Any, normal: Sequence[str], share: float, seed: int, anomalies: Any = None
) -> dict[str, Any]:
    """Fit on all but `share` of the training rows, and return the figures on every row that was not trained on."""
    samples, rows = model.read_for_fit(data, normal)
    held = held_out_rows(samples, rows, share, seed, by_class=model.classifies)
    log.info(f"Holding {held.sum():,} of the {rows.sum():,} training samples back.")
    trained = rows & ~held
    model.fit_records(samples[trained], anomalies)
    outcomes = Outcomes.join(Outcomes.of(model, batch) for batch in model.score_batches([samples[~trained]]))
    if (labelled := outcomes.labels != "").any():
        return figures(model, outcomes[labelled])
    outcomes.columns["label"] = np.full(len(outcomes), "normal")
    return figures(model, outcomes, ["normal"])


def held_out_rows(samples: Samples, rows: Array, share: float, seed: int, by_class: bool = False) -> Array:
    """About `share` of `rows`, in contiguous stretches or whole groups: a row's neighbours would give it away."""
    if not 0 < share < 1:
        raise InputError(f"`holdout` must lie between 0 and 1, such as 0.3, not {share:g}.")
    groups = None if samples.groups is None or several_groups(samples.groups[rows]) is None else samples.groups
    stratify = by_class and groups is None
    strata = label_texts(samples.labels) if stratify and samples.labels is not None else np.zeros(len(rows))
    rng, held = np.random.default_rng(seed), np.zeros(len(rows), bool)
    for stratum in np.unique(strata[rows]):
        members = np.flatnonzero(rows & (strata == stratum))
        if len(members) > 1:
            held[members] = held_out_share(len(members), share, None if groups is None else groups[members], rng)
    if not held.any():
        raise InputError("There are too few samples to hold any back.")
    return held

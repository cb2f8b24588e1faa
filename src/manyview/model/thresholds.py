"""Move a fitted detector's threshold."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from manyview.core.calibration import NEVER, check_rate, discoveries, fewest_rows_to_flag
from manyview.core.files import Paths
from manyview.core.progress import log
from manyview.core.recalibration import check_recalibration
from manyview.core.records import Records, concatenate
from manyview.core.text import numbers
from manyview.core.types import Array
from manyview.detect.kept import KeptRows, most_kept, rows_to_keep, with_media_encoded
from manyview.errors import InputError, listing
from manyview.model.budget import warn_if_short
from manyview.model.evaluation import outcomes_of
from manyview.model.model import Model
from manyview.model.scores import Scores


def set_false_alarm_rate(model: Model, rate: float | None) -> None:
    """Flag at this rate from now on; None keeps the fitted one."""
    if rate is not None:
        _check_detects(model)
        check_rate(rate)
        _flag_share(model, rate)
    if not model.classifies and model.threshold == NEVER:
        rate = model.alarm.rate
        log.warning(
            f"Nothing will be flagged: a false-alarm rate of {rate:g} takes at least {fewest_rows_to_flag(rate)} "
            "normal rows that the model was not trained on, which manyview calibrate can add."
        )


def set_false_discovery_rate(model: Model, batches: Iterable[Scores], rate: float) -> None:
    """Set the false-alarm rate at which these rows' flags are those of Benjamini and Hochberg's rule."""
    _check_detects(model)
    check_rate(rate, "false-discovery rate")
    p_values = np.concatenate([np.empty(0), *(batch.columns["p_value"][batch.scored] for batch in batches)])
    found = discoveries(p_values, rate)
    # With no discovery, every p-value is above the rule's first step.
    level = float(p_values[found].max()) if found.any() else rate / max(len(p_values), 1)
    _flag_share(model, level)
    log.info(f"A false-discovery rate of {rate:g} flags the p-values up to {level:.3g}.")


def calibrate(
    model: Model, paths: Paths, normal: Sequence[str] = (), rate: float | None = None, *, force: bool = False
) -> None:
    """Reset the threshold from new normal data. Of labelled data, only the normal rows are used.

    Rows that score as faults do are refused, unless `force` is given.
    """
    _check_detects(model)
    shown = _Shown(model)
    outcomes = outcomes_of(model, map(shown.add, model.score(paths)))
    outcomes.columns["position"] = np.arange(len(outcomes))
    labels = np.unique(outcomes.labels)
    if normal or len(labels) > 1 or (model.normal and (labels != "").any()):
        outcomes = outcomes[outcomes.is_normal(model, normal)]
    if not len(outcomes):
        raise InputError(f"No scored row is normal; the labels are {listing(labels)}: name one with `normal`.")
    # Training rows score low, so a threshold set from them would flag new normal rows.
    if outcomes.count_trained_on(model) > len(outcomes) / 2:
        raise InputError("The model was trained on most of these rows: calibrate on normal data that it has not seen.")
    unseen = outcomes.without_training_rows(model)
    if left_out := len(outcomes) - len(unseen):
        log.info(f"Left out {left_out:,} rows that the model was trained on.")
    if not len(unseen := unseen[unseen.columns["has_opinion"]]):
        raise InputError("These rows cannot set a threshold: there is nothing to judge in them, as when nothing moves.")
    old = model.alarm
    before = old.threshold
    model.set_normal_scores(unseen.columns["anomaly_score"])
    assert model.alarm.calibrator
    # A budget's threshold may lie beyond all the rows, so they are checked at an ordinary rate.
    usual = max(old.rate, 0.05 if old.budget else 0)
    try:
        check_recalibration(model.alarm.calibrator, old.calibrator, rate or usual, force)
    except InputError:
        model.alarm = old
        raise
    set_false_alarm_rate(model, rate)
    if "sequence" in unseen.columns:
        warn_if_short(model.alarm.budget, len(unseen))
        model.alarm = model.alarm.settled(unseen.columns["anomaly_score"], unseen.columns["sequence"])
    model.kept_calibration = shown.kept(unseen.columns["position"])
    if NEVER not in (before, model.threshold):
        log.info(
            f"{len(unseen):,} normal rows move the threshold from {' to '.join(numbers(before, model.threshold))}."
        )


def calibrate_on_kept(model: Model) -> None:
    """Set a model that was fitted again to the threshold of the rows that it was calibrated on, if there were any."""
    if model.kept_calibration:
        records = model.kept_calibration.records()
        batch = model.score_records(records, {})
        scores, groups = batch.columns["anomaly_score"][batch.scored], batch[batch.scored].samples.groups
        model.set_normal_scores(scores)
        if model.alarm.budget:
            model.alarm = model.alarm.settled(scores, groups)


class _Shown:
    """A bounded sample of the rows that go by, with their positions among the scored ones."""

    def __init__(self, model: Model):
        self.model, self.scored, self.parts = model, 0, list[Records]()

    def add(self, batch: Scores) -> Scores:
        model, rows = self.model, np.flatnonzero(batch.scored)
        if model.kept and len(rows) and isinstance(records := batch.samples, Records) and batch.views:
            records = model.source.keepable(with_media_encoded(records, batch.views, model.encoding)) or records
            self.parts.append(replace(records[rows], positions=self.scored + np.arange(len(rows)), labels=None))
            if sum(map(len, self.parts)) > 2 * most_kept(model.encoding.width):
                self.parts = [self._thinned(concatenate(self.parts))]
        self.scored += len(rows)
        return batch

    def kept(self, positions: Array) -> KeptRows | None:
        """Return those of the sample's rows that are at these positions."""
        if not self.parts:
            return None
        records = concatenate(self.parts)
        records = records[np.isin(np.asarray(records.positions), positions)]
        return KeptRows.of(self._thinned(records)) if len(records) else None

    def _thinned(self, records: Records) -> Records:
        return records[rows_to_keep(records, self.model.encoding)]


def _flag_share(model: Model, rate: float) -> None:
    """A rate takes the place of an alarm budget."""
    model.estimator.false_alarm_rate = rate
    model.alarm = model.alarm.at_rate(rate)
    if getattr(model.options, "false_events", None):  # Or else an update would bring the budget back.
        model.options = replace(model.options, false_events=None)


def _check_detects(model: Model) -> None:
    if model.classifies:
        raise InputError("This model is a classifier, and only a detector has a threshold for alarms.")

"""Scan one unlabelled file for its odd rows."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from manyview.core.calibration import Calibrator, check_rate
from manyview.core.progress import log, quietly
from manyview.core.records import Records
from manyview.core.rows import Rows
from manyview.core.seeds import generator
from manyview.core.splitter import several_groups
from manyview.core.types import Array
from manyview.detect.cells.dirty import WrongCells, wrong_cells
from manyview.detect.detector import PlainDetector
from manyview.detect.explanation import Finding
from manyview.detect.faults.sifting import sift
from manyview.detect.logs.check import LogCheck
from manyview.errors import InputError, listing
from manyview.extract.registry import table_encoding
from manyview.model.fitting import new_model
from manyview.model.model import Model
from manyview.model.results import Results
from manyview.model.scores import spread_findings, with_gaps

_FEWEST_ROWS = 20
# The strangest rows get a reason even if they are not flagged.
_EXPLAINED_SHARE = 0.05


def scan(data: Any, *, false_alarm_rate: float | None = None, seed: int | None = 0, **options: Any) -> Results:
    """Rank the rows of data that has no clean part, and flag those that stand apart. Returns the results.

    Args:
        data: A table, a log or a folder of images, in any form that `fit` takes.
        false_alarm_rate: Flag this share of the other rows too. By default only the evidence decides.
        seed: The same seed and data give the same results.
        options: How to read the data, as for `fit`.
    """
    if false_alarm_rate is not None:
        check_rate(false_alarm_rate)
    model = new_model(data, PlainDetector(random_state=seed), options)
    if model.source.name == "video":
        raise InputError("Video cannot be scanned: fit on a calm recording, and score the others.")
    if options.get("false_events"):
        raise InputError("`false_events` takes normal data to set its threshold, so it is for fit.")
    records = model.source.read_training(data)
    for note in records.notes:
        log.info(note)
    active = np.ones(len(records), bool) if records.active is None else records.active
    if active.sum() < _FEWEST_ROWS:
        raise InputError(f"A scan takes at least {_FEWEST_ROWS} rows, but there are {active.sum()}.")
    judge = _Judge(model, records if active.all() else records[active])
    views, gross = judge.views[judge.usable], judge.gross(seed)
    scores, flagged = sift(views, judge, model.estimator.magnitudes, generator(seed), gross)
    explained = flagged | (scores >= np.quantile(scores, 1 - max(_EXPLAINED_SHARE, false_alarm_rate or 0)))
    # A detector words the reasons of the rows that it flags, so for that pass it flags all that are to have one.
    own = model.estimator.judge(Rows(judge.records, judge.views)[judge.usable], {}).scores
    model.alarm = model.alarm.at_rate(min(float(model.alarm.p_values(own[explained]).max()), 1 - 1e-9))
    batch = model.score_views(records, judge.views.spread(active), {})
    # A whole recording is judged against normal ones, which a scan lacks.
    for name in model.source.joint_verdicts(batch.columns, model.alarm):
        del batch.columns[name]
    # The rows that do not stand apart are the normal ones, by which p-values are set.
    normal = Calibrator(scores[~flagged])
    model.alarm = replace(model.alarm, calibrator=normal, rate=max(false_alarm_rate or 0, 1 / (len(normal.scores) + 1)))
    cells = wrong_cells(Rows(judge.records, judge.views)[judge.usable], generator(seed), model.encoding.remembers)
    _tell_unchecked(cells)
    surprises, named = cells.surprises(), cells.findings()
    verdicts = model.alarm.verdicts(np.where(surprises > 0, np.maximum(scores, model.threshold + surprises), scores))
    assert batch.findings is not None
    findings = [
        _cells_first(named.get(row, []), batch.findings[place] if explained[row] else ())
        for row, place in enumerate(np.flatnonzero(batch.scored).tolist())
    ]
    reasons = np.array([" | ".join(map(str, own)) for own in findings], object)
    batch.columns |= with_gaps(verdicts | {"reason": reasons}, batch.scored)
    # A row that is only among the strangest has a reason, but no cell of it is called wrong.
    stands_apart = model.alarm.flags(scores)
    listed = [own if stands_apart[row] else named.get(row, ()) for row, own in enumerate(findings)]
    batch.findings = spread_findings(listed, batch.scored)
    return Results(model, data, [batch])


def _cells_first(cells: list[Finding], others: Sequence[Finding]) -> list[Finding]:
    return cells + [one for one in others if all(one.name != cell.name for cell in cells)]


def _tell_unchecked(cells: WrongCells) -> None:
    for why in dict.fromkeys(cells.unchecked.values()):
        log.info(f"Could not check {listing(name for name, own in cells.unchecked.items() if own == why)}: {why}.")


class _Judge:
    """Fits the model on some rows, and scores them all."""

    def __init__(self, model: Model, records: Records):
        self.model, self.records = model, replace(records, positions=np.arange(len(records)), labels=None)
        training = model.source.prepare(self.records, model.estimator)
        model.encoding, model.estimator = training.encoding, training.estimator
        self.views, self.groups, self.alarm, self.checks = (
            training.views,
            training.groups,
            training.alarm,
            training.checks,
        )
        for check in self.checks or ():
            if isinstance(check, LogCheck):  # However long a fault lasts, all its rows are to be found.
                check.settings.settle_rows = np.inf
        for note in model.encoding.notes():
            log.info(note)
        self.usable = np.asarray(self.views.present.any(1))

    def gross(self, seed: int | None) -> Array | None:
        """Return the rows that stand apart if a log is read as a table. A log's model would learn a long fault."""
        if not self.model.encoding.remembers:
            return None
        source: Any = self.model.source
        with quietly():
            views = table_encoding(source.layout_, replace(source.options, window=None), codes=True).fit_encode(
                self.records
            )
            filled, gross = np.asarray(views.present.any(1)), np.zeros(len(views), bool)
            gross[filled] = PlainDetector(random_state=seed).fit_predict(views[filled]) == -1
        return gross[self.usable]

    def __call__(self, kept: Array) -> Array:
        rows, places = Rows(self.records, self.views), np.flatnonzero(self.usable)[kept]
        groups = None if self.groups is None else several_groups(self.groups[places])
        with quietly():
            fitted = rows[places] if self.checks else self.views[places]
            self.model.estimator.fit_vetted(fitted, groups=groups, checks=self.checks, alarm=self.alarm)
        return np.asarray(self.model.estimator.judge(rows[self.usable], {}).scores)

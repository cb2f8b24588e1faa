"""Scan one unlabelled file for its wrong cells and odd rows."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from manyview.core.calibration import Calibrator, check_rate
from manyview.core.progress import log, quietly
from manyview.core.records import Records, concatenate
from manyview.core.rows import Rows
from manyview.core.seeds import generator
from manyview.core.splitter import several_groups
from manyview.core.text import counted
from manyview.core.types import Array
from manyview.detect.cells.dirty import WrongCells, wrong_cells
from manyview.detect.detector import PlainDetector
from manyview.detect.dirty.odd_rows import OddRows, odd_rows, without_cell_checks
from manyview.detect.explanation import MOST_FINDINGS, Finding
from manyview.detect.logs.check import LogCheck
from manyview.errors import InputError, listing
from manyview.extract.registry import table_encoding
from manyview.model.anomalies import fault_arguments, read_anomalies
from manyview.model.fitting import new_model
from manyview.model.kept_rows import also_among
from manyview.model.model import Model
from manyview.model.results import Results
from manyview.model.scores import Scores, spread_findings, with_gaps
from manyview.model.updating import read_accepted

_FEWEST_ROWS = 20
# The strangest rows get a reason even if they are not flagged.
_EXPLAINED_SHARE = 0.05


class ScanResults(Results):
    """`kind` is a mask of the rows that stand apart, but are not flagged since they may be a kind of their own."""

    kind: Array


def scan(
    data: Any,
    *,
    anomalies: Any = None,
    accept: Any = None,
    false_alarm_rate: float | None = None,
    seed: int | None = 0,
    **options: Any,
) -> ScanResults:
    """Rank the rows of data that has no clean part, and flag the wrong ones. Returns the results.

    Args:
        data: A table, a log or a folder of images, in any form that `fit` takes.
        anomalies: Known faults, as for `fit`. Rows like them are flagged.
        accept: Rows of a table that are known to be normal, in this file or not. Rows like them are not flagged.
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
    scanner = _Scanner(model, records if active.all() else records[active], seed)
    odd, cells = scanner.run(anomalies, accept)
    columns, findings = _verdicts(model, scanner.rows, odd, cells, false_alarm_rate)
    scored = np.zeros(len(records), bool)
    scored[active] = scanner.usable
    columns = {"id": records.ids, **records.carried, **with_gaps(columns, scored)}
    views = scanner.views if active.all() else scanner.views.spread(active)
    batch = Scores(columns, records, views, spread_findings(findings, scored), odd.judgement)
    results = ScanResults(model, data, [batch])
    results.kind = with_gaps({"kind": odd.kind.astype(np.int8)}, scored)["kind"] == 1
    _tell(cells, results.kind, records.ids)
    return results


class _Scanner:
    """Encodes the records once, and fits the model's detector on any of those that are `usable`, which are `rows`."""

    def __init__(self, model: Model, records: Records, seed: int | None):
        self.model, self.seed = model, seed
        self.records = replace(records, positions=np.arange(len(records)), labels=None)
        self.training = training = model.source.prepare(self.records, model.estimator)
        model.encoding, model.estimator = training.encoding, training.estimator
        for note in model.encoding.notes():
            log.info(note)
        # A source may prepare only some of its rows.
        is_whole = len(training.views) == len(records)
        self.views = training.views if is_whole else model.encoding.encode(self.records, {})
        self.usable = np.asarray(self.views.present.any(1))
        self.rows = Rows(self.records, self.views) if self.usable.all() else Rows(self.records, self.views)[self.usable]
        self.groups = training.groups[self.usable] if is_whole and training.groups is not None else None
        self.checks = training.checks and [check for check in training.checks if not check.certain]
        for check in self.checks or ():
            if isinstance(check, LogCheck):  # However long a fault lasts, all its rows are to be found.
                check.settings.settle_rows = np.inf

    def run(self, anomalies: Any, accept: Any) -> tuple[OddRows, WrongCells]:
        model, count, is_log = self.model, len(self.rows), self.model.encoding.remembers
        known, listed = {}, np.zeros(count, bool)
        if anomalies is not None:
            known = fault_arguments(read_anomalies(model, anomalies), model.encoding)
            listed = also_among(self.rows.records, known["anomalies"].records)
        rows = without_cell_checks(self.rows if accept is None else self._with_accepted(accept))
        groups = None if self.groups is None else np.resize(self.groups, len(rows))

        def fit(places: Array) -> None:
            own = None if groups is None else several_groups(groups[places])
            with quietly():
                model.estimator.fit_vetted(rows[places], own, checks=self.checks, alarm=self.training.alarm, **known)

        odd = odd_rows(rows, model.estimator, fit, generator(self.seed), self._gross_as_a_table() if is_log else None)
        odd = OddRows(odd.scores[:count], odd.flagged[:count] | listed, odd.kind[:count], odd.judgement[:count])
        return odd, wrong_cells(self.rows, generator(self.seed), is_log)

    def _with_accepted(self, accept: Any) -> Rows:
        """Mark the rows that are accepted, and return all rows followed by the accepted ones from elsewhere."""
        model, own = self.model, self.rows.records
        if model.source.name != "tables" or model.encoding.remembers:
            raise InputError("A scan takes `accept` only for a plain table: fit a model, and `update` it.")
        records = read_accepted(model, accept)
        given = Rows(records, model.encoding.encode(records, {}))
        own.accepted = np.isin(self.rows.fingerprints, given.fingerprints)
        others = given[~np.isin(given.fingerprints, self.rows.fingerprints) & given.views.present.any(1)]
        if not len(others):
            return self.rows
        parts = [replace(part, files=None, positions=None, written=None, carried={}) for part in (own, others.records)]
        both = concatenate([parts[0], replace(parts[1], accepted=np.ones(len(others), bool))])
        return Rows(both, model.encoding.encode(both, {}))

    def _gross_as_a_table(self) -> Array:
        """Return the rows that stand apart if a log is read as a table. A log's model would learn a long fault."""
        source: Any = self.model.source
        with quietly():
            encoding = table_encoding(source.layout_, replace(source.options, window=None), codes=True)
            views = encoding.fit_encode(self.records)
            filled, gross = np.asarray(views.present.any(1)), np.zeros(len(views), bool)
            gross[filled] = PlainDetector(random_state=self.seed).fit_predict(views[filled]) == -1
        return gross[self.usable]


def _verdicts(
    model: Model, rows: Rows, odd: OddRows, cells: WrongCells, rate: float | None
) -> tuple[dict[str, Array], list[Sequence[Finding]]]:
    """Return the columns of results and each row's findings, and give the model the alarm that flags those rows."""
    surprises, named = cells.surprises(), cells.findings()
    wrong = odd.flagged | (surprises > 0)
    # The other rows are the normal ones, by which p-values are set. Every wrong row outranks them all.
    normal = Calibrator(odd.scores[~wrong] if not wrong.all() else odd.scores)
    scores = np.where(wrong, normal.scores[-1] + 0.1 + surprises + np.log1p(np.logaddexp(0, odd.scores)), odd.scores)
    model.alarm = replace(model.alarm.at_rate(max(rate or 0, 1 / (len(normal.scores) + 1))), calibrator=normal)
    verdicts = model.alarm.verdicts(scores)
    is_odd = odd.flagged | ((verdicts["is_anomaly"] == 1) & ~wrong)
    explained = is_odd | (odd.scores >= np.quantile(odd.scores, 1 - _EXPLAINED_SHARE))
    found = model.estimator.explained(rows, odd.judgement, explained)
    reasons, findings = np.full(len(rows), "", object), list[Sequence[Finding]]([()] * len(rows))
    for row in np.flatnonzero(explained | wrong).tolist():
        own = named.get(row, [])
        others = [one for one in found.findings[row] if all(one.name != cell.name for cell in own)]
        reasons[row] = " | ".join(map(str, own + others[:MOST_FINDINGS]))
        # A row that is only among the strangest has a reason, but no cell of it is called wrong.
        findings[row] = own + others if is_odd[row] else own
    columns = verdicts | {"top_view": found.top_view}
    columns |= {f"score_{view}": own for view, own in zip(found.view_names, found.view_scores.T, strict=True)}
    columns |= {"disagreement": found.disagreement, "reason": reasons}
    columns |= {} if found.resembles is None else {"resembles": np.where(is_odd, found.resembles, "")}
    return columns | ({} if odd.judgement.standing is None else {"standing": odd.judgement.standing}), findings


def _tell(cells: WrongCells, kind: Array, ids: Array) -> None:
    for why in dict.fromkeys(cells.unchecked.values()):
        log.info(f"Could not check {listing(name for name, own in cells.unchecked.items() if own == why)}: {why}.")
    if kind.any():
        log.warning(
            f"{counted(kind.sum(), 'row')} ({kind.mean():.0%}) stand far apart from the rest, such as "
            f"{listing(ids[kind][:3])}. They are alike, so they may be a kind of their own, and are not flagged. "
            "If they are faults, give a few as `anomalies`."
        )

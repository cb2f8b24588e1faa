"""What training showed of whole batches, and the comparison of a new batch with that."""

from collections.abc import Collection, Iterator, Mapping
from copy import copy
from dataclasses import dataclass, field, replace
from functools import cache, cached_property

import numpy as np

from manyview.core.stored import stored
from manyview.core.threads import in_threads
from manyview.core.types import Array
from manyview.detect.batches.blanks import Blanks
from manyview.detect.batches.categories import Categories
from manyview.detect.batches.causes import OF_VALUES, by_cause
from manyview.detect.batches.change import Change, Histogram, Profile, quoted, share_text
from manyview.detect.batches.measures import BLAMED, ROW_HASH, Measures
from manyview.detect.batches.numbers import Numbers
from manyview.detect.batches.relations import MOST_ROWS, Relation, find_relations
from manyview.detect.batches.repeats import Repeats, Replay
from manyview.detect.batches.shifts import Shift
from manyview.detect.batches.summary import Summary
from manyview.detect.batches.timing import Dates, Files, Pace
from manyview.detect.batches.values import Stuck
from manyview.detect.batches.variation import tail

# The chance of a false event in a healthy batch, which the profiles share.
FALSE_EVENTS = 0.01
_FEW_VALUES = 12
_MOST_ACCEPTED = 20
# The false-alarm rate holds only roughly on later data, so flags are too many beyond a multiple of it.
_TIMES_THE_RATE, _LEAST_FLAGGED = 3, 0.02


@stored(
    "batches.baseline",
    measures=Measures,
    profiles=[Profile],
    relations=[Relation],
    related={str: [str]},
    accepted=[object],
    vouches_for=[str],
)
@dataclass
class Baseline:
    """`related` lists the columns that each depends on.

    `accepted` are the baselines of batches that the user has called normal although they had events. Each
    `vouches_for` the subjects of those events: a later batch may be like it in these, as well as like training.
    """

    measures: Measures
    profiles: list[Profile]
    relations: list[Relation]
    related: dict[str, list[str]]
    accepted: list["Baseline"] = field(default_factory=list)
    vouches_for: list[str] = field(default_factory=list)

    @classmethod
    def fit(cls, training: Summary, time: str | None = None, is_whole: bool = True) -> "Baseline":
        """`training` keeps all its rows, and `time` names their times. A sample, not `is_whole`, has no volume."""
        measures = training.measures
        time, profiles = time if time and np.isfinite(training[time]).any() else None, list[Profile]()
        profiles += [Blanks.fit(name, training) for name in measures.kinds]
        profiles += filter(None, in_threads(lambda name: _profile_of_values(name, training, time), measures.kinds))
        places = measures.view_places().items()
        profiles += [Shift.fit(name, training) for name, own in places if np.isfinite(training.sample[:, own]).any()]
        profiles.append(Repeats.fit(training))
        profiles.append(Replay.fit(training, has_batches=bool(time) or training.files > 1))
        if is_whole:
            profiles += filter(None, [Files.fit(training, time), Pace.fit(time, training) if time else None])
        return cls(
            measures,
            profiles,
            *find_relations(_Groups(profiles, training.thinned(MOST_ROWS)), _Groups(profiles, training)),
        )

    def judge(self, batch: Summary, flag_rate: float, false_events: float = FALSE_EVENTS) -> list[Change]:
        """Return one change for each thing wrong with the batch. Normal rows are flagged at `flag_rate`."""
        if not len(batch):
            return []
        level = self._level(false_events)
        changes = self._changes(batch, level)
        for other in self.accepted:
            if any(_subject(change) in other.vouches_for for change in changes):
                settled = set(other.vouches_for) - set(map(_subject, other._changes(batch, FALSE_EVENTS)))
                changes = [change for change in changes if _subject(change) not in settled]
        return by_cause(changes + _too_many_flags(batch, flag_rate, level), self.related, batch)

    def accepting(self, batch: Summary, only: Collection[str] | None = None) -> "Baseline":
        """Return a baseline to which batches like this one, which keeps all its rows, are normal too."""
        # Rows that are picked out of a batch say nothing of its size.
        changes = [own for own in self._changes(batch, self._level()) if own.kind not in ("volume", "replay")]
        changes = [own for own in changes if only is None or own.column in only]
        if not changes:
            return self
        columns, own = {change.column for change in changes}, Baseline.fit(batch, is_whole=False)
        profiles = [one for one in own.profiles if isinstance(one, Repeats) or getattr(one, "column", None) in columns]
        own = Baseline(self.measures, profiles, [], {}, vouches_for=sorted(set(map(_subject, changes))))
        return replace(self, accepted=[*self.accepted, own][-_MOST_ACCEPTED:])

    @cached_property
    def _times(self) -> list[Dates]:
        return [one for one in self.profiles if isinstance(one, Dates) and one.is_time]

    @cached_property
    def _has_order(self) -> bool:
        """Without one, what little the stretches seem to differ is noise, and would only hide changes."""
        judged = [one.usual for one in self.profiles if isinstance(one, Blanks | Categories | Numbers)]
        judged += [own for one in self.profiles if isinstance(one, Shift) for own in one.usual]
        has_batches = any(isinstance(one, Replay) and one.has_batches for one in self.profiles)
        return has_batches or not all(own.is_steady for own in judged)

    def _level(self, false_events: float = FALSE_EVENTS) -> float:
        return false_events / (2 * len(self.profiles) + len(self.relations))

    def _changes(self, batch: Summary, level: float) -> list[Change]:
        batch = copy(batch)
        batch.is_stretch = self._has_order and not any(own.is_spanned_by(batch) for own in self._times)
        repeats = [own for one in self.profiles if isinstance(one, Repeats) for own in one.changes(batch, level)]
        others = [one for one in self.profiles if not isinstance(one, Repeats)]
        distinct = _without_duplicates(batch) if any(change.kind == "duplicates" for change in repeats) else batch
        changes = [own for one in others for own in one.changes(distinct, level)]
        if distinct is not batch and any(_makes_rows_alike(change, batch) for change in changes):
            changes = [own for one in others for own in one.changes(batch, level)]
        else:
            batch, changes = distinct, repeats + changes
        groups = _Groups(self.profiles, batch)
        changes += [change for relation in self.relations for change in relation.changes(groups, batch, level)]
        changes += [Change(name, "keys", f"{quoted(name)} has ids of a new form") for name in sorted(batch.new_schemes)]
        new = [name for name in batch.new_columns if f"column {name}" not in self.vouches_for]
        return changes + [Change(name, "column", f"The column {quoted(name)} is new") for name in new]


def _profile_of_values(name: str, training: Summary, time: str | None) -> Profile | None:
    kind, filled = training.measures.kinds[name], training[name][np.isfinite(training[name])]
    if kind == "category" or (kind == "number" and _has_few_values(filled)):
        return Categories.fit(name, training)
    if kind == "number":
        return Numbers.fit(name, training)
    if kind == "date" and len(filled):
        return Dates.fit(name, training, name == time)
    if kind == "text" or (kind == "code" and time):  # Without times, a code may be one that each batch has.
        return Stuck.fit(name, training)
    return None


def _subject(change: Change) -> str:
    """Which kind a change of a column's values gets depends on what it is compared with, so those count as one."""
    return f"{'values' if change.kind in OF_VALUES else change.kind} {change.column}"


def _has_few_values(values: Array) -> bool:
    """In a small table, measurements too are few, but they do not repeat."""
    return all(len(np.unique(own)) <= min(_FEW_VALUES, len(values) / 4) for own in (values[:1000], values))


class _Groups(Mapping[str, Array]):
    """Each column's coarse groups of values, made when they are first asked for."""

    def __init__(self, profiles: list[Profile], summary: Summary):
        self._profiles = {one.column: one for one in profiles if isinstance(one, Numbers | Categories | Shift)}
        self._of = cache(lambda name: self._profiles[name].groups(summary))

    def __getitem__(self, name: str) -> Array:
        return self._of(name)

    def __iter__(self) -> Iterator[str]:
        return iter(self._profiles)

    def __len__(self) -> int:
        return len(self._profiles)


def _without_duplicates(batch: Summary) -> Summary:
    """Copies would move every share, and make chance look like certainty."""
    once = copy(batch)
    once.sample = batch.sample[np.sort(np.unique(batch.sample[:, ROW_HASH], return_index=True)[1])]
    once.rows = replace(batch.rows, total=batch.rows.count)
    return once


def _makes_rows_alike(change: Change, batch: Summary) -> bool:
    """Return whether the rows that repeat are those in which a column has become blank or a default."""
    if change.kind not in ("blank", "type", "default"):
        return False
    cells = np.nan_to_num(batch[change.column], nan=np.inf, posinf=np.inf)
    values, counts = np.unique(cells, return_counts=True)
    struck = cells == (values[counts.argmax()] if change.kind == "default" else np.inf)
    hashes = batch.sample[:, ROW_HASH]
    repeats, among_others = (len(own) - len(np.unique(own)) for own in (hashes, hashes[~struck]))
    return bool(among_others <= repeats * np.mean(~struck) / 2 and not struck.all())


def _too_many_flags(batch: Summary, rate: float, level: float) -> list[Change]:
    blamed = batch.sample[:, BLAMED]
    views, counts = np.unique(blamed[np.isfinite(blamed)], return_counts=True)
    share, allowed = counts.sum() / len(blamed), min(max(_TIMES_THE_RATE * rate, _LEAST_FLAGGED), (1 + rate) / 2)
    if share <= allowed or tail(allowed, 1e6, share, len(blamed)) >= level:
        return []
    view = batch.texts.get(int(views[counts.argmax()]), "")
    reason = f"{share_text(share)} of rows are flagged, most often for {quoted(view)}; chance flags {share_text(rate)}"
    return [Change("", "flagged", reason, share, Histogram(["flagged", "other"], [rate, 1 - rate], [share, 1 - share]))]

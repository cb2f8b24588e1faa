"""Join the changes that have one cause, so that a person is told once."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from manyview.detect.batches.change import Change, quoted
from manyview.detect.batches.summary import Summary

# Faults that move other columns with them come first, and mere movements last.
_OF_THE_BATCH = ("duplicates", "keys", "replay", "freshness", "column")
_OF_CELLS = ("type", "blank")
_FAULTS = ("lost", "new", "unit", "default")
_MOVEMENTS = ("filled", "mix", "level", "spread", "shift", "relation")
KINDS = (*_OF_THE_BATCH, *_OF_CELLS, *_FAULTS, "volume", *_MOVEMENTS, "flagged")
OF_VALUES = (*_FAULTS, "mix", "level", "spread")
# More unrelated columns than this hardly change in the same way for separate reasons.
_MOST_OF_A_KIND = 4
_MOST_NAMED = 8


def by_cause(changes: list[Change], related: Mapping[str, list[str]], batch: Summary) -> list[Change]:
    """Return a change for each cause, whose reason also names the other columns that changed with it."""
    kinds, leads = Counter(change.kind for change in changes), list[Change]()
    for change in sorted(_with_culprit_first(changes), key=lambda own: (KINDS.index(own.kind), -own.size)):
        many = kinds[change.kind] > _MOST_OF_A_KIND
        same = (
            lead for lead in leads if (many and lead.kind == change.kind) or _explains(lead, change, related, batch)
        )
        if lead := next(same, None):
            lead.others += [change.column] * bool(change.column and change.kind not in ("relation", "flagged"))
        else:
            leads.append(replace(change, others=[]))
    return list(map(_with_others, leads))


def _explains(lead: Change, change: Change, related: Mapping[str, list[str]], batch: Summary) -> bool:
    columns = {lead.column, *lead.others}
    if change.kind == "flagged":
        return lead.kind not in ("keys", "replay", "volume", "column")
    if "volume" in (lead.kind, change.kind):
        return lead.kind in (change.kind, "lost")
    if change.kind in _OF_THE_BATCH:
        return lead.kind == change.kind or (lead.kind, change.kind) == ("replay", "freshness")
    if lead.kind in _OF_THE_BATCH:  # Rows of another time differ in all sorts of ways.
        return lead.kind in ("replay", "freshness") and change.kind in _MOVEMENTS
    if lead.kind == change.kind == "shift":  # They are mostly views of one picture or sound.
        return True
    if change.kind == "relation":
        return not columns.isdisjoint([change.column, *change.others])
    if change.kind in _OF_CELLS:
        return lead.kind == change.kind and _in_the_same_rows(lead.column, change.column, batch)
    if lead.kind in _OF_CELLS:
        return change.column in columns and change.kind in (*_MOVEMENTS, "lost")
    is_related = change.column in columns or not columns.isdisjoint(related.get(change.column, ()))
    return is_related and (lead.kind in (change.kind, "lost") or change.kind in _MOVEMENTS)


def _with_culprit_first(changes: list[Change]) -> list[Change]:
    """Of two columns that no longer go together, blame the one that has more broken relations."""
    broken = Counter(name for own in changes if own.kind == "relation" for name in (own.column, *own.others))

    def turned(change: Change) -> Change:
        culprit, other = sorted([change.column, *change.others], key=lambda name: -broken[name])
        return replace(change, column=culprit, others=[other], size=change.size + broken[culprit])

    return [turned(change) if change.kind == "relation" else change for change in changes]


def _in_the_same_rows(first: str, second: str, batch: Summary) -> bool:
    one, other = ~np.isfinite(batch[first]), ~np.isfinite(batch[second])
    return bool((one & other).sum() >= 0.8 * (one | other).sum())


def _with_others(change: Change) -> Change:
    if not (others := [name for name in dict.fromkeys(change.others) if name != change.column]):
        return replace(change, others=[])
    more = f" and {len(others) - _MOST_NAMED:,} more" * (len(others) > _MOST_NAMED)
    reason = f"{change.reason}. Changed with it: {', '.join(map(quoted, others[:_MOST_NAMED]))}{more}"
    return replace(change, reason=reason, others=others)

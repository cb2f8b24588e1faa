"""Find the odd rows of data that has no clean part."""

from collections.abc import Callable

import numpy as np

from manyview.core import blocks as ops
from manyview.core.columns import quantiles
from manyview.core.types import Array
from manyview.core.views import Views
from manyview.detect.faults.fences import beyond_fences
from manyview.detect.faults.screen import screen

# The shares that are left out of the first fit for being remote, and then of the second for scoring high.
_REMOTE, _SUSPECT = 0.25, 0.1
_MOST_FLAGGED = 0.15
_TAIL_SHARE, _FEWEST_IN_TAIL = 0.1, 50
# Rows stand apart if the others' tail would put at most this many rows out there.
_EXPECTED = 0.1
_LEAST_RATIO = 1.25
_DOUBT = 10
# In a smaller file, the rows that a fit leaves out look too new for a gap in the scores to be trusted.
_FEWEST_FOR_SCORES = 250
_FENCES = 2
_WITNESSES = 5
_ROWS = 2000


def sift(
    views: Views,
    judge: Callable[[Array], Array],
    evidence: Callable[[Array], Array],
    rng: np.random.Generator,
    gross: Array | None = None,
) -> tuple[Array, Array]:
    """Return every row's score from a fit that no suspect row shaped, and a mask of the highest, to flag.

    `judge(kept)` fits on the rows of a mask, and returns all the rows' scores, each as if that row were unseen.
    `evidence` is the detector's method of that name. In a log, remote rows are not suspect, so its caller gives
    the mask of `gross` rows, and no others are left out at first.
    """
    remote, has_media = np.zeros(len(views)), _checks_category_against_media(views)
    if gross is None:
        found = screen(_by_ratio(views) if has_media else views, rng)
        remote, apart = found.remote, {name: _stand_apart(sizes) for name, sizes in vars(found).items()}
        if has_media:
            # All texts are about equally far apart, so a gap among their distances counts only if it is far out.
            apart["remote"] &= remote > 2 * np.median(remote)
        gross = np.any([*apart.values(), _far_out(views)], axis=0)
    categories, seldom_set = _usual_values(views)
    if has_media:
        # There the faults are no remote rows, and leaving those out would only make honest ones look odd.
        scores = judge(~gross)
    else:
        usual = categories + seldom_set
        kept = _with_some_of(usual, ~gross & (remote <= np.quantile(remote, 1 - _REMOTE)), remote, gross)
        scores = judge(kept)
        scores = judge(_with_some_of(usual, kept & (scores <= np.quantile(scores[kept], 1 - _SUSPECT)), scores, gross))
    # Two seldom set columns meet now and then by chance, which leaves a gap in the scores and is no fault.
    plain, flagged = np.ones(len(views), bool), gross.copy()
    for rows in seldom_set:
        plain[rows] = False
    if plain.sum() >= _FEWEST_FOR_SCORES:
        flagged[plain] |= _stand_apart(evidence(scores[plain]))
    if flagged.any():
        # An honest row that was left out for being remote may outrank a fault that stands apart.
        scores = scores + flagged * max(scores[~flagged].max() - scores[flagged].min() + 1e-3, 0)
    return scores, flagged


def _far_out(views: Views) -> Array:
    """Return a mask of the rows with an absurd number. Faults that come in every size leave no gap to find."""
    found = np.zeros(len(views), bool)
    for name, block in views.blocks.items():
        others = [
            j for field in views.fields.get(name, []) if field.kind != "number" for j in range(field.start, field.stop)
        ]
        if isinstance(block, np.ndarray) and block.ndim == 2 and len(others) < block.shape[1]:
            rows, far = beyond_fences(np.delete(block, others, axis=1))
            found[rows] |= np.abs(far).max(1, initial=0) > _FENCES
    return found if found.mean() <= _MOST_FLAGGED else np.zeros(len(views), bool)


def _usual_values(views: Views) -> tuple[list[Array], list[Array]]:
    """Return the rows of each category, and of each seldom set column of numbers, that is too common to be a slip."""
    categories, seldom_set = [], []
    for name, block in views.blocks.items():
        if isinstance(block, np.ndarray) and block.ndim == 2:
            coded = {field.start for field in views.fields.get(name, []) if field.kind == "category"}
            for j, (column, median) in enumerate(zip(block.T, quantiles(block, [0.5], _ROWS)[0], strict=True)):
                if j in coded:
                    categories += [np.flatnonzero(column == value) for value in np.unique(column)]
                elif (is_set := np.abs(column - median) > 0).mean() < _REMOTE:
                    seldom_set.append(np.flatnonzero(is_set))
    common = ([rows for rows in groups if len(rows) >= 2 * _WITNESSES] for groups in (categories, seldom_set))
    return next(common), next(common)


def _with_some_of(groups: list[Array], kept: Array, strangeness: Array, gross: Array) -> Array:
    """Return `kept` with each group's least strange rows. A value that the fit never saw would pass for a fault."""
    kept = kept.copy()
    for rows in groups:
        if np.count_nonzero(kept[rows]) < _WITNESSES:
            honest = rows[~gross[rows]]
            kept[honest[np.argsort(strangeness[honest], kind="stable")[:_WITNESSES]]] = True
    return kept


def _checks_category_against_media(views: Views) -> bool:
    kinds = {field.kind for fields in views.fields.values() for field in fields}
    return "category" in kinds and not kinds.isdisjoint({"text", "image", "sound"})


def _by_ratio(views: Views) -> Views:
    """Return the views with the logarithm of each number that is always positive, so that a dear item is no fault."""
    blocks = dict(views.blocks)
    for name, fields in views.fields.items():
        if numbers := [field.start for field in fields if field.kind == "number"]:
            block = blocks[name] = ops.dense(blocks[name]).astype(float)
            positive = [j for j in numbers if not (block[:, j] <= 0).any()]
            block[:, positive] = np.log(block[:, positive])
    return Views.trusted(blocks, views.columns, fields=views.fields)


def _stand_apart(sizes: Array) -> Array:
    """Return a mask of the most rows that lie beyond a gap which the tail of the others cannot explain.

    That tail may fall as slowly as a power of the size. Only where it is seen to be light is it taken as exponential.
    """
    ordered, n = np.sort(sizes)[::-1] + 1e-300, len(sizes)
    window = max(int(_TAIL_SHARE * n), min(_FEWEST_IN_TAIL, n // 2), 1)
    counts = np.arange(1, min(int(_MOST_FLAGGED * n), n - window - 1) + 1)
    rare, high, usual = (ordered[counts + (share * (n - counts)).astype(int)] for share in (0.01, 0.05, 0.25))
    is_light = (rare - high < 0.9 * (high - usual)) & (ordered[counts - 1] > _LEAST_RATIO * ordered[counts])
    passes = _is_gap(np.log(ordered), counts, window) | (is_light & _is_gap(ordered, counts, window))
    # A tail made of a few values that repeat says nothing of what lies beyond it.
    distinct = np.cumsum(np.r_[0, ordered[1:] < ordered[:-1] * (1 - 1e-6)])
    passes &= distinct[counts + window] - distinct[counts] > window / 2
    return sizes > ordered[counts[passes][-1]] if passes.any() else np.zeros(n, bool)


def _is_gap(ordered: Array, counts: Array, window: int) -> Array:
    """For each count, whether so many of the falling values lie beyond an exponential tail of the next `window`."""
    sums, floor = np.r_[np.cumsum(ordered[::-1])[::-1], 0], ordered[counts + window]
    scale = np.maximum((sums[counts] - sums[counts + window]) / window - floor, 1e-12)
    scale *= 1 + _DOUBT / window  # Few rows may understate it.
    last = ordered[counts - 1]
    # Under such a tail, the k-th gap from the top is exponential with a k-th of its scale.
    is_wide = counts * (last - ordered[counts]) / scale > 3 + np.log(counts)
    return is_wide & (window * np.exp((floor - last) / scale) <= _EXPECTED)

"""Which checks a data set gets, each one's share of the false alarms, and how many rows each may keep."""

from numbers import Integral

import numpy as np
from scipy import sparse

from manyview.core.splitter import spread_over
from manyview.core.views import Views
from manyview.detect.check import Check
from manyview.detect.tables.categories import CategoryCheck
from manyview.detect.tables.columns import NumberColumns
from manyview.detect.tables.features import Features, score_views
from manyview.detect.tables.habits import HabitCheck
from manyview.detect.tables.neighbours import NeighbourCheck
from manyview.detect.tables.scores import ScoreCheck, WordingCheck
from manyview.detect.tables.space import Space
from manyview.detect.tables.views.check import ViewCheck
from manyview.errors import InputError

MOST_VIEWS, MOST_LANDMARKS = 64, 8192

# The weight of each kind of evidence, beside 1 for a row that is new as a whole: "row" in a table, else "new views".
SHARES = {
    "number": 0.4,
    "habit": 0.1,
    "main axis": 0.4,
    "rare values": 0.1,
    "category": 0.12,
    "label": 3.0,
    "one view": 0.003,
    "mismatch": 2.7,
    "wording": 0.2,
    "ready-made score": 4.0,
    "weak score": 0.01,
}
# More numbers than this, in several views or beside media, are mostly extracted features.
_WIDEST_NARROW = 64
_FEW_NUMBERS, _FEWEST_ROWS_FOR_MANY_NUMBERS = 20, 100
_VIEWS_WITH_ALL_LANDMARKS = 8
_REFERENCES_PER_LANDMARK = 5
# As a basis for a regression on all the rows, this share of the landmarks does as well as all of them do alone.
_BASIS_SHARE = 1 / 6
_ROWS_FOR_HABITS, _CELLS_FOR_HABITS = 5000, 2**21


def table_checks(views: Views, n_landmarks: int = 1024, scaling: str = "auto") -> list[Check]:
    """Return the default checks for these training views, ready to be fitted on them.

    A table's rows are new or not by their neighbours. That takes views of plain numbers and categories: one, or a few
    narrow ones, or ones with many rows. Other rows are new or not by each view's Gaussian process.
    """
    if not isinstance(n_landmarks, Integral) or not 2 <= n_landmarks <= MOST_LANDMARKS:
        raise InputError(f"n_landmarks must be a whole number from 2 to {MOST_LANDMARKS}, not {n_landmarks!r}.")
    if len(views.names) > MOST_VIEWS:
        raise InputError(f"There are {len(views.names)} views, and the limit is {MOST_VIEWS}: join some of them.")
    features = Features(views, tabular=scaling == "auto")
    n_views, n_numbers = sum(view.has_whole for view in features.views), int(np.count_nonzero(~features.context))
    is_narrow = n_views < 2 or n_numbers <= _WIDEST_NARROW
    is_long = len(views) >= 2 * n_landmarks >= 4 * n_numbers
    is_table = all(view.is_table for view in features.views) and (is_narrow or is_long)

    checks = _checks_of_cells(views, features, n_landmarks, is_table, is_narrow)
    if n_views > 1 or not is_table:
        kept = _BASIS_SHARE if is_table and is_long else min(_VIEWS_WITH_ALL_LANDMARKS / max(n_views, 1), 1) ** 0.5
        # The fewer the rows, the less is known of how views go together.
        shares = {"mismatch": SHARES["mismatch"] * len(views) / (len(views) + 1000)} if n_views > 1 else {}
        shares |= {} if is_table else {"new views": 1.0, "one view": SHARES["one view"]}
        checks += [ViewCheck(features, max(int(kept * n_landmarks), 2), scaling, shares)] * (n_views > 0)
    for name in score_views(views):
        checks.append(
            ScoreCheck(name, SHARES["weak score" if views.fields[name][0].open_ended else "ready-made score"])
        )
    for name, fields in views.fields.items() if len(views.names) > 1 else ():
        if sparse.issparse(views[name]) and [field.kind for field in fields] == ["text"]:
            checks.append(WordingCheck(name, SHARES["wording"]))
    if not checks:
        raise InputError("Every feature is context, so there is nothing to judge.")
    return checks


def _checks_of_cells(
    views: Views, features: Features, n_landmarks: int, is_table: bool, is_narrow: bool
) -> list[Check]:
    most = max(_CELLS_FOR_HABITS // max(len(features.context), 1), _ROWS_FOR_HABITS)
    few = views if len(views) <= most else views[spread_over(len(views), most, np.random.default_rng(0))]
    columns = NumberColumns(features.numbers(few))
    n_numbers, n_varied = (int(np.sum(~features.context & mask)) for mask in (True, ~columns.is_constant))
    has_categories = any(not field.context for field in features.categories)
    # Among extracted features, one wrong number is a rare kind of fault.
    prior = 1 if is_table else min(_FEW_NUMBERS / 2 / max(n_numbers, 1), 1)
    checks: list[Check] = []
    # The tails of many columns cannot be learned from a few rows.
    can_learn = is_table or n_numbers <= _FEW_NUMBERS or len(views) >= _FEWEST_ROWS_FOR_MANY_NUMBERS
    has_varied_categories = any(len(field.values) > 1 and not field.context for field in features.categories)
    if (n_varied and can_learn) or (is_table and has_varied_categories):
        cells = (8 if is_narrow else 4) * _WIDEST_NARROW
        kept = np.clip(cells / max(n_numbers, 1), 1, _REFERENCES_PER_LANDMARK) if is_table else 0.5
        scalers = [True, False] if is_narrow and n_varied else [not is_table]
        shares = {"number": prior * SHARES["number"]} if n_varied else {}
        shares |= {"row": 1.0, "rare values": SHARES["rare values"]} if is_table else {}
        shares |= {"main axis": SHARES["main axis"]} if is_table and n_varied > 2 else {}
        checks.append(
            NeighbourCheck(
                features, columns, Space(features, columns, scalers), shares, max(int(kept * n_landmarks), 2)
            )
        )
    if n_numbers and can_learn:
        checks.append(HabitCheck(features, columns, prior * SHARES["habit"]))
    if has_categories:
        checks.append(CategoryCheck(features, SHARES["category"], SHARES["label"]))
    return checks

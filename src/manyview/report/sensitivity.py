"""Say in words what errors a model would catch, and which columns it is blind to."""

from math import isinf
from typing import Any

from manyview.core.text import number, percent
from manyview.errors import listing
from manyview.model.model import Model
from manyview.model.sensitivity import sensitivity

# A wrong category that is flagged less often than this, beyond the false alarms, goes unseen.
_HARDLY_EVER = 0.1


def describe_sensitivity(saved: Any) -> dict[str, str]:
    """Return a fact per column, and one that names the blind ones. There are none unless it is a table's detector."""
    if not isinstance(saved, Model) or not (found := sensitivity(saved)):
        return {}
    facts = {"Catches 9 times in 10": "an error that lasts, of" if found.lasting else "one wrong cell, off by"}
    for name, error in found.errors.items():
        if not isinf(error):
            facts[f"  {name}"] = f"{_rough(error)}, where its standard deviation is {_rough(found.spreads[name])}"
    if found.swaps:
        facts["Catches"] = "a known category in the wrong row, in"
        facts |= {f"  {name}": f"{percent(share)} of cases" for name, share in found.swaps.items() if share == share}
    blind = [name for name, error in found.errors.items() if isinf(error)]
    least = saved.alarm.rate + _HARDLY_EVER
    swapped = [name for name, share in found.swaps.items() if share < least]
    parts = [listing(blind, 100)] * bool(blind) + [f"{listing(swapped, 100)}, but for new values"] * bool(swapped)
    return facts | {"Blind to": "; ".join(parts) or "no column"}


def _rough(value: float) -> str:
    return number(float(f"{value:.2g}"))

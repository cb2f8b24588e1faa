"""The data that the page's script works on, kept within the page's size."""

import json
from collections.abc import Iterable
from typing import Any

from markupsafe import Markup

from manyview.core.text import shortened
from manyview.io.results.json_rows import with_nulls
from manyview.report.causes import Cause, cause_key
from manyview.report.events import score_text
from manyview.report.gathered import Gathered
from manyview.report.listing import ListedRow
from manyview.report.verdict import one_in

_MOST_ID, _MOST_REASON, _MOST_FINDINGS_TOLD = 160, 600, 20
_strict_json = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), allow_nan=False).encode


def as_script(data: Any) -> Markup:
    """Return JSON that cannot end its <script>, and in which other text stands as it is."""
    try:
        text = _strict_json(data)
    except ValueError:  # It holds NaN, which is rare and slow to look for.
        text = _strict_json(with_nulls(data))
    return Markup(text.replace("<", "\\u003c").encode(errors="backslashreplace").decode())


def size_of(data: Any) -> int:
    return len(as_script(data).encode())


class Room:
    """The bytes that are left for a part of the page."""

    def __init__(self, size: int):
        self.left = size

    def takes(self, data: Any) -> bool:
        """Return whether this fits too. After the first that does not, nothing does."""
        if self.left >= 0:
            self.left -= size_of(data)
        return self.left >= 0


def row_data(gathered: Gathered, causes: Iterable[Cause]) -> list[dict[str, Any]]:
    """Return each listed row but for its cells. What a row has nothing of is left out."""
    columns = {name: place for place, name in enumerate(gathered.listing.columns)}
    numbers = {cause_key(cause.example): number for number, cause in enumerate(causes)}
    rows = []
    for row in gathered.listing.rows:
        data = {
            "id": shortened(row.id, _MOST_ID),
            "time": shortened(row.time, 40),
            "label": shortened(row.label, 60),
            "key": row.key,
            "wrong": sorted({place for one in row.findings for place in _places(one.name, columns)}),
            "causes": sorted({numbers[key] for one in row.findings if (key := cause_key(one)) in numbers}),
        }
        data |= _prediction(row) if gathered.model.classifies else _verdict(gathered, row)
        rows.append({"at": row.position} | {name: value for name, value in data.items() if value not in ("", [])})
    return rows


def _places(name: str, columns: dict[str, int]) -> list[int]:
    """A finding may name what is derived from dates, as "pickup (hour)" or "pickup to dropoff (minutes)" do."""
    names = [name] if name in columns else name.rpartition(" (")[0].split(" to ")
    return [columns[own] for own in names if own in columns]


def _verdict(gathered: Gathered, row: ListedRow) -> dict[str, Any]:
    """A reason may stop at three findings. The others follow it, so that each cell's is told once."""
    reason, (x, _, groups) = str(row.verdict.get("reason", "")), gathered.timeline.whole
    more = [text for text in map(str, row.findings[:_MOST_FINDINGS_TOLD]) if text not in reason]
    resembles = row.verdict.get("resembles")
    return {
        "score": score_text(row.strength),
        "point": [round(float(x[row.position]), 3), float(f"{row.strength:.4g}"), int(groups[row.position])],
        "odds": _odds(row),
        "reason": shortened(" | ".join(filter(None, [reason, *more])), _MOST_REASON),
        "tags": ["not flagged"] * (row.verdict["is_anomaly"] != 1)
        + [f"like {shortened(resembles, 60)}"] * bool(resembles),
    }


def _prediction(row: ListedRow) -> dict[str, Any]:
    prediction = shortened(row.verdict["prediction"], 120)
    return {"reason": f"{prediction}, with a probability of {row.verdict['probability']:.0%}", "odds": _odds(row)}


def _odds(row: ListedRow) -> str:
    p_value = row.verdict["p_value"]
    return one_in(p_value) if isinstance(p_value, float) and p_value < 0.5 else ""

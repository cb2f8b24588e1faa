"""What a view's features stand for, in the terms of the user's own columns."""

from dataclasses import dataclass
from typing import Literal

from manyview.core.stored import stored


@stored("core.field", name=str, kind=str, start=int, stop=int, values=[str], open_ended=bool, context=bool)
@dataclass
class Field:
    """One thing that a person would name in a reason, and the features from `start` up to `stop` that hold it.

    | `kind` | Features |
    |---|---|
    | number | One, in the column's own unit |
    | category | One code: a position in `values`, `len(values)` for a value that training lacked, or NaN |
    | one-hot | One per item of `values` |
    | derived | Computed from other columns or earlier rows, such as a rolling mean or a date's weekday |
    | score | One: evidence that is ready made. It is high where the sample is strange, and held out for training rows |
    | text, image, sound | Many, which mean something only together |

    An empty string among `values` is the blank cell. In an `open_ended` category, new values are usual, and
    an `open_ended` score is weak evidence.
    A `context` field explains others, and is never itself the cause of an alarm.
    """

    name: str
    kind: Literal["number", "category", "one-hot", "derived", "text", "image", "sound", "score"]
    start: int
    stop: int
    values: tuple[str, ...] = ()
    open_ended: bool = False
    context: bool = False

"""The encoder for each kind of column."""

from manyview.columns.fitted import Columns
from manyview.columns.roles import DEFAULT_VIEW
from manyview.core.types import Array
from manyview.extract.base import Encoder
from manyview.extract.categories import CategoryCodes, OneHot
from manyview.extract.dates import Dates
from manyview.extract.encoding import Encoding
from manyview.extract.files import FileEncoder
from manyview.extract.numbers import Numbers
from manyview.extract.photographs import Photographs
from manyview.extract.sound import Sound
from manyview.extract.text import Text
from manyview.options.tables import TableOptions

# A view's features come in this order. A column of text goes to the first encoder that recognises it.
ENCODERS: dict[str, type[Encoder]] = {
    "number": Numbers,
    "category": CategoryCodes,
    "blank": CategoryCodes,
    "date": Dates,
    "image": Photographs,
    "sound": Sound,
    "text": Text,
}


def recognise(cells: Array) -> str | None:
    """Return the kind of a column of text, given some of its filled cells, if an encoder claims it."""
    # Free text comes last, since an encoder that is added later is likely to know better.
    encoders = sorted(ENCODERS.items(), key=lambda item: item[1] is Text)
    return next((kind for kind, encoder in encoders if encoder.recognises(cells)), None)


def table_encoding(layout: Columns, options: TableOptions, *, codes: bool) -> Encoding:
    """Return the unfitted encoders for a table. Without `codes`, a category gets one feature per value."""
    encoders = []
    for view, names in layout.views.items():
        for kind, encoder in ENCODERS.items():
            if columns := [name for name in names if layout.kinds[name] == kind]:
                encoders += (OneHot if encoder is CategoryCodes and not codes else encoder).for_columns(
                    columns, view, options
                )
        # A column that would be a view under its own name takes the name that the user gave it.
        if len(names) == 1 and view != DEFAULT_VIEW:
            encoders[-1].view = view
    for own in encoders:
        # Such a column's features are not to be put beside those of a view that happens to have its name.
        if isinstance(own, Text | FileEncoder) and layout.views.get(own.view, own.columns) != own.columns:
            own.view = f"{own.view}.{layout.kinds[own.columns[0]]}"
    return Encoding(encoders, layout.context)

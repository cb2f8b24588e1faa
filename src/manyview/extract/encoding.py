"""All of a model's encoders, and the views that they make together."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np
from scipy import sparse

from manyview.core import blocks as ops
from manyview.core.fields import Field
from manyview.core.records import Records, holds_readings
from manyview.core.stored import Added, drop_caches, stored
from manyview.core.types import Array, Block
from manyview.core.views import Views
from manyview.errors import listing
from manyview.extract.base import Encoder, Memory
from manyview.extract.drift import Drift
from manyview.extract.missing_codes import find_matrix_codes, find_missing_codes


@stored(
    "model.encoding",
    encoders=[Encoder],
    context=[str],
    missing_codes={str: [float]},
    whole_views={str: [str]},
    width=int,
    drifts=Added({str: Drift}, {}),
)
class Encoding:
    """Turns records into views. Encoders' views of one name are put side by side, in the encoders' order.

    Args:
        encoders: Unfitted encoders.
        context: The columns that explain others, and are never themselves the cause of an alarm.

    Attributes:
        missing_codes: For each column, the numbers, such as -999, that are read as empty cells.
        drifts: The course of each column whose level has moved steadily through the training rows.
        width: How many numbers a row's views hold, for sizing batches.
        whole_views: The columns of each view that is missing where they are all empty, though a blank is a category.
    """

    def __init__(self, encoders: Iterable[Encoder], context: Sequence[str] = ()):
        self.encoders, self.context = list(encoders), list(context)
        self.missing_codes: dict[str, list[float]] = {}
        self.whole_views: dict[str, list[str]] = {}
        self.drifts: dict[str, Drift] = {}
        self.width = 0

    @property
    def remembers(self) -> bool:
        """Whether a row's views depend on the rows before it."""
        return any(encoder.remembers for encoder in self.encoders)

    def fit_encode(self, records: Records) -> Views:
        """Fit the encoders on the training records, and return those records' views."""
        drop_caches(self)
        numbers = {name: records.columns[name] for name in self._columns if _holds_numbers(records.columns[name])}
        matrices = [name for name in self._columns if holds_readings(records.columns[name])]
        in_matrices = {name: codes for name in matrices if (codes := find_matrix_codes(records.columns[name]))}
        self.missing_codes = find_missing_codes(numbers) | in_matrices
        for name, codes in self.missing_codes.items():
            for code in (code for code in codes if (records.columns[name] == code).any()):
                self._codes_found.setdefault(code, []).append(name)
        records = self.cleaned(records)
        parts = [_ready(encoder, records) or encoder.fit_encode(records) for encoder in self.encoders]
        self.encoders = [encoder for encoder, part in zip(self.encoders, parts, strict=True) if any(part.widths)]
        self.whole_views = self._views_with_blank_categories(parts, set(numbers))
        views = self._joined([part for part in parts if any(part.widths)], records)
        self.width = sum(b.nnz // len(views) if sparse.issparse(b) else ops.width(b) for b in views.blocks.values())
        return views

    def encode(self, records: Records, memory: Memory) -> Views:
        """Return new records' views. `memory` keeps what the encoders need of earlier rows, and starts empty."""
        records = self.cleaned(records)
        if self.drifts and records.times is not None:
            judged = {name: own.judged(records.columns[name], records.times) for name, own in self.drifts.items()}
            records = replace(records, columns=records.columns | judged)
        parts = [
            _ready(encoder, records) or encoder.encode(records, memory.setdefault(str(i), {}))
            for i, encoder in enumerate(self.encoders)
        ]
        return self._joined(parts, records)

    def cleaned(self, records: Records) -> Records:
        """Return the records with NaN in place of the missing-value codes."""
        if not self.missing_codes:
            return records
        columns = dict(records.columns)
        for name, codes in self.missing_codes.items():
            columns[name] = np.where((columns[name][..., None] == codes).any(-1), np.nan, columns[name])
        return replace(records, columns=columns)

    def keep_fits(self, earlier: "Encoding", records: Records) -> None:
        """Take over the earlier encoding's fitted encoder for each column that these records hold as its views."""
        fitted = {encoder.columns[0]: encoder for encoder in earlier.encoders}
        self.encoders = [fitted[one.columns[0]] if _ready(one, records) else one for one in self.encoders]

    def notes(self) -> list[str]:
        """Return sentences that say what the fit understood."""
        codes = [
            f"{code:.12g} is read as an empty cell in {listing(names, 5)}, since it lies far outside the other values."
            for code, names in self._codes_found.items()
        ]
        return codes + [note for encoder in self.encoders for note in encoder.notes()]

    @property
    def _columns(self) -> list[str]:
        return list(dict.fromkeys(name for encoder in self.encoders for name in encoder.columns))

    def _views_with_blank_categories(self, parts: list[Views], numeric: set[str]) -> dict[str, list[str]]:
        found = {}
        for view in {view for part in parts for view, own in part.fields.items() if any(map(_has_blank, own))}:
            columns = [name for encoder in self.encoders if encoder.view == view for name in encoder.columns]
            if not numeric.isdisjoint(columns):
                found[view] = list(dict.fromkeys(columns))
        return dict(sorted(found.items()))

    def _joined(self, parts: list[Views], records: Records) -> Views:
        if len(parts) == 1 and not self.context:
            return parts[0]
        by_view: dict[str, list[Views]] = {}
        for part in parts:
            for view in part.blocks:
                by_view.setdefault(view, []).append(part)
        blocks = {view: _side_by_side([part[view] for part in own]) for view, own in by_view.items()}
        for view, columns in self.whole_views.items():
            blocks[view][np.all([_is_empty(records.columns[name]) for name in columns], axis=0)] = np.nan
        if not self._described:
            self._described += self._describe(by_view)
        names, fields = self._described
        return Views.trusted(blocks, names, fields=fields)

    @cached_property
    def _codes_found(self) -> dict[float, list[str]]:
        """The columns in which the fit met each missing-value code."""
        return {}

    @cached_property
    def _described(self) -> list[dict]:
        """The features' names and the fields, once the first batch has shown them."""
        return []

    def _describe(self, by_view: dict[str, list[Views]]) -> list[dict]:
        names: dict[str, list[str]] = {}
        fields: dict[str, list[Field]] = {}
        for view, parts in by_view.items():
            if all(view in part.columns for part in parts):
                names[view] = [name for part in parts for name in part.columns[view]]
            start = 0
            for part in parts:
                for own in part.fields.get(view, []):
                    is_context = own.context or own.name in self.context
                    shifted = replace(own, start=start + own.start, stop=start + own.stop, context=is_context)
                    fields.setdefault(view, []).append(shifted)
                start += ops.width(part[view])
        return [names, fields]


def _ready(encoder: Encoder, records: Records) -> Views | None:
    column = records.columns[encoder.columns[0]]
    return column if isinstance(column, Views) else None


def _holds_numbers(column: Block) -> bool:
    return not isinstance(column, Views) and column.ndim == 1 and column.dtype.kind == "f"


def _has_blank(field: Field) -> bool:
    return "" in field.values or "(blank)" in field.values


def _is_empty(column: Array) -> Array:
    return np.isnan(column) if column.dtype.kind == "f" else column == ""


def _side_by_side(blocks: list[Block]) -> Block:
    if len(blocks) == 1:
        return blocks[0]
    if any(map(sparse.issparse, blocks)):
        return sparse.hstack(list(map(sparse.csr_array, blocks)), format="csr")
    return np.vstack([block.T for block in blocks]).T

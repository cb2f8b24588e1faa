"""The encoder for a column of free text."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from manyview.core import blocks as ops
from manyview.core.fields import Field
from manyview.core.records import Records
from manyview.core.stored import stored
from manyview.core.types import Array, Block
from manyview.core.views import Views
from manyview.extract.base import Encoder, Memory
from manyview.extract.text.grams import term_counts
from manyview.extract.text.prose import is_prose
from manyview.options.tables import TableOptions

_FEWEST_BITS, _MOST_BITS = ops.WIDE_SPARSE.bit_length() - 1, 18
_CHUNK_ROWS = 4096


@stored("text.encoder", model=(str, None), bundle=bool, rarity_="float[_]", sentences_=object)
class Text(Encoder):
    """Free text in any language, as a sparse view of its words and character n-grams, weighted by TF-IDF.

    Rows have length one. The whole of a text counts, however long it is, and an empty cell is a missing view.

    Args:
        columns: The name of the one column of text.
        view: The name of the view.
        model: A pretrained sentence encoder, by name or folder. It adds the dense view `VIEW.meaning`.
        bundle: Keep that encoder's weights in the model, so that scoring needs no network.

    Attributes:
        rarity_: The weight of each hashed term: the fewer training texts have it, the larger.
    """

    repeatable = takes_media = True

    def __init__(self, columns: Sequence[str], view: str, model: str | None = None, bundle: bool = False):
        super().__init__(columns, view)
        self.model, self.bundle = model, bundle

    @classmethod
    def recognises(cls, cells: Array) -> bool:
        return set(map(type, cells)) == {str} and is_prose(cells.tolist())

    @classmethod
    def for_columns(cls, columns: Sequence[str], view: str, options: TableOptions) -> list[Encoder]:
        return [cls([column], column, options.text_model, options.bundle) for column in columns]

    def fit(self, records: Records) -> Self:
        self._learn(records.columns[self.columns[0]])
        return self

    def fit_encode(self, records: Records) -> Views:
        texts = records.columns[self.columns[0]]
        return self._views(texts, self._learn(texts))

    def encode(self, records: Records, memory: Memory) -> Views:
        texts = records.columns[self.columns[0]]
        return self._views(texts, term_counts(texts, len(self.rarity_).bit_length() - 1))

    def glance(self, records: Records) -> str:
        return f"free text, by its words and by {self.sentences_.name}" if self.model else ""

    def notes(self) -> list[str]:
        meaning = f", and by {self.model}" if self.model else ""
        return [f"{self.columns[0]!r} is free text, described by its words and their parts{meaning}."]

    def _learn(self, texts: Array) -> Block:
        """Fit, and return the texts' counts of terms."""
        self.sentences_: Any = None
        if self.model:
            from manyview.extract.text.sentences import SentenceEncoder

            self.sentences_ = SentenceEncoder(self.model, self.bundle)
            # A later fit, as in `update`, then loads the same commit.
            self.model = "@".join(filter(None, [self.sentences_.name, self.sentences_.revision]))
        bits = int(np.clip(len(texts).bit_length() + 5, _FEWEST_BITS, _MOST_BITS))
        counts = term_counts(texts, bits)
        # A term of one training text is as new to the others as an unseen term is, so both weigh the same.
        having = np.bincount(counts.indices, minlength=2**bits).clip(1)
        self.rarity_ = (1 + np.log((len(texts) + 1) / (having + 1))).astype(np.float32)
        return counts

    def _views(self, texts: Array, counts: Block) -> Views:
        blank = np.array([not text or text.isspace() for text in texts], bool)
        terms = self._weighted(counts)
        if blank.any():
            terms += ops.missing_rows(blank, terms.shape[1])
        blocks = {self.view: terms}
        if self.sentences_ is not None:
            distinct = {text: i for i, text in enumerate(dict.fromkeys(texts))}
            meaning = blocks[f"{self.view}.meaning"] = self.sentences_(list(distinct))[[distinct[t] for t in texts]]
            meaning[blank] = np.nan
        fields = {view: [Field(self.columns[0], "text", 0, block.shape[1])] for view, block in blocks.items()}
        return Views.trusted(blocks, {}, fields=fields)

    def _weighted(self, counts: Block) -> Block:
        """Turn counts into TF-IDF rows of length one, in place."""
        for first in range(0, counts.shape[0], _CHUNK_ROWS):
            starts = counts.indptr[first : first + _CHUNK_ROWS + 1]
            cells, sizes = slice(starts[0], starts[-1]), np.diff(starts)
            values = (1 + np.log(counts.data[cells])) * self.rarity_[counts.indices[cells]]
            rows = np.repeat(np.arange(len(sizes)), sizes)
            counts.data[cells] = values / np.sqrt(np.bincount(rows, values**2))[rows]
        return counts

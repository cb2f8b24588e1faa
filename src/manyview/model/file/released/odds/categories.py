"""Judge each category by its probability given the rest of the row."""

import numpy as np

from manyview.core import blocks as ops
from manyview.core.scaling import Scaler
from manyview.core.stored import stored
from manyview.core.types import Array, Block
from manyview.detect.tables.features import Cells
from manyview.detect.tables.scaler import ColumnScaler
from manyview.model.file.released.odds.clues import CountClue, LinearClue, Sources


@stored(
    "detect.category",
    column=int,
    shares="float[k]",
    wrong="float[k]",
    doubt=float,
    clues=[(CountClue, LinearClue)],
    weights="float[_]",
    usual_surprise=float,
)
class Category:
    """One column's probabilities: its values' `shares`, times the exponential of a weighted sum of clues.

    A wrong cell is taken to hold a value with the probabilities `wrong`: mostly another row's, and else any at all.
    """

    column: int
    shares: Array
    wrong: Array
    doubt: float
    clues: list[CountClue | LinearClue]
    weights: Array
    usual_surprise: float

    def __call__(self, sources: Sources) -> tuple[Array, Array]:
        """Return the log odds that each cell is wrong, NaN for a gap, and its surprise."""
        own = sources.codes[:, self.column]
        total = sum(weight * clue(sources) for weight, clue in zip(self.weights, self.clues, strict=True))
        chances = self._chances(self.shares if self.clues else None, total, own, self.shares[own])
        return self._verdict(own, chances, self.wrong[own])

    def expected(self, sources: Sources, own: Array) -> tuple[Array, list[CountClue | LinearClue | None]]:
        """Return each row's likeliest value but its `own`, and the clue that speaks most for it, if one does."""
        rows = np.arange(len(own))
        scores = np.zeros((len(self.clues) + 1, len(rows), len(self.shares)), np.float32)
        for i, (weight, clue) in enumerate(zip(self.weights, self.clues, strict=True)):
            scores[i] = weight * clue(sources)
        total = scores.sum(0) + np.log(self.shares)
        total[rows, own] = total[:, -1] = -np.inf
        best = total.argmax(1)
        support = scores[:, rows, best] - scores[:, rows, own]
        support[-1] = 1
        return best, [[*self.clues, None][i] for i in support.argmax(0)]

    def _chances(self, shares: Array | None, total: Array | int, own: Array, own_shares: Array) -> Array:
        """Each row's own value's probability, which no clue can take below the share `doubt` of its usual one."""
        if shares is None:
            return own_shares
        odds = np.exp(total - np.max(total, axis=1, keepdims=True)) * shares.astype(np.float32)
        return (1 - self.doubt) * odds[np.arange(len(own)), own] / odds.sum(1) + self.doubt * own_shares

    def _verdict(self, own: Array, chances: Array, wrong: Array) -> tuple[Array, Array]:
        return np.where(own < 0, np.nan, np.log(wrong.clip(1e-9) / chances)), np.where(
            own < 0, self.usual_surprise, -np.log(chances)
        )


@stored(
    "detect.categories",
    ruler=(ColumnScaler, None),
    numbers="int[d]",
    binned="int[b]",
    edges="float[_, b]",
    scalers=[Scaler],
    models=[Category],
)
class Categories:
    """A model per category that is not context. Clues come from other categories, from numbers, and from wide views."""

    ruler: ColumnScaler | None
    numbers: Array
    binned: Array
    edges: Array
    scalers: list[Scaler]
    models: list[Category]

    def __call__(self, cells: Cells, wide: list[Block]) -> tuple[Array, Array]:
        """Return each judged cell's log odds of being wrong, and each row's summed surprise."""
        sources = self.sources(cells, wide)
        return _stacked([model(sources) for model in self.models])

    def sources(self, cells: Cells, wide: list[Block]) -> Sources:
        """The codes are the categories', then the `binned` numbers'. The blocks are the wide ones, then the numbers."""
        values = cells.numbers[:, self.binned]
        bins = np.where(
            np.isnan(values), -1, sum((values > edge for edge in self.edges), np.zeros(values.shape, np.int32))
        )
        blocks = [scaler.transform(block) for scaler, block in zip(self.scalers, wide, strict=True)]
        present = [ops.present_rows(block) for block in wide]
        if self.ruler:
            blocks.append(np.nan_to_num(self.ruler(cells.numbers[:, self.numbers])).clip(-4, 4).astype(np.float32))
            present.append(np.ones(len(values), bool))
        codes = np.asfortranarray(np.hstack([cells.codes, bins]))
        return Sources(codes, blocks, np.reshape(present, (len(present), len(values))).T)


def _stacked(results: list[tuple[Array, Array]]) -> tuple[Array, Array]:
    odds, surprises = zip(*results, strict=True)
    return np.column_stack(odds), np.sum(surprises, axis=0)

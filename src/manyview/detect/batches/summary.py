"""What is kept of a batch while it streams past: a sample of its rows, and sketches of its repeats."""

from copy import copy
from dataclasses import dataclass, field

import numpy as np

from manyview.core.calibration import evenly_spaced
from manyview.core.types import Array
from manyview.detect.batches.measures import BLAMED, FILE, ROW_HASH, Measures, as_float

# A change that matters shows in so many rows.
_FEWEST_ROWS, _MOST_ROWS, _MOST_CELLS = 1000, 20_000, 2**21
_SKETCH_SIZE = 2**16


@dataclass
class Distinct:
    """Counts distinct hashes from the smallest of them: exactly up to 65,536, and then to within about 1%."""

    total: int = 0
    smallest: Array = field(default_factory=lambda: np.empty(0))

    def add(self, hashes: Array) -> None:
        self.total += len(hashes)
        limit = self.smallest[-1] if len(self.smallest) == _SKETCH_SIZE else 1
        self.smallest = np.unique(np.concatenate([self.smallest, hashes[hashes < limit]]))[:_SKETCH_SIZE]

    @property
    def count(self) -> int:
        if len(self.smallest) < _SKETCH_SIZE:
            return len(self.smallest)
        return min(round((_SKETCH_SIZE - 1) / self.smallest[-1]), self.total)

    @property
    def repeated(self) -> float:
        """The share of the hashes that had come before."""
        return 1 - self.count / self.total if self.total else 0.0


class Summary:
    """Takes the matrices that `measures` gives. How the rows are cut into them makes no difference.

    Attributes:
        sample: All the rows or, of many, a random choice. With `keeps_all`, always all.
        texts: The categories in the sample, by their hashes.
        rows, keys: The distinct rows, and the distinct values of each key within its file.
        new_columns: Those that the training table lacked.
        new_schemes: The columns whose ids have taken another form.
        is_stretch: Whether the rows may differ from training as its stretches do, and not only as a random sample.
    """

    def __init__(self, measures: Measures, keeps_all: bool = False):
        self.measures, self._keeps_all = measures, keeps_all
        self.sample, self._draws = np.empty((0, 0)), np.empty(0)
        self.texts: dict[int, str] = {}
        self.rows, self.keys = Distinct(), {name: Distinct() for name in measures.of_kind("key")}
        self.files, self.is_stretch = 0, True
        self.new_columns: list[str] = []
        self.new_schemes: set[str] = set()

    def __len__(self) -> int:
        return self.rows.total

    def __getitem__(self, column: str) -> Array:
        return self.sample[:, self.measures.places[column]]

    def thinned(self, most: int) -> "Summary":
        """Return the summary with at most so many rows in its sample."""
        fewer = copy(self)
        fewer.sample = self.sample[evenly_spaced(len(self.sample), most)]
        return fewer

    def add(self, matrix: Array, texts: dict[int, str]) -> None:
        draws = as_float(np.arange(len(self), len(self) + len(matrix), dtype=np.uint64))
        self.rows.add(matrix[:, ROW_HASH])
        self.files = max(self.files, int(matrix[:, FILE].max()) + 1)
        for name, distinct in self.keys.items():
            cells = matrix[:, self.measures.places[name]]
            distinct.add(as_float((cells + matrix[:, FILE] * 2**32)[np.isfinite(cells)].astype(np.uint64)))
        most = len(self) if self._keeps_all else int(np.clip(_MOST_CELLS // matrix.shape[1], _FEWEST_ROWS, _MOST_ROWS))
        if len(self._draws):
            likely = draws < (self._draws.max() if len(self._draws) == most else 1)
            matrix, draws = np.concatenate([self.sample, matrix[likely]]), np.r_[self._draws, draws[likely]]
        chosen = np.sort(np.argpartition(draws, most)[:most]) if len(draws) > most else slice(None)
        self.sample, self._draws = np.asfortranarray(matrix[chosen]), draws[chosen]
        self.texts |= texts
        if len(self.texts) > _MOST_ROWS and not self._keeps_all:
            self.texts = texts_in(self.sample, self.measures, self.texts)


def texts_in(matrix: Array, measures: Measures, texts: dict[int, str]) -> dict[int, str]:
    """Return those of the texts that the matrix still holds."""
    cells = matrix[:, [BLAMED, *(measures.places[name] for name in measures.of_kind("category"))]]
    return {code: texts[code] for code in np.unique(cells[np.isfinite(cells)]).astype(int).tolist() if code in texts}

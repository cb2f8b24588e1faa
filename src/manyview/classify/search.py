"""FISH-MML with its settings chosen on a validation part."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from itertools import product
from typing import Any

import numpy as np
from scipy import linalg

from manyview.classify.base import check_counts, rank_in_class, stratified_sample
from manyview.classify.fish import FishMML, LinearFish
from manyview.classify.maps import output_width
from manyview.classify.moments import Moments
from manyview.classify.neighbours import nearest, vote_shares
from manyview.classify.objective import maximise
from manyview.classify.projector import Projector
from manyview.classify.scatter import Maps, Scatter, linear_maps
from manyview.core.checks import check_number
from manyview.core.progress import track
from manyview.core.seeds import generator
from manyview.core.stored import stored
from manyview.core.types import Array
from manyview.core.views import Views
from manyview.errors import InputError

_PAPER_GRID = (0.001, 0.01, 0.1, 1.0, 10.0, 100.0, 1000.0)
_MOST_GALLERY_ROWS, _MOST_VALIDATION_ROWS = 2000, 1000
_SEARCH_AXES, _SEARCH_SWEEPS = 40, 2


@stored("classify.fish-cv", cv_results_={str: object}, best_params_={str: float}, best_score_=float)
@dataclass(eq=False, repr=False)
class FishMMLCV(LinearFish):
    """`FishMML` with the settings under which nearest neighbours classify a validation part best.

    The data is read once for the whole grid, and the best settings are then fitted on all rows.

    - `n_components`: the components per view to try. By default a half, one and two times (classes - 1).
    - `lambda1`, `lambda2`: the values to try of `FishMML`'s two weights.
    - `validation_fraction`: the share of each class that is held out to compare settings.
    - `n_neighbors`: how many neighbours vote in that comparison.
    - `random_state`: a seed, for a fit that can be repeated.
    - `best_params_`, `best_score_`: after `fit`, the chosen settings and their accuracy.
    - `cv_results_`: every grid point's `params` and `accuracy`.
    """

    n_components: Sequence[int] | None = None
    lambda1: Sequence[float] = _PAPER_GRID
    lambda2: Sequence[float] = _PAPER_GRID
    _: KW_ONLY
    validation_fraction: float = 0.2
    n_neighbors: int = 5
    max_iter: int = 30
    tol: float = 1e-6
    max_rank: int = 2048
    views: Mapping[str, Any] | None = None
    scaling: str = "auto"
    random_state: Any = None

    def settled(self) -> FishMML:
        shared = {name: getattr(self, name) for name in ("max_iter", "tol", "max_rank", "views", "scaling")}
        return FishMML(**shared).set_params(**self.best_params_)

    def _fit(self, views: Views, codes: Array) -> None:
        grid, rng = self._grid(), generator(self.random_state)
        place = rank_in_class(codes, rng.permutation(len(codes)))
        # The first row of each class stays in training, and the last row overall validates even among very few.
        held = place >= min(1 - self.validation_fraction, place.max())
        if held.all():
            raise InputError("Tuning takes a class with at least two rows: use FishMML.")
        maps = linear_maps(views, codes, self.scaling, self.max_rank)
        moments = Moments([output_width(to) for to in maps], len(self.classes_))
        moments.add(maps, views, codes, np.flatnonzero(~held))
        gallery = np.flatnonzero(~held)[stratified_sample(codes[~held], _MOST_GALLERY_ROWS, rng, power=1)]
        queries = np.flatnonzero(held)[stratified_sample(codes[held], _MOST_VALIDATION_ROWS, rng, power=1)]
        accuracy, support = self._validate(grid, maps, moments, views, codes, gallery, queries).T
        params = [dict(zip(("n_components", "lambda1", "lambda2"), point, strict=True)) for point in grid]
        self.cv_results_ = {"params": params, "accuracy": accuracy}
        best = int(np.lexsort((-support, -accuracy))[0])
        self.best_params_, self.best_score_ = params[best], float(accuracy[best])
        moments.add(maps, views, codes, np.flatnonzero(held))
        self._solve(maps, moments, *grid[best])

    def _grid(self) -> list[tuple[int, float, float]]:
        check_number("validation_fraction", self.validation_fraction, 0.01, 0.99)
        check_counts(n_neighbors=self.n_neighbors, max_rank=self.max_rank)
        usual = len(self.classes_) - 1
        sizes = sorted({max(1, usual // 2), usual, 2 * usual}) if self.n_components is None else self.n_components
        grid = list(product(*(np.atleast_1d(values).tolist() for values in (sizes, self.lambda1, self.lambda2))))
        if not grid:
            raise InputError("n_components, lambda1 and lambda2 each need at least one value to try.")
        for point in grid:
            self._check_settings(*point)
        return grid

    def _validate(
        self,
        grid: list[tuple[int, float, float]],
        maps: Maps,
        moments: Moments,
        views: Views,
        codes: Array,
        gallery: Array,
        queries: Array,
    ) -> Array:
        """Grid points x 2: the accuracy and, to break its many ties, the right class's mean share of the votes."""
        scatter = Scatter.of(moments, balance=self.scaling == "auto")
        if not sum(scatter.ranks):
            return np.zeros((len(grid), 2))
        leading = max(_SEARCH_AXES, max(count for count, _, _ in grid))
        scatter = scatter.within([_search_space(between, leading) for between in scatter.between])
        project = Projector(maps, scatter, [np.eye(rank) for rank in scatter.ranks])
        points = project(views[np.r_[gallery, queries]])
        results = []
        for point in track(grid, "Tuning FISH-MML", len(grid)):
            bases, _ = maximise(scatter, *point, _SEARCH_SWEEPS, self.tol)
            embedding = np.hstack([points[:, span] @ basis for span, basis in zip(project.columns, bases, strict=True)])
            _, found = nearest(embedding[: len(gallery)], embedding[len(gallery) :], self.n_neighbors)
            shares, truth = vote_shares(codes[gallery][found], len(self.classes_)), codes[queries]
            results.append([np.mean(shares.argmax(1) == truth), shares[np.arange(len(truth)), truth].mean()])
        return np.array(results)


def _search_space(between: Array, leading: int) -> Array:
    """The leading principal axes and the class means: where the solutions of the whole grid nearly lie."""
    if len(between) <= leading:
        return np.eye(len(between))
    return linalg.block_diag(np.eye(leading), linalg.orth(between[leading:], rcond=1e-8))

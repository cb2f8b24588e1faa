"""A few numbers that say where a row lies in a wide view, such as that of a text, a picture or a sound."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from manyview.core import blocks as ops
from manyview.core.calibration import evenly_spaced
from manyview.core.fields import Field
from manyview.core.stored import stored
from manyview.core.types import Array, Block
from manyview.core.views import Views

# The rows that directions are fitted on lie nearer their mean than new rows will, so the others show what is usual.
FITTED_ON = slice(0, None, 2)
_COMPONENTS = 4
_MOST_ROWS = 1000
_WIDE_KINDS = ("text", "image", "sound")


@stored(
    "batches.directions",
    name=str,
    kind=str,
    view=str,
    field=(str, None),
    scale="float[d]",
    mean="float[d]",
    axes="float[d, _]",
)
@dataclass
class Directions:
    """Gives a row's distance from the training mean, and its place along the leading principal components.

    The features are those of one `field` of the `view`, or all its own, times `scale`.
    """

    name: str
    kind: str
    view: str
    field: str | None
    scale: Array
    mean: Array
    axes: Array

    @classmethod
    def fit(cls, name: str, view: str, field: Field | None, views: Views) -> "Directions":
        kind, own = (field.kind, field.name) if field else ("view", None)
        block = _part(views, view, own, kind)
        present = np.arange(len(views))[FITTED_ON][views.present[FITTED_ON, views.names.index(view)]]
        block = _filled(block[present[evenly_spaced(len(present), _MOST_ROWS)]]).astype(float)
        spread = np.ones(block.shape[1]) if sparse.issparse(block) else block.std(axis=0)
        scale = 1 / np.maximum(spread, 0.5 * spread.mean() or 1)
        block = block * scale
        mean = np.asarray(block.mean(axis=0)).ravel()
        # A few power iterations will do: any directions are valid, and these only make a shift more likely to show.
        axes = np.random.default_rng(0).normal(size=(len(mean), min(_COMPONENTS, len(mean), block.shape[0])))
        for _ in range(3):
            axes = np.linalg.qr(block.T @ (block @ axes - mean @ axes))[0]
        return cls(name, kind, view, own, *(part.astype(np.float32) for part in (scale, mean, axes)))

    @property
    def count(self) -> int:
        return 1 + int(self.axes.shape[1])

    def features(self, views: Views) -> Block:
        return _part(views, self.view, self.field, self.kind)

    def project(self, features: Block) -> Array:
        block = _filled(features)
        block = sparse.csr_array(block * self.scale) if sparse.issparse(block) else block * self.scale
        distances = ops.squared_lengths(block) - 2 * (block @ self.mean)
        return np.where(ops.present_rows(features)[:, None], np.column_stack([distances, block @ self.axes]), np.nan)


def directions_of(views: Views, columns: Collection[str]) -> list[Directions]:
    """Return the directions of each text, picture or sound, and of each view that is made of none of these columns."""
    found: dict[str, Directions] = {}
    for view, present in zip(views.names, views.present.T, strict=True):
        fields = views.fields.get(view, [])
        wide: list[Field | None] = [field for field in fields if field.kind in _WIDE_KINDS]
        if not (wide or any(own.name in columns or own.kind in ("score", "derived") for own in fields)):
            wide = [None]
        for field in wide if present[FITTED_ON].sum() > 1 else ():
            name = field.name if field and columns and field.name not in found else view
            found[name] = Directions.fit(name, view, field, views)
    return list(found.values())


def _part(views: Views, view: str, name: str | None, kind: str) -> Block:
    """A field is found by name, since a refit may move it within its view."""
    block = ops.flat(views[view])
    field = next((own for own in views.fields.get(view, []) if (own.name, own.kind) == (name, kind)), None)
    return block if field is None or field.stop - field.start == block.shape[1] else block[:, field.start : field.stop]


def _filled(block: Block) -> Block:
    if sparse.issparse(block):
        return sparse.csr_array((np.nan_to_num(block.data), block.indices, block.indptr), block.shape)
    return np.nan_to_num(block)

"""Check each category by its probability given the rest of the row."""

from collections import Counter
from collections.abc import Iterator, Mapping
from functools import cached_property
from types import MappingProxyType

import numpy as np

from manyview.core import blocks as ops
from manyview.core.rows import Rows
from manyview.core.scaling import Scaler
from manyview.core.stored import stored
from manyview.core.threads import in_threads
from manyview.core.types import Array
from manyview.core.views import Views
from manyview.detect.check import Check, Evidence, Split
from manyview.detect.explanation import MOST_FINDINGS, Finding
from manyview.detect.tables.category_model import CategoryModel, Predictor
from manyview.detect.tables.features import Features, ViewFeatures
from manyview.detect.tables.normal_scale import as_deviations, log_mean_exp
from manyview.detect.tables.own_rows import OwnRows
from manyview.detect.tables.predictors import CountPredictor, Inputs
from manyview.detect.tables.sample import folds_of, pooled_rows
from manyview.detect.tables.scaler import ColumnScaler
from manyview.extract.base import Memory

_MOST_BINNED, _MOST_BINS = 64, 12
# A text or a picture that removes this share of a category's entropy has that category as its label.
_LEAST_GAIN_OF_A_LABEL = 0.15


@stored(
    "detect.category-check",
    features=Features,
    share=float,
    label_share=float,
    numbers="int[d]",
    scaler=(ColumnScaler, None),
    edges="float[_, _]",
    directions=[Scaler],
    models=[CategoryModel],
    is_label="bool[_]",
    own_rows=OwnRows,
)
class CategoryCheck(Check):
    """A model per category that is not context, which goes by other categories, by numbers and by wide views.

    A column that nothing predicts raises no alarm, unless its value is rare or new. A category that a text or a
    picture predicts is a label, and often all that can be checked closely, so labels have a share of their own.
    """

    is_thread_safe = True
    most_above_odds = MappingProxyType({"category": 3.0})

    def __init__(self, features: Features, share: float, label_share: float):
        self.features, self.share, self.label_share = features, share, label_share

    @property
    def shares(self) -> Mapping[str, float]:
        return {name: self.label_share if name == "label" else self.share for name in self._kinds}

    def fit(self, rows: Rows, split: Split) -> Evidence:
        pool = pooled_rows(rows.views, split)
        views, scored = rows.views if len(pool) == len(rows) else rows.views[pool], pool.searchsorted(split.held_out)
        numbers = self.features.numbers(views[scored])
        self.numbers = np.flatnonzero(np.fmax.reduce(numbers, axis=0) > np.fmin.reduce(numbers, axis=0))
        self.scaler = ColumnScaler(numbers[:, self.numbers], logarithmic=True) if len(self.numbers) else None
        self.edges = np.empty((0, 0))
        if 0 < len(self.numbers) <= _MOST_BINNED:
            bins = int(np.clip(np.sqrt(len(numbers)) / 3, 2, _MOST_BINS))
            self.edges = np.nanquantile(numbers[:, self.numbers], np.arange(1, bins) / bins, axis=0).astype(float)
        self.directions = [Scaler(view.whole_of(views[:2]), "unit") for view in self._wide_views]
        fields, inputs, fold = self.features.categories, self._inputs(views), folds_of(split)[pool]
        self.models = [CategoryModel(column) for column, field in enumerate(fields) if not field.context]
        n_wide = len(self.directions)
        odds = in_threads(lambda one: one.fit_held_out(fields[one.column], inputs, n_wide, fold, scored), self.models)
        gains = np.array([model.gain * model.reads(n_wide) for model in self.models])
        self.is_label = gains > max(_LEAST_GAIN_OF_A_LABEL, gains.max() / 2)
        evidence = self._evidence(np.array(odds).T)
        self.own_rows = OwnRows(Rows.of(views[scored]).fingerprints, evidence, split.stretch[split.held_out])
        return evidence

    def evidence(self, rows: Rows, memory: Memory) -> Evidence:
        inputs = self._inputs(rows.views)
        return self.own_rows.recall(rows, self._evidence(np.array([model(inputs) for model in self.models]).T))

    def findings(self, rows: Rows, evidence: Evidence) -> list[list[Finding]]:
        """Of a city and its country that disagree, both are named: first the one with fewer values."""
        odds, inputs = np.nan_to_num(evidence.details["odds"], nan=-np.inf), self._inputs(rows.views)
        is_named = (odds > 0) & (odds >= np.minimum(odds.max(1, keepdims=True), np.log(len(self.models)) + 1))
        leaning = [-0.5 * np.log(len(model.shares)) for model in self.models]
        merit = np.minimum(odds, 5) + np.log1p(odds.clip(0)) + leaning
        said: list[list[tuple[float, Finding]]] = [[] for _ in range(len(rows))]
        for place in np.flatnonzero(is_named.any(0)):
            own = np.flatnonzero(is_named[:, place])
            for row, finding in zip(own, self._said(self.models[place], rows[own], inputs[own]), strict=True):
                said[row] += [(-merit[row, place], finding)] if finding else []
        return [[finding for _, finding in sorted(own, key=lambda pair: pair[0])][:MOST_FINDINGS] for own in said]

    def feature_errors(self, rows: Rows, view: int) -> Array | None:
        """Of one-hot features alone: a code would tell a reader nothing, and the findings have its text."""
        errors, inputs = np.full((len(rows), rows.views.widths[view]), -np.inf), self._inputs(rows.views)
        for model in self.models:
            field = self.features.categories[model.column]
            if field.kind == "one-hot" and self.features.category_views[model.column] == view:
                cells = ops.dense(rows.views[rows.views.names[view]][:, field.start : field.stop])
                set_feature = field.start + np.nan_to_num(cells).argmax(1)
                errors[np.arange(len(rows)), set_feature] = np.nan_to_num(model(inputs), nan=-np.inf)
        return errors if self.features.views[view].categories else None

    def _evidence(self, odds: Array) -> Evidence:
        strengths = {name: log_mean_exp(odds[:, own]) for name, own in self._kinds.items()}
        owners = self.features.category_views[[model.column for model in self.models]]
        by_view = {name: as_deviations(worst) for name, worst in self.features.by_view(odds, owners).items()}
        return Evidence(strengths, by_view, np.fmax.reduce([*strengths.values()]), details={"odds": odds})

    def _inputs(self, views: Views) -> Inputs:
        """The codes are the categories', then the binned numbers'. The blocks are the wide views, then the numbers."""
        cells, wide = self.features.cells(views), [view.whole_of(views) for view in self._wide_views]
        codes, numbers = (
            np.where(cells.codes == self._new_in_open_lists, -1, cells.codes),
            cells.numbers[:, self.numbers],
        )
        if self.edges.size:
            bins = (numbers[:, None] > self.edges).sum(1, dtype=np.int32)
            codes = np.hstack([codes, np.where(numbers == numbers, bins, -1)])
        blocks = [scaler.transform(block) for scaler, block in zip(self.directions, wide, strict=True)]
        present = [ops.present_rows(block) for block in wide]
        if self.scaler:
            points = self.scaler(numbers)
            blocks.append(np.where(points == points, points.clip(-4, 4), 0))
            present.append(np.ones(len(views), bool))
        return Inputs(np.asfortranarray(codes), blocks, np.reshape(present, (len(present), len(views))).T)

    def _said(self, model: CategoryModel, rows: Rows, inputs: Inputs) -> Iterator[Finding | None]:
        field, texts = self.features.categories[model.column], rows.records.columns
        for row, (code, best, is_borne_out, predictor) in enumerate(
            zip(inputs.codes[:, model.column], *model.expected(inputs), strict=True)
        ):
            expected = field.values[best] if is_borne_out else ""
            if code == len(field.values):
                value = str(texts[field.name][row]) if field.name in texts else None
                yield Finding(field.name, value, expected=expected, kind="new")
            elif code == best:
                yield None
            else:
                value, source = field.values[code], self._name_of(predictor, rows.views)
                words = f"{field.name} is {value or 'blank'}, which does not go with the {source or 'rest of the row'}"
                words = "" if is_borne_out else words
                yield Finding(field.name, value, expected=expected, source=source, kind="category", words=words)

    def _name_of(self, predictor: Predictor | None, views: Views) -> str:
        """Views such as `photo.gist` and `photo.sift` go by their column's name. So do the numbers, if most are its."""
        features = self.features
        if predictor is None:
            return ""
        if isinstance(predictor, CountPredictor):
            binned = predictor.source - len(features.categories)
            return features.categories[binned].name if binned < 0 else features.number_name(views, self.numbers[binned])
        stems = [name.rpartition(".")[0] or name for name in views.names]
        columns = {name: stem for name, stem in zip(views.names, stems, strict=True) if stems.count(stem) > 1}
        if predictor.source < len(self._wide_views):
            return columns.get(name := self._wide_views[predictor.source].name, name)
        main, count = Counter(columns.get(views.names[view], "") for view in features.number_views).most_common(1)[0]
        return main if 2 * count > len(features.number_views) else ""

    @cached_property
    def _kinds(self) -> dict[str, Array]:
        """The models that give each kind of evidence."""
        masks = {"category": ~self.is_label, "label": self.is_label}
        return {name: np.flatnonzero(mask) for name, mask in masks.items() if mask.any()}

    @cached_property
    def _wide_views(self) -> list[ViewFeatures]:
        """The views, such as text, that speak to a category only as a whole."""
        return [view for view in self.features.views if not view.is_table]

    @cached_property
    def _new_in_open_lists(self) -> Array:
        """The code of a new value in each category where new values are usual, and so no evidence."""
        return np.array([len(field.values) if field.open_ended else -1 for field in self.features.categories])

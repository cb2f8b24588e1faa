"""DeepDetector: any deep method behind the detectors' common interface."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from copy import copy
from functools import cached_property
from math import ceil
from typing import Any, Self

import numpy as np
import torch
from sklearn.base import clone
from torch import Tensor

from manyview.core import blocks as ops
from manyview.core.calibration import MOST_HELD_OUT, Calibrator, check_rate, evenly_spaced, held_out_folds
from manyview.core.estimator import generator
from manyview.core.stored import drop_caches, state_of, stored
from manyview.core.types import Array
from manyview.core.views import Views
from manyview.detect.base import BaseDetector
from manyview.detect.deep.batches import TrainingSet, scaled
from manyview.detect.deep.checks import check_count, check_number
from manyview.detect.deep.devices import scoring_device, training_device
from manyview.detect.deep.layers import Initialiser
from manyview.detect.deep.method import Method
from manyview.detect.deep.missing import GapCorrection, patterns_of_gaps
from manyview.detect.deep.networks import ERRORS, Architecture, Network
from manyview.detect.deep.registry import new_method
from manyview.detect.deep.trainer import Trainer
from manyview.detect.late_fusion import LATE_FUSIONS
from manyview.detect.normal_range import NormalRange
from manyview.errors import InputError, unknown

_MOST_ROWS_FOR_GAPS = 500


@stored("deep")
class DeepDetector(BaseDetector):
    """A multi-view deep one-class detector. `method` is a name in `METHODS`, or an object like `TensorFusion(rank=16)`.

    A view's encoder has layers of the `hidden` sizes and gives a code of size `latent`; its decoder is the mirror.
    An image-shaped view has convolutions around those. `error` is "l2" or "l1". `late_fusion` joins the views'
    scores as in the paper's Table IV: "mean", "min" (the largest error) or "max" (the smallest).
    """

    def __init__(
        self,
        method: str | Method = "dae",
        *,
        false_alarm_rate: float = 0.05,
        hidden: Sequence[int] = (256, 64),
        latent: int = 32,
        epochs: int = 30,
        batch_size: int = 64,
        learning_rate: float = 1e-3,
        weight_decay: float = 0.0,
        error: str = "l2",
        late_fusion: str = "mean",
        views: Mapping[str, Any] | None = None,
        scaling: str = "auto",
        calibration: str | None = "auto",
        device: str = "auto",
        random_state: Any = None,
    ):
        self.method = method
        self.false_alarm_rate = false_alarm_rate
        self.hidden = hidden
        self.latent = latent
        self.epochs = epochs
        self.batch_size = batch_size
        self.learning_rate = learning_rate
        self.weight_decay = weight_decay
        self.error = error
        self.late_fusion = late_fusion
        self.views = views
        self.scaling = scaling
        self.calibration = calibration
        self.device = device
        self.random_state = random_state

    def fit(self, X: Any, y: Any = None, groups: Any = None) -> Self:
        """Learn from normal samples; `y` is ignored. Rows of one group are held out together for calibration."""
        _fit_together([self], [X], [groups])
        return self

    def view_errors(self, X: Any) -> Array:
        """Samples x views: each view's error over its dimension, before late fusion. NaN where there is none."""
        return self._by_view(self._all_terms(self._new_views(X)))

    def __getstate__(self) -> dict[str, Any]:
        return state_of(self)

    def _check_options(self) -> None:
        check_rate(self.false_alarm_rate)
        for name in ("latent", "epochs", "batch_size"):
            check_count(name, getattr(self, name))
        if not np.size(self.hidden):
            raise InputError("hidden takes at least one layer size, such as (256, 64).")
        for size in np.ravel(self.hidden).tolist():
            check_count("Each size in hidden", size)
        check_number("learning_rate", self.learning_rate, exclusive=True)
        check_number("weight_decay", self.weight_decay)
        if self.error not in ERRORS:
            raise unknown("error", self.error, ERRORS)
        if self.late_fusion not in LATE_FUSIONS:
            raise unknown("late fusion", self.late_fusion, LATE_FUSIONS)

    def _begin(self, X: Any) -> Views:
        self._check_options()
        views = self._training_views(X)
        self.method_ = new_method(self.method)
        self.method_.check(views.names)
        self.targets_ = self.method_.targets(views.names)
        self.architecture_ = Architecture(self.schema_.shapes, np.ravel(self.hidden).tolist(), self.latent, self.error)
        self.gap_correction_: GapCorrection | None = None
        return views

    def _fit(self, views: Views) -> None:
        (self.weights_,) = self._trainer().train(self._training_sets([self], views, [np.arange(len(views))]))

    def _trainer(self) -> Trainer:
        device = training_device(self.device)
        return Trainer(self.method_, self.architecture_, self.epochs, self.learning_rate, self.weight_decay, device)

    def _training_sets(self, models: Sequence[Self], views: Views, rows: Sequence[Array]) -> list[TrainingSet]:
        """Folds start from the last model's weights and take as many steps, so that their errors stand for its own."""
        seed, batches = generator(self.random_state).integers(2**63), ceil(len(rows[-1]) / self.batch_size)
        for model, own in zip(models, rows, strict=True):
            model._fit_scalers(views if len(own) == len(views) else views[own])
        pairs = zip(models, rows, strict=True)
        return [TrainingSet(views, own, model.scalers_, generator(seed), batches) for model, own in pairs]

    def _splits(self, views: Views, groups: Any) -> list[tuple[Array, Array]]:
        """For each model, the rows that it learns from and the rows that it scores. The last model is kept."""
        every = np.arange(len(views))
        if self.calibration is None:
            return [(every, evenly_spaced(len(views), 256))]
        folds = held_out_folds(len(views), groups, self.calibration)
        if len(folds) == 1 and views.present[~folds[0]].any(0).all():
            return [(every[~folds[0]], every[folds[0]][evenly_spaced(folds[0].sum(), MOST_HELD_OUT)])]
        return [*((every[~f], every[f]) for f in held_out_folds(len(views), groups, "kfold")), (every, every[:0])]

    def _calibrate_on(self, views: Views, normal_terms: Array) -> None:
        self._fit_fusion(normal_terms)
        self.normal_ranges_ = [NormalRange(block) for block in views.blocks.values()]
        self.calibrator_ = None
        if self.calibration is not None:
            self.calibrator_ = Calibrator(self._fuse(normal_terms))
            self.calibrator_.warn_if_too_few(self.false_alarm_rate)

    def _finish(self, views: Views, scored: list[tuple[Self, Views]]) -> None:
        """Learn what normal errors look like, from each model's errors on the rows that it scores."""
        terms = np.concatenate([model._all_terms(rows) for model, rows in scored])
        gaps_matter = self.calibration is not None or not views.present.all()
        if self.method_.joins_views and len(views.names) > 1 and gaps_matter:
            patterns, most = patterns_of_gaps(len(views.names)), _MOST_ROWS_FOR_GAPS // len(scored)
            errors = [model._gap_errors(rows[evenly_spaced(len(rows), most)], patterns) for model, rows in scored]
            self.gap_correction_ = GapCorrection(patterns, np.concatenate(errors, axis=1))
            present = np.concatenate([rows.present for _, rows in scored])
            terms = self.gap_correction_(self._by_view(terms), present)[:, self.targets_]
        self._calibrate_on(views, terms)

    @cached_property
    def _network(self) -> Network:
        """In double precision, so that a score does not depend on the rows that it is computed with."""
        network, device = self.method_.network(self.architecture_, Initialiser()), scoring_device(self.device)
        weights = {name: torch.tensor(w, dtype=torch.float64, device=device) for name, w in self.weights_.items()}
        network.load_state_dict(weights, assign=True)
        return network.requires_grad_(False)

    def _inputs(self, blocks: Iterable[Any]) -> list[Tensor]:
        device = next(self._network.parameters()).device
        pairs = zip(self.scalers_, blocks, strict=True)
        return [scaled(scaler, block, np.float64)[None].to(device) for scaler, block in pairs]

    def _errors(self, inputs: list[Tensor], present: Array) -> Array:
        errors = self.method_.view_errors(self._network, inputs)[0].T.cpu().numpy()
        return np.where(present & self.targets_, errors, np.nan)

    def _gap_errors(self, views: Views, patterns: Array) -> Array:
        """The rows' errors as they are, and then with only each pattern's views."""
        absent, errors = self._inputs(np.full((1, width), np.nan) for width in views.widths), []
        for rows in (views[chunk] for chunk in self._chunks(views)):
            inputs, own = self._inputs(rows.blocks.values()), []
            for kept in [np.ones(len(inputs), bool), *patterns]:
                masked = [x if keep else gap.expand_as(x) for x, gap, keep in zip(inputs, absent, kept, strict=True)]
                own.append(self._errors(masked, rows.present & kept))
            errors.append(own)
        return np.concatenate(errors, axis=1)

    def _terms(self, views: Views) -> Array:
        """One term for each target view."""
        errors = self._errors(self._inputs(views.blocks.values()), views.present)
        return (self.gap_correction_(errors, views.present) if self.gap_correction_ else errors)[:, self.targets_]

    def _by_view(self, terms: Array) -> Array:
        by_view = np.full((len(terms), len(self.targets_)), np.nan)
        by_view[:, self.targets_] = terms
        return by_view

    def _blame(self, terms: Array) -> tuple[Array, Array]:
        scores, disagreement = super()._blame(terms)
        return self._by_view(scores), disagreement

    def _feature_errors(self, views: Views, view: int) -> Array:
        parts = (self._inputs(views[chunk].blocks.values()) for chunk in self._chunks(views))
        return torch.cat([self.method_.cell_errors(self._network, part)[view][0].cpu() for part in parts]).numpy()

    def _chunks(self, views: Views) -> Iterator[slice]:
        hidden_cells = len(views.names) ** 2 * max(self.architecture_.hidden)
        return ops.row_chunks(len(views), views.shape[1] + hidden_cells)


def fit_many(detector: DeepDetector, datasets: Iterable[Any]) -> list[DeepDetector]:
    """`[clone(detector).fit(X) for X in datasets]` but for rounding, and faster: fits of like size train as one."""
    datasets = list(datasets)
    detectors = [clone(detector) for _ in datasets]
    _fit_together(detectors, datasets, [None] * len(datasets))
    return detectors


def _fit_together(detectors: Sequence[DeepDetector], datasets: Sequence[Any], groups: Sequence[Any]) -> None:
    """Train the networks of all the detectors and their folds, in as few stacks as their views' shapes allow."""
    plans = []
    alike: dict[tuple, list[tuple[DeepDetector, TrainingSet]]] = {}
    for detector, X, own_groups in zip(detectors, datasets, groups, strict=True):
        views = detector._begin(X)
        learned, scored = zip(*detector._splits(views, own_groups), strict=True)
        models = [*(copy(detector) for _ in learned[1:]), detector]
        sets = detector._training_sets(models, views, learned)
        alike.setdefault(tuple(detector.schema_.shapes.items()), []).extend(zip(models, sets, strict=True))
        plans.append((views, list(zip(models, scored, strict=True))))
    for jobs in alike.values():
        trained = jobs[0][0]._trainer().train([own for _, own in jobs])
        for (model, _), weights in zip(jobs, trained, strict=True):
            model.weights_ = weights
    for detector, (views, pairs) in zip(detectors, plans, strict=True):
        detector._finish(views, [(model, views[rows]) for model, rows in pairs if len(rows)])
        for model, _ in pairs:
            drop_caches(model)

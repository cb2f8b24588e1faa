"""DeepDetector: any deep method behind the detectors' common interface."""

from collections.abc import Iterable, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass
from math import ceil
from typing import Any

import numpy as np
from sklearn.base import OutlierMixin, clone

from manyview.core.calibration import MOST_HELD_OUT, check_rate, evenly_spaced
from manyview.core.checks import check_count, check_number
from manyview.core.devices import scoring_device, training_device
from manyview.core.rows import Rows
from manyview.core.seeds import generator
from manyview.core.splitter import held_out_folds, stretch_count
from manyview.core.stored import drop_caches, stored
from manyview.core.types import Array
from manyview.core.views import Views
from manyview.detect.base import BaseDetector
from manyview.detect.check import Check
from manyview.detect.deep.batches import TrainingSet
from manyview.detect.deep.method import Method
from manyview.detect.deep.missing import GapAwareFusion, in_each_situation
from manyview.detect.deep.networks import ERRORS, Architecture
from manyview.detect.deep.registry import new_method
from manyview.detect.deep.trained import TrainedNetwork
from manyview.detect.deep.trainer import Trainer
from manyview.detect.deep.view_errors import ViewErrors
from manyview.detect.late_fusion import LATE_FUSIONS
from manyview.detect.scorer import Scorer
from manyview.errors import InputError, unknown
from manyview.scikit_learn import ScikitEstimator

_MOST_ROWS_FOR_GAPS = 500


@dataclass
class _Plan:
    """One detector's networks: what each learns from, and the rows that it then scores. The last is kept."""

    views: Views
    trainer: Trainer
    sets: list[TrainingSet]
    scored: Sequence[Array]


@stored("deep.detector", attributes={"scorer_": "network_"}, scorer_=TrainedNetwork, fusion_=GapAwareFusion)
class DeepDetector(BaseDetector, OutlierMixin, ScikitEstimator):
    """Learns normal samples with one of Wang et al.'s multi-view networks, and scores new ones by their errors.

        detector = DeepDetector("sprd", epochs=50).fit(normal)
        detector.anomaly_score(new), detector.predict(new)

    - `method`: a name in `METHODS`, or an object such as `TensorFusion(rank=16)`.
    - `false_alarm_rate`: the share of normal samples that `predict` flags.
    - `hidden`: the layer sizes of each view's encoder. Its decoder is the mirror, and an image-shaped view has
      convolutions around both.
    - `latent`: the size of each view's code.
    - `epochs`, `batch_size`: how many passes training makes over the rows, and how many rows a step takes.
    - `learning_rate`, `weight_decay`: the optimiser's step size, and its penalty on large weights.
    - `error`: "l2" for squared differences, or "l1" for absolute ones.
    - `late_fusion`: joins the views' errors, as in the paper's Table IV: "mean", "min" (the largest error) or "max"
      (the smallest).
    - `views`: splits one table into views, as a dict of name to column names, globs or positions.
    - `scaling`: how each view is scaled: "auto", "standard", "unit", "minmax" or "none".
    - `calibration`: which rows are held out to set the threshold: "kfold" for each fifth in turn, "holdout" for one
      fifth, "auto" to choose by the number of rows, or None for scores with no threshold.
    - `device`: where to train: "auto", "cpu", or a PyTorch device such as "cuda".
    - `random_state`: a seed, for a fit that can be repeated.

    After `fit`:

    - `threshold_`: anomaly scores above it are flagged. `offset_` is its negative, as in scikit-learn.
    - `set_aside_`: always empty, since these methods train on every row that they are given.
    - `view_names_`, `n_features_in_`, `feature_names_in_`: the training views' names, and the columns' count and names.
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

    def view_errors(self, X: Any) -> Array:
        """Samples x views: each view's error over its dimension, as the paper fuses them. NaN where there is none."""
        views = self._new_views(X)
        return np.where(self.fusion_.targets, self.network_.errors(views, scoring_device(self.device)), np.nan)

    def _check_options(self) -> None:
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

    def _fit(self, rows: Rows, groups: Array | None, checks: Sequence[Check] | None) -> Array:
        plan = self._plan(rows.views, groups)
        return self._finish(plan, plan.trainer.train(plan.sets))

    def _plan(self, views: Views, groups: Any) -> _Plan:
        self._check_options()
        method = new_method(self.method)
        method.check(views.names)
        architecture = Architecture(self.schema_.shapes, np.ravel(self.hidden).tolist(), self.latent, self.error)
        device = training_device(self.device)
        trainer = Trainer(method, architecture, self.epochs, self.learning_rate, self.weight_decay, device)
        learned, scored = zip(*self._splits(views, groups), strict=True)
        # Folds start from the kept network's weights and take as many steps, so that their errors stand for its own.
        seed, batches = generator(self.random_state).integers(2**63), ceil(len(learned[-1]) / self.batch_size)
        sets = [TrainingSet(views, rows, self.scaling, generator(seed), batches) for rows in learned]
        return _Plan(views, trainer, sets, scored)

    def _splits(self, views: Views, groups: Any) -> list[tuple[Array, Array]]:
        """For each model, the rows that it learns from and the rows that it scores. The last model is kept."""
        every = np.arange(len(views))
        if self.calibration is None:
            return [(every, evenly_spaced(len(views), 256))]
        count = stretch_count(views, groups)
        folds = held_out_folds(len(views), groups, self.calibration, count)
        if len(folds) == 1 and views.present[~folds[0]].any(0).all():
            return [(every[~folds[0]], every[folds[0]][evenly_spaced(folds[0].sum(), MOST_HELD_OUT)])]
        folds = held_out_folds(len(views), groups, "kfold", count)
        return [*((every[~fold], every[fold]) for fold in folds), (every, every[:0])]

    def _finish(self, plan: _Plan, networks: list[TrainedNetwork]) -> Array:
        """Learn what normal errors look like, as they come and with views taken away, and return their scores."""
        self.network_, device = networks[-1], plan.trainer.device
        scored = [(s, plan.views[rows]) for s, rows in zip(networks, plan.scored, strict=True) if len(rows)]
        errors = np.concatenate([network.errors(rows, device) for network, rows in scored])
        with_gaps = None
        if self.calibration is not None or not plan.views.present.all():
            samples = [(s, rows[evenly_spaced(len(rows), _MOST_ROWS_FOR_GAPS // len(scored))]) for s, rows in scored]
            with_gaps = np.hstack([s.errors(rows, device, in_each_situation(rows.present)) for s, rows in samples])
        targets = self.network_.method.targets(plan.views.names)
        self.fusion_: GapAwareFusion = GapAwareFusion(errors, self.late_fusion, targets, with_gaps)
        drop_caches(self.network_)
        return self.fusion_(errors)

    @property
    def scorer_(self) -> Scorer:  # type: ignore[override]
        """Made anew each time, since `device` may change after the fit."""
        device = scoring_device(self.device)
        return Scorer([ViewErrors(self.network_, self.fusion_, device, self.schema_, self.normal_ranges_)])


def fit_many(
    detector: DeepDetector, datasets: Iterable[Any], random_states: Sequence[Any] | None = None
) -> list[DeepDetector]:
    """`[clone(detector).fit(X) for X in datasets]` but for rounding, and faster: fits of like size train as one.

    `random_states` gives each fit a seed of its own, in place of the detector's.
    """
    datasets = list(datasets)
    seeds = [detector.random_state] * len(datasets) if random_states is None else random_states
    if len(seeds) != len(datasets):
        raise InputError(f"There are {len(datasets)} data sets, but {len(seeds)} random_states.")
    check_rate(detector.false_alarm_rate)
    detectors = [clone(detector).set_params(random_state=deepcopy(seed)) for seed in seeds]
    alike: dict[tuple, list[tuple[DeepDetector, _Plan]]] = {}
    for own, X in zip(detectors, datasets, strict=True):
        own.set_aside_, plan = np.empty(0, int), own._plan(own._training_views(X), groups=None)
        alike.setdefault(tuple(own.schema_.shapes.items()), []).append((own, plan))
    for jobs in alike.values():
        # Plans for views of the same shapes have equal trainers.
        networks = iter(jobs[0][1].trainer.train([rows for _, plan in jobs for rows in plan.sets]))
        for own, plan in jobs:
            own._calibrate_on(plan.views, own._finish(plan, [next(networks) for _ in plan.sets]))
    return detectors

"""The default detector as a scikit-learn estimator, which is how Python users get it."""

from sklearn.base import OutlierMixin

from manyview.detect.detector import PlainDetector
from manyview.scikit_learn import ScikitEstimator


class Detector(PlainDetector, OutlierMixin, ScikitEstimator):
    """The default detector. It needs no tuning, takes numbers, categories and gaps, and says which cell is wrong.

    A sample is anomalous if it is new as a whole, if one view is far out, if its views do not belong together, or if
    one cell is not what the rest of its row suggests.

    Args:
        false_alarm_rate: The share of normal samples to flag. It can be changed after the fit.
        n_landmarks: How many training rows to keep per view, from 2 to 8,192. A narrow table keeps five times as
            many. More see finer detail, and are slower.
        views: For one table, the views to split it into: each name with its column names, globs or positions.
        scaling: "auto" suits each view's comparison to its values. "standard", "unit", "minmax" or "none" forces one
            scaling on all views, which are then judged only as wholes.
        calibration: None gives scores without a threshold. "auto", "kfold" and "holdout" are the same here.
        checks: `Check`s of your own, to join the built-in ones.
        random_state: A seed for the choice of the rows to keep.

    Attributes:
        threshold_: The anomaly score above which a sample is flagged. `offset_` is its negative.
        set_aside_: The positions of the few training rows that were left out as gross faults.
        known_faults_: What was learnt from `anomalies`, or None.
        method_: The version of the method that fitted it. None for a file of model format 1 or 2.
        view_names_: The names of the views.
        view_contributions_: Each view's share of the weight in a sample's novelty, the largest first.
        geometries_: How each view's rows are compared, the main way first: `standard`, `unit` (by direction) or
            `size`. A view of categories alone has none.
        found_views_: For a table with no named views, the groups of columns that go together, the largest first.
        n_features_in_: The number of training columns. `feature_names_in_` has their names, if they had any.

    Example:
        >>> import numpy as np, pandas as pd, manyview as mv
        >>> load = np.random.default_rng(0).uniform(10, 90, 500)
        >>> detector = mv.Detector().fit(pd.DataFrame({"load": load, "flow": 2 * load, "heat": 20 + load / 3}))
        >>> detector.explain(pd.DataFrame({"load": [30.0], "flow": [160.0], "heat": [30.0]})).findings[0][0].name
        'flow'
    """

    stored_as = PlainDetector

    @classmethod
    def of(cls, plain: PlainDetector) -> "Detector":
        """Return a detector with the same settings and fit."""
        detector = cls()
        detector.__dict__.update(vars(plain))
        return plain if isinstance(plain, cls) else detector

"""Estimators among pandas, Polars and scikit-learn's settings."""

from datetime import date

import numpy as np
import pandas as pd
import polars as pl
import pytest
from related import related
from sklearn import config_context
from sklearn.base import clone

import manyview as mv
from manyview.classify import METRICS

VIEWS, Y = related(40, (3, 2))
FRAME = pd.DataFrame(np.hstack(VIEWS), columns=list("abcde"))
CODES = Y % 2


@pytest.fixture
def again(tmp_path):
    def saved_and_loaded(estimator):
        mv.save(estimator, tmp_path / "m.mv")
        return mv.load(tmp_path / "m.mv")

    return saved_and_loaded


@pytest.mark.parametrize("dtype", ["double[pyarrow]", "float[pyarrow]", "int64[pyarrow]", "Float64", "Int64"])
@pytest.mark.parametrize("columns", [["a"], ["a", "b", "c"]])
def test_a_gap_in_an_arrow_backed_or_nullable_frame_is_an_empty_cell(dtype, columns):
    plain = (100 * FRAME[columns]).round()
    plain.iloc[3, 0] = np.nan
    np.testing.assert_array_equal(mv.Views([plain.astype(dtype)])["view1"], plain)


@pytest.mark.parametrize("output", ["pandas", "polars"])
@pytest.mark.parametrize("metric", [None, mv.FishMML(), mv.FishMMLCV(lambda1=[1], lambda2=[0])], ids=repr)
def test_a_classifier_works_and_saves_when_transformers_give_frames(again, output, metric):
    plain = mv.Classifier(metric, random_state=0).fit(FRAME, Y)
    expected = plain.predict_proba(FRAME), plain.kneighbors(FRAME, 1)[1]
    with config_context(transform_output=output):
        loaded = again(clone(plain).fit(FRAME, Y))
        assert isinstance(loaded.transform(FRAME), {"pandas": pd, "polars": pl}[output].DataFrame)
        np.testing.assert_allclose(loaded.predict_proba(FRAME), expected[0], atol=1e-6)
        np.testing.assert_array_equal(loaded.kneighbors(FRAME, 1)[1], expected[1])


def test_set_output_is_saved(again):
    assert isinstance(again(mv.FishMML().set_output(transform="polars").fit(FRAME, Y)).transform(FRAME), pl.DataFrame)


@pytest.mark.parametrize("estimator", [mv.Detector(), mv.Classifier()], ids=repr)
@pytest.mark.filterwarnings("ignore:y has several values")
def test_saving_after_a_request_for_metadata(again, estimator):
    with config_context(enable_metadata_routing=True):
        fitted = clone(estimator).set_fit_request(groups=True).fit(FRAME, Y)
    np.testing.assert_array_equal(again(fitted).p_values(FRAME), fitted.p_values(FRAME))


@pytest.mark.parametrize(
    "names",
    [
        np.array([b"no", b"y\xe9s"]),
        np.array([b"no", b"yes"], object),
        np.array(["2024-01-01", "2024-02-01"], "M8[D]"),
        np.array(["2024-01-01", "2024-02-01"], "M8[ns]"),
        np.array([date(2024, 1, 1), date(2024, 2, 1)]),
        np.array(["no", "yes"], np.dtypes.StringDType()),
    ],
    ids=lambda names: str(names.dtype),
)
def test_labels_of_any_type_are_saved(again, names):
    fitted = mv.Classifier().fit(FRAME, names[CODES])
    np.testing.assert_array_equal(again(fitted).classes_, names, strict=True)
    np.testing.assert_array_equal(again(fitted).predict(FRAME), fitted.predict(FRAME), strict=True)


def test_views_given_as_a_frames_own_columns_are_saved(again):
    fitted = mv.Detector(views={"x": FRAME.columns[:3], "y": {"d", "e"}}).fit(FRAME)
    np.testing.assert_array_equal(again(fitted).anomaly_score(FRAME + 1), fitted.anomaly_score(FRAME + 1))


@pytest.mark.parametrize("cls", [mv.Detector, mv.DeepDetector, mv.Classifier, *METRICS.values()])
@pytest.mark.filterwarnings("ignore:y has several values")
def test_feature_names_in(again, cls):
    estimator = cls(views={"late": [3, 4], "early": [0, 1]})
    estimator.set_params(**{name: 1 for name in ("epochs", "max_iter") if name in estimator.get_params()})
    assert not hasattr(estimator, "feature_names_in_")
    np.testing.assert_array_equal(
        again(estimator.fit(FRAME, Y)).feature_names_in_, np.array(list("abcde"), object), strict=True
    )
    assert estimator.n_features_in_ == 5
    assert not hasattr(estimator.fit(FRAME.set_axis(range(5), axis=1), Y), "feature_names_in_")


def test_feature_names_of_several_frames_follow_the_views():
    detector = mv.Detector().fit({"x": FRAME[["e", "a"]], "y": pl.from_pandas(FRAME[["b"]])})
    assert detector.feature_names_in_.tolist() == ["e", "a", "b"]
    assert not hasattr(detector.fit(VIEWS), "feature_names_in_")

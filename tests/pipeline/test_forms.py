"""One table gives the same results from files, frames and dicts, through a Model or an estimator."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from command_line import run
from orders import FORMS, in_form, orders
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import manyview as mv

TRAIN, NEW = orders(300), orders(60, seed=1)


@pytest.fixture(scope="module")
def model():
    return mv.fit(TRAIN)


def scores(results):
    return results.columns["anomaly_score"]


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_scores(model, form, tmp_path):
    train, new = in_form(TRAIN, form, tmp_path), in_form(NEW, form, tmp_path)
    expected = scores(model.score(NEW))
    np.testing.assert_allclose(scores(model.score(new)), expected, atol=1e-6)
    np.testing.assert_allclose(scores(mv.fit(train).score(NEW)), expected, atol=1e-6)


def test_the_frame_has_the_command_lines_columns(model, tmp_path):
    mv.save(model, tmp_path / "model.mv")
    written = pd.DataFrame(run("score", tmp_path / "model.mv", in_form(NEW, "csv", tmp_path)).rows)
    frame = model.score(NEW).to_frame()
    assert list(frame) == list(written)
    assert frame.order_id.tolist() == NEW.order_id.tolist()
    np.testing.assert_allclose(frame.anomaly_score, written.anomaly_score.astype(float), atol=1e-6)
    assert isinstance(model.score(pl.from_pandas(NEW)).to_frame(), pl.DataFrame)


def test_results_keep_a_pandas_index_even_where_rows_are_sorted_by_time():
    times = pd.date_range("2024-01-01", periods=300, freq="min")
    log = pd.DataFrame({"flow": np.random.default_rng(0).normal(size=300)}, index=times)
    newest_first = log[200:].assign(flow=lambda rows: rows.flow.mask(rows.index == times[-1], 50))[::-1]
    results = mv.fit(log[:200]).score(newest_first).to_frame()
    assert results.timestamp.is_monotonic_increasing
    assert newest_first.join(results).anomaly_score.idxmax() == times[-1]


def test_a_row_scores_the_same_alone_in_any_order_and_with_reordered_columns(model):
    whole = model.score(NEW).to_frame().anomaly_score
    shuffled = NEW.sample(frac=1, random_state=0)[NEW.columns[::-1]]
    np.testing.assert_allclose(model.score(shuffled).to_frame().anomaly_score[NEW.index], whole, atol=1e-6)
    alone = [scores(model.score(row))[0] for row in NEW.to_dict("records")[:9]]
    np.testing.assert_allclose(alone, whole[:9], atol=1e-6)


def test_fit_takes_the_command_lines_options():
    table = TRAIN.assign(state=np.where(np.arange(300) < 280, 0, 1))
    views = {"parcel": ["size", "weight"], "bill": "postage"}
    model = mv.fit(table, label="state", normal=0, views=views, false_alarm_rate=0.1, settings={"n_landmarks": 99})
    assert (model.trained_on.count, model.estimator.n_landmarks, model.estimator.false_alarm_rate) == (280, 99, 0.1)
    assert model.estimator.view_names_ == ["parcel", "bill"]
    predicted = mv.fit(TRAIN, task="classify", label="size").score(NEW).columns["prediction"]
    assert (predicted == NEW["size"])[NEW["size"].notna()].mean() > 0.9


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        (TRAIN, {"grup": "size"}, "did you mean 'group'"),
        (TRAIN, {"backbone": "x"}, "`backbone` does not apply to tables"),
        (TRAIN, {"task": "find"}, "Unknown task"),
        (TRAIN[:0], {}, "no rows"),
        (TRAIN.assign(weight=np.inf), {}, "'weight'.*infinite"),
        (TRAIN.to_dict("list"), {}, "A dict is one row"),
        ([{"a": 1}, 2], {}, "Row 2 is not a dict"),
        (np.ones(9), {}, "a frame or dicts, not ndarray"),
    ],
)
def test_mistakes_are_named(data, options, message):
    with pytest.raises(mv.InputError, match=message):
        mv.fit(data, **options)


def test_a_later_table_must_have_the_features(model):
    with pytest.raises(mv.InputError, match="lacks the column 'postage'"):
        model.score(NEW.drop(columns="postage")).to_frame()


@pytest.mark.parametrize("form", ["pandas", "polars", "dicts"])
def test_a_detector_takes_a_mixed_frame_and_its_file_works_with_the_command_line(form, tmp_path):
    new = NEW.assign(size=NEW["size"].mask(NEW.index == 3, "XXL"))
    detector = mv.Detector(random_state=0).fit(in_form(TRAIN, form, tmp_path))
    flagged = detector.predict(in_form(new, form, tmp_path)) == -1
    assert flagged[3] and flagged.mean() < 0.2
    mv.save(detector, tmp_path / "detector.mv")
    written = run("score", tmp_path / "detector.mv", in_form(new, "csv", tmp_path)).rows
    np.testing.assert_allclose([float(row["anomaly_score"]) for row in written], detector.anomaly_score(new), atol=1e-6)


def test_an_estimator_fitted_on_numbers_reads_its_columns_from_a_file(tmp_path):
    views = {"parcel": ["weight", "items"], "bill": "post*"}
    mv.save(detector := mv.Detector(views=views, random_state=0).fit(TRAIN), tmp_path / "detector.mv")
    written = run("score", tmp_path / "detector.mv", in_form(NEW, "csv", tmp_path)).rows
    np.testing.assert_allclose([float(row["anomaly_score"]) for row in written], detector.anomaly_score(NEW), atol=1e-6)


def test_estimators_take_mixed_frames_inside_a_pipeline():
    table = TRAIN.dropna(subset="size")
    X, heavy = table.drop(columns=["weight", "postage"]), table["size"] == "L"
    assert cross_val_score(make_pipeline(FunctionTransformer(), mv.Classifier()), X, heavy, cv=2).min() > 0.95
    pipeline = make_pipeline(FunctionTransformer(), mv.Detector(views={"parcel": ["size", "weight"]})).fit(table)
    assert (pipeline.predict(NEW.assign(size="S", weight=9.0)) == -1).all()


@pytest.mark.parametrize("extra", ["truth", "duration"])
def test_an_estimator_reads_the_file_that_pandas_writes_of_its_frame(extra, tmp_path):
    column = {"truth": TRAIN.weight > 1, "duration": pd.to_timedelta(TRAIN.weight - 1, "h").mask(TRAIN.index == 3)}
    table = TRAIN[["weight", "postage"]].assign(extra=column[extra])
    mv.save(detector := mv.Detector(random_state=0).fit(table), tmp_path / "detector.mv")
    table.to_csv(tmp_path / "table.csv", index=False)
    written = [
        float(row["anomaly_score"]) for row in run("score", tmp_path / "detector.mv", tmp_path / "table.csv").rows
    ]
    np.testing.assert_allclose(written, detector.anomaly_score(table), atol=1e-3)
    assert mv.fit(tmp_path / "table.csv").source.layout_.kinds == mv.fit(table).source.layout_.kinds


def test_numbers_that_a_frame_calls_categories_are_categories():
    table = TRAIN.assign(depot=pd.Categorical(np.resize([10, 20, 30], 300)))
    model = mv.fit(table)
    assert model.source.layout_.kinds["depot"] == "category"
    assert model.score(NEW.assign(depot=21)).columns["is_anomaly"].all()
    assert mv.fit(table.assign(depot=table.depot.cat.as_ordered())).source.layout_.kinds["depot"] == "number"


def test_a_matrix_is_a_table_without_a_header():
    train, new = (table[["weight", "postage"]] for table in (TRAIN, NEW))
    expected = scores(mv.fit(train).score(new))
    np.testing.assert_allclose(scores(mv.fit(train.to_numpy()).score(new.to_numpy())), expected)
    np.testing.assert_allclose(scores(mv.fit(train).score(new.to_numpy())), expected)


@pytest.mark.parametrize("columns", [["weight", "postage"], ["weight", "postage", "size"]], ids=["numbers", "mixed"])
def test_an_estimator_that_was_fitted_on_a_frame_takes_dicts(columns):
    detector, rows = mv.Detector(random_state=0).fit(TRAIN[columns]), NEW.to_dict("records")
    expected = detector.anomaly_score(NEW[columns])
    np.testing.assert_allclose(detector.anomaly_score(rows), expected, atol=1e-6)
    np.testing.assert_allclose(detector.anomaly_score(rows[0]), expected[:1], atol=1e-4)
    with pytest.raises(mv.InputError, match="lacks the column 'weight'"):
        detector.predict({columns[1]: 3})

import numpy as np
import pytest

import manyview as mv
from manyview.core.fields import Field


def with_score(n, seed, shift=0.0):
    rng = np.random.default_rng(seed)
    views = mv.Views({"look": rng.normal(size=(n, 30)), "patches": rng.normal(shift, size=(n, 1))})
    views.fields = {"look": [Field("look", "image", 0, 30)], "patches": [Field("patches", "score", 0, 1)]}
    return views


@pytest.fixture(scope="module")
def detector(tmp_path_factory):
    path = tmp_path_factory.mktemp("given") / "d.mv"
    mv.save(mv.Detector(random_state=0).fit(with_score(400, 0)), path)
    return mv.load(path)


def test_a_high_score_is_flagged_and_named_and_a_low_one_is_not(detector):
    assert 0.02 < (detector.predict(with_score(1000, 1)) == -1).mean() < 0.08
    assert (detector.predict(with_score(200, 2, -8)) == -1).mean() < 0.03
    high = with_score(50, 3, 6)
    assert (detector.predict(high) == -1).all()
    explanation = detector.explain(high)
    assert set(explanation.top_view) == {findings[0].name for findings in explanation.findings} == {"patches"}


def test_an_open_ended_score_counts_only_when_far_out():
    training = with_score(400, 0)
    training.fields["patches"][0].open_ended = True
    detector = mv.Detector(random_state=0).fit(training)
    assert (detector.predict(with_score(200, 1, 2)) == -1).mean() < 0.25
    assert (detector.predict(with_score(50, 1, 9)) == -1).all()


def test_scores_keep_their_order_far_out(detector):
    assert (detector.anomaly_score(with_score(5, 1, 200)) > detector.anomaly_score(with_score(5, 1, 100))).all()


def test_the_other_views_still_count_and_the_score_may_be_missing(detector):
    views = with_score(20, 1)
    views.blocks["look"] += 3
    views.blocks["patches"][:10] = np.nan
    assert (detector.predict(views) == -1).all()
    assert sum(detector.view_contributions_.values()) == pytest.approx(1)

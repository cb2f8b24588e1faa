import threading

import numpy as np
import pytest
from related import related
from threadpoolctl import threadpool_info, threadpool_limits

import manyview as mv
from manyview.core.threads import in_threads


def matrix_threads():
    return [one["num_threads"] for one in threadpool_info() if one["user_api"] == "blas"]


@pytest.fixture
def four_cores():
    with threadpool_limits(4, "blas"):
        yield


def test_results_keep_their_order_however_deep_the_calls(four_cores):
    found = in_threads(lambda i: in_threads(lambda j: 10 * i + j, range(10)), range(10))
    assert np.ravel(found).tolist() == list(range(100))


def test_items_are_worked_on_at_once(four_cores):
    meeting = threading.Barrier(2, timeout=60)
    assert sorted(in_threads(lambda _: meeting.wait(), range(2))) == [0, 1]


def test_a_limit_of_one_thread_holds():
    with threadpool_limits(1, "blas"):
        assert set(in_threads(lambda _: threading.get_ident(), range(20))) == {threading.get_ident()}


@pytest.mark.parametrize("failing", [0, 7])
def test_an_error_reaches_the_caller_and_leaves_the_limit_as_it_was(four_cores, failing):
    before = matrix_threads()
    with pytest.raises(ZeroDivisionError):
        in_threads(lambda i: 1 / (i - failing), range(8))
    assert matrix_threads() == before


def test_a_detector_scores_the_same_on_one_core_and_on_four():
    views = mv.Views(related(7000)[0])
    scores = []
    for cores in (1, 4):
        with threadpool_limits(cores, "blas"):
            scores.append(mv.Detector(random_state=0).fit(views[:2500]).anomaly_score(views[2500:]))
    assert scores[0] == pytest.approx(scores[1], abs=1e-3)

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from related import related
from scipy import signal, sparse, stats

import manyview as mv
from manyview.core.calibration import Calibrator, discoveries
from manyview.core.files import atomic_output
from manyview.core.splitter import held_out_folds, stretch_count, without_copies


@given(st.lists(st.integers(0, 30), min_size=1, max_size=60), st.sampled_from([0.01, 0.05, 0.1, 0.25, 1 / 3]))
def test_the_threshold_agrees_with_the_p_values(held_out, rate):
    calibrator, scores = Calibrator(np.array(held_out)), np.arange(-1, 32, 0.5)
    p_values = calibrator.p_values(scores)
    assert p_values.tolist() == [(1 + sum(h >= s for h in held_out)) / (1 + len(held_out)) for s in scores]
    np.testing.assert_array_equal(scores > calibrator.threshold(rate), p_values <= rate)


@pytest.mark.parametrize("draw", ["standard_normal", "standard_exponential", "lognormal"])
def test_p_values_beyond_the_held_out_scores_keep_falling_and_stay_valid(draw):
    sample = getattr(np.random.default_rng(0), draw)
    new = sample(size=200_000)
    calibrators = [Calibrator(sample(size=1000)) for _ in range(30)]
    assert np.mean([one.p_values(new[new > 2]) <= 1e-4 for one in calibrators], axis=0).sum() < 2e-4 * len(new)
    one, far = calibrators[0], np.array([1e2, 1e4, 1e6])
    assert (np.diff(one.p_values(far)) < 0).all()
    assert one.p_values(far)[-1] < 1e-7
    assert one.p_values(np.array([one.threshold(1e-5)])) == pytest.approx(1e-5)


@given(st.lists(st.integers(0, 25), min_size=2, max_size=80).filter(lambda groups: len(set(groups)) > 1))
def test_folds_cover_every_row_once_and_never_split_a_group(groups):
    folds, groups = held_out_folds(len(groups), groups), np.array(groups)
    assert (np.sum(folds, axis=0) == 1).all()
    assert all(fold.any() and not fold.all() and set(groups[fold]).isdisjoint(groups[~fold]) for fold in folds)


def test_many_rows_get_one_hold_out():
    assert [fold.mean() for fold in held_out_folds(10_000)] == [0.2]


@given(st.lists(st.floats(1e-4, 1), min_size=1, max_size=30))
def test_discoveries_follow_benjamini_and_hochberg(p_values):
    adjusted = stats.false_discovery_control(p_values)
    clear = np.abs(adjusted - 0.2) > 1e-9
    np.testing.assert_array_equal(discoveries(np.array(p_values), 0.2)[clear], (adjusted <= 0.2)[clear])


def test_stretches_are_long_in_a_wandering_log_and_short_in_a_sorted_file():
    (table, *_), labels = related(600)
    wandering, forgetful = (signal.lfilter([1], [1, -memory], table, axis=0) for memory in (0.95, 0.5))
    tables = [wandering, sparse.csr_array(wandering), forgetful, table, table[np.argsort(labels)]]
    assert [stretch_count(mv.Views([rows]), None) for rows in tables] == [5, 5, 20, 20, 600]


def test_rows_that_repeat_by_chance_are_not_taken_for_copies():
    rng = np.random.default_rng(0)
    for values, columns in ((2, 4), (2, 10), (3, 7), (10, 3)):
        table = rng.integers(values, size=(1000, columns))
        assert without_copies(mv.Views([table])) is None
        assert len(without_copies(mv.Views([np.tile(rng.normal(size=table.shape), (2, 1))]))) == 1000


def test_a_failed_write_leaves_the_earlier_file(tmp_path):
    (path := tmp_path / "out.csv").write_text("earlier")
    with pytest.raises(KeyboardInterrupt), atomic_output(path) as temporary:
        temporary.write_text("half")
        raise KeyboardInterrupt
    assert [(file.name, file.read_text()) for file in tmp_path.iterdir()] == [("out.csv", "earlier")]

from dataclasses import replace

import numpy as np
import pytest
from benchmark.toys import clusters
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

import manyview as mv
from manyview.benchmark import Classification, GivenSplit, Mismatch, OneVsRest


@given(st.lists(st.integers(4, 25), min_size=2, max_size=5), st.integers(0, 99))
def test_one_vs_rest_trains_on_70_percent_of_one_class_and_tests_on_all_else(sizes, seed):
    data = clusters(sizes)
    cases = OneVsRest(repeats=1, seed=seed).cases(data)
    assert [case.normal for case in cases] == [str(label + 1) for label in range(len(sizes))]
    for case, size in zip(cases, sizes, strict=True):
        assert set(data.labels[case.train]) == {int(case.normal)}
        assert len(case.train) == 7 * size // 10
        assert sorted([*case.train, *case.test]) == list(range(len(data)))
        assert (case.truth == (data.labels[case.test] != int(case.normal))).all()


def test_the_first_ten_large_classes_are_taken_in_numeric_order():
    data = clusters([5, *[9] * 12])
    assert [case.normal for case in OneVsRest(repeats=1, min_class_size=9).cases(data)] == [*map(str, range(2, 12))]
    assert [case.normal for case in OneVsRest(repeats=1).cases(data)] == [*map(str, range(1, 11))]


def test_a_stray_label_is_only_an_anomaly():
    assert [case.normal for case in OneVsRest(repeats=1).cases(clusters([1, 9, 9]))] == ["2", "3"]


def test_repeats_differ_and_each_depends_on_its_seed_alone():
    cases = Classification().cases(clusters())
    assert len({tuple(case.train) for case in cases}) == 10
    assert [len(cases[0].train), len(cases[0].test)] == [72, 18]
    assert (Classification(repeats=1, seed=3).cases(clusters())[0].train == cases[3].train).all()


@pytest.mark.parametrize("protocol", [OneVsRest(), GivenSplit([1]), Mismatch(), Classification()], ids=repr)
def test_a_given_split_is_kept_and_run_once(protocol):
    data = clusters(split=np.tile(["train", "test", "validation"], 30))
    for case in protocol.cases(data):
        assert set(data.split[case.train]) == {"train"}
        assert (case.test == np.flatnonzero(data.split == "test")).all()
        assert case.repeat == 0


def test_unlabelled_rows_train_a_given_split_and_are_never_tested():
    labels = np.array([""] * 40 + ["good", "bad"] * 25)
    (case,) = GivenSplit("good").cases(clusters(labels=labels, split=np.repeat(["train", "test"], [30, 60])))
    assert case.train.tolist() == list(range(30))
    assert case.test.tolist() == list(range(40, 90))
    assert case.truth.tolist() == [False, True] * 25


@pytest.mark.parametrize("protocol", [OneVsRest(), Mismatch(), Classification()], ids=repr)
def test_related_rows_stay_on_one_side(protocol):
    data = clusters(groups=np.arange(90) // 4)
    for case in protocol.cases(data):
        assert not set(data.groups[case.train]) & set(data.groups[case.test])


def test_rows_with_no_view_are_left_out_and_sizes_are_capped():
    data = clusters()
    for block in data.views.blocks.values():
        block[:5] = np.nan
    for case in Classification(max_train=20, max_test=8).cases(data):
        assert (len(case.train), len(case.test)) == (20, 8)
        assert min(*case.train, *case.test) >= 5


def test_a_mismatch_takes_one_view_from_a_held_out_row_of_another_class():
    data = clusters((100, 100))
    blank = sparse.csr_array((200, 4))
    data = replace(data, views=mv.Views({**data.views.blocks, "blank": blank}))
    (case,) = Mismatch(repeats=1).cases(data)
    changed = np.column_stack(
        [(case.test_views(data.views)[name] != data.views[name][case.test]).sum(1) > 0 for name in data.views.names]
    )
    assert case.truth.sum() == 15
    assert (changed.sum(1) == case.truth).all()
    assert set(case.donors.ravel()) <= set(case.test)
    assert (data.labels[case.donors[changed]] != data.labels[case.test[case.truth]]).all()


def test_mismatch_needs_no_labels():
    assert Mismatch(repeats=1).cases(clusters(labels=None))[0].truth.sum() == 6


@pytest.mark.parametrize(
    ("protocol", "data", "message"),
    [
        (OneVsRest(), clusters(labels=None), "`label"),
        (OneVsRest(), clusters(labels=np.ones(90)), "two kinds of row"),
        (OneVsRest(repeats=0), clusters(), "repeats must be at least 1"),
        (GivenSplit(), clusters(), "`normal"),
        (GivenSplit([7]), clusters(), "No row has the label '7'"),
        (Mismatch(), clusters(views=mv.Views([np.eye(90)])), "at least two"),
    ],
)
def test_mistakes_are_named(protocol, data, message):
    with pytest.raises(mv.InputError, match=message):
        protocol.cases(data)

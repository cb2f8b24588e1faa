import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from related import words
from scipy import sparse

from manyview.core.blocks import as_sparse, dense
from manyview.core.columns import ColumnStats
from manyview.core.scaling import SCALINGS, Scaler

tables = arrays(float, (7, 4), elements=st.sampled_from([0, 0, 1, -2.5, 40, np.nan]))


@given(tables, tables, st.sampled_from(SCALINGS))
def test_sparse_and_dense_scale_alike(train, new, scaling):
    expected = Scaler(train, scaling).transform(new)
    found = Scaler(sparse.csr_array(train), scaling).transform(as_sparse(new))
    assert np.isfinite(expected).all()
    np.testing.assert_allclose(dense(found), expected, rtol=1e-5, atol=1e-5)


def test_statistics_survive_a_large_offset():
    table = np.random.default_rng(0).normal(1e9, 1, (500, 2))
    np.testing.assert_allclose(ColumnStats.of(table).std, (table - 1e9).std(0), rtol=1e-9)


def test_minmax_is_the_papers_formula():
    train, new = np.array([[0.0, 5], [2, 5]]), np.array([[1.5, 6]])
    expected = 2 * (new - train.min(0)) / (np.ptp(train, axis=0) + 1e-8) - 1
    np.testing.assert_allclose(Scaler(train, "minmax").transform(new), expected, rtol=1e-6)


@pytest.mark.parametrize("constant", [0.0, 0.3, 1e6])
def test_a_change_in_a_constant_is_evidence_and_rounding_is_not(constant):
    rounding = np.resize([0, 0.1 + 0.2 - 0.3], 100)
    scaler = Scaler(np.c_[constant + rounding, np.arange(100)])
    new = np.array([[np.float32(constant), 0], [constant + 1e-12, 0], [constant + 1, 0]])
    assert scaler.transform(new)[:, 0].tolist() == [0, 0, 10]


def test_words_get_unit_length_and_stay_sparse():
    counts = sparse.csr_array(words(20))
    scaled = Scaler(counts).transform(counts)
    np.testing.assert_allclose(sparse.linalg.norm(scaled, axis=1), 1, rtol=1e-6)


def test_measurements_among_many_categories_are_standardised():
    rng = np.random.default_rng(0)
    assert Scaler(np.c_[np.eye(90)[rng.integers(90, size=500)], rng.normal(1e5, 100, 500)]).kind == "standard"

import numpy as np
import pytest
from scipy.spatial.distance import cdist

from manyview.core.local_index import LocalIndex
from manyview.core.neighbours import NeighbourIndex, smallest


@pytest.mark.parametrize(("count", "width", "on_grid"), [(30, 3, True), (900, 5, False), (900, 60, True)])
def test_finds_the_nearest_rows(count, width, on_grid):
    rng = np.random.default_rng(0)
    references, points = rng.normal(size=(count, width)), rng.normal(size=(40, width))
    found = NeighbourIndex(references, on_grid=on_grid).nearest(points, 5)
    assert np.sqrt(found.squared) == pytest.approx(np.sort(cdist(points, references))[:, :5], abs=0.02)


def test_a_gap_is_left_out_of_the_distance():
    rng = np.random.default_rng(0)
    references, points = rng.normal(size=(200, 4)), rng.normal(size=(20, 4))
    points[:, 3] = np.nan
    found = NeighbourIndex(references).nearest(points, 1)
    assert (found.positions[:, 0] == cdist(points[:, :3], references[:, :3]).argmin(1)).all()


def test_a_row_sees_no_reference_with_its_own_label():
    rows, labels = np.random.default_rng(0).normal(size=(100, 3)), np.arange(100) // 10
    index = NeighbourIndex(rows)
    assert (labels[index.nearest(rows, 5, apart=(labels, labels)).positions] != labels[:, None]).all()


def test_ties_fall_the_same_way_in_any_batch():
    rows = np.random.default_rng(0).integers(0, 3, (1000, 6)) / 3
    index = NeighbourIndex(rows[:900])
    alone = [index.nearest(row[None], 10).positions[0] for row in rows[900:]]
    assert (index.nearest(rows[900:], 10).positions == alone).all()


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("width", [7, 200, 1024, 5000])
def test_the_smallest_are_those_of_a_sort_among_ties_zeros_and_infinities(dtype, width):
    rng = np.random.default_rng(width)
    distances = (rng.integers(-20, 200, (50, width)) / 7).astype(dtype)
    distances[25:] = distances[25:].clip(0)
    distances[::2, 6:] = np.inf
    positions, values = smallest(distances, 5)
    assert (values == np.sort(distances)[:, :5]).all()
    assert (np.diff(np.sort(positions)) > 0).all()


def listed_index(rows):
    index = LocalIndex(rows[:3000])
    index.fit_lists(rows[3000:4000], index.nearest(rows[3000:4000], 10))
    return index


@pytest.mark.parametrize(("latent", "width"), [(3, 3), (5, 60)])
def test_lists_hold_nearly_all_neighbours_and_the_same_in_any_batch(latent, width):
    rng = np.random.default_rng(0)
    rows = (rng.normal(size=(5000, latent)) @ rng.normal(size=(latent, width)) / latent**0.5).round(1)
    rows[4000::7, 0] = np.nan
    index, new = listed_index(rows), rows[4000:]
    found, exact = index.nearest(new, 10), NeighbourIndex(rows[:3000]).nearest(new, 10)
    assert 0 < index.listed < 1000
    assert np.mean(found.squared <= exact.squared[:, -1:]) > 0.99
    assert (found.positions[::7] == exact.positions[::7]).all()
    for row in range(30):
        alone = index.nearest(new[[row]], 10)
        assert (alone.positions == found.positions[row]).all()
        assert (alone.squared == found.squared[row]).all()


def test_rows_without_structure_get_the_exact_search():
    assert listed_index(np.random.default_rng(0).normal(size=(4000, 40))).listed == 0


def test_no_rows_have_no_neighbours():
    assert smallest(np.empty((0, 1024)), 5)[0].shape == (0, 5)

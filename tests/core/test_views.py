import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import manyview as mv
from manyview.core.inputs import as_views

TABLE = np.arange(12.0).reshape(4, 3)


def test_rows_are_taken_from_every_view():
    views = mv.Views({"dense": TABLE, "sparse": sparse.coo_array(TABLE), "image": TABLE.reshape(4, 1, 3, 1)})
    assert views.shape == (4, 9)
    for key in ([1, 3], np.array([False, True, False, True]), slice(1, None, 2), ([1, 3], ...)):
        np.testing.assert_array_equal(np.asarray(views[key]), np.tile(TABLE[[1, 3]], 3))
    assert len(views[2]) == 1
    assert len(views[[]]) == 0


@pytest.mark.parametrize("store", [np.asarray, sparse.csr_array, pd.DataFrame])
def test_only_a_whole_row_of_nan_is_a_missing_view(store):
    gapped = TABLE.copy()
    gapped[1], gapped[2, 0] = np.nan, np.nan
    assert mv.Views([store(gapped)]).present[:, 0].tolist() == [True, False, True, True]


def test_masked_and_nullable_cells_are_empty():
    frame = pd.DataFrame({"n": pd.array([1, None], "Int64"), "flag": [True, False]})
    np.testing.assert_array_equal(mv.Views([frame])["view1"], [[1, 1], [np.nan, 0]])
    np.testing.assert_array_equal(mv.Views([np.ma.masked_equal([[1, 9]], 9)])["view1"], [[1, np.nan]])


def test_a_list_of_rows_is_one_table_and_a_list_of_tables_is_views():
    assert as_views(TABLE.tolist()).widths == as_views(list(TABLE)).widths == [3]
    assert as_views([TABLE.tolist(), TABLE[:, :2].tolist()]).widths == [3, 2]


def test_a_frame_with_numbered_columns_is_split_by_position():
    assert as_views(pd.DataFrame(TABLE), {"a": [0, 1], "b": [2]})["b"].ravel().tolist() == [2, 5, 8, 11]


@pytest.mark.parametrize(
    ("data", "groups", "message"),
    [
        (pd.DataFrame({"x": [1], "site": ["north"]}), None, "'site'.*not numbers"),
        (pd.DataFrame({"speed": [1]}), {"a": ["sped"]}, "did you mean 'speed'"),
        (pd.DataFrame([[1, 2]], columns=["x", "x"]), None, "two columns with one name"),
        (TABLE, {"a": [3]}, "column 3, but the table has 3"),
        (TABLE, {"a": ["x"]}, "no column names"),
        ({"a": np.ones(3)}, None, "'a' has shape"),
        ({"a": [[1, 2], [3]]}, None, "'a' is not a table of numbers"),
        ({}, None, "no views"),
    ],
)
def test_bad_input_is_explained(data, groups, message):
    with pytest.raises(mv.InputError, match=message):
        as_views(data, groups)

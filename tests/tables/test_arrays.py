"""Research files, and the data set format."""

import h5py
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import io, sparse

import manyview as mv
from manyview.core.blocks import dense
from manyview.io.arrays import native
from manyview.io.arrays.mat73 import save_mat73

_rng = np.random.default_rng(0)
A, B, SQUARE = _rng.random((6, 3)), _rng.random((6, 4)), _rng.random((6, 6))
Y = np.array([1, 1, 2, 2, 3, 3])


def cell(*items):
    array = np.empty(len(items), object)
    for i, item in enumerate(items):
        array[i] = item
    return array


def read_mat(folder, variables, **options):
    io.savemat(folder / "a.mat", variables, do_compression=True)
    return mv.read(folder / "a.mat", **options)


def assert_views(data, *expected):
    assert len(data.views.names) == len(expected)
    for block, values in zip(data.views.blocks.values(), expected, strict=True):
        np.testing.assert_array_equal(dense(block), values)


@pytest.mark.parametrize(
    "variables",
    [
        {"X": cell(A, B, SQUARE), "Y": Y},
        {"fea": cell(A.T, B.T, SQUARE.T), "gt": Y[:, None], "W": SQUARE},
        {"data": cell(*map(sparse.csc_array, (A.T, B.T, SQUARE.T))), "truelabel": cell(Y, Y, Y)},
        {"X1": A, "X2": B, "X3": SQUARE, "truth": Y.astype(float), "sigma": 0.5, "basis": np.eye(2)},
        {"study": {"views": cell(A, B, SQUARE), "labels": Y}},
        {"X": cell(A, B, SQUARE), "Y": np.eye(3)[Y - 1]},
        {"X": cell(A, B, SQUARE), "kind": Y},
    ],
)
def test_layouts(tmp_path, variables):
    data = read_mat(tmp_path, variables)
    assert_views(data, A, B, SQUARE)
    assert data.labels.tolist() == Y.tolist()


def test_mixed_orientation_and_a_second_view_called_y(tmp_path):
    data = read_mat(tmp_path, {"X": A, "Y": B.T})
    assert_views(data, A, B)
    assert data.labels is None


def test_the_papers_layout_in_both_versions(tmp_path):
    names = {"view_meaning": ["shape", "hue"], "class_meaning": ["cat", "dog", "éland"]}
    save_mat73(
        {"X": [A.T, B.T], "Y": Y} | {k: [np.array([x]) for x in v] for k, v in names.items()}, tmp_path / "b.mat"
    )
    old = read_mat(tmp_path, {"X": cell(A.T, B.T), "Y": Y} | {k: cell(*v) for k, v in names.items()})
    for data in (old, mv.read(tmp_path / "b.mat")):
        assert_views(data, A, B)
        assert data.views.names == ["shape", "hue"]
        assert data.class_names == {"1": "cat", "2": "dog", "3": "éland"}


@pytest.mark.parametrize(
    "variables",
    [
        {"Xtra": cell(A[:4].T, B[:4].T), "Xtes": cell(A[4:].T, B[4:].T), "Ytra": Y[:4], "Ytes": Y[4:]},
        {"x1_train": A[:4], "x2_train": B[:4], "x1_test": A[4:], "x2_test": B[4:], "gt_train": Y[:4], "gt_test": Y[4:]},
        {"X": cell(A, B), "Y": Y, "train_idx": [1, 2, 3, 4], "test_idx": [5, 6]},
        {"X": cell(A, B), "Y": Y, "train_mask": Y < 3, "test_mask": Y == 3},
        {"train": {"X": cell(A[:4], B[:4]), "y": Y[:4]}, "test": {"X": cell(A[4:], B[4:]), "y": Y[4:]}},
    ],
)
def test_given_splits(tmp_path, variables):
    data = read_mat(tmp_path, variables)
    assert_views(data, A, B)
    assert data.labels.tolist() == Y.tolist()
    assert data.split.tolist() == ["train"] * 4 + ["test"] * 2


def test_options_pick_labels_views_and_columns(tmp_path):
    variables = {"a": A, "b": B, "coarse": Y // 2, "fine": Y}
    assert read_mat(tmp_path, variables).labels is None
    assert read_mat(tmp_path, variables, label="fine").labels.tolist() == Y.tolist()
    assert_views(read_mat(tmp_path, variables, ignore="a"), B)
    assert_views(read_mat(tmp_path, {"X": B}, view=["p=1", "q=2-4"]), B[:, :1], B[:, 1:])
    assert_views(read_mat(tmp_path, {"X": B.T}, transpose=True), B)


@pytest.mark.parametrize(
    ("variables", "message"),
    [
        ({"X": cell(A, B[:5]), "Y": Y}, "X{2} is 5 x 4"),
        ({"note": "hello", "k": 3}, "no matrix"),
        ({"p": cell(A, B), "q": cell(A, B)}, "several cell arrays"),
    ],
)
def test_layouts_that_cannot_be_read(tmp_path, variables, message):
    with pytest.raises(mv.InputError, match=message.replace("{", r"\{")):
        read_mat(tmp_path, variables)


def test_a_file_a_view_in_any_array_format(tmp_path):
    np.save(tmp_path / "a.npy", A)
    sparse.save_npz(tmp_path / "b.npz", sparse.csc_array(B))
    io.mmwrite(tmp_path / "c.mtx", sparse.coo_array(SQUARE))
    with h5py.File(tmp_path / "d.h5", "w") as file:
        file["features"] = A
    np.save(tmp_path / "y.npy", Y)
    data = mv.read(tmp_path, labels=tmp_path / "y.npy")
    assert data.views.names == list("abcd")
    assert_views(data, A, B, SQUARE, A)
    assert data.labels.tolist() == Y.tolist()


def test_arrays_of_one_shape_are_an_open_question(tmp_path):
    np.save(tmp_path / "a.npy", A)
    np.save(tmp_path / "b.npy", A + 1)
    with pytest.raises(mv.InputError, match="`combine"):
        mv.read(tmp_path)
    assert_views(mv.read(tmp_path, combine="views"), A, A + 1)
    assert_views(mv.read(tmp_path, combine="rows"), np.r_[A, A + 1])


_texts = st.text(st.characters(exclude_categories=["Cs"], exclude_characters="\0"), max_size=4)


@given(st.sampled_from([".mat", ".npz"]), st.lists(_texts, min_size=1, max_size=4), st.sampled_from("fdB?"), _texts)
def test_write_and_read_give_the_same_data_set(tmp_path_factory, suffix, ids, dtype, name):
    n, rng = len(ids), np.random.default_rng(0)
    blocks = {
        f"pixels{name}": (9 * rng.random((n, 2, 3, 1))).astype(dtype),
        "words": sparse.random_array((n, 5), density=0.3, rng=rng, dtype="f4"),
        "one": np.where(rng.random((n, 1)) < 0.5, np.nan, 1.0),
    }
    data = mv.Dataset(
        views=mv.Views(blocks, {"one": ["x"]}),
        ids=np.array(ids, object),
        labels=np.arange(n),
        class_names={"0": name},
        split=np.resize(["train", "test"], n),
        groups=np.array(ids),
        carried={"frame": np.arange(n) / 2, name: np.array(ids, object)},
    )
    mv.write(data, path := tmp_path_factory.mktemp("sets") / f"set{suffix}")
    back = mv.read(path)
    assert_views(back, *map(dense, blocks.values()))
    assert (repr(back.views), back.views.columns) == (repr(data.views), data.views.columns)
    assert [block.dtype for block in back.views.blocks.values()] == [block.dtype for block in blocks.values()]
    for field in ("ids", "labels", "split", "groups"):
        assert getattr(back, field).tolist() == getattr(data, field).tolist()
    assert back.class_names == data.class_names
    assert {k: v.tolist() for k, v in back.carried.items()} == {k: v.tolist() for k, v in data.carried.items()}


def test_a_written_mat_file_has_matlabs_header(tmp_path):
    mv.write([A, B], tmp_path / "a.mat")
    assert io.matlab.matfile_version(tmp_path / "a.mat") == (2, 0)


def test_a_newer_data_set_is_refused(tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(native, "FORMAT_VERSION", 2)
        mv.write({"a": A}, tmp_path / "a.npz")
    with pytest.raises(mv.InputError, match="upgrade"):
        mv.read(tmp_path / "a.npz")


@pytest.mark.parametrize(
    ("name", "n", "widths"),
    [
        ("layouts/3sources_named_views", 169, [3560, 3631, 3068]),
        ("layouts/BBC4view_scipy_fails", 685, [4659, 4633, 4665, 4684]),
        ("layouts/Cora_named_mixed_orientation", 2708, [2708, 1433, 2706, 2706]),
        ("layouts/Reuters_fea_gt_sparse", 1200, [2000] * 5),
        ("layouts/Wikipedia_with_names", 2866, [128, 10]),
        ("layouts/synth3views_X1_X2_X3", 1000, [2, 2, 2]),
        ("layouts/uci_train_test_split", 2000, [6, 240, 47]),
        ("features/bdgp", 2500, [1000, 500, 250]),
        ("features/handwritten", 2000, [240, 76, 216, 47, 64, 6]),
    ],
)
def test_researchers_files(data_dir, name, n, widths):
    data = mv.read(data_dir / f"{name}.mat")
    assert (len(data.views), len(data.labels), data.views.widths) == (n, n, widths)


@pytest.mark.parametrize("form", ["npz", "fixed", "variable"])
@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_labels_stored_as_bytes(tmp_path, form, encoding):
    words = ["café", "thé", "café", "tea"]
    labels, values = np.array([word.encode(encoding) for word in words]), np.arange(12.0).reshape(4, 3)
    if form == "npz":
        np.savez(path := tmp_path / "a.npz", X=values, y=labels)
    else:
        with h5py.File(path := tmp_path / "a.h5", "w") as file:
            file.update(X=values, y=labels if form == "fixed" else labels.tolist())
    assert mv.read(path).labels.tolist() == words


def test_hdf5_with_parts_that_hold_no_data(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["type"] = np.dtype("f4")
        file.create_dataset("X", data=np.arange(12).reshape(4, 3), dtype=file["type"])
        file.update(null=h5py.Empty("f8"), no_text=h5py.Empty(h5py.string_dtype()), no_rows=np.empty((0, 3)))
        file.create_dataset("unset", (2,), h5py.ref_dtype)
        file.create_group("group")
    assert mv.read(tmp_path / "a.h5").views["X"].tolist() == np.arange(12).reshape(4, 3).tolist()


def test_a_matlab_object_in_mat73_is_named_in_a_note(tmp_path):
    with h5py.File(tmp_path / "a.mat", "w") as file:
        file["readings"] = np.ones((1, 6), "u4")
        file["readings"].attrs.update(MATLAB_class=np.bytes_("table"), MATLAB_object_decode=3)
    with pytest.raises(mv.InputError, match="left out the MATLAB object 'readings'"):
        mv.read(tmp_path / "a.mat")
    with h5py.File(tmp_path / "a.mat", "a") as file:
        file["X"] = np.eye(3)
    assert any("MATLAB object 'readings'" in note for note in mv.read(tmp_path / "a.mat").notes)

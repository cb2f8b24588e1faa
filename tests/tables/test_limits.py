"""Damaged files, and small files that claim huge arrays, are refused. No code from a file runs."""

import io
import struct
import tracemalloc
import zipfile
import zlib
from functools import cache

import h5py
import numpy as np
import polars as pl
import pytest
import scipy.io
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from table_files import NAMES, VALUES, save_workbook

import manyview as mv

HUGE = 2**30


def npy_header(shape):
    file = io.BytesIO()
    np.lib.format.write_array_header_1_0(file, {"descr": "<f8", "fortran_order": False, "shape": shape})
    return file.getvalue()


def mat5(value, **options):
    file = io.BytesIO()
    scipy.io.savemat(file, {"X": value}, **options)
    return file.getvalue()


def huge_npy(path):
    path.write_bytes(npy_header((HUGE, 100)))


def huge_npz(path):
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("X.npy", npy_header((HUGE, 100)))


def huge_sparse_npz(path):
    sparse.save_npz(path, sparse.coo_array((HUGE, HUGE)))


def huge_dense_mtx(path):
    path.write_text(f"%%MatrixMarket matrix array real general\n{HUGE} 9\n1\n")


def huge_sparse_mtx(path):
    path.write_text(f"%%MatrixMarket matrix coordinate real general\n{HUGE} 9 1\n1 1 1\n")


def huge_packed_mat(path):
    packed = zlib.compress(struct.pack("<II", 14, 3 * HUGE) + bytes(1000))
    path.write_bytes(mat5(VALUES)[:128] + struct.pack("<II", 15, len(packed)) + packed)


def huge_cell_mat(path):
    content = mat5(np.array([VALUES, "a", "b"], object))
    path.write_bytes(content.replace(struct.pack("<ii", 1, 3), struct.pack("<ii", 1, HUGE), 1))


def huge_sparse_mat(path):
    path.write_bytes(mat5(sparse.csc_array((HUGE, 3))))


def huge_hdf5_mat(path):
    with h5py.File(path, "w") as file:
        file.create_dataset("X", (HUGE, 100), "f8", chunks=(100, 100))


def endless_hdf5_mat(path):
    with h5py.File(path, "w") as file:
        cell = file.create_dataset("X", (9,), h5py.ref_dtype)
        cell[:] = cell.ref


def far_corner_xlsx(path):
    with zipfile.ZipFile(save_workbook(path.parent, Data=[["a"], [1], [2]])) as book, zipfile.ZipFile(path, "w") as out:
        for name in book.namelist():
            out.writestr(name, book.read(name).replace(b'r="A3"', b'r="XFD1048576"'))


def huge_parquet(path):
    def varint(n):
        return bytes([n & 127 | 128]) + varint(n >> 7) if n > 127 else bytes([n])

    pl.DataFrame({"x": np.zeros(12345)}).write_parquet(path)
    content = path.read_bytes()
    start = len(content) - 8 - struct.unpack("<I", content[-8:-4])[0]
    footer = content[start:-8].replace(varint(2 * 12345), varint(2 * 50 * HUGE))
    path.write_bytes(content[:start] + footer + struct.pack("<I", len(footer)) + b"PAR1")


@pytest.mark.parametrize(
    "make",
    [
        *(huge_npy, huge_npz, huge_sparse_npz, huge_dense_mtx, huge_sparse_mtx, huge_packed_mat, huge_cell_mat),
        *(huge_sparse_mat, huge_hdf5_mat, endless_hdf5_mat, far_corner_xlsx, huge_parquet),
    ],
)
def test_a_huge_claim_is_refused_before_the_memory_is_taken(tmp_path, make):
    make(path := tmp_path / f"claim.{make.__name__.rpartition('_')[2]}")
    tracemalloc.start()
    try:
        with pytest.raises(
            mv.InputError, match="damaged" if make in (huge_cell_mat, endless_hdf5_mat) else "claims to"
        ):
            mv.read(path)
        assert tracemalloc.get_traced_memory()[1] < 50e6
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("entry", [b"1 1 1.5\0\n2 2 1\n", b"1 1 3.05E"])
def test_matrix_market_damage_that_would_crash_scipy(tmp_path, entry):
    (tmp_path / "a.mtx").write_bytes(b"%%MatrixMarket matrix coordinate real general\n2 2 2\n" + entry)
    with pytest.raises(mv.InputError, match="damaged"):
        mv.read(tmp_path / "a.mtx")


class OpensAFile:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return open, (str(self.path), "w")


@pytest.mark.parametrize(("name", "save"), [("a.npy", np.save), ("a.npz", np.savez)])
def test_pickles_are_not_loaded(tmp_path, name, save):
    save(tmp_path / name, np.array([OpensAFile(tmp_path / "ran")]))
    with pytest.raises(mv.InputError, match="pickled"):
        mv.read(tmp_path / name)
    assert not (tmp_path / "ran").exists()


def test_hdf5_cannot_read_other_files(tmp_path):
    (tmp_path / "private").write_bytes(bytes(32))
    with h5py.File(tmp_path / "a.mat", "w") as file:
        file.create_dataset("X", (2, 2), "f8", external=[(tmp_path / "private", 0, 32)])
    with pytest.raises(mv.InputError, match="in other files"):
        mv.read(tmp_path / "a.mat")


@cache
def sound_files(folder):
    views = {"a": VALUES, "b": sparse.csr_array(VALUES)}
    scipy.io.savemat(folder / "five.mat", {"X": np.array([VALUES, views["b"]], object), "s": {"names": "ab"}})
    scipy.io.savemat(folder / "packed.mat", views, do_compression=True)
    scipy.io.mmwrite(folder / "a.mtx", views["b"])
    mv.write(views, folder / "seven.mat")
    mv.write(views, folder / "a.npz")
    np.save(folder / "a.npy", VALUES)
    pl.DataFrame(VALUES).write_parquet(folder / "a.parquet")
    save_workbook(folder, Data=[NAMES, *VALUES.tolist()])
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    return tmp_path_factory.mktemp("sound"), tmp_path_factory.mktemp("damaged")


@pytest.mark.parametrize(
    "name", ["five.mat", "packed.mat", "seven.mat", "a.mtx", "a.npz", "a.npy", "a.parquet", "data.xlsx"]
)
@settings(max_examples=25)
@given(seed=st.integers(0, 10**6))
def test_damage_gives_a_clear_refusal_or_a_data_set(folders, name, seed):
    content, rng = bytearray(sound_files(folders[0])[name]), np.random.default_rng(seed)
    if rng.random() < 0.3:
        del content[rng.integers(len(content)) :]
    else:
        content[rng.integers(len(content))] = rng.integers(256)
    (path := folders[1] / name).write_bytes(content)
    try:
        data = mv.read(path)
    except mv.InputError as error:
        assert name in str(error)
    else:
        assert len(data.views) == len(data.ids)

"""Files that pack many small images: MNIST's IDX, MedMNIST's npz, CIFAR's binary and SVHN's MAT."""

import gzip
import re
import struct
import zipfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from math import prod
from pathlib import Path
from typing import Any

import numpy as np

from manyview.core.types import Array
from manyview.errors import InputError
from manyview.io.limits import Allowance, refusing_damage
from manyview.io.selection import SPLIT_NAMES

_IDX = re.compile(r".*idx3-ubyte(\.gz)?", re.IGNORECASE)
_IDX_BYTES = b"\0\0\x08"
_LEAST_SIDE = 4
_CIFAR_PIXELS = 3 * 32 * 32
# By the number of label bytes in a record: CIFAR-10's, then CIFAR-100's.
_CIFAR_NAMES = {1: "batches.meta.txt", 2: "fine_label_names.txt"}
_MEDMNIST_KEYS = ("train_images", "val_images", "test_images")


@dataclass
class Part:
    """Images of one split: N x H x W, or N x H x W x C."""

    name: str
    images: Array
    labels: Array | None
    split: str
    class_names: dict[str, str] | None = None

    def __post_init__(self) -> None:
        if self.images.ndim != 3 and (self.images.ndim != 4 or self.images.shape[3] > 4):
            raise InputError(f"{self.name} has shape {self.images.shape}, which is not a stack of 2-D images.")
        if min(self.images.shape[1:3]) < _LEAST_SIDE or not len(self.images):
            raise InputError(
                f"{self.name} has shape {self.images.shape}: it has no images of {_LEAST_SIDE} pixels or more."
            )
        if self.labels is not None and self.labels.shape != (len(self.images),):
            raise InputError(f"{self.name} has {len(self.images)} images but {self.labels.size} labels.")


def is_array_file(path: Path) -> bool:
    return _reader(path) is not None


def read_array_files(files: list[Path]) -> Iterator[Part]:
    """Of a file and its gzipped copy, only one is read."""
    for path in files:
        if (reader := _reader(path)) and not (path.suffix == ".gz" and path.with_suffix("") in files):
            yield from reader(path)


def _reader(path: Path) -> Callable[[Path], Iterator[Part]] | None:
    suffix = path.suffix.lower()
    if _IDX.fullmatch(path.name):
        return _read_idx
    if suffix == ".bin" and ("_batch" in path.stem or _cifar_label_bytes(path)):
        return _read_cifar
    if suffix == ".npz" and _is_medmnist(path):
        return _read_medmnist
    return _read_svhn if suffix == ".mat" and _is_svhn(path) else None


def _split_in(name: str) -> str:
    words = {**SPLIT_NAMES, "t10k": "test", "data_batch": "train"}
    return next((split for word, split in words.items() if word in name.lower()), "")


def _read_idx(path: Path) -> Iterator[Part]:
    name = path.name.removesuffix(".gz").replace("images", "labels").replace("idx3", "idx1")
    labels = next((_idx_array(file) for end in ("", ".gz") if (file := path.with_name(name + end)).is_file()), None)
    yield Part(path.name, _idx_array(path), labels, _split_in(path.name))


def _idx_array(path: Path) -> Array:
    opener: Any = gzip.open if path.suffix.lower() == ".gz" else open
    with refusing_damage(path, "an IDX file of bytes"), opener(path, "rb") as file:
        kind, dimensions = struct.unpack("3sB", file.read(4))
        if kind != _IDX_BYTES:
            raise ValueError(kind)
        shape = struct.unpack(f">{dimensions}I", file.read(4 * dimensions))
        Allowance(path).claim(prod(max(size, 1) for size in shape))
        return np.frombuffer(file.read(prod(shape)), np.uint8).reshape(shape)


def _cifar_label_bytes(path: Path) -> int:
    size = path.stat().st_size
    return next((count for count in _CIFAR_NAMES if size and size % (count + _CIFAR_PIXELS) == 0), 0)


def _read_cifar(path: Path) -> Iterator[Part]:
    if not (label_bytes := _cifar_label_bytes(path)):
        raise InputError(f"{path} is not a whole number of CIFAR's records: it may be cut short.")
    records = np.memmap(path, np.uint8, "r").view(np.ndarray).reshape(-1, label_bytes + _CIFAR_PIXELS)
    images = records[:, label_bytes:].reshape(-1, 3, 32, 32).transpose(0, 2, 3, 1)
    names_file = path.with_name(_CIFAR_NAMES[label_bytes])
    names = names_file.read_text("utf-8", "replace").split() if names_file.is_file() else []
    class_names = {str(label): name for label, name in enumerate(names)} or None
    yield Part(path.name, images, records[:, label_bytes - 1], _split_in(path.name), class_names)


def _is_medmnist(path: Path) -> bool:
    try:
        with zipfile.ZipFile(path) as archive:
            return any(name.removesuffix(".npy") in _MEDMNIST_KEYS for name in archive.namelist())
    except zipfile.BadZipFile:
        return False


def _read_medmnist(path: Path) -> Iterator[Part]:
    from manyview.io.arrays.numpy_files import load_npz

    with refusing_damage(path, "an npz file"):
        arrays = load_npz(path)
    for key in filter(arrays.__contains__, _MEDMNIST_KEYS):
        labels = arrays.get(key.replace("images", "labels"))
        if labels is not None and labels.ndim == 2 and labels.shape[1] > 1:
            labels = np.array(["+".join(map(str, np.flatnonzero(findings))) or "none" for findings in labels])
        yield Part(f"{path.name}/{key}", arrays[key], None if labels is None else labels.ravel(), _split_in(key))


def _is_svhn(path: Path) -> bool:
    from scipy.io import whosmat

    try:
        return any(name == "X" and shape[:3] == (32, 32, 3) for name, shape, _ in whosmat(path))
    except Exception:  # The reader of tables says what is wrong with it.
        return False


def _read_svhn(path: Path) -> Iterator[Part]:
    from manyview.io.arrays.mat5 import load_mat5

    with refusing_damage(path, "a MAT file"):
        variables = load_mat5(path, [])
        images = np.moveaxis(variables["X"].reshape(32, 32, 3, -1), 3, 0)
    # SVHN stores the digit 0 as 10.
    labels = np.where(variables["y"] == 10, 0, variables["y"]).ravel() if "y" in variables else None
    yield Part(path.name, images, labels, _split_in(path.name))

import gzip
import shutil
import struct
import tarfile
import zipfile

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from image_samples import stripes, write_images
from scipy.io import savemat

from manyview import InputError
from manyview.io.images import holds_images, read_images


def tree(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()
    return root


def idx(array):
    return b"\0\0\x08" + struct.pack(f">B{array.ndim}I", array.ndim, *array.shape) + array.astype("u1").tobytes()


def test_a_plain_folder_has_no_labels_and_skips_stray_files(tmp_path):
    tree(tmp_path, "10.JPG", "2.png", "Thumbs.db", ".DS_Store", "._2.png", "notes.txt", "__MACOSX/2.png")
    samples = read_images(tmp_path)
    assert samples.ids.tolist() == ["2.png", "10.JPG"]
    assert samples.labels is None
    assert samples.split is None


def test_a_folder_a_class_even_if_one_is_called_train(tmp_path):
    samples = read_images(tree(tmp_path, "bus/a.png", "train/old/a.png"))
    assert samples.ids.tolist() == ["bus/a.png", "train/old/a.png"]
    assert samples.labels.tolist() == ["bus", "train"]
    assert samples.split is None


def test_mvtec_root_has_splits_and_no_masks(tmp_path):
    tree(tmp_path, "train/good/0.png", "test/good/0.png", "test/crack/0.png", "ground_truth/crack/0_mask.png")
    for paths in (tmp_path, [tmp_path / "test", tmp_path / "train"]):
        samples = read_images(paths)
        assert samples.ids.tolist() == ["test/crack/0.png", "test/good/0.png", "train/good/0.png"]
        assert samples.labels.tolist() == ["crack", "good", "good"]
        assert samples.split.tolist() == ["test", "test", "train"]
    assert read_images(tmp_path / "test").split is None


def test_several_paths_keep_their_labels_and_distinct_ids(tmp_path):
    tree(tmp_path, "a/good/0.png", "b/c/bad/0.png")
    samples = read_images([tmp_path / "a/good", tmp_path / "b/c/bad/0.png", tmp_path / "a/good/0.png"])
    assert samples.ids.tolist() == ["a/good/0.png", "b/c/bad/0.png"]
    assert samples.labels.tolist() == ["good", "bad"]
    assert read_images(tmp_path / "a/good/0.png").ids.tolist() == ["0.png"]


def test_links_are_followed_but_not_in_circles(tmp_path):
    tree(tmp_path, "elsewhere/0.png", "data/good/0.png")
    (tmp_path / "data/more").symlink_to(tmp_path / "elsewhere")
    (tmp_path / "data/good/up").symlink_to(tmp_path / "data")
    assert read_images(tmp_path / "data").ids.tolist() == ["good/0.png", "more/0.png"]


def test_empty_and_absent_folders_are_named(tmp_path):
    with pytest.raises(InputError, match="no images in"):
        read_images(tmp_path)
    with pytest.raises(InputError, match=r"no file or folder .*absent\.zip"):
        read_images(tmp_path / "absent.zip")


@pytest.mark.parametrize("layout", ["{label}/{camera}/{name}", "{camera}/{label}/{name}"])
def test_cameras_are_matched_by_name(tmp_path, layout):
    objects = [("good", "a"), ("good", "b"), ("bad", "a")]
    tree(tmp_path, *(layout.format(label=label, camera="top", name=f"{name}.png") for label, name in objects))
    tree(tmp_path, *(layout.format(label=label, camera="side", name=f"{name}.JPG") for label, name in objects))
    samples = read_images(tmp_path, cameras=True)
    assert samples.labels.tolist() == ["bad", "good", "good"]
    assert samples.ids.tolist() == ["bad/a.JPG", "good/a.JPG", "good/b.JPG"]
    assert all(sample["top"].stem == sample["side"].stem for sample in samples.images)


def test_a_missing_photograph_shifts_nothing(tmp_path):
    samples = read_images(tree(tmp_path, "top/a.png", "top/b.png", "side/b.png"), cameras=True)
    found = dict(zip(samples.ids, samples.images, strict=True))
    assert found["a.png"] == {"side": None, "top": tmp_path / "top/a.png"}
    assert found["b.png"] == {"side": tmp_path / "side/b.png", "top": tmp_path / "top/b.png"}
    assert samples.labels is None


@pytest.mark.parametrize(
    ("names", "cameras", "message"),
    [
        (["top/a.png", "side/b.png"], True, "share one name"),
        (["top/a.png", "top/a.jpg", "side/a.png"], True, "keep one"),
        (["top/a.png", "rear/a.png"], ["top", "side"], "not in a camera's folder"),
    ],
)
def test_cameras_that_do_not_match_are_refused(tmp_path, names, cameras, message):
    with pytest.raises(InputError, match=message):
        read_images(tree(tmp_path, *names), cameras)


def test_idx(tmp_path):
    images = stripes(5, 28)[..., 0]
    (tmp_path / "train-images.idx3-ubyte").write_bytes(idx(images[:3]))
    (tmp_path / "train-images.idx3-ubyte.gz").write_bytes(gzip.compress(idx(images[:3])))
    (tmp_path / "train-labels.idx1-ubyte").write_bytes(idx(np.array([7, 8, 9])))
    (tmp_path / "t10k-images-idx3-ubyte.gz").write_bytes(gzip.compress(idx(images[3:])))
    (tmp_path / "t10k-labels-idx1-ubyte.gz").write_bytes(gzip.compress(idx(np.array([1, 2]))))
    samples = read_images(tmp_path)
    assert samples.labels.tolist() == [1, 2, 7, 8, 9]
    assert samples.split.tolist() == ["test"] * 2 + ["train"] * 3
    np.testing.assert_array_equal(np.stack(samples.images), images[[3, 4, 0, 1, 2]])


def test_idx_that_claims_too_much_is_refused(tmp_path):
    (path := tmp_path / "images-idx3-ubyte").write_bytes(b"\0\0\x08\x03" + struct.pack(">3I", 2**31, 2**12, 2**12))
    with pytest.raises(InputError, match="claims to hold"):
        read_images(path)


@given(st.integers(0, 15), st.integers(0, 255), st.integers(0, 208))
def test_damaged_idx_is_read_or_refused_clearly(tmp_path_factory, place, value, length):
    content = bytearray(idx(stripes(3, 8)[..., 0]))
    content[place] = value
    (path := tmp_path_factory.mktemp("idx") / "images-idx3-ubyte").write_bytes(
        content[: 208 - length // 2 * (length % 2)]
    )
    try:
        assert 1 <= len(read_images(path)) <= 3
    except InputError as error:
        assert "images-idx3-ubyte" in str(error)


def test_medmnist(tmp_path):
    images = stripes(4, 28)
    labels = {"train_labels": [[0], [1]], "val_labels": [[1]], "test_labels": [[0]]}
    np.savez(tmp_path / "a.npz", train_images=images[:2], val_images=images[2:3], test_images=images[3:], **labels)
    samples = read_images(tmp_path / "a.npz")
    assert samples.split.tolist() == ["train", "train", "validation", "test"]
    assert samples.labels.tolist() == [0, 1, 1, 0]
    np.testing.assert_array_equal(np.stack(samples.images), images)
    with pytest.raises(InputError, match="one or the other"):
        read_images(tree(tmp_path, "photo.png"))
    np.savez(tmp_path / "chest.npz", train_images=images[:2], train_labels=[[0, 0, 0], [1, 0, 1]])
    assert read_images(tmp_path / "chest.npz").labels.tolist() == ["none", "0+2"]
    np.savez(tmp_path / "volumes.npz", train_images=np.zeros((2, 8, 8, 8), "u1"))
    with pytest.raises(InputError, match="2-D images"):
        read_images(tmp_path / "volumes.npz")


@pytest.mark.parametrize(
    ("name", "names_file", "labels"),
    [("data_batch_1.bin", "batches.meta.txt", [[1], [0]]), ("train.bin", "fine_label_names.txt", [[9, 1], [9, 0]])],
)
def test_cifar(tmp_path, name, names_file, labels):
    images = stripes(2)
    np.hstack([labels, images.transpose(0, 3, 1, 2).reshape(2, -1)]).astype("u1").tofile(tmp_path / name)
    (tmp_path / names_file).write_text("plane\ncar\n\n")
    samples = read_images(tmp_path)
    assert (samples.labels.tolist(), samples.class_names) == ([1, 0], {"0": "plane", "1": "car"})
    assert samples.split.tolist() == ["train"] * 2
    np.testing.assert_array_equal(np.stack(samples.images), images)


def test_svhn(tmp_path):
    images = stripes(3)
    savemat(tmp_path / "train_32x32.mat", {"X": np.moveaxis(images, 0, 3), "y": [[10], [1], [9]]}, do_compression=True)
    samples = read_images(tmp_path / "train_32x32.mat")
    assert samples.labels.tolist() == [0, 1, 9]
    np.testing.assert_array_equal(np.stack(samples.images), images)


@pytest.mark.parametrize("kind", ["zip", "gztar"])
def test_archives(tmp_path, kind):
    write_images(tmp_path / "set/cat", stripes(1))
    (original,) = write_images(tmp_path / "set/dog", stripes(1, seed=1))
    samples = read_images(shutil.make_archive(tmp_path / "packed", kind, tmp_path, "set"))
    assert samples.ids.tolist() == ["cat/000.png", "dog/000.png"]
    assert samples.images[1].read_bytes() == original.read_bytes()


def test_tar_archives_need_no_extraction_filter(tmp_path, monkeypatch):
    def before_python_3_11_4(self, member, path="", set_attrs=True, *, numeric_owner=False):
        raise AssertionError("unfiltered extraction")

    monkeypatch.setattr(tarfile.TarFile, "extract", before_python_3_11_4)
    (original,) = write_images(tmp_path / "set", stripes(1))
    (tmp_path / "set/001.png").hardlink_to(original)
    (tmp_path / "set/002.png").symlink_to(original)
    samples = read_images(shutil.make_archive(tmp_path / "packed", "gztar", tmp_path, "set"))
    assert [path.read_bytes() for path in samples.images] == [original.read_bytes()] * 2


def test_a_tar_member_cannot_leave_the_folder(tmp_path):
    (original,) = write_images(tmp_path, stripes(1))
    with tarfile.open(tmp_path / "packed.tar", "w") as tar:
        tar.add(original, "../000.png")
    with pytest.raises(InputError, match="outside the archive's own folder"):
        read_images(tmp_path / "packed.tar")


def test_holds_images_leaves_tables_alone(tmp_path):
    tree(tmp_path, "photos/a.PNG", "photos/labels.csv", "logs/a.csv", "logs/b.csv", "logs/plot.png", "broken.mat")
    savemat(tmp_path / "views.mat", {"X": np.zeros((32, 32))})
    np.savez(tmp_path / "views.npz", a=np.zeros((4, 4)))
    with zipfile.ZipFile(tmp_path / "logs.zip", "w") as archive:
        archive.writestr("a.csv", "1,2")
    assert holds_images([tmp_path / "photos"])
    assert holds_images([tmp_path / "logs/plot.png"])
    for name in ["logs", "views.mat", "views.npz", "broken.mat", "logs.zip"]:
        assert not holds_images([tmp_path / name])


def test_public_sets(data_dir):
    assert len(read_images(data_dir / "images/mnist")) == 10_000
    assert (read_images(data_dir / "images/breastmnist.npz").split == "train").sum() == 546
    assert (read_images(data_dir / "images/bottle").split == "train").sum() == 209

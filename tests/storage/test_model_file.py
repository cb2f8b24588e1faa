import json
import pickle
import struct
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from safetensors.numpy import save_file
from scipy import sparse
from sklearn.svm import OneClassSVM

import manyview as mv
from manyview.model.file.container import FORMAT_VERSION, checksum

X = np.random.default_rng(0).normal(size=(30, 4))


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    detector = mv.Detector(views={"a": [0, 1], "b": range(2, 4)}).fit(X)
    mv.save(detector, path := tmp_path_factory.mktemp("model") / "m.mv")
    return path, detector.anomaly_score(X + 1)


def forge(path, description, arrays=None, version=FORMAT_VERSION):
    """A file whose checksum is right, whatever it says."""
    header = {"format_version": version, "sha256": checksum(description, arrays or {}), "model": description}
    save_file(arrays or {}, path, {"manyview": json.dumps(header)})
    return path


def refused_cheaply(path, match):
    tracemalloc.start()
    try:
        with pytest.raises(mv.InputError, match=match):
            mv.load(path)
        return tracemalloc.get_traced_memory()[1] < 20e6
    finally:
        tracemalloc.stop()


def test_values_come_back_with_their_types(tmp_path):
    plain = {1: (None, True, 2**70, "é\x00"), "b": [slice(1, None), range(3), Path("a/b"), float("inf")]}
    arrays = [np.array(["a", "bcd"]), np.array([[1, "a"]], object), X.T, np.empty((0, 2), "u1"), np.array(3.0)]
    numbers = [np.float32(0.1), np.float64(0.1), np.uint64(2**63 + 1)]
    mv.save([plain, arrays, numbers, sparse.csr_array(X), X.astype(">f8")], tmp_path / "m.mv")
    loaded = mv.load(tmp_path / "m.mv")
    assert loaded[0] == plain
    for found, expected in zip(loaded[1] + loaded[2], arrays + numbers, strict=True):
        np.testing.assert_array_equal(found, expected, strict=True)
    assert (loaded[3].toarray() == X).all()
    assert (loaded[4] == X).all()


def test_a_foreign_object_is_not_saved_and_the_earlier_file_stays(tmp_path):
    (path := tmp_path / "m.mv").write_text("earlier")
    with pytest.raises(mv.InputError, match="OneClassSVM"):
        mv.save(OneClassSVM(), path)
    assert path.read_text() == "earlier"


@settings(max_examples=300)
@given(st.data())
def test_damage_gives_a_refusal_or_the_same_scores(saved, data):
    path, scores = saved
    content = bytearray(path.read_bytes())
    header_end = 8 + struct.unpack("<Q", content[:8])[0]
    for _ in range(data.draw(st.integers(1, 3))):
        at = data.draw(st.integers(0, header_end) | st.integers(0, len(content)))
        removed = data.draw(st.sampled_from([1, 1, 1, 0, 7, len(content)]))
        content[at : at + removed] = data.draw(st.sampled_from([b"0", b"9", b" ", b""]) | st.binary(max_size=2))
    (damaged := path.with_name("damaged.mv")).write_bytes(content)
    try:
        loaded = mv.load(damaged)
    except mv.InputError as error:
        assert "damaged.mv" in str(error)
    else:
        np.testing.assert_array_equal(loaded.anomaly_score(X + 1), scores)


def test_foreign_files_are_refused_and_a_pickle_is_not_run(tmp_path):
    class Trap:
        def __reduce__(self):
            return Path.touch, (tmp_path / "ran",)

    save_file({"weight": X}, path := tmp_path / "m.mv")
    for content in (path.read_bytes(), pickle.dumps(Trap()), b"", b"a,b\n1,2\n"):
        path.write_bytes(content)
        with pytest.raises(mv.InputError, match="not a manyview model"):
            mv.load(path)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("name", ["subprocess.Popen", "detect.Path", "builtins.eval"])
def test_only_listed_classes_are_built(tmp_path, name):
    with pytest.raises(mv.InputError, match="does not know"):
        mv.load(forge(tmp_path / "m.mv", {"part": [name, 1, {}]}))


def test_a_newer_format_asks_for_an_upgrade(tmp_path):
    with pytest.raises(mv.InputError, match="upgrade"):
        mv.load(forge(tmp_path / "m.mv", None, version=FORMAT_VERSION + 1))


@pytest.mark.parametrize(
    ("description", "match"),
    [
        ({"text": [["x" * 100_000] + [""] * 100_000, [100_001]]}, "claims more than 256 MB of text"),
        ({"range": [0, 10**15, 1]}, "claims an axis"),
        ({"csr": [{"array": "0"}, {"array": "1"}, {"array": "2"}, [1, 10**12]]}, "claims an axis"),
        ({"csr": [{"range": [0, 10**8, 1]}, {"array": "1"}, {"array": "2"}, [1, 5]]}, "damaged"),
        ({"dict": [{"range": [0, 10**8, 1]}, {"range": [0, 10**8, 1]}]}, "damaged"),
        ({"objects": [{"range": [0, 10**8, 1]}, [10**8]]}, "damaged"),
        ({"tuple": {"range": [0, 10**8, 1]}}, "damaged"),
        ({"objects": [[1], {"range": [0, 10**8, 1]}]}, "damaged"),
        ({"objects": [[1], [10**12]]}, "damaged"),
        ({"number": ["V2000000000", 1]}, "damaged"),
        ({"csr": [{"array": "0"}, {"array": "1"}, {"array": "2"}, [1, 2]]}, "damaged"),
    ],
)
def test_a_small_file_that_claims_much_is_refused_before_the_memory_is_taken(tmp_path, description, match):
    arrays = {"0": np.ones(1), "1": np.array([4]), "2": np.array([0, 1])}
    assert refused_cheaply(forge(tmp_path / "m.mv", description, arrays), match)


@pytest.mark.parametrize("end", [8, 8 * 10**12])
def test_an_array_larger_than_its_file_is_refused(tmp_path, end):
    array = {"dtype": "F64", "shape": [10**12], "data_offsets": [0, end]}
    header = json.dumps({"__metadata__": {"manyview": '{"format_version": 1}'}, "0": array}).encode()
    (path := tmp_path / "m.mv").write_bytes(struct.pack("<Q", len(header)) + header + bytes(8))
    assert refused_cheaply(path, "cut short or damaged")

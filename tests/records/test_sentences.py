import shutil

import numpy as np
import pytest
from record_samples import FILLERS, WORDS, listings, records_of

from manyview.errors import InputError
from manyview.extract.text import Text
from manyview.model.file import load, save

transformers = pytest.importorskip("transformers")
TITLES = [row["title"] for row in listings(10)]


@pytest.fixture
def folder(tmp_path):
    """A tiny BERT with random weights, which reads 16 tokens at a time."""
    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *FILLERS, *(word for own in WORDS.values() for word in own)]
    sizes = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1, "intermediate_size": 8}
    transformers.BertModel(
        transformers.BertConfig(vocab_size=len(words), max_position_embeddings=18, **sizes)
    ).save_pretrained(tmp_path / "tiny")
    transformers.BertTokenizer({word: i for i, word in enumerate(words)}).save_pretrained(tmp_path / "tiny")
    return tmp_path / "tiny"


def meaning(encoder, texts):
    return encoder.encode(records_of(texts), {})["title.meaning"]


def test_every_window_of_a_long_text_counts_and_others_in_the_batch_do_not(folder):
    encoder = Text(["cell"], "title", str(folder)).fit(records_of(TITLES))
    texts = ["boots " * 40 + "ring", "boots " * 40 + "pan", "", "kettle"]
    vectors = meaning(encoder, texts)
    assert np.abs(vectors[0] - vectors[1]).max() > 1e-4
    assert np.isnan(vectors[2]).all()
    np.testing.assert_allclose(meaning(encoder, ["kettle"])[0], vectors[3], atol=1e-6)


def test_a_folder_is_kept_in_the_file_without_its_path(folder, tmp_path):
    encoder = Text(["cell"], "title", str(folder)).fit(records_of(TITLES))
    save(encoder, tmp_path / "text.mv")
    shutil.rmtree(folder)
    np.testing.assert_allclose(meaning(load(tmp_path / "text.mv"), TITLES), meaning(encoder, TITLES), atol=1e-6)
    assert str(tmp_path).encode() not in (tmp_path / "text.mv").read_bytes()


def test_a_saved_name_cannot_point_to_a_folder(folder):
    sentences = Text(["cell"], "title", str(folder)).fit(records_of(TITLES)).sentences_
    del sentences._module
    sentences.name, sentences.weights = str(folder), None
    with pytest.raises(InputError, match="does not name a model on the hub"):
        sentences(TITLES)


def test_a_folder_without_a_model_is_refused(tmp_path):
    with pytest.raises(InputError, match="Cannot load the sentence encoder"):
        Text(["cell"], "title", str(tmp_path)).fit(records_of(TITLES))


def test_windows_hold_every_token_once_and_do_not_rely_on_the_tokenizers_overflow(folder):
    from manyview.extract.text.sentences import _windows

    sentences = Text(["cell"], "title", str(folder)).fit(records_of(TITLES)).sentences_
    encoding = sentences._tokenizer.encode(" ".join(TITLES))
    assert not encoding.overflowing and len(encoding.ids) > 32
    windows = list(_windows(encoding, 16))
    assert {(window[0], window[-1]) for window in windows} == {(2, 3)} and set(map(len, windows[:-1])) == {16}
    assert [token for window in windows for token in window[1:-1]] == encoding.ids[1:-1]


def test_a_model_keeps_its_revision_when_a_newer_one_is_published(folder, tmp_path, monkeypatch):
    repository = tmp_path / "cache" / "models--maker--tiny"
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(repository.parent))
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)

    def publish(commit):
        shutil.copytree(folder, snapshot := repository / "snapshots" / commit)
        transformers.BertModel(transformers.BertConfig.from_pretrained(folder)).save_pretrained(snapshot)
        (repository / "refs").mkdir(exist_ok=True)
        (repository / "refs" / "main").write_text(commit)

    publish("a" * 40)
    save(encoder := Text(["cell"], "title", "maker/tiny").fit(records_of(TITLES)), tmp_path / "text.mv")
    expected = meaning(encoder, TITLES)
    publish("b" * 40)
    np.testing.assert_allclose(meaning(loaded := load(tmp_path / "text.mv"), TITLES), expected, atol=1e-6)
    np.testing.assert_allclose(meaning(loaded.fit(records_of(TITLES)), TITLES), expected, atol=1e-6)
    newer = Text(["cell"], "title", "maker/tiny").fit(records_of(TITLES))
    assert np.abs(meaning(newer, TITLES) - expected).max() > 0.01

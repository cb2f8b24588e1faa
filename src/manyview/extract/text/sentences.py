"""One pretrained sentence encoder: how it is named, stored, found again and run."""

import json
import re
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from manyview.core.devices import scoring_device
from manyview.core.progress import track
from manyview.core.stored import state_of, stored
from manyview.core.types import Array
from manyview.errors import InputError, loading_network, needs_extra

with needs_extra("text", "A sentence encoder"):
    import tokenizers
    import torch
    import transformers

_HUB_NAME = re.compile(r"\w[\w.-]*(/\w[\w.-]*)?")
_COMMIT = re.compile(r"[0-9a-f]{40}")
# Sentence encoders are trained on short passages, and do worse on longer ones than their positions allow.
_WINDOW_TOKENS = 256
_BATCH_TOKENS = 2048
_BATCH_TEXTS = 2048
_PROBE = "A blue cotton shirt with 2 pockets, größe M"


@stored(
    "text.sentences",
    name=str,
    revision=(str, None),
    config=str,
    tokenizer=str,
    weights=({str: "any[...]"}, None),
    probe="float[_]",
)
class SentenceEncoder:
    """The mean of a transformer's last token vectors, scaled to length one.

    Args:
        name: A model on the Hugging Face hub, with `@REVISION` if wanted, or a folder that holds one.
        bundle: Keep the weights, so that scoring needs no network. A folder's are always kept, and its path never is.

    Attributes:
        revision: The hub's commit at the time of the fit. Scoring loads that one, whatever is published later.
    """

    def __init__(self, name: str, bundle: bool = False):
        folder = Path(name).expanduser()
        with _loading(name):
            if folder.is_dir():
                source, self.name, self.revision = str(folder), folder.resolve().name, None
            else:
                source, _, wanted = name.partition("@")
                self.name, self.revision = source, _commit_of(source, wanted or None)
            tokenizer = transformers.AutoTokenizer.from_pretrained(source, revision=self.revision, **_SAFELY)
            self.tokenizer = tokenizer.backend_tokenizer.to_str()
            module = _pretrained(source, self.revision)
            self.config = module.config.to_json_string()
            self.probe = self._embed([_PROBE], module)[0]
        keeps = bundle or folder.is_dir()
        self.weights = {key: value.cpu().numpy() for key, value in module.state_dict().items()} if keeps else None
        vars(self)["_module"] = module

    def __getstate__(self) -> dict[str, Any]:
        return state_of(self)

    def __call__(self, texts: Sequence[str]) -> Array:
        """Return one vector per text. A long text is read in windows, all of which count."""
        starts = range(0, len(texts), _BATCH_TEXTS)
        batches = (texts[start : start + _BATCH_TEXTS] for start in track(starts, "Reading text", len(starts)))
        return np.concatenate([self.probe[None][:0], *(self._embed(batch, self._module) for batch in batches)])

    def _embed(self, texts: Sequence[str], module: Any) -> Array:
        encodings = self._tokenizer.encode_batch([text.encode(errors="replace").decode() for text in texts])
        # Windows of one length need no padding, so a text's vector does not depend on the others.
        by_length: dict[int, list[tuple[int, list[int]]]] = {}
        for row, encoding in enumerate(encodings):
            for window in _windows(encoding, self._window_tokens):
                by_length.setdefault(len(window), []).append((row, window))
        by_length.pop(0, None)
        sums = np.zeros((len(texts), module.config.hidden_size), np.float32)
        for length, windows in by_length.items():
            step = _BATCH_TOKENS // length
            for start in range(0, len(windows), step):
                rows, ids = zip(*windows[start : start + step], strict=True)
                with torch.inference_mode():
                    tokens = module(input_ids=torch.tensor(ids, device=module.device)).last_hidden_state
                np.add.at(sums, list(rows), tokens.sum(1).cpu().numpy())
        return sums / np.maximum(np.linalg.norm(sums, axis=1, keepdims=True), 1e-12)

    @cached_property
    def _tokenizer(self) -> Any:
        tokenizer = tokenizers.Tokenizer.from_str(self.tokenizer)
        tokenizer.no_padding()
        tokenizer.no_truncation()
        return tokenizer

    @cached_property
    def _window_tokens(self) -> int:
        # Some models spend their first two positions on padding.
        positions: int = json.loads(self.config).get("max_position_embeddings", 2 * _WINDOW_TOKENS) - 2
        return min(_WINDOW_TOKENS, positions)

    @cached_property
    def _module(self) -> Any:
        # The state may come from a stranger's file: it can name no folder, and no code to fetch.
        with _loading(self.name):
            if self.weights is not None:
                module = _rebuilt(json.loads(self.config), self.weights)
            elif _HUB_NAME.fullmatch(self.name) and not Path(self.name).exists():
                if self.revision is not None and not _COMMIT.fullmatch(self.revision):
                    raise ValueError("its revision is no commit")
                module = _pretrained(self.name, self.revision)
            else:
                raise ValueError("it does not name a model on the hub")
            probe = self._embed([_PROBE], module)[0]
        if probe.shape != self.probe.shape or not probe @ self.probe > 0.999:
            raise InputError(f"{self.name} no longer gives the vectors that it gave at the fit: fit again.")
        return module


_SAFELY: dict[str, Any] = {"trust_remote_code": False}
_PLAINLY: dict[str, Any] = _SAFELY | {"attn_implementation": "eager", "dtype": torch.float32}


def _windows(encoding: Any, size: int) -> Iterator[list[int]]:
    """Cut a text's tokens into windows, each between the marks that the tokenizer put around the whole.

    The tokenizer's own `overflowing` is not used, since tokenizers 0.23.1 and 0.23.2 leave it incomplete.
    """
    ids, is_mark = encoding.ids, encoding.special_tokens_mask
    if len(ids) <= size:
        yield ids
        return
    first, end = is_mark.index(0), len(ids) - is_mark[::-1].index(0)
    room = size - first - (len(ids) - end)
    for start in range(first, end, room):
        yield ids[:first] + ids[start : min(start + room, end)] + ids[end:]


def _commit_of(name: str, revision: str | None) -> str:
    """The hub's cache keeps each file in a folder that is named after its commit."""
    return Path(str(transformers.utils.cached_file(name, "config.json", revision=revision))).parent.name


def _pretrained(source: str, revision: str | None) -> Any:
    with torch.random.fork_rng(devices=[]):
        module = transformers.AutoModel.from_pretrained(source, revision=revision, use_safetensors=True, **_PLAINLY)
    return module.eval().to(scoring_device("auto"))


def _rebuilt(settings: dict[str, Any], weights: dict[str, Array]) -> Any:
    public = {key: value for key, value in settings.items() if key[0] != "_" and "implementation" not in key}
    with torch.random.fork_rng(devices=[]):
        module = transformers.AutoModel.from_config(transformers.AutoConfig.for_model(**public), **_PLAINLY)
    module.load_state_dict({key: torch.tensor(values) for key, values in weights.items()})
    return module.eval().to(scoring_device("auto"))


def _loading(name: str) -> AbstractContextManager[None]:
    return loading_network(f"the sentence encoder {name}", "fit with `bundle` where there is one")

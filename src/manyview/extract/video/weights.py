"""Pin a pretrained object detector, so that a model scores with the very weights that it was fitted with."""

from dataclasses import dataclass
from pathlib import Path

from manyview.core.stored import stored
from manyview.errors import InputError
from manyview.io.digests import digest

_FILES = ["*config.json", "*.safetensors", "*.safetensors.index.json"]


@stored("video.detector-weights", revision=(str, None), sha256=str)
@dataclass(frozen=True)
class Weights:
    """A detector's commit on the Hugging Face Hub, or None for a folder, and the digest of its weights and settings."""

    revision: str | None
    sha256: str


def fetch_weights(name: str, expected: Weights | None) -> tuple[Path, Weights]:
    """Return the folder that holds a detector's files, and what they are. Refuse any but the `expected` ones."""
    from huggingface_hub import snapshot_download

    folder, revision = Path(name), None
    if not folder.is_dir():
        repository, _, asked = name.partition("@")
        wanted = expected.revision if expected else asked or None
        folder = Path(snapshot_download(repository, revision=wanted, allow_patterns=_FILES))
        revision = folder.name
    files = sorted(file for pattern in _FILES for file in folder.glob(pattern))
    found = Weights(revision, digest(dict(enumerate(files))).hex())
    if expected and found.sha256 != expected.sha256:
        raise InputError(f"The object detector {name!r} has changed since the fit: restore its files, or fit again.")
    return folder, found

"""A model file is a safetensors file whose metadata describes the object in JSON."""

import hashlib
import json
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open
from safetensors.numpy import save as serialise

from manyview import __version__
from manyview.core.files import PUBLIC, PathLike, atomic_output, privacy_of
from manyview.core.stored import StateError
from manyview.core.types import Array
from manyview.errors import InputError
from manyview.model.file.codec import Decoder, TooLargeError, encode

FORMAT_VERSION = 3
# One key, because safetensors writes several in random order, and equal models should give equal files.
_KEY = "manyview"
_DAMAGE = (SafetensorError, ValueError, LookupError, TypeError, AttributeError, ArithmeticError, RecursionError)


def save(model: object, path: PathLike) -> None:
    """Write an estimator or a Model. An earlier file at `path` stays whole until the new one is complete."""
    _write(model, path, "model")


def load(path: PathLike) -> Any:
    """Return what `save` was given. No code from the file is run."""
    return for_python(load_plain(path))


def load_plain(path: PathLike) -> Any:
    """As `load`, but a default detector comes without scikit-learn's methods, which saves importing it."""
    decoder, saved = _read(path, "model")
    if decoder.has_outdated:
        from manyview.model.refitting import brought_up_to_date

        saved = brought_up_to_date(saved, path)
    if hasattr(saved, "privacy"):
        saved.privacy = privacy_of(path)
    return saved


def for_python(saved: Any) -> Any:
    """Return what was saved, with a scikit-learn estimator in place of each plain default detector."""
    if isinstance(saved, dict):
        return {key: for_python(item) for key, item in saved.items()}
    if isinstance(saved, list | tuple):
        return type(saved)(map(for_python, saved))
    if hasattr(saved, "source"):
        saved.estimator = for_python(saved.estimator)
    elif hasattr(saved, "default_checks"):
        from manyview.detect.public import Detector

        return Detector.of(saved)
    return saved


def save_state(tree: Any, path: PathLike) -> None:
    """Write nested dicts, lists, numbers, text and arrays, as safely as a model."""
    _write(tree, path, "state")


def load_state(path: PathLike) -> Any:
    """Return what `save_state` was given."""
    return _read(path, "state")[1]


def _write(value: Any, path: PathLike, content: str) -> None:
    arrays: dict[str, Array] = {}
    try:
        description = encode(value, arrays)
    except StateError as error:
        raise InputError(f"This {content} cannot be saved, as its {error}: fit it again.") from error
    header = {
        "format_version": FORMAT_VERSION,
        "written_by": __version__,
        "sha256": checksum(description, arrays),
        content: description,
    }
    with atomic_output(path, getattr(value, "privacy", PUBLIC)) as temporary:
        temporary.write_bytes(serialise(arrays, {_KEY: json.dumps(header, separators=(",", ":"), allow_nan=False)}))


def _read(path: PathLike, content: str) -> tuple[Decoder, Any]:
    if not Path(path).is_file():
        raise InputError(f"There is no {content} file {path}.")
    try:
        with safe_open(path, framework="numpy") as file:
            header = _header(file.metadata() or {}, path, content)
            arrays = {key: file.get_tensor(key) for key in file.keys()}  # noqa: SIM118 (not a dict)
        if checksum(header[content], arrays) != header["sha256"]:
            raise InputError(f"The {content} file {path} is damaged: its checksum does not match.")
        decoder = Decoder(arrays, header["format_version"])
        return decoder, decoder.decode(header[content])
    except InputError:
        raise
    except StateError as error:
        raise InputError(f"The {content} file {path} is damaged or from a later manyview: its {error}.") from error
    except TooLargeError as error:
        raise InputError(f"The {content} file {path} claims {error}.") from error
    except _DAMAGE as error:
        raise InputError(f"{path} is not a manyview {content}, or it is cut short or damaged.") from error


def is_model_file(path: Path) -> bool:
    """Whether a file is named, or begins, as a model file. It may still be damaged."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return path.suffix == ".mv" or file.read(24)[8:] == b'{"__metadata__":'


def checksum(description: Any, arrays: dict[str, Array]) -> str:
    digest = hashlib.sha256(json.dumps(description).encode())
    for key, array in sorted(arrays.items()):
        digest.update(f"{key}{array.dtype.str}{array.shape}".encode())
        digest.update(array.reshape(-1).view("u1").data)
    return digest.hexdigest()


def _header(metadata: dict[str, str], path: PathLike, content: str) -> dict[str, Any]:
    if _KEY not in metadata:
        raise InputError(f"{path} is not a manyview {content}.")
    header = json.loads(metadata[_KEY])
    if (version := header["format_version"]) > FORMAT_VERSION:
        raise InputError(f"{path} has model format {version}, and this manyview reads {FORMAT_VERSION}: upgrade it.")
    return header

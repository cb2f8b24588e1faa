"""A model file is a safetensors file whose metadata describes the object in JSON."""

import hashlib
import json
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open
from safetensors.numpy import save as serialise

from manyview import __version__
from manyview.core.files import PathLike, atomic_output
from manyview.core.types import Array
from manyview.errors import InputError
from manyview.model.file.codec import Decoder, TooLargeError, encode

FORMAT_VERSION = 1
# One key, because safetensors writes several in random order, and equal models should give equal files.
_KEY = "manyview"
_DAMAGE = (SafetensorError, ValueError, LookupError, TypeError, AttributeError, ArithmeticError, RecursionError)


def save(model: Any, path: PathLike) -> None:
    """Write an estimator or a Model. An earlier file at `path` stays whole until the new one is complete."""
    arrays: dict[str, Array] = {}
    description = encode(model, arrays)
    header = {
        "format_version": FORMAT_VERSION,
        "written_by": __version__,
        "sha256": checksum(description, arrays),
        "model": description,
    }
    with atomic_output(path) as temporary:
        temporary.write_bytes(serialise(arrays, {_KEY: json.dumps(header, separators=(",", ":"))}))


def load(path: PathLike) -> Any:
    """Return what `save` was given. No code from the file is run."""
    if not Path(path).is_file():
        raise InputError(f"There is no model file {path}.")
    try:
        with safe_open(path, framework="numpy") as file:
            header = _header(file.metadata() or {}, path)
            arrays = {key: file.get_tensor(key) for key in file.keys()}  # noqa: SIM118 (not a dict)
        if checksum(header["model"], arrays) != header["sha256"]:
            raise InputError(f"The model file {path} is damaged: its checksum does not match.")
        return Decoder(arrays).decode(header["model"])
    except InputError:
        raise
    except TooLargeError as error:
        raise InputError(f"The model file {path} claims {error}.") from error
    except _DAMAGE as error:
        raise InputError(f"{path} is not a manyview model, or it is cut short or damaged.") from error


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


def _header(metadata: dict[str, str], path: PathLike) -> dict[str, Any]:
    if _KEY not in metadata:
        raise InputError(f"{path} is not a manyview model.")
    header = json.loads(metadata[_KEY])
    if (version := header["format_version"]) > FORMAT_VERSION:
        raise InputError(f"{path} has model format {version}, and this manyview reads {FORMAT_VERSION}: upgrade it.")
    return header

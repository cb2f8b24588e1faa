"""A model file is a safetensors file whose metadata describes the object in JSON."""

import hashlib
import json
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open
from safetensors.numpy import save as serialise

from manyview.core.files import PathLike, atomic_output
from manyview.core.types import Array
from manyview.errors import InputError
from manyview.storage.codec import decode, encode

FORMAT_VERSION = 1


def save(model: Any, path: PathLike) -> None:
    """Write an estimator or a Model. An earlier file at `path` stays whole until the new one is complete."""
    arrays: dict[str, Array] = {}
    description = json.dumps(encode(model, arrays), separators=(",", ":"))
    metadata = {
        "format": "manyview",
        "format_version": str(FORMAT_VERSION),
        "model": description,
        "sha256": _checksum(description, arrays),
    }
    with atomic_output(path) as temporary:
        temporary.write_bytes(serialise(arrays, metadata))


def load(path: PathLike) -> Any:
    """Return what `save` was given. No code from the file is run."""
    if not Path(path).is_file():
        raise InputError(f"There is no model file {path}.")
    try:
        with safe_open(path, framework="numpy") as file:
            metadata = file.metadata() or {}
            _check_format(metadata, path)
            arrays = {key: file.get_tensor(key) for key in file.keys()}  # noqa: SIM118 (not a dict)
        if _checksum(metadata["model"], arrays) != metadata["sha256"]:
            raise InputError(f"The model file {path} is damaged: its checksum does not match.")
        return decode(json.loads(metadata["model"]), arrays)
    except InputError:
        raise
    except (SafetensorError, ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        raise InputError(f"{path} is not a manyview model, or it is cut short or damaged.") from error


def _check_format(metadata: dict[str, str], path: PathLike) -> None:
    if metadata.get("format") != "manyview":
        raise InputError(f"{path} is not a manyview model.")
    if (version := int(metadata["format_version"])) > FORMAT_VERSION:
        raise InputError(f"{path} has model format {version}, and this manyview reads {FORMAT_VERSION}: upgrade it.")


def _checksum(description: str, arrays: dict[str, Array]) -> str:
    digest = hashlib.sha256(description.encode())
    for key, array in sorted(arrays.items()):
        digest.update(f"{key}{array.dtype.str}{array.shape}".encode())
        digest.update(array.reshape(-1).view("u1"))
    return digest.hexdigest()

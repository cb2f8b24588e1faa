"""Find a stored class from its kind in a model file. The kind picks from a fixed list and is never imported."""

from importlib import import_module
from typing import Any

from manyview.core.stored import PARTS, Part, State
from manyview.core.text import printable
from manyview.errors import InputError, needs_extra
from manyview.model.own_methods import VARIABLE, import_allowed_methods

# Importing a family's modules registers its classes. They are tried in turn, so a model loads only what it needs.
_FAMILIES = {
    "core": ["core.calibration", "core.fields", "core.inputs", "core.scaling", "core.views"],
    "detect": ["detect.detector", "model.file.released.odds.summed_odds", "model.file.released.accepted_rows"],
    "released": ["model.file.released.odds.summed_odds"],
    "cells": ["detect.cells.check"],
    "logs": ["detect.logs.check"],
    "batches": ["detect.batches.baseline"],
    "deep": ["detect.deep"],
    "classify": ["classify"],
    "model": ["model.model"],
    "tables": ["extract.tables", "extract.readings", "model.sources.tables", "model.sources.arrays"],
    "images": [
        "model.sources.images",
        "extract.images.network",
        "extract.images.patches",
        "model.file.released.patch_bank",
    ],
    "video": ["model.sources.video", "model.file.released.video"],
    "text": ["extract.text", "extract.text.sentences"],
    "sound": ["extract.sound", "model.sources.sound"],
    "photographs": ["extract.photographs"],
}


def part_named(kind: str) -> Part:
    family = kind.partition(".")[0]
    for module in _FAMILIES.get(family, []):
        if kind not in PARTS:
            with needs_extra("deep" if family == "deep" else "vision", "This model"):
                import_module(f"manyview.{module}")
    if kind not in PARTS and family == "deep":
        import_allowed_methods()
        if kind not in PARTS:
            name = printable(kind.partition(".")[2][:60])
            raise InputError(
                f"The model file holds the method {name}, which this manyview does not know. A model file never runs "
                f"code, so name the class yourself: set {VARIABLE}=MODULE:{name}, with the module that it is in."
            )
    if kind not in PARTS:
        raise InputError(f"The model file holds a {kind[:60]!r}, which this manyview does not know: upgrade it.")
    return PARTS[kind]


def part_of(instance: object) -> Part:
    for part in PARTS.values():
        if part.cls is vars(type(instance)).get("stored_as", type(instance)):
            return part
    raise InputError(f"A model file cannot hold a {type(instance).__name__}: only manyview's own classes can be saved.")


def restore(kind: str, version: int, state: State, *, drop_unknown: bool = False) -> Any:
    """Build a part from the state that this version of it wrote."""
    part = part_named(kind)
    if version > part.version:
        raise InputError(
            f"The model file holds version {version} of {kind}, and this manyview reads {part.version}: upgrade it."
        )
    return part.restore(state, version, drop_unknown=drop_unknown)

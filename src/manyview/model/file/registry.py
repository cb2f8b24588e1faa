"""Find a stored class from its name in a model file. The name picks from a fixed list and is never imported."""

from importlib import import_module

from manyview.core.stored import STORED_CLASSES
from manyview.errors import InputError, needs_extra

# Importing a family's modules registers its classes. They are tried in turn, so a model loads only what it needs.
_FAMILIES = {
    "core": ["detect", "classify"],
    "detect": ["detect"],
    "deep": ["detect.deep"],
    "metric": ["classify"],
    "model": ["model.base"],
    "tables": ["model.tables"],
    "images": ["model.images", "extract.images.network", "extract.images.patches"],
    "video": ["model.video"],
}


def class_named(name: str) -> type:
    family = name.partition(".")[0]
    for module in _FAMILIES.get(family, []):
        if name not in STORED_CLASSES:
            with needs_extra("deep" if family == "deep" else "vision", "This model"):
                import_module(f"manyview.{module}")
    if name not in STORED_CLASSES:
        raise InputError(f"The model file holds a {name[:60]!r}, which this manyview does not know: upgrade it.")
    return STORED_CLASSES[name]


def name_of(cls: type) -> str:
    for name, known in STORED_CLASSES.items():
        if known is cls:
            return name
    raise InputError(f"A model file cannot hold a {cls.__name__}: only manyview's own classes can be saved.")

"""Find a stored class from its name in a model file. The name picks from a fixed list and is never imported."""

from importlib import import_module

from manyview.core.stored import STORED_CLASSES
from manyview.errors import InputError

# Importing a family's module registers its classes.
_FAMILIES = {
    "core": "manyview.detect",
    "detect": "manyview.detect",
    "deep": "manyview.detect.deep",
    "metric": "manyview.metric",
    "model": "manyview.model.base",
    "tables": "manyview.model.tables",
    "images": "manyview.model.images",
    "video": "manyview.model.video",
}


def class_named(name: str) -> type:
    if name not in STORED_CLASSES and (module := _FAMILIES.get(name.partition(".")[0])):
        import_module(module)
    if name not in STORED_CLASSES:
        raise InputError(f"The model file holds a {name[:60]!r}, which this manyview does not know: upgrade it.")
    return STORED_CLASSES[name]


def name_of(cls: type) -> str:
    for name, known in STORED_CLASSES.items():
        if known is cls:
            return name
    raise InputError(f"A model file cannot hold a {cls.__name__}: only manyview's own classes can be saved.")

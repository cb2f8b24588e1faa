"""manyview's own data set format: the papers' MAT layout (`X`, `Y`, `view_meaning`), and a JSON description."""

import json
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from manyview.core.fields import Field
from manyview.core.files import PathLike, atomic_output
from manyview.core.inputs import as_views
from manyview.core.records import row_numbers
from manyview.core.types import Array
from manyview.core.views import Views
from manyview.errors import InputError
from manyview.io.arrays.numpy_files import save_npz
from manyview.io.arrays.variables import Variables
from manyview.io.dataset import Dataset

FORMAT_VERSION = 1
DESCRIPTION = "manyview"
# A view of one of these kinds is a single field, which a detector must know of.
_WHOLE_KINDS = ("image", "score")
_VARIABLE_OF = {"ids": "ids", "labels": "Y", "split": "split", "groups": "groups"}


def write(data: Any, path: PathLike) -> None:
    """Store a Dataset, or views in any form, as MAT 7.3 (`.mat`) or `.npz`. `read` gives it back."""
    if isinstance(data, str | Path):
        raise InputError("write takes the data first, and then the path.")
    suffix = Path(path).suffix.lower()
    if suffix not in (".mat", ".npz"):
        raise InputError(f"Cannot write a data set to {path}: its name must end in .mat or .npz.")
    if not isinstance(data, Dataset):
        views = as_views(data)
        data = Dataset(views=views, ids=row_numbers(len(views)))
    if not len(data):
        raise InputError(f"There are no samples to write to {path}.")
    with atomic_output(path) as temporary:
        if suffix == ".mat":
            from manyview.io.arrays.mat73 import save_mat73

            save_mat73(_variables_of(data), temporary)
        else:
            save_npz(_variables_of(data), temporary)


def _variables_of(data: Dataset) -> Variables:
    description = {
        "format_version": FORMAT_VERSION,
        "named": data.views.named,
        "dtypes": [block.dtype.name for block in data.views.blocks.values()],
        "columns": data.views.columns,
        "kinds": {
            name: [own[0].kind, own[0].open_ended]
            for name, own in data.views.fields.items()
            if own and own[0].kind in _WHOLE_KINDS
        },
        "class_names": data.class_names,
        "carried": list(data.carried),
        "origin": data.origin,
    }
    variables = {
        DESCRIPTION: np.array([json.dumps(description)]),
        "X": list(data.views.blocks.values()),
        "view_meaning": [np.array([name]) for name in data.views.names],
    }
    for field, name in _VARIABLE_OF.items():
        if (values := getattr(data, field)) is not None:
            variables[name] = _storable(values, field, len(data.views))
    if data.carried:
        variables["carried"] = [_storable(values, name, len(data.views)) for name, values in data.carried.items()]
    return variables


def _storable(values: Any, name: str, n: int) -> Array:
    values = np.asarray(values)
    if values.shape != (n,):
        raise InputError(f"The data set has {n} samples, but {name!r} has the shape {values.shape}.")
    if values.dtype == object:
        values = np.array(["" if value is None else value for value in values.tolist()])
    return values if values.dtype.kind in "biuf" else values.astype(str)


def dataset_of(variables: Variables) -> Dataset:
    description = json.loads(variables[DESCRIPTION].item())
    if (version := description["format_version"]) > FORMAT_VERSION:
        raise InputError(f"It has data set format {version}, and this manyview reads {FORMAT_VERSION}: upgrade it.")
    blocks = {
        name.item(): block.astype(dtype, copy=False) if sparse.issparse(block) else np.ascontiguousarray(block)
        for name, block, dtype in zip(variables["view_meaning"], variables["X"], description["dtypes"], strict=True)
    }
    views = Views(blocks, description["columns"])
    views.named = description["named"]
    for name, (kind, open_ended) in description.get("kinds", {}).items():
        views.fields[name] = [Field(name, kind, 0, blocks[name].shape[1], open_ended=open_ended)]
    n = len(views)
    fields = {field: variables[name].reshape(n) for field, name in _VARIABLE_OF.items() if name in variables}
    carried = zip(description["carried"], variables.get("carried", []), strict=True)
    return Dataset(
        views=views,
        class_names=description["class_names"],
        origin=str(description.get("origin", "")),
        carried={name: values.reshape(n) for name, values in carried},
        **fields,
    )

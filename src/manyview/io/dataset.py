"""What a reader returns."""

from collections.abc import Sequence
from dataclasses import dataclass
from hashlib import sha256
from os.path import commonpath
from pathlib import Path

from manyview.core.records import Samples
from manyview.core.types import Array
from manyview.core.views import Views
from manyview.errors import InputError


@dataclass(kw_only=True)
class Dataset(Samples):
    """Samples with their views, as `mv.read` returns them.

    - `views`: the features.
    - `ids`: each sample's name.
    - `labels`, `class_names`: the labels as the file has them, and a label's name by its text. Either may be None.
    - `split`: "train", "validation" or "test" per sample, or None.
    - `groups`: rows of one group are related, and are held out together. May be None.
    - `carried`: columns, such as dates, that go to the output.
    - `notes`: what was understood of the file.
    - `origin`: stands for the samples that an extractor learnt the views from, if any.
    """

    views: Views
    origin: str = ""


def origin_of(fingerprints: Array) -> str:
    return sha256(fingerprints.tobytes()).hexdigest()[:16]


def origin_of_names(views: Views) -> str:
    """Return the origin of views whose features' names say all that was learnt, such as bands or categories."""
    return sha256(repr(views.columns).encode()).hexdigest()[:16]


def check_same_origin(*origins: str) -> None:
    if len(set(origins) - {""}) > 1:
        raise InputError(
            "These views were extracted in separate runs, which learnt different features: "
            "extract train and test folders in one run, or fit on the files themselves."
        )


def source_names(paths: Sequence[Path], *, suffix: bool = True) -> list[str]:
    """Short names that tell the files apart."""
    names = [path.name if suffix else path.stem for path in paths]
    if len(set(names)) == len(names):
        return names
    common = commonpath([path.resolve().parent for path in paths])
    return [path.resolve().relative_to(common).as_posix() for path in paths]

"""Choose the kind of model from the files, and give it the options that are its own."""

from collections.abc import Mapping
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

from manyview.errors import InputError, needs_extra
from manyview.io.images import holds_images
from manyview.io.video import holds_video
from manyview.model.base import Model
from manyview.options.images import ImageOptions
from manyview.options.tables import TableOptions
from manyview.options.video import VideoOptions

_INPUT_OF = {TableOptions: "tables", ImageOptions: "images", VideoOptions: "video"}


def new_model(paths: list[Path], estimator: Any, options: Mapping[str, Any]) -> Model:
    """An unfitted model for these files. `options` are fields of the three classes of options."""
    # A folder of numbered images is a video only if the user gives it a frame rate.
    if "frame_rate" in options or holds_video(paths):
        with needs_extra("vision", "Video"):
            from manyview.model.video import VideoModel

        return VideoModel(estimator, with_options(VideoOptions(), options))
    if holds_images(paths):
        with needs_extra("vision", "Reading images"):
            from manyview.model.images import ImageModel

        return ImageModel(estimator, with_options(ImageOptions(), options))
    from manyview.model.tables import TableModel

    return TableModel(estimator, with_options(TableOptions(), options))


def input_kind(options: Any) -> str:
    return _INPUT_OF[type(options)]


def unit_of(options: Any) -> str:
    """What a row of output stands for."""
    return {ImageOptions: "image", VideoOptions: "frame"}.get(type(options), "row")


def with_options(options: Any, changes: Mapping[str, Any]) -> Any:
    if foreign := sorted(changes.keys() - {field.name for field in fields(options)}):
        raise InputError(f"`{foreign[0]}` does not apply to {input_kind(options)}.")
    return replace(options, **changes)

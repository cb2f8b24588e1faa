"""Fit a model again from what it keeps, when its file is of an older version of the method."""

from typing import Any

from manyview.core.progress import log, quietly
from manyview.errors import InputError
from manyview.model.file.released.log import ReleasedLogDetector
from manyview.model.model import Model
from manyview.model.thresholds import calibrate_on_kept
from manyview.model.updating import refitted


def brought_up_to_date(saved: Any, path: object) -> Any:
    """Return what the file at `path` held, with each detector of an older method fitted again."""
    if isinstance(saved, dict):
        return {key: brought_up_to_date(item, path) for key, item in saved.items()}
    if isinstance(saved, list | tuple):
        return type(saved)(brought_up_to_date(item, path) for item in saved)
    is_model = isinstance(saved, Model)
    # In a model of video, the detector of the objects is within a check.
    for check in getattr(getattr(saved.estimator, "scorer_", None), "checks", ()) if is_model else ():
        if getattr(getattr(check, "detector", None), "is_outdated", False):
            log.warning(f"{path} is of an older method, so it is fitted again on the objects that it keeps.")
            check.refit()
    if not getattr(saved.estimator if is_model else saved, "is_outdated", False):
        return saved
    if not (saved.kept if is_model else saved.given_):
        raise InputError(f"{path} is of an older method and keeps no rows to fit on: fit it again.")
    saving = "manyview update MODEL" if is_model else "mv.save"
    log.warning(f"{path} is of an older method, so it is fitted again on the rows that it keeps; {saving} stores that.")
    with quietly():
        return _refitted_model(saved) if is_model else saved.refitted()


def _refitted_model(model: Model) -> Model:
    assert model.kept
    new = refitted(model, model.kept.records(), model.kept_faults.records() if model.kept_faults else None)
    new.trained_on = model.trained_on
    calibrate_on_kept(new)
    if isinstance(model.estimator, ReleasedLogDetector):
        new.alarm = model.estimator.calibration_carried_to(new.alarm)
    return new

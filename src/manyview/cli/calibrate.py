"""manyview calibrate"""

from pathlib import Path

from manyview.cli.arguments import Data, NewTables, NewVideo, Normal, OptionalOutput, given


def calibrate(
    model: Path,
    data: Data,
    /,
    *,
    output: OptionalOutput = None,
    normal: Normal = (),
    false_alarm_rate: float | None = None,
    force: bool = False,
    tables: NewTables = None,
    video: NewVideo = None,
) -> None:
    """Reset a detector's threshold from new normal data. What it has learnt stays.

    Args:
        model: A file from manyview fit.
        data: Normal input that the model was not fitted on. Of labelled input, the normal rows are used.
        output: The model file to write. Without it, MODEL is updated.
        normal: The label of the normal rows, if it is not the fitted one. Repeat it for several.
        false_alarm_rate: The share of normal rows to flag from now on.
        force: Take rows that score as faults do, or replace a file that is not a model.
    """
    from manyview.cli.model_change import change_model
    from manyview.model import thresholds
    from manyview.model.model import Model

    def change(fitted: Model) -> Model:
        thresholds.calibrate(fitted, data, normal, false_alarm_rate, force=force)
        return fitted

    change_model(model, output or model, change, data, given(tables, video), force)

"""manyview calibrate"""

from dataclasses import replace
from pathlib import Path

from manyview.cli.arguments import Force, NewTables, NewVideo, Normal, OptionalOutput, given, inputs, open_to_change
from manyview.core.progress import log


def calibrate(
    model: Path,
    data: list[Path],
    /,
    *,
    output: OptionalOutput = None,
    normal: Normal = (),
    false_alarm_rate: float | None = None,
    force: Force = False,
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
    """
    from manyview.core.files import keep_as_private_as
    from manyview.io.results.kinds import MODEL
    from manyview.io.results.outputs import prepare_outputs
    from manyview.model import thresholds
    from manyview.model.file import save

    (fitted, saved_options), output = open_to_change(model, given(tables, video)), output or model
    prepare_outputs({MODEL: output}, inputs(data, given(fitted.options)), force)
    keep_as_private_as([model])
    thresholds.calibrate(fitted, data, normal, false_alarm_rate)
    fitted.options = replace(fitted.options, **saved_options)
    save(fitted, output)
    log.info(f"Saved the model as {output}.")

"""manyview evaluate"""

from json import dumps
from pathlib import Path

from manyview.cli.arguments import Data, NewTables, NewVideo, Normal, given, open_model
from manyview.cli.terminal import show, show_facts


def evaluate(
    model: Path,
    data: Data,
    /,
    *,
    normal: Normal = (),
    false_alarm_rate: float | None = None,
    json: bool = False,
    tables: NewTables = None,
    video: NewVideo = None,
) -> None:
    """Measure a model on labelled data, or on its test split if it has one.

    Args:
        model: A file from manyview fit.
        data: Labelled input of the kind that the model was fitted on.
        normal: The label of the normal rows, if it is not the fitted one. Repeat it for several.
        false_alarm_rate: The share of normal rows to flag, for this run only.
        json: Print one JSON object, with shares from 0 to 1, and null for a figure that does not exist.
    """
    from manyview.io.results.json_rows import with_nulls
    from manyview.model import evaluation
    from manyview.model.thresholds import set_false_alarm_rate
    from manyview.report.description import describe_figures

    fitted = open_model(model, given(tables, video))
    set_false_alarm_rate(fitted, false_alarm_rate)
    figures = evaluation.evaluate(fitted, data, normal)
    if json:
        show(dumps(with_nulls(figures), indent=2))
    else:
        show_facts(describe_figures(figures))

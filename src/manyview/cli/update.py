"""manyview update"""

import sys
from functools import partial
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from manyview.cli.arguments import Accept, Anomalies, Force, NewTables, OptionalOutput, given, inputs, paths_of
from manyview.cli.terminal import show_facts
from manyview.errors import InputError


def update(
    model: Path,
    /,
    *,
    accept: Accept = (),
    accept_event: Annotated[tuple[str, ...], Parameter(show_default=False)] = (),
    anomalies: Anomalies = (),
    marks: Path | None = None,
    data: Annotated[list[Path] | None, Parameter(converter=paths_of)] = None,
    output: OptionalOutput = None,
    force: Force = False,
    tables: NewTables = None,
) -> None:
    """Teach a detector more normal rows, or known faults, without its training file.

    With no feedback, it is fitted again by today's method.

    Args:
        model: A file from manyview fit.
        accept: A file of rows to count as normal from now on, such as a new way of running. Repeat it for several.
        accept_event: The name in a log's column `event`, whose rows are to count as normal. Repeat it for several.
        marks: The file that a report saved, of rows and events that are harmless or real faults.
        data: The data that the marks are about, if it has moved since it was scored.
        output: The model file to write. Without it, MODEL is updated.
    """
    from manyview.cli.model_change import change_model
    from manyview.model import updating
    from manyview.model.event_rows import EventRows
    from manyview.model.marks import Marks
    from manyview.report.description import describe_model

    if data and not marks:
        raise InputError("`data` goes with `marks`. For rows that are all normal, use `accept`.")
    marked = Marks.read(marks, model.resolve().parent, data) if marks else None
    normal = [*accept, *map(EventRows(model).read, accept_event)]
    change = partial(updating.update, accept=normal or None, anomalies=list(anomalies) or None, marks=marked)
    read = inputs([*accept, *([marks, *marked.data] if marks and marked else [])], {"anomalies": anomalies})
    show_facts(describe_model(change_model(model, output or model, change, read, given(tables), force)), sys.stderr)

"""manyview update"""

import sys
from functools import partial
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from manyview.cli.arguments import Anomalies, Force, NewTables, OptionalOutput, given, inputs, paths_of
from manyview.cli.terminal import show_facts


def update(
    model: Path,
    /,
    *,
    accept: Annotated[tuple[Path, ...], Parameter(show_default=False, converter=paths_of)] = (),
    anomalies: Anomalies = (),
    output: OptionalOutput = None,
    force: Force = False,
    tables: NewTables = None,
) -> None:
    """Teach a detector more normal rows, or known faults, without its training file.

    With neither, it is fitted again by today's method.

    Args:
        model: A file from manyview fit.
        accept: A file of rows to count as normal from now on, such as a new way of running. Repeat it for several.
        output: The model file to write. Without it, MODEL is updated.
    """
    from manyview.cli.model_change import change_model
    from manyview.model import updating
    from manyview.report.description import describe_model

    change = partial(updating.update, accept=list(accept) or None, anomalies=list(anomalies) or None)
    data = inputs(list(accept), {"anomalies": anomalies})
    show_facts(describe_model(change_model(model, output or model, change, data, given(tables), force)), sys.stderr)

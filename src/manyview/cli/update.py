"""manyview update"""

import sys
from dataclasses import replace
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from manyview.cli.arguments import Anomalies, Force, NewTables, OptionalOutput, given, inputs, open_to_change
from manyview.cli.terminal import show_facts
from manyview.core.progress import log


def update(
    model: Path,
    /,
    *,
    accept: Annotated[tuple[Path, ...], Parameter(show_default=False)] = (),
    anomalies: Anomalies = (),
    output: OptionalOutput = None,
    force: Force = False,
    tables: NewTables = None,
) -> None:
    """Teach a detector more normal rows, or known faults, without its training file.

    Args:
        model: A file from manyview fit.
        accept: A file of rows to count as normal from now on, such as a new way of running. Repeat it for several.
        output: The model file to write. Without it, MODEL is updated.
    """
    from manyview.core.files import keep_as_private_as
    from manyview.io.results.kinds import MODEL
    from manyview.io.results.outputs import prepare_outputs
    from manyview.model import updating
    from manyview.model.file import save
    from manyview.report.description import describe_model

    (fitted, saved_options), output = open_to_change(model, given(tables)), output or model
    prepare_outputs({MODEL: output}, inputs(list(accept), given(fitted.options) | {"anomalies": anomalies}), force)
    keep_as_private_as([model])
    updated = updating.update(fitted, accept=list(accept) or None, anomalies=list(anomalies) or None)
    updated.options = replace(updated.options, **saved_options)
    save(updated, output)
    show_facts(describe_model(updated), sys.stderr)
    log.info(f"Saved the model as {output}.")

"""manyview fit"""

import sys
from contextlib import ExitStack
from typing import Literal

from manyview.cli.arguments import (
    Anomalies,
    Data,
    Force,
    Images,
    Normal,
    Output,
    Seed,
    Settings,
    Tables,
    Video,
    given,
    inputs,
    setting,
)
from manyview.cli.terminal import show_facts
from manyview.core.progress import log


def fit(
    data: Data,
    /,
    *,
    output: Output,
    task: Literal["detect", "classify"] = "detect",
    method: str = "auto",
    normal: Normal = (),
    anomalies: Anomalies = (),
    false_alarm_rate: float | None = None,
    holdout: float | None = None,
    settings: Settings = (),
    seed: Seed = 0,
    scheduler: str | None = None,
    force: Force = False,
    tables: Tables = None,
    images: Images = None,
    video: Video = None,
) -> None:
    """Learn what is normal, or learn classes, and save a model.

    Args:
        data: A data set file, tables, images or videos.
        output: The model file to write.
        task: Find anomalies, given normal samples; or tell labelled classes apart.
        method: auto; a deep detector (sum max nn tf dis sim dcca dae dsv pprd sprd) or your own, as
            module:Class; or a classifier's metric.
        normal: The label of the normal rows. Repeat it for several.
        false_alarm_rate: The share of normal rows to flag. [default: 0.05]
        holdout: Keep this share of the training rows back, and print an evaluation on unseen rows.
        settings: NAME=VALUE for the method or its estimator, such as epochs=50 or rank=8. Repeat it for several.
        seed: The same seed and data give the same model.
        scheduler: The address of a Dask scheduler, whose workers fit the groups of a log.
    """
    from manyview.core.files import as_paths
    from manyview.io.results.kinds import MODEL
    from manyview.io.results.outputs import prepare_outputs
    from manyview.model.evaluation import fit_with_holdout
    from manyview.model.file import save
    from manyview.model.fitting import new_estimator, new_model
    from manyview.report.description import describe_figures, describe_model

    paths, options, chosen = as_paths(data), given(tables, images, video), dict(map(setting, settings))
    prepare_outputs({MODEL: output}, inputs(paths, options | {"anomalies": anomalies}), force)
    model = new_model(paths, new_estimator(task, method, chosen, seed, false_alarm_rate, normal), options)
    figures = None
    with ExitStack() as stack:
        if scheduler:
            from manyview.cluster.workers import parallel_on

            stack.enter_context(parallel_on(scheduler))
        if holdout is None:
            model.fit(paths, normal, anomalies or None)
        else:
            figures = fit_with_holdout(model, paths, normal, holdout, seed, anomalies or None)
    save(model, output)
    show_facts(describe_model(model), sys.stderr)
    log.info(f"Saved the model as {output}.")
    if ":" in method:
        log.info(f"A model file runs no code: to open this one, set MANYVIEW_METHODS={method} in the environment.")
    if figures:
        log.info("On the rows that it was not trained on:")
        show_facts(describe_figures(figures))

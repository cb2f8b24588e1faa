"""manyview benchmark"""

from pathlib import Path
from typing import Annotated, Any, Literal

from cyclopts import Parameter

from manyview.cli.arguments import Force, Normal, OptionalOutput, Settings, Tables, inputs, setting
from manyview.cli.terminal import show
from manyview.core.progress import log
from manyview.errors import InputError
from manyview.options.changes import given

Names = Annotated[tuple[str, ...], Parameter(show_default=False)]


def benchmark(
    data: list[Path] | None = None,
    /,
    *,
    output: OptionalOutput = None,
    method: Annotated[Names, Parameter(alias="-m")] = (),
    protocol: Literal["one-vs-rest", "split", "mismatch", "outliers", "classify"] | None = None,
    normal: Normal = (),
    analysis: Names = (),
    settings: Settings = (),
    repeats: int | None = None,
    seed: int = 0,
    min_class_size: int | None = None,
    max_classes: int | None = None,
    max_train: int | None = None,
    max_test: int | None = None,
    attribute_rate: float | None = None,
    class_rate: float | None = None,
    class_attribute_rate: float | None = None,
    missing_rate: float | None = None,
    test: Literal["student", "paired-t", "wilcoxon"] = "student",
    entry: Names = (),
    catalogue: bool = False,
    metric: str | None = None,
    results_format: Annotated[Literal["parquet", "csv"], Parameter(name="--format")] = "parquet",
    time_cap: float | None = None,
    retry: bool = False,
    jobs: Annotated[int, Parameter(alias="-j")] = 1,
    scheduler: str | None = None,
    force: Force = False,
    tables: Tables = None,
) -> None:
    """Run the papers' protocols with any estimators, and print the tables beside the published figures.

    Args:
        data: Labelled data sets, one file each.
        output: A folder for results, tables and plots. Run the command again and it resumes from there.
        method: auto (the default), paper (all of the paper's), a name, tf(rank=16) or module:Class(name=value).
        protocol: By default one-vs-rest, or split if --normal is given.
        normal: The label of the normal rows. Repeat it for several.
        analysis: single-view, late-fusion or sensitivity; for classify, single-view, convergence or t-sne.
        settings: NAME=VALUE for every method that has this setting, such as epochs=50 or scaling=standard.
        repeats: By default 10, or 1 if the data has its own training and test rows.
        seed: The first repeat's seed.
        min_class_size: One-vs-rest skips smaller classes, unless all are smaller. [default: 300]
        max_classes: One-vs-rest takes this many classes at most. [default: 10]
        max_train: Train on this many rows at most.
        max_test: Test on this many rows at most.
        attribute_rate: For outliers, the share of rows that are random in every view. [default: 0.05]
        class_rate: For outliers, the share that swap views with a row of another class. [default: 0.08]
        class_attribute_rate: For outliers, the share with some views swapped and the others random. [default: 0.02]
        missing_rate: For outliers, the share of rows that lose one view. [default: 0]
        test: How each method is compared with the best. The paper's test, student, is unpaired.
        entry: The catalogue entry whose published figures to show, once per data set. By default, by file name.
        catalogue: List the papers' data sets, and stop.
        metric: The metric to print, by default auroc or accuracy. The output folder gets all of them.
        results_format: The format of the results file.
        time_cap: Stop a fit after this many seconds, and record that.
        retry: Run again the fits that failed or were stopped.
        jobs: Processes on this machine; -1 is one per core.
        scheduler: The address of a Dask scheduler, whose workers then do the fits.
    """
    from manyview.benchmark import run
    from manyview.benchmark.datasets import load_datasets
    from manyview.benchmark.metrics import BY_KIND, check_metric
    from manyview.benchmark.tabulation import catalogue_table
    from manyview.benchmark.tabulation import tables as tables_of
    from manyview.io.results.kinds import BENCHMARK_RESULTS, JOURNAL
    from manyview.io.results.outputs import prepare_outputs

    if catalogue:
        return show(catalogue_table().markdown())
    if not data:
        raise InputError("Name at least one data set, or list the papers' with --catalogue.")
    if entry and len(entry) != len(data):
        raise InputError(f"Give --entry once for each of the {len(data)} data sets, in their order.")
    if not output and {"convergence", "t-sne"} & set(analysis):
        raise InputError("The convergence and t-sne analyses draw plots: name a folder for them with -o.")
    if output:
        files = {BENCHMARK_RESULTS: output / f"results.{results_format}", JOURNAL: output / "journal.jsonl"}
        prepare_outputs(files if output.is_dir() else {JOURNAL: output}, inputs(data, given(tables)), force)
    check_metric(metric, protocol == "classify")
    limits = {"repeats": repeats, "seed": seed, "max_train": max_train, "max_test": max_test}
    rates = {"attribute_rate": attribute_rate, "class_rate": class_rate, "class_attribute_rate": class_attribute_rate}
    own_options: dict[str, dict[str, Any]] = {
        "split": {"normal": normal or None},
        "one-vs-rest": {"min_class_size": min_class_size, "max_classes": max_classes},
        "outliers": rates | {"missing_rate": missing_rate},
    }
    chosen = _protocol(protocol or ("split" if normal else "one-vs-rest"), limits, own_options)
    datasets = load_datasets(data, **given(tables))
    results = run(
        datasets,
        method or "auto",
        chosen,
        settings=dict(map(setting, settings)),
        analyses=analysis,
        entries=dict(zip(datasets, entry, strict=False)),
        test=test,
        output=output,
        results_format=results_format,
        time_cap=time_cap,
        retry=retry,
        n_jobs=jobs,
        scheduler=scheduler,
    )
    shown = [metric] if metric else [None, *(name for name in results.metrics if name in BY_KIND)]
    show("\n".join(table.markdown() for name in shown for table in tables_of(results, name)).rstrip())
    if output:
        log.info(f"Wrote the results, tables and plots to {output}.")


def _protocol(name: str, limits: dict[str, Any], own_options: dict[str, dict[str, Any]]) -> Any:
    from manyview.benchmark import Classification, GivenSplit, Mismatch, OneVsRest, Outliers

    chosen = dict(limits)
    for owner, options in own_options.items():
        for option, value in options.items():
            if value is not None and owner != name:
                raise InputError(f"--{option.replace('_', '-')} is for the {owner} protocol, not {name}.")
            if value is not None:
                chosen[option] = value
    return {cls.name: cls for cls in (OneVsRest, GivenSplit, Mismatch, Outliers, Classification)}[name](**chosen)

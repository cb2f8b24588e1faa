"""The folder that a run leaves: its results, tables and plots."""

from collections.abc import Callable, Collection, Mapping, Sequence
from functools import partial
from math import ceil
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from matplotlib.figure import Figure

from manyview.benchmark.plots import plot_comparison, plot_critical_difference, plot_sensitivity, plot_single_view
from manyview.benchmark.protocols import Protocol
from manyview.benchmark.results import Results, grouped
from manyview.benchmark.tabulation import swept_cells, tables
from manyview.classify import FishMMLCV
from manyview.core.files import atomic_output
from manyview.core.progress import log
from manyview.errors import InputError
from manyview.io.dataset import Dataset
from manyview.io.labels import label_texts
from manyview.report.metric_plots import plot_convergence, plot_embedding
from manyview.report.style import plain

Panel: TypeAlias = Callable[..., Any]


def write_results(results: Results, folder: Path, results_format: str) -> None:
    results.write(folder / f"results.{results_format}")
    every = [table for metric in results.metrics for table in tables(results, metric, p_values=True)]
    for name, texts in [("tables.md", [t.markdown() for t in every]), ("tables.tex", [t.latex() for t in every])]:
        with atomic_output(folder / name) as temporary:
            temporary.write_text("\n".join(texts), "utf-8")
    if not results.metrics:
        return
    cells = results.summary()
    height = 1.2 + 0.25 * len(grouped(cells, "method"))
    panels = [partial(plot_comparison, results, name) for name in grouped(cells, "dataset")]
    _draw(folder / "comparison.png", panels, size=(5, height))
    if results.ranking():
        _draw(folder / "critical-difference.png", [partial(plot_critical_difference, results)], size=(8, height))
    if alone := grouped(results.best_views(), "dataset"):
        _draw(folder / "single-view.png", [partial(plot_single_view, results)], size=(4 + 0.8 * len(alone), 3.6))
    if swept := dict.fromkeys((cell.method, cell.variant.partition("=")[0]) for cell in swept_cells(cells)):
        _draw(folder / "sensitivity.png", [partial(plot_sensitivity, results, *pair) for pair in swept])


def write_fish_plots(
    datasets: Mapping[str, Dataset], protocol: Protocol, analyses: Collection[str], folder: Path
) -> None:
    """Figs. 2 and 3 of Zhang et al., from FISH-MML as tuned on each data set's first split."""
    panels: dict[str, list[Panel]] = {"convergence": [], "t-sne": []}
    for name, data in datasets.items():
        assert data.labels is not None
        case, labels = protocol.cases(data)[0], label_texts(data.labels)
        try:
            fish = FishMMLCV(random_state=case.seed).fit(data.views[case.train], labels[case.train])
        except InputError as error:
            log.warning(f"FISH-MML is not plotted for {name}: {error}")
            continue
        embedding = partial(plot_embedding, data.views[rows := np.r_[case.train, case.test]], labels[rows])
        panels["convergence"].append(_titled(partial(plot_convergence, fish), name))
        panels["t-sne"] += [
            _titled(embedding, name, ", as given"),
            _titled(partial(embedding, fish), name, ", learned"),
        ]
    for name in panels.keys() & set(analyses):
        if panels[name]:
            _draw(folder / f"{name}.png", panels[name], columns=2)


def _titled(panel: Panel, name: str, detail: str = "") -> Panel:
    return lambda ax: panel(ax=ax).set_title(plain(name) + detail)


def _draw(path: Path, panels: Sequence[Panel], size: tuple[float, float] = (4.6, 3.6), columns: int = 3) -> None:
    columns = min(columns, len(panels))
    rows = ceil(len(panels) / columns)
    figure = Figure((size[0] * columns, size[1] * rows), layout="constrained")
    for place, panel in enumerate(panels, 1):
        panel(ax=figure.add_subplot(rows, columns, place))
    with atomic_output(path) as temporary:
        figure.savefig(temporary, dpi=120)

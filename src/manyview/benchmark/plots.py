"""Plots of a run's results. Each draws on `ax`, or on a new figure, and returns the axes."""

import numpy as np
from matplotlib.axes import Axes

from manyview.benchmark.metrics import TITLES
from manyview.benchmark.results import Results, Summary, grouped
from manyview.benchmark.tabulation import p_text
from manyview.errors import InputError
from manyview.report.style import ALARM, CALM, GRID, MUTED, axes, plain


def plot_comparison(results: Results, dataset: str, ax: Axes | None = None) -> Axes:
    """Each method's mean and deviation on one data set, beside the paper's."""
    cells = [cell for cell in results.summary() if cell.dataset == dataset and not cell.variant]
    ax, places = axes(ax), np.arange(len(cells))
    ax.errorbar(_percent(cells), places, xerr=_percent(cells, "deviation"), fmt="o", color=CALM, label="this run")
    if any(cell.published for cell in cells):
        published = [cell.published.mean if cell.published else np.nan for cell in cells]
        ax.plot(published, places, "x", color=ALARM, label="paper", zorder=3)
        ax.legend(frameon=False, ncols=2, loc="lower right", bbox_to_anchor=(1, 1), borderaxespad=0)
    ax.set_yticks(places, [plain(cell.method) for cell in cells])
    ax.set(xlabel=_axis_title(results), ylim=(len(cells) - 0.5, -0.5))
    ax.set_title(plain(dataset), loc="left")
    ax.grid(axis="y", color=GRID)
    return ax


def plot_single_view(results: Results, ax: Axes | None = None) -> Axes:
    """Fig. 5 of Wang et al.: on each data set, the best method on all views against the best on a single view."""
    alone = grouped(results.best_views(), "dataset")
    if not alone:
        raise InputError("There are no single-view results: run with the single-view analysis.")
    together = grouped((cell for cell in results.summary() if not cell.variant), "dataset")
    ax, places = axes(ax), np.arange(len(alone))
    for shift, cells, colour, label in [(-0.2, together, CALM, "all views"), (0.2, alone, MUTED, "best single view")]:
        best = [np.fmax.reduce(_percent(cells[name])) for name in alone]
        ax.bar_label(ax.bar(places + shift, best, 0.4, color=colour, label=label), fmt="%.1f", fontsize="small")
    ax.set_xticks(places, [plain(name, 16) for name in alone])
    ax.set_ylabel(f"Best method's {_axis_title(results)}")
    ax.legend(frameon=False, ncols=2, loc="lower right", bbox_to_anchor=(1, 1))
    return ax


def plot_sensitivity(results: Results, method: str, setting: str, ax: Axes | None = None) -> Axes:
    """Fig. 6 of Wang et al.: a line a data set, over the values of one setting."""
    cells = [cell for cell in results.summary() if cell.method == method and cell.variant.startswith(f"{setting}=")]
    if not cells:
        raise InputError(f"The setting {setting!r} of {method!r} was not swept in this run.")
    ax, lines = axes(ax), grouped(cells, "dataset")
    drawn = [
        ax.errorbar(range(len(own)), _percent(own), _percent(own, "deviation"), marker="o") for own in lines.values()
    ]
    values = [plain(cell.variant.partition("=")[2], 12) for cell in lines[cells[0].dataset]]
    ax.set_xticks(range(len(values)), values)
    ax.set(xlabel=plain(setting), ylabel=_axis_title(results))
    ax.set_title(plain(method), loc="left")
    ax.legend(drawn, [plain(name) for name in lines], frameon=False)
    return ax


def plot_critical_difference(results: Results, metric: str | None = None, ax: Axes | None = None) -> Axes:
    """Demšar's diagram: the methods' mean ranks, with a bar under each run that the tests do not tell apart."""
    if (ranking := results.ranking(metric)) is None:
        raise InputError("Ranks take three methods that each have a figure on two or more data sets.")
    ax, count, runs = axes(ax), len(ranking.ranks), ranking.alike()
    for place, (first, last) in enumerate(runs, 1):
        ax.plot([first - 0.04, last + 0.04], [0.4 * place] * 2, color=ALARM, linewidth=3, zorder=3)
    top = 0.4 * len(runs) + 1
    for place, (method, rank) in enumerate(ranking.ranks.items()):
        is_left = place < count / 2
        edge, depth = (0.8, top + place) if is_left else (count + 0.2, top + count - 1 - place)
        ax.plot([rank, rank, edge], [0, depth, depth], color=CALM, linewidth=1)
        ax.text(edge, depth, f" {plain(method)} ({rank:.2f}) ", ha="right" if is_left else "left", va="center")
    ax.set(xlim=(0.8, count + 0.2), ylim=(top + count / 2, 0), xticks=range(1, count + 1), yticks=[])
    ax.xaxis.tick_top()
    ax.spines[["left", "bottom"]].set_visible(False)
    ax.spines["top"].set_visible(True)
    ax.set_title(
        f"Mean rank over {ranking.datasets} data sets. Friedman's p: {p_text(ranking.p_value)}. "
        f"Critical difference: {ranking.critical_difference:.2f}",
        fontsize="medium",
    )
    return ax


def _percent(cells: list[Summary], figure: str = "mean") -> list[float]:
    return [100 * getattr(cell, figure) for cell in cells]


def _axis_title(results: Results) -> str:
    return f"{TITLES[results.metrics[0]]} (%)"

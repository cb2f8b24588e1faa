"""The papers' tables, as Markdown and LaTeX."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from manyview.benchmark.metrics import TITLES
from manyview.benchmark.published import catalogue
from manyview.benchmark.results import Results, Summary, grouped
from manyview.benchmark.significance import SIGNIFICANCE, TESTS, Ranking
from manyview.core.text import printable

_LATEX_WORDS = {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "±": r"$\pm$"}
_LATEX_WORDS |= {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "†": r"$^\dagger$"}
_LATEX = str.maketrans({c: rf"\{c}" for c in "&%$#_{}"} | {"[": "{[}", "]": "{]}", "*": "{*}"} | _LATEX_WORDS)
_MARKDOWN_SIGNS = re.compile(r"[\\`*\[\]<>|&~$]|(?<![^\W_])_|_(?![^\W_])")


class Bold(str):
    """A cell to print in bold."""


@dataclass
class Table:
    """`rows` starts with the header."""

    caption: str
    rows: list[list[str]]

    def markdown(self) -> str:
        cells = [[f"**{_markdown(c)}**" if isinstance(c, Bold) else _markdown(c) for c in row] for row in self.rows]
        widths = [max(3, *map(len, column)) for column in zip(*cells, strict=True)]
        cells.insert(1, ["-" * width for width in widths])
        lines = ["| " + " | ".join(map(str.ljust, row, widths)) + " |" for row in cells]
        return "\n".join([_markdown(self.caption), "", *lines, ""])

    def latex(self) -> str:
        """A `table` that needs the booktabs package."""
        cells = ([rf"\textbf{{{_latex(c)}}}" if isinstance(c, Bold) else _latex(c) for c in row] for row in self.rows)
        header, *body = (" & ".join(row) + r" \\" for row in cells)
        opening = [r"\begin{table}", r"\centering", rf"\caption{{{_latex(self.caption)}}}"]
        opening += [rf"\begin{{tabular}}{{l{'r' * (len(self.rows[0]) - 1)}}}", r"\toprule"]
        return "\n".join([*opening, header, r"\midrule", *body, r"\bottomrule", r"\end{tabular}", r"\end{table}", ""])


def tables(results: Results, metric: str | None = None, *, p_values: bool = False) -> Iterator[Table]:
    """The methods side by side, a table for each analysis, and the ranks. With `p_values` those are spelt out."""
    cells = results.summary(metric)
    title = f"{TITLES[metric or results.metrics[0]]} (%)"
    own = [cell for cell in cells if not cell.variant]
    test, scaling = TESTS[results.test].title, _scaling_note(results)
    notes = [*scaling, *_papers_best(results, metric), *results.notes]
    yield _table(title, own, [cell.method for cell in own], notes, test, p_values)
    if fused := {cell.method for cell in cells if cell.variant.startswith("late_fusion=")}:
        rules = {"": "LF-AVG", "late_fusion=min": "LF-MIN", "late_fusion=max": "LF-MAX"}
        late = [replace(c, is_best=False, p_value=np.nan) for c in cells if c.method in fused and c.variant in rules]
        yield _table(f"{title} by late fusion", late, [f"{c.method}, {rules[c.variant]}" for c in late], scaling)
    if best := results.best_views(metric):
        caption = f"{title} on the best single view, chosen in hindsight"
        yield _table(caption, best, [cell.method for cell in best], scaling, test, p_values)
    if swept := swept_cells(cells):
        yield _table(f"{title} by setting", swept, [f"{cell.method}, {cell.variant}" for cell in swept], scaling)
    if ranking := results.ranking(metric):
        yield _ranks(TITLES[metric or results.metrics[0]], ranking)


def _ranks(title: str, ranking: Ranking) -> Table:
    caption = (
        f"Mean rank by {title} over {ranking.datasets} data sets; 1 is the best. Friedman's test that all are alike "
        f"gives p of {p_text(ranking.p_value)}, and Nemenyi's critical difference at 5% is "
        f"{ranking.critical_difference:.2f}."
    )
    return Table(caption, [["Method", "Rank"], *([method, f"{rank:.2f}"] for method, rank in ranking.ranks.items())])


def p_text(p_value: float) -> str:
    return "<0.01" if p_value < 0.01 else f"{p_value:.2f}"


def _scaling_note(results: Results) -> list[str]:
    """A sentence that says how the views were prepared, and for which methods it was otherwise."""
    methods = defaultdict(list)
    for method, scaling in {
        r["method"]: r["scaling"] for r in results.rows if "scaling" in r and not r["variant"]
    }.items():
        methods["the method's own" if scaling == "own" else scaling].append(method)
    if not methods:
        return []
    usual, *others = sorted(methods, key=lambda scaling: -len(methods[scaling]))
    exceptions = " and ".join(f"{scaling} for {', '.join(methods[scaling])}" for scaling in others)
    return [
        f"Scaling of the views: {usual}, but {exceptions}." if others else f"Scaling of the views: {usual} for all."
    ]


def swept_cells(cells: list[Summary]) -> list[Summary]:
    return [cell for cell in cells if cell.variant.partition("=")[0] not in ("", "view", "late_fusion")]


def catalogue_table() -> Table:
    header = ["Entry", "Data set", "Protocol", "Tables", "Measured on", "Layout", "Source"]
    rows = []
    for key, entry in catalogue().items():
        printed = ", ".join(sorted({figure.table for figure in entry.figures.values()}))
        rows.append([key, entry.title, entry.protocol, printed, entry.copy or "not run", entry.layout, entry.source])
    return Table("The data sets of Wang et al. (Tables I to IV) and Zhang et al. (Tables 1 and 2).", [header, *rows])


def _papers_best(results: Results, metric: str | None) -> list[str]:
    """A sentence to hold any method against, also one that the paper does not have."""
    best = []
    for name, entry in results.entries.items():
        wanted = ("", metric or results.metrics[0])
        if figures := [(figure.mean, key[0]) for key, figure in entry.figures.items() if key[1:] == wanted]:
            mean, method = max(figures)
            best.append(f"{mean:.2f} ({method}) on {name}")
    return [f"The paper's best is {', '.join(best)}."] if best else []


def _table(
    title: str, cells: list[Summary], labels: list[str], notes: Sequence[str], test: str = "", p_values: bool = False
) -> Table:
    """A row a label, and a column a data set, followed by the paper's if it has figures."""
    header, rows = ["Method"], {label: [label] for label in labels}
    placed = {(label, cell.dataset): cell for label, cell in zip(labels, cells, strict=True)}
    datasets = grouped(cells, "dataset")
    with_paper = [name for name, own in datasets.items() if any(cell.published for cell in own)]
    for name in datasets:
        header += [name, "paper"] if name in with_paper else [name]
        for label, row in rows.items():
            cell = placed.get((label, name))
            row.append(_ours(cell, p_values) if cell else "")
            if name in with_paper:
                row.append(_figure(*cell.published[1:3]) if cell and cell.published else "")
    if len(datasets) > 1 and not with_paper:
        header.append("mean")
        for label, row in rows.items():
            row.append(_figure(100 * np.mean([getattr(placed.get((label, n)), "mean", np.nan) for n in datasets])))
    return Table(" ".join([_caption(title, cells, test, p_values), *notes]), [header, *rows.values()])


def _caption(title: str, cells: list[Summary], test: str, p_values: bool) -> str:
    counts = sorted({len(cell.values) for cell in cells} - {0}) or [0]
    repeats = str(counts[0]) if len(counts) == 1 else f"{counts[0]} to {counts[-1]}"
    caption = f"{title}, one repeat." if counts == [1] else f"{title}, mean ± deviation over {repeats} repeats."
    if any(np.isfinite(cell.p_value) for cell in cells):
        marks = "in brackets, p against it" if p_values else f"† marks p of at least {SIGNIFICANCE} against it"
        return f"{caption} Bold is the best; {marks} by {test}."
    return caption


def _ours(cell: Summary, p_values: bool) -> str:
    text = _figure(100 * cell.mean, 100 * cell.deviation)
    if p_values and np.isfinite(cell.p_value):
        text += f" ({p_text(cell.p_value)})"
    elif cell.p_value >= SIGNIFICANCE and not cell.is_best:
        text += " †"
    if cell.variant.startswith("view="):
        text += f" ({cell.variant.removeprefix('view=')})"
    if cell.failed:
        text = f"{text} ({cell.failed} failed)" if text else f"{cell.failed} failed"
    return Bold(text) if cell.is_best else text


def _figure(mean: float, deviation: float | None = None) -> str:
    if np.isnan(mean):
        return ""
    return f"{mean:.2f}" if deviation is None or np.isnan(deviation) else f"{mean:.2f} ± {deviation:.2f}"


def _markdown(text: str) -> str:
    return _MARKDOWN_SIGNS.sub(r"\\\g<0>", printable(text))


def _latex(text: str) -> str:
    return printable(text).translate(_LATEX)

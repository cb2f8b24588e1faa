import shutil
import subprocess
from dataclasses import replace

import numpy as np
import pytest
from benchmark.test_tables import results_of
from scipy import stats

from manyview.benchmark import Results, tables
from manyview.benchmark.outputs import write_results
from manyview.benchmark.significance import TESTS, Ranking

BEST = np.linspace(0.6, 0.9, 8)
STEADILY_WORSE = BEST - np.linspace(0.01, 0.02, 8)


@pytest.mark.parametrize(("test", "reference"), [("paired-t", stats.ttest_rel), ("wilcoxon", stats.wilcoxon)])
def test_a_paired_test_takes_the_repeats_that_both_finished(test, reference):
    results = replace(results_of({"a": [None, *BEST, 1.0], "b": [0.1, *STEADILY_WORSE, None]}), test=test)
    assert [cell.p_value for cell in results.summary()] == pytest.approx([1, reference(BEST, STEADILY_WORSE).pvalue])
    assert np.isnan(TESTS[test].p_value(BEST[:1], STEADILY_WORSE[:1]))


def test_a_small_steady_lead_shows_only_when_paired():
    results = results_of({"a": BEST, "b": STEADILY_WORSE})
    unpaired, paired = (next(tables(one, p_values=True)) for one in (results, replace(results, test="paired-t")))
    assert (unpaired.rows[2][1][-6:], paired.rows[2][1][-7:]) == ("(0.78)", "(<0.01)")
    assert "Student's t-test" in unpaired.caption
    assert "a paired t-test" in paired.caption


def test_the_critical_difference_is_demsars():
    """His example has four methods on 14 data sets, and a critical difference of 1.25."""
    ranking = Ranking.of({name: np.full(14, figure) for figure, name in enumerate("dcba")})
    assert ranking.ranks == {"a": 1, "b": 2, "c": 3, "d": 4}
    assert ranking.critical_difference == pytest.approx(1.25, abs=0.005)
    assert ranking.p_value == pytest.approx(stats.chi2.sf(14 * 3, 3))
    assert ranking.alike() == [(1, 2), (2, 3), (3, 4)]
    assert Ranking.of(dict.fromkeys("abc", (1, 1))).alike() == [(2, 2)]


@pytest.fixture
def folder(tmp_path):
    figures = {"a_1 & 5%": BEST, "[b]": STEADILY_WORSE, "c^{#}~$\\": BEST - 0.1}
    rows = [row for name in ("bdgp", "x_<y>") for row in results_of(figures, name).rows]
    rows += results_of({"absent once": BEST / 2}).rows
    write_results(Results(rows, results_of({}).entries), tmp_path, "csv")
    return tmp_path


def test_ranks_are_written_for_the_methods_that_ran_everywhere(folder):
    ranks = (folder / "tables.md").read_text("utf-8").partition("Mean rank by AUROC over 2 data sets")[2]
    assert [line.split("|")[2].strip() for line in ranks.splitlines()[4:]] == ["1.00", "2.00", "3.00"]
    assert (folder / "critical-difference.png").stat().st_size > 5000


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs LaTeX with booktabs")
def test_the_latex_compiles(folder):
    page = r"\documentclass{article}\usepackage{booktabs}\begin{document}\input{tables}\end{document}"
    (folder / "page.tex").write_text(page)
    done = subprocess.run(["pdflatex", "-halt-on-error", "page"], cwd=folder, capture_output=True, text=True, input="")
    assert done.returncode == 0, done.stdout

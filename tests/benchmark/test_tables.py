from itertools import combinations

import numpy as np
import pytest
from benchmark.toys import Centre, clusters
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.figure import Figure
from scipy import stats

import manyview as mv
from manyview.benchmark import OneVsRest, Results, catalogue, run, tables
from manyview.benchmark.methods import PAPER_DETECTORS
from manyview.benchmark.metrics import classification_figures
from manyview.benchmark.plots import plot_comparison, plot_single_view
from manyview.benchmark.published import entry_named
from manyview.benchmark.significance import student_p_value
from manyview.benchmark.tabulation import catalogue_table


def results_of(values, dataset="bdgp"):
    """From a dict of method, or of method and variant, to an AUROC a repeat; None is a failed fit."""
    rows = [
        dict(zip(("method", "variant"), (key, "") if isinstance(key, str) else key, strict=True))
        | {"dataset": dataset, "repeat": repeat, "error": "no luck"}
        | ({"status": "failed"} if value is None else {"status": "ok", "auroc": value})
        for key, own in values.items()
        for repeat, value in enumerate(own)
    ]
    return Results(rows, {"bdgp": catalogue()["bdgp"]})


@given(st.lists(st.tuples(st.integers(0, 3), st.integers(0, 3)), min_size=2, max_size=20))
def test_pair_figures_count_pairs_of_samples(samples):
    same = np.array([(a[0] == b[0], a[1] == b[1]) for a, b in combinations(samples, 2)])
    both, (truly, predicted) = same.all(1).sum(), same.sum(0)
    found = classification_figures(*np.transpose(samples))
    assert found["pair_precision"] == pytest.approx(both / max(predicted, 1))
    assert found["pair_recall"] == pytest.approx(both / max(truly, 1))
    assert found["pair_f1"] == pytest.approx(2 * both / max(truly + predicted, 1))


def test_the_t_test_gives_table_iii_its_printed_p_values():
    unit = stats.zscore(np.arange(10.0))
    printed = [catalogue()["bdgp"].figures[method, "", "auroc"] for method in PAPER_DETECTORS]
    found = results_of({i * "m": (p.mean + p.deviation * unit) / 100 for i, p in enumerate(printed, 1)}).summary()
    assert [cell.p_value for cell in found] == pytest.approx([p.p_value for p in printed], abs=0.015)
    assert [100 * cell.deviation for cell in found] == pytest.approx([p.deviation for p in printed])


def test_the_t_test_without_spread_or_repeats():
    assert student_p_value(np.ones(3), np.ones(3)) == 1
    assert student_p_value(np.ones(3), np.zeros(3)) == 0
    assert np.isnan(student_p_value(np.ones(1), np.zeros(1)))


def test_tables_put_ours_beside_the_paper():
    results = results_of(
        {
            "dae": [0.80, 0.82],
            "tf": [0.79, 0.81],
            "mine": [0.5, None],
            "broken": [None, None],
            ("dae", "late_fusion=max"): [0.5, 0.6],
            ("dae", "view=a"): [0.7, 0.7],
            ("dae", "view=b"): [0.9, 0.9],
        }
    )
    methods, fusions, views = tables(results)
    assert methods.rows == [
        ["Method", "bdgp", "paper"],
        ["dae", "81.00 ± 1.00", "81.99 ± 0.79"],
        ["tf", "80.00 ± 1.00 †", "81.03 ± 0.86"],
        ["mine", "50.00 (1 failed)", ""],
        ["broken", "2 failed", ""],
    ]
    assert "The paper's best is 82.03 (dis) on bdgp." in methods.caption
    assert "| **81.00 ± 1.00** |" in methods.markdown()
    assert r"dae & \textbf{81.00 $\pm$ 1.00} & 81.99 $\pm$ 0.79 \\" in methods.latex()
    assert next(tables(results, p_values=True)).rows[2][1] == "80.00 ± 1.00 (0.55)"
    assert fusions.rows[2] == ["dae, LF-MAX", "55.00 ± 5.00", "51.64 ± 1.24"]
    assert views.rows[1] == ["dae", "90.00 ± 0.00 (b)"]
    assert [bar.get_height() for bar in plot_single_view(results, Figure().subplots()).patches] == pytest.approx(
        [81, 90]
    )


def test_users_names_stay_text():
    name = "$\\frac{ | <b>_x_ & 5%\n"
    results = results_of({name: [0.5]}, dataset=name)
    (table,) = tables(results)
    assert r"\$\\frac{ \| \<b\>\_x\_ \& 5%\\n" in table.markdown()
    assert r"\$\textbackslash{}frac\{ \textbar{} \textless{}b\textgreater{}\_x\_ \& 5\%" in table.latex()
    plot_comparison(results, name, Figure().subplots()).figure.draw_without_rendering()


def test_a_run_with_no_success_says_why():
    with pytest.raises(mv.InputError, match="no luck"):
        results_of({"a": [None]}).summary()


def test_the_catalogue_is_complete():
    entries = catalogue()
    assert len(entries) == 26 + 4
    for entry in entries.values():
        methods = {method for method, _, _ in entry.figures}
        assert len(methods) == 8 if entry.protocol == "classify" else methods == set(PAPER_DETECTORS)
    assert entries["msrc"].figures["fish", "", "accuracy"][:3] == ("2", 87.4, 4.2)
    assert entry_named("Caltech101_7") is entries["caltech7"]
    assert entry_named("reuters1200") is None
    assert {row[0]: row[4] for row in catalogue_table().rows}["awa"] == "not run"


def test_a_catalogue_entry_changes_the_display_and_no_figure():
    named, plain = (run({name: clusters()}, {"dae": Centre()}, OneVsRest(repeats=1)) for name in ("Cora", "mine"))
    assert [row["auroc"] for row in named.rows] == [row["auroc"] for row in plain.rows]
    assert (named.summary()[0].published.mean, plain.summary()[0].published) == (87.79, None)
    assert "Cora has 90 rows and 3 views; the paper's Cora has 2,708 and 4." in next(tables(named)).caption

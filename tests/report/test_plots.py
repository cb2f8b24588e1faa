import numpy as np
import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from sklearn.metrics import average_precision_score, roc_auc_score

from manyview import report

TRUTH = np.arange(100) >= 80
SCORES = np.random.default_rng(0).normal(size=100) + 2 * TRUTH


@pytest.fixture
def ax():
    return Figure().add_subplot()


def texts(artists):
    return [artist.get_text() for artist in artists]


def test_scores_are_split_at_the_threshold(ax):
    assert report.plot_scores(SCORES, 1.5, ax=ax) is ax
    calm, flagged = (points.get_offsets()[:, 1] for points in ax.collections)
    assert calm.max() <= 1.5 < flagged.min()
    assert len(calm) + len(flagged) == 100


def test_one_peak_among_a_million_rows_is_drawn(ax):
    scores = np.zeros(10**6)
    scores[777_777], scores[:5000] = 9, np.nan
    assert report.plot_scores(scores, 1, ax=ax).collections[-1].get_offsets().tolist() == [[777_000, 9]]


def test_the_curves_state_their_areas(ax):
    assert f"{roc_auc_score(TRUTH, SCORES):.1%}" in texts(report.plot_roc(TRUTH, SCORES, ax=ax).get_legend().texts)[0]
    ax.clear()
    assert texts(report.plot_precision_recall(TRUTH, SCORES, ax=ax).get_legend().texts) == [
        f"anomalies: area {average_precision_score(TRUTH, SCORES):.1%}",
        f"normal rows: area {average_precision_score(~TRUTH, -SCORES):.1%}",
    ]


def test_recall_by_label(ax):
    report.plot_recall_by_label(["a", "a", "b", "a", "a"], [1, 0, 1, 0, 0], ax=ax)
    assert dict(zip(texts(ax.get_yticklabels()), [bar.get_width() for bar in ax.patches], strict=True)) == {
        "b (1)": 1,
        "a (4)": 0.25,
    }


def test_confusion_has_true_classes_in_rows_in_numeric_order(ax):
    report.plot_confusion([2, 2, 2, 10], [2, 10, 10, 10], ax=ax)
    assert texts(ax.get_yticklabels()) == ["2", "10"]
    assert {text.get_position(): text.get_text() for text in ax.texts} == {(0, 0): "1", (1, 0): "2", (1, 1): "1"}


def test_names_are_never_mathtext(ax):
    names = [r"$\nosuchsymbol$", r"\$\frac$ $", "x" * 40 + r"$\a$"]
    report.plot_view_contributions(dict.fromkeys(names, 0.3), ax=ax)
    report.plot_confusion(names, names, ax=ax.figure.add_subplot())
    FigureCanvasAgg(ax.figure).draw()
    assert texts(ax.get_yticklabels())[0] == r"\$\nosuchsymbol\$"


def test_without_an_ax_a_figure_is_made():
    from matplotlib import pyplot

    figure = report.plot_scores(SCORES).figure
    assert pyplot.fignum_exists(figure.number)
    pyplot.close(figure)

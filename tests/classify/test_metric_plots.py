import io

import numpy as np
import pytest
from classify.samples import clusters
from matplotlib.figure import Figure

import manyview as mv
from manyview.report.metric_plots import plot_convergence, plot_embedding


def test_embeddings_before_and_after_show_every_class_under_its_own_name():
    X, y = clusters(widths=(60, 4))
    labels = np.array(["$\\bad{$", "_hidden", "plain"])[y]
    figure = Figure()
    for ax, metric in zip(figure.subplots(1, 2), (None, mv.FishMML().fit(X, labels)), strict=True):
        assert plot_embedding(X, labels, metric, ax, max_rows=30) is ax
        assert [len(marks.get_offsets()) for marks in ax.collections] == [10, 10, 10]
        assert [text.get_text() for text in ax.get_legend().get_texts()] == ["\\$\\bad{\\$", "_hidden", "plain"]
    figure.savefig(io.BytesIO(), format="png")


@pytest.mark.parametrize("points", [np.eye(2), np.zeros((6, 3)), np.arange(6.0)[:, None], np.eye(4, 80)])
def test_tiny_embeddings_are_drawn(points):
    ax = plot_embedding(points, np.arange(len(points)) % 2, ax=Figure().subplots(), scaling="none")
    assert np.isfinite(np.vstack([marks.get_offsets() for marks in ax.collections])).all()


def test_convergence_is_the_objective():
    classifier = mv.Classifier(mv.FishMML(lambda2=10)).fit(*clusters())
    ax = plot_convergence(classifier, Figure().subplots())
    np.testing.assert_array_equal(ax.lines[0].get_ydata(), classifier.metric_.objective_)
    with pytest.raises(mv.InputError, match="has an objective"):
        plot_convergence(mv.GMML())

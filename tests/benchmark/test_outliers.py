from dataclasses import replace

import numpy as np
import pytest
from benchmark.toys import Centre, clusters
from scipy import sparse
from sklearn.metrics import roc_auc_score
from sklearn.neighbors import LocalOutlierFactor

import manyview as mv
from manyview.benchmark import CrossViewNeighbours, Outliers, run
from manyview.cli import main
from manyview.core.blocks import dense

KINDS = ("attribute", "class", "class_attribute")


def two_views(sizes=(100, 100)):
    data = clusters(sizes, gap=4)
    return replace(data, views=data.views.select(["signal", "echo"]))


@pytest.mark.parametrize("store", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("seed", range(3))
def test_each_kind_is_planted_at_its_rate_and_nothing_else_changes(store, seed):
    plain = clusters((100, 100), seed)
    data = replace(plain, views=mv.Views({name: store(block.copy()) for name, block in plain.views.blocks.items()}))
    (case,) = Outliers(repeats=1, seed=seed, missing_rate=0.25).cases(data)
    dirty = case.test_views(data.views)
    assert [np.sum(case.kinds == kind) for kind in KINDS] == [10, 16, 4]
    assert np.bincount((~dirty.present).sum(1)).tolist() == [150, 50]
    np.testing.assert_array_equal(dirty, case.train_views(data.views))
    np.testing.assert_array_equal(data.views, plain.views)
    expected = {"": "own own own", "attribute": "new new new", "class": "other own own"}
    expected["class_attribute"] = "new new other"
    for row in np.flatnonzero(dirty.present.all(1)):
        origins = []
        for name, block in plain.views.blocks.items():
            source = np.flatnonzero((block == dense(dirty[name][[row]])).all(1))
            origins.append("new" if not len(source) else "own" if source[0] == row else "other")
            assert origins[-1] != "other" or data.labels[source[0]] != data.labels[row]
        assert " ".join(sorted(origins)) == expected[case.kinds[row]]


@pytest.mark.parametrize(
    ("options", "message"),
    [({"class_rate": -0.1}, "negative"), ({"class_rate": 0.6}, "at most 0.5"), ({"missing_rate": 2}, "between")],
)
def test_wrong_rates_are_refused(options, message):
    with pytest.raises(mv.InputError, match=message):
        Outliers(**options).cases(two_views())


def test_one_class_has_no_class_outliers():
    with pytest.raises(mv.InputError, match="different classes"):
        Outliers().cases(two_views((100,)))


def test_the_baseline_is_what_a_plain_loop_gives():
    views = two_views((20, 20)).views
    blocks = list(views.blocks.values())
    apart = [np.linalg.norm(block[:, None] - block, axis=2) for block in blocks]
    terms = np.array([[apart[1 - a][i, np.argsort(apart[a][i])[1:4]].mean() for a in (0, 1)] for i in range(40)])
    offsets = terms - np.median(terms, axis=0)
    expected = (offsets / np.median(abs(offsets), axis=0)).mean(1)
    assert CrossViewNeighbours(3, "none").fit(views).decision_scores_ == pytest.approx(expected, abs=1e-4)


def test_only_a_method_that_compares_views_finds_the_swaps():
    results = run(two_views(), ["cross-knn", Centre()], Outliers(repeats=1), analyses=["single-view"])
    found = {(cell.method, cell.variant): cell.mean for cell in results.summary("auroc_class")}
    assert found["cross-knn", ""] > 0.99
    assert max(found["Centre", ""], found["cross-knn", "view=signal"]) < 0.7


def test_a_row_is_not_its_own_neighbour():
    data, protocol = two_views(), Outliers(repeats=1)
    (case,), (row,) = protocol.cases(data), run(data, "sklearn.neighbors:LocalOutlierFactor@none", protocol).rows
    scores = -LocalOutlierFactor().fit(np.asarray(case.train_views(data.views))).negative_outlier_factor_
    kept = np.isin(case.kinds, ["", "class"])
    assert row["auroc"] == pytest.approx(roc_auc_score(case.truth, scores))
    assert row["auroc_class"] == pytest.approx(roc_auc_score(case.truth[kept], scores[kept]))


def test_the_default_takes_part_as_a_scan(tmp_path):
    data, protocol = two_views(), Outliers(repeats=1, missing_rate=0.2)
    (case,), (row,) = protocol.cases(data), run(data, "auto", protocol).rows
    mv.write(mv.Dataset(views=case.test_views(data.views), ids=data.ids), tmp_path / "dirty.npz")
    scores = mv.scan(tmp_path / "dirty.npz").columns["anomaly_score"]
    assert row["auroc"] == pytest.approx(roc_auc_score(case.truth, scores))


def test_the_command_prints_each_kind_and_the_rates(tmp_path, capsys):
    mv.write(two_views(), path := tmp_path / "toy.npz")
    arguments = "--protocol outliers -m cross-knn -m dae -m sum --set epochs=1 --repeats 2 --missing-rate 0.3"
    assert main(["benchmark", str(path), *arguments.split(), "--class-rate", "0.1", "--test", "paired-t"]) == 0
    printed = capsys.readouterr().out
    assert all(f"AUROC on {kind.replace('_', '-')} outliers" in printed for kind in KINDS)
    assert all(text in printed for text in ["10% class outliers", "30% have lost a view", "a paired t-test"])
    assert "failed" not in printed
    assert main(["benchmark", str(path), "--missing-rate", "0.3"]) == 2

"""The default detector beside PyOD."""

from functools import partial

import numpy as np
from harness import Result, related_views, seconds
from pyod.models.auto_encoder import AutoEncoder
from pyod.models.knn import KNN
from scipy import sparse

import manyview as mv


def halves(n):
    views = mv.Views(related_views(2 * n, (64, 64, 64))[0])
    return views[:n], views[n:]


def ours(train, test):
    return mv.Detector().fit(train).anomaly_score(test)


def theirs(peer, train, test):
    return peer.fit(np.asarray(train)).decision_function(np.asarray(test))


def warm_up():
    """Imports and start-up are not what is timed."""
    for peer in (KNN(), AutoEncoder(verbose=0, epoch_num=1)):
        ours(*halves(300)), theirs(peer, *halves(300))


def case_few_rows(scratch):
    warm_up()
    for n, target in ((300, None), (3000, 0.7)):
        train, test = halves(n)
        times = (seconds(partial(work, train, test), 3) for work in (ours, partial(theirs, KNN())))
        yield Result(f"`Detector`: fit on {n:,} x (3 x 64), score {n:,}", "PyOD's kNN", *times, target)


def case_many_rows(scratch):
    warm_up()
    (train, test), work, knn = halves(100_000), "`Detector`: fit on 100,000 x (3 x 64), score 100,000", KNN()
    time = seconds(partial(ours, train, test), 3)
    for name, peer in (("kNN", knn), ("AutoEncoder", AutoEncoder(verbose=0))):
        yield Result(work, f"PyOD's {name}", time, seconds(partial(theirs, peer, train, test)), 10)
    mv.save(mv.Detector().fit(train), scratch / "model.mv")
    score, row = (
        partial(mv.load(scratch / "model.mv").anomaly_score, list(test[:1].blocks.values())),
        np.asarray(test[:1]),
    )
    times = [1000 * seconds(work, 50) for work in (score, partial(knn.decision_function, row))]
    yield Result("Score one row with that model, loaded", "PyOD KNN", *times, 10, "ms")


def case_uneven_views(scratch):
    warm_up()
    views = mv.Views(related_views(120_000, (20, 150, 48))[0])
    train, test, work = views[:60_000], views[60_000:], "`Detector`: fit on 60,000 x (20, 150, 48), score 60,000"
    time = seconds(partial(ours, train, test), 2)
    for name, peer in (("kNN", KNN()), ("AutoEncoder", AutoEncoder(verbose=0))):
        yield Result(work, f"PyOD's {name}", time, seconds(partial(theirs, peer, train, test)), 25)


def case_sparse(scratch):
    rng = np.random.default_rng(0)
    texts = [sparse.random_array((10_000, 5000), density=0.01, rng=rng, format="csr", dtype="f4") for _ in range(2)]
    train, test = mv.Views(texts)[:5000], mv.Views(texts)[5000:]
    work = "Fit on 5,000 x (2 x 5,000), 1% filled, score 5,000"
    yield Result(
        work, "PyOD KNN, made dense", seconds(partial(ours, train, test)), seconds(partial(theirs, KNN(), train, test))
    )

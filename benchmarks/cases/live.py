"""Rows as they come, in Python and over HTTP, beside PyOD's kNN behind the same server. It all stays on loopback."""

import json
import multiprocessing
from contextlib import closing, contextmanager

import joblib
import numpy as np
import pandas as pd
from harness import Result, median_milliseconds, related_views
from local_service import Client, serving
from pyod.models.knn import KNN
from starlette.applications import Starlette
from starlette.responses import JSONResponse
from starlette.routing import Route

import manyview as mv
from manyview.serve.app import listen, run

TRAINING_ROWS, BATCH = 100_000, 1000
PEER = "PyOD's kNN"


def serve_peer(path, ports):
    detector, names = joblib.load(path)

    async def score(request):
        scores = detector.decision_function(pd.DataFrame(await request.json())[names].to_numpy())
        flags = (scores > detector.threshold_).tolist()
        return JSONResponse([{"score": s, "is_anomaly": f} for s, f in zip(scores.tolist(), flags, strict=True)])

    ports.put((listener := listen("127.0.0.1", 0)).getsockname()[1])
    run(Starlette(routes=[Route("/score", score, methods=["POST"])]), listener)


@contextmanager
def serving_peer(path):
    context = multiprocessing.get_context("spawn")
    (process := context.Process(target=serve_peer, args=(path, ports := context.Queue()))).start()
    try:
        yield ports.get(timeout=120)
    finally:
        process.terminate()
        process.join()


def fitted(width):
    """Our model and the peer, and later rows as dicts."""
    values = related_views(TRAINING_ROWS + 5 * BATCH, [width])[0][0].astype(float).round(4)
    table = pd.DataFrame(values, columns=[f"sensor{j}" for j in range(width)])
    training, rows = table[:TRAINING_ROWS], table[TRAINING_ROWS:].to_dict("records")
    return mv.fit(training), KNN().fit(training.to_numpy()), rows


def in_python(width, target):
    model, peer, rows = fitted(width)
    stream, pairs = model.stream(), [(row, np.array([list(row.values())])) for row in rows[:1000]]
    times = median_milliseconds(lambda pair: stream.score(pair[0]), lambda pair: peer.decision_function(pair[1]), pairs)
    return Result(f"One live row of {width} columns in Python", f"{PEER}, given an array", *times, target, "ms")


def over_http(folder, width):
    model, peer, rows = fitted(width)
    mv.save(model, folder / "model.mv")
    joblib.dump((peer, list(rows[0])), folder / "peer.joblib")
    with (
        serving(folder / "model.mv") as (our_port, _),
        serving_peer(folder / "peer.joblib") as peer_port,
        closing(Client(our_port)) as ours,
        closing(Client(peer_port)) as theirs,
    ):
        for size, count, turn in ((1, 1000, 50), (BATCH, 10, 1)):
            bodies = [json.dumps(rows[i * size % len(rows) :][:size]).encode() for i in range(count)]
            work = f"{'One row' if size == 1 else f'{size:,} rows'} of {width} columns over HTTP"
            yield Result(
                work, f"pandas and {PEER}", *median_milliseconds(ours.post, theirs.post, bodies, turn), 2, "ms"
            )


def case_one_row(folder):
    """With few columns, scikit-learn's neighbour search uses a k-d tree."""
    yield in_python(8, target=2)


def case_one_wider_row(folder):
    """Here it goes through every row."""
    yield in_python(20, target=5)


def case_http(folder):
    for width in (8, 20):
        yield from over_http(folder, width)

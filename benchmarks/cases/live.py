"""Rows as they come, in Python and over HTTP, beside PyOD's kNN behind the same server. It all stays on loopback."""

import json
import multiprocessing
import time
from contextlib import closing, contextmanager

import joblib
import numpy as np
import pandas as pd
from harness import Result, related_views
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


def median_milliseconds(ours, peer, items, turn=50, clock=time.perf_counter):
    """The two take turns, so that a change in the machine's load falls on both."""
    times = [], []
    for start in range(0, len(items), turn):
        for work, own in zip((ours, peer), times, strict=True):
            for item in items[start : start + turn]:
                before = clock()
                work(item)
                own.append(1000 * (clock() - before))
    return map(np.median, times)


def compared(folder, width):
    values = related_views(TRAINING_ROWS + 5 * BATCH, [width])[0][0].astype(float).round(4)
    table = pd.DataFrame(values, columns=[f"sensor{j}" for j in range(width)])
    training, rows = table[:TRAINING_ROWS], table[TRAINING_ROWS:].to_dict("records")
    model, peer = mv.fit(training), KNN().fit(training.to_numpy())
    mv.save(model, folder / "model.mv")
    joblib.dump((peer, list(table)), folder / "peer.joblib")
    stream, pairs = model.stream(), [(row, np.array([list(row.values())])) for row in rows[:1000]]
    times = median_milliseconds(
        lambda pair: stream.score(pair[0]), lambda pair: peer.decision_function(pair[1]), pairs, clock=time.process_time
    )
    yield Result(f"One row of {width} columns in Python (CPU time)", f"{PEER}, given an array", *times, 5, "ms")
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


def case_twenty_columns(folder):
    """Here scikit-learn's neighbour search goes through every row."""
    yield from compared(folder, 20)


def case_eight_columns(folder):
    """Here it uses a k-d tree, and is much quicker."""
    yield from compared(folder, 8)

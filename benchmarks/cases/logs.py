"""A sensor log, whole and row by row, beside river's half-space trees, which score a row and then learn from it."""

from cases.growth import log
from harness import Result, median_milliseconds, seconds
from river.anomaly import HalfSpaceTrees
from river.preprocessing import MinMaxScaler

import manyview as mv

SENSORS, TRAINING_ROWS, LATER_ROWS = 38, 5000, 20_000
PEER = "river's HalfSpaceTrees"


def case_many_sensors(folder):
    table = log(TRAINING_ROWS + LATER_ROWS, SENSORS).drop(columns="machine")
    readings, later = table.drop(columns="time").to_dict("records"), table[TRAINING_ROWS:]
    model, peer = mv.fit(table[:TRAINING_ROWS]), MinMaxScaler() | HalfSpaceTrees(seed=0)

    def with_river(*rows):
        for row in rows:
            peer.score_one(row)
            peer.learn_one(row)

    with_river(*readings[:TRAINING_ROWS])
    stream, rows = model.stream(), later[:1000].astype({"time": str}).to_dict("records")
    pairs = list(zip(rows, readings[TRAINING_ROWS:], strict=False))
    by_row = median_milliseconds(lambda pair: stream.score(pair[0]), lambda pair: with_river(pair[1]), pairs)
    whole = seconds(lambda: model.score(later).columns, 2), seconds(lambda: with_river(*readings[TRAINING_ROWS:]))
    yield Result(f"Score a log of {LATER_ROWS:,} rows and {SENSORS} sensors", PEER, *whole, 10)
    yield Result("One live row of that log", PEER, *by_row, 1, "ms")

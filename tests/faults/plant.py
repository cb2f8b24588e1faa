"""A made-up pump whose readings follow its load, as a table or as a log."""

import numpy as np
import pandas as pd
from scipy.signal import lfilter


def pump(n, seed, load=50, start=None):
    rng = np.random.default_rng(seed)
    wander = rng.normal(size=n) if start is None else lfilter([0.44], [1, -0.9], rng.normal(size=n))
    level, noise = load + 5 * wander, rng.normal(size=(4, n))
    table = pd.DataFrame(
        {
            "speed": 20 * level + 3 * noise[0],
            "flow": 0.5 * level + 0.3 * noise[1],
            "bearing": 30 + 0.2 * level + 0.4 * noise[2],
            "room": 20 + noise[3],
        }
    ).round(3)
    return table if start is None else table.assign(timestamp=pd.date_range(start, periods=n, freq="min"))


def flagged(model, table):
    return model.score(table).columns["is_anomaly"].mean()

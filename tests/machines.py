"""Made-up sensor logs."""

import numpy as np
import pandas as pd
from scipy.signal import lfilter

import manyview as mv

ROWS, TRAINING, FAULT = 3000, 1800, 2800
DAY = 288
FAULTY = np.arange(ROWS) >= FAULT


def noise(rng, spread, memory=0.5, n=ROWS):
    return lfilter([spread * np.sqrt(1 - memory**2)], [1, -memory], rng.normal(size=n))


def timed(columns, step="1min"):
    table = pd.DataFrame(columns)
    return table.assign(time=pd.date_range("2030-01-07", periods=len(table), freq=step))


def fan(load=1.0, outside=15.0, seed=0, n=ROWS):
    """Power follows the cube of the speed. The winding's noise is 0.5."""
    rng = np.random.default_rng(seed)
    speed, outside = load * (1 + noise(rng, 0.06, 0.9, n)), outside + noise(rng, 1, 0.9, n)
    return timed(
        {
            "outside": outside + noise(rng, 0.6, 0, n),
            "inlet": outside + noise(rng, 0.2, 0, n),
            "rpm": 1400 * speed + noise(rng, 4, n=n),
            "power": 11 * speed**3 + noise(rng, 0.1, n=n),
            "winding": outside + 10 + 25 * speed**2 + noise(rng, 0.5, n=n),
        }
    )


def heated(log, by=4.0):
    return log.assign(winding=log.winding + by * FAULTY)


def judged(log, **options):
    """Fit on the first rows, and return the results for the others: (normal rows, faulty rows)."""
    results = mv.fit(log[:TRAINING], **options).score(log[TRAINING:]).to_frame()
    return results[~FAULTY[TRAINING:]], results[FAULTY[TRAINING:]]


def shop(days, seed=0):
    """Rows of five minutes, from a Monday."""
    rng, n = np.random.default_rng(seed), days * DAY
    visits = 800 + 300 * np.sin(np.arange(n) * 2 * np.pi / DAY) + rng.normal(0, 15, n)
    return timed({"visits": visits, "errors": rng.poisson(4, n) * 1.0, "memory": rng.normal(55, 0.4, n)}, "5min")

"""A made-up table of orders, with numbers, categories, dates and gaps, in each form that a user may hold it."""

import numpy as np
import pandas as pd
import polars as pl

FORMS = ["csv", "parquet", "pandas", "arrow", "polars", "dicts"]


def orders(n, seed=0):
    rng = np.random.default_rng(seed)
    size = rng.choice(["S", "M", "L"], n)
    weight = (pd.Series(size).map({"S": 1, "M": 3, "L": 9}) * rng.lognormal(0, 0.1, n)).round(3)
    placed = pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(90, size=n), "D")
    placed += pd.to_timedelta(rng.integers(8 * 60, 18 * 60, size=n), "min")
    table = pd.DataFrame(
        {
            "order_id": [f"A{seed}-{row}" for row in range(n)],
            "size": size,
            "weight": weight,
            "items": rng.integers(1, 6, n),
            "postage": (2 + 0.5 * weight + rng.normal(0, 0.05, n)).round(2),
            "express": rng.random(n) < 0.3,
            "placed": placed,
            "shipped": placed + pd.to_timedelta(rng.integers(20, 30, n), "h"),
        }
    )
    table.loc[5::17, "weight"] = np.nan
    table.loc[7::41, "size"] = None
    return table


def in_form(table, form, folder):
    if form in ("csv", "parquet"):
        getattr(table, f"to_{form}")(path := folder / f"orders{len(table)}.{form}", index=False)
        return path
    if form == "arrow":
        return table.convert_dtypes(dtype_backend="pyarrow")
    return pl.from_pandas(table) if form == "polars" else table.to_dict("records") if form == "dicts" else table

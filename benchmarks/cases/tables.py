"""Reading tables, against pandas doing the same work; and the memory that scoring a large file takes."""

import numpy as np
import pandas as pd
import polars as pl
from harness import Result, command, peak_gigabytes, related_views, seconds

import manyview as mv

SENSORS = [f"sensor{i}" for i in range(23)]
WINDOW = 30
LARGE_BYTES = 2 * 10**9


def sensor_log(n):
    values = related_views(n, [len(SENSORS)])[0][0].astype(float).round(5)
    return pl.DataFrame(values, SENSORS).with_columns(
        time=np.datetime64("2024-01-01", "ms") + 1000 * np.arange(n), mode=np.resize(["idle", "run", "run"], n)
    )


def with_pandas(frame, window=None):
    """Rows in time order, categories as columns, and rolling features."""
    frame = frame.sort_values("time")
    parts = [frame[SENSORS], pd.get_dummies(frame["mode"], dtype=float)]
    if window:
        parts += [frame[SENSORS].rolling(window).mean(), frame[SENSORS].rolling(window).std()]
    return pd.concat(parts, axis=1).to_numpy()


def case_read(folder):
    log, csv, parquet, xlsx = sensor_log(400_000), folder / "log.csv", folder / "log.parquet", folder / "log.xlsx"
    log.write_csv(csv, datetime_format="%Y-%m-%d %H:%M:%S")
    log.write_parquet(parquet)
    log[:20_000].to_pandas().to_excel(xlsx, index=False)
    for work, path, load, window, target in (
        ("a CSV log of 400,000 x 25", csv, lambda: pd.read_csv(csv, parse_dates=["time"]), None, 1.5),
        ("the same, with `window=30`", csv, lambda: pd.read_csv(csv, parse_dates=["time"]), WINDOW, None),
        ("the same log as Parquet", parquet, lambda: pd.read_parquet(parquet), None, 1),
        ("20,000 of its rows as xlsx", xlsx, lambda: pd.read_excel(xlsx), None, None),
    ):
        repeats = 1 if path == xlsx else 3
        ours = seconds(lambda path=path, window=window: mv.read(path, window=window), repeats)
        peer = seconds(lambda load=load, window=window: with_pandas(load(), window), repeats)
        yield Result(f"`mv.read`: {work}", "pandas", ours, peer, target)


def case_read_long_table(folder):
    long = sensor_log(40_000).drop("mode").unpivot(index="time", variable_name="tag")
    long.write_csv(path := folder / "long.csv", datetime_format="%Y-%m-%d %H:%M:%S")
    peer = seconds(lambda: pd.read_csv(path, parse_dates=["time"]).pivot(index="time", columns="tag").to_numpy(), 2)
    yield Result("`mv.read`: a long table of 920,000 readings", "pandas", seconds(lambda: mv.read(path), 2), peer)


def case_read_many_files(folder):
    paths = [folder / f"part{k}.csv" for k in range(1000)]
    for path, part in zip(paths, sensor_log(100_000).iter_slices(100), strict=True):
        part.write_csv(path, datetime_format="%Y-%m-%d %H:%M:%S")
    ours = seconds(lambda: mv.read(paths))
    peer = seconds(lambda: with_pandas(pd.concat(pd.read_csv(path, parse_dates=["time"]) for path in paths)))
    yield Result("`mv.read`: 1,000 files of 100 x 25", "pandas", ours, peer, 1)


def case_score_two_gigabytes(folder):
    """Wide rows of long numbers, and a small model, keep this to about a minute."""
    part = pl.DataFrame(np.random.default_rng(0).normal(size=(50_000, 100)))
    model, csv, parquet = folder / "m.mv", folder / "large.csv", folder / "large.parquet"
    part[:100].write_csv(folder / "normal.csv")
    command("fit", folder / "normal.csv", "-o", model)
    rows = part.write_csv(include_header=False).encode()
    with csv.open("wb") as file:
        file.writelines([part[:0].write_csv().encode(), *[rows] * (LARGE_BYTES // len(rows) + 1)])
    pl.concat([part] * (LARGE_BYTES // part.estimated_size() + 1)).write_parquet(parquet, compression="uncompressed")
    for path, kind in ((csv, "CSV"), (parquet, "Parquet")):
        peak = peak_gigabytes("score", model, path, "-o", folder / "scores.parquet")
        size = path.stat().st_size / 1e9
        path.unlink()
        yield Result(f"Peak memory of `score` on a 2 GB {kind} file", "the file's size", peak, size, 2, "GB")

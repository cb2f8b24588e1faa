"""Run the command line inside the test's process, on small made-up tables."""

import csv
import io
import json
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import dataclass

import numpy as np

from manyview.cli import main

PUMP_VIEWS = ["--view", "shaking=accel*", "--view", "water=flow,pressure"]


@dataclass
class Ran:
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)

    @property
    def rows(self):
        return list(csv.DictReader(io.StringIO(self.out, newline="")))


def attempt(*arguments):
    out, err = io.TextIOWrapper(io.BytesIO(), "utf-8", newline=""), io.StringIO()
    with redirect_stdout(out), redirect_stderr(err):
        status = main([str(argument) for argument in arguments])
    out.seek(0)
    return Ran(status, out.read(), err.getvalue())


def run(*arguments):
    ran = attempt(*arguments)
    assert ran.status == 0, ran.err
    return ran


def refusal(*arguments):
    """The one sentence with which a mistake is refused."""
    ran = attempt(*arguments)
    assert ran.status == 2, ran.err
    assert ran.err.count("Error: ") == 1
    last = ran.err.splitlines()[-1]
    assert last.startswith("Error: ")
    return last


def pump(n, seed=0, faulty=()):
    """Four sensors that follow one load. In the `faulty` rows the flow collapses."""
    rng = np.random.default_rng(seed)
    load, noise = rng.normal(size=n), 0.3 * rng.normal(size=(4, n))
    fault = np.isin(np.arange(n), faulty)
    return {
        "name": [f"r{seed}-{row}" for row in range(n)],
        "accel_x": (load + noise[0]).round(4),
        "accel_y": (2 - load + noise[1]).round(4),
        "flow": (100 + 3 * (load + noise[2]) - 40 * fault).round(3),
        "pressure": (5 + load + noise[3]).round(4),
        "state": np.where(fault, "leak", "ok"),
    }


def write_csv(path, columns):
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([list(columns), *zip(*columns.values(), strict=True)])
    return path


def read_csv(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def fit_pump(folder, *more, columns=None):
    data = write_csv(folder / "train.csv", columns or pump(300))
    run("fit", data, "--id", "name", "--label", "state", *PUMP_VIEWS, "-o", folder / "pump.mv", *more)
    return folder / "pump.mv"


def with_times(columns):
    times = np.datetime64("2024-03-01T08:00:00") + np.arange(len(columns["name"]))
    return {"when": [str(time).replace("T", " ") for time in times], **columns}

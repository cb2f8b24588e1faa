"""Small data, and users' own estimators that worker processes can import."""

import os
import signal
import time
from pathlib import Path

import numpy as np
from sklearn.base import BaseEstimator

import manyview as mv

TESTS = Path(__file__).parents[1]


def clusters(sizes=(30, 30, 30), seed=0, gap=1.5, **known):
    """Classes 1, 2, ... The view `signal` tells them apart, `echo` nearly copies it, and `noise` is noise."""
    rng = np.random.default_rng(seed)
    labels = np.repeat(np.arange(1, len(sizes) + 1), sizes)
    signal = gap * np.eye(len(sizes) + 1)[labels] + 0.5 * rng.normal(size=(len(labels), len(sizes) + 1))
    views = {"signal": signal, "echo": signal[:, 1:3] + 0.1 * rng.normal(size=(len(labels), 2))}
    views["noise"] = rng.normal(size=(len(labels), 3))
    return mv.Dataset(**{"views": mv.Views(views), "ids": np.arange(len(labels)), "labels": labels, **known})


def figures(results):
    """The rows without their timings, which differ between runs."""
    return [{name: value for name, value in row.items() if name != "seconds"} for row in results.rows]


class Centre(BaseEstimator):
    """Distance to the mean, which the seed moves a little. Each fit leaves a line in the file `tally`.

    If the file `trap` exists, the first fit with seed 1 deletes it and is killed, or interrupted as by Ctrl-C.
    """

    def __init__(self, tally=None, trap=None, ending="kill", power=2, random_state=None):
        self.tally = tally
        self.trap = trap
        self.ending = ending
        self.power = power
        self.random_state = random_state

    def fit(self, X):
        if self.trap and self.random_state == 1 and _take(Path(self.trap)):
            if self.ending == "interrupt":
                raise KeyboardInterrupt
            os.kill(os.getpid(), signal.SIGKILL)
        if self.tally:
            with Path(self.tally).open("a") as file:
                file.write(f"{os.getpid()}\n")
        self.centre_ = np.asarray(X).mean(0) + np.random.default_rng(self.random_state).normal(0, 0.1, X.shape[1])
        return self

    def anomaly_score(self, X):
        return (np.abs(np.asarray(X) - self.centre_) ** self.power).sum(1)


class Faulty(Centre):
    """Goes wrong in the repeat with seed 1, in the way that `ending` names."""

    def fit(self, X):
        super().fit(X)
        if self.random_state == 1:
            if self.ending == "error":
                raise ZeroDivisionError("no luck")
            if self.ending == "kill":
                os.kill(os.getpid(), signal.SIGKILL)
            while self.ending == "hang":
                time.sleep(0.01)
            self.centre_[0] = np.nan
        return self


class TableCentre:
    """No scikit-learn base class, one table, and scikit-learn's sign."""

    def fit(self, X):
        self.centre = X.mean(axis=0)

    def score_samples(self, X):
        return -np.linalg.norm(X - self.centre, axis=1)


def _take(path):
    try:
        path.unlink()
    except FileNotFoundError:
        return False
    return True

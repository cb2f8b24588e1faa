"""What the speed cases share.

A module in `cases/` has functions whose names start with `case_`. Each takes a scratch folder and yields `Result`s.
"""

import subprocess
import sys
import time
import tracemalloc
from dataclasses import dataclass
from pathlib import Path

import numpy as np

# Linux keeps VmHWM for the program alone; ru_maxrss would include the process that started it.
_PEAK_MEMORY = """
import re, sys
from pathlib import Path
from manyview.cli import main

assert not main(sys.argv[1:])
print(re.search(r"VmHWM:\\s*(\\d+)", Path("/proc/self/status").read_text())[1])
"""


@dataclass
class Result:
    """Ours beside a peer, in one unit where less is better. `target` is the least wanted peer / ours."""

    work: str
    peer_name: str
    ours: float
    peer: float
    target: float | None = None
    unit: str = "s"


def seconds(work, repeats=1):
    """The shortest of a few wall-clock times."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)


def median_milliseconds(ours, peer, items, turn=50):
    """The two take turns, so that a change in the machine's load falls on both."""
    times = [], []
    for start in range(0, len(items), turn):
        for work, own in zip((ours, peer), times, strict=True):
            for item in items[start : start + turn]:
                before = time.perf_counter()
                work(item)
                own.append(1000 * (time.perf_counter() - before))
    return map(np.median, times)


def peak_megabytes(work):
    """The most memory that Python and NumPy take for the work, beyond what they held before."""
    tracemalloc.start()
    work()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6


def command(*arguments):
    """Run `manyview` as a user would."""
    subprocess.run([Path(sys.executable).with_name("manyview"), *map(str, arguments)], check=True, capture_output=True)


def peak_gigabytes(*arguments):
    """Run a `manyview` command, and return the most memory that it held. Linux only."""
    done = subprocess.run([sys.executable, "-c", _PEAK_MEMORY, *map(str, arguments)], check=True, capture_output=True)
    return int(done.stdout.split()[-1]) * 1024 / 1e9


def related_views(n, widths, classes=5, seed=0):
    """Views that are noisy, nonlinear images of one clustered latent vector, and each row's cluster."""
    rng = np.random.default_rng(seed)
    labels = rng.integers(classes, size=n)
    latent = (rng.normal(size=(classes, 8))[labels] + 0.7 * rng.normal(size=(n, 8))).astype("f4")
    views = [np.tanh(latent @ rng.standard_normal((8, d), "f4") / 3) for d in widths]
    for view in views:
        view += 0.2 * rng.standard_normal(view.shape, "f4")
    return views, labels

"""The report's size and the time it takes to open, and the manual's picture of it. Needs Playwright and Chromium.

    python benchmarks/report.py [--rows 1000000]
    python benchmarks/report.py --picture docs/report.png

The data is a simulated pump, with a reading a minute.
"""

import argparse
import shutil
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from playwright.sync_api import sync_playwright

from manyview.cli import main as manyview


def pump(rows, seed, start):
    rng = np.random.default_rng(seed)
    load = np.convolve(rng.normal(size=rows + 119), np.hanning(120) / 7, "valid")
    sensors = {"current": 12 + 1.5 * load, "flow": 30 + 3 * load, "pressure": 4 - 0.3 * load, "bearing": 50 + 2 * load}
    noisy = {name: (own + 0.12 * own.std() * rng.normal(size=rows)).round(2) for name, own in sensors.items()}
    return pd.DataFrame({"time": pd.date_range(start, periods=rows, freq="min"), **noisy})


def write_report(folder, rows, false_alarm_rate):
    """The flow drops for a while, and later the bearing warms up."""
    pump(20_000, 0, "2024-03-01").to_csv(folder / "normal.csv", index=False)
    new = pump(rows, 1, "2024-04-01")
    new.loc[rows // 4 : rows // 4 + 89, "flow"] -= 4
    new.loc[2 * rows // 3 : 2 * rows // 3 + 199, "bearing"] += np.linspace(0, 3, 200).round(2)
    new.to_csv(folder / "pump.csv", index=False)
    model, page = folder / "pump.mv", folder / "report.html"
    for command in (
        ["fit", folder / "normal.csv", "--false-alarm-rate", false_alarm_rate, "-o", model],
        ["score", model, folder / "pump.csv", "-o", folder / "scores.parquet", "--report", page],
    ):
        assert manyview(list(map(str, command))) == 0
    return page


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=10**6)
    parser.add_argument("--picture", type=Path)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        path = write_report(Path(folder), *((2880, 0.001) if arguments.picture else (arguments.rows, 0.05)))
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 1160, "height": 1200})
        session = page.context.new_cdp_session(page)
        session.send("Performance.enable")
        start = time.perf_counter()
        page.goto(path.as_uri())
        page.wait_for_selector("#scores svg")
        seconds = time.perf_counter() - start
        metrics = {one["name"]: one["value"] for one in session.send("Performance.getMetrics")["metrics"]}
        print(
            f"{path.stat().st_size / 1e6:.1f} MB; opens in {seconds:.1f} s, with {metrics['ProcessTime']:.1f} s of CPU"
        )
        if arguments.picture:
            page.click("#events [value=fault]")
            page.mouse.move(0, 0)
            page.screenshot(path=arguments.picture)


if __name__ == "__main__":
    main()

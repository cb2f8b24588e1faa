"""A model and a report for each kind of input, made up and with known faults."""

import json
import re
from dataclasses import dataclass
from html import unescape
from pathlib import Path

import numpy as np
from command_line import PUMP_VIEWS, pump, read_csv, run, write_csv
from record_samples import RATE, hum, save_picture, save_sound

MARKUP = "</script><img src=x onerror=alert(1)>\x01{{7*7}} 振动"


@dataclass
class Report:
    folder: Path

    def __post_init__(self):
        self.model, self.page = self.folder / "m.mv", self.folder / "report.html"

    def score(self, *data):
        outputs = ["-o", self.folder / "results.csv", "--events", self.folder / "events.csv", "--report", self.page]
        run("score", self.model, *data, *outputs)
        self.rows, self.events = read_csv(self.folder / "results.csv"), read_csv(self.folder / "events.csv")
        self.flagged = [row for row in self.rows if row["is_anomaly"] == "1"]
        return self

    @property
    def html(self):
        return self.page.read_text("utf-8")


def text_of(html):
    """What a reader sees without scripts."""
    shown = re.sub(r"<(style|script|template)\b.*?</\1>|<[^>]*>", " ", html, flags=re.S)
    return " ".join(unescape(shown).split())


def data_of(html):
    return json.loads(re.search(r'<script id="data" type="application/json">(.*?)</script>', html, re.S)[1])


def _fitted(folder, training, *options):
    run("fit", training, *options, "-o", folder / "m.mv")
    return Report(folder)


def table(folder):
    """The flow collapses in the first 40 rows, and the pressure is far too high in the next 8."""

    def rows(count, seed, faulty=()):
        columns = pump(count, seed, faulty) | {"site": np.resize(["north", "south"], count)}
        return {name: own for name, own in columns.items() if name != "state"}

    new = rows(600, 1, range(40))
    new["pressure"][40:48] += 9
    new["name"][3] += MARKUP
    new |= {f"note{MARKUP}": [MARKUP] + [""] * 599}
    report = _fitted(folder, write_csv(folder / "train.csv", rows(600, 0)), "--id", "name", *PUMP_VIEWS)
    return report.score(write_csv(folder / "new.csv", new))


def trips(count, seed, unit=1.0, blank=0.0):
    rng = np.random.default_rng(seed)
    distance, tip = unit * rng.lognormal(1, 0.4, count), rng.normal(3, 0.5, count).round(2).astype(object)
    tip[rng.random(count) < blank] = ""
    return {"distance": distance.round(2), "tip": tip, "speed": rng.normal(20, 4, count).round(1)}


def batch(folder):
    """Miles have become kilometres, and a third of the tips are blank."""
    report = _fitted(folder, write_csv(folder / "train.csv", trips(1500, 0)))
    return report.score(write_csv(folder / "new.csv", trips(600, 1, unit=1.6, blank=0.3)))


def readings(count, seed, start):
    rng = np.random.default_rng(seed)
    load = np.convolve(rng.normal(size=count + 39), np.hanning(40) / 4, "valid")
    times = np.datetime64(start, "s") + 60 * np.arange(count)
    sensors = {"current": 2 + 0.4 * load, "bearing": 50 + 2 * load, "flow": 30 + 3 * load, "shake": 1 + 0.1 * load}
    noisy = {name: own + 0.1 * own.std() * rng.normal(size=count) for name, own in sensors.items()}
    return {"time": times} | {name: own.round(3) for name, own in noisy.items()}


def log(folder):
    """The flow drops at 03:20, the logger pauses for 20 days, the current rises, and one bearing reading is 500."""
    new = readings(1500, 1, "2024-04-01")
    new["flow"][200:260] -= 5
    new["time"][700:] += 20 * 86_400
    new["current"][900:960] += 0.5
    new["bearing"][1300] = 500
    training = write_csv(folder / "train.csv", readings(2500, 0, "2024-03-01"))
    return _fitted(folder, training, "--false-alarm-rate", 0.005).score(write_csv(folder / "new.csv", new))


def pictures(folder):
    """Two of the new tiles have a bright patch."""
    rng = np.random.default_rng(0)
    for name in [*(f"train/{i}" for i in range(40)), *(f"new/{i}" for i in range(4)), "new/spot0", "new/spot1"]:
        pixels = (rng.integers(30, size=(48, 48, 3)) + 3 * np.arange(48)[:, None]).astype("u1")
        pixels[10:22, 28:40] = 255 if "spot" in name else pixels[10:22, 28:40]
        save_picture(folder / f"{name}.png", pixels)
    return _fitted(folder, folder / "train", "--descriptors").score(folder / "new")


def sound(folder):
    """One of the new recordings whines in its second second."""
    rng, time = np.random.default_rng(0), np.arange(3 * RATE)[:, None] / RATE
    for name in [*(f"train/{i}" for i in range(7)), "new/calm", "new/whine"]:
        whine = 0.05 * np.sin(2 * np.pi * 2050 * time) * (time // 1 == 1) * ("whine" in name)
        save_sound(folder / f"{name}.wav", hum(rng, 3) + whine)
    return _fitted(folder, folder / "train", "--segment", 0.25, "--false-alarm-rate", 0.02).score(folder / "new")

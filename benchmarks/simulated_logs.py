"""Made-up logs for sensors.py. Each case is (training rows, later rows, a mask of the faulty ones among those)."""

import numpy as np
import pandas as pd
from scipy.signal import lfilter

TRAINING, LATER, FAULTY = 3000, 2500, 500
ROW = np.arange(TRAINING + LATER)


def noise(rng, n, spread, memory=0.5):
    return lfilter([spread * np.sqrt(1 - memory**2)], [1, -memory], rng.normal(size=n))


def lagging(values, rows):
    """What a body with this time constant makes of its input."""
    kept = np.exp(-1 / rows)
    return values[0] + lfilter([1 - kept], [1, -kept], values - values[0])


def by_the_minute(columns):
    table = pd.DataFrame(columns)
    return table.assign(time=pd.date_range("2030-01-07", periods=len(table), freq="1min"))


def gearbox(rng, load, outside):
    """Heat follows the square of the load, late. The case's temperature has a noise of 0.4, and gets the faults."""
    n = len(load)
    oil = outside + 35 * lagging(load**2, 12)
    return {
        "outside": outside + noise(rng, n, 0.1),
        "rpm": (990 * np.tanh(3 * load) + noise(rng, n, 2) * (load > 0)).round(),
        "torque": 800 * load * (1 + noise(rng, n, 0.01, 0.2)),
        "oil": (oil + noise(rng, n, 0.15)).round(1),
        "oil_pressure": 4 * np.tanh(3 * load) * np.exp(-oil / 150) + noise(rng, n, 0.02),
        "vibration": (0.1 + load) * np.exp(noise(rng, n, 0.15)),
        "case": 0.4 * outside + 0.6 * oil + 3 * load + noise(rng, n, 0.4),
    }


def machine(rng, duty=1.0, season=0.0, shift=3.2, frozen=False, wanderer=False):
    n = len(ROW)
    log = by_the_minute(gearbox(rng, duty * (1 + noise(rng, n, 0.07, 0.9)), 12 + season + noise(rng, n, 1, 0.95)))
    faulty = n - FAULTY <= ROW
    log.loc[faulty, "case"] = log.case[n - FAULTY] if frozen else log.case[faulty] + shift
    if wanderer:
        log["tank"] = 60 + np.cumsum(rng.normal(0, 0.05, n))
    return log[:TRAINING], log[TRAINING:], faulty[TRAINING:]


def room(rng, days=12):
    """An office, trained on the first week's empty hours. Being occupied is the anomaly."""
    minute = np.arange(days * 1440)
    day, hour, n = minute // 1440, minute % 1440 / 60, len(minute)
    arrival, lunch, leaving = (rng.normal(usual, 0.4, days)[day] for usual in (8, 13, 18))
    working = (day % 7 < 5) & (arrival < hour) & (hour < leaving)
    at_lunch = (lunch < hour) & (hour < lunch + 0.7)
    people, lamp = working & ~at_lunch, working & ~(at_lunch & (rng.random(days) < 0.7)[day])
    sun = np.sin((hour - 7.5) * np.pi / 10).clip(0) * (hour < 18) * np.exp(noise(rng, n, 0.4, 0.998))
    heat = 20 + noise(rng, n, 0.6, 0.9997) + lagging(1.8 * people + sun, 120) + noise(rng, n, 0.015)
    water = 4 + np.cumsum(rng.normal(0, 0.007, n)) + lagging(0.4 * people, 90)
    log = by_the_minute(
        {
            "temperature": heat.round(2),
            "humidity": (6.8 * water * np.exp(0.062 * (20 - heat)) + noise(rng, n, 0.03)).round(2),
            "light": (lamp * (420 + noise(rng, n, 6, 0.9)) + 150 * sun).round(),
            "co2": (440 + lagging(650.0 * people, 70) + noise(rng, n, 15, 0.999) + noise(rng, n, 4, 0.2)).round(),
        }
    )
    return log[(day < 7) & ~people], log[day >= 7], people[day >= 7]


def telemetry(rng, fault):
    """One sawtooth beside a dozen rare commands. For a while it runs faster, or loses its top, or stands still."""
    n, faulty = len(ROW), (ROW >= 4500) & (ROW < 4900)
    pace = (1 + noise(rng, n, 0.02, 0.99)) * np.where(faulty & (fault == "faster"), 1.5, 1) / rng.uniform(60, 200)
    signal = np.cumsum(pace) % 1
    signal = np.where(faulty, {"faster": signal, "clipped": signal.clip(0, 0.7), "still": signal[4500]}[fault], signal)
    commands = {f"command{i}": 1 * (rng.random(n) < rate) for i, rate in enumerate([0.0005, 0.003, 0.03] * 4)}
    log = by_the_minute({"signal": (signal + noise(rng, n, 0.015, 0)).round(2), **commands})
    return log[:TRAINING], log[TRAINING:], faulty[TRAINING:]


CASES = {
    "Gearbox, steady": machine,
    "Gearbox, a shift of twice the noise": lambda rng: machine(rng, shift=0.8),
    "Gearbox, a frozen sensor": lambda rng: machine(rng, frozen=True),
    "Gearbox, one stop in training and one later": lambda rng: machine(rng, duty=1.0 * (ROW % 2500 // 150 != 8)),
    "Gearbox, three loads in turn": lambda rng: machine(rng, duty=np.array([0.6, 1, 1.3])[ROW // 900 % 3]),
    "Gearbox, starts and stops": lambda rng: machine(rng, duty=np.clip(3 * np.sin(ROW / 35) + 2, 0, 1)),
    "Gearbox, seasons": lambda rng: machine(rng, season=9 * np.sin(ROW / 450)),
    "Gearbox, a wandering sensor": lambda rng: machine(rng, wanderer=True),
    "Room, occupied": room,
    **{
        f"Telemetry, {fault}": lambda rng, fault=fault: telemetry(rng, fault)
        for fault in ("faster", "clipped", "still")
    },
}

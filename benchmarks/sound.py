"""The figures of docs/reference/sound.md. MANYVIEW_DATA is a folder that has sound/.

python benchmarks/sound.py [digits] [bearing] [recordings]
"""

import logging
import os
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import soundfile
from sklearn.covariance import LedoitWolf
from sklearn.metrics import roc_auc_score

import manyview as mv

SOUND = Path(os.environ["MANYVIEW_DATA"]) / "sound"
RATE = 48_000


def spectra(model, data):
    return mv.Views.concatenate([batch.views for batch in model.score(data)])["sound.spectrum"]


def compared(training, tests, **options):
    """Return AUROC and partial AUC, ours and then the baseline's, and our shares flagged. The first test is normal.

    The baseline is the Mahalanobis distance of the same log spectra, with Ledoit and Wolf's covariance.
    """
    model = mv.fit(training, **options)
    baseline, results = LedoitWolf().fit(spectra(model, training)), [model.score(test).columns for test in tests]
    anomalous = np.concatenate([np.full(len(own["id"]), place > 0) for place, own in enumerate(results)])
    ours, flagged = (np.concatenate([own[name] for own in results]) for name in ("anomaly_score", "is_anomaly"))
    theirs = np.concatenate([baseline.mahalanobis(spectra(model, test)) for test in tests])
    areas = [roc_auc_score(anomalous, scores, max_fpr=most) for scores in (ours, theirs) for most in (None, 0.1)]
    return [*areas, flagged[anomalous].mean(), flagged[~anomalous].mean()]


def show(title, figures):
    print(f"| {title} | " + " | ".join(f"{100 * figure:.1f}" for figure in figures) + " |", flush=True)


def digits():
    """Each speaker, and each digit, is normal in turn. The first five of every eight takes train."""
    table = pd.read_csv(SOUND / "digits.csv")
    files, trains = (
        np.array([SOUND / name for name in table.recording]),
        table.groupby(["speaker", "digit"]).cumcount() < 5,
    )
    for column in ("speaker", "digit"):
        kinds = [table[column] == value for value in table[column].unique()]
        runs = [compared([*files[own & trains]], [[*files[one & ~trains]] for one in (own, ~own)]) for own in kinds]
        show(f"One {column} against the others", np.mean(runs, axis=0))


def bearing():
    """The healthy bearing's first three seconds train."""
    signals = {path.stem: soundfile.read(path)[0] for path in sorted((SOUND / "bearing").glob("*.wav"))}
    first, rest = np.split(signals.pop("normal"), [3 * RATE])
    show("A bearing's two faults", compared(first, [rest, *signals.values()], sample_rate=RATE))
    for ignore_level in (False, True):
        model = mv.fit(first, sample_rate=RATE, ignore_level=ignore_level)
        flagged = model.score(rest * 10 ** (3 / 20)).columns["is_anomaly"].mean()
        print(f"The healthy bearing, 3 dB louder, ignore_level={ignore_level}: {flagged:.1%} flagged")


def run_of_a_fan(rng, fault):
    """Eight seconds of a simulated fan, whose speed, gain and hiss differ from run to run."""
    time, speed = np.arange(64_000) / 8000, rng.normal(120, 2)
    tones = sum(np.sin(2 * np.pi * k * speed * time + rng.uniform(0, 7)) / k for k in range(1, 7))
    hiss = rng.uniform(0.2, 0.3) * rng.normal(size=len(time)) * (1 + 0.1 * np.sin(rng.uniform(1, 3) * time))
    return 0.05 * 10 ** rng.normal(0, 0.04) * (tones + hiss + 0.1 * fault * np.sin(2 * np.pi * 15.3 * speed * time))


def recordings():
    """The share of recordings that get a verdict of anomalous, at a rate of 5%."""
    rng = np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as scratch:

        def written(name, count, fault=False):
            (folder := Path(scratch) / name).mkdir()
            for number in range(count):
                soundfile.write(folder / f"{number}.wav", run_of_a_fan(rng, fault), 8000)
            return folder

        tests = written("healthy", 100), written("faulty", 20, fault=True)
        for count in (3, 10, 30):
            models = [mv.fit(written(f"{count}-{again}", count), segment=0.25) for again in range(5)]
            shares = [[model.score(test).recordings()["is_anomaly"].mean() for test in tests] for model in models]
            show(f"{count} training recordings: healthy, faulty", np.mean(shares, axis=0))


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    print("| Case | AUROC | Partial AUC | Baseline's AUROC | Its partial AUC | Detected | False alarms |")
    for part in (digits, bearing, recordings):
        if part.__name__ in sys.argv[1:] or not sys.argv[1:]:
            part()

"""The numbers that a kept model file gives. Run on a folder of fixtures, it prints them all."""

import json
import sys
from pathlib import Path

import numpy as np

import manyview as mv


def results(model_path, input_path):
    saved = mv.load(model_path)
    if isinstance(saved, mv.Model):
        name = "probability" if saved.classifies else "anomaly_score"
        found = np.concatenate([batch.columns[name] for batch in saved.score(input_path)]).tolist()
        return {name: found if saved.classifies else [*found, saved.threshold]}
    with np.load(input_path) as arrays:
        return {name: _numbers(each, {view: arrays[view] for view in each.view_names_}) for name, each in saved.items()}


def _numbers(estimator, X):
    if hasattr(estimator, "classes_"):
        return [*estimator.predict_proba(X)[:, 0], *estimator.transform(X)[-1, :3].tolist()]
    return [*estimator.anomaly_score(X), estimator.threshold_]


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    expected = json.loads((folder / "expected.json").read_text())
    print(json.dumps({name: results(folder / name, folder / entry["input"]) for name, entry in expected.items()}))

"""The scores and flags that a kept model file gives, as columns by name."""

import json
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd
import storage.user_method  # noqa: F401 (registers its class)
from command_line import run

import manyview as mv

FIXTURES = Path(__file__).with_name("fixtures")
_VERDICTS = ("anomaly_score", "p_value", "is_anomaly", "top_view", "score_", "prediction", "probability")


def cases(folder):
    return json.loads((FIXTURES / folder / "verdicts.json").read_text())


def verdicts(model, inputs):
    """A file holds a model from `fit`, or a dict of estimators, since each is small."""
    saved = mv.load(model)
    if isinstance(saved, dict):
        return {f"{name}.{k}": v for name, one in saved.items() for k, v in _of_estimator(one, inputs[0]).items()}
    rows = run("score", model, *inputs).rows
    return {name: [_cell(row[name]) for row in rows] for name in rows[0] if name.startswith(_VERDICTS)}


def assert_same(found, expected, tolerance=1e-4):
    for name, values in expected.items():
        if any(isinstance(value, str) for value in values) or name.endswith(("is_anomaly", "prediction")):
            assert found[name] == values, name
        else:
            np.testing.assert_allclose(
                np.array(found[name], float), np.array(values, float), tolerance, tolerance, err_msg=name
            )


def _cell(text):
    with suppress(ValueError):
        return float(text)
    return text or None


def _of_estimator(estimator, path):
    if path.suffix == ".npz":
        with np.load(path) as arrays:
            X = {view: arrays[view] for view in estimator.view_names_}
    else:
        X = pd.read_csv(path) if path.suffix == ".csv" else path
    if hasattr(estimator, "anomaly_score"):
        columns = {"anomaly_score": estimator.anomaly_score(X), "top_view": estimator.explain(X).top_view}
        if estimator.calibration:
            columns |= {"p_value": estimator.p_values(X), "is_anomaly": estimator.predict(X) < 0}
    elif hasattr(estimator, "predict_proba"):
        probabilities, p_values = estimator.proba_and_p_values(X)
        columns = {"prediction": estimator.predict(X), "probability": probabilities[:, 0], "p_value": p_values}
    else:
        made = estimator.transform(X)
        blocks = made.blocks if isinstance(made, mv.Views) else {type(made).__name__: np.asarray(made)}
        columns = {name: _weighted_means(block) for name, block in blocks.items()}
    return {name: values.tolist() for name, values in columns.items()}


def _weighted_means(block):
    block = block.reshape(block.shape[0], -1)
    return abs(block) @ np.linspace(0, 2, block.shape[1]) / np.sqrt(block.shape[1])

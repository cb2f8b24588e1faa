"""The demo's tables: measurements of cell nuclei, as their mean, standard error and worst value."""

from pathlib import Path

import numpy as np
from sklearn.datasets import load_breast_cancer

from manyview.io.results.table_file import table_writer

VIEWS = {"mean": "mean *", "error": "* error", "worst": "worst *"}
_TRAINING_ROWS = 200
_MALIGNANT_ROWS = 40


def write_demo_tables(normal: Path, new: Path) -> None:
    """Benign samples to learn from; and the other benign ones, with malignant ones among them."""
    data = load_breast_cancer()
    diagnosis = data.target_names[data.target]
    rng = np.random.default_rng(0)
    benign, malignant = (rng.permutation(np.flatnonzero(diagnosis == name)) for name in ("benign", "malignant"))
    mixed = rng.permutation(np.r_[benign[_TRAINING_ROWS:], malignant[:_MALIGNANT_ROWS]])
    for path, rows in ((normal, benign[:_TRAINING_ROWS]), (new, mixed)):
        features = dict(zip(data.feature_names, data.data[rows].T, strict=True))
        with table_writer(path) as write:
            write({"sample": np.array([f"S{row:03}" for row in rows]), "diagnosis": diagnosis[rows], **features})

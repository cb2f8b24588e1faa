"""The estimators' contract, for `Model`, and through it for every encoder of a table's columns."""

import pickle
import random
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from faults.plant import pump
from orders import orders
from record_samples import RATE, hum, listings, picture
from scipy import stats

import manyview as mv
from manyview.extract.registry import ENCODERS

pytestmark = pytest.mark.filterwarnings("ignore::manyview.core.calibration.TooFewRowsWarning", "error::RuntimeWarning")


def log(n, seed):
    return pump(n, seed, start=f"2024-0{seed + 1}-01").rename(columns={"room": "weight"})


def media(n, seed):
    rng = np.random.default_rng(seed)
    cells = {"photo": [picture("red", rng) for _ in range(n)], "sound": [hum(rng, 0.2)[:, 0] for _ in range(n)]}
    return pd.DataFrame(listings(n, seed)).assign(**cells, weight=rng.normal(size=n))


# Each has a function that makes a table with the column `weight`, its training rows, and the options.
KINDS = {
    "table": (orders, 120, {}),
    "classifier": (orders, 120, {"task": "classify", "label": "express", "settings": {"trees": False}}),
    "windows": (log, 200, {"window": 5, "sensor_log": False}),
    "log": (log, 300, {}),
    "media": (media, 30, {"sample_rate": RATE, "descriptors": True, "text": "title"}),
}
LOGS = ("windows", "log")


def fit(kind, change=lambda table: table):
    make, rows, options = KINDS[kind]
    return mv.fit(change(make(rows, 0)), **options)


def output(model, table):
    frame = model.score(table).to_frame()
    return frame["probability" if model.classifies else "anomaly_score"]


def assert_close(found, expected):
    np.testing.assert_allclose(found, expected, rtol=1e-3, atol=1e-3)


@pytest.fixture(scope="module")
def fitted():
    return {kind: (fit(kind), make(24, 1)) for kind, (make, _, _) in KINDS.items()}


@pytest.fixture(params=KINDS)
def kind(request):
    return request.param


def test_every_encoder_is_covered(fitted):
    used = {type(encoder) for model, _ in fitted.values() for encoder in model.encoding.encoders}
    assert used >= set(ENCODERS.values())
    assert {"LogReadings", "Windows"} <= {cls.__name__ for cls in used}


def test_a_row_scores_the_same_in_any_company(fitted, kind):
    model, new = fitted[kind]
    whole = output(model, new)
    assert whole.nunique() > 12
    assert_close(output(model, new[:1]), whole[:1])
    assert_close(output(model, new[:17]), whole[:17])
    if kind not in LOGS:
        copies = new.iloc[[3] * (40 if kind == "media" else 400)].reset_index(drop=True)
        assert_close(output(model, copies), whole[3])


def test_the_order_of_rows_and_columns_does_not_matter(fitted, kind):
    model, new = fitted[kind]
    shuffled = new.sample(frac=1, random_state=0)[new.columns[::-1]]
    assert_close(output(model, shuffled)[new.index], output(model, new))


def test_a_seed_decides_and_global_random_state_is_untouched(fitted, kind):
    model, new = fitted[kind]
    before = pickle.dumps((random.getstate(), np.random.get_state()))  # noqa: NPY002
    np.testing.assert_array_equal(output(fit(kind), new), output(model, new))
    assert pickle.dumps((random.getstate(), np.random.get_state())) == before  # noqa: NPY002


def test_units_do_not_matter(fitted, kind):
    def in_grams(table):
        return table.assign(weight=1000 * table.weight)

    model, new = fitted[kind]
    assert stats.spearmanr(output(fit(kind, in_grams), in_grams(new)), output(model, new)).statistic > 0.98


def test_offsets_do_not_matter_but_for_amounts(fitted, kind):
    """Amounts, which are positive and span a wide range, are judged by their ratios too, so their zero matters."""

    def scores(offset):
        def moved(table):
            return table.assign(weight=table.weight - new.weight.median() + offset)

        return output(fit(kind, moved), moved(new))

    new = fitted[kind][1]
    assert stats.spearmanr(scores(0), scores(1e6)).statistic > 0.98


def test_awkward_columns_give_finite_results(fitted, kind):
    def awkward(table):
        odd = {"constant": 7, "word": "same", "empty": np.nan, "twin": table.weight, "double": 2 * table.weight + 1}
        return table.assign(**odd, small=(np.arange(len(table)) * 7 % 5).astype("u1"), truth=table.weight > 1)

    assert np.isfinite(output(fit(kind, awkward), awkward(fitted[kind][1]))).all()


def test_errors_name_the_column(fitted, kind):
    model, new = fitted[kind]
    for table, message in (
        (new.rename(columns={"weight": "wieght"}), "lacks the column 'weight'"),
        (new.assign(weight=np.inf), "'weight' is a number; one is 'inf'"),
        (new.assign(weight="heavy"), "'weight' is a number; one is 'heavy'"),
        (new[:0], "no rows"),
    ):
        with pytest.raises(mv.InputError, match=message):
            output(model, table)


def test_a_saved_model_gives_the_same_results_in_a_new_process(fitted, tmp_path):
    for kind, (model, new) in fitted.items():
        mv.save(model, tmp_path / f"{kind}.mv")
        (tmp_path / f"{kind}.pickle").write_bytes(pickle.dumps((new, model.threshold, model.score(new).to_frame())))
    script = f"""
import pandas as pd, manyview as mv
for kind in {list(KINDS)}:
    model, (new, threshold, results) = mv.load(kind + ".mv"), pd.read_pickle(kind + ".pickle")
    assert model.threshold == threshold, kind
    pd.testing.assert_frame_equal(model.score(new).to_frame(), results, obj=kind)
"""
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)

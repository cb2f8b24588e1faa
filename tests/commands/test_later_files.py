"""Scoring files that differ from the training file."""

import numpy as np
import polars as pl
import pytest
from command_line import fit_pump, pump, refusal, run, with_times, write_csv


def with_categories(n, seed):
    """Five columns of thirty categories, beside a sensor whose values are large."""
    rng, sensors = np.random.default_rng(seed), pump(n, seed)
    categories = {f"c{j}": [f"v{code}" for code in rng.integers(30, size=n)] for j in range(5)}
    return {"flow": sensors["flow"] + 1e5, "pressure": sensors["pressure"], **categories}


@pytest.mark.parametrize("method", [[], ["--method", "dae", "--set", "epochs=3", "--set", "hidden=32"]])
def test_a_new_category_is_flagged_beside_many_known_ones(tmp_path, method):
    run("fit", write_csv(tmp_path / "train.csv", with_categories(600, 0)), "-o", tmp_path / "m.mv", *method)
    new = with_categories(320, 1)
    new["c0"][:20] = ["new"] * 20
    flagged = [
        row["is_anomaly"] == "1" for row in run("score", tmp_path / "m.mv", write_csv(tmp_path / "new.csv", new)).rows
    ]
    assert all(flagged[:20])
    assert np.mean(flagged[20:]) < 0.1


def test_the_group_column_is_needed_only_for_windows(tmp_path, new):
    columns = pump(200) | {"machine": np.repeat(list("abcd"), 50)}
    assert len(run("score", fit_pump(tmp_path, "--group", "machine", columns=columns), new).rows) == 200
    windowed = fit_pump(tmp_path, "--group", "machine", "--window", 3, columns=columns)
    assert "lacks the column 'machine'" in refusal("score", windowed, new)


def test_a_log_that_has_lost_its_time_column_gets_a_warning(tmp_path, new):
    assert "no time column 'when'" in run("score", fit_pump(tmp_path, columns=with_times(pump(100))), new).err


def test_a_carried_column_does_not_displace_a_result_in_parquet(tmp_path):
    columns = pump(60) | {"Top_View": [f"note {i}" for i in range(60)]}
    data = write_csv(tmp_path / "data.csv", columns)
    run("fit", data, "--label", "state", "-o", tmp_path / "m.mv")
    run("score", tmp_path / "m.mv", data, "-o", tmp_path / "s.parquet")
    assert set(pl.read_parquet(tmp_path / "s.parquet")["top_view"]) == {"table"}


def test_fit_points_out_labels_that_are_absent_or_differ_only_in_case(tmp_path):
    columns = pump(60) | {"state": ["OK"] * 50 + ["ok"] * 7 + [""] * 3}
    ran = run(
        "fit", write_csv(tmp_path / "d.csv", columns), "--label", "state", "--normal", "OK", "-o", tmp_path / "m.mv"
    )
    assert "3 of the samples have no label" in ran.err
    assert "'OK', 'ok' count as different" in ran.err


def test_views_of_one_width_are_matched_by_name(tmp_path):
    rng, model, first, second = np.random.default_rng(0), *(tmp_path / name for name in ("m.mv", "1.npz", "2.npz"))
    a, b = rng.normal(size=(60, 3)), rng.normal(5, size=(60, 3))
    np.savez(first, a=a, b=b)
    run("fit", first, "-o", model)

    def scores(*files):
        return [float(row["anomaly_score"]) for row in run("score", model, *files).rows]

    np.savez(second, b=b, a=a)
    assert scores(first, second) == pytest.approx(scores(first) * 2)
    np.savez(second, b=b, other=a)
    assert scores(second) == pytest.approx(scores(first))
    assert "'other' as 'a'" in run("score", model, second).err


def test_a_misspelt_variable_of_labels_is_not_replaced_by_another(tmp_path):
    data, model = tmp_path / "d.npz", tmp_path / "m.mv"
    np.savez(data, X=np.random.default_rng(0).normal(size=(60, 3)), y=np.arange(60) % 2)
    run("fit", data, "--normal", 0, "-o", model)
    assert "Unknown variable 'typo'" in refusal("evaluate", model, data, "--label", "typo")

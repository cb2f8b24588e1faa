"""Findings: a row for each wrong cell, the same from Python and from the command line."""

import numpy as np
import pandas as pd
import pytest
from command_line import refusal, run

import manyview as mv


def orders(n, seed):
    rng = np.random.default_rng(seed)
    items, town = rng.integers(1, 20, n), rng.integers(3, size=n)
    return pd.DataFrame(
        {
            "id": [f"{seed}-{row:04}" for row in range(n)],
            "items": items,
            "total": (4 * items + rng.normal(0, 0.5, n)).round(2),
            "town": np.array(["Lyon", "Porto", "Graz"])[town],
            "country": np.array(["France", "Portugal", "Austria"])[town],
        }
    )


@pytest.fixture(scope="module")
def model():
    return mv.fit(orders(600, 0), false_alarm_rate=0.01)


@pytest.fixture
def spoiled():
    table = orders(60, 1)
    table.loc[3, ["items", "total"]] = 10, 400.0
    table.loc[7, ["town", "country"]] = "Lyon", "=Spain"
    return table


def test_a_finding_names_the_cell_and_what_was_expected(model, spoiled):
    results = model.score(spoiled)
    findings, rows = results.findings(), results.to_frame()
    assert list(findings) == ["id", "column", "value", "kind", "expected", "reason", "p_value"]
    assert set(findings.id) == set(rows.id[rows.is_anomaly == 1])
    total, country = (findings[findings.id == spoiled.id[row]].iloc[0] for row in (3, 7))
    low, high = map(float, total.expected.split(" to "))
    assert (total.column, float(total.value)) == ("total", 400)
    assert 30 < low < 40 < high < 50
    assert (country.column, country.value, country.expected) == ("country", "=Spain", "France")
    assert max(total.p_value, country.p_value) < 0.01
    assert rows.reason[3].startswith(total.reason)


def test_the_command_writes_the_same_findings_and_replaces_only_its_own_kind(model, spoiled, tmp_path):
    mv.save(model, saved := tmp_path / "m.mv")
    spoiled.to_csv(data := tmp_path / "new.csv", index=False)
    for _ in range(2):
        run("score", saved, data, "--findings", tmp_path / "findings.csv")
    written, expected = pd.read_csv(tmp_path / "findings.csv", dtype=str), model.score(spoiled).findings()
    assert (
        written[["id", "column", "kind"]].to_numpy().tolist() == expected[["id", "column", "kind"]].to_numpy().tolist()
    )
    assert "'=Spain" in set(written.value)
    (other := tmp_path / "other.csv").write_text("a,b\n1,2\n")
    assert "is not a table of manyview's findings" in refusal("score", saved, data, "--findings", other)


def test_clean_rows_give_an_empty_table_with_its_columns(model):
    clean = orders(60, 1)
    clean = clean[model.score(clean).to_frame().is_anomaly == 0]
    assert model.score(clean).findings("polars").shape == (0, 7)


def test_a_classifier_has_no_findings():
    table = orders(60, 0)
    with pytest.raises(mv.InputError, match="takes a detector"):
        mv.fit(table, task="classify", label="town").score(table).findings()

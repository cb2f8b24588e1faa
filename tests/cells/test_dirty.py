"""A scan names the wrong cells of a table that has no clean copy."""

import numpy as np
import pandas as pd
import pytest
from command_line import read_csv, run
from generated_tables import generated, planted, some_columns

import manyview as mv

ODD_ROWS = ["number", "apart", "category", "new", "view", "mismatch"]


def wrong_cells(table):
    """The expected value of each wrong cell by its row, column and kind. The table's ids count from 1."""
    found = mv.scan(table).findings()
    return {
        (int(one.id) - 1, one.column, one.kind): one.expected for one in found.itertuples() if one.kind not in ODD_ROWS
    }


def addresses(n, rng):
    postcode = rng.integers(0, 60, n)
    cities = np.array(["".join(rng.choice(list("abcdefghiklmnoprstu"), 7)).title() for _ in range(30)], object)
    regions = np.array(["North", "South", "East", "West", "Centre"], object)
    columns = {"postcode": [f"{code * 731:05}X" for code in postcode], "city": cities[postcode // 2]}
    return pd.DataFrame(columns | {"region": regions[postcode // 12], "amount": rng.normal(50, 5, n).round(2)})


@pytest.mark.parametrize("seed", range(5))
def test_every_kind_of_fault_is_named_and_no_other_cell(seed):
    rng = np.random.default_rng(seed)
    spoiled, faults = planted(generated([name for name in some_columns(rng) if name != "id"], 500, rng), rng)
    assert sorted(wrong_cells(spoiled)) == sorted(faults)


def test_names_may_have_rare_punctuation():
    rng = np.random.default_rng(0)
    table = addresses(1000, rng)[["city", "amount"]]
    table["city"] += " Hill" + table.city.map(lambda city: "s" * (ord(city[1]) % 7))
    table.loc[[10, 20, 30], "city"] = ["Ridge (North)", "Murray Hill-Queens", "Bay #Ridge West"]
    assert list(wrong_cells(table)) == [(30, "city", "shape")]


def test_typos_rank_first_and_the_terminal_groups_them(tmp_path):
    table = generated(["id", "amount", "weight", "status"], 1000, np.random.default_rng(0)).assign(remark="")
    typos = {100: "shiped", 200: "shiped", 300: "opne", 400: "retruned", 500: "Open"}
    table.loc[list(typos), "status"] = list(typos.values())
    table.loc[700, "id"] = "ORD-5"
    table.to_csv(tmp_path / "orders.csv", index=False)
    ran = run("scan", tmp_path / "orders.csv", "--findings", tmp_path / "findings.csv")
    rows = pd.DataFrame(ran.rows)
    assert set(rows.anomaly_score.astype(float).nlargest(6).index) == {*typos, 700}
    assert (rows.is_anomaly[[*typos, 700]] == "1").all()
    assert all(rows.reason[rows.is_anomaly == "1"])
    found = [
        (one["kind"], one["expected"]) for one in read_csv(tmp_path / "findings.csv") if one["kind"] not in ODD_ROWS
    ]
    assert found == [
        *(("spelling", right) for right in ("shipped", "shipped", "open", "returned", "open")),
        ("key", ""),
    ]
    assert "status: 5 misspellings" in ran.err
    assert "Could not check 'remark'" in ran.err


def test_a_postcode_fixes_its_city_and_the_wrong_side_is_blamed():
    clean = addresses(1500, np.random.default_rng(0))
    assert not wrong_cells(clean)
    dirty, far = clean.copy(), lambda row: clean[clean.region != clean.region[row]].iloc[0]
    dirty.loc[10, "city"], dirty.loc[20, "postcode"], dirty.loc[30, "region"] = far(10).city, far(20).postcode, ""
    assert wrong_cells(dirty) == {
        (10, "city", "dependency"): clean.city[10],
        (20, "postcode", "dependency"): "",
        (30, "region", "blank"): clean.region[30],
    }


def test_scattered_dissent_is_wrong_but_exceptions_that_repeat_are_not():
    rng = np.random.default_rng(0)
    clean, struck = addresses(1500, rng)[["postcode", "region", "amount"]], rng.random(1500) < 0.12
    scattered = clean.assign(region=clean.region.mask(struck, rng.permutation(clean.region)))
    wrong = np.flatnonzero(scattered.region != clean.region).tolist()
    assert wrong_cells(scattered) == {(row, "region", "dependency"): clean.region[row] for row in wrong}
    border = {"North": "East", "East": "South", "South": "West", "West": "Centre", "Centre": "North"}
    assert not wrong_cells(clean.assign(region=clean.region.mask(struck, clean.region.map(border))))


def test_rare_values_that_are_as_near_as_common_ones_are_no_misspellings():
    rng = np.random.default_rng(0)
    grades = [*rng.choice(["Grade A", "Grade B", "Grade C", "Grade D"], 597), "Grade E", "Grade F", "Grade F"]
    assert not wrong_cells(generated(["amount", "weight"], 600, rng).assign(grade=grades))


@pytest.mark.parametrize("are_reports", [True, False])
def test_reports_of_one_subject_should_agree_but_a_panel_need_not(are_reports):
    rng = np.random.default_rng(0)
    subject, reporter = np.divmod(rng.permutation(60 * 15), 15)
    table = pd.DataFrame({"book": [f"B{n * 37 % 101}" for n in subject], "shop": [f"shop {n}" for n in reporter]})
    right = {}
    for name in ("author", "title"):
        # A panel's members share their traits with each other, and a subject's facts are its own.
        values = np.array(
            ["".join(rng.choice(list("abcdefghiklmnoprstu"), 9)) for _ in range(600 if are_reports else 25)]
        )
        truth, wrong = values[subject % len(values)], rng.random(len(table)) < 0.35
        table[name] = np.where(wrong, rng.choice(np.r_[values, [""] * (len(values) // 2)], len(table)), truth)
        right |= {(row, name): truth[row] for row in np.flatnonzero(table[name] != truth).tolist()}
    found = {cell[:2]: expected for cell, expected in wrong_cells(table).items()}
    assert found == (right if are_reports else {})

"""Mostly blank columns, codes with a longest length, times in parts, and years as column names."""

import numpy as np
import pandas as pd
import pytest

import manyview as mv


def measurements(n, seed):
    rng = np.random.default_rng(seed)
    return pd.DataFrame({"weight": rng.normal(50, 5, n), "height": rng.normal(20, 2, n)}).round(2)


def test_mostly_blank_columns_keep_the_false_alarm_rate():
    def sparse(n, seed):
        rng = np.random.default_rng(seed)
        extra = pd.DataFrame(rng.normal(size=(n, 20))).add_prefix("rate").mask(rng.random((n, 20)) < 0.9)
        return measurements(n, seed + 100).join(extra)

    flagged = [
        np.mean(mv.Detector(random_state=0).fit(sparse(800, s)).predict(sparse(800, s + 50)) == -1) for s in range(8)
    ]
    assert np.mean(flagged) < 0.075


def with_links(n, seed):
    numbers = np.random.default_rng(seed).choice(np.arange(5_000_000, 12_000_000), n, replace=False)
    return measurements(n, seed).assign(link=[f"shop/item/tt{number}/" for number in numbers])


def test_a_code_beyond_its_longest_length_is_flagged():
    new = with_links(100, 1)
    new.loc[4, "link"] = "shop/itemqq/tt7654321/"
    findings = mv.fit(with_links(600, 0)).score(new).findings()
    assert findings[findings.column == "link"][["id", "kind"]].to_numpy().tolist() == [[5, "length"]]


def test_a_view_that_is_often_absent_excuses_no_other_blank():
    def table(n, seed):
        words = np.random.default_rng(seed).choice(
            [
                "red",
                "old",
                "fine",
                "small",
                "box",
                "lid",
                "arrived",
                "late",
                "broken",
                "wet",
                "torn",
                "quick",
                "thanks",
                "again",
            ],
            (n, 9),
        )
        return with_links(n, seed).assign(remark=[" ".join(own) * (row % 2) for row, own in enumerate(words)])

    new = table(100, 1)
    new.loc[4, "link"] = ""
    assert mv.fit(table(600, 0)).score(new).to_frame().reason[4].startswith("link is blank")


@pytest.mark.parametrize(("cell", "shown"), [("see note", "'2021 see note 5', which is not"), ("", "'2021 ? 5', of")])
def test_a_time_in_parts_is_blamed_as_a_whole(cell, shown):
    days = pd.Series(pd.date_range("2019-01-01", "2021-03-31"))
    parts = {part: getattr(days.dt, part).astype(str) for part in ("year", "month", "day")}
    table = measurements(len(days), 0).assign(**parts)
    new = table[table.year == "2021"].reset_index(drop=True)
    new.loc[4, "month"] = cell
    rows = mv.fit(table[table.year != "2021"].sample(frac=1, random_state=0)).score(new).to_frame()
    assert any(reason.startswith(f"year, month, day is {shown}") for reason in rows.reason)


def test_years_name_the_columns_whatever_the_values_below_them(tmp_path):
    years = [str(year) for year in range(2000, 2010)]
    table = pd.DataFrame(np.random.default_rng(0).integers(0, 5000, (40, 10)), columns=years)
    table.to_csv(tmp_path / "wide.csv", index=False)
    views = mv.read(tmp_path / "wide.csv").views
    assert [field.name for field in views.fields[views.names[0]]] == years

"""What the default detector promises on any table: no flood, no muted check, and reasons that give nobody away."""

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_breast_cancer

import manyview as mv


def scored(train, new):
    return mv.fit(train).score(new).to_frame()


def generated(kinds, n, seed):
    """A table with these kinds of column. The numbers follow one cause, and the categories each other."""
    rng = np.random.default_rng(seed)
    cause, shop = rng.lognormal(3, 0.4, n), rng.integers(12, size=n)
    columns = {
        "amount": {"amount": (2.5 * cause).round(2), "tax": (0.5 * cause * rng.normal(1, 0.02, n)).round(2)},
        "count": {"count": rng.poisson(cause / 5), "visit": rng.integers(1, 4, n)},
        "flag": {"paid": rng.integers(2, size=n), "version": np.full(n, 3)},
        "category": {
            "shop": [f"shop {'abcdefghijkl'[i]}" for i in shop],
            "region": np.array(["north", "south"])[shop % 2],
        },
    }
    return pd.DataFrame({name: values for kind in kinds for name, values in columns[kind].items()})


FAULTS = {
    "amount": [("amount", lambda own: own * 10), ("tax", lambda own: own / 10), ("amount", lambda own: -own)],
    "count": [("count", lambda own: own + 60), ("visit", lambda own: -own)],
    "flag": [("version", lambda own: own + 1), ("paid", lambda own: own + 5)],
    "category": [("region", lambda own: own.map({"north": "south", "south": "north"}))],
}


@pytest.mark.parametrize("mix", range(1, 16))
def test_each_kind_of_fault_is_caught_and_named_in_every_mix_of_columns(mix):
    kinds = [kind for bit, kind in enumerate(FAULTS) if mix >> bit & 1]
    model, new = mv.fit(generated(kinds, 600, mix)), generated(kinds, 400, 100 + mix)
    assert model.score(new).columns["is_anomaly"].mean() < 0.1
    for name, spoil in (fault for kind in kinds for fault in FAULTS[kind]):
        results = model.score(new[:20].assign(**{name: spoil(new[name][:20])})).to_frame()
        assert ((results.is_anomaly == 1) & results.reason.str.contains(f"{name} is")).mean() >= 0.9, name


@pytest.mark.parametrize("seed", range(3))
def test_exact_relations_among_few_values_raise_no_flood(seed):
    rng = np.random.default_rng(seed)
    start, visit, heavy = 6 + 2 * rng.integers(5, size=2400), rng.integers(1, 4, 2400), rng.random(2400) < 0.2
    table = pd.DataFrame({"gender": rng.choice(["M", "F"], 2400), "start": start, "visit": visit})
    table = table.assign(age=start + 2 * (visit - 1), obese=np.where(heavy, "yes", "no"), code=heavy.astype(int))
    model, new = mv.fit(table[:1500]), table[1500:]
    assert model.score(new).columns["is_anomaly"].mean() < 0.08
    findings = model.score(new[:30].assign(age=new.age[:30] + 7)).findings()
    assert (findings[findings.column == "age"].expected.str.fullmatch(r"\d+( to \d+)?")).sum() >= 27


def test_a_text_that_tells_the_category_does_not_mute_an_amount():
    rng = np.random.default_rng(0)
    prices = {"petrol": (60, 0.3), "bookshop": (25, 0.9), "grocer": (40, 0.9), "hardware": (90, 1.2)}
    trades = np.r_[rng.choice(list(prices), 1000), ["petrol"] * 20]
    table = pd.DataFrame({"merchant": [f"town{rng.integers(300)} {own} ltd" for own in trades], "trade": trades})
    table["amount"] = [round(prices[own][0] * rng.lognormal(0, prices[own][1]), 2) for own in trades]
    results = scored(table[:1000], table[1000:].assign(amount=20 * table.amount[1000:]))
    assert results.reason.str.contains("amount is").all()


def test_a_spike_is_found_among_more_columns_than_rows():
    rng, place = np.random.default_rng(0), np.linspace(0, 1, 300)
    peaks = np.exp(-(((place - np.linspace(0, 1, 12)[:, None]) / 0.08) ** 2))
    curves = rng.normal(0.5, 0.04, (120, 1)) + rng.normal(0, 0.02, (120, 12)) @ peaks + rng.normal(0, 1e-4, (120, 300))
    curves[100:, 150] += 0.03
    table = pd.DataFrame(curves).add_prefix("nm")
    assert scored(table[:100], table[100:]).reason.str.startswith("nm150 is").all()


def test_many_columns_that_move_together_count():
    tumours, rates = load_breast_cancer(), []
    for seed in range(8):
        benign = np.random.default_rng(seed).permutation(tumours.data[tumours.target == 1])
        detector = mv.Detector(random_state=0).fit(benign[:200])
        tests = tumours.data[tumours.target == 0], benign[200:]
        rates.append([np.mean(detector.predict(rows) == -1) for rows in tests])
    detected, false_alarms = np.mean(rates, axis=0)
    assert detected > 0.75 and false_alarms < 0.07


def test_no_reason_gives_away_one_persons_values():
    """Two tables differ only in what one person earns and where they work. The reasons must not tell them apart."""
    rng = np.random.default_rng(0)
    person = np.repeat(np.arange(200), 3)
    pay, site = rng.normal(50_000, 8000, 200).round(), rng.choice(["east", "west", "harbour"], 200)
    ranges, sites = [], set()
    for own_pay, own_site in ((38_000, "east"), (62_000, "west")):
        pay[7], site[7] = own_pay, own_site
        table = pd.DataFrame({"team": [f"t-{i:03}" for i in person], "site": site[person], "salary": pay[person]})
        table["hours"] = np.random.default_rng(1).normal(38, 3, 600).round(1)
        detector, known = mv.Detector(random_state=0).fit(table), table[21:22]
        said = detector.explain(known.assign(salary=1.0, site="harbour")).findings[0]
        ranges += [(one.low, one.high) for one in said if one.name == "salary"]
        sites |= {one.expected for one in said if one.name == "site"}
    assert all(high - low > 12_000 for low, high in ranges) and len(ranges) == 2
    assert abs(np.mean(ranges[0]) - np.mean(ranges[1])) < 4000
    assert sites <= {""}


def test_a_slipped_decimal_point_among_whole_numbers_is_named_and_a_filled_gap_is_not():
    rng = np.random.default_rng(0)
    train = pd.DataFrame({"visits": rng.lognormal(3, 1.2, 600).round(), "level": rng.normal(size=600)})
    results = scored(train, pd.DataFrame({"visits": [15.3, 15.2718, 15], "level": 0.1}))
    assert results.reason.tolist() == ["visits is 15.3; expected a whole number", "", ""]

"""The default detector on ordinary tables: wrong cells, categories, reasons, and files with awkward habits."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from command_line import run
from scipy import sparse

import manyview as mv
from manyview.core.fields import Field
from manyview.detect.tables.modes import Modes

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def fit(table, **options):
    return mv.Detector(random_state=0, **options).fit(table)


def flagged(detector, table):
    return np.mean(detector.predict(table) == -1)


def first_named(detector, table):
    return np.array([own[0].name for own in detector.explain(table).findings])


def orders(n, seed=0):
    """Each product has a department and a price, each city a country, and the amount is price times count."""
    rng, prices = np.random.default_rng(seed), np.random.default_rng(9).lognormal(3, 1.2, 24)
    product, city, count = rng.integers(24, size=n), rng.integers(12, size=n), rng.geometric(0.3, n).astype(float)
    price = (prices[product] * rng.uniform(0.9, 1.1, n)).round(2)
    texts = {"product": product, "department": product % 4, "city": city, "country": city % 3}
    numbers = {"count": count, "price": price, "amount": (count * price).round(2)}
    return pd.DataFrame({name: [f"{name[:2]}-{v}" for v in values] for name, values in texts.items()} | numbers)


def with_fields(blocks, fields):
    views = mv.Views(blocks)
    views.fields = fields
    return views


@pytest.fixture(scope="module")
def shop():
    return fit(orders(1500))


@pytest.mark.parametrize("column", ["price", "amount"])
@pytest.mark.parametrize("factor", [10, 0.1, -1])
def test_a_wrong_number_is_flagged_and_named_with_what_was_expected(shop, column, factor):
    right = orders(60, seed=1)
    wrong = right.assign(**{column: right[column] * factor})
    explanation = shop.explain(wrong)
    assert np.mean(explanation.p_values <= 0.05) > 0.95
    found = [next((f for f in own if f.name == column), None) for own in explanation.findings]
    assert (
        np.mean([f is not None and f.low / 1.1 <= x <= f.high * 1.1 for f, x in zip(found, right[column], strict=True)])
        > 0.85
    )
    assert np.mean(first_named(shop, wrong) == column) > 0.8


def test_a_wrong_category_is_flagged_with_what_suggests_another(shop):
    table = orders(300, seed=2)
    assert 0.02 < flagged(shop, orders(1500, seed=3)) < 0.08
    wrong = table[table.country == "co-0"].assign(country="co-1")
    assert flagged(shop, wrong) == 1
    explanation = shop.explain(wrong)
    assert np.mean([r.startswith("country is co-1; the city suggests co-0") for r in explanation.reasons]) > 0.9
    assert np.median(explanation.disagreement) > 0 > np.median(shop.explain(table, 0).disagreement)


def test_results_quote_a_new_value_and_explain_only_flagged_rows():
    new = orders(100, seed=4)
    new.loc[7, "city"] = "zz-7"
    results = mv.fit(orders(400)).score(new).to_frame()
    assert results.reason[7].startswith("city is zz-7, which was never seen in training")
    assert ((results.reason != "") == (results.is_anomaly == 1)).all()


def test_a_cell_inside_its_range_is_caught_on_a_curve_and_explained_in_training_too():
    def curve(seed):
        rng = np.random.default_rng(seed)
        x = rng.uniform(-3, 3, 600)
        return pd.DataFrame({"x": x, "x2": x + 0.02 * rng.normal(size=600), "y": x**2 + 0.1 * rng.normal(size=600)})

    train = curve(0)
    train.loc[5] = 2.5, 2.5, 1.0
    detector = fit(train)
    assert flagged(detector, curve(1).query("y > 4").assign(y=1.0)) == 1
    assert detector.anomaly_score(train).argmax() == 5
    finding = detector.explain(train[5:6]).findings[0][0]
    assert (finding.name, finding.value) == ("y", 1.0)
    assert 5 < finding.low < 6.25 < finding.high < 7.5


def test_two_wrong_cells_are_both_named():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(
        np.repeat(rng.normal(size=(700, 2)), 3, axis=1) + 0.1 * rng.normal(size=(700, 6)), columns=[*"abcdef"]
    )
    findings = fit(table[:600]).explain(table[600:] + np.array([3, 0, 0, 0, -2, 0])).findings
    assert np.mean([sorted(f.name for f in own) == ["a", "e"] for own in findings]) > 0.85


def test_a_negative_or_tiny_price_is_flagged():
    rng = np.random.default_rng(0)
    train, new = (np.c_[rng.lognormal(3, 1.2, n), rng.normal(size=(n, 3))] for n in (2000, 200))
    detector = fit(train)
    assert flagged(detector, new * [-1, 1, 1, 1]) == 1
    assert flagged(detector, new * [1e-3, 1, 1, 1]) > 0.75


@pytest.mark.parametrize("form", ["text", "one-hot", "sparse"])
def test_many_categories_do_not_hide_a_count(form):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"state": [f"s{i}" for i in rng.integers(60, size=1700)], "failed": rng.poisson(0.4, 1700)})
    table.loc[1650:, "failed"] = 20
    if form != "text":
        table = pd.get_dummies(table, dtype=float)
        table = sparse.csr_array(table.to_numpy()) if form == "sparse" else table
    detector = fit(table[:1200])
    assert flagged(detector, table[1650:]) == 1
    assert flagged(detector, table[1200:1650]) < 0.09


@pytest.mark.parametrize("one_hot", [False, True])
def test_a_many_valued_category_as_its_own_view_keeps_the_rate(one_hot):
    rng = np.random.default_rng(0)
    zone, distance = rng.zipf(1.3, 5000) % 120, rng.lognormal(size=5000)
    money = pd.DataFrame({"distance": distance, "fare": 3 + 2 * distance + rng.normal(0, 0.3, 5000)})
    if one_hot:
        table, views = mv.Views({"z": np.eye(120)[zone], "m": money}), None
    else:
        table, views = money.assign(zone=[f"z{z}" for z in zone]), {"z": "zone", "m": ["distance", "fare"]}
    assert 0.02 < flagged(fit(table[:3500], views=views), table[3500:]) < 0.07


def test_two_words_that_never_meet_are_no_category():
    rng = np.random.default_rng(0)

    def texts(count, shift=0):
        topics = np.eye(3, dtype=bool)[rng.integers(3, size=count)]
        words = np.repeat(topics, 200, axis=1) & (rng.random((count, 600)) < 0.08)
        words = np.roll(np.pad(words, [(0, 0), (0, 600)]), shift, axis=1)
        return np.column_stack([topics[:, :2], words]).astype(float)

    detector = fit(texts(500))
    assert not detector.scorer_.checks[0].features.categories
    assert flagged(detector, texts(200, shift=600)) > 0.9


def test_one_hot_features_are_named_as_one_column():
    table = pd.get_dummies(orders(900)[["city", "country"]], dtype=float)
    detector, wrong = fit(table[:800]), table[800:].query("`country_co-0` == 1").copy()
    wrong[["country_co-0", "country_co-2"]] = [0.0, 1.0]
    assert detector.explain(wrong).reason(0).startswith("country is co-2; the city suggests co-0")
    assert flagged(detector, wrong) == flagged(detector, table[800:].assign(**{"city_ci-3": 2.0})) == 1


def test_a_rare_word_in_a_blank_column_and_a_blank_column_that_fills_are_flagged():
    train, new = orders(1000).assign(alarm="", note=""), orders(100, seed=1).assign(alarm="", note="")
    train.loc[::170, "alarm"] = "OVERHEAT"
    detector = fit(train)
    assert flagged(detector, new) < 0.12
    assert flagged(detector, new.assign(alarm="OVERHEAT")) == flagged(detector, new.assign(note="leak")) == 1
    assert "alarm is OVERHEAT; expected blank" in detector.explain(new.assign(alarm="OVERHEAT")).reason(0)


def test_context_explains_a_number_and_raises_no_alarm_itself():
    def plant(seed, outside=(0, 30), error=0):
        rng = np.random.default_rng(seed)
        weather, load = rng.uniform(*outside, 500), rng.normal(size=500)
        cells = np.c_[
            weather, rng.normal(size=500) * (outside[1] - 29), weather + rng.normal(0, 0.5, 500) + error, load
        ]
        fields = [Field(name, "number", j, j + 1, context=j < 2) for j, name in enumerate("wchl")]
        views = with_fields({"all": cells}, {"all": fields})
        views.columns = {"all": [*"wchl"]}
        return views

    detector, odd_context = fit(plant(0)), plant(1)
    odd_context["all"][:, 1] = 1000
    assert flagged(detector, odd_context) < 0.15
    assert flagged(detector, plant(2, error=5)) > 0.9
    assert set(first_named(detector, plant(2, error=5))) <= {"h", "l", "all"}


def test_a_category_is_judged_by_the_text_beside_it():
    def listings(n, seed, shift=0):
        rng = np.random.default_rng(seed)
        topic = rng.integers(5, size=n)
        words = np.c_[topic[:, None] * 100 + rng.integers(100, size=(n, 5)), 500 + rng.integers(2500, size=(n, 10))]
        text = sparse.csr_array((np.full(words.size, 0.26), (np.repeat(np.arange(n), 15), words.ravel())), (n, 3000))
        kind = Field("kind", "category", 0, 1, ("Shoes", "Hats", "Rings", "Bags", "Toys"))
        blocks = {"title": text, "kind": (topic[:, None] + shift) % 5}
        return with_fields(blocks, {"title": [Field("title", "text", 0, 3000)], "kind": [kind]})

    detector, wrong = fit(listings(500, 0)), listings(200, 1, shift=1)
    assert flagged(detector, listings(500, 2)) < 0.09
    assert flagged(detector, wrong) > 0.95
    row = np.flatnonzero(wrong["kind"] == 1)[0]
    assert detector.explain(wrong).reason(row).startswith("kind is Hats; the title suggests Shoes")


@pytest.mark.parametrize("repeats", [np.r_[0:600, 0:600], np.r_[0:450, 150:600], np.repeat(np.arange(600), 3)])
def test_rows_that_were_exported_twice_do_not_lower_the_threshold(repeats):
    rng = np.random.default_rng(0)
    train, new = rng.normal(size=(600, 10)).round(2), rng.normal(size=(1500, 10)).round(2)
    assert 0.02 < flagged(fit(train[rng.permutation(repeats)]), new) < 0.08


@pytest.mark.parametrize("key", ["kind", "column"])
def test_a_sorted_file_detects_as_a_shuffled_one_does(key):
    rng = np.random.default_rng(0)
    centres, kinds = 4 * rng.normal(size=(100, 8)), rng.integers(100, size=3000)
    table = centres[kinds] + 0.5 * rng.normal(size=(3000, 8))
    train, faulty = table[:2000], table[2000:] + np.eye(8)[3] * 2.5
    order = np.argsort(kinds[:2000] if key == "kind" else train[:, 0])
    assert flagged(fit(train[order]), faulty) > 0.9 * flagged(fit(train), faulty) > 0.4


@pytest.mark.parametrize(("n", "views"), [(5000, None), (20_000, None), (8000, {"a": slice(3), "b": slice(3, 6)})])
def test_a_rare_mode_is_normal(n, views):
    rng = np.random.default_rng(0)

    def mode(count, centre):
        return centre + rng.normal(size=(count, 1)) + 0.3 * rng.normal(size=(count, 6))

    idle = np.array([9, -9, 0, 12, 5, -7])
    train = rng.permutation(np.r_[mode(n, 0), mode(n // 1000, idle)])
    detector = fit(train, views=views)
    if n // 1000 < 10:  # So few rows are taken for gross faults, unless the user vouches for them.
        assert len(detector.set_aside_) == n // 1000
        detector.fit_vetted(train)
    assert flagged(detector, mode(300, idle)) < 0.5
    assert flagged(detector, mode(300, -idle)) == 1


def test_a_stray_row_does_not_join_two_modes():
    ring = (np.arange(10)[:, None] + [1, 2, 3, 4]) % 10
    modes = Modes(np.vstack([ring, ring + 10, [0, 10, 1, 11]]), {}, {})
    assert modes.mode.tolist() == [0] * 10 + [1] * 10 + [0]


def test_one_of_a_thousand_columns_is_enough():
    rng = np.random.default_rng(0)
    detector, new = fit(rng.normal(size=(600, 1000))), rng.normal(size=(200, 1000))
    assert flagged(detector, new) < 0.1
    new[np.arange(200), np.arange(200)] = 8
    assert flagged(detector, new) > 0.9
    assert (first_named(detector, new[:10]) == [f"view1[{j}]" for j in range(10)]).all()


def test_a_constant_scores_higher_the_further_it_moves():
    table = np.c_[np.random.default_rng(0).normal(size=(300, 3)), np.full(300, 5.0)]
    detector, moved = fit(table), np.c_[np.zeros((4, 3)), [6, 1e3, 1e10, 1e30]]
    assert (np.diff(detector.anomaly_score(moved)) > 1).all()
    assert flagged(detector, moved) == 1
    assert detector.explain(moved).reason(0) == "view1[3] is 6; expected 5"


@pytest.mark.parametrize("draw", ["standard_normal", "lognormal"])
def test_false_discoveries_among_many_rows(draw):
    values = getattr(np.random.default_rng(0), draw)(size=(42_000, 4))
    detector, batch = fit(values[:2000]), values[2000:]
    assert detector.discoveries(batch[:10_000], 0.1).sum() == 0
    batch[:20, 0] = 1e6
    found = detector.discoveries(batch, 0.1)
    assert found[:20].all()
    assert found[20:].sum() <= 0.3 * found.sum()


def test_ties_fall_the_same_way_in_any_company():
    table = np.random.default_rng(0).integers(6, size=(1100, 6)) / 10
    detector = fit(table[:1000])
    alone = [detector.anomaly_score(row[None])[0] for row in table[1000:]]
    np.testing.assert_allclose(alone, detector.anomaly_score(table[1000:]), atol=1e-4)


def test_a_saved_table_detector_gives_the_same_reasons(shop, tmp_path):
    mv.save(shop, tmp_path / "shop.mv")
    new = orders(80, seed=5).assign(country="co-1")
    before, after = (detector.explain(new).to_frame() for detector in (shop, mv.load(tmp_path / "shop.mv")))
    pd.testing.assert_frame_equal(before, after)


def test_many_categories_take_little_memory():
    codes = np.random.default_rng(0).integers(50, size=(10_000, 20))
    fields = [Field(f"c{j}", "category", j, j + 1, tuple(map(str, range(50)))) for j in range(20)]
    tracemalloc.start()
    fit(with_fields({"all": codes}, {"all": fields}))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 10_000 * 20 * 50 * 2


def test_a_gap_in_an_exact_sum_is_no_fault():
    train = orders(1500)
    train.loc[::50, "count"] = np.nan
    assert flagged(fit(train), orders(400, seed=6).assign(count=np.nan)) < 0.13


def test_a_row_in_which_no_one_cell_is_wrong_names_the_columns_that_set_it_apart():
    rows = np.random.default_rng(0).uniform(size=(6000, 4))
    explained = mv.Detector(random_state=0).fit(rows[:2000]).verdicts(rows[2000:])
    found = [(row, own) for row, own in zip(rows[2000:], explained.findings, strict=True) if own]
    assert np.mean([own[0].kind == "view" for _, own in found]) < 0.02
    apart = [(row, one) for row, own in found for one in own if one.kind == "apart"]
    assert len(apart) > 20
    for row, finding in apart:
        assert finding.value in row
        assert not finding.low <= finding.value <= finding.high
        assert "the most similar normal rows have" in str(finding)


def test_views_are_found_when_asked_for_and_shown_by_inspect(shop, tmp_path):
    expected = [{"product", "department", "price", "amount"}, {"city", "country"}]
    assert [set(group) for group in shop.found_views_] == expected
    assert fit(np.random.default_rng(0).normal(size=(60, 8))).found_views_ == []
    orders(600).to_csv(data := tmp_path / "orders.csv", index=False)
    assert "Found view 2" in run("inspect", data).out

"""What every encoder promises, and what the encoders of tables get right."""

import copy

import numpy as np
import pandas as pd
import pytest
from command_line import refusal, run
from hypothesis import given
from hypothesis import strategies as st
from orders import orders

import manyview as mv
from manyview.core.records import Records
from manyview.core.views import Views
from manyview.extract.categories import CategoryCodes, OneHot
from manyview.extract.dates import Dates
from manyview.extract.missing_codes import find_missing_codes
from manyview.extract.numbers import Numbers
from manyview.extract.windows import Windows

ENCODERS = {
    "numbers": Numbers(["weight", "postage"], "view"),
    "codes": CategoryCodes(["size"], "view"),
    "one-hot": OneHot(["size"], "view"),
    "dates": Dates(["placed", "shipped"], "view"),
    "windows": Windows(["weight", "postage"], "view", 4),
}


def records(n, seed):
    table = orders(n, seed)
    columns = {name: table[name].to_numpy() for name in ("weight", "postage")}
    columns |= {
        name: table[name].astype(str).where(table[name].notna(), "").to_numpy(object)
        for name in ("size", "placed", "shipped")
    }
    return Records(
        ids=np.arange(n), columns=columns, groups=np.arange(n) % 2, times=np.cumsum(1.0 + 99 * (np.arange(n) == 20))
    )


@pytest.fixture(scope="module", params=ENCODERS)
def encoder(request):
    return copy.deepcopy(ENCODERS[request.param]).fit(records(200, 0))


@given(cuts=st.sets(st.integers(1, 39), max_size=6))
def test_batches_make_no_difference(encoder, cuts):
    new, memory = records(40, 1), {}
    parts = [encoder.encode(new[rows], memory) for rows in np.split(np.arange(40), sorted(cuts))]
    np.testing.assert_allclose(np.asarray(Views.concatenate(parts)), np.asarray(encoder.encode(new, {})), atol=1e-6)


def test_an_encoder_is_saved_whole_and_scoring_does_not_change_it(encoder, tmp_path):
    mv.save(encoder, tmp_path / "before.mv")
    views = encoder.encode(records(40, 1), {})
    mv.save(encoder, tmp_path / "after.mv")
    assert (tmp_path / "before.mv").read_bytes() == (tmp_path / "after.mv").read_bytes()
    np.testing.assert_array_equal(
        np.asarray(mv.load(tmp_path / "before.mv").encode(records(40, 1), {})), np.asarray(views)
    )


def test_fields_cover_the_features(encoder):
    views = encoder.encode(records(40, 1), {})
    covered = [j for field in views.fields["view"] for j in range(field.start, field.stop)]
    assert covered == list(range(views.widths[0])) == list(range(len(views.columns["view"])))


def air(n, seed):
    rng = np.random.default_rng(seed)
    return pd.DataFrame({"heat": rng.normal(15, 8, n).round(1), "nox": rng.lognormal(5, 0.8, n).round()})


@pytest.mark.parametrize("code", [-200, -999, -999.25, -9999, -32768, 9999.9, 65535, -9.9e37])
def test_a_missing_value_code_does_not_blind_the_detector(code, tmp_path):
    train = air(600, 0)
    train.loc[::12, "heat"] = code
    train.to_csv(tmp_path / "air.csv", index=False)
    assert "read as an empty cell in 'heat'" in run("fit", tmp_path / "air.csv", "-o", tmp_path / "air.mv").err
    model, new = mv.load(tmp_path / "air.mv"), air(100, 1)
    assert model.score(new.assign(heat=300)).columns["is_anomaly"].all()
    assert model.score(new.assign(heat=code)).columns["is_anomaly"].mean() < 0.15


def test_codes_are_told_from_readings():
    rng = np.random.default_rng(0)

    def codes(values, *others):
        return find_missing_codes({"x": np.r_[values, np.repeat(others, 20)]}).get("x", [])

    speed = rng.normal(1500, 5, 300)
    assert codes(speed, -999, -9999) == [-9999, -999]
    assert codes(rng.lognormal(5, 1, 300), -200) == [-200]
    assert codes(speed, -1) == [-1]
    assert codes(speed, 0) == codes(speed, 3000) == codes(-speed, 0) == []
    assert codes(rng.integers(-5, 6, 300) * 100.0) == codes(rng.choice([-1.0, 1.0], 300)) == []
    assert codes(rng.integers(0, 100, 300).astype(float), 99) == codes(rng.normal(0, 100, 300), -400) == []
    assert codes(rng.choice([4.99, 9.99, 14.99, 19.99, 24.99], 300), 99.99) == codes(np.arange(2.0, 7), -80) == []
    assert codes(rng.choice([-200.0, 0, 200], 300)) == codes(rng.gamma(2, 20, 300), -100) == []
    assert codes(np.r_[rng.normal(4, 0.5, 300), rng.normal(-18, 0.5, 100)].round(1)) == []
    assert codes(rng.normal(0, 20000, 3000).round().clip(-32768, 32767)) == []
    assert codes(rng.integers(0, 2, 300), -200) == [-200]
    assert codes(rng.integers(1, 6, 300), 99) == [99]
    assert codes(rng.uniform(-50, 8000, 300), -9999) == [-9999]
    assert codes(speed, -7777, -8888, np.float32(-999.9)) == [-8888, -7777, np.float32(-999.9)]


@pytest.mark.parametrize("strays", [[850.3], [-412.7], [-91.2, -140.5, -33.3]], ids=["high", "low", "averaged"])
def test_a_stray_reading_does_not_hide_a_code(strays):
    heat = np.r_[air(600, 0).heat, [-200] * 30, strays]
    assert find_missing_codes({"heat": heat}) == {"heat": [-200]}


def test_a_code_holds_in_wide_and_dead_columns_too():
    train = air(600, 0).assign(
        wind=np.random.default_rng(0).normal(0, 40, 600), dead=-200.0, rare=np.arange(600.0) % 70
    )
    train.loc[::12, ["heat", "nox", "wind"]] = train.loc[60:, "rare"] = -200
    model = mv.fit(train)
    assert model.encoding.missing_codes == {name: [-200] for name in train}
    assert model.score(train[1:12].assign(heat=300)).columns["is_anomaly"].all()


@pytest.mark.parametrize("method", ["auto", "dae"])
@pytest.mark.parametrize("seen", [0, 3], ids=["always blank", "rarely filled"])
def test_a_word_in_a_blank_column_is_flagged(seen, method):
    train = air(600, 0).assign(warning=["OVERHEAT"] * seen + [None] * (600 - seen)).sample(frac=1, random_state=0)
    model = mv.fit(train, method=method, settings={} if method == "auto" else {"epochs": 2})
    assert model.score(air(50, 1).assign(warning="OVERHEAT")).columns["is_anomaly"].mean() > 0.9
    assert model.score(air(200, 1).assign(warning=None)).columns["is_anomaly"].mean() < 0.12


def test_dates_give_the_hour_the_weekday_and_the_time_between():
    model, new = mv.fit(orders(600)), orders(50, 1)
    features = {name for names in model.estimator.schema_.columns.values() for name in names}
    assert {"placed (hour)", "placed (weekday)", "placed to shipped (hours)"} <= features
    assert "shipped (hour)" not in features
    assert model.score(new.assign(shipped=new.placed - pd.Timedelta("1D"))).columns["is_anomaly"].all()
    later = new.assign(**{name: new[name] + pd.Timedelta("700D") for name in ("placed", "shipped")})
    np.testing.assert_allclose(*(model.score(rows).columns["anomaly_score"] for rows in (new, later)), atol=1e-6)


def test_a_short_span_or_a_fixed_date_gives_no_feature():
    table = air(300, 0).assign(
        seen=pd.date_range("2024-03-01", periods=300, freq="10min"), installed=pd.Timestamp("2020-01-01")
    )
    assert {name for names in mv.fit(table).estimator.schema_.columns.values() for name in names}.isdisjoint(
        {"seen (hour)", "seen (weekday)", "installed to seen (days)"}
    )


def test_a_window_takes_a_duration_and_restarts_after_a_gap():
    minutes = np.r_[0:30, 600:630]
    log = pd.DataFrame({"time": pd.Timestamp("2024-01-01") + pd.to_timedelta(minutes, "min"), "flow": minutes % 7.0})
    views = mv.read(log, window="10min").views
    assert views.columns["table"][1] == "flow (mean of 10min)"
    assert np.flatnonzero(np.isnan(views["table"][:, 1])).tolist() == [*range(9), *range(30, 39)]
    assert views["table"][-1, 1] == pytest.approx(log.flow[-10:].mean())
    with pytest.raises(mv.InputError, match="no duration"):
        mv.read(log, window="10 moons")


@pytest.mark.parametrize("only", ["speed > 0", "state = Run", "speed>=100 and state != stop"])
def test_only_keeps_a_stopped_machine_out_of_training_and_of_alarms(only, tmp_path):
    def log(seed):
        table, stopped = air(400, seed), np.arange(400) % 100 >= 70
        speed = np.random.default_rng(seed).normal(1500, 5, 400).round(1)
        return table.assign(speed=np.where(stopped, 0, speed), state=np.where(stopped, "stop", "run")), stopped

    model, (new, stopped) = mv.fit(log(0)[0], only=only), log(1)
    assert model.trained_on.count == 280
    results = model.score(new).to_frame()
    assert results.anomaly_score.isna().tolist() == stopped.tolist()
    assert results.is_anomaly.mean() < 0.12
    assert model.score(new[stopped]).to_frame().anomaly_score.isna().all()
    mv.save(model, tmp_path / "model.mv")
    new.to_csv(tmp_path / "new.csv", index=False)
    said = run("score", tmp_path / "model.mv", tmp_path / "new.csv").err
    assert "120 rows did not meet the conditions of --only" in said and "lack of values" not in said
    assert "conditions such as" in refusal("fit", tmp_path / "new.csv", "--only", "speed", "-o", tmp_path / "x.mv")


@pytest.mark.parametrize("size", [1, 7, 500])
def test_a_stream_gives_the_results_and_events_of_the_whole_log(size):
    def log(n, seed):
        times = pd.date_range("2024-01-01", periods=n, freq="min").astype(str)
        return air(n, seed).assign(timestamp=times, machine=np.resize(["A", "B"], n))

    model, new = mv.fit(log(600, 0), group="machine", window=3), log(120, 1)
    new.loc[41:70:2, "heat"] += 90
    stream, rows, parts, events = model.stream(), new.to_dict("records"), [], []
    for start in range(0, len(rows), size):
        parts.append(stream.score(rows[start : start + size]).to_frame())
        events += stream.closed
    whole = model.score(new)
    pd.testing.assert_frame_equal(pd.concat(parts, ignore_index=True), whole.to_frame(), atol=1e-4)
    found = pd.DataFrame(events + stream.close()).sort_values("first_row", ignore_index=True)
    pd.testing.assert_frame_equal(found, whole.events(), atol=1e-4)
    assert "B" in found.machine.tolist()

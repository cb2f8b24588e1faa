"""Long tables are pivoted, and readings at different rates are aligned from the past only."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import manyview as mv

START = pd.Timestamp("2024-03-01")
TAGS = ["flow", "head", "amps"]


def pump(n=200, seed=0, start=START, step="10s"):
    rng = np.random.default_rng(seed)
    load = rng.normal(size=n)
    values = np.array([30, 4, 11]) + np.outer(load, [1, 0.2, 0.3]) + 0.03 * rng.normal(size=(n, 3))
    return pd.DataFrame(values.round(3), columns=TAGS).assign(time=pd.date_range(start, periods=n, freq=step))


def melted(wide, keys=("time",)):
    return wide.melt(list(keys), var_name="tag").dropna()


def saved(folder, frame, name="a.csv", **options):
    frame.to_csv(folder / name, index=False, **options)
    return folder / name


def table(data):
    frames = [pd.DataFrame(block, columns=data.views.columns[view]) for view, block in data.views.blocks.items()]
    return pd.concat(frames, axis=1)


def assert_same(data, wide, names=TAGS):
    assert set(table(data)) == set(names)
    np.testing.assert_array_equal(table(data)[names], wide[names])


def renamed(time, tag, value):
    return lambda long: long.rename(columns={"time": time, "tag": tag, "value": value})


FORMS = {
    "by tag": lambda long: long,
    "by time": lambda long: long.sort_values("time"),
    "newest first": lambda long: long.sort_values("time")[::-1],
    "shuffled": lambda long: long.sample(frac=1, random_state=0),
    "historian": lambda long: renamed("DateTime", "TagName", "Value")(long).assign(Quality=192, Unit=long.tag + "s"),
    "German": renamed("Zeit", "Messstelle", "Wert"),
    "influx": lambda long: renamed("_time", "_field", "_value")(long).assign(result="_result", _measurement="pump"),
    "weak names": renamed("ts", "name", "v"),
    "only the value's name": renamed("time", "what", "reading"),
    "only the tag's name": renamed("time", "sensor", "x"),
    "only the tags themselves": renamed("when", "what", "x"),
    "averages": lambda long: renamed("time", "tag", "avg")(long).assign(min=long.value - 1, max=long.value + 1),
    "seconds": lambda long: (
        long.assign(seconds=(long.time - START).dt.seconds).drop(columns="time").sort_values("seconds")
    ),
    "row ids": lambda long: long.assign(id=range(len(long))),
    "epoch": lambda long: long.assign(time=(long.time - pd.Timestamp(0)) // pd.Timedelta("1ms")),
    "date and clock": lambda long: long.assign(date=long.time.dt.strftime("%d.%m.%Y"), time=long.time.dt.time),
    "exported twice": lambda long: pd.concat([long, long[:50]]),
    "stamped a moment apart": lambda long: long.assign(
        time=long.time + pd.to_timedelta(np.random.default_rng(0).integers(-900, 900, len(long)), "ms")
    ),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_long_form_gives_the_wide_table(tmp_path, form):
    assert_same(mv.read(saved(tmp_path, FORMS[form](melted(pump())))), pump())


def test_long_tables_with_no_header_in_parquet_and_in_memory(tmp_path):
    long = melted(pump())
    long.to_parquet(tmp_path / "a.parquet")
    for data in (saved(tmp_path, long, header=False), tmp_path / "a.parquet", long, long.to_dict("records")):
        assert_same(mv.read(data), pump())


def ordinary(category, number, order, levels=(0, 0, 0)):
    rng, n = np.random.default_rng(0), 300
    codes = {"random": rng.integers(3, size=n), "blocks": np.arange(n) // 100}.get(order, np.arange(n) % 3)
    minutes = np.arange(n) // 3 if order == "panel" else np.arange(n)
    values = rng.normal(size=n) + np.array(levels)[codes]
    return pd.DataFrame(
        {"time": START + pd.to_timedelta(minutes, "min"), category: np.array(list("abc"))[codes], number: values}
    )


@pytest.mark.parametrize(
    "frame",
    [
        ordinary("merchant", "amount", "random", (5, 50, 500)),
        ordinary("store", "sales", "panel", (5, 50, 500)),
        ordinary("machine", "value", "panel", (5, 50, 500)),
        ordinary("category", "value", "random", (5, 50, 500)),
        ordinary("mode", "value", "in turn", (5, 50, 500)),
        ordinary("region", "value", "panel"),
        ordinary("channel", "value", "random"),
        ordinary("item", "sales", "panel", (5, 50, 500)),
        ordinary("name", "score", "panel", (5, 50, 500)),
        ordinary("tag", "value", "blocks", (5, 50, 500)),
        ordinary("category", "value", "random").assign(time=np.resize(["03/04/2024", "01/05/2024", "02/03/2024"], 300)),
        ordinary("tag", "amount", "random"),
        ordinary("sensor", "value", "panel").assign(humidity=np.random.default_rng(1).random(300)),
    ],
    ids=lambda frame: " ".join(frame),
)
def test_an_ordinary_table_keeps_its_rows(tmp_path, frame):
    assert len(mv.read(saved(tmp_path, frame))) == len(frame)


def test_options_overrule_the_guess(tmp_path):
    assert len(mv.read(ordinary("store", "sales", "panel"), tag="store")) == 100
    long = melted(pump()).assign(unit="x")
    assert len(mv.read(long, categorical="tag")) == len(mv.read(long, group="tag")) == 600
    assert_same(mv.read(long, ignore="unit,head"), pump(), ["flow", "amps"])
    with pytest.raises(mv.InputError, match="`tag` needs a time and one column of values"):
        mv.read(pump().assign(kind="a"), tag="kind")
    # An estimator returns a score per row of its input.
    assert len(mv.Detector().fit(long).decision_function(long)) == 600


@pytest.mark.parametrize("column", ["machine", "where"])
def test_a_machine_column_becomes_the_group(column):
    wide = pd.concat([pump(seed=k).assign(**{column: name}) for k, name in enumerate("AB")]).sort_values(
        ["time", column]
    )
    data = mv.read(melted(wide, ["time", column]))
    assert_same(data, wide)
    assert data.groups.tolist() == wide[column].tolist()


@pytest.mark.parametrize(("good", "bad"), [("Good", "Bad Input"), (192, 24), (0, 2147483648), (True, False)])
def test_readings_of_bad_quality_are_empty(good, bad):
    wide, long = pump(), melted(pump()).assign(quality=good).astype({"quality": object})
    like = mv.read(long)
    long.loc[20:500, ["quality", "value"]] = bad, 0.0
    wide.loc[20:, "flow"] = wide["head"] = wide.loc[:100, "amps"] = np.nan
    assert_same(mv.read(long, like=like), wide)


def test_words_are_a_state_or_else_a_missing_reading(tmp_path):
    wide = pump().assign(valve=np.resize(["open", "open", "shut"], 200)).astype({"flow": object})
    wide.loc[7, "flow"] = "Shutdown"
    data = mv.read(saved(tmp_path, melted(wide).assign(status="high alarm")))
    np.testing.assert_array_equal(table(data)["valve=shut"], wide.valve == "shut")
    np.testing.assert_array_equal(table(data).flow, pd.to_numeric(wide.flow, errors="coerce"))
    assert any("'Shutdown'" in note for note in data.notes)


def test_a_slow_tag_stands_until_its_next_reading_is_due():
    wide = pump()
    wide.loc[wide.index % 6 != 2, "head"] = np.nan
    like, expected = mv.read(melted(wide)), wide.ffill()
    assert_same(like, expected)
    # The slow tag dies, a fast one skips a reading, and the pace itself is out for a while.
    wide.loc[100:, "head"] = wide.loc[50, "amps"] = wide.loc[150:160, "flow"] = np.nan
    expected.loc[104:, "head"] = expected.loc[50, "amps"] = expected.loc[150:160, "flow"] = np.nan
    assert_same(mv.read(melted(wide), like=like), expected)


def test_a_tag_that_is_logged_on_change_keeps_its_value():
    wide = pump().assign(setpoint=pd.Series({0: 5.0, 3: 6.0, 10: 5.5, 31: 7.0}))
    assert_same(mv.read(melted(wide)), wide.ffill(), [*TAGS, "setpoint"])


@settings(max_examples=15)
@given(seed=st.integers(0, 10**6))
def test_no_cell_comes_from_the_future_or_is_not_the_latest(seed):
    rng = np.random.default_rng(seed)
    times = [
        rng.uniform(0, 20)
        + np.cumsum(rng.exponential(step, 600 // step) if rng.random() < 0.5 else [step] * (600 // step))
        for step in rng.integers(2, 40, 3)
    ]
    long = pd.concat(
        pd.DataFrame({"t": own, "tag": tag, "value": own + 0.001 * rng.random(len(own))})
        for tag, own in zip(TAGS, times, strict=True)
    )
    data = mv.read(long.sample(frac=1, random_state=0), view={"all": TAGS})
    at = data.carried["t"].astype(float)
    assert len(at) >= max(map(len, times))
    for tag, own in zip(TAGS, times, strict=True):
        latest, cells = np.r_[np.nan, own][np.searchsorted(own, at, "right")], table(data)[tag]
        np.testing.assert_allclose(cells.dropna(), latest[cells.notna()], atol=0.001)
        assert cells.notna().mean() > 0.4


@pytest.mark.parametrize("by_time", [False, True])
def test_the_hour_that_repeats_keeps_its_readings(by_time):
    wide = pump(start=pd.Timestamp("2024-10-27 00:00", tz="Europe/Berlin"), step="5min")
    long = melted(wide).sort_values("time" if by_time else ["tag", "time"])
    assert_same(mv.read(long.assign(time=long.time.dt.tz_localize(None))), wide)


def test_a_file_per_tag_is_one_log_and_a_file_per_day_is_more_rows(tmp_path):
    long = melted(pump())
    per_tag = [saved(tmp_path, own, f"{tag}.csv") for tag, own in long.groupby("tag")]
    assert_same(like := mv.read(per_tag), pump())
    assert_same(mv.read(per_tag[::-1], like=like), pump())
    second = long[(long.time >= pump().time[100]) & (long.tag != "amps")]
    data = mv.read([saved(tmp_path, long[long.time < pump().time[100]]), saved(tmp_path, second, "b.csv")])
    assert_same(data, pump().assign(amps=pump().amps[:100]))
    assert data.carried["source"].tolist() == ["a.csv"] * 100 + ["b.csv"] * 100


def test_a_model_of_a_long_table_scores_as_one_of_the_wide_table(tmp_path, caplog):
    train, new = pump(600), pump(seed=1, start=START + pd.Timedelta("1D"))
    new.loc[100:130, "amps"] += 1
    mv.save(mv.fit(saved(tmp_path, melted(train))), tmp_path / "m.mv")
    model, wide_model = mv.load(tmp_path / "m.mv"), mv.fit(train)
    expected = wide_model.score(new).to_frame()
    assert np.mean(expected["is_anomaly"][100:130]) > 0.9
    for scored in (model.score(melted(new.assign(extra=1.0))), model.score(new), wide_model.score(melted(new))):
        np.testing.assert_allclose(scored.to_frame()["anomaly_score"], expected["anomaly_score"])
    assert len(model.score(melted(new.drop(columns="flow"))).to_frame()) == len(new)
    assert "no values at all in 'flow'" in caplog.text
    with pytest.raises(mv.InputError, match="has none of the tags"):
        model.score(melted(new.rename(columns=dict(zip(TAGS, "xyz", strict=True))))).to_frame()


def test_a_dead_tag_is_flagged_and_a_setpoint_that_did_not_change_is_not(tmp_path):
    def export(seed, oil_until):
        wide = pump(900, seed).assign(oil=np.random.default_rng(seed + 9).normal(50, 1, 900).round(2))
        return wide.assign(oil=wide.oil[2:oil_until:6])

    mv.save(mv.fit(melted(export(0, 900).assign(setpoint=pd.Series({0: 5.0, 300: 6.0, 450: 5.0})))), tmp_path / "m.mv")
    flags = mv.load(tmp_path / "m.mv").score(melted(export(1, 700))).to_frame()["is_anomaly"].to_numpy()
    assert flags[:700].mean() < 0.1
    assert flags[730:].mean() > 0.9


def test_one_tag_with_a_faulty_label_marks_its_row():
    long = melted(pump()).assign(fault=0)
    long.loc[210:219, "fault"] = 1
    assert np.flatnonzero(mv.read(long, label="fault").labels).tolist() == list(range(10, 20))
    as_tag = melted(pump().assign(fault=[0] * 190 + [1] * 10))
    assert mv.read(as_tag, like=mv.read(melted(pump())), label="fault").labels.sum() == 10


def weather(n=40, offset="25s", step="1min"):
    times = pd.date_range(START + pd.Timedelta(offset), periods=n, freq=step)
    return pd.DataFrame({"timestamp": times, "outside": np.random.default_rng(2).normal(size=n).round(3)})


def as_of(fast, slow, **options):
    life = pd.Timedelta("59s")
    return pd.merge_asof(fast, slow, left_on="time", right_on="timestamp", tolerance=life, **options)


@pytest.mark.parametrize("form", ["wide", "long", "other dates", "zoned"])
def test_files_at_different_rates_are_aligned_on_time(tmp_path, form):
    fast, slow = pump(), weather().drop(index=range(10, 13))

    def files(slow):
        written = slow.assign(timestamp=slow.timestamp.dt.tz_localize("Asia/Tokyo")) if form == "zoned" else slow
        date_format = "%d.%m.%Y %H:%M:%S" if form == "other dates" else None
        first = saved(tmp_path, written, "weather.csv", date_format=date_format)
        return [first, saved(tmp_path, melted(fast) if form == "long" else fast, "pump.csv")]

    like = mv.read(files(slow))
    assert like.views.names == ["weather", "pump"]
    assert_same(like, as_of(fast, slow), [*TAGS, "outside"])
    # Two rows show no rate, so the training files' counts.
    assert_same(mv.read(files(slow[:2])[::-1], like=like), as_of(fast, slow[:2]), [*TAGS, "outside"])


def test_files_of_a_time_and_a_value_are_tags_if_they_overlap_and_differ(tmp_path):
    def files(**tags):
        return [saved(tmp_path, frame.set_axis(["time", "value"], axis=1), f"{tag}.csv") for tag, frame in tags.items()]

    flow, later = pump()[["time", "flow"]], weather(offset="1D")
    data = mv.read(files(flow=flow, outside=weather()))
    np.testing.assert_array_equal(table(data), as_of(flow, weather())[["flow", "outside"]])
    assert len(mv.read(files(a=flow, b=pump(seed=1)[["time", "flow"]]))) == 400
    assert len(mv.read(files(a=flow, b=later))) == 240


def test_aligned_files_keep_groups_apart(tmp_path):
    fast = pd.concat([pump(seed=k).assign(machine=name) for k, name in enumerate("AB")]).sort_values(
        ["time", "machine"]
    )
    slow = pd.concat(
        [weather().assign(machine="B"), weather(offset="7s").assign(machine="A", outside=lambda f: -f.outside)]
    )
    data = mv.read([saved(tmp_path, fast, "pump.csv"), saved(tmp_path, slow, "oil.csv")], group="machine")
    assert_same(data, as_of(fast, slow.sort_values("timestamp"), by="machine"), [*TAGS, "outside"])
    data = mv.read([tmp_path / "pump.csv", saved(tmp_path, weather(), "site.csv")], group="machine")
    assert_same(data, as_of(fast, weather()), [*TAGS, "outside"])


def test_files_with_no_time_in_common_are_refused(tmp_path):
    with pytest.raises(mv.InputError, match="has no reading for any row"):
        mv.read([saved(tmp_path, pump()), saved(tmp_path, weather(offset="9D"), "b.csv")])

"""Sound files and long signals, from the file to the results."""

import numpy as np
import pandas as pd
import pytest
import soundfile
from command_line import read_csv, refusal, run
from hypothesis import given
from hypothesis import strategies as st
from record_samples import RATE, hum, save_sound
from scipy.io import savemat

import manyview as mv
from manyview.errors import InputError
from manyview.io.recordings import recordings_by_file
from manyview.io.segments import Segments
from manyview.options.tables import TableOptions


def machine(seed, seconds=20, whistle=None, rate=RATE):
    """Two channels. The second has a tone at 2,050 Hz from one time to another."""
    samples = hum(np.random.default_rng(seed), seconds, rate=rate, channels=2)
    time = np.arange(len(samples)) / rate
    if whistle:
        samples[:, 1] += 0.05 * np.sin(2 * np.pi * 2050 * time) * (whistle[0] <= time) * (time < whistle[1])
    return samples


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sound")
    run("fit", save_sound(folder / "normal.flac", machine(0)), "-o", folder / "m.mv")
    return folder / "m.mv"


def test_a_fault_in_a_long_recording_is_an_event_at_its_time(model, tmp_path):
    new = save_sound(tmp_path / "new.wav", machine(1, 10, whistle=(4, 6)))
    run("score", model, new, "-o", tmp_path / "out.csv", "--events", tmp_path / "events.csv")
    rows = pd.read_csv(tmp_path / "out.csv")
    assert rows.is_anomaly[(rows.start >= 4) & (rows.end <= 6)].all()
    reasons = rows.reason[(rows.start >= 4) & (rows.end <= 6)]
    assert reasons.str.contains("channel 2 level at 1,960-2,130 Hz").mean() > 0.5
    assert rows.is_anomaly[(rows.end < 4) | (rows.start > 6)].mean() < 0.2
    assert any(
        float(event["start"]) <= 4.1 and float(event["end"]) >= 5.9 for event in read_csv(tmp_path / "events.csv")
    )


def test_a_signal_scores_alike_in_every_format(model, tmp_path):
    samples = soundfile.read(save_sound(tmp_path / "new.wav", machine(1, 1)))[0]
    savemat(tmp_path / "new.mat", {"X1_DE_time": samples[:, :1], "X1_FE_time": samples[:, 1:], "X1RPM": 1797})
    np.save(tmp_path / "new.npy", samples.T)
    frame = pd.DataFrame({"time": np.arange(RATE) / RATE, "a": samples[:, 0], "b": samples[:, 1], "note": "x"})
    frame.to_csv(tmp_path / "new.csv", index=False)
    scores = [
        [float(row["anomaly_score"]) for row in run("score", model, tmp_path / name, "--sample-rate", RATE).rows]
        for name in ("new.wav", "new.mat", "new.npy", "new.csv")
    ]
    loaded = mv.load(model)
    scores.append(loaded.score({"sound": (tmp_path / "new.wav").read_bytes()}).columns["anomaly_score"])
    loaded.options.sample_rate = RATE
    scores += [loaded.score(data).columns["anomaly_score"] for data in (samples, frame)]
    assert np.ptp(scores, axis=0).max() < 1e-3


def test_a_signal_without_its_rate_is_refused_with_advice(model, tmp_path):
    savemat(tmp_path / "bearing.mat", {"X1_DE_time": machine(1, 1)[:, :1], "X1RPM": 1797})
    assert "--sample-rate" in refusal("fit", tmp_path / "bearing.mat", "-o", tmp_path / "m.mv")
    assert "--sample-rate" in refusal("score", model, tmp_path / "bearing.mat")
    assert "positive" in refusal("score", model, tmp_path / "bearing.mat", "--sample-rate", 0)


def test_a_budget_of_false_events_raises_the_threshold_and_options_for_tables_are_refused():
    samples = machine(0, 10)
    plain, strict = (mv.fit(samples, sample_rate=RATE, false_events=budget) for budget in (None, "1/week"))
    assert strict.threshold > plain.threshold
    assert strict.score(machine(1, 1, whistle=(0, 1))).columns["is_anomaly"].all()
    with pytest.raises(InputError, match="`only` does not apply to sound"):
        mv.fit(samples, sample_rate=RATE, only="speed > 0")


def test_short_clips_stay_whole_and_folders_are_their_labels(tmp_path):
    rng = np.random.default_rng(0)
    for split, label, count in (("train", "good", 30), ("test", "good", 5), ("test", "loose", 5)):
        for i in range(count):
            save_sound(tmp_path / "fan" / split / label / f"{i}.wav", hum(rng, 0.3, 300 if label == "good" else 700))
    (tmp_path / "fan/test/good/damaged.wav").write_bytes(b"RIFF")
    run("fit", tmp_path / "fan", "-o", tmp_path / "m.mv")
    assert run("evaluate", tmp_path / "m.mv", tmp_path / "fan", "--json").json["detection_rate"] == 1
    ran = run("score", tmp_path / "m.mv", tmp_path / "fan/test")
    assert [row["id"] for row in ran.rows][:2] == ["good/0.wav", "good/1.wav"] and len(ran.rows) == 11
    assert "damaged.wav cannot be read" in ran.err
    run("extract", tmp_path / "fan", "-o", tmp_path / "fan.npz")
    assert len(mv.read(tmp_path / "fan.npz")) == 41


def test_a_file_per_class_can_be_classified(tmp_path):
    for seed, folder in enumerate(("train", "new")):
        save_sound(tmp_path / folder / "good.wav", machine(seed, 3))
        save_sound(tmp_path / folder / "whistling.wav", machine(seed + 2, 3, whistle=(0, 3)))
    results = mv.fit(tmp_path / "train", task="classify").score(tmp_path / "new").columns
    assert (results["prediction"] + ".wav" == results["source"]).all()


@pytest.mark.parametrize("pattern", ["take{}.wav", "clips/take{}.wav", "take{}"])
def test_a_file_of_labels_is_matched_by_name_not_by_order(tmp_path, pattern):
    for i in range(8):
        save_sound(tmp_path / "clips" / f"take{i}.wav", hum(np.random.default_rng(i), 0.1, 300 if i < 4 else 900))
    labels = pd.DataFrame({"clip": map(pattern.format, range(8)), "label": ["low"] * 4 + ["high"] * 4})
    labels[::-1].to_csv(tmp_path / "labels.csv", index=False)
    model = mv.fit(tmp_path / "clips", task="classify", labels=tmp_path / "labels.csv")
    assert list(model.score(tmp_path / "clips").columns["prediction"]) == list(labels.label)


def test_labels_and_groups_in_a_table_bound_the_segments():
    frame = pd.DataFrame(machine(0, 3), columns=["a", "b"]).assign(state=np.repeat(["ok", "bad", "ok"], RATE))
    frame["unit"] = np.repeat(["p", "p", "q"], RATE)
    (found,) = recordings_by_file(frame, TableOptions(sample_rate=RATE, label="state", group="unit", ignore=["b"]))
    assert found.labels.tolist() == ["ok", "bad", "ok"]
    assert found.carried["start"].tolist() == [0, 1, 0]
    assert found.columns["sound"][0].source.channels == ["a"]


def test_each_row_of_a_large_matrix_is_a_recording(tmp_path):
    np.savez(tmp_path / "x.npz", X=np.random.default_rng(0).normal(size=(70, 256)), y=np.arange(70) % 2)
    (found,) = recordings_by_file(tmp_path / "x.npz", TableOptions(sample_rate=100, label="y"))
    assert found.labels.tolist() == ["0", "1"] * 35


@given(st.integers(20, 5000), st.floats(0.01, 3), st.sampled_from([100, 4410.5]))
def test_segments_cover_a_recording_once(length, seconds, rate):
    (whole,) = recordings_by_file(np.zeros(length), TableOptions(sample_rate=rate))
    records = Segments(seconds, seconds).cut(whole)
    cells = records.columns["sound"]
    assert [cell.start for cell in cells] + [length] == [0] + [cell.stop for cell in cells]
    assert len(set(records.ids)) == len(records)


def test_a_real_bearing(data_dir, tmp_path):
    samples, rate = soundfile.read(data_dir / "sound/bearing/normal.wav")
    cut = int(0.6 * len(samples))
    model = mv.fit(save_sound(tmp_path / "first.wav", samples[:cut], rate))
    assert model.score(save_sound(tmp_path / "rest.wav", samples[cut:], rate)).columns["is_anomaly"].mean() <= 0.1
    for name in ("ball", "inner_race"):
        assert model.score(data_dir / f"sound/bearing/{name}.wav").columns["is_anomaly"].mean() >= 0.99


def test_a_text_file_of_samples_by_a_path_that_goes_up(tmp_path, monkeypatch):
    np.savetxt(tmp_path / "signal.txt", machine(0, seconds=0.1))
    (tmp_path / "work").mkdir()
    monkeypatch.chdir(tmp_path / "work")
    (records,) = recordings_by_file("../signal.txt", TableOptions(sample_rate=RATE))
    assert records.ids.tolist() == ["signal.txt"]

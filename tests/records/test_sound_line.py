"""The job on a line: level apart from shape, a verdict per recording, feedback, and DCASE's figures."""

import io
import shutil

import numpy as np
import pytest
import soundfile
from command_line import read_csv, run
from record_samples import RATE, hum, save_sound
from scipy.special import log_ndtr
from sklearn.metrics import roc_auc_score

import manyview as mv
from manyview.detect.sound.recordings import RecordingTest
from manyview.detect.surprise import SurpriseScale

SEGMENT = 0.125


def flight(seed, tone=None, during=(0, np.inf), seconds=4):
    """Each flight has a hiss of its own, as real ones differ from day to day."""
    rng = np.random.default_rng(seed)
    samples = hum(rng, seconds) + rng.uniform(0, 0.008) * np.diff(rng.normal(size=(seconds * RATE + 1, 1)), axis=0)
    time = np.arange(len(samples))[:, None] / RATE
    return samples + (0.04 * np.sin(2 * np.pi * tone * time) * (during[0] <= time) * (time < during[1]) if tone else 0)


def flights(folder, seeds, **how):
    for seed in seeds:
        save_sound(folder / f"{seed}.wav", flight(seed, **how))
    return folder


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    root = tmp_path_factory.mktemp("flights")
    flights(root / "test/good", range(100, 120))
    flights(root / "test/whine", range(200, 204), tone=2050)
    for name, options in {"m": [], "shape": ["--ignore-level"]}.items():
        run("fit", flights(root / "train", range(20)), "--segment", SEGMENT, "-o", root / f"{name}.mv", *options)
    shutil.rmtree(root / "train")
    return root


def test_a_recording_gets_one_verdict_and_a_healthy_one_no_event(root, tmp_path):
    outputs = ["--recordings", tmp_path / "verdicts.csv", "--events", tmp_path / "events.csv", "-o", tmp_path / "s.csv"]
    for _ in range(2):
        told = run("score", root / "m.mv", root / "test", *outputs).err
    verdicts = read_csv(tmp_path / "verdicts.csv")
    flagged = {row["source"] for row in verdicts if row["is_anomaly"] == "1"}
    assert [row["segments"] for row in verdicts] == ["32"] * 24
    assert f"Flagged {len(flagged)} of 24 recordings" in told
    assert sum(name.startswith("good") for name in flagged) <= 2
    assert all(row["source"] in flagged and "channel 1 level at" in row["reason"] for row in verdicts[20:])
    assert {event["source"] for event in read_csv(tmp_path / "events.csv")} <= flagged
    frame = mv.load(root / "m.mv").score(root / "test").recordings()
    assert set(frame["source"][frame["is_anomaly"] == 1]) == flagged


def test_a_brief_fault_in_a_long_recording_is_its_only_event(root):
    results = mv.load(root / "m.mv").score(
        {"sound": {"array": flight(300, 2050, (20, 20.5), 40), "sampling_rate": RATE}}
    )
    assert results.recordings()["is_anomaly"].tolist() == [1]
    ((start, end),) = results.events()[["start", "end"]].to_numpy()
    assert (start, end) == pytest.approx((20, 20.5), abs=0.4)


@pytest.mark.parametrize(("shared", "length"), [(0, 60), (0.3, 60), (0.8, 60), (0.3, 600), (0.3, 5)])
def test_the_rate_holds_over_recordings_however_alike_their_segments_are(shared, length):
    rng = np.random.default_rng(0)

    def scores(count, length):
        return shared**0.5 * rng.normal(size=(count, 1)) + (1 - shared) ** 0.5 * rng.normal(size=(count, length))

    tests = [RecordingTest([scores(25, 60).ravel()], np.arange(25).repeat(60)) for _ in range(10)]
    p_values = np.array([test.p_values(-log_ndtr(-own)).min() for test in tests for own in scores(30, length)])
    assert 0 < np.mean(p_values <= 0.05) <= 0.07
    assert tests[0].p_values(-log_ndtr(-scores(1, length)[0] - 5)).min() < 0.01


def test_the_rate_holds_with_three_training_recordings_and_a_clear_fault_is_flagged():
    rng, p_values, faulty = np.random.default_rng(0), [], []
    for _ in range(60):
        held_out, later = np.split(rng.normal(size=(13, 1)) + 0.7 * rng.normal(size=(13, 32)), [3])
        test, scale = RecordingTest([held_out.ravel()], np.arange(3).repeat(32)), SurpriseScale(held_out.ravel())
        p_values += [test.p_values(scale(own)).min() for own in later]
        faulty.append(test.p_values(scale(later[0] + 20)).min())
    assert np.mean(np.array(p_values) <= 0.05) <= 0.07
    assert max(faulty) <= 0.05


def test_a_loud_tone_is_flagged_with_one_training_recording():
    rng, time = np.random.default_rng(0), np.arange(160_000) / 8000
    model, later = mv.fit(rng.normal(size=len(time)), sample_rate=8000), rng.normal(size=len(time))
    verdicts = [model.score(later + loud * np.sin(2 * np.pi * 2050 * time) * (time > 16)) for loud in (0, 1)]
    assert [own.recordings().is_anomaly[0] for own in verdicts] == [0, 1]


def test_a_change_of_gain_is_said_once_or_ignored(root, tmp_path):
    quiet, loud = (save_sound(tmp_path / f"{gain}.wav", gain * flight(100)) for gain in (1, 2))
    reasons = mv.load(root / "m.mv").score(loud).columns["reason"]
    assert np.mean([reason.startswith("everything is ") and reason.endswith(" dB louder") for reason in reasons]) > 0.9
    assert np.median([float(reason.split()[2]) for reason in reasons if reason]) == pytest.approx(6, abs=0.3)
    told = run("score", root / "m.mv", loud, "-o", tmp_path / "s.csv").err
    assert "--ignore-level" in told
    assert "level at" not in told
    shape = mv.load(root / "shape.mv")
    before, after = (shape.score(path).columns["anomaly_score"] for path in (quiet, loud))
    assert after == pytest.approx(before, abs=0.1)
    assert shape.score(save_sound(tmp_path / "both.wav", 2 * flight(100, 2050))).columns["is_anomaly"].all()


def test_one_channels_gain_names_that_channel():
    rng = np.random.default_rng(0)
    model = mv.fit(hum(rng, 4, channels=2), sample_rate=RATE)
    findings = model.score(hum(rng, 1, channels=2) * [1, 0.25]).findings()
    first = findings.drop_duplicates("id")
    assert set(first["column"]) == {"channel 2 level"}
    assert first["value"].astype(float).median() == pytest.approx(-12, abs=0.5)


def test_silence_is_named_and_an_unreadable_recording_gets_no_verdict(root, tmp_path):
    save_sound(tmp_path / "a.wav", np.zeros(RATE))
    (tmp_path / "b.wav").write_bytes(b"RIFF")
    for name in ("m", "shape"):
        silent, unreadable = mv.load(root / f"{name}.mv").score(tmp_path).recordings().itertuples()
        assert (silent.is_anomaly, silent.reason) == (1, "channel 1 is silent")
        assert np.isnan(unreadable.is_anomaly)


def test_options_that_do_not_apply_are_refused(root, tmp_path):
    with pytest.raises(mv.InputError, match="for sound files"):
        mv.fit([{"flow": row % 7} for row in range(40)], ignore_level=True)
    with pytest.raises(mv.InputError, match="detector of sound"):
        mv.fit([{"flow": row % 7} for row in range(40)]).score([{"flow": 1}]).recordings()


def test_a_model_of_whole_recordings_gives_their_verdicts_too(root, tmp_path):
    run("fit", root / "test/good", "--segment", 4, "-o", tmp_path / "clips.mv")
    flights(flights(tmp_path / "new", [700, 701], tone=2050), [702], tone=2050, seconds=12)
    run("score", tmp_path / "clips.mv", tmp_path / "new", "--recordings", tmp_path / "r.csv")
    verdicts = [(row["segments"], row["is_anomaly"]) for row in read_csv(tmp_path / "r.csv")]
    assert verdicts == [("1", "1"), ("1", "1"), ("3", "1")]


def test_feedback_needs_no_training_files(root, tmp_path):
    fan = flights(tmp_path / "fan", [400, 401], tone=1200)
    later, model = flights(tmp_path / "later", [402, 403, 404], tone=1200), tmp_path / "m.mv"
    assert mv.load(root / "m.mv").score(later).recordings()["is_anomaly"].all()
    run("update", root / "m.mv", "--accept", fan, "-o", model)
    assert not mv.load(model).score(later).recordings()["is_anomaly"].any()
    assert mv.load(model).score(root / "test/whine").recordings()["is_anomaly"].all()
    taught = mv.update(mv.load(model), anomalies=flights(tmp_path / "rub", [500], tone=2050))
    assert np.mean(taught.score(root / "test/whine").columns["resembles"] == "rub") > 0.9
    assert taught.score(root / "test/whine").recordings()["is_anomaly"].all()
    assert taught.score(root / "test/good").recordings()["is_anomaly"].sum() <= 2


def test_evaluation_gives_the_partial_auc_and_figures_by_recording(root, tmp_path):
    shutil.copytree(root / "test/good", tmp_path / "good")
    flights(tmp_path / "brief", range(600, 604), tone=2050, during=(1, 2))
    figures = run("evaluate", root / "m.mv", tmp_path, "--normal", "good", "--json").json
    results = mv.load(root / "m.mv").score(tmp_path)
    for prefix, frame in {"": results.to_frame(), "recording_": results.recordings()}.items():
        expected = roc_auc_score(frame["source"].str.startswith("brief"), frame["anomaly_score"], max_fpr=0.1)
        assert figures[f"{prefix}partial_auc"] == pytest.approx(expected)
    assert figures["recording_detection_rate"] == 1
    assert figures["recording_false_alarm_rate"] <= 0.1


def test_a_segment_can_be_played(root):
    model = mv.load(root / "m.mv")
    record = next(model.read(root / "test/whine/200.wav"))[[3]]
    samples, rate = soundfile.read(io.BytesIO(model.encoding.encoders[0].clip(record.columns["sound"][0])))
    original = flight(200, 2050)[3000:4000, 0]
    assert rate == RATE
    assert np.corrcoef(samples, original)[0, 1] > 0.999

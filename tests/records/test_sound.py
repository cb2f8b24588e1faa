from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from record_samples import RATE, hum, records_of, save_sound
from scipy.signal import resample_poly

import manyview as mv
from manyview.errors import InputError
from manyview.extract.sound import Sound
from manyview.io.sound import Recording


def signals(cells, rate=RATE):
    return records_of([{"array": c, "sampling_rate": rate} if isinstance(c, list | np.ndarray) else c for c in cells])


def fitted(channels=1, seconds=0.5):
    rng = np.random.default_rng(0)
    return Sound(["cell"], "mic").fit(signals([hum(rng, seconds, channels=channels) for _ in range(3)]))


def features(encoder, *cells):
    views = encoder.encode(signals(cells), {})
    return {name: values for view in views.names for name, values in zip(views.columns[view], views[view].T)}  # noqa: B905


def holds(name, hertz):
    low, high = name.partition(" at ")[2].partition(" Hz")[0].replace(",", "").split("-")
    return float(low) <= hertz <= float(high)


def largest_rise(found, word):
    return max((name for name in found if word in name), key=lambda name: found[name][1] - found[name][0])


def test_a_tone_has_its_own_level_in_the_band_and_channel_that_name_it():
    quiet = hum(np.random.default_rng(1), channels=2)
    loud = quiet + np.outer(0.2 * np.sin(2 * np.pi * 2050 * np.arange(len(quiet)) / RATE), [0, 1])
    found = features(fitted(2), quiet, loud)
    name = largest_rise(found, "level at")
    assert "channel 2" in name and holds(name, 2050)
    assert found[name][1] == pytest.approx(10 * np.log10(0.2**2 / 2), abs=0.3)


def test_knocks_show_in_the_envelope_at_their_own_rate():
    steady = np.random.default_rng(1).normal(0, 0.02, RATE // 2)
    pulsing = steady * (1 + 0.8 * np.sin(2 * np.pi * 107 * np.arange(len(steady)) / RATE))
    assert holds(largest_rise(features(fitted(), steady, pulsing), "envelope at"), 107)


def test_level_statistics_of_a_sine_wave():
    found = features(fitted(), 5 + np.sin(2 * np.pi * 437 * np.arange(RATE) / RATE))
    measured = [found[f"mic {name}"][0] for name in ("level (dB)", "crest factor (dB)", "kurtosis")]
    assert measured == pytest.approx([-3.01, 3.01, 1.5], abs=0.01)


def test_a_brief_sound_at_the_end_of_a_long_recording_is_not_averaged_away():
    steady = hum(np.random.default_rng(1), 80)
    brief = steady.copy()
    brief[-2000:-1000] += hum(np.random.default_rng(2), 1000 / RATE, 2050)
    found = features(fitted(), steady, brief)
    name = largest_rise(found, "burst at")
    assert holds(name, 2050) and np.diff(found[name]) > 6


@pytest.mark.parametrize("rate", [11025, 48000])
def test_another_rate_is_resampled(rate):
    samples = hum(np.random.default_rng(1))
    other = Recording.of(resample_poly(samples, rate, RATE, window=("kaiser", 2.5)), rate)
    assert max(np.ptp(values) for values in features(fitted(), samples, other).values()) < 0.6


def test_bands_that_a_lower_rate_cannot_hold_are_missing(caplog):
    samples = hum(np.random.default_rng(1))
    found = features(fitted(), samples, Recording.of(resample_poly(samples, 1, 2), RATE / 2))
    bands = {name: values for name, values in found.items() if "level at" in name}
    assert all(np.isnan(values[1]) for name, values in bands.items() if holds(name, 3000))
    assert all(np.ptp(values) < 0.5 for name, values in bands.items() if holds(name, 1000))
    assert "lower rate" in caplog.text


def test_files_bytes_and_arrays_agree(tmp_path):
    samples = np.round(hum(np.random.default_rng(1)) * 2**15) / 2**15
    wav, flac = (save_sound(tmp_path / name, samples) for name in ("a.wav", "a.flac"))
    cells = [samples, samples.T, samples[:, 0].tolist()]
    found = features(fitted(), *cells, wav, flac, flac.read_bytes())
    assert max(np.ptp(values) for values in found.values()) < 0.05


def test_what_cannot_be_read_is_a_missing_view_and_text_is_never_opened(tmp_path, caplog):
    good = save_sound(tmp_path / "good.wav", hum(np.random.default_rng(1)))
    (tmp_path / "bad.wav").write_bytes(b"RIFF1234WAVEnonsense")
    cells = [good, None, tmp_path / "bad.wav", Path("absent.wav"), tmp_path, str(good), np.zeros(3), ["a"], b""]
    present = fitted().encode(signals(cells), {}).present
    assert present[0].all() and not present[1:].any()
    assert "7 recordings" in caplog.text


def test_channels_are_matched_by_name_and_an_absent_one_is_missing(caplog):
    samples = hum(np.random.default_rng(1), channels=2) * [1, 10]
    train = Recording.of(samples, RATE, ["X097_DE", "X097_FE"])
    encoder = Sound(["cell"], "mic").fit(records_of([train]))
    later = [Recording.of(samples[:, ::-1], RATE, ["X105_FE", "X105_DE"]), Recording.of(samples[:, 1], RATE, ["X1_FE"])]
    found = features(encoder, train, *later)
    assert np.ptp(found["mic X097_FE level (dB)"]) < 1e-3
    assert np.isnan(found["mic X097_DE level (dB)"]).tolist() == [False, False, True]
    assert "lack 'X097_DE'" in caplog.text


def test_numbers_need_a_rate():
    with pytest.raises(InputError, match="`sample_rate`"):
        Sound(["cell"], "mic").fit(records_of([np.ones(100)]))


def test_only_recordings_that_change_get_a_course():
    rng = np.random.default_rng(0)
    words = [np.r_[hum(rng, 0.2, 300), hum(rng, 0.2, 1500) * 0.1] for _ in range(3)]
    assert "mic.course" in Sound(["cell"], "mic").fit_encode(signals(words)).names
    assert "course" not in fitted().groups_


@given(st.integers(16, 3000), st.integers(16, 3000), st.sampled_from([0, 1e-9, 1, 1e9]), st.sampled_from([1, 8000]))
def test_features_are_finite_at_any_length_scale_and_rate(trained, length, scale, rate):
    rng = np.random.default_rng(0)
    encoder = Sound(["cell"], "mic").fit(signals([rng.normal(size=trained)], rate))
    samples = scale * rng.normal(size=length)
    samples[length // 2] = np.nan
    views = encoder.encode(signals([samples], rate), {})
    assert np.isfinite(np.asarray(views)).all()
    assert all(len(set(names)) == len(names) for names in views.columns.values())


def test_an_empty_channel_leaves_the_others_judged(caplog):
    signal = np.random.default_rng(0).normal(size=(48_000, 3))
    model, later = mv.fit(signal[:40_000], sample_rate=8000), signal[40_000:] * [1, 1, np.nan]
    assert model.score(later).columns["is_anomaly"].mean() < 0.3
    assert model.score(later * [5, 1, 1]).columns["is_anomaly"].mean() == 1
    assert "empty in 'channel 3'" in caplog.text

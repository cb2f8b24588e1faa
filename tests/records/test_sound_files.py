"""Compressed recordings, and those that were written to a pipe, give what their decoded samples give."""

import io
import json

import numpy as np
import pytest
import soundfile
from command_line import run

from manyview.io.sound import UnreadableSoundError, opened

RATE = 16_000
LOW_RATE_MP3 = {"format": "MP3", "bitrate_mode": "CONSTANT", "compression_level": 0.99}


def hum(seconds, seed=0):
    noise = np.random.default_rng(seed).normal(size=seconds * RATE)
    return 0.3 * np.sin(0.2 * np.arange(len(noise))) + 0.05 * noise


def encoded(samples, **how):
    soundfile.write(content := io.BytesIO(), samples, RATE, **how)
    return content.getvalue()


def decoded(content):
    return soundfile.read(io.BytesIO(content), dtype="float32", always_2d=True)[0]


def stating(flac, length):
    """The same FLAC with another count of samples. An encoder that writes to a pipe leaves it at 0."""
    fields = int.from_bytes(flac[18:26]) >> 36 << 36 | length
    return flac[:18] + fields.to_bytes(8) + flac[26:]


def without_length(mp3):
    """The same MP3 without its first frame, which is the one that a pipe cannot go back to fill in."""
    return mp3[mp3.index(mp3[:2], mp3.index(b"LAME")) :]


@pytest.mark.parametrize(
    "how",
    [
        LOW_RATE_MP3,
        LOW_RATE_MP3 | {"compression_level": 0.85},
        {"format": "FLAC"},
        {"format": "OGG"},
        {"format": "WAV", "subtype": "GSM610"},
    ],
    ids=str,
)
def test_parts_in_any_order_are_those_of_the_whole(how):
    content = encoded(hum(12), **how)
    with soundfile.SoundFile(io.BytesIO(content)) as file:
        whole = file.read(file.frames, "float32", always_2d=True)
    with opened(content) as recording:
        assert recording.length == len(whole)
        for start in [0, 4000, 8000, 150_000, 154_000, 60_000, 70_000, 100]:
            np.testing.assert_allclose(recording.read(start, start + 4000), whole[start : start + 4000], atol=1e-5)


def test_an_mp3_is_flagged_as_its_decoded_samples_are(tmp_path):
    soundfile.write(tmp_path / "train.wav", decoded(encoded(hum(70), **LOW_RATE_MP3)), RATE, "FLOAT")
    (tmp_path / "new.mp3").write_bytes(content := encoded(hum(20, 1), **LOW_RATE_MP3))
    soundfile.write(tmp_path / "new.wav", decoded(content), RATE, "FLOAT")
    run("fit", tmp_path / "train.wav", "-o", model := tmp_path / "m.mv")
    mp3, wav = ([row["is_anomaly"] for row in run("score", model, tmp_path / n).rows] for n in ("new.mp3", "new.wav"))
    assert mp3 == wav and mp3.count("1") < 6


@pytest.mark.parametrize("stated", [0, 2**35])
def test_a_flac_that_states_no_length_or_too_much_has_its_true_one(tmp_path, stated):
    flac = encoded(hum(5), format="FLAC")
    (path := tmp_path / "piped.flac").write_bytes(stating(flac, stated))
    for cell in (path, path.read_bytes()):
        with opened(cell) as recording:
            assert recording.length == 5 * RATE
            np.testing.assert_array_equal(recording.read(60_000, 5 * RATE), decoded(flac)[60_000:])
    with opened(path, most_samples=RATE) as recording:
        assert RATE < recording.length < 2 * RATE


def test_a_flac_that_was_cut_off_is_read_as_far_as_it_goes(caplog):
    flac = stating(encoded(hum(5), format="FLAC"), 0)
    with opened(flac[: len(flac) // 2]) as recording:
        assert 2 * RATE < len(recording.read(0, recording.length)) == recording.length < 3 * RATE
    assert "cut short" in caplog.text


def test_an_mp3_whose_length_is_a_guess_is_not_padded_or_cut_in_silence():
    quiet, varying = np.zeros(2 * RATE), {"format": "MP3", "bitrate_mode": "VARIABLE", "compression_level": 0.2}
    with opened(without_length(encoded(np.r_[quiet, hum(8)], **varying))) as recording:
        assert recording.length == pytest.approx(10 * RATE, abs=3000)
    with (
        pytest.raises(UnreadableSoundError, match="longer than"),
        opened(without_length(encoded(np.r_[hum(1), quiet, quiet, quiet, quiet, hum(1)], **varying))),
    ):
        pass


def test_evaluate_prints_json_that_any_parser_takes(tmp_path):
    for name, samples in {"train/good": hum(20), "test/good": hum(4, 1), "test/loud": 2 * hum(4, 2)}.items():
        (tmp_path / "data" / name).mkdir(parents=True)
        soundfile.write(tmp_path / "data" / name / "take.wav", samples, RATE)
    run("fit", tmp_path / "data", "-o", model := tmp_path / "m.mv")
    printed = run("evaluate", model, tmp_path / "data", "--json").out
    assert json.loads(printed, parse_constant=pytest.fail) and "null" in printed

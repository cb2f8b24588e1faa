import struct
from fractions import Fraction

import av
import numpy as np
import pytest
from scipy.io import savemat
from video.scenes import damage, write_folder, write_video

from manyview.errors import InputError
from manyview.io.video import find_videos, holds_video
from manyview.io.video_frames import frame_rate_of, read_frames
from manyview.io.video_masks import Masks, find_masks


def numbered(count):
    """Frames whose left half's brightness tells their number."""
    for number in range(count):
        frame = np.full((48, 64, 3), 20 + 5 * number, np.uint8)
        frame[:, 32:] = np.random.default_rng(number).integers(0, 255, (48, 32, 1))
        yield frame


def shown_numbers(path, frame_rate=None):
    frames = list(read_frames(find_videos([path], frame_rate)[0]))
    assert [frame.number for frame in frames] == list(range(len(frames)))
    return [frame.image and round((frame.pixels()[:, :16].mean() - 20) / 5) for frame in frames]


def touch(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()


FORMATS = [("mp4", "libx264"), ("mkv", "libx264"), ("avi", "libx264"), ("avi", "mjpeg"), ("mov", "mjpeg")]


@pytest.mark.parametrize(("suffix", "codec"), [*FORMATS, ("ts", "libx264"), ("h264", "libx264"), ("avi", "mpeg4")])
def test_frames_come_in_order_with_their_times(tmp_path, suffix, codec):
    path = write_video(tmp_path / f"a: é.{suffix}", numbered(30), 25, codec)
    assert shown_numbers(path) == list(range(30))
    assert [frame.time for frame in read_frames(find_videos([path])[0])] == pytest.approx(np.arange(30) / 25)


@pytest.mark.parametrize(("suffix", "codec"), FORMATS)
def test_a_damaged_frame_is_reported_and_keeps_its_place(tmp_path, caplog, suffix, codec):
    path = write_video(tmp_path / f"a.{suffix}", numbered(40), codec=codec, g="10", bf="2" if "264" in codec else "0")
    damage(path, 14)
    shown = shown_numbers(path)
    assert len(shown) == 40
    assert None in shown[10:20]
    assert shown[:10] + shown[20:] == [*range(10), *range(20, 40)]
    assert "damaged or missing" in caplog.text


def test_frames_that_a_transport_stream_lost_keep_their_places(tmp_path):
    path = write_video(tmp_path / "a.ts", numbered(40), g="10", bf="0")
    with av.open(path) as container:
        starts = [packet.pos for packet in container.demux(video=0)]
    data = path.read_bytes()
    path.write_bytes(data[: starts[17]] + data[starts[20] :])
    shown = shown_numbers(path)
    assert shown[17:] == [None] * 3 + list(range(20, 40))


def test_frames_that_a_matroska_file_lost_keep_their_places(tmp_path):
    # Each key frame starts a cluster, which is where the reader finds its place again.
    path = write_video(tmp_path / "a.mkv", numbered(40), g="10", bf="0", crf="5", sc_threshold="0")
    with av.open(path) as container:
        starts = [packet.pos for packet in container.demux(video=0)]
    data = path.read_bytes()
    path.write_bytes(data[: starts[17] - 3] + bytes(50) + data[starts[17] + 47 :])
    assert shown_numbers(path) == [*range(17), None, None, None, *range(20, 40)]


def test_a_title_that_is_not_utf8_does_not_stop_the_reading(tmp_path):
    path = write_video(tmp_path / "a.avi", numbered(5))
    path.write_bytes(path.read_bytes().replace(b"Lavf", b"caf\xe9"))
    assert shown_numbers(path) == list(range(5))


def times_of(path, frame_rate=None):
    return [frame.time for frame in read_frames(find_videos([path], frame_rate)[0])]


@pytest.mark.parametrize("suffix", ["mp4", "avi", "mkv", "webm", "ts", "flv"])
def test_a_varying_rate_gives_true_times_and_no_lost_frames(tmp_path, caplog, suffix):
    stamps = np.cumsum([0, *[1] * 22, 5, 1, 12, 1, 1, *[2] * 10]).tolist()
    codec, reordered = "libvpx" if suffix == "webm" else "libx264", "2" if suffix in ("mkv", "ts") else "0"
    path = write_video(tmp_path / f"a.{suffix}", numbered(len(stamps)), 10, codec, stamps, bf=reordered)
    assert times_of(path) == pytest.approx(np.array(stamps) / 10)
    assert not caplog.text


QUIET_HEVC = {"x265-params": "log-level=none"}


@pytest.mark.parametrize(
    ("name", "codec", "rate"), [("a.h264", "libx264", 10), ("a.hevc", "libx265", 12), ("a.m2v", "mpeg2video", 30)]
)
def test_a_bare_stream_runs_at_the_rate_in_its_header(tmp_path, name, codec, rate):
    path = write_video(tmp_path / name, numbered(6), rate, codec, **QUIET_HEVC)
    assert frame_rate_of(find_videos([path])[0]) == rate
    assert times_of(path) == pytest.approx(np.arange(6) / rate, abs=1e-6)


@pytest.mark.parametrize(("name", "codec"), [("a.h264", "libx264"), ("a.mjpeg", "mjpeg"), ("a.mp4", "libx264")])
def test_a_given_frame_rate_overrides_a_files_own(tmp_path, name, codec):
    assert times_of(write_video(tmp_path / name, numbered(6), 25, codec), 4) == pytest.approx(np.arange(6) / 4)


@pytest.mark.parametrize(
    ("matrix", "shown"),
    [
        ((0, 1, -1, 0), lambda pixels: np.rot90(pixels, -1)),
        ((0, -1, 1, 0), np.rot90),
        ((-1, 0, 0, -1), lambda pixels: np.rot90(pixels, 2)),
        ((-1, 0, 0, 1), np.fliplr),
        ((1, 0, 0, -1), np.flipud),
        ((0, 1, 1, 0), lambda pixels: pixels.swapaxes(0, 1)),
        ((0, -1, -1, 0), lambda pixels: np.rot90(pixels, 2).swapaxes(0, 1)),
    ],
)
def test_turned_and_mirrored_video_is_shown_as_a_player_shows_it(tmp_path, matrix, shown):
    path = write_video(tmp_path / "a.mp4", numbered(2))
    stored = next(read_frames(find_videos([path])[0])).pixels()
    level, turned = (struct.pack(">5i", *65536 * np.array([a, b, 0, c, d])) for a, b, c, d in [(1, 0, 0, 1), matrix])
    path.write_bytes(turned.join(path.read_bytes().rsplit(level, 1)))
    assert np.array_equal(next(read_frames(find_videos([path])[0])).pixels(), shown(stored))


@pytest.mark.parametrize("suffix", ["mp4", "mkv", "ts", "h264"])
def test_anamorphic_video_has_the_shape_that_a_player_shows(tmp_path, suffix):
    path = write_video(tmp_path / f"a.{suffix}", numbered(2), pixel_aspect=Fraction(3, 2))
    assert next(read_frames(find_videos([path])[0])).pixels().shape == (48, 96, 3)


def test_a_file_that_is_cut_short_is_reported(tmp_path, caplog):
    path = write_video(tmp_path / "a.avi", numbered(40), codec="mjpeg")
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3])
    assert shown_numbers(path)[:15] == list(range(15))
    assert "cut short" in caplog.text


@pytest.mark.parametrize("content", [b"", b"a,b\n1,2\n", b"ffconcat version 1.0\nfile other.mp4\n"])
def test_what_is_not_a_video_is_refused(tmp_path, content):
    write_video(tmp_path / "other.mp4", numbered(3))
    (tmp_path / "a.mp4").write_bytes(content)
    with pytest.raises(InputError, match="not a video"):
        shown_numbers(tmp_path / "a.mp4")


def test_a_folder_is_read_in_numerical_order_with_its_gaps(tmp_path, caplog):
    folder = write_folder(tmp_path / "frames", numbered(12), "cam2_{}.png")
    (folder / "cam2_4.png").unlink()
    (folder / "cam2_11.png").write_bytes(b"broken")
    touch(folder, "._cam2_1.png", "Thumbs.db")
    assert shown_numbers(folder, 5) == [0, 1, 2, None, 4, 5, 6, 7, 8, 9, None, 11]
    assert "2 frame(s)" in caplog.text


@pytest.mark.parametrize(("first", "lacking"), [(0, 0), (1, 0), (2, 1), (3, 2), (500, 0)])
def test_a_folder_that_lacks_its_first_frames_keeps_the_others_numbers(tmp_path, first, lacking):
    assert shown_numbers(write_folder(tmp_path / "Test001", numbered(12), first=first)) == [None] * lacking + [
        *range(12)
    ]


def test_neighbouring_folders_tell_that_frame_0_is_lacking(tmp_path):
    for name in "abc":
        write_folder(tmp_path / name, numbered(8), "{:03}.png", first=0)
    (tmp_path / "b/000.png").unlink()
    assert shown_numbers(tmp_path / "b", 10) == [None, *range(1, 8)]


@pytest.mark.parametrize("scale", [np.uint16(257), np.float32(1 / 255)])
def test_deep_frames_are_scaled(tmp_path, scale):
    frames = (frame[..., 0] * scale for frame in numbered(3))
    assert shown_numbers(write_folder(tmp_path / "Test001", frames)) == [0, 1, 2]


def test_only_video_files_and_ucsd_folders_pass_for_video(tmp_path):
    touch(tmp_path, "stills/good/001.png", "ucsd/Test001/001.tif", "files/day/A.MP4", "hidden/._a.mp4")
    answers = [holds_video([tmp_path / name]) for name in ("stills", "ucsd", "files", "hidden")]
    assert answers == [False, True, True, False]
    with pytest.raises(InputError, match="`frame_rate`"):
        find_videos([tmp_path / "stills"])


def test_a_stray_clip_does_not_turn_photographs_into_video(tmp_path):
    touch(tmp_path, "photos/clip.mov", "camera/a.mp4", "camera/a.jpg")
    touch(tmp_path, *(f"{folder}/{n}.png" for folder in ("photos/good", "camera/a_gt") for n in range(5)))
    assert [holds_video([tmp_path / name]) for name in ("photos", "photos/clip.mov", "camera")] == [False, True, True]


def test_folders_give_names_labels_and_splits(tmp_path):
    touch(tmp_path, "train/a.mp4", "test/normal/a.mp4", "test/fight/day/b.mp4")

    def found(*names):
        return [(video.name, video.label, video.split) for video in find_videos([tmp_path / name for name in names])]

    assert found(".") == [
        ("test/fight/day/b.mp4", "fight", "test"),
        ("test/normal/a.mp4", "normal", "test"),
        ("train/a.mp4", "normal", "train"),
    ]
    assert found("test/fight/day") == [("b.mp4", "", "")]
    assert found("test/normal", "test/fight/day") == [("a.mp4", "normal", ""), ("b.mp4", "day", "")]
    assert len({name for name, *_ in found("train", "test/normal", "train/a.mp4")}) == 2


def save_avenue(folder, masks):
    cell = np.empty((1, len(masks)), object)
    cell[0] = list(masks.astype(np.uint8))
    savemat(folder / "1_label.mat", {"volLabel": cell})


@pytest.mark.parametrize(
    "save",
    [
        save_avenue,
        lambda folder, masks: np.save(folder / "01.npy", masks.astype(float)),
        lambda folder, masks: np.savez_compressed(folder / "01.npz", mask=masks),
        lambda folder, masks: write_folder(folder / "01_gt", masks.astype(np.uint8) * 255, "{:03}.bmp"),
    ],
)
def test_masks_are_found_by_name_and_laid_over_boxes(tmp_path, save):
    touch(tmp_path, "testing_videos/01.avi", "testing_videos/11.avi", "training_videos/01.avi")
    truth = np.zeros((3, 10, 20), bool)
    truth[1, 2:4, 15:] = True
    save(tmp_path, truth)
    ((video, masks),) = find_masks(find_videos([tmp_path]), str(tmp_path)).items()
    assert video.name == "testing_videos/01.avi"
    assert [masks[frame].any() for frame in range(3)] == [False, True, False]
    boxes = np.array([[0, 0, 0.75, 1], [0.7, 0.3, 0.8, 0.9], [0, 0.4, 1, 1]])
    assert masks.touching(1, boxes).tolist() == [False, True, False]


def test_a_number_a_frame_marks_every_box(tmp_path):
    np.save(tmp_path / "a.npy", [0, 1])
    masks = Masks(tmp_path / "a.npy")
    assert [masks.touching(frame, np.array([[0.1, 0.1, 0.2, 0.2]]))[0] for frame in (0, 1)] == [False, True]


@pytest.mark.parametrize("content", [np.zeros((4, 4)), np.array(["a", "b"]), np.array([{}, {}])])
def test_other_arrays_are_not_masks(tmp_path, content):
    np.save(tmp_path / "a.npy", content)
    with pytest.raises(InputError, match=r"a\.npy"):
        Masks(tmp_path / "a.npy")[0]


def test_masks_that_match_no_video_or_two_are_refused(tmp_path):
    touch(tmp_path, "videos/x/a.mp4", "videos/y/a.mp4", "masks/b.npy")
    videos = find_videos([tmp_path / "videos"])
    with pytest.raises(InputError, match="named after"):
        find_masks(videos, str(tmp_path / "masks"))
    touch(tmp_path, "masks/a.npy")
    with pytest.raises(InputError, match="one name"):
        find_masks(videos, str(tmp_path / "masks"))


def test_ucsd_as_shipped(data_dir):
    ((video, masks),) = find_masks(find_videos([data_dir / "video/ucsd_layout"]), None).items()
    assert [frame.size for frame in read_frames(video)] == [(238, 158)] * 16
    masks.check_length(16)
    assert masks[15].any()

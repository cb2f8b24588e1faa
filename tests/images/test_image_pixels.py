import cv2
import numpy as np
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from image_samples import stained, stripes
from PIL import Image, ImageOps

from manyview import InputError
from manyview.io.image_pixels import UnreadableImageError, decode, measure, rgb, squares

COLOUR = stained(stripes(1))[0]
GREY = COLOUR[..., 1]
SHAPE = [(32, "bicubic")]


def read_back(tmp_path, image, name, **options):
    image.save(tmp_path / name, **options)
    return squares(tmp_path / name, SHAPE)[0].astype(int)


@pytest.mark.parametrize(("mode", "name"), [("RGB", "a.BMP"), ("RGBA", "a.png"), ("CMYK", "a.tif")])
def test_colour_modes_give_the_same_pixels(tmp_path, mode, name):
    np.testing.assert_array_equal(read_back(tmp_path, Image.fromarray(COLOUR).convert(mode), name), COLOUR)


def test_cmyk_jpeg(tmp_path):
    assert np.abs(read_back(tmp_path, Image.fromarray(COLOUR).convert("CMYK"), "a.jpg", quality=100) - COLOUR).max() < 4


@pytest.mark.parametrize(
    ("image", "name"),
    [
        (Image.fromarray(GREY), "a.png"),
        (Image.fromarray(GREY).convert("LA"), "a.png"),
        (Image.fromarray(GREY).convert("P"), "a.gif"),
        (Image.fromarray(GREY.astype("u2") * 257), "a.png"),
        (Image.fromarray(GREY.astype("u2") * 257), "a.pgm"),
        (Image.fromarray((GREY.astype("u2") * 257).astype(">u2")), "a.tif"),
        (Image.fromarray(GREY.astype("f4") / 255), "a.tif"),
    ],
)
def test_grey_modes_give_the_same_pixels(tmp_path, image, name):
    np.testing.assert_array_equal(read_back(tmp_path, image, name), np.dstack([GREY] * 3))


def test_what_is_transparent_is_white(tmp_path):
    assert (read_back(tmp_path, Image.fromarray(np.dstack([COLOUR, 0 * GREY])), "a.png") == 255).all()


@pytest.mark.parametrize(("name", "tolerance"), [("a.png", 0), ("a.tif", 0), ("a.jpg", 4)])
def test_exif_rotation(tmp_path, name, tolerance):
    exif = Image.Exif()
    exif[0x0112] = 6
    upright = read_back(
        tmp_path, Image.fromarray(np.rot90(COLOUR)), name, exif=exif, quality=100 if tolerance else None, subsampling=0
    )
    assert np.abs(upright - COLOUR).max() <= tolerance


@pytest.mark.parametrize("offset", [0, 29_000])
def test_a_narrow_range_of_16_bits_keeps_its_detail_and_its_hot_spots(offset):
    usual = GREY.astype("u2") * 4 + offset
    levels = measure([usual])[1]
    (pixels,), (hotter,) = squares(usual, SHAPE, levels), squares(usual + 100, SHAPE, levels)
    assert np.ptp(pixels) > 150
    assert hotter.max() > pixels.max() + 10


@pytest.mark.parametrize("form", [COLOUR / 255, COLOUR.astype(int), COLOUR.transpose(2, 0, 1), Image.fromarray(COLOUR)])
def test_forms_in_memory(form):
    np.testing.assert_array_equal(squares(form, SHAPE, measure([form])[1])[0], COLOUR)


def test_a_files_bytes_are_read_as_the_file_is():
    np.testing.assert_array_equal(decode(cv2.imencode(".png", COLOUR[..., ::-1])[1].tobytes()), COLOUR)
    with pytest.raises(UnreadableImageError, match="an image of 5 bytes"):
        decode(b"hello")


def test_a_flat_row_is_not_an_image():
    with pytest.raises(InputError, match=r"shape \(784,\)"):
        squares(np.zeros(784), SHAPE)


def test_too_many_pixels_are_refused_before_decoding(tmp_path):
    (tmp_path / "huge.pgm").write_bytes(b"P5 9000 9000 255 ")
    with pytest.raises(UnreadableImageError, match="80,000,000 pixels"):
        squares(tmp_path / "huge.pgm", SHAPE)


@given(st.sampled_from([".png", ".jpg", ".bmp", ".webp"]), st.floats(0, 0.9))
def test_a_cut_file_is_named_and_never_half_read(tmp_path_factory, suffix, share):
    Image.fromarray(COLOUR).save(path := tmp_path_factory.mktemp("cut") / f"cut{suffix}")
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])
    with pytest.raises(UnreadableImageError, match=path.name):
        squares(path, SHAPE)


# A 12-bit camera's values, of which the high byte holds 16 levels.
DEEP = COLOUR[:, :20].astype("u2") * 16 + 5


@pytest.mark.parametrize("suffix", [".png", ".tif", ".ppm", ".jp2"])
def test_16_bit_colour_keeps_its_low_byte(tmp_path, suffix):
    deep = np.tile(DEEP, (2, 3, 1))
    lossless = [cv2.IMWRITE_JPEG2000_COMPRESSION_X1000, 1000] if suffix == ".jp2" else []
    cv2.imwrite(path := tmp_path / f"a{suffix}", deep[..., ::-1], lossless)
    np.testing.assert_array_equal(decode(path), deep)
    assert len(np.unique(squares(path, SHAPE, measure([path])[1])[0])) > 100


@pytest.mark.parametrize("suffix", [".png", ".tif"])
def test_a_model_of_8_bits_still_reads_the_high_byte(tmp_path, suffix):
    cv2.imwrite(path := tmp_path / f"a{suffix}", COLOUR[..., ::-1].astype("u2") * 256 + 200)
    np.testing.assert_array_equal(squares(path, SHAPE, None)[0], COLOUR)


@pytest.mark.parametrize("suffix", [".png", ".tif"])
def test_opacity_is_no_part_of_a_deep_images_levels(tmp_path, suffix):
    opacity = np.full(DEEP.shape[:2], 65535, "u2")
    opacity[0, 0] = 0
    if suffix == ".png":
        cv2.imwrite(tmp_path / "a.png", np.dstack([DEEP[..., ::-1], opacity]))
    else:
        tifffile.imwrite(tmp_path / "a.tif", np.dstack([DEEP, opacity]), photometric="rgb", extrasamples=["unassalpha"])
    levels = measure([tmp_path / f"a{suffix}"])[1]
    assert levels == measure([DEEP])[1]
    found, expected = rgb(tmp_path / f"a{suffix}", levels), rgb(DEEP, levels)
    expected[0, 0] = 255
    np.testing.assert_array_equal(found, expected)


@pytest.mark.parametrize("dtype", ["u2", "i2", "u4", "i4", "f2", "f4", "f8"])
@pytest.mark.parametrize(
    "options", [{}, {"compression": "lzw", "byteorder": ">"}, {"compression": "zlib", "tile": (16, 16)}]
)
def test_tiff_of_any_number_type_and_layout(tmp_path, dtype, options):
    values = (DEEP + np.int64({"u4": 2**31, "i2": -900}.get(dtype, 0))).astype(dtype)
    for stored, layout, expected in [
        (values[..., 0], {}, values[..., :1]),
        (values, {"photometric": "rgb"}, values),
        (values.transpose(2, 0, 1), {"photometric": "rgb", "planarconfig": "separate"}, values),
    ]:
        tifffile.imwrite(tmp_path / "a.tif", stored, **layout, **options)
        np.testing.assert_array_equal(decode(tmp_path / "a.tif"), expected)


def test_float64_keeps_detail_far_from_zero(tmp_path):
    tifffile.imwrite(path := tmp_path / "a.tif", 1e9 + GREY / 255)
    assert np.corrcoef(squares(path, SHAPE, measure([path])[1])[0][..., 0].ravel(), GREY.ravel())[0, 1] > 0.999


def test_deep_tiff_that_counts_ink(tmp_path):
    tifffile.imwrite(tmp_path / "grey.tif", 65535 - DEEP[..., 0], photometric="miniswhite")
    tifffile.imwrite(tmp_path / "cmyk.tif", np.dstack([65535 - DEEP, 0 * DEEP[..., 0]]), photometric="separated")
    np.testing.assert_array_equal(decode(tmp_path / "grey.tif"), DEEP[..., :1])
    np.testing.assert_array_equal(decode(tmp_path / "cmyk.tif"), DEEP)


def test_a_tiff_of_many_bands_is_refused_by_name(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", np.zeros((8, 8, 6), "f4"), photometric="minisblack", planarconfig="contig")
    with pytest.raises(UnreadableImageError, match=r"a\.tif: its 6 channels"):
        decode(tmp_path / "a.tif")


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("compression", [None, "zlib"])
def test_every_tiff_orientation(tmp_path, orientation, compression):
    tagged = Image.fromarray(COLOUR[:, :20])
    tagged.getexif()[0x0112] = orientation
    upright = np.asarray(ImageOps.exif_transpose(tagged))
    for dtype in ("u1", "u2", "f8"):
        for channels in (1, slice(None)):
            stored, tags = COLOUR[:, :20, channels].astype(dtype), [(0x0112, "H", 1, orientation)]
            kind = "rgb" if stored.ndim == 3 else "minisblack"
            tifffile.imwrite(tmp_path / "a.tif", stored, photometric=kind, extratags=tags, compression=compression)
            found = decode(tmp_path / "a.tif")
            np.testing.assert_array_equal(found if stored.ndim == 3 else found[..., 0], upright[..., channels])


@pytest.mark.filterwarnings("ignore:Corrupt EXIF")
@pytest.mark.parametrize("suffix", [".png", ".tif", ".ppm"])
def test_a_cut_file_of_16_bits_is_never_half_read(tmp_path, suffix):
    cv2.imwrite(path := tmp_path / f"cut{suffix}", DEEP)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with pytest.raises(UnreadableImageError, match=path.name):
        decode(path)

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from image_samples import stained, stripes
from PIL import Image

from manyview import InputError
from manyview.io.image_pixels import UnreadableImageError, measure, squares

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

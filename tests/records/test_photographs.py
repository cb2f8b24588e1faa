import numpy as np
import pytest
from record_samples import picture, records_of, save_picture

import manyview as mv
from manyview.errors import InputError
from manyview.extract import photographs
from manyview.extract.photographs import Photographs


def rows(count):
    rng = np.random.default_rng(0)
    return [{"photo": picture(colour, rng), "colour": colour} for colour in ["red", "blue"] * count]


def test_a_bundled_backbone_scores_with_no_download(tmp_path, monkeypatch):
    timm = pytest.importorskip("timm")
    model = mv.fit(rows(12), backbone="resnet18.a1_in1k@32", bundle=True)
    mv.save(model, tmp_path / "m.mv")
    create = timm.create_model

    def offline(*arguments, pretrained=False, **options):
        assert not pretrained
        return create(*arguments, **options)

    monkeypatch.setattr(timm, "create_model", offline)
    new = [row | {"photo": row["photo"][::-1]} for row in rows(2)]
    expected = model.score(new).columns["anomaly_score"]
    np.testing.assert_allclose(mv.load(tmp_path / "m.mv").score(new).columns["anomaly_score"], expected, atol=1e-3)


def test_without_the_vision_extra_descriptors_stand_in(monkeypatch):
    monkeypatch.setattr(photographs, "find_spec", lambda name: None)
    encoder = Photographs(["cell"], "photo")
    assert "photo.gist" in encoder.fit_encode(records_of([row["photo"] for row in rows(2)])).names
    assert "`vision`" in encoder.notes()[0]


def test_a_file_that_changes_is_described_again(tmp_path):
    red, blue = (row["photo"] for row in rows(1))
    path = save_picture(tmp_path / "a.png", red)
    encoder = Photographs(["cell"], "photo", descriptors=True).fit(records_of([path, blue]))
    assert encoder.thumbnail(path)[..., 0].mean() > 150
    save_picture(path, blue[:20])
    assert encoder.thumbnail(path)[..., 0].mean() < 80


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
def test_a_large_photograph_is_shrunk_and_keeps_its_shape(dtype):
    pixels = np.linspace(0, np.iinfo(dtype).max, 2000).astype(dtype)[:, None].repeat(1000, 1)
    encoder = Photographs(["cell"], "photo", descriptors=True).fit(records_of([pixels]))
    small = encoder.thumbnail(pixels)
    assert small.shape == (240, 120, 3) and small[0].max() < 10 and small[-1].min() > 245


def test_a_column_with_nothing_readable_is_refused():
    with pytest.raises(InputError, match="No photograph in 'cell' can be read"):
        Photographs(["cell"], "photo", descriptors=True).fit(records_of([b"\x89PNG\0damaged", None]))

"""Text, photographs and sounds in a table, from the file to the results."""

import html
import io
import shutil

import numpy as np
import pandas as pd
import pytest
import soundfile
from command_line import read_csv, refusal, run
from PIL import Image
from record_samples import COLOURS, RATE, hum, listings, picture, save_picture, save_sound

import manyview as mv
from manyview.io import image_pixels
from manyview.io.tables.frame import read_frame

TONES = {"red": 300, "blue": 1200}


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    """A table in which each row's colour goes with its photograph and its recording."""
    folder, rng = tmp_path_factory.mktemp("shop"), np.random.default_rng(0)
    colours = rng.choice(list(COLOURS), 60)
    for row, colour in enumerate(colours):
        save_picture(folder / "media" / f"{row}.png", picture(colour, rng))
        save_sound(folder / "media" / f"{row}.wav", hum(rng, 0.2, TONES[colour]))
    media = {
        name: [f"media/{row}.{suffix}" for row in range(60)] for name, suffix in (("photo", "png"), ("mic", "wav"))
    }
    pd.DataFrame(listings(60)).assign(colour=colours, **media).to_csv(folder / "shop.csv", index=False)
    return folder / "shop.csv"


@pytest.fixture(scope="module")
def model(shop):
    run("fit", shop, "--descriptors", "-o", shop.with_suffix(".mv"))
    return shop.with_suffix(".mv")


def test_inspect_finds_each_kind_and_decodes_no_photograph(shop, monkeypatch):
    monkeypatch.delattr(image_pixels, "_read_file")
    said = run("inspect", shop).out
    assert all(part in said for part in ("'title' is free text", "60 photographs", "'mic' is sound at 8,000 Hz"))


def test_paths_start_from_the_tables_own_folder_and_go_to_the_output(model, shop, tmp_path):
    rows = pd.read_csv(shop)[:3]
    shutil.copytree(shop.parent / "media", tmp_path / "elsewhere" / "media")
    rows.assign(photo=rows.photo.str.replace("/", "\\")).to_csv(tmp_path / "elsewhere" / "new.csv", index=False)
    ran = run("score", model, tmp_path / "elsewhere" / "new.csv", "-o", tmp_path / "out.csv")
    assert "missing" not in ran.err
    assert [row["mic"] for row in read_csv(tmp_path / "out.csv")] == list(rows.mic)


def test_a_missing_or_damaged_file_or_a_url_is_a_missing_view(model, shop, tmp_path, caplog):
    (tmp_path / "bad.png").write_bytes(b"not a picture")
    photos = [
        shop.parent / "media/0.png",
        "",
        "absent.png",
        tmp_path / "bad.png",
        "http://host.invalid/a.png",
        "x" * 999,
    ]
    row = pd.read_csv(shop).iloc[0].to_dict() | {"mic": ""}
    (scores,) = mv.load(model).score([row | {"photo": str(photo)} for photo in photos])
    assert scores.views.select(["photo.gist"]).present[:, 0].tolist() == [True] + 5 * [False]
    assert np.isfinite(scores.columns["anomaly_score"]).all()
    assert "4 photographs in 'photo' cannot be used" in caplog.text and "never fetched" in caplog.text


def test_bytes_arrays_and_images_score_as_their_files_do(model, shop):
    row = pd.read_csv(shop).iloc[0].to_dict() | {"title": "gold ring"}
    photo, mic = shop.parent / row["photo"], shop.parent / row["mic"]
    samples = {"array": soundfile.read(mic)[0], "sampling_rate": RATE}
    with Image.open(photo) as image:
        cells = [(photo, mic), (photo.read_bytes(), mic.read_bytes()), (image, samples), (np.asarray(image), mic)]
        (scores,) = mv.load(model).score([row | {"photo": a, "mic": b} for a, b in cells])
    assert scores.views.present.all()
    assert np.ptp(scores.columns["anomaly_score"]) < 1e-3


def test_a_table_without_a_folder_opens_no_path(model, shop):
    loaded, row = mv.load(model), pd.read_csv(shop).iloc[0].to_dict()
    row |= {name: str(shop.parent / row[name]) for name in ("photo", "mic")}
    (scores,) = loaded.score_batches(loaded.read(read_frame(row, loaded.options, folder=None)))
    assert not scores.views.select(["photo.gist", "mic.levels"]).present.any()


def test_files_that_are_named_by_number_are_not_read_as_numbers(shop):
    pd.DataFrame({"mic": [f"{row}.wav" for row in range(20)]}).to_csv(shop.parent / "media/list.csv", index=False)
    assert "mic.spectrum" in mv.read(shop.parent / "media/list.csv").views.names


def test_names_of_files_that_are_not_there_are_only_carried(shop, tmp_path):
    shutil.copy(shop, tmp_path)
    assert mv.read(tmp_path / "shop.csv").views.names == ["table", "title"]


def test_several_columns_are_several_views_and_take_the_users_names(shop):
    frame = pd.read_csv(shop)[:9].assign(mic=lambda f: [shop.parent / name for name in f.mic], back=lambda f: f.mic)
    names = mv.read(frame, view={"words": "title", "front": "mic", "both": "colour,back"}).views.names
    assert {"words", "front.levels", "both", "back.levels"} <= set(names)


def test_a_column_with_the_default_views_name_stays_a_view_of_its_own():
    assert mv.read(pd.DataFrame(listings(40)).rename(columns={"title": "table"})).views.names == ["table", "table.text"]


def test_short_phrases_that_repeat_are_categories_unless_named_as_text():
    rows = [{"place": f"upper west side {chr(97 + i % 26)}{chr(97 + i % 23)}", "x": i * 7 % 11} for i in range(3000)]
    assert mv.read(rows).views.names == ["table"]
    assert mv.read(rows, text="place").views.names == ["table", "place"]


@pytest.mark.parametrize(("label", "view"), [("category", "title"), ("colour", "mic"), ("colour", "photo")])
def test_each_kind_can_be_classified(shop, label, view):
    frame = pd.read_csv(shop).assign(**{name: lambda f, n=name: shop.parent / f[n] for name in ("photo", "mic")})
    model = mv.fit(frame[:40], task="classify", label=label, view={view: view}, descriptors=view == "photo")
    assert (model.score(frame[40:]).columns["prediction"] == frame[label][40:]).mean() >= 0.95


def test_a_category_that_does_not_go_with_its_title_is_flagged_and_explained():
    rng = np.random.default_rng(0)
    rows = [row | {"price": rng.lognormal(3, 0.5), "box": rng.choice(list("abc"))} for row in listings(400)]
    model, shoes = mv.fit(rows[:200]), {"category": "Shoes"}
    assert model.score(rows[200:]).columns["is_anomaly"].mean() <= 0.1
    results = model.score([row | shoes for row in rows[200:] if row["category"] == "Jewellery"]).columns
    assert all(reason.startswith("category is Shoes; the title suggests Jewellery") for reason in results["reason"])
    assert model.score(rows[200] | {"price": 1e5}).columns["reason"][0].startswith("price is")


def test_a_scan_ranks_wrong_categories_above_dear_items_and_flags_a_gross_price():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(listings(400)).assign(price=rng.lognormal(2, 1, 400))
    frame.loc[:9, "category"] = frame.category.map({"Shoes": "Kitchen", "Kitchen": "Jewellery", "Jewellery": "Shoes"})
    frame.loc[10, "price"] = 1e9
    results = mv.scan(frame).columns
    assert set(np.argsort(-results["anomaly_score"])[:15]) >= set(range(11))
    assert results["is_anomaly"][10]


@pytest.mark.parametrize("column", ["photo", "mic"])
def test_a_photograph_or_recording_from_another_row_is_flagged(shop, column):
    frame = pd.read_csv(shop)[["colour", column]]
    frame[column] = shop.parent / frame[column]
    model = mv.fit(frame[:50], descriptors=column == "photo")
    swapped = frame[50:].assign(colour=frame.colour.map({"red": "blue", "blue": "red"}))
    assert all(f"the {column} suggests" in reason for reason in model.score(swapped).columns["reason"])


def test_extract_keeps_the_views_and_the_labels(shop, tmp_path):
    run("extract", shop, "--ignore", "photo", "--label", "colour", "-o", tmp_path / "shop.npz")
    data = mv.read(tmp_path / "shop.npz")
    assert {"title", "mic.spectrum"} <= set(data.views.names)
    assert list(data.labels) == list(pd.read_csv(shop).colour)


@pytest.mark.parametrize("lengths", [[1600] * 40, range(1600, 1640)])
def test_lists_in_parquet_are_signals_given_a_rate(tmp_path, lengths):
    rng = np.random.default_rng(0)
    signals = [hum(rng, n / RATE, 300 if row else 2000)[:, 0] for row, n in enumerate(lengths)]
    pd.DataFrame({"shake": signals[1:], "load": rng.normal(size=39)}).to_parquet(tmp_path / "train.parquet")
    pd.DataFrame({"shake": [signals[0], None], "load": 0.0}).to_parquet(tmp_path / "new.parquet")
    model = mv.fit(tmp_path / "train.parquet", sample_rate=RATE)
    assert model.score(tmp_path / "new.parquet").columns["is_anomaly"].tolist() == [1, 0]


def test_files_stored_in_parquet_are_found(shop, tmp_path):
    frame = pd.read_csv(shop)[:9]
    stored = {name: [(shop.parent / path).read_bytes() for path in frame[name]] for name in ("photo", "mic")}
    frame.assign(**stored).to_parquet(tmp_path / "shop.parquet")
    data = mv.read(tmp_path / "shop.parquet", descriptors=True)
    assert {"photo.gist", "mic.levels"} <= set(data.views.names) and data.views.present.all()


def test_a_segment_length_without_a_signal_is_refused(shop, tmp_path):
    assert "--sample-rate" in refusal("fit", shop, "--segment", 1, "-o", tmp_path / "m.mv")


def test_the_report_shows_a_record_whole_and_no_file_is_decoded_twice(shop, tmp_path, monkeypatch):
    decoded, read_image, read_sound = [], image_pixels._read_file, soundfile.SoundFile.read
    monkeypatch.setattr(image_pixels, "_read_file", lambda file, *how: decoded.append(file) or read_image(file, *how))
    monkeypatch.setattr(
        soundfile.SoundFile, "read", lambda f, *a, **k: decoded.append(f.name) or read_sound(f, *a, **k)
    )
    run("fit", shop, "--descriptors", "--holdout", 0.2, "--label", "colour", "--normal", "red", "-o", tmp_path / "m.mv")
    assert len(decoded) == len(set(decoded)) == 120

    decoded.clear()
    title = "<b>gold</b> ring " + "with a long description " * 20 + "and its end"
    rows = pd.read_csv(shop).iloc[[0, 1, 0]].assign(title=title)
    rows.assign(photo=shop.parent / rows.photo, mic=shop.parent / rows.mic).to_csv(tmp_path / "new.csv", index=False)
    run("score", tmp_path / "m.mv", tmp_path / "new.csv", "--report", tmp_path / "page.html")
    files = [file for file in decoded if not isinstance(file, bytes | io.BytesIO)]
    # Each row's recording is read once more, to be played.
    assert (len(set(files)), len(files)) == (4, 4 + 3)
    page = (tmp_path / "page.html").read_text()
    assert html.escape(title) in page and str(shop.parent) not in page
    assert page.count('alt="photo"') == page.count('"mic spectrum"') == page.count("<audio") == 3


def test_a_title_in_another_language_is_flagged_beside_a_category(data_dir, tmp_path):
    products = pd.read_csv(data_dir / "tables/products.csv").sample(frac=1, random_state=1)
    mv.save(mv.fit(products[:600]), tmp_path / "m.mv")
    model, later = mv.load(tmp_path / "m.mv"), products[600:]
    words = ["Schrank", "Küche", "mit", "für", "Edelstahl", "Tasche", "Damen", "Geschenk", "zwei", "Stück"]
    rng = np.random.default_rng(0)
    foreign = model.score(later.assign(title=[" ".join(rng.choice(words, 10)) for _ in later.title])).to_frame()
    assert foreign.is_anomaly.mean() > 0.9
    assert (foreign.reason.str.count("title is unlike") == 1).mean() > 0.9
    assert model.score(later).to_frame().is_anomaly.mean() < 0.09


def test_gibberish_is_flagged_whatever_category_is_beside_it():
    model, later = mv.fit(listings(300)), listings(200, seed=1)
    assert model.score([row | {"title": "qzx vbk wjq pfk zzt"} for row in later]).to_frame().is_anomaly.all()
    assert model.score([*later, {"title": "", "category": "Shoes"}]).to_frame().is_anomaly.mean() < 0.1

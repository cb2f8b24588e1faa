"""A table may name any picture or sound, but the report shows only those from the expected folders."""

import numpy as np
import pytest
from command_line import run, write_csv
from record_samples import hum, picture, save_picture, save_sound


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    root, rng = tmp_path_factory.mktemp("pictures"), np.random.default_rng(0)
    for name in [*(f"shop/photos/{i}" for i in range(30)), "shop/photos/new/a", "inbox/own/a", "private/a"]:
        save_picture(root / f"{name}.png", picture("red", rng))
    (root / "inbox" / "link.png").symlink_to(root / "private" / "a.png")
    table = {"photo": [f"photos/{i}.png" for i in range(30)], "price": rng.normal(size=30).round(3)}
    run("fit", write_csv(root / "shop" / "train.csv", table), "--descriptors", "-o", root / "m.mv")
    write_csv(root / "inbox" / "all.csv", table | {"photo": [f"../shop/{name}" for name in table["photo"]]})
    return root


def shows_pictures(root, *arguments):
    ran = run(*arguments, "--report", page := root / "report.html")
    is_shown = "data:image/jpeg" in page.read_text()
    assert ("--report-pictures" in ran.err) != is_shown
    return is_shown


@pytest.mark.parametrize(
    ("cell", "is_shown"),
    [
        ("own/a.png", True),
        ("../shop/photos/new/a.png", True),
        ("../private/a.png", False),
        ("own/../../private/a.png", False),
        ("{}/private/a.png", False),
        ("link.png", False),
    ],
)
def test_a_picture_from_elsewhere_is_left_out_unless_its_folder_is_named(root, cell, is_shown):
    command = [
        "score",
        root / "m.mv",
        write_csv(root / "inbox" / "t.csv", {"photo": [cell.format(root)], "price": [9]}),
    ]
    assert shows_pictures(root, *command) == is_shown
    if cell == "link.png":
        assert shows_pictures(root, *command, "--report-pictures", root / "private")


def test_a_scan_does_not_trust_the_folders_that_its_table_names(root):
    assert not shows_pictures(root, "scan", root / "inbox" / "all.csv", "--descriptors", "--false-alarm-rate", 0.2)
    assert str(root).encode() not in (root / "m.mv").read_bytes()


def test_a_sound_from_elsewhere_is_left_out_unless_its_folder_is_named(tmp_path):
    rng, page = np.random.default_rng(0), tmp_path / "report.html"
    for name in [*(f"shop/{i}" for i in range(30)), "shop/new", "inbox/own", "private/a"]:
        save_sound(tmp_path / f"{name}.wav", hum(rng))
    table = {"mic": [f"{i}.wav" for i in range(30)], "price": rng.normal(size=30).round(3)}
    run("fit", write_csv(tmp_path / "shop" / "train.csv", table), "-o", tmp_path / "m.mv")
    new = {"mic": ["own.wav", "../shop/new.wav", "../private/a.wav"], "price": [90, 80, 70]}
    command = ["score", tmp_path / "m.mv", write_csv(tmp_path / "inbox" / "new.csv", new), "--report", page]
    assert "--report-pictures" in run(*command).err and page.read_text().count("data:audio/") == 2
    run(*command, "--report-pictures", tmp_path / "private")
    assert page.read_text().count("data:audio/") == 3

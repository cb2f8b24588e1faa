import uuid

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from record_samples import listings, records_of

from manyview.extract.text import Text
from manyview.extract.text.grams import term_counts

TITLES = [row["title"] for row in listings(60)]


def encoded(texts, train=TITLES):
    return Text(["cell"], "title").fit(records_of(train)).encode(records_of(texts), {})


@pytest.mark.parametrize(
    ("text", "alike", "unlike"),
    [
        ("leather boots for men", "men's boot, real leather", "silver pearl necklace"),
        ("Herrenlederschuhe braun", "Lederschuh für Damen", "Halskette aus Silber"),
        ("кожаные ботинки", "ботинок из кожи", "серебряное кольцо"),
        ("男士真皮皮鞋", "女士皮鞋", "纯银项链"),
        ("メンズの革靴", "黒い革靴", "銀ネックレス"),
        ("รองเท้าหนังผู้ชาย", "รองเท้าวิ่ง", "สร้อยคอเงิน"),
        ("चमड़े के जूते", "काले जूते", "चांदी हार"),
        ("حذاء جلد رجالي", "حذاء رياضي", "قلادة فضية"),
        ("남성 가죽구두", "여성 구두", "은 목걸이"),
        ("🎉🎂", "🎂", "🚗"),
    ],
)
def test_texts_that_share_words_are_close_in_any_script(text, alike, unlike):
    rows = encoded([text, alike, unlike])["title"].toarray()
    assert rows[0] @ rows[1] > 0.1 + rows[0] @ rows[2]


@given(st.lists(st.text(st.characters(), max_size=30), max_size=8))
def test_a_text_has_the_same_terms_alone_and_among_others(texts):
    together = term_counts(texts, 14)
    assert together.shape == (len(texts), 2**14)
    for row, text in enumerate(texts):
        assert (together[[row]] != term_counts([text], 14)).nnz == 0


def test_terms_are_words_and_their_4_grams():
    assert sorted(term_counts(["boot, BOOT! a"], 18).data) == [1, 2, 2, 2, 2]


def test_hashes_never_change_since_saved_models_depend_on_them():
    assert term_counts(["boot 靴下"], 14).indices.tolist() == [6432, 9449, 12745, 14071, 14911, 15704, 16023]


def test_case_punctuation_and_unicode_form_make_no_difference():
    rows = encoded(["Café Größe 12", "CAFE\u0301--grösse  \uff11\uff12!"])["title"].toarray()
    np.testing.assert_array_equal(rows[0], rows[1])


def test_the_end_of_a_long_text_counts():
    start = "leather boots " * 20_000
    rows = encoded([start, f"{start} necklace"])["title"]
    assert rows[[1]].nnz > rows[[0]].nnz
    np.testing.assert_allclose((rows**2).sum(1), 1, rtol=1e-5)


def test_an_empty_cell_is_a_missing_view_that_takes_no_room():
    views = encoded(["boots", "", "  ", "!!!"])
    assert views.present[:, 0].tolist() == [True, False, False, True]
    assert views["title"].nnz < 10


@pytest.mark.parametrize(
    "cells",
    [
        TITLES,
        [f"{a}{b}皮鞋" for a in "男女红黑白" for b in "士色式款"],
        [f"รองเท้าหนัง{i}สำหรับผู้ชาย" for i in range(30)],
        [f"{a} {b}" for a in ("red", "blue", "old", "big") for b in ("boots", "ring", "pan")],
        [f"{title}, and a long description that many rows share" for title in TITLES[:5]] * 50,
    ],
)
def test_prose_is_recognised(cells):
    assert Text.recognises(np.array(cells, object))


@pytest.mark.parametrize(
    "cells",
    [
        [str(uuid.UUID(int=7**40 + i)) for i in range(50)],
        [f"{7**60 * i:x}" for i in range(1, 50)],
        [f"https://shop.example/red leather/boots-{i}?a=b" for i in range(50)],
        [f"C:\\My Documents\\Sales Report {i}.pdf" for i in range(50)],
        [f"user{i}@mail.example" for i in range(50)],
        [f"ORDER {i:06}" for i in range(50)],
        [f"AB{i} CD{i} EF" for i in range(50)],
        [f"{a} {b}" for a in ("Alpha", "Beta", "Gamma", "Delta") for b in ("North", "South", "East")],
        ["Tools & Home Improvement", "Office and school supplies", "Bags & Luggage"] * 30,
    ],
)
def test_ids_addresses_names_and_categories_are_not_prose(cells):
    assert not Text.recognises(np.array(cells, object))

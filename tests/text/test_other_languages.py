"""Rules made for English must not harm other languages. The texts are model-written."""

import pytest

from dualcse_rs.retrieval.words import holding, stems
from dualcse_rs.text.cleaning import clean
from dualcse_rs.text.reading import read_passages


def read(text):
    passages = read_passages([text], lambda texts: [len(t) // 3 for t in texts], 128)[0]
    return [words for _, _, words in passages]


@pytest.mark.parametrize(
    ("between", "sentences"),
    [
        (" ", ["Wir waren am 3. Mai im 2. Stock.", "Es fehlten z. B. Tücher inkl. Seife."]),
        (" ", ["Il a dit : « C'est normal. »", "Nous ne reviendrons pas."]),
        (" ", ["Отель на ул. Ленина в г. Москве.", "Нам понравилось всё."]),
        ("", ["前台的服务态度非常差。", "我们再也不会来了！"]),
        ("", ["部屋はとても綺麗でした。", "「もう来ない。」と思いました。"]),
        (" ", ["ห้องพักสะอาดมากและกว้างขวางดี", "แต่พนักงานต้อนรับพูดจาไม่สุภาพเลย"]),
        (" 😍 ", ["الغرفة كانت نظيفة جدا", "الموظفون غير متعاونين"]),
        (" ", ["कमरा बहुत साफ़ था।", "हम दोबारा नहीं आएँगे।"]),
    ],
)
def test_sentences_are_found_whole(between, sentences):
    first, _, second = read(between.join(sentences))
    assert [first, second] == sentences


@pytest.mark.parametrize(
    ("text", "negation", "denied"),
    [
        ("Ich kann wirklich nicht sagen, dass das Zimmer sauber war", "nicht", "sauber"),
        ("No puedo decir, sinceramente, que la habitación estuviera limpia", "No", "limpia"),
        ("Не могу сказать, что номер был чистым и уютным", "Не", "чистым"),
        ("मुझे नहीं लगता, कि इस होटल का कमरा साफ़ था", "नहीं", "साफ़"),
        (
            "i prezzi erano alti e non abbiamo trovato i letti puliti come nelle foto",
            "non",
            "puliti",
        ),
        ("酒店房间里面没有毛巾、牙刷和免费的矿泉水、吹风机和拖鞋，前台也很差。", "没有", "牙刷"),
    ],
)
def test_no_cut_drops_a_negation(text, negation, denied):
    assert all(negation in passage for passage in read(text) if denied in passage)


@pytest.mark.parametrize(
    ("typed", "expected"),
    [
        ("Ich rief an.\nAm 3. Mai schrieb mir das Hotel:\nAusgebucht.", None),
        ("J'attends.\nLe 3 mai, le gérant m'a écrit :\nAucun remboursement.", None),
        ("Gracias a l@s niñ@s", None),
        ("نمی\u200cخواهم برگردم", None),
        ("Gut.\nAm 3. Mai um 10:15 schrieb Jan van der Berg:\nWie war es?", "Gut."),
        ("ดูที่ https://example.com/aอาหารไม่อร่อย", "ดูที่ อาหารไม่อร่อย"),
        ("#خدمة_سيئة", "خدمة سيئة"),
    ],
)
def test_cleaning_keeps_the_writers_words(typed, expected):
    assert clean(typed) == (expected or " ".join(typed.split()))


def test_scripts_without_spaces_are_counted_in_pieces():
    assert stems(["服务慢，WiFi差！", "スープが熱い", "อร่อย", "방이 커요"]) == [
        ["服", "服务", "务", "务慢", "慢", "wifi", "差"],
        ["スー", "ープ", "プが", "が熱", "熱", "熱い"],
        ["อร่", "ร่อ", "่อย"],
        ["방", "방이", "이", "커", "커요", "요"],
    ]


@pytest.mark.parametrize(
    ("phrase", "text"),
    [("الخدمة", "الخِدْمَـة سيئة"), ("שלום", "שָׁלוֹם"), ("ışık", "IŞIK YOK"), ("서비스", "서비스가")],
)
def test_optional_signs_and_endings_do_not_hide_a_word(phrase, text):
    assert holding([phrase])(text)
    assert set(stems([phrase])[0]) <= set(stems([text])[0])

import random
import textwrap

import pytest

from dualcse_rs.text.cleaning import clean
from dualcse_rs.text.reading import read_passages
from dualcse_rs.text.words import WORD

SENTENCES = [
    "The tent went up in about ten minutes",
    "We took it to the coast for a long weekend in spring",
    "The zip broke on the first night",
    "My children liked the little window in the roof",
    "Support was slow to answer",
    "It packs down into a bag that fits behind the seat",
    "The pegs are made of a light and bendy metal",
    "I would buy a larger one next time",
]
LOWER = [sentence.lower() for sentence in SENTENCES]


def count(texts):
    return [2 + sum(1 + len(word) // 4 for word in text.split()) for text in texts]


def read(text, max_tokens=256):
    return [words for _, _, words in read_passages([text], count, max_tokens)[0]]


def bare(passages):
    return [passage.lower().rstrip(".") for passage in passages]


@pytest.mark.parametrize("sentences", [SENTENCES, LOWER])
@pytest.mark.parametrize(
    "between",
    [". ", ".", "...", "\u2026 ", "\n", "\r\n", "<br>", "</li><li>", " 🙂 ", ", ", "\n- "],
)
def test_sentences_are_found_however_they_are_parted(sentences, between):
    found = bare(read(between.join(sentences)))
    assert [passage for passage in found if passage in LOWER] == LOWER
    assert len(found) <= len(LOWER) + 1


def test_sentences_are_found_with_nothing_between_them():
    found = read(" ".join(LOWER))
    assert {LOWER[2], LOWER[4], LOWER[7]} <= set(found)


@pytest.mark.parametrize("width", range(30, 81, 5))
def test_a_wrapped_text_keeps_its_sentences(width):
    doubts = ["After all that trouble I don't think I would go back to Tent World in May"]
    text = ". ".join(SENTENCES + doubts) + "."
    assert read(textwrap.fill(text, width)) == read(text)


@pytest.mark.parametrize(
    "text",
    [
        "We never told\nAnn I would recommend it, or anything like it.",
        "I can't say\nI would recommend it",
        "After a week in the rain there is no way\nI would recommend it.",
        "I don't think... I would recommend it",
        "After a week in the rain I would never tell\nAnn I would recommend it",
        f"{LOWER[0]} i do not really think i would recommend it {LOWER[1]} {LOWER[3]}",
    ],
)
def test_no_cut_drops_a_negation(text):
    assert all(
        {"can't", "no", "don't", "never", "not"} & set(words.split())
        for words in read(text)
        if "would recommend" in words
    )


@pytest.mark.parametrize(
    "text",
    [
        "We stood 20 min. in line on Feb. 3 at Oak Ave. with Dr. Ray of the U.S. Army.",
        "Item no. 7 at example.com costs 4.50, says ann.ray@example.com in list.txt today.",
        "The call to os.path.join(a) fails on ASP.NET since v2.1.",
        "The poles are light, strong and easy to join.",
        "If the zip had held, I would have kept it.",
        "It is up to the parents to decide what is best for their child",
    ],
)
def test_an_ordinary_sentence_is_one_passage_as_typed(text):
    assert read(text) == [text]


@pytest.mark.parametrize(
    ("sentences", "between"),
    [
        (["We left at 9 p.m.", "The gate was shut."], " "),
        (["帐篷很好搭。", "拉链第一晚就坏了\uff01"], ""),
        (["「とても軽いです。」", "でも雨が漏りました"], ""),
        (["텐트가 가벼워요.", "지퍼가 고장났어요"], ""),
        (["तंबू बहुत हल्का है।", "ज़िप पहली रात टूट गई।"], " "),
        (["هل الخيمة خفيفة جدا؟", "نعم ولكن السحاب مكسور"], " "),
        (["เต็นท์กางง่ายมากและน้ำหนักเบาดี", "ซิปพังตั้งแต่คืนแรกที่ใช้งานเลย"], " "),
    ],
)
def test_a_short_text_is_read_by_sentence_and_whole(sentences, between):
    text = between.join(sentences)
    assert read(text) == [sentences[0], text, sentences[1]]


@pytest.mark.parametrize(
    "text", ["the zip broke.NEVER AGAIN", "when it rained 😠 wet sleeping bags"]
)
def test_a_sentence_may_start_in_any_way(text):
    assert len(read(text + " for us")) == 3


def test_a_long_run_without_spaces_is_cut_short():
    text = "".join(map(chr, range(0x4E00, 0x4E00 + 400)))
    found = read(text)
    assert max(map(len, found)) <= 30
    assert set("".join(found)) == set(text)


def test_spans_point_into_the_text_as_typed():
    first, second = "Tom &amp; I \U0001d425iked it.", "The <b>zip</b> isn&#39;t good"
    text = f"@shop <p>{first}</p>\r\n<p>{second}😠</p>\n> Is it good?"
    (found,) = read_passages([text], count, 64)
    assert [(text[start:end], words) for start, end, words in found[::2]] == [
        (first, "Tom & I liked it."),
        (second, "The zip isn't good"),
    ]


@pytest.mark.parametrize("seed", range(4))
def test_passages_hold_every_word_and_fit_the_model(seed):
    rng = random.Random(seed)
    pieces = [
        *["the ", "we ", "was ", "not ", "Tent ", "zip ", "好", "ก ", " " * 300, "e\u0301 "] * 2,
        *[". ", ", ", "...", "\n", "\r\n", "!", "。", "😠", "<br>", "</p>", "&amp;", "\u200b"],
        *["@a ", "\n> ", " - ", "\ufb01 ", "**", '"', " http://a.b ", "\x1c", "\n-- \n"],
    ]
    texts = ["".join(rng.choices(pieces, k=rng.randrange(120))) for _ in range(60)]
    for text, found in zip(texts, read_passages(texts, count, 24), strict=True):
        passages = [words for _, _, words in found]
        assert all(0 <= start < end <= len(text) for start, end, _ in found)
        assert all(tokens <= 24 for tokens in count(passages))
        assert bool(found) == bool(clean(text))
        assert all(word in "".join(passages).replace(" ", "") for word in WORD.findall(clean(text)))


@pytest.mark.parametrize("piece", ["<a ", '<a "', "<!--", "[a](/", "*a ", "@", " ", "\u0301", "a."])
def test_a_long_repeat_is_read(piece):
    # A pattern that backtracks would take minutes over one of these.
    assert read(f"Start {piece * 30_000}")[0].startswith("Start")


def test_short_passages_are_not_counted():
    def refuse(texts):
        raise AssertionError(texts)

    assert len(read_passages([". ".join(SENTENCES)], refuse, 256)[0]) == len(SENTENCES)


def test_version_1_reads_as_it_always_did():
    text = "It isn&#39;t dry.The zip broke😠\nand so did a pole"
    assert read_passages([text, "."], count, 64, 1) == [[(0, len(text), text)], [(0, 1, ".")]]

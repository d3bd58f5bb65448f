import random

import pytest

from dualcse_rs.text.splitting import split_passages


def count(texts):
    return [2 + sum(1 + len(word) // 4 for word in text.split()) for text in texts]


def passages(text, max_tokens=64):
    return [text[start:end] for start, end in split_passages([text], count, max_tokens)[0]]


@pytest.mark.parametrize(
    "text",
    [
        "Ok",
        "We paid Dr. Lee 4.50 at 9 p.m. for it.",
        "Wow. That took a whole hour.",
        "A line that was wrapped\nby a mail program.",
    ],
)
def test_one_sentence_is_one_passage(text):
    assert passages(f" {text}\n") == [text]


def test_a_short_text_is_kept_whole_as_well():
    first, second = 'He said "how lovely!"', "It took an hour."
    assert passages(f"{first} {second}") == [first, f"{first} {second}", second]


def test_a_long_text_is_split_into_sentences_and_lines():
    sentences = [f"this is sentence number {n} ." for n in range(20)]
    assert passages(" ".join(sentences) + "\n- one more point") == [*sentences, "- one more point"]


@pytest.mark.parametrize("seed", range(5))
def test_passages_cover_the_text_and_fit_the_model(seed):
    rng = random.Random(seed)
    pieces = ["word", "x" * 300, " ", " ", " " * 3000, ". ", ", ", "\n", "\r\n", "!", "好。", "é"]
    texts = ["a" + "".join(rng.choices(pieces, k=rng.randrange(80))) for _ in range(30)]
    for text, spans in zip(texts, split_passages(texts, count, 12), strict=True):
        covered = {position for start, end in spans for position in range(start, end)}
        assert all(char.isspace() or n in covered for n, char in enumerate(text))
        assert all(2 < tokens <= 12 for tokens in count(text[a:b] for a, b in spans))

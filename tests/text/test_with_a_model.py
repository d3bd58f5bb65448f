import warnings
from types import SimpleNamespace

import numpy as np
import pytest

import dualcse_rs as dc
from dualcse_rs.retrieval.passages import encode_passages, encode_whole
from dualcse_rs.text.notices import Notices

OTHERS = "the tent went up in minutes", "we took it to the coast in spring", "the pegs are light"
ENGLISH = ["omg sooo gud lol", "meh", "nginx segfaults kubectl", "crème brûlée", "The zip broke."]


@pytest.fixture(scope="module")
def model():
    return dc.load()


def score(model, text, statement="The zip broke"):
    query = encode_whole(model, [statement]).explicit[0]
    return max((view @ query).max() for view in encode_passages(model, [text]).vectors)


def notices(model, texts, cleaning=2):
    watcher = Notices(model, cleaning)
    for start in range(0, len(texts), 7):
        watcher.add(texts[start : start + 7])
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        watcher.warn()
        watcher.warn()
    return [str(warning.message) for warning in caught]


@pytest.mark.parametrize(
    ("between", "margin"), [(".", 0.06), ("\n", 0.06), (", ", 0.06), ("😠", 0.06), (" ", 0.25)]
)
def test_a_messy_text_scores_as_its_clean_form(model, between, margin):
    sentences = [*OTHERS, "the zip broke at once", *OTHERS]
    plain = score(model, " ".join(f"{sentence.capitalize()}." for sentence in sentences))
    assert plain > 0.8
    assert score(model, "@shop " + between.join(sentences)) == pytest.approx(plain, abs=margin)


def test_a_text_with_nothing_to_read_is_a_row_of_zeros(model):
    texts = [".", "Dry", "", "\u200b"]
    passages = encode_passages(model, texts)
    assert passages.documents.tolist() == [0, 1, 2, 3]
    assert passages.blank.tolist() == [0, 2, 3]
    whole = encode_whole(model, texts, as_documents=True)
    for view in (*passages.vectors, whole.explicit, whole.implicit):
        np.testing.assert_allclose(np.linalg.norm(view, axis=1), [0, 1, 0, 0], atol=1e-5)
    assert encode_passages(model, ["."]).blank.tolist() == [0]
    assert not len(encode_passages(model, ["."], 1).blank)


def test_a_query_is_cleaned_and_one_with_nothing_to_read_warns(model):
    with pytest.warns(UserWarning, match=r"'\?' has nothing to read"):
        found = encode_whole(model, ["<b>wet</b>😠", "?"])
    np.testing.assert_allclose(found.explicit, model.encode(["wet", "?"]).explicit, atol=1e-5)


def test_texts_with_nothing_to_read_are_counted_once(model):
    texts = [".", "RT @ann", "😠", *ENGLISH] * 3
    (message,) = notices(model, texts)
    assert message.startswith("6 of 24 texts have nothing to read")
    assert notices(model, texts, cleaning=1) == []


@pytest.mark.parametrize(
    "foreign",
    [
        "tendanya bocor dan tidak nyaman",
        "Das Zelt ist nicht dicht",
        "teltta vuotaa pahasti sateella aivan jatkuvasti",
        "палатка протекает",
        "帐篷漏水",
    ],
)
def test_a_good_share_of_another_language_is_reported(model, foreign):
    (message,) = notices(model, [*OTHERS] * 200 + [foreign] * 600)
    assert "not English" in message
    assert '`model="multilingual"`' in message
    assert notices(model, [*OTHERS, *ENGLISH] * 10 + [foreign] * 2) == []


@pytest.mark.parametrize("tokens", [lambda text: len(text.split()), len])
def test_a_model_that_may_know_the_language_draws_no_warning(tokens):
    model = SimpleNamespace(count_tokens=lambda texts: list(map(tokens, texts)))
    assert notices(model, ["Das Zelt ist nicht dicht"] * 5) == []

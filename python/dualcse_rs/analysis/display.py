"""Users' text as it is shown, in a terminal, a page or a spreadsheet."""

import re

# Control codes but the line feed, direction overrides, and halves of surrogate pairs.
_UNSAFE = re.compile(
    "[\x00-\x09\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]"
)
_CONTEXT_CHARACTERS = 80
_RIGHT_TO_LEFT = re.compile("[\u0590-\u08ff\ufb1d-\ufdff\ufe70-\ufefc]")
# Phones put these around right-to-left text. Unlike the overrides, they reverse no word.
_EMBEDDINGS = re.compile("[\u202a-\u202c\u2066-\u2069]")
_RIGHT_TO_LEFT_SHARE = 0.4


def spelled_out(text: object) -> str:
    """Return a text with its control codes as escapes, so that they are seen and not obeyed."""
    spaced = str(text).replace("\r\n", "\n").replace("\t", " ")
    return _UNSAFE.sub(lambda match: ascii(match[0])[1:-1], spaced)


def without_embeddings(text: str) -> str:
    """Drop the direction codes that are usual in a right-to-left text."""
    return _EMBEDDINGS.sub("", text) if _RIGHT_TO_LEFT.search(text) else text


def direction(text: object) -> str:
    """Return HTML's `dir`. "auto" goes by the first letter, which is often a brand's."""
    words = [word for word in str(text).split() if any(map(str.isalpha, word))]
    leftward = sum(bool(_RIGHT_TO_LEFT.search(word)) for word in words)
    return "rtl" if leftward > _RIGHT_TO_LEFT_SHARE * len(words) else "ltr"


def around(text: str, passage: str) -> tuple[str, str, str]:
    """Return a passage between a little of its text. An empty passage stands for all of it."""
    text, passage = without_embeddings(text), without_embeddings(passage)
    before, passage, after = text.partition(passage) if passage else ("", text, "")
    if not (before.strip() or after.strip()):
        return "", passage, ""
    if len(before) > _CONTEXT_CHARACTERS:
        before = "... " + before[-_CONTEXT_CHARACTERS:].split(" ", 1)[-1]
    if len(after) > _CONTEXT_CHARACTERS:
        after = after[:_CONTEXT_CHARACTERS].rsplit(" ", 1)[0] + " ..."
    return before.replace("\n", " "), passage.replace("\n", " "), after.replace("\n", " ")


def counted(count: int, noun: str) -> str:
    """Return a count with its noun, such as "1 row" or "2,048 rows"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"

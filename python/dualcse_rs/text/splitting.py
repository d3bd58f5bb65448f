"""Splits texts as version 1 does, and makes the passages of every version fit the model."""

import re
from collections.abc import Callable, Iterator, Sequence

from .draft import Span

CountTokens = Callable[[list[str]], list[int]]
# A text's number, a span of it, and whether to halve it, rather than drop it, if it is too long.
Candidate = tuple[int, Span, bool]

# Sarcasm and hints often span two sentences, so a text this short is also encoded whole.
WHOLE_TEXT_CHARACTERS = 300
# A fragment ("Wow.", "5/5") resembles too much, so it joins a neighbour.
FRAGMENT_CHARACTERS = 12
MAX_PASSAGE_CHARACTERS = 2_000

_BOUNDARY = re.compile(r"""[.!?…]["'\u201d\u2019)\]]{0,3}\s+|[\u3002\uff01\uff1f]|[\r\n]\s*""")
_ABBREVIATION = re.compile(
    r"\b(?:mrs?|ms|dr|prof|st|vs|approx|jr|sr|inc|ltd|[a-z]\.[a-z]|(?-i:[A-HJ-Z]))\.$",
    re.IGNORECASE,
)


def split_passages(
    texts: Sequence[str], count_tokens: CountTokens, max_tokens: int
) -> list[list[Span]]:
    """Return the spans of each text's passages. They cover it, and each fits the model."""
    pending = []
    for number, text in enumerate(texts):
        sentences = _sentences(text)
        pending += [(number, span, True) for span in sentences]
        if len(sentences) > 1 and len(text) <= WHOLE_TEXT_CHARACTERS:
            pending.append((number, (sentences[0][0], sentences[-1][1]), False))
    return fit(texts, pending, count_tokens, max_tokens)


def fit(
    texts: Sequence[str], pending: list[Candidate], count_tokens: CountTokens, max_tokens: int
) -> list[list[Span]]:
    """Return each text's spans in order, halved until the model can read them whole."""
    passages: list[list[Span]] = [[] for _ in texts]
    while pending:
        counts = count_tokens(
            [
                texts[n][start : min(end, start + MAX_PASSAGE_CHARACTERS)]
                for n, (start, end), _ in pending
            ]
        )
        halves = []
        for (number, (start, end), needed), count in zip(pending, counts, strict=True):
            if (count <= max_tokens and end - start <= MAX_PASSAGE_CHARACTERS) or end - start == 1:
                passages[number].append((start, end))
            elif needed:
                halves += [(number, half, True) for half in _halve(texts[number], start, end)]
        pending = halves
    return [sorted(spans) for spans in passages]


def _sentences(text: str) -> list[Span]:
    spans: list[Span] = []
    start = 0
    for end in [*_sentence_ends(text), len(text)]:
        first, last = trim(text, start, end)
        start = end
        if first >= last:
            continue
        if spans and min(last - first, spans[-1][1] - spans[-1][0]) < FRAGMENT_CHARACTERS:
            first = spans.pop()[0]
        spans.append((first, last))
    return spans


def _sentence_ends(text: str) -> Iterator[int]:
    for match in _BOUNDARY.finditer(text):
        start, end = match.span()
        is_wrapped_line = match[0] in ("\n", "\r\n") and text[end : end + 1].islower()
        if not is_wrapped_line and not _ABBREVIATION.search(text, max(0, start - 7), start + 1):
            yield end


def _halve(text: str, start: int, end: int) -> tuple[Span, Span]:
    """Cut near the middle: after a comma if there is one, or else at a space."""
    middle, reach = (start + end) // 2, (end - start) // 4
    cut = middle
    for mark in (", ", " "):
        found = text.find(mark, middle, middle + reach)
        if found >= 0:
            cut = found + len(mark)
            break
    return trim(text, start, cut), trim(text, cut, end)


def trim(text: str, start: int, end: int) -> Span:
    piece = text[start:end]
    return end - len(piece.lstrip()), start + len(piece.rstrip())

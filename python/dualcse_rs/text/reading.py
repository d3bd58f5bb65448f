"""Turns texts into the passages that a model reads."""

from collections.abc import Sequence

from . import CLEANING
from .clauses import clauses
from .cleaning import cleaned, tidy
from .draft import Span
from .sentences import sentences
from .splitting import (
    MAX_PASSAGE_CHARACTERS,
    WHOLE_TEXT_CHARACTERS,
    CountTokens,
    fit,
    split_passages,
)
from .words import LETTER

# A start and an end in the text as typed, and the words that are read for them.
Passage = tuple[int, int, str]

# Room for a model's special tokens.
_SPARE_TOKENS = 8


def read_passages(
    texts: Sequence[str], count_tokens: CountTokens, max_tokens: int, cleaning: int = CLEANING
) -> list[list[Passage]]:
    """Return each text's passages, in order. A text with nothing to read has none."""
    if cleaning == 1:
        found = zip(texts, split_passages(texts, count_tokens, max_tokens), strict=True)
        return [[(start, end, text[start:end]) for start, end in spans] for text, spans in found]

    passages = []
    for text in texts:
        draft = cleaned(text)
        words, spans = draft.text, _candidates(draft.text)
        # Counting tokens costs more than all the rest, and few passages could pass the limit.
        longest = _longest_that_must_fit(words, max_tokens)
        fitted = [(start, end) for start, end in spans if end - start <= longest]
        if len(fitted) < len(spans):
            long = [(0, span, spans[span]) for span in spans if span[1] - span[0] > longest]
            (halves,) = fit([words], long, lambda x: count_tokens(list(map(_words, x))), max_tokens)
            fitted = list({*fitted, *halves})
        passages.append(
            [
                (*draft.source(start, end), _words(words[start:end]))
                for start, end in sorted(fitted)
                if LETTER.search(words, start, end)
            ]
        )
    return passages


def _candidates(text: str) -> dict[Span, bool]:
    """Return the spans to read, and whether each is needed to cover the text."""
    spans = sentences(text) if text else []
    found = {}
    for start, end in spans:
        parts = clauses(text, start, end)
        if not parts or end - start <= WHOLE_TEXT_CHARACTERS:
            found[start, end] = True
        for part in parts:
            found[part] = end - start > WHOLE_TEXT_CHARACTERS
    if len(spans) > 1 and len(tidy(text)) <= WHOLE_TEXT_CHARACTERS:
        found[spans[0][0], spans[-1][1]] = False
    return found


def _words(piece: str) -> str:
    words = piece if piece.isprintable() and "  " not in piece else tidy(piece)
    return words.rstrip(".") + "." if words.endswith("..") else words


def _longest_that_must_fit(text: str, max_tokens: int) -> int:
    """A token takes at least a byte. Outside ASCII, a tokenizer may first expand a character."""
    room = min(max_tokens - _SPARE_TOKENS, MAX_PASSAGE_CHARACTERS)
    return room if text.isascii() else room // 6

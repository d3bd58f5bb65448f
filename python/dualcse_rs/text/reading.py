"""Turns texts into the passages that a model reads."""

from collections.abc import Sequence

from . import CLEANING
from .clauses import clauses
from .cleaning import cleaned, tidy
from .draft import Span
from .sentences import sentences
from .splitting import WHOLE_TEXT_CHARACTERS, CountTokens, fit, split_passages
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

    def count_long(pieces: list[str]) -> list[int]:
        long = [piece for piece in pieces if _most_tokens(piece) > max_tokens]
        counts = dict(zip(long, count_tokens(list(map(_words, long))) if long else [], strict=True))
        return [counts.get(piece, 0) for piece in pieces]

    drafts = list(map(cleaned, texts))
    candidates = [
        (number, span, is_needed)
        for number, draft in enumerate(drafts)
        for span, is_needed in _candidates(draft.text).items()
    ]
    fitted = fit([draft.text for draft in drafts], candidates, count_long, max_tokens)
    return [
        [
            (*draft.source(start, end), _words(draft.text[start:end]))
            for start, end in spans
            if LETTER.search(draft.text, start, end)
        ]
        for draft, spans in zip(drafts, fitted, strict=True)
    ]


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
    words = tidy(piece)
    return words.rstrip(".") + "." if words.endswith("..") else words


def _most_tokens(piece: str) -> int:
    """A token takes at least a byte. Outside ASCII, a tokenizer may first expand a character."""
    return _SPARE_TOKENS + (len(piece) if piece.isascii() else 6 * len(piece))

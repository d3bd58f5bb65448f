"""Finds the clauses of a sentence that runs on, with commas or with nothing between them.

A model averages over its input, so one clause among several is hardly found. These cuts are
guesses, and none may part a negation from what it denies.
"""

import re
from collections.abc import Iterator
from itertools import pairwise

from .draft import PAUSE, Span
from .splitting import trim
from .words import (
    AUXILIARIES,
    CHINESE_OR_JAPANESE,
    CONJUNCTIONS,
    CONTINUING,
    DETERMINERS,
    NEGATIONS,
    OPENERS,
    PREPOSITIONS,
    REPORTING,
    SELDOM_LAST,
    SUBJECTS,
    THAI_OR_KIN,
    UNFINISHED,
    VERBS,
    listed,
)

_SHORTEST_RUN_ON = 36
_LONG_SENTENCE = 160
_FEWEST_WORDS = 3
# With no stop to go by, any few words may be a sentence. One of up to 5 is whole in some window.
_WINDOW, _STRIDE = 8, 4
# The most words between two marks in a sentence that has a stop, and in one that has none.
_LONGEST_PUNCTUATED, _LONGEST_BARE = 36, 20
_CHARACTERS_PER_WORD = 2

_PAUSES = rf",;|\u060c\u061b\u3001\uff0c\uff1b\u2014{PAUSE}"
_PAUSE = re.compile(rf"[{_PAUSES}](?!\d)|\s(?:--?|[\u2013/])\s")
_UNSPACED = re.compile(rf"[{CHINESE_OR_JAPANESE}{THAI_OR_KIN}]")
_UNSPACED_CLAUSE = re.compile(rf"[^{_PAUSES}\s][^{_PAUSES}]*")
_WORD = re.compile(r"[^\W_][\w']*")
_STOP = re.compile(r"""[.!?]["')]*(?:$| .{,11}$)""")
_TOKEN = re.compile(r"\S+")
_DEPENDENT = listed("after although as because before if once since unless until when while")
_LINKS = _DEPENDENT | REPORTING | listed("and but how or so that what where which who why")
_IN_VERB = listed("a be been being never not so the very")


def clauses(text: str, start: int, end: int) -> list[Span]:
    """Return parts of a sentence that are worth reading by themselves. They may overlap."""
    sentence = text[start:end]
    if not sentence.isascii() and 2 * len(_UNSPACED.findall(sentence)) > len(sentence):
        parts = list(_unspaced_clauses(sentence))
    elif len(sentence) < _SHORTEST_RUN_ON:
        return []
    else:
        parts = []
        has_stop = _STOP.search(sentence)
        for first, last in _between_pauses(sentence):
            parts.append((first, last))
            is_bare = not has_stop and last - first >= _SHORTEST_RUN_ON
            if is_bare or sentence.count(" ", first, last) >= _LONGEST_PUNCTUATED:
                parts += _unpunctuated(sentence, first, last)
    return [trim(text, start + a, start + b) for a, b in parts if b - a < len(sentence)]


def _between_pauses(sentence: str) -> Iterator[Span]:
    """Cut at the commas, dashes and emoji that stand for stops."""
    pauses = list(_PAUSE.finditer(sentence))
    start = 0
    if pauses:
        edges = [0, *(pause.end() for pause in pauses), len(sentence)]
        stretches = [_WORD.findall(sentence[a:b].lower()) for a, b in pairwise(edges)]
        is_long = len(sentence) > _LONG_SENTENCE
        clause: list[str] = []
        has_verb = False
        for pause, (before, after) in zip(pauses, pairwise(stretches), strict=True):
            clause += before
            has_verb = has_verb or any(map(_is_verb, before)) or not SUBJECTS.isdisjoint(before)
            if len(clause) < _FEWEST_WORDS - 1 or not after or clause[-1] in UNFINISHED:
                continue
            if clause[0] in _DEPENDENT and len(clause) == len(before):
                continue  # "If it leaked, I would send it back."
            if is_long or pause[0] in (";", PAUSE):
                is_cut = _starts_clause(after, after[0] in CONJUNCTIONS) or (
                    len(after) >= _FEWEST_WORDS
                    and after[0] not in CONTINUING
                    and NEGATIONS.isdisjoint(before[-3:])
                )
            else:
                is_opening = not has_verb and clause[0] in PREPOSITIONS  # "On our last trip, we"
                is_cut = not is_opening and _has_subject(after)
            if is_cut:
                yield start, pause.start()
                start, clause, has_verb = pause.end(), [], False
    yield start, len(sentence)


def _is_verb(word: str) -> bool:
    return word in VERBS or (len(word) > 4 and word.endswith("ed"))


def _has_subject(words: list[str]) -> bool:
    """Tell words that could be a sentence, such as "delivery was late"."""
    if words[0] in CONTINUING or words[0] in CONJUNCTIONS or words[0] in _DEPENDENT:
        return False
    return _starts_clause(words, 0) or any(map(_is_verb, words[1:4]))


def _starts_clause(words: list[str], n: int) -> bool:
    word, rest = "".join(words[n : n + 1]), words[n + 1 : n + 5]
    if not rest or word not in OPENERS:
        return False
    if word in SUBJECTS or _is_verb(rest[0]):
        return True
    if word not in DETERMINERS:
        return word == "it" and rest[0].endswith(("s", "ly"))
    for following in rest:
        if following in OPENERS or following in ("that", "which", "who", "and", "to"):
            return False
        if _is_verb(following):
            return True
    return False


def _unpunctuated(sentence: str, start: int, end: int) -> Iterator[Span]:
    """Cut before each likely subject, and slide a window over what is still long."""
    words = [word.strip(",.!?\"'()") for word in sentence[start:end].lower().split()]
    # In one sentence, a linking word stands between each verb and the next.
    verbs = sum(_is_verb(b) and not _is_verb(a) and a not in _IN_VERB for a, b in pairwise(words))
    is_run_on = len(words) > _LONGEST_BARE or verbs > 1 + sum(word in _LINKS for word in words)
    cuts = [0]
    for n in range(_FEWEST_WORDS, len(words) - _FEWEST_WORDS + 1):
        if words[n] in OPENERS and _starts_clause(words, n):
            cut = n - (words[n - 1] in CONJUNCTIONS and is_run_on)
            if cut - cuts[-1] >= _FEWEST_WORDS and _may_end(words, cut):
                cuts.append(cut)
    ranges = list(pairwise([*cuts, len(words)])) if len(cuts) > 1 else []
    if is_run_on:
        for first, last in pairwise([*cuts, len(words)]):
            if last - first > _WINDOW + 1:
                starts = [*range(first, last - _WINDOW, _STRIDE), last - _WINDOW]
                ranges += [(_with_negation(words, n, first), n + _WINDOW) for n in starts]
    if ranges:
        spans = [token.span() for token in _TOKEN.finditer(sentence, start, end)]
        yield from ((spans[first][0], spans[last - 1][1]) for first, last in ranges)


def _may_end(words: list[str], cut: int) -> bool:
    last = words[cut - 1]
    if last in UNFINISHED or last in SELDOM_LAST or last in CONJUNCTIONS:
        return False
    return REPORTING.isdisjoint(words[max(0, cut - 2) : cut])


def _with_negation(words: list[str], start: int, floor: int) -> int:
    """Move a window's start back to take in a negation just before it."""
    for n in range(max(floor, start - 5), start):
        if words[n] in NEGATIONS:
            return max(floor, n - 1 - (words[n - 1] in AUXILIARIES))
    return start


def _unspaced_clauses(sentence: str) -> Iterator[Span]:
    """Cut at commas, and slide a window over long stretches, in a script without spaces."""
    width = _CHARACTERS_PER_WORD * (1 + ("\u0e00" <= sentence[0] <= "\u17ff"))
    if len(sentence) <= width * _LONGEST_BARE:
        return
    start = None
    found = [clause.span() for clause in _UNSPACED_CLAUSE.finditer(sentence)]
    for first, last in found:
        start = first if start is None else start
        if last - start < width * _FEWEST_WORDS and last != found[-1][1]:
            continue
        yield start, last
        if last - start > width * _LONGEST_PUNCTUATED:
            window = width * (_WINDOW + _STRIDE)
            starts = [*range(start, last - window, window // 2), last - window]
            yield from ((n, n + window) for n in starts)
        start = None

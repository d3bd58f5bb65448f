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
    DEPENDENT,
    DETERMINERS,
    NEGATIONS,
    OPENERS,
    OTHER_NEGATIONS,
    OTHER_STOPS,
    PREPOSITIONS,
    REPORTING,
    SELDOM_LAST,
    SUBJECTS,
    THAI_OR_KIN,
    UNFINISHED,
    WORD,
    goes_on,
    is_verb,
    listed,
    starts_clause,
)

_SHORTEST_RUN_ON = 36
_LONG_SENTENCE = 160
_FEWEST_WORDS = 3
# With no stop to go by, any few words may be a sentence. A short one is whole in some window.
_WINDOW, _STRIDE = 7, 3
# The most words between two marks in a sentence that has a stop, and in one that has none.
_LONGEST_PUNCTUATED, _LONGEST_BARE = 36, 24
_FEWEST_UNMARKED = 12
_NEGATION_REACH = 4
_CHARACTERS_PER_WORD = 2

_PAUSES = rf",;|\u060c\u061b\u3001\uff0c\uff1b\u2014{PAUSE}"
_PAUSE = re.compile(rf"[{_PAUSES}\n\u2013/-](?:(?<=\n)|(?<=[{_PAUSES}])(?!\d)|(?<=\s.)-?\s)")
_UNSPACED = re.compile(rf"[{CHINESE_OR_JAPANESE}{THAI_OR_KIN}]")
_UNSPACED_CLAUSE = re.compile(rf"[^{_PAUSES}\s][^{_PAUSES}]*")
_KANA = re.compile(r"[\u3041-\u30ff]")
_STOP = re.compile(rf"""[.!?{OTHER_STOPS}]["')\xbb ]*(?:$| .{{,11}}$)""")
_UNMARKED = re.compile(r"(?:[a-z0-9' ]|I\b)+")
_TOKEN = re.compile(r"\S+")
_NEGATIONS = NEGATIONS | OTHER_NEGATIONS
_LINKS = DEPENDENT | REPORTING | listed("and but how or so that what where which who why")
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
        has_stop = sentence[-1] == "." or bool(_STOP.search(sentence[-14:]))
        is_punctuated = has_stop and sentence.count(" ") < _LONGEST_PUNCTUATED
        if is_punctuated and not _PAUSE.search(sentence):
            return []
        is_alone = 2 * len(sentence) > len(text) and sentence == text.strip()
        for first, last in _between_pauses(sentence, has_stop):
            parts.append((first, last))
            is_bare = not has_stop and last - first >= _SHORTEST_RUN_ON
            if is_bare or sentence.count(" ", first, last) >= _LONGEST_PUNCTUATED:
                parts += _unpunctuated(
                    sentence, first, last, is_alone=is_alone and last - first == len(sentence)
                )
    return [trim(text, start + a, start + b) for a, b in parts if b - a < len(sentence)]


def _between_pauses(sentence: str, has_stop: bool) -> Iterator[Span]:
    """Cut at the commas, dashes, emoji and line breaks that stand for stops."""
    pauses = list(_PAUSE.finditer(sentence))
    start = 0
    if pauses:
        edges = [0, *(pause.end() for pause in pauses), len(sentence)]
        stretches = [WORD.findall(sentence[a:b].lower()) for a, b in pairwise(edges)]
        is_spliced = len(pauses) > 1 and any(map(starts_clause, stretches[2:]))
        is_list = len(sentence) > _LONG_SENTENCE or not has_stop or is_spliced
        clause: list[str] = []
        for pause, (before, after) in zip(pauses, pairwise(stretches), strict=True):
            clause += before
            if len(clause) < _FEWEST_WORDS - 1 or not after or goes_on(clause[-1], after):
                continue
            if pause[0] == PAUSE and not has_stop and len(before) >= _FEWEST_WORDS:
                is_cut = _has_subject(after) or (
                    len(after) > 1 and _NEGATIONS.isdisjoint(before[-2:])
                )
            elif len(clause) == len(before) and _is_preamble(clause):
                is_cut = False
            elif pause[0] == "\n" and has_stop:  # Most likely a wrap, which may fall anywhere.
                is_cut = _has_verb(before) and starts_clause(after) and _may_cut(before, after[0])
            elif pause[0] == "\n":
                is_cut = _starts_item(before, after, is_marked=len(before) > _FEWEST_WORDS)
            elif is_list or pause[0] == ";":
                is_cut = _starts_item(before, after, is_marked=False)
            else:
                is_cut = _has_subject(after)
            if is_cut:
                yield start, pause.start()
                start, clause = pause.end(), []
    yield start, len(sentence)


def _has_verb(words: list[str]) -> bool:
    return any(map(is_verb, words)) or not SUBJECTS.isdisjoint(words)


def _is_preamble(words: list[str]) -> bool:
    """Tell "if it leaked" and "on our last trip", which belong to what follows."""
    return words[0] in DEPENDENT or (words[0] in PREPOSITIONS and not _has_verb(words))


def _starts_item(before: list[str], after: list[str], *, is_marked: bool) -> bool:
    if starts_clause(after[after[0] in CONJUNCTIONS :]):
        return True
    is_denied = not _NEGATIONS.isdisjoint(before[-_NEGATION_REACH:]) and not _has_subject(after)
    may_start = is_marked or after[0] not in CONTINUING
    return len(after) >= _FEWEST_WORDS and may_start and not is_denied


def _has_subject(words: list[str]) -> bool:
    """Tell words that could be a sentence, such as "delivery was late"."""
    if words[0] in CONTINUING or words[0] in CONJUNCTIONS or words[0] in DEPENDENT:
        return False
    return starts_clause(words) or any(map(is_verb, words[1:4]))


def _unpunctuated(sentence: str, start: int, end: int, *, is_alone: bool) -> Iterator[Span]:
    """Cut before each likely subject, and slide a window over what is still long."""
    words = [word.strip(",.!?\"'()") for word in sentence[start:end].lower().split()]
    cuts = [0]
    for n in range(_FEWEST_WORDS, len(words) - _FEWEST_WORDS + 1):
        if words[n] in OPENERS and starts_clause(words[n : n + 5]):
            before = words[max(cuts[-1], n - _LONGEST_BARE) : n]
            is_clause = len(before) >= _FEWEST_WORDS and (
                len(words) > _LONGEST_BARE or not _is_preamble(before)
            )
            if is_clause and _may_cut(before, words[n]):
                cuts.append(n)
    ranges = set(pairwise([*cuts, len(words)]))
    # With no capital or mark at all, a verb that we do not know is the only sign of a sentence.
    is_unmarked = is_alone and len(words) >= _FEWEST_UNMARKED and _UNMARKED.fullmatch(sentence)
    stride = _STRIDE - 1 if is_unmarked else _STRIDE
    for first, last in list(ranges):
        guesses = list(_unlinked_subjects(words, first, last))
        ranges.update(pairwise([first, *guesses, last]))
        longest = _WINDOW + 1 if guesses or len(cuts) > 1 or is_unmarked else _LONGEST_BARE
        if last - first > longest:
            starts = [*range(first, last - _WINDOW, stride), last - _WINDOW]
            ranges.update((_with_negation(words, n, first), n + _WINDOW) for n in starts)
    if len(ranges) > 1:
        spans = [token.span() for token in _TOKEN.finditer(sentence, start, end)]
        yield from ((spans[first][0], spans[last - 1][1]) for first, last in ranges)


def _unlinked_subjects(words: list[str], first: int, last: int) -> Iterator[int]:
    """Find the word before each verb that nothing links to the one before: "late staff were"."""
    has_verb = False
    for n in range(first + 1, last - 1):
        if words[n] in _LINKS:
            has_verb = False
        elif is_verb(words[n]) and not is_verb(words[n - 1]) and words[n - 1] not in _IN_VERB:
            cut = n - 1 - (words[n - 2] in DETERMINERS)
            if has_verb and cut - first >= _FEWEST_WORDS and _may_cut(words[cut - 2 : cut], ""):
                yield (first := cut)
            has_verb = True


def _may_cut(before: list[str], first: str) -> bool:
    """Tell whether a clause may end with some words, and another start, with no mark between."""
    last = before[-1]
    if not REPORTING.isdisjoint(before[-2:]) or "no" in before[-2:]:  # "No way I would".
        return False
    if not OTHER_NEGATIONS.isdisjoint(before):  # "I" is a word in Italian and in Polish too.
        return False
    if last in UNFINISHED or last in SELDOM_LAST or last in CONJUNCTIONS:
        return last in ("of", "to", "for", "with") and first in SUBJECTS
    return True


def _with_negation(words: list[str], start: int, floor: int) -> int:
    """Move a window's start back to take in a negation that may reach it."""
    for n in range(max(floor, start - 2 * _NEGATION_REACH), start):
        is_near = start - n <= _NEGATION_REACH or not REPORTING.isdisjoint(words[n : n + 3])
        if words[n] in _NEGATIONS and is_near:
            return max(floor, n - 1 - (words[n - 1] in AUXILIARIES))
    return start


def _unspaced_clauses(sentence: str) -> Iterator[Span]:
    """Cut at commas, and slide a window over long stretches, in a script without spaces."""
    width = _CHARACTERS_PER_WORD * (1 + ("\u0e00" <= sentence[0] <= "\u17ff"))
    if len(sentence) <= width * (_WINDOW + _STRIDE):
        return
    start = None
    # Japanese's comma only parts the items of a list in Chinese, which may all be denied.
    joined = sentence if _KANA.search(sentence) else sentence.replace("\u3001", "/")
    found = [clause.span() for clause in _UNSPACED_CLAUSE.finditer(joined)]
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

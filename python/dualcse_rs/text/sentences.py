"""Finds the sentences of a cleaned text, by its stops and its lines."""

import re
from collections.abc import Iterator
from itertools import pairwise

from .draft import BREAK, PAUSE, QUOTE, UNQUOTE, Span
from .splitting import FRAGMENT_CHARACTERS, trim
from .words import (
    CHINESE_OR_JAPANESE,
    CONJUNCTIONS,
    CONTINUING,
    LETTER,
    NEGATIONS,
    OPENERS,
    OTHER_NEGATIONS,
    OTHER_STOPS,
    SELDOM_LAST,
    THAI_OR_KIN,
    WORD,
    goes_on,
    listed,
    starts_clause,
)

_CLOSERS = "\"')\\]\xbb\u300d\u300f\uff09"
_HARD = f"{BREAK}{QUOTE}{UNQUOTE}"
_STOP = re.compile(
    rf"[.!?{OTHER_STOPS}{PAUSE}]+(?:[{_CLOSERS}]{{1,3}}(?![A-Za-z])| \xbb(?!\w))?"
    rf"|(?<=[{THAI_OR_KIN}])(?<![\u0e46\u0e2f]) (?=[{THAI_OR_KIN}])(?!\u0e46)"
)
_PARAGRAPH_END = re.compile(rf"[{_HARD}]|\n[ \t]*\n")
# Most texts are one sentence, and have none of these before their last character.
_ANY_BOUNDARY = re.compile(rf"[.!?\n{OTHER_STOPS}{_HARD}{PAUSE}{THAI_OR_KIN}]")
_ENDED = re.compile(rf"[.!?{OTHER_STOPS}][{_CLOSERS}]{{0,3}}(?:\s|$)")
_WORD_AFTER = re.compile(r"""\s*["'(\xbf\xa1]?([\w']{0,30})""")
_WORD_BEFORE = re.compile(r"[\w.'/@]*")
_DENSE = re.compile(rf"[{CHINESE_OR_JAPANESE}\uac00-\ud7a3]")

_TITLES = listed(
    "capt cf dr e.g gen gov hr i.e lt mme mr mrs ms mt p.s prof rev sgt sra st v viz vs "
    "avda bspw evtl ggf inkl mlle srta sog vgl zzgl ул им"
)
_ABBREVIATIONS = listed(
    "acct admin appt approx apr apt asst aug ave avg blvd bzw ca co corp ct dec dept esp est etc "
    "excl ext feb fri ft gal govt hrs hwy inc incl jan jr jul jun lb lbs ln ltd max mg mgmt mgr "
    "mi min mins misc ml mo mon mos nov oct oz pcs pkg pt qt qty rd sec secs sep sept sq sr tbsp "
    "tel temp thu thur thurs tsp tue tues usw wk wks yd yr yrs aprox env руб тыс мин"
)
# In German, "im 2. Stock" is "on the 2nd floor".
_ORDINAL = re.compile(r"\b(?:[Aa]b|[Aa]m|[Ii]m|[Vv]om|[Zz]u[mr]|beim|bis|das|de[mnrs]|die) \d\d?$")
_SPACED_LETTER = re.compile(r"\. [A-Za-z]\.")
_BEFORE_NUMBERS = listed("art ch fig mar no nos nr p pp ref rm rs sat sun ver vol wed")
_ENDINGS = listed(
    "com conf config csv docx edu exe gov html info java jpeg jpg json net org pdf png pptx txt "
    "xlsx yaml"
)
_SHORT_OPENERS = listed(
    "all am any as ask at bad big buy by can did do far few for get go got had has how if in its "
    "let new no not now oh on one saw see too try two use was way who why wow yes"
)
# Mail programs wrap at 60 to 80 characters, and narrow columns at about half that.
_NARROWEST_WRAP = 30
_LONGEST_TITLE = 50
_THAI_FRAGMENT = 25


def sentences(text: str) -> list[Span]:
    """Return the spans of the sentences. A fragment is joined to its neighbour."""
    if not _ANY_BOUNDARY.search(text, 0, len(text) - 1):
        return [trim(text, 0, len(text))]
    ends = [stop.end() for stop in _STOP.finditer(text) if _ends_sentence(stop)]
    if not text.isprintable():
        ends = sorted([*ends, *_line_ends(text)])
    spans: list[Span] = []
    was_fragment = False
    for start, end in pairwise([0, *ends, len(text)]):
        start, end = trim(text, start, end)
        if start >= end:
            continue
        if not LETTER.search(text, start, end):
            if spans and spans[-1][1] == start:
                spans[-1] = (spans[-1][0], end)
            continue
        is_fragment = _is_fragment(text, start, end)
        if spans and (was_fragment or is_fragment):
            start = spans.pop()[0]
            is_fragment = _is_fragment(text, start, end)
        spans.append((start, end))
        was_fragment = is_fragment
    return spans


def _is_fragment(text: str, start: int, end: int) -> bool:
    if "\u0e00" <= text[start] <= "\u0eff":
        return end - start < _THAI_FRAGMENT
    if end - start >= FRAGMENT_CHARACTERS:
        return False
    # A Chinese, Japanese or Korean character says as much as three letters.
    return end - start + 2 * len(_DENSE.findall(text, start, end)) < FRAGMENT_CHARACTERS


def _word_before(text: str, position: int) -> str:
    backwards = _WORD_BEFORE.match(text[max(0, position - 30) : position].rstrip()[::-1])
    return backwards[0][::-1] if backwards else ""


def _word_after(text: str, position: int) -> str:
    found = _WORD_AFTER.match(text, position, position + 80)
    return found[1] if found else ""


def _words_after(text: str, position: int) -> list[str]:
    return WORD.findall(text[position : position + 60].lower())


def _opens_sentence(word: str) -> bool:
    """Tell a word that has its capital only because a sentence starts with it."""
    is_common = word.lower() in OPENERS or word.lower() in CONJUNCTIONS
    return is_common and word[0].isupper() and word[1:].islower() and not word.startswith("I'")


def _ends_sentence(stop: re.Match[str]) -> bool:
    text, (start, end) = stop.string, stop.span()
    marks = stop[0].rstrip(_CLOSERS)
    if end == len(text) or marks.strip(f".!?{PAUSE}"):
        return not text.startswith("\u300d\u3068", end - 1)  # Japanese goes on after a quotation.
    before, after = _word_before(text, start), _word_after(text, end)
    if not marks.strip(PAUSE):
        # Many scripts have no capitals.
        may_be_capital = after[:1].isalpha() and not after[0].islower()
        is_new = may_be_capital or starts_clause(_words_after(text, end))
        return is_new and not goes_on(before.lower(), _words_after(text, end))
    is_spaced = text[end].isspace() or PAUSE in marks
    if marks.startswith(".."):
        return not goes_on(before.lower(), _words_after(text, end)) or _opens_sentence(after)
    if marks.strip(PAUSE) != ".":
        return is_spaced or (after[:1].isalpha() and not text.startswith("=", end + len(after)))
    if _is_abbreviation(before, after) or _is_foreign_abbreviation(text, start, before):
        return False
    return is_spaced or _is_glued_sentence(
        before, after, text[end + len(after) : end + len(after) + 1]
    )


def _is_abbreviation(before: str, after: str) -> bool:
    word = before.lower()
    if word in _TITLES and word not in ("st", "dr", "hr"):
        return True
    is_initial = len(word) == 1 and before.isupper() and before != "I"
    is_dotted = word[-2:-1] == "." and word[-1].isalpha() and len(word) <= 7
    if word in _TITLES or is_initial or is_dotted:
        return not _opens_sentence(after) and (after != "I" or word == "dr")
    if word in _BEFORE_NUMBERS:
        return after[:1].isdigit() or (before.istitle() and len(word) == 3 and after.islower())
    return word.lstrip("0123456789") in _ABBREVIATIONS and not after[:1].isupper()


def _is_foreign_abbreviation(text: str, stop: int, before: str) -> bool:
    """Tell "im 2.", "z. B." and Russian's single letters."""
    if len(before) == 1 and before.islower():
        return "\u0430" <= before < "\u044f" or bool(_SPACED_LETTER.match(text, stop))
    return before.isdigit() and bool(_ORDINAL.search(text, max(0, stop - 8), stop))


def _is_glued_sentence(before: str, after: str, following: str) -> bool:
    """Tell "late.The" from "4.50", "shop.com", "os.path()" and "ann.lee@shop"."""
    if not after[:1].isalpha() or following in ("(", "@", "/", "=") or "_" in after:
        return False
    if after.lower() in _ENDINGS or "@" in before or len(before) == 1:
        return _opens_sentence(after)
    if len(after) == 1 and following == ".":
        return False
    if after[0].isupper():
        is_shouted = len(after) > 1 and (before.isupper() or (len(after) > 2 and following == " "))
        return after[1:].islower() or after in ("I", "A") or is_shouted
    is_common = after in OPENERS or after in CONJUNCTIONS or after in _SHORT_OPENERS
    is_word = len(after) > 3 and following in (" ", ",") and len(before) > 1
    return is_common or is_word or not after[0].islower()


def _line_ends(text: str) -> Iterator[int]:
    start = 0
    for end in [*(found.end() for found in _PARAGRAPH_END.finditer(text)), len(text)]:
        paragraph = text[start:end]
        if "\n" in paragraph:
            lines = paragraph.split("\n")
            position = start
            for line, is_wrap in zip(lines, _wraps(lines), strict=False):
                position += len(line) + 1
                if not is_wrap:
                    yield position
        yield end
        start = end


def _wraps(lines: list[str]) -> Iterator[bool]:
    """Tell, for each break in a paragraph, whether the sentence goes on after it."""
    lines = [line.strip() for line in lines]
    width = max(map(len, lines))
    # A program breaks a line only when the next word does not fit.
    is_full = [
        width >= _NARROWEST_WRAP and len(line) + 1 + len(following.partition(" ")[0]) > 0.9 * width
        for line, following in pairwise(lines)
    ]
    is_ended = [bool(_ENDED.search(line[-4:])) for line in lines]
    is_wrapped = all(
        full or ended or line[-1:] in ",:" or not following
        for full, ended, (line, following) in zip(is_full, is_ended, pairwise(lines), strict=False)
    )
    # If the writer uses stops, a line without one is unfinished.
    has_stops = any(_ENDED.search(line) for line in lines)
    for n, (line, following) in enumerate(pairwise(lines)):
        ending = WORD.findall(line[-40:].lower())[-4:]
        last, first = _word_before(line, len(line)).lower(), _word_after(following, 0)
        is_cut = is_wrapped and is_full[n]
        is_denied = not (NEGATIONS.isdisjoint(ending) and OTHER_NEGATIONS.isdisjoint(ending))
        if not line or not following:
            yield False
        elif is_ended[n]:
            yield True  # Its stop decides, which may be that of an abbreviation.
        elif _opens_sentence(first):
            yield False
        elif goes_on(last, _words_after(following, 0)):
            yield True
        elif is_denied and (is_cut or (has_stops and first == "I")):
            yield True  # Of the two mistakes, cutting off a negation is the worse.
        elif is_cut and (has_stops or last in SELDOM_LAST or line.endswith(",")):
            yield (
                n > 0
                or len(line) >= _LONGEST_TITLE
                or first == "I"
                or not first.istitle()
                or last in SELDOM_LAST
            )
        elif first in OPENERS or not first.islower():
            yield has_stops and last in SELDOM_LAST
        else:
            is_prose = has_stops and (is_full[n] or line[0].isupper())
            yield is_prose or first in CONTINUING or last in SELDOM_LAST or line.endswith(",")

"""Turns a text as typed into the words that its writer wrote."""

import re

from . import CLEANING
from .draft import BREAK, PAUSE, Draft
from .words import LETTER, PREPOSITIONS, THAI_OR_KIN, listed

# Most texts have none of these, and need no cleaning.
_UNUSUAL = re.compile(r"[^ A-Za-z0-9.,'\"()!?;%$+=-]")
_HINT = re.compile(r"[wW]\.(?<=[wW]{3}\.)|[!?][!?]|Original Message|Sent |Get Outlook")
_MAY_MARK_UP = re.compile(r"[&<\\\[\]*_]")

_ADDRESS = rf"""(?:[^\s<>"()\[\]{THAI_OR_KIN}\u2190-\U0010ffff]|\([^\s()]{{1,80}}\))*"""
_LINK = re.compile(
    r"[<(]?(?:https?://|ftp://|mailto:|\bwww\.(?=\w)"
    rf"|(?<![\w.@-])(?:[a-z0-9-]{{1,40}}\.){{1,3}}(?:com|org|net|ly|co|be|gl|io)/(?=\w)){_ADDRESS}[>)]?",
    re.IGNORECASE,
)
_MAY_LINK = re.compile(r"[/:]|www\.", re.IGNORECASE)
_HANDLE = (
    r"@(?!\d{1,4}(?:[ap]m|ish)?\b|(?:home|work|night|school|all|least)\b)"
    r"[A-Za-z0-9_]{1,40}(?:[.-][a-z0-9_]{1,40}){0,2}"
)
_HANDLES = re.compile(
    rf"<@!?\w{{1,30}}>|(?:\bRT |^\.)?(?<![A-Za-z0-9_\xc0-\u024f]){_HANDLE}(?:,? ?{_HANDLE})*"
)
_GREETINGS = listed("cc dear hello hey hi ok so thanks thx ugh via well wow yo you")
_WORD_BEFORE = re.compile(r"([A-Za-z']+) $")
_WORD_AFTER = re.compile(r"'s\b| (?!I\b)[a-z]")
_HASHTAG = re.compile(r"(?<![\w&#])#([^\W\d_]\w+)")
_HUMP = re.compile(r"(?<=[a-z])(?=[A-Z])|_")
_BULLET = re.compile(
    rf"(?:^|(?<={BREAK}))[ \t]*(?:[-*+\u2013\u2014]|#{{1,6}}|\d{{1,2}}[.)])[ \t]+(?=\D)"
    r"|[\u2022\u2023\u25aa\u25cf\u25e6]|^[-=_*~]{3,}$",
    re.MULTILINE,
)
_SHOUT = re.compile(r"[!?]{2,}")


def clean(text: str, cleaning: int = CLEANING) -> str:
    """Return what a model reads of a whole text, which is "" if it has nothing to read."""
    return text if cleaning == 1 else tidy(cleaned(text).text)


def visible_text(text: str) -> str:
    """Return what a reader sees, with its emoji, handles, links, quotes and signature."""
    is_plain = text.isascii() and text.isprintable() and not _MAY_MARK_UP.search(text)
    return tidy(text if is_plain else _as_shown(text).text)


def tidy(text: str) -> str:
    """Make each run of white space, and so each mark that cleaning left, one space."""
    return " ".join(text.split())


def cleaned(text: str) -> Draft:
    """Clean a text. Line breaks stay, for splitting. The result is "" or has something to read."""
    if text[:1].isalpha() and not _UNUSUAL.search(text) and not _HINT.search(text):
        return Draft(text)
    # These compile many patterns, which a search for a plain query need not wait for.
    from . import emoji
    from .replies import QUOTE_MARK, drop_others_words

    for is_own_only in (True, False):
        draft = _as_shown(text)
        if is_own_only:
            drop_others_words(draft)
        if ">" in draft.text:
            draft.replace(QUOTE_MARK, "")
        _drop_addresses(draft)
        if LETTER.search(emoji.EMOTICON.sub("", draft.text)):
            emoji.set_apart(draft)
        else:
            emoji.spell_out(draft)
        if LETTER.search(draft.text):
            _drop_decoration(draft)
            return draft
    return Draft("")


def _as_shown(text: str) -> Draft:
    from .letters import plain_letters
    from .markup import decode_entities, drop_markup

    draft = Draft(text)
    decode_entities(draft)
    plain_letters(draft)
    drop_markup(draft)
    return draft


def _drop_addresses(draft: Draft) -> None:
    if _MAY_LINK.search(draft.text):
        draft.edit((*_link_span(link), PAUSE) for link in _LINK.finditer(draft.text))
    if "@" in draft.text:
        text = draft.text
        draft.edit(
            (found.start(), found.end(), found[0].replace("@", ""))
            if _is_part_of_sentence(found)
            else (found.start(), found.end() + text.startswith((":", ","), found.end()), " ")
            for found in _HANDLES.finditer(text)
        )


def _link_span(link: re.Match[str]) -> tuple[int, int]:
    """Leave the punctuation that follows a link, and a bracket that holds more than it."""
    start, found = link.start(), link[0]
    if found[0] in "<(" and found[-1] in ">)":
        return link.span()
    if found[-1] == ")" and found.count(")") > found.count("("):
        found = found[:-1]
    return start + (found[0] in "<("), start + len(found.rstrip(".,;:!?'"))


def _is_part_of_sentence(handles: re.Match[str]) -> bool:
    """Tell "I flew @acme today", where a name is needed, from "@acme you lost my bags"."""
    text, (start, end) = handles.string, handles.span()
    before = _WORD_BEFORE.search(text, max(0, start - 20), start)
    if not before or handles[0][0] != "@" or before[1].lower() in _GREETINGS:
        return text.startswith("'s", end)
    return before[1].lower() in PREPOSITIONS or bool(_WORD_AFTER.match(text, end))


def _drop_decoration(draft: Draft) -> None:
    if "#" in draft.text:
        draft.replace(_HASHTAG, lambda tag: " " + _HUMP.sub(" ", tag[1]))
    draft.replace(_BULLET, BREAK)
    draft.replace(_SHOUT, lambda marks: "?" if "?" in marks[0] else "!")

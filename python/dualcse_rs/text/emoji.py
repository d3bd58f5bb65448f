"""Sets emoji apart from words, or reads them by name where there are no words."""

import re
import unicodedata

from .draft import PAUSE, Draft
from .words import EMOJI, listed

_RUN = re.compile(rf"[{EMOJI}][{EMOJI} ]*")
_HEARTS = r"\u2665\u2764\U0001f493-\U0001f49c\U0001f5a4\U0001f90d\U0001f90e\U0001f9e1"
_HEART_AS_VERB = re.compile(rf"\b(I|i|[Ww]e) ?[{_HEARTS}]+ ?(?=[A-Za-z])(?!I\b)")
_THUMB_DOWN = re.compile("\U0001f44e")

_EMOTICONS = {
    r"[:=]-?[)\]]+|\^_*\^": "smiling face",
    r":-?D+\b": "grinning face",
    r";-?\)+": "winking face",
    r">?[:=]'?-?[(\[]+": "frowning face",
    r":-?[/\\](?!/)": "confused face",
    r"</3+": "broken heart",
    r"<3+": "heart",
}
EMOTICON = re.compile("|".join(f"({pattern})" for pattern in _EMOTICONS))
_NAMED = re.compile(rf"{EMOTICON.pattern}|[{EMOJI}][{EMOJI} ]*")
_STARS = "\u2605\u2b50\U0001f31f"
_MOST_NAMES = 8

# Python 3.10 has no names for the emoji since Unicode 14. Each list starts at its code point.
_RECENT = {
    0x1F6DC: "wireless,playground slide,wheel,ring buoy",
    0x1F7F0: "equals",
    0x1F979: "face holding back tears",
    0x1F9CC: "troll",
    0x1FA75: "light blue heart,grey heart,pink heart",
    0x1FA7B: "x-ray,crutch",
    0x1FA87: "maracas,flute,harp",
    0x1FA8F: "shovel",
    0x1FAA9: "mirror ball,identification card,low battery,hamsa,folding hand fan,hair pick,khanda",
    0x1FAB7: "lotus,coral,empty nest,nest with eggs,hyacinth,jellyfish,wing,leafless tree,goose",
    0x1FAC3: "pregnant man,pregnant person,person with crown,fingerprint",
    0x1FACE: "moose,donkey",
    0x1FAD7: "pouring liquid,beans,jar,ginger root,pea pod,root vegetable",
    0x1FADF: "splatter,melting face,saluting face,face with open eyes and hand over mouth,"
    "face with peeking eye,face with diagonal mouth,dotted line face,biting lip,bubbles,"
    "shaking face,face with bags under eyes",
    0x1FAF0: "hand with index finger and thumb crossed,rightwards hand,leftwards hand,"
    "palm down hand,palm up hand,index pointing at the viewer,heart hands,"
    "leftwards pushing hand,rightwards pushing hand",
}
_NAMES = {
    chr(code): name
    for first, names in _RECENT.items()
    for code, name in enumerate(names.split(","), first)
}
# In the older names these describe the glyph in print: a red heart is "heavy black heart".
_GLYPH_WORDS = listed("black heavy medium sign symbol white")


def set_apart(draft: Draft) -> None:
    """Leave a pause for each run of emoji. Their names would drown the words beside them."""
    if draft.text.isascii() or not _RUN.search(draft.text):
        return
    draft.replace(_HEART_AS_VERB, lambda match: f"{match[1]} love ")
    if len(_RUN.sub(" ", draft.text).split(None, 2)) <= 2:  # "Delivery 👎" has no other verdict.
        draft.replace(re.compile(rf"{_THUMB_DOWN.pattern}[{EMOJI} ]*"), " thumbs down ")
    text = draft.text
    draft.replace(_RUN, lambda run: "" if text.startswith(tuple(".,!?"), run.end()) else PAUSE)


def spell_out(draft: Draft) -> None:
    """Replace emoji and emoticons with their names."""
    draft.replace(_NAMED, lambda match: f" {_names(match)} ")


def _names(match: re.Match[str]) -> str:
    if match.lastindex:
        return list(_EMOTICONS.values())[match.lastindex - 1]
    if stars := sum(map(match[0].count, _STARS)):
        return f"{stars} star{'s' * (stars > 1)}"
    names = dict.fromkeys(filter(None, map(_name, dict.fromkeys(match[0].replace(" ", "")))))
    return ", ".join(list(names)[:_MOST_NAMES])


def _name(emoji: str) -> str:
    name = _NAMES.get(emoji) or unicodedata.name(emoji, "").lower()
    if name.startswith("regional indicator"):
        return "flag"
    # Skin tones, and the bullets and arrows that share their blocks with emoji.
    if name.startswith("emoji ") or "arrow" in name.split():
        return ""
    return " ".join(word for word in name.split() if word not in _GLYPH_WORDS)

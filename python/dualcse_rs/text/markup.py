"""Takes out what a browser or a chat program would not show: entities, tags and Markdown."""

import html
import re
from html.entities import html5

from .draft import BREAK, QUOTE, UNQUOTE, Draft
from .words import listed

# Exports often escape twice. The semicolon is required, or "?a=1&copy=2" would change.
_ENTITY = re.compile(r"&(?:amp;){0,3}(#[0-9]{1,7};|#[xX][0-9a-fA-F]{1,6};|[A-Za-z0-9]{2,31};)")

_BLOCKS = listed(
    "address article aside body caption center dd details div dl dt figcaption figure footer form "
    "h1 h2 h3 h4 h5 h6 head header hr html li main nav ol p pre section summary table tbody td "
    "tfoot th thead title tr ul"
)
_INLINE = listed(
    "a abbr b big cite code del em font i img ins kbd label link mark meta q s small span strike "
    "strong sub sup time tt u wbr"
)
_UNSEEN = listed("script style")
# These are often left open. Another tag in a text that closes none is a word: "the <table> tag".
_UNPAIRED = listed("br hr li p")
_TAG = re.compile(
    r"<(?:(?P<closing>/?)(?P<name>[A-Za-z][A-Za-z0-9:-]{0,30})"
    r"""(?P<rest>\s[^<>"]*(?:"[^<"]*"[^<>"]*)*|[\s/][^<>]*)?"""
    r"|!(?i:doctype)[^<>]*|\?xml[^<>]*|!\[[^<>]*)>|<!--"
)
_ATTRIBUTE = re.compile(r"""\w=["'\w#]""")
_MARKDOWN = re.compile(
    r"!?\[(?P<label>[^\[\]\n]{0,200})\]\((?:https?://|mailto:|/)[^\s()\[]*\)"
    r"|(?<![\w*])(?P<mark>\*{1,3}|__?)(?P<stressed>[^\W_](?:[^*_\n]{0,300}[^\s*_])?)(?P=mark)(?![\w*])"
)
_FORUM_TAG = re.compile(r"\[(/?)(b|i|u|url|color|size|quote)(?:=[^\[\]\n]{1,300})?\]", re.I)
# Line breaks that an export spelled out. A Windows path has no stop or second break before them.
_SPELLED_BREAK = re.compile(r"(?:\\r)?\\n(?:(?:\\r)?\\n)+|\\r\\n|(?<=[.!?,])\\n")


def decode_entities(draft: Draft) -> None:
    if "&" in draft.text:
        draft.replace(_ENTITY, _character)


def _character(match: re.Match[str]) -> str:
    if match[1][0] == "#" or match[1] in html5:
        return html.unescape("&" + match[1])
    return match[0].replace("amp;", "")


def drop_markup(draft: Draft) -> None:
    if "<" in draft.text:
        _drop_tags(draft)
    if "\\n" in draft.text:
        draft.replace(_SPELLED_BREAK, lambda match: "\n" * match[0].count("n"))
    if "[/" in draft.text:
        draft.replace(_FORUM_TAG, lambda match: _quote(match[1]) if match[2] == "quote" else "")
    if "*" in draft.text or "_" in draft.text or "](" in draft.text:
        draft.edit(
            edit
            for match in _MARKDOWN.finditer(draft.text)
            for start, end in [match.span("stressed" if match["mark"] else "label")]
            for edit in ((match.start(), start, ""), (end, match.end(), ""))
        )


def _quote(closing: str) -> str:
    return UNQUOTE if closing else QUOTE


def _drop_tags(draft: Draft) -> None:
    text = draft.text
    closed = {tag["name"].lower() for tag in _TAG.finditer(text) if tag["closing"]}
    unfinished = set()  # Saves looking again for an end that is not there.
    edits = []
    position = 0
    while tag := _TAG.search(text, position):
        position = tag.end()
        name = (tag["name"] or "").lower()
        ending = "-->" if tag[0] == "<!--" else ""
        if name in _UNSEEN and not tag["closing"]:
            ending = f"</{name}>"
        if not ending:
            edits.append((*tag.span(), _in_place_of(tag, name, closed) if name else ""))
        elif ending not in unfinished:
            if end := re.compile(ending, re.I).search(text, position):
                position = end.end()
                edits.append((tag.start(), position, ""))
            else:
                unfinished.add(ending)
    draft.edit(edits)


def _in_place_of(tag: re.Match[str], name: str, closed: set[str]) -> str:
    rest = tag["rest"] or ""
    is_known = name in _BLOCKS or name in _INLINE
    if rest.strip("/ \t\n"):
        is_markup = bool(_ATTRIBUTE.search(rest))
    else:
        is_markup = name in _UNPAIRED or name in closed or (is_known and bool(closed or rest))
    if not is_markup:
        return tag[0]
    if name == "blockquote":
        return _quote(tag["closing"])
    return "\n" if name == "br" else BREAK if name in _BLOCKS else " " if name == "img" else ""

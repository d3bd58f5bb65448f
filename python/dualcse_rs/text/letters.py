"""Turns styled letters into plain ones, and takes out the characters that nobody sees.

This is NFKC on fixed ranges. All of NFKC would make "2½" into "21/2" and "Acme™" into "AcmeTM",
and would grow with each Python's Unicode tables.
"""

import re
import unicodedata
from functools import cache

from .draft import Draft

_INVISIBLE = (
    r"\x00-\x08\x0e-\x1b\x7f-\x84\x86-\x9f\xad\u0332-\u0338\u034f\u061c\u180e\u200b\u200e\u200f"
    r"\u202a-\u202e\u2060-\u206f\u20e3\ufe00-\ufe0f\ufeff\ufff9-\ufffd\U000e0000-\U000e01ef"
)
# Chinese and Japanese punctuate with these, so they are plain except after a Latin letter.
_WIDE_MARKS = r"\uff01\uff08\uff09\uff0c\uff1a\uff1b\uff1f"
_STYLED = (
    r"\xa0\u02b0-\u02b8\u02e1-\u02e3\u1d2c-\u1d5b\u1d9c\u1da0\u1dbb\u2000-\u200a\u2024-\u2026\u202f"
    r"\u203c\u2047-\u2049\u205f\u2071\u207f\u2102\u210a-\u2113\u2115\u2119-\u211d\u2124\u2128"
    r"\u212c-\u2134\u2460-\u24ea\u3000\ufb00-\ufdfb\ufe50-\ufefc\uff02-\uff07\uff0a\uff0b"
    r"\uff0d-\uff19\uff1c-\uff1e\uff20-\uffee\U0001d400-\U0001d7ff\U0001f130-\U0001f149"
)
_ALPHABET = "abcdefghijklmnopqrstuvwxyz"
_SMALL_CAPITALS = (
    "\u1d00\u0299\u1d04\u1d05\u1d07\ua730\u0262\u029c\u026a\u1d0a\u1d0b\u029f\u1d0d"
    "\u0274\u1d0f\u1d18q\u0280\ua731\u1d1b\u1d1c\u1d20\u1d21x\u028f\u1d22"
)
# What NFKC leaves as it is.
_PLAIN = {
    **{small: c for small, c in zip(_SMALL_CAPITALS, _ALPHABET, strict=True) if small != c},
    **{chr(a + n): c.upper() for a in (0x1F150, 0x1F170) for n, c in enumerate(_ALPHABET)},
    **dict.fromkeys("\xb4\u02bc\u2018\u2019\u201b", "'"),
    **dict.fromkeys("\u201c\u201d\u201e\u201f", '"'),
    **dict.fromkeys("\u2010\u2011", "-"),
    **dict.fromkeys("\x0b\x0c\r\x85\u2028", "\n"),
    **dict.fromkeys("\x1c\x1d\x1e\x1f\u2800\u3164", " "),
    "\u2029": "\n\n",
    "\r\n": "\n",
}
_ODD = re.compile(
    rf"\r\n|[{_INVISIBLE}{_STYLED}{''.join(key for key in _PLAIN if len(key) == 1)}]"
    rf"|[{_WIDE_MARKS}](?<=[A-Za-z\uff21-\uff5a].)"
    # Joiners are part of the spelling of Persian and of India's scripts.
    r"|[\u200c\u200d](?<![\u0600-\u0dff].)"
)
_IS_INVISIBLE = re.compile(rf"[{_INVISIBLE}\u200c\u200d]")
_DECOMPOSED = re.compile(r".[\u0300-\u036f\u3099\u309a]{1,4}|[\u1100-\u1112][\u1161-\u11c2]{1,2}")
_COMBINING = re.compile(r"[\u0300-\u036f\u3099\u309a\u1161-\u1175]")


def plain_letters(draft: Draft) -> None:
    if draft.text.isascii() and draft.text.isprintable():
        return
    draft.replace(_ODD, lambda match: _plain(match[0]))
    if _COMBINING.search(draft.text):
        draft.replace(_DECOMPOSED, lambda match: unicodedata.normalize("NFC", match[0]))


@cache
def _plain(odd: str) -> str:
    if _IS_INVISIBLE.match(odd):
        return ""
    return _PLAIN.get(odd) or unicodedata.normalize("NFKC", odd)

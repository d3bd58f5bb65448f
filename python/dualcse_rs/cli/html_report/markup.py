"""Builds HTML in which a plain string is always text."""

from collections.abc import Iterable
from html import escape

from ..console import plain


class Markup(str):
    """A string that is already HTML."""


def element(name: str, *children: str | Iterable[str], **attributes: object) -> Markup:
    """Return an element. Children that are not `Markup` are escaped, and `kind` is the class."""
    written = "".join(
        f' {"class" if key == "kind" else key.replace("_", "-")}="{_text(str(value))}"'
        for key, value in attributes.items()
    )
    parts = (part for child in children for part in ([child] if isinstance(child, str) else child))
    inside = "".join(part if isinstance(part, Markup) else _text(part) for part in parts)
    return Markup(f"<{name}{written}>{inside}</{name}>")


def _text(text: str) -> str:
    return escape(plain(text).plain)

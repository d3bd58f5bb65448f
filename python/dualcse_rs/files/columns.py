"""Picks the text column and the id column of a file."""

import warnings
from collections.abc import Iterable, Sequence
from typing import Any

from .header import column_key

TEXT_NAMES = (
    "text",
    "body",
    "comment",
    "comments",
    "complaint",
    "content",
    "description",
    "feedback",
    "fulltext",
    "message",
    "review",
    "reviewbody",
    "reviews",
    "reviewtext",
    "sentence",
    "tweet",
    "utterance",
    "verbatim",
)
# Only names for the record itself: user_id or product_id may be unique in one export by chance.
_RECORDS = (
    "comment",
    "doc",
    "document",
    "feedback",
    "message",
    "response",
    "review",
    "ticket",
    "tweet",
)
ID_NAMES = ("id", "uuid", *(f"{record}id" for record in _RECORDS))
NO_ID_COLUMN = "none"

Sample = dict[str, list[Any]]


def match_names(wanted: str, names: Iterable[str]) -> list[str]:
    """Return the name that is `wanted`, or else those that differ only in case and spacing."""
    key = column_key(wanted)
    similar = [name for name in names if column_key(name) == key]
    return [wanted] if wanted in similar else similar


def list_names(names: Iterable[str]) -> str:
    """Join names for a message."""
    shown = [repr(name[:60]) for name in names]
    more = f" and {len(shown) - 40:,} more" if len(shown) > 40 else ""
    return (", ".join(shown[:40]) or "none") + more


def find_column(wanted: str, sample: Sample, file: str) -> str:
    """Return the column that the user named."""
    found = match_names(wanted, sample)
    if len(found) != 1:
        raise ValueError(f"{file} has no column {wanted!r}. Its columns are: {list_names(sample)}.")
    return found[0]


def choose_text_column(sample: Sample, wanted: str | None, file: str) -> str:
    """Return the named column, or the only one that is sensible by its name or its contents."""
    if wanted is not None:
        return find_column(wanted, sample, file)
    known = [name for name in sample if column_key(name.rpartition(".")[2]) in TEXT_NAMES]
    prose = [name for name, cells in sample.items() if _is_prose(cells)]
    choices = (
        [name for name in known if name.lower().split(" (")[0] == "text"]
        or [name for name in known if name in prose]
        or [name for name in known if not sample[name]]
        or prose
        or known
        or list(sample)
    )
    choices += [name for name in sample if name == f"{choices[0]} (2)" and name not in choices]
    if len(choices) != 1:
        raise ValueError(
            f"It is unclear which column of {file} holds the text: {list_names(choices)}. "
            "Name one with --text-column."
        )
    if _is_prose(choices) and not choices[0].endswith("?"):
        warnings.warn(
            f"Took {choices[0]!r} for the header of {file}. If the file has none, add one, "
            "or read each line as a text with --input-format text.",
            stacklevel=2,
        )
    return choices[0]


def choose_id_column(sample: Sample, wanted: str | None, file: str) -> str | None:
    """Return the named column, or the one whose name says that it identifies the rows."""
    if wanted is not None:
        is_declined = wanted == NO_ID_COLUMN and wanted not in sample
        return None if is_declined else find_column(wanted, sample, file)
    choices = match_names("id", sample) or [name for name in sample if column_key(name) in ID_NAMES]
    if len(choices) > 1:
        raise ValueError(
            f"It is unclear which column of {file} holds the ids: {list_names(choices)}. "
            f"Name one with --id-column, or pass --id-column {NO_ID_COLUMN}."
        )
    return choices[0] if choices else None


def _is_prose(cells: Sequence[Any]) -> bool:
    words = sum(
        any(map(str.isalpha, word))
        for cell in cells
        if isinstance(cell, str)
        for word in cell[:200].split()
    )
    return bool(cells) and words >= 3 * len(cells)

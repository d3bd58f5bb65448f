"""Premises with their hypotheses, in INLI's columns or as plain pairs."""

from __future__ import annotations

import difflib
import os
from dataclasses import dataclass

from ..files.columns import column_key, count_expected
from .named_rows import headers_of, read_named_rows

_INLI = {
    "premise": "premise",
    "explicit_entailment": "explicit",
    "implied_entailment": "implied",
    "neutral": "neutral",
    "contradiction": "contradiction",
}
# Each layout maps a column to a field of InliRow; its first column is the premise.
_LAYOUTS = (
    _INLI,
    {"text": "premise", "meaning": "implied"},
    {"implicit": "premise", "explicit": "implied"},
)
_ACCEPTED = (
    "The accepted columns are: premise with any of explicit_entailment, implied_entailment, "
    "neutral and contradiction; or text and meaning; or implicit and explicit."
)


class ColumnsError(ValueError):
    """The file's columns fit none of the accepted layouts."""


@dataclass(frozen=True)
class InliRow:
    """A premise and whichever of its four hypotheses are known."""

    premise: str
    explicit: str | None = None
    implied: str | None = None
    neutral: str | None = None
    contradiction: str | None = None
    subject: str | None = None
    topics: tuple[str, ...] = ()

    def hypotheses(self) -> dict[str, str]:
        """Return the hypotheses that this row has, by label."""
        texts = {
            "explicit": self.explicit,
            "implied": self.implied,
            "neutral": self.neutral,
            "contradiction": self.contradiction,
        }
        return {label: text for label, text in texts.items() if text is not None}


def read_inli(path: str | os.PathLike[str], *, encoding: str | None = None) -> list[InliRow]:
    """Read INLI's columns, (text, meaning) pairs or (implicit, explicit) pairs.

    The second text of a pair becomes the implied hypothesis. Empty cells become None.
    """
    expected = [column for layout in _LAYOUTS for column in layout]
    table = list(read_named_rows(path, encoding=encoding, expect=expected))
    if not table:
        raise ValueError(f"{path} has no rows. {_ACCEPTED}")
    layout = _layout_of(path, headers_of(table))
    premise_column, *hypothesis_columns = layout
    return [
        InliRow(
            premise=row.required(premise_column),
            subject=row.text("subject") or None,
            topics=tuple(row.text("topics").split()),
            **{layout[column]: row.text(column) or None for column in hypothesis_columns},
        )
        for row in table
        if any(row.text(column) for column in layout)
    ]


def _layout_of(path: str | os.PathLike[str], headers: list[str]) -> dict[str, str]:
    for layout in _LAYOUTS:
        premise, *hypotheses = layout
        if count_expected(headers, [premise]) and count_expected(headers, hypotheses):
            if layout is _INLI:
                _refuse_misspelt(path, headers)
            return layout
    raise ColumnsError(f"{path} has the columns {headers}. {_ACCEPTED}")


def _refuse_misspelt(path: str | os.PathLike[str], headers: list[str]) -> None:
    """Other columns are ignored, so a misspelt one would drop a whole label unnoticed."""
    others = {column_key(name): name for name in headers if not count_expected([name], _INLI)}
    missing = (column for column in _INLI if not count_expected(headers, [column]))
    for column in missing:
        for spelling in (column_key(column), _INLI[column]):
            if close := difflib.get_close_matches(spelling, others, cutoff=0.8):
                raise ValueError(
                    f"{path} has a column {others[close[0]]!r}: if it means {column!r}, rename it "
                    f"so; otherwise remove it. {_ACCEPTED}"
                )

"""Counts of tagged documents, in all or by group, with what a counting sample says of them."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from datetime import date
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...files.cell_types import parse_iso
from ...files.columns import match_names
from ...files.document import to_json
from ..tables import Rows, Tabular
from .corpus import Corpus
from .rule import Columns
from .sampling import FEWEST_LABELS
from .teaching import Pupil

UNCHECKED = "unchecked"
TOO_FEW = "too few labels"
_HOW = 'label the ids from ask(statement, 100, purpose="count")'
_MAX_GROUPS = 100_000
PERIODS: dict[str, Callable[[date], str]] = {
    "day": lambda day: day.isoformat()[:10],
    "week": lambda day: "{:04}-W{:02}".format(*day.isocalendar()),
    "month": lambda day: day.isoformat()[:7],
    "quarter": lambda day: f"{day.year:04}-Q{(day.month + 2) // 3}",
    "year": lambda day: day.isoformat()[:4],
}


@dataclass(frozen=True)
class Count:
    """How many of a group's `total` documents are `tagged` with a statement.

    `estimate` is how many truly say it, and `low` to `high` is a 95% interval. They rest on the
    `sampled` labels of the counting sample, and are None without enough of those. `note` is then
    "unchecked" if the statement has no sample, and else "too few labels". `group` is a value of the
    field `by`, or None for the documents without one.
    """

    statement: str
    group: Any
    total: int
    tagged: int
    estimate: int | None = None
    low: int | None = None
    high: int | None = None
    sampled: int = 0
    note: str = UNCHECKED
    by: str | None = None

    @property
    def share(self) -> float:
        """The share of the group that is tagged."""
        return self.tagged / self.total if self.total else 0.0

    @property
    def estimated_share(self) -> float | None:
        """The share of the group that the estimate is."""
        return None if self.estimate is None else self.estimate / self.total


class Counts(list[Count], Tabular):
    """A list of counts, which is also a table."""

    def __init__(self, counts: Iterable[Count] = (), by: str | None = None) -> None:
        super().__init__(counts)
        self.by = by

    def _rows(self) -> Rows:
        columns = [
            "statement",
            "by",
            "group",
            "total",
            "tagged",
            "share",
            "estimate",
            "low",
            "high",
        ]
        columns += ["estimated_share", "sampled", "note"]
        return Rows(columns, ([getattr(count, name) for name in columns] for count in self))

    def _repr_html_(self) -> str:
        return super()._repr_html_() + "".join(f"<p>{text}</p>" for text in self.remarks())

    def remarks(self) -> list[str]:
        """Say in words why some counts have no interval."""
        return remarks(self)


def remarks(counts: Iterable[Count], how: str = _HOW) -> list[str]:
    """Say why some counts have no interval. `how` says how to label a counting sample."""
    texts = {
        UNCHECKED: "An unchecked number is the model's guess, and may be off by half or more. To "
        f"check it on a random sample, {how}.",
        TOO_FEW: f"An interval needs {FEWEST_LABELS} labels from the counting sample. Where there "
        f"are too few labels, the number is unchecked. For more, {how}.",
    }
    notes = {count.note for count in counts}
    return [text for note, text in texts.items() if note in notes]


def count(
    pupil: Pupil, matches: NDArray[np.bool_], groups: list[tuple[Any, Columns]], by: str | None
) -> list[Count]:
    """Count one statement in each group."""
    known, is_sampled = pupil.known(), np.zeros(len(matches), np.bool_)
    is_sampled[pupil.sampled()] = True
    design = pupil.design if is_sampled.any() else None
    counts = []
    for group, members in groups:
        estimate = design.estimate(members, known, is_sampled) if design else None
        value, low, high = estimate or (None, None, None)
        note = "" if estimate else TOO_FEW if design else UNCHECKED
        tagged, sampled = int(matches[members].sum()), int(is_sampled[members].sum())
        counts.append(
            Count(pupil.statement, group, len(members), tagged, value, low, high, sampled, note, by)
        )
    return counts


def split_period(by: str, fields: list[str]) -> tuple[str, str | None]:
    """Take "date:month" apart, unless a field has that whole name."""
    if not isinstance(by, str):
        raise TypeError(f"by must be the name of a field, not {type(by).__name__}.")
    field, colon, period = by.rpartition(":")
    if not colon or match_names(by, fields):
        return by, None
    if period.strip().lower() not in PERIODS:
        raise ValueError(f"{period!r} is not a period. Choose from: {', '.join(PERIODS)}.")
    return field.strip(), period.strip().lower()


def group_by(corpus: Corpus, by: str | None) -> list[tuple[Any, Columns]]:
    """Return each group's value and members, in the order of the values, with None last.

    A document whose field is a list is in the group of each item.
    """
    if by is None:
        return [(None, np.arange(len(corpus)))]
    field, period = split_period(by, corpus.fields())
    # The flag keeps True apart from 1.
    members: dict[tuple[Any, bool], list[int]] = {}
    for column, cell in enumerate(corpus.values(field)):
        for item in (cell or [None]) if isinstance(cell, list) else (cell,):
            value = to_json(item) if isinstance(item, list | dict) else item
            members.setdefault((value, isinstance(value, bool)), []).append(column)
    if period:
        by_day, members = members, {}
        for (value, _), columns in by_day.items():
            name = None if value is None else PERIODS[period](_as_date(value, field))
            members.setdefault((name, False), []).extend(columns)
    if len(members) > _MAX_GROUPS:
        raise ValueError(
            f"{field!r} has {len(members):,} values, past the limit of {_MAX_GROUPS:,} groups. "
            f'If they are times, group them: `by="{field}:month"`.'
        )
    ordered = sorted(members, key=lambda key: _place(key[0]))
    return [(key[0], np.unique(members[key])) for key in ordered]


def _as_date(value: object, field: str) -> date:
    day = parse_iso(value) if isinstance(value, str) else None
    if day is None:
        raise ValueError(
            f"{field!r} holds {str(value)[:60]!r}, which is not a date, so it has no periods. "
            'Group by the field alone, or say how its dates are written, as `date_order="dmy"`.'
        )
    return day


def _place(value: Any) -> tuple[int, Any, Any]:
    if isinstance(value, str):
        return 1, value.casefold(), value
    return (2, 0, 0) if value is None else (0, value, 0)

"""The columns of a table: its header, their names, and which hold the text and the ids."""

import re
import statistics
import unicodedata
import warnings
from collections.abc import Collection, Iterable, Sequence
from functools import lru_cache
from typing import Any

SAMPLE_ROWS = 60
Cells = Sequence[Any]


@lru_cache(maxsize=4096)
def column_key(name: str) -> str:
    """Return a column's name without what varies between exports: case, spaces, `_` and `-`."""
    folded = unicodedata.normalize("NFKC", name).casefold().strip()
    return re.sub(r"[\s_-]+", "", folded) or folded


def is_blank(cell: object) -> bool:
    """Tell whether a cell holds nothing."""
    return cell is None or (isinstance(cell, str) and not cell.strip())


def extent(cells: Cells) -> int:
    """Return the number of cells up to the last that holds something."""
    return next((n for n in range(len(cells), 0, -1) if not is_blank(cells[n - 1])), 0)


def count_expected(names: Iterable[object], expect: Collection[str]) -> int:
    """Count the names that are among the expected ones."""
    return len({column_key(str(name)) for name in names} & {column_key(name) for name in expect})


def find_header(sample: Sequence[Cells], expect: Collection[str]) -> int | None:
    """Return the position of the header, below any title, or None if all rows are empty."""
    filled = [sum(not is_blank(cell) for cell in cells) for cells in sample]
    used = [n for n, count in enumerate(filled) if count]
    if not used:
        return None
    usual = statistics.median_low(filled[n] for n in used)
    usual_extent = statistics.median_high(extent(sample[n]) for n in used)
    # One name may be missing, as above the row numbers that pandas writes.
    wide = [n for n in used if filled[n] >= usual - 1 and extent(sample[n]) >= min(usual, 2)]

    def could_follow_title(n: int) -> bool:
        stands_out = n == 0 or not filled[n - 1] or max(filled[:n]) < filled[n]
        return stands_out or str(sample[n - 1][0]).startswith("#")

    named = [
        n
        for n in wide
        if count_expected(sample[n], expect)
        and (n == used[0] or (could_follow_title(n) and not any(map(_is_number, sample[n]))))
    ]
    if named:
        return max(named, key=lambda n: (count_expected(sample[n], expect), filled[n]))
    if count_expected(sample[used[0]], expect) and used[1:2] == [used[0] + 1]:
        return used[0]
    complete = (n for n in wide if extent(sample[n]) >= usual_extent)
    return next((n for n in complete if not any(map(_is_number, sample[n]))), wide[0])


def _is_number(cell: object) -> bool:
    return isinstance(cell, int | float) or re.fullmatch(r"\s*-?[\d.]+\s*", str(cell)) is not None


class Header:
    """The column names of a grid. A repeated name gets a number, and a missing one its position."""

    def __init__(self, cells: Cells) -> None:
        self._names: dict[int, str] = {}
        repeats: dict[str, int] = {}
        for position, cell in enumerate(cells):
            if not is_blank(cell):
                name = str(cell).strip()
                count = repeats[name] = repeats.get(name, 0) + 1
                self._names[position] = name if count == 1 else f"{name} ({count})"

    def name_cells(self, cells: Cells) -> dict[str, Any]:
        """Return a row's cells by name. Empty cells of nameless columns are left out."""
        named = dict.fromkeys(self._names.values())
        for position, cell in enumerate(cells):
            if position in self._names:
                named[self._names[position]] = cell
            elif not is_blank(cell):
                named[f"column {position + 1}"] = cell
        return named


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

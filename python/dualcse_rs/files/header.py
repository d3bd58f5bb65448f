"""Finds the header among the first rows of a grid, and names the cells below it."""

import re
import statistics
import unicodedata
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

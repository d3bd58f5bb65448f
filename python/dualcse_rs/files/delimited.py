"""Reads CSV and TSV as spreadsheets and databases write them."""

import csv
from collections import deque
from collections.abc import Collection, Iterator
from contextlib import suppress
from itertools import islice
from typing import NamedTuple

from .columns import SAMPLE_ROWS, Header, count_expected, extent, find_header
from .document import MAX_LINE_CHARACTERS
from .source import Row, Source

_SEPARATORS = ",;\t|"


class Layout(NamedTuple):
    """How a delimited file is laid out, and how well its first rows bear that out."""

    separator: str
    header_position: int
    header: list[str]
    expected_names: int
    regular_share: float


class _QuotingError(ValueError):
    pass


def read_delimited(source: Source, expect: Collection[str]) -> Iterator[Row]:
    """Yield the rows below the header, without the empty ones."""
    layout = find_layout(source, expect)
    if layout is None:
        deque(_records(source, ","), maxlen=0)  # Raises if broken quoting hid the header.
        return
    header, width = Header(layout.header), extent(layout.header)
    for line, cells in islice(_records(source, layout.separator), layout.header_position + 1, None):
        used = extent(cells)
        if not used:
            continue
        place = f"{source.name}, line {line}"
        if used > width or len(cells) < width:
            raise ValueError(
                f"{place} has the wrong number of cells: {len(cells)}, where the header has "
                f"{width}. Put a cell that holds {layout.separator!r} or a line break in double "
                "quotes, and keep the separators of empty cells."
            )
        yield Row(header.name_cells(cells), place)


def find_layout(source: Source, expect: Collection[str]) -> Layout | None:
    """Return the layout that makes the most regular table of the first rows, if there are any."""
    layouts = [_try_layout(source, separator, expect) for separator in _SEPARATORS]
    return max(
        filter(None, layouts),
        key=lambda layout: (
            layout.expected_names,
            len(layout.header) > 1 and (layout.regular_share >= 0.5 or not layout.header_position),
            layout.regular_share,
            len(layout.header),
        ),
        default=None,
    )


def _try_layout(source: Source, separator: str, expect: Collection[str]) -> Layout | None:
    sample = []
    with suppress(_QuotingError):  # Reported in its turn, if this separator is the right one.
        for _, cells in islice(_records(source, separator), SAMPLE_ROWS):
            sample.append(cells)
    position = find_header(sample, expect)
    if position is None:
        return None
    header, below = sample[position], sample[position + 1 :]
    regular = [extent(row) <= extent(header) <= len(row) for row in below if extent(row)]
    # A lone word above an empty line is more likely a title than the name of a column.
    is_title = len(header) == 1 and bool(below) and not below[0]
    return Layout(
        separator,
        position,
        header,
        0 if is_title else count_expected(header, expect),
        sum(regular) / len(regular) if regular else 1.0,
    )


def _records(source: Source, separator: str) -> Iterator[tuple[int, list[str]]]:
    """Yield each record with the number of its first line."""
    csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE_CHARACTERS))
    lines = _Lines(source.lines())
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=separator != "\t", strict=True)
    number = 1
    while True:
        try:
            cells = next(reader)
        except StopIteration:
            return
        except csv.Error as error:
            if separator != "\t":
                raise _QuotingError(
                    f"{source.name}, line {number} has a quoted cell that is not closed properly "
                    f'({error}). Close the quote, and write a quote inside it twice ("").'
                ) from error
            # TSV that does not come from a spreadsheet has no quoting: a quote is just text.
            cells = lines.keep_first().rstrip("\r\n").split("\t")
        is_separator_hint = number == 1 and lines.taken[0].strip("\r\n")[:-1].lower() == "sep="
        if not is_separator_hint:
            yield number, cells
        number += len(lines.taken)
        lines.taken.clear()


class _Lines:
    """Lines for `csv.reader` that remember those of the current record, to read them again."""

    def __init__(self, lines: Iterator[str]) -> None:
        self._lines = lines
        self._returned: deque[str] = deque()
        self.taken: list[str] = []

    def __iter__(self) -> "_Lines":
        return self

    def __next__(self) -> str:
        line = self._returned.popleft() if self._returned else next(self._lines)
        self.taken.append(line)
        # Spaces after a closing quote would count as broken quoting.
        content = line.rstrip()
        if content.endswith('"') and "\t" not in line[len(content) :]:
            return content + line[len(line.rstrip("\r\n")) :]
        return line

    def keep_first(self) -> str:
        self._returned.extendleft(reversed(self.taken[1:]))
        del self.taken[1:]
        return self.taken[0]

"""Reads CSV and TSV as spreadsheets and databases write them."""

import csv
import re
import warnings
from collections import deque
from collections.abc import Collection, Iterator
from contextlib import suppress
from functools import partial
from itertools import islice
from typing import NamedTuple

from .columns import SAMPLE_ROWS, Header, count_expected, extent, find_header
from .document import MAX_LINE_CHARACTERS
from .source import Row, Source

_SEPARATORS = ",;\t|"
_SEPARATOR_LINE = re.compile(r'"?sep=([^"\r\n])"?[,;\t ]*[\r\n]*', re.IGNORECASE)


class Layout(NamedTuple):
    """How a delimited file is laid out, and how well its first rows bear that out."""

    separator: str
    header: Header
    sample: list[list[str]]
    expected_names: int
    regular_share: float


class _QuotingError(ValueError):
    pass


def read_delimited(source: Source, expect: Collection[str], surveys: bool = True) -> Iterator[Row]:
    """Yield the rows below the header, without the empty ones."""
    layout = find_layout(source, expect, surveys)
    if layout is None:
        deque(_records(source, ","), maxlen=0)  # Raises if broken quoting hid the header.
        return
    header, separator, width = layout.header, layout.separator, layout.header.width
    header.report(source.found)
    if header.found.is_survey:
        source.found.former_rows = partial(read_delimited, source, expect, surveys=False)
    doubts: dict[str, list[int]] = {}

    def doubt(problem: str, line: int) -> None:
        doubts.setdefault(problem, [line, 0])[1] += 1

    for line, cells, problem in islice(_records(source, separator, width), header.start, None):
        used = extent(cells)
        if not used:
            continue
        place = f"{source.name}, line {line}"
        if used > width:
            raise ValueError(
                f"{place} has the wrong number of cells: {len(cells)}, where the header has "
                f"{width}. Put a cell that holds {separator!r} or a line break in double quotes."
            )
        if problem:
            doubt(problem, line)
        if len(cells) < width:
            doubt("has fewer cells than the header, so its last ones were read as empty", line)
        yield Row(header.name_cells(cells), place)
    for problem, (line, count) in doubts.items():
        others = f" ({count:,} rows are like this)" if count > 1 else ""
        warnings.warn(f"{source.name}, line {line} {problem}{others}.", stacklevel=2)


def stated_separator(source: Source) -> str | None:
    """Return the separator that a first line such as "sep=;" names, as Excel obeys it."""
    stated = _SEPARATOR_LINE.fullmatch(next(source.pieces(4096), ""))
    return stated[1] if stated else None


def find_layout(source: Source, expect: Collection[str], surveys: bool = True) -> Layout | None:
    """Return the layout that makes the most regular table of the first rows, if there are any."""
    separators = stated_separator(source) or _SEPARATORS
    layouts = [_try_layout(source, separator, expect, surveys) for separator in separators]
    return max(
        filter(None, layouts),
        key=lambda layout: (
            layout.header.found.is_survey and layout.header.width > 1,
            layout.expected_names,
            layout.header.width > 1 and (layout.regular_share >= 0.5 or layout.header.start == 1),
            layout.regular_share,
            layout.header.width,
        ),
        default=None,
    )


def _try_layout(
    source: Source, separator: str, expect: Collection[str], surveys: bool
) -> Layout | None:
    sample = []
    with suppress(_QuotingError):  # Reported in its turn, if this separator is the right one.
        for _, cells, _ in islice(_records(source, separator), SAMPLE_ROWS):
            sample.append(cells)
    header = find_header(sample, expect, surveys=surveys)
    if header is None:
        return None
    below = sample[header.start :]
    regular = [extent(row) <= header.width <= len(row) for row in below if extent(row)]
    # A lone word above an empty line is more likely a title than the name of a column.
    is_title = len(sample[header.start - 1]) == 1 and bool(below) and not below[0]
    expected = 0 if is_title else count_expected(header.names.values(), expect)
    return Layout(
        separator, header, sample, expected, sum(regular) / len(regular) if regular else 1
    )


def _records(
    source: Source, separator: str, width: int = 0
) -> Iterator[tuple[int, list[str], str | None]]:
    """Yield each record with the number of its first line, and what is doubtful about it."""
    csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE_CHARACTERS))
    lines = _Lines(source.lines())
    is_tsv = separator == "\t"
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=not is_tsv, strict=True)
    taken, number = lines.taken, 1
    if stated_separator(source):
        next(lines)
        number = 2
    while True:
        taken.clear()
        problem = None
        try:
            cells = next(reader)
        except StopIteration:
            return
        except csv.Error as error:
            if not is_tsv:
                raise _QuotingError(
                    f"{source.name}, line {number} has a quoted cell that is not closed properly "
                    f'({error}). Close the quote, and write a quote inside it twice ("").'
                ) from error
            cells = lines.split_first(separator)
        if len(taken) > 1 and separator in "\t|":
            counts = [line.count(separator) for line in taken if line.strip()]
            if sum(counts) >= len(cells) and len(set(counts)) == 1:
                cells = lines.split_first(separator)
                problem = "opens a quote that would swallow whole rows, so it was read as text"
            elif sum(counts) >= len(cells):
                problem = "has a quoted cell that holds what look like rows. Check its quotes"
        elif len(taken) > 1 and width == 1 and source.suffix == ".tsv":
            problem = "has a quoted cell of several lines, read as one. Check its quotes"
        elif is_tsv and len(cells) < width == taken[0].count(separator) + 1:
            cells = lines.split_first(separator)
        yield number, cells, problem
        number += len(taken)


class _Lines:
    """Lines for `csv.reader` that remember those of the current record, to read them again."""

    def __init__(self, lines: Iterator[str]) -> None:
        self._lines = lines
        self._returned: deque[str] = deque()
        self._credit = 100_000  # Lines that may be read again, so that time stays linear.
        self.taken: list[str] = []

    def __iter__(self) -> "_Lines":
        return self

    def __next__(self) -> str:
        if self.taken and self._credit < 0:
            raise StopIteration
        line = self._returned.popleft() if self._returned else next(self._lines)
        self.taken.append(line)
        # Spaces after a closing quote would count as broken quoting.
        content = line.rstrip()
        if content.endswith('"') and "\t" not in line[len(content) :]:
            return content + line[len(line.rstrip("\r\n")) :]
        return line

    def split_first(self, separator: str) -> list[str]:
        """Read the record's first line alone, as databases write TSV: a quote is just text."""
        self._credit -= len(self.taken) - 1
        self._returned.extendleft(reversed(self.taken[1:]))
        del self.taken[1:]
        return self.taken[0].rstrip("\r\n").split(separator)

"""A user's file, data frame or list as documents: read and checked once, then streamed."""

import json
import os
import sqlite3
import warnings
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from itertools import chain
from typing import Any

from . import columns
from .cell_types import EXCEL_ERRORS, ColumnType, DateOrder
from .columns import NO_ID_COLUMN, Sample, column_key, list_names, match_names
from .document import (
    MAX_ID_CHARACTERS,
    MAX_METADATA_CHARACTERS,
    MAX_TEXT_CHARACTERS,
    Document,
    check_metadata,
    check_text,
    to_json,
)
from .frames import LIST_NAME, read_memory
from .lasting_ids import Hashes, IdKeeper, Stored
from .rows import TidyRow, cell_text, check_column_count, sample_rows, tidy_rows, whole_characters
from .source import Findings, Source, Spool, open_source, scratch_database
from .tables import InputFormat, read_source

_BATCH_ROWS = 512
_BATCH_CHARACTERS = 1_000_000
_ID_ADVICE = (
    "Give each row an id of its own, name another column with `id_column=`, "
    f'or pass `id_column="{NO_ID_COLUMN}"`.'
)

# A checked row: its number, its place, its id cell, its text, and its other cells before typing.
_Record = tuple[int, str, Any, str, dict[str, Any]]


@dataclass(frozen=True)
class ReadOptions:
    """What the user says about a file. Whatever is None or empty is found from the file."""

    text_column: str | None = None
    id_column: str | None = None
    ignore_column: Sequence[str] = ()
    encoding: str | None = None
    input_format: InputFormat | None = None
    sheet: str | None = None
    date_order: DateOrder | None = None
    text_columns: Sequence[str] = ()

    def __post_init__(self) -> None:
        for name in ("text_column", "id_column", "encoding", "sheet"):
            if not isinstance(value := getattr(self, name), str | None):
                advice = " For several, use `text_columns=`." * (name == "text_column")
                raise TypeError(f"`{name}=` must be a string, not {type(value).__name__}.{advice}")
        for name in ("ignore_column", "text_columns"):
            value = getattr(self, name)
            if not isinstance(value, list | tuple):
                is_one = isinstance(value, str) or not isinstance(value, Iterable | None)
                value = (value,) if is_one else tuple(() if value is None else value)
            if not all(isinstance(item, str) for item in value):
                raise TypeError(f"`{name}=` must be a list of the names of columns.")
            object.__setattr__(self, name, value or ())
        if self.text_column is not None and self.text_columns:
            raise ValueError("Pass `text_column=` or `text_columns=`, not both.")
        if self.date_order not in (None, "dmy", "mdy"):
            raise ValueError(f"`date_order=` must be dmy or mdy, not {self.date_order!r}.")


@contextmanager
def open_documents(source: object, options: ReadOptions) -> Iterator["DocumentFile"]:
    """Open a path, a data frame or a list of texts.

    Every row is checked at once, so that a mistake shows before any slow work.
    """
    with ExitStack() as stack:
        if isinstance(source, str | os.PathLike):
            source = stack.enter_context(open_source(source, options.encoding))
        yield DocumentFile(source, options)


class DocumentFile:
    """The rows of a source that have text. The other columns are their metadata.

    A row of a data frame or a list is kept even without text, so that results line up with them.
    The source is read once: the checked rows wait in a temporary file.
    """

    def __init__(self, source: object, options: ReadOptions) -> None:
        self._options, self._keeps_empty = options, not isinstance(source, Source)
        named = [options.text_column] if options.text_column else list(options.text_columns)
        named += [part.strip() for name in options.text_columns for part in name.split(",")]
        self._is_guessed = not named
        names: list[str] = []
        if isinstance(source, Source):
            self.name, found = source.name, source.found
            expect = [*columns.TEXT_NAMES, *columns.ID_NAMES, *named]
            expect += filter(None, [options.id_column])
            self._read = partial(read_source, source, expect, options.input_format, options.sheet)
            read = self._read()
        else:
            found = Findings()
            self.name, names, read = read_memory(source, found)
            self._refuse_file_options()
        self._found = found
        sample, rows = sample_rows(tidy_rows(read, options.ignore_column, found), named, found)
        sample = sample or {name: [] for name in names}
        if not sample:
            raise ValueError(f"{self.name} has no rows of data.")
        self.text_columns = self._choose_text_columns(sample)
        self.text_column = self.text_columns[0]
        self._id_problem: str | None = None
        self._has_warned = False
        self.id_column = self._choose_id_column(sample)
        self.skipped = 0
        self.first_skipped: str | None = None
        self._length = 0
        self._types: dict[str, ColumnType] = {}
        self._spool = Spool()
        self._check(rows)
        self._readings = {name: r for name, kind in self._types.items() if (r := kind.reading())}
        self.encoding = found.encoding
        self.fields = [name for name in sample | self._types if name in self._types]
        self.aliases = {old: new for old, new in found.aliases.items() if old not in sample}
        self._was_read_otherwise = bool(
            found.former_rows
            or len(self.text_columns) > 1
            or (self._is_guessed and columns.likely_text_columns(sample) != self.text_columns)
        )

    def __len__(self) -> int:
        return self._length

    def __iter__(self) -> Iterator[Document]:
        """Yield the documents. Without an id column, a row's id is its number, from 1."""
        if self._id_problem and not self._has_warned:
            self._has_warned = True
            warnings.warn(f"{self._id_problem} The rows are numbered instead.", stacklevel=2)
        for batch in self._spool:
            yield from self._documents(batch, self._own_ids(batch))

    def with_lasting_ids(self, stored: Stored | None = None) -> Iterator[Document]:
        """Return the documents with ids that hold across files.

        Row numbers would make one file's rows replace another's, so a row without an id gets a
        hash of its contents. Version 0.1 read some files otherwise: given `stored`, a row that
        the index holds under that version's id keeps it.
        """
        if self._id_problem:
            # Hashes instead would add second copies of the rows that came with sound ids before.
            raise ValueError(f"{self._id_problem} An index needs ids that last. {_ID_ADVICE}")
        return self._lasting(stored)

    def _lasting(self, stored: Stored | None) -> Iterator[Document]:
        found = self._found
        is_new = found.has_members or self._keeps_empty
        may_differ = self._was_read_otherwise and (found.is_survey or not self.id_column)
        with scratch_database() as scratch:
            hashes, keeper = Hashes(scratch, "hashes"), None
            if stored and may_differ and not is_new:
                keeper = IdKeeper(scratch, stored, self._former_rows())
            # A row is the same row in whichever file of a folder, and when its file is read alone.
            unhashed = {"file"} if found.has_members else None
            for batch in self._spool:
                ids = self._own_ids(batch)
                for n, (_, _, _, text, cells) in enumerate(() if self.id_column else batch):
                    own = {k: cells[k] for k in cells.keys() - unhashed} if unhashed else cells
                    ids[n] = hashes.of(text, own)
                if keeper:
                    ids = keeper.keep(ids, [place for _, place, _, _, _ in batch])
                yield from self._documents(batch, ids)

    def _former_rows(self) -> Iterator[tuple[str, str, dict[str, Any]]]:
        """Yield each row as version 0.1 read it, for each column that may have been the text."""
        read, aliases = self._found.former_rows or self._read, self._found.aliases
        named_before = Findings(aliases={new: old for old, new in aliases.items()})
        tidied = tidy_rows(read(), self._options.ignore_column, named_before)
        sample, rows = sample_rows(tidied, [], named_before)
        texts = columns.likely_text_columns(sample)
        if not self._is_guessed or len(texts) > 1:
            taken = [old for old, new in aliases.items() if new in self.text_columns]
            texts = [name for name in (*self.text_columns, *taken) if name in sample] or texts[:1]
        for cells, place, *_ in rows:
            for column in texts:
                if text := cell_text(cells, column, place):
                    others = {k: v for k, v in cells.items() if v is not None and k != column}
                    yield place, text, check_metadata(others, place)

    def _refuse_file_options(self) -> None:
        is_list = self.name == LIST_NAME
        for name, value in vars(self._options).items():
            is_for_files = name in ("encoding", "input_format", "sheet")
            if value and (is_for_files or (is_list and value != NO_ID_COLUMN)):
                raise ValueError(f"`{name}=` does not apply to {self.name}. Leave it out.")

    def _choose_text_columns(self, sample: Sample) -> list[str]:
        options, found = self._options, self._found
        wanted = [] if options.text_column is None else [options.text_column]
        for name in options.text_columns:
            is_whole = match_names(name, chain(sample, found.aliases))
            wanted += [name] if is_whole else map(str.strip, name.split(","))
        chosen = [columns.find_column(name, sample, found.aliases, self.name) for name in wanted]
        if not chosen:
            chosen = [
                columns.choose_text_column(sample, found.repeats, self.name, found.open_ended)
            ]
            if columns.reads_as_text(chosen[0]) and not (found.is_survey or self._keeps_empty):
                warnings.warn(
                    f"Took {chosen[0]!r} for the header of {self.name}. If the file has none, add "
                    'one, or read each line as a text with `input_format="text"`.',
                    stacklevel=2,
                )
        repeats = [(first, name) for name, first in found.repeats.items() if name in sample]
        groups = ([name, *(later for first, later in repeats if first == name)] for name in chosen)
        return list(dict.fromkeys(chain.from_iterable(groups)))

    def _choose_id_column(self, sample: Sample) -> str | None:
        wanted, aliases = self._options.id_column, self._found.aliases
        if wanted is not None:
            is_declined = wanted == NO_ID_COLUMN and wanted not in sample
            return None if is_declined else columns.find_column(wanted, sample, aliases, self.name)
        # A survey's question may read "Ticket ID" too, but it is the responses that are rows.
        questions = set(aliases.values())
        choices = columns.likely_id_columns([name for name in sample if name not in questions])
        if len(choices) > 1:
            self._id_problem = (
                f"It is unclear which column of {self.name} holds the ids: {list_names(choices)}."
            )
        return choices[0] if len(choices) == 1 else None

    def _check(self, rows: Iterable[TidyRow]) -> None:
        """Check each row, note the types of the columns, and put the rows aside."""
        batch: list[_Record] = []
        characters = 0
        with scratch_database() as seen:
            key = f"id PRIMARY KEY CHECK (length(id) <= {MAX_ID_CHARACTERS})"
            seen.execute(f"CREATE TABLE seen ({key}, place) WITHOUT ROWID")
            for number, row in enumerate(rows, 1):
                if record := self._record(number, row):
                    batch.append(record)
                    characters += row.size if row.is_plain else len(str(record))
                else:
                    self.skipped += 1
                    self.first_skipped = self.first_skipped or row.place
                if len(batch) == _BATCH_ROWS or characters >= _BATCH_CHARACTERS:
                    self._add(batch, seen)
                    batch, characters = [], 0
            self._add(batch, seen)
        if not self._length and not self._keeps_empty:
            raise ValueError(
                f"The column {self.text_column!r} of {self.name} has no text. "
                "Name another with `text_column=`."
            )
        if self.id_column is not None:
            self._types.pop(self.id_column, None)
        for name, column in self._types.items():
            if name not in self._found.repeats and (doubt := column.doubt()):
                warnings.warn(f"The column {name!r} is kept as text, because {doubt}", stacklevel=2)

    def _record(self, number: int, row: TidyRow) -> _Record | None:
        cells, place, size, is_plain, raw = row
        parts = [cell_text(cells, name, place) for name in self.text_columns]
        if self._found.has_members and self._is_guessed and self.text_column not in cells:
            # The files of a folder need not agree on what they call their text.
            own = [name for name in cells if column_key(name) in columns.TEXT_NAMES]
            if len(own) == 1:
                parts = [cell_text(cells, own[0], place)]
                del cells[own[0]]
        text = "\n\n".join([part for part in parts if part and part not in EXCEL_ERRORS])
        if self._keeps_empty:
            typed = raw.get(self.text_column) if raw and len(parts) == 1 else None
            if parts[0] and isinstance(typed, str):
                text = whole_characters(str(typed))
        elif not text:
            return None
        if len(text) > MAX_TEXT_CHARACTERS:
            check_text(text, f"{place}: the text")
        identifier = self.id_column and cell_text(cells, self.id_column, place)
        for name in self.text_columns:
            cells.pop(name, None)
        metadata = {name: cell for name, cell in cells.items() if cell is not None}
        # JSON takes at most six characters for one.
        if not is_plain or 6 * (size - len(text)) > MAX_METADATA_CHARACTERS:
            try:
                metadata = json.loads(to_json(check_metadata(metadata, f"{place}: the metadata")))
            except (TypeError, ValueError) as error:
                raise ValueError(f"{error} Leave a column out with `ignore_column=`.") from error
        return number, place, identifier, text, metadata

    def _add(self, batch: list[_Record], seen: sqlite3.Connection) -> None:
        if not batch:
            return
        if self.id_column is not None and (problem := self._check_ids(batch, seen)):
            if self._options.id_column is not None:
                raise ValueError(f"{problem} {_ID_ADVICE}")
            self._id_problem, self.id_column = problem, None
        cells = defaultdict(list)
        for _, _, _, _, metadata in batch:
            for name, cell in metadata.items():
                cells[name].append(cell)
        for name, values in cells.items():
            if name not in self._types:
                first = self._found.repeats.get(name, name)
                first = name if first in self.text_columns or first == self.id_column else first
                kind = self._types.setdefault(first, ColumnType(self._options.date_order))
                self._types[name] = kind
            self._types[name].observe(values)
        check_column_count(len(self._types), batch[-1][1])
        self._length += len(batch)
        self._spool.add(batch)

    def _check_ids(self, batch: list[_Record], seen: sqlite3.Connection) -> str | None:
        """Return what is wrong with the first id that cannot be one."""
        prefix, before = f"{self.name}, ", seen.total_changes
        rows = [(own, place.removeprefix(prefix)) for _, place, own, _, _ in batch]
        with suppress(sqlite3.IntegrityError):
            seen.executemany("INSERT INTO seen VALUES (?, ?)", rows)
        if seen.total_changes - before == len(batch):
            return None
        _, place, identifier, _, _ = batch[seen.total_changes - before]
        if identifier is None:
            return f"{place} has no {self.id_column!r}."
        if len(identifier) > MAX_ID_CHARACTERS:
            return f"{place} has an id past the limit of {MAX_ID_CHARACTERS:,} characters."
        (first,) = seen.execute("SELECT place FROM seen WHERE id = ?", (identifier,)).fetchone()
        return f"{place} repeats the id {identifier!r} of {first}, in {self.id_column!r}."

    def _own_ids(self, batch: list[_Record]) -> list[str]:
        return [own if self.id_column else str(number) for number, _, own, _, _ in batch]

    def _documents(self, batch: list[_Record], ids: list[str]) -> Iterator[Document]:
        readings = self._readings
        lists: dict[str, list[str]] = {}
        for name, first in self._found.repeats.items():
            if first not in self.text_columns and first != self.id_column:
                lists.setdefault(first, [first]).append(name)
        for identifier, (_, _, _, text, metadata) in zip(ids, batch, strict=True):
            metadata.pop(self.id_column, None)  # type: ignore[arg-type]
            for name in [name for name in metadata if name in readings]:
                if type(cell := metadata[name]) is str:
                    metadata[name] = readings[name](cell)
                    if metadata[name] is None:
                        del metadata[name]
            for first, names in lists.items():
                if values := [metadata[name] for name in names if name in metadata]:
                    metadata[first] = values
            yield Document(identifier, text, metadata)

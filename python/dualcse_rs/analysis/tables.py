"""Results as rows: in a notebook, in pandas and in files. Users' text stays text in each."""

import csv
import io
import json
import os
import tempfile
import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import islice
from pathlib import Path
from typing import Any, Literal, NamedTuple, TextIO

from .._extras import require
from ..files.document import flatten, to_json
from ..files.labels import FORMULA
from .display import spelled_out

FORMATS = (".csv", ".xlsx", ".jsonl", ".parquet")

_NOTEBOOK_ROWS = 50
_SHEET_ROWS, _SHEET_COLUMNS, _CELL_CHARACTERS = 1_048_576, 16_384, 32_767
_PARQUET_ROWS = 16_384


class Rows(NamedTuple):
    """A table whose rows are read once."""

    columns: Sequence[str]
    cells: Iterable[Sequence[Any]]


def with_metadata(
    columns: Sequence[str],
    fields: Sequence[str],
    rows: Iterable[tuple[Sequence[Any], Mapping[str, Any]]],
) -> Rows:
    """Put each row's own cells under `columns`, and then its metadata under `fields`."""
    taken = {name.casefold() for name in columns}
    renamed = [f"metadata.{name}" if name.casefold() in taken else name for name in fields]
    cells = ([*own, *map(dict(flatten(metadata)).get, fields)] for own, metadata in rows)
    return Rows([*columns, *renamed], cells)


class Tabular(ABC):
    """Shows as a table in a notebook, converts to pandas, and saves to a file."""

    @abstractmethod
    def _rows(self) -> Rows:
        """Return the flat form."""

    def _records(self) -> Iterator[Mapping[str, Any]]:
        """Yield the JSON form, which may nest."""
        columns, cells = self._rows()
        return (dict(zip(columns, row, strict=True)) for row in cells)

    def to_pandas(self) -> Any:
        """Return a data frame, with a column for each metadata field."""
        try:
            import pandas
        except ModuleNotFoundError:
            raise ImportError("This needs pandas. Run: pip install pandas") from None
        columns, cells = self._rows()
        return pandas.DataFrame(list(cells), columns=columns)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a .csv, .xlsx, .jsonl or .parquet file. It appears whole or not at all."""
        destination = check_destination(path, *FORMATS)
        suffix = destination.suffix.lower()

        def write(draft: Path) -> None:
            if suffix in (".csv", ".jsonl"):
                with draft.open("w", encoding="utf-8", newline="") as file:
                    self.write(file, "csv" if suffix == ".csv" else "json")
            else:
                (_write_workbook if suffix == ".xlsx" else _write_parquet)(self._rows(), draft)

        replace_file(destination, write)

    def write(self, stream: TextIO, form: Literal["csv", "json"]) -> None:
        """Write CSV that is safe in a spreadsheet, or one JSON object a line, to a text stream."""
        if form == "json":
            stream.writelines(json.dumps(record) + "\n" for record in self._records())
        else:
            columns, cells = self._rows()
            if isinstance(stream, io.TextIOWrapper):
                stream.reconfigure(encoding="utf-8", newline="")
            stream.write("\ufeff")  # Without it, Excel does not read UTF-8.
            writer = csv.writer(stream, quoting=csv.QUOTE_NONNUMERIC)
            writer.writerow(map(_guarded, columns))
            writer.writerows(map(_guarded, row) for row in cells)
        stream.flush()

    def _repr_html_(self) -> str:
        from .report import render

        columns, cells = self._rows()
        rows = list(islice(cells, _NOTEBOOK_ROWS + 1))
        shown = rows[:_NOTEBOOK_ROWS]
        return render("table.html", columns=columns, rows=shown, has_more=len(rows) > len(shown))


def check_destination(path: str | os.PathLike[str], *suffixes: str) -> Path:
    """Refuse, before any slow work, a path that cannot be written or holds something else.

    With several suffixes, the path must have one of them, since it chooses the format.
    """
    path = Path(path).expanduser()
    is_ours = path.suffix.lower() in suffixes
    if not path.absolute().parent.is_dir():
        raise FileNotFoundError(f"The folder {path.parent} does not exist. Create it first.")
    if len(suffixes) > 1 and not is_ours:
        raise ValueError(f"{path} must end in one of {', '.join(suffixes)}.")
    if path.is_dir() or (path.exists() and not is_ours):
        raise FileExistsError(f"{path} already exists. Name a new file, such as out{suffixes[0]}.")
    return path


def replace_file(path: Path, write: Callable[[Path], object]) -> None:
    """Write a draft beside a file, and put it in its place only when it is whole."""
    path = path.resolve()
    with tempfile.TemporaryDirectory(prefix=".draft-", dir=path.parent) as folder:
        draft = Path(folder, path.name)
        write(draft)
        draft.replace(path)


def _guarded(value: object) -> object:
    if isinstance(value, list):
        value = json.dumps(value, ensure_ascii=False)
    if not isinstance(value, str):
        return value
    text = spelled_out(value)
    return f"'{text}" if FORMULA.match(text) else text


def _as_text(value: object) -> str:
    return value if isinstance(value, str) else to_json(value)


def _write_workbook(rows: Rows, path: Path) -> None:
    from xlsxwriter import Workbook

    too_large = f"The table is too large for a sheet, with its {_SHEET_ROWS:,} rows and "
    too_large += f"{_SHEET_COLUMNS:,} columns. Save it as .csv or .parquet."
    if len(rows.columns) > _SHEET_COLUMNS:
        raise ValueError(too_large)
    cut = 0
    with Workbook(
        path, {"constant_memory": True, "tmpdir": path.parent, "use_zip64": True}
    ) as book:
        sheet, bold = book.add_worksheet(), book.add_format({"bold": True})
        sheet.freeze_panes(1, 0)
        for column, name in enumerate(rows.columns):
            sheet.set_column(column, column, 60 if name in ("text", "passage") else 16)
            sheet.write_string(0, column, name, bold)
        for number, row in enumerate(rows.cells, 1):
            if number == _SHEET_ROWS:
                raise ValueError(too_large)
            for column, value in enumerate(row):
                # A sheet's numbers keep fifteen digits.
                if isinstance(value, float) or (isinstance(value, int) and abs(value) < 10**15):
                    sheet.write(number, column, value)
                elif value is not None:
                    text = _as_text(value)
                    cut += len(text) > _CELL_CHARACTERS
                    sheet.write_string(number, column, text[:_CELL_CHARACTERS])
    if cut:
        warnings.warn(
            f"A sheet's cell holds {_CELL_CHARACTERS:,} characters, so {cut:,} were cut. "
            "Save as .csv or .parquet to keep them whole.",
            stacklevel=2,
        )


def _write_parquet(rows: Rows, path: Path) -> None:
    """A column's type is known only after its last row, so the rows wait on disk."""
    arrow, parquet = (require(name, extra="parquet") for name in ("pyarrow", "pyarrow.parquet"))
    found: list[set[type]] = [set() for _ in rows.columns]
    with tempfile.TemporaryFile("w+", encoding="utf-8", dir=path.parent) as waiting:
        for row in rows.cells:
            waiting.write(json.dumps(row) + "\n")
            for kinds, value in zip(found, row, strict=True):
                if value is not None:
                    is_huge = isinstance(value, int) and abs(value) >= 2**63
                    kinds.add(str if is_huge else type(value))
        types = [_column_type(kinds) for kinds in found]
        names = {bool: "bool", int: "int64", float: "float64", _as_text: "string"}
        schema = arrow.schema(zip(rows.columns, map(names.get, types), strict=True))
        waiting.seek(0)
        with parquet.ParquetWriter(path, schema) as writer:
            while batch := list(map(json.loads, islice(waiting, _PARQUET_ROWS))):
                columns = [
                    [None if value is None else convert(value) for value in column]
                    for convert, column in zip(types, zip(*batch, strict=True), strict=True)
                ]
                writer.write_table(arrow.table(columns, schema=schema))


def _column_type(kinds: set[type]) -> Callable[[Any], object]:
    if kinds in ({bool}, {int}):
        return next(iter(kinds))
    return float if kinds and all(issubclass(k, float) or k is int for k in kinds) else _as_text

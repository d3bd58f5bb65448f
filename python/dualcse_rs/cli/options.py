"""The flags that several commands share."""

import re
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from .console import err, note, progress_bar

if TYPE_CHECKING:
    from .. import Collection

Source = Annotated[
    str,
    typer.Argument(
        metavar="SOURCE",
        help="A table (CSV, Excel, JSON, Parquet), a text, mail or chat file, a folder or archive "
        "of them, an index, or - for standard input.",
    ),
]
Model = Annotated[
    str | None,
    typer.Option(
        "--model",
        metavar="MODEL",
        help='"multilingual", or a model\'s folder or Hugging Face name. [default: bundled]',
    ),
]
Where = Annotated[
    list[str] | None,
    typer.Option(
        "--where",
        metavar="FIELD=VALUE",
        help="Keep rows that match: stars=5, 'stars!=5', 'stars>=4' or 'date<2025-01-01'. "
        "All must hold, but = repeated for one field means any of the values.",
    ),
]
Contains = Annotated[
    list[str] | None,
    typer.Option(
        "--contains",
        metavar="WORDS",
        help="Keep texts that hold this word or phrase, in any case. May be repeated.",
    ),
]
Output = Annotated[
    Path | None,
    typer.Option(
        "--output",
        "-o",
        metavar="FILE",
        help="Write the rows to a .csv, .xlsx, .jsonl or .parquet.",
    ),
]
AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON object a line.")]
AsCsv = Annotated[bool, typer.Option("--csv", help="Print CSV that is safe in a spreadsheet.")]
Html = Annotated[
    Path | None,
    typer.Option("--html", metavar="FILE", help="Also write a report to open in a browser."),
]

TextColumn = Annotated[
    list[str] | None, typer.Option(metavar="NAME", help="The column of texts, if that is unclear.")
]
TextColumns = Annotated[
    list[str] | None,
    typer.Option(metavar="NAMES", help="Several columns of texts, with commas or repeated."),
]
IdColumn = Annotated[
    str | None, typer.Option(metavar="NAME", help="The column of ids, or 'none' to use none.")
]
IgnoreColumn = Annotated[
    list[str] | None, typer.Option(metavar="NAME", help="Leave a column out. May be repeated.")
]
Encoding = Annotated[
    str | None,
    typer.Option(metavar="NAME", help="Such as cp1252 or utf-16. [default: found from the file]"),
]
InputFormat = Annotated[
    Literal["csv", "json", "excel", "parquet", "text", "mail", "whatsapp"] | None,
    typer.Option(help="The file's format, if its name does not tell."),
]
Sheet = Annotated[str | None, typer.Option(metavar="NAME", help="The sheet of an Excel workbook.")]
DateOrder = Annotated[
    Literal["dmy", "mdy"] | None, typer.Option(help="How to read dates such as 01/02/2024.")
]


_READING = (
    *("text_columns", "id_column", "ignore_column"),
    *("encoding", "input_format", "sheet", "date_order"),
)
_OPERATORS = {">": "gt", ">=": "gte", "<": "lt", "<=": "lte"}


def open_source(context: typer.Context, **arguments: Any) -> "Collection":
    """Open a command's SOURCE by its flags for reading a file, and say what was read."""
    from .. import open as open_collection

    flags = context.params
    reading = {name: flags[name] for name in _READING if flags.get(name)}
    if named := flags.get("text_column"):
        reading["text_column"] = named[-1]
        if len(set(named)) > 1:
            warnings.warn(
                f"Only the last --text-column is read, {named[-1]!r}. "
                "To read several, use --text-columns.",
                stacklevel=2,
            )
    collection = open_collection(flags["source"], **reading, **arguments)
    if not collection.is_index:
        note(collection, "dim")
    return collection


def narrowing(context: typer.Context) -> dict[str, Any]:
    """Return a command's --where and --contains as arguments."""
    flags = context.params
    return {"where": parse_where(flags.get("where") or ()), "contains": flags.get("contains")}


def parse_where(flags: Iterable[str]) -> dict[str, Any]:
    """Turn flags such as `stars>=4` into a filter. `=` repeated for a field means one of."""
    where: dict[str, dict[str, Any]] = {}
    for flag in flags:
        match = re.fullmatch(r"([^<>=]+?)(!=|<=|>=|==|<|>|=)(.+)", flag, re.DOTALL)
        if match is None or match[1].endswith("!") or match[3][0] in "<>=":
            raise ValueError(
                f"--where {flag} is not a filter. Write FIELD=VALUE, or compare with !=, <, <=, > "
                "or >=, in quotes: --where 'stars>=4'."
            )
        field, sign, value = (part.strip() for part in match.groups())
        test = where.setdefault(field, {})
        if sign not in _OPERATORS:
            test.setdefault("ne" if sign == "!=" else "in", []).append(value)
        elif test.setdefault(_OPERATORS[sign], value) != value:
            raise ValueError(f"--where {field}{sign} is given twice. Keep one.")
    return where


@contextmanager
def encoding_bar(
    collection: "Collection", description: str, narrowed: dict[str, Any], *, prints: bool = False
) -> Iterator[None]:
    """Show how many of the texts that pass a filter are encoded. Say so if there are none."""
    total = collection.count(**narrowed)
    if not total:
        flags = " and ".join(f"--{name}" for name, value in narrowed.items() if value)
        note(f"No text matches {flags}." if flags else "The index is empty.")
    shown = None if collection.is_index else total
    if shown and err.is_terminal:
        _ = collection.model  # A download has a bar of its own, which must end first.
    with progress_bar(description, shown, beside_output=prints) as collection.progress:
        yield

"""The flags that several commands share."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from .console import counted, note

if TYPE_CHECKING:
    from ..files.document_file import DocumentFile, ReadOptions

Source = Annotated[
    str,
    typer.Argument(
        metavar="SOURCE",
        help="A CSV, TSV, JSON, JSON Lines, Excel, Parquet or text file, an index, "
        "or - for standard input.",
    ),
]
Model = Annotated[
    str | None,
    typer.Option(
        "--model", metavar="MODEL", help="A model's folder or Hugging Face name. [default: bundled]"
    ),
]
Where = Annotated[
    list[str] | None,
    typer.Option(
        "--where",
        metavar="FIELD=VALUE",
        help="Keep rows that match: stars=5, 'stars>=4' or 'date<2025-01-01'. All must hold, "
        "but = repeated for one field means any of the values.",
    ),
]
AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON object a line.")]
AsCsv = Annotated[bool, typer.Option("--csv", help="Print CSV that is safe in a spreadsheet.")]
Html = Annotated[
    Path | None,
    typer.Option("--html", metavar="FILE", help="Also write a report to open in a browser."),
]

TextColumn = Annotated[
    str | None, typer.Option(metavar="NAME", help="The column of texts, if that is unclear.")
]
IdColumn = Annotated[
    str | None, typer.Option(metavar="NAME", help="The column of ids, or 'none' to use none.")
]
IgnoreColumn = Annotated[
    list[str] | None, typer.Option(metavar="NAME", help="Leave a column out. May be repeated.")
]
Encoding = Annotated[
    str | None, typer.Option(metavar="NAME", help="Such as cp1252 or utf-16. [default: utf-8]")
]
InputFormat = Annotated[
    Literal["csv", "json", "excel", "parquet", "text"] | None,
    typer.Option(help="The file's format, if its name does not tell."),
]
Sheet = Annotated[str | None, typer.Option(metavar="NAME", help="The sheet of an Excel workbook.")]
DateOrder = Annotated[
    Literal["dmy", "mdy"] | None, typer.Option(help="How to read dates such as 01/02/2024.")
]


def read_options(context: typer.Context) -> "ReadOptions":
    """Collect a command's flags for reading a file."""
    from dataclasses import fields

    from ..files.document_file import ReadOptions

    given = {field.name: context.params.get(field.name) for field in fields(ReadOptions)}
    return ReadOptions(
        **{name: value for name, value in given.items() if value not in (None, (), [])}
    )


def describe(file: "DocumentFile | None") -> None:
    """Say what was read from a file, and what was skipped."""
    if file is None:
        return
    ids = "" if file.id_column is None else f", ids from {file.id_column!r}"
    note(f"{file.name}: {counted(len(file), 'text')} from {file.text_column!r}{ids}.", "dim")
    if file.first_skipped:
        place = file.first_skipped.removeprefix(f"{file.name}, ")
        note(f"Skipped {counted(file.skipped, 'row')} without text (the first: {place}).", "yellow")


def nothing_found(where: list[str] | None) -> str:
    """Say why a collection has no texts."""
    return "No text matches --where." if where else "The index is empty."

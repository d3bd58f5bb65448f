"""Sends results where the flags say: to the terminal, to standard output or to a file."""

import json
import sys
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import typer
from rich import box
from rich.table import Table
from rich.text import Text

from ..analysis.display import around
from .console import note, plain

if TYPE_CHECKING:
    from ..analysis.tables import Tabular

_NUMERIC = ("score", "implicitness", "threshold", "precision", "recall", "rows", "yes", "count")
_STYLES = {"explicit": "cyan", "states": "cyan", "implicit": "magenta", "implies": "magenta"}


class Destination:
    """A command's --json, --csv, --output and --html, checked before any slow work."""

    def __init__(self, context: typer.Context) -> None:
        from ..analysis.tables import FORMATS, check_destination

        flags = context.params
        self._path: str | None = flags.get("output_file")
        self._form: Literal["json", "csv"] | None = (
            "json" if flags.get("as_json") else "csv" if flags.get("as_csv") else None
        )
        if flags.get("as_json") and flags.get("as_csv"):
            raise ValueError("Pass either --json or --csv, not both.")
        if self._form and self._path:
            raise ValueError(f"--output takes its format from its name. Leave out --{self._form}.")
        self.prints_rows = self._form is not None
        self.takes_rows = self.prints_rows or self._path is not None
        read = [Path(flags[n]) for n in ("source", "labels", "statements_file") if flags.get(n)]
        for name, suffixes in (("output_file", FORMATS), ("html", (".html",))):
            if flags.get(name):
                path = check_destination(flags[name], *suffixes)
                if path.exists() and any(p.exists() and p.samefile(path) for p in read):
                    raise FileExistsError(f"{path} is being read. Name another file to write.")

    def send(self, rows: "Tabular") -> None:
        """Write the rows, if a flag asks for them."""
        if self._form:
            rows.write(sys.stdout, self._form)
        elif self._path:
            rows.save(self._path)
            note(f"Wrote {self._path}.", "dim")


def write_json(records: Iterable[Mapping[str, Any]]) -> None:
    for record in records:
        sys.stdout.write(json.dumps(record) + "\n")
    sys.stdout.flush()


def new_table(*columns: str, numeric: Sequence[str] = ()) -> Table:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False, collapse_padding=True)
    for name in columns:
        is_numeric = name in _NUMERIC or name in numeric
        table.add_column(
            name,
            justify="right" if is_numeric else "left",
            no_wrap=is_numeric or name in ("view", "tag"),
            overflow="fold",
        )
    return table


def label(word: str) -> Text:
    """Colour the name of a view or a tag."""
    return Text(word, style=_STYLES.get(word, ""))


def excerpt(text: str, passage: str) -> Text:
    """Show a passage within a little of its text, set off by marks if it is not all of it."""
    before, passage, after = around(text, passage)
    if not (before or after):
        return plain(passage)
    return Text.assemble(plain(before, "dim"), plain(f"«{passage}»", "bold"), plain(after, "dim"))

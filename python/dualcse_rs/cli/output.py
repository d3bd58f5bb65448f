"""Writes results as a table, JSON Lines or CSV. Users' text stays text in each."""

import csv
import io
import json
import sys
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal

from rich import box
from rich.table import Table
from rich.text import Text

from .console import plain

Format = Literal["table", "json", "csv"]

_FORMULA_STARTS = tuple("=+-@\uff1d\uff0b\uff0d\uff20")
_CONTEXT_CHARACTERS = 80
_NUMERIC = ("score", "implicitness", "threshold", "precision", "recall", "rows", "yes")
_STYLES = {"explicit": "cyan", "states": "cyan", "implicit": "magenta", "implies": "magenta"}


def choose_format(*, as_json: bool, as_csv: bool) -> Format:
    if as_json and as_csv:
        raise ValueError("Pass either --json or --csv, not both.")
    return "json" if as_json else "csv" if as_csv else "table"


def write_json(records: Iterable[Mapping[str, Any]]) -> None:
    for record in records:
        sys.stdout.write(json.dumps(record) + "\n")
    sys.stdout.flush()


def write_csv(
    columns: Sequence[str],
    fields: Sequence[str],
    rows: Iterable[tuple[Sequence[Any], Mapping[str, Any]]],
) -> None:
    """Write each row's own cells under `columns`, and then its metadata under `fields`."""
    from ..files.document import flatten

    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", newline="")
    sys.stdout.write("\ufeff")  # Without it, Excel does not read UTF-8.
    writer = csv.writer(sys.stdout, quoting=csv.QUOTE_NONNUMERIC)
    taken = {name.casefold() for name in columns}
    renamed = [f"metadata.{name}" if name.casefold() in taken else name for name in fields]
    writer.writerow(map(_safe_cell, [*columns, *renamed]))
    for cells, metadata in rows:
        values = dict(flatten(metadata))
        writer.writerow(map(_safe_cell, [*cells, *map(values.get, fields)]))
    sys.stdout.flush()


def _safe_cell(value: object) -> object:
    if isinstance(value, list):
        value = json.dumps(value, ensure_ascii=False)
    if not isinstance(value, str):
        return value
    text = plain(value).plain
    return f"'{text}" if text.lstrip().startswith(_FORMULA_STARTS) else text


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
    before, _, after = text.partition(passage)
    if not (before.strip() or after.strip()):
        return plain(passage)
    if len(before) > _CONTEXT_CHARACTERS:
        before = "... " + before[-_CONTEXT_CHARACTERS:].split(" ", 1)[-1]
    if len(after) > _CONTEXT_CHARACTERS:
        after = after[:_CONTEXT_CHARACTERS].rsplit(" ", 1)[0] + " ..."
    parts = ((before, "dim"), (f"«{passage}»", "bold"), (after, "dim"))
    return Text.assemble(*(plain(part.replace("\n", " "), style) for part, style in parts))

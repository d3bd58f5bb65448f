"""The labels file: whether a text says a statement. Tagging, tuning and training all read it.

It has a row for each label, and grows at its end, so a later row overrides an earlier one. A
table with a column named after each statement, such as an export of tags, is read too.
"""

import csv
import io
import json
import math
import os
import re
import threading
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from pathlib import Path
from typing import Any, NamedTuple

from .columns import (
    SAMPLE_ROWS,
    TEXT_NAMES,
    choose_text_column,
    column_key,
    is_blank,
    list_names,
    match_names,
)
from .document import check_text
from .tables import Row, read_rows

# What a spreadsheet would run. Apostrophes count too, so taking one off gives the text back.
FORMULA = re.compile(r"'*\s*[=+\-@\uff1d\uff0b\uff0d\uff20]")

_COLUMNS = ("statement", "label", "id", "text", "sample", "model", "log_odds")
_ANSWERS = {
    **dict.fromkeys(("yes", "y", "true", "1", "1.0", "states", "implies"), True),
    **dict.fromkeys(("no", "n", "false", "0", "0.0", "neither"), False),
}
_WRITTEN = {True: "yes", False: "no", None: ""}
_WRITABLE = (".csv", ".jsonl", "")
_writing = threading.Lock()

FilePath = str | os.PathLike[str]


class Label(NamedTuple):
    """One answer. `holds` is None where it takes an earlier one back.

    `sample` marks a label from a counting sample, and identifies the documents that it was drawn
    from. `model` names the model that answered, and is empty for a person.
    """

    statement: str
    holds: bool | None
    id: str
    text: str
    sample: str = ""
    model: str = ""
    log_odds: float | None = None


def read_labels(
    path: FilePath,
    statements: Sequence[str] | None = None,
    *,
    text_column: str | None = None,
    encoding: str | None = None,
    with_models: bool = False,
) -> list[Label]:
    """Return the labels that stand: people's, and on request a model's where no person gave one."""
    standing: dict[tuple[str, str, str, bool], Label] = {}
    for label in read_history(path, statements, text_column=text_column, encoding=encoding):
        standing[label.statement, label.id, label.text, bool(label.model)] = label
    standing = {key: label for key, label in standing.items() if label.holds is not None}
    return [
        label
        for key, label in standing.items()
        if not label.model or (with_models and (*key[:3], False) not in standing)
    ]


def read_history(
    path: FilePath,
    statements: Sequence[str] | None = None,
    *,
    text_column: str | None = None,
    encoding: str | None = None,
) -> list[Label]:
    """Return every label in the order given: of some statements, spelled as asked, or of all."""
    path = Path(path).expanduser()
    if path.is_file() and not path.stat().st_size:
        return []
    expect = (*_COLUMNS[:4], *TEXT_NAMES, *(statements or ()))
    rows = read_rows(path, encoding=None if _is_ours(path) else encoding, expect=expect)
    head = list(islice(rows, SAMPLE_ROWS))
    if not head:
        return []
    names = list(dict.fromkeys(name for row in head for name in row.cells))
    if _is_listed(names):
        texts = _texts(head, text_column, path, _COLUMNS)
        return list(_listed(chain(head, rows), names, statements, texts))
    return _tabled([*head, *rows], statements, text_column, path)


def _is_listed(names: Sequence[str]) -> bool:
    return bool(match_names("statement", names) and match_names("label", names))


def _texts(rows: Sequence[Row], wanted: str | None, path: Path, taken: Iterable[str]) -> str:
    """Return the column of texts, which is not `taken`: the source's own if it is there."""
    others = set(map(column_key, taken)) - {"text"}
    sample: dict[str, list[Any]] = {}
    for cells, _ in rows[:SAMPLE_ROWS]:
        for name, cell in cells.items():
            if column_key(name) not in others:
                sample.setdefault(name, []).extend([] if is_blank(cell) else [cell])
    if not sample:
        raise ValueError(f"{path} needs a column named 'text', with the labelled texts.")
    named = match_names(wanted or "text", sample) or match_names("text", sample)
    return named[0] if named else choose_text_column(sample, {}, str(path))


def _listed(
    rows: Iterable[Row], names: Sequence[str], statements: Sequence[str] | None, texts: str
) -> Iterator[Label]:
    column = {own: next(iter(match_names(own, names)), own) for own in _COLUMNS}
    asked: dict[str, list[str]] = {}
    for row in rows:
        statement, key, sample, model, odds = (
            _cell(row, column[name]) for name in ("statement", "id", "sample", "model", "log_odds")
        )
        holds = _answer(row, column["label"])
        if is_blank(statement) or is_blank(_cell(row, texts)):
            if holds is not None:
                raise ValueError(f"{row.place}: a label needs its statement and its text.")
            continue
        if statement not in asked:
            asked[statement] = [statement] if statements is None else _like(statement, statements)
        # A column of the user's own may be named `model` too, but then it has no log-odds.
        log_odds = _log_odds(odds, row) if model and odds else None
        text = check_text(_cell(row, texts), f"{row.place}: the text")
        for name in asked[statement]:
            yield Label(name, holds, key, text, sample.strip(), model if odds else "", log_odds)


def _tabled(
    rows: Sequence[Row], statements: Sequence[str] | None, text_column: str | None, path: Path
) -> list[Label]:
    names = list(dict.fromkeys(name for row in rows for name in row.cells))
    if statements is None:
        columns = [(_unguarded(name), name) for name in names if _holds_labels(name, rows)]
    else:
        columns = [(s, name) for name in names for s in _like(_unguarded(name), statements)]
    if not columns:
        such = f", such as {statements[0]!r}" if statements else ""
        raise ValueError(
            f"{path} has no labels under a column named after a statement{such}, nor the columns "
            f"'statement' and 'label'. Its columns are: {list_names(names)}."
        )
    texts = _texts(rows, text_column, path, ["id", *(name for _, name in columns)])
    ids = next(iter(match_names("id", names)), "id")
    return [
        Label(statement, holds, _cell(row, ids), check_text(text, f"{row.place}: the text"))
        for row in rows
        if not is_blank(text := _cell(row, texts))
        for statement, name in columns
        if (holds := _answer(row, name)) is not None
    ]


def _holds_labels(name: str, rows: Sequence[Row]) -> bool:
    """Tell a statement's column from metadata, such as `verified`, and from scores."""
    answers = {_cell(row, name).strip().lower() for row in rows} - {""}
    is_sentence = " " in name.strip() or not name.isascii()
    is_scores = name.endswith("score)")
    return is_sentence and not is_scores and bool(answers) and answers <= _ANSWERS.keys()


def _like(spelling: str, statements: Sequence[str]) -> list[str]:
    """Return the statement that is spelled so, or else those that are but for case or a stop."""
    if spelling in statements:
        return [spelling]
    key = column_key(spelling).rstrip(".")
    return [statement for statement in statements if column_key(statement).rstrip(".") == key]


def _cell(row: Row, name: str) -> str:
    cell = row.cells.get(name)
    if isinstance(cell, float) and cell.is_integer():
        cell = int(cell)
    return "" if cell is None else _unguarded(str(cell))


def _unguarded(text: str) -> str:
    return text[1:] if text.startswith("'") and FORMULA.match(text) else text


def _answer(row: Row, name: str) -> bool | None:
    cell = _cell(row, name).strip()
    if cell and cell.lower() not in _ANSWERS:
        raise ValueError(
            f"{row.place}: {cell[:60]!r} under {name!r} is not a label. "
            "Write yes or no, or states, implies or neither, or leave the cell empty."
        )
    return _ANSWERS.get(cell.lower())


def _log_odds(cell: str, row: Row) -> float:
    try:
        if math.isfinite(number := float(cell.replace(",", "."))):
            return number
    except ValueError:
        pass
    raise ValueError(f"{row.place}: {cell[:60]!r} under 'log_odds' is not a number.")


def append_labels(path: FilePath, labels: Iterable[Label], encoding: str | None = None) -> None:
    """Add labels to a file, or begin it. They are all on disk when this returns, or none is.

    With no labels, it checks that the file can take them.
    """
    path = Path(path).expanduser()
    if path.suffix.lower() not in _WRITABLE:
        raise ValueError(f"New labels go into a .csv or .jsonl file, not {path}. {_ANOTHER}")
    if not path.absolute().parent.is_dir():
        raise FileNotFoundError(f"The folder {path.parent} does not exist. Create it first.")
    records = [{**label._asdict(), "label": _WRITTEN[label.holds]} for label in labels]
    with _writing:
        if not path.exists() or not path.stat().st_size:
            columns = list(_COLUMNS)
            _append(path, _header(path, columns))
        else:
            columns = _own_columns(path) or _restore(path, encoding)
        _append(path, _lines(path, columns, records))


_ANOTHER = "Give `labels=` this file and then a new one, such as labels.csv, to take them."


def _is_json(path: Path) -> bool:
    return path.suffix.lower() == ".jsonl"


def _is_ours(path: Path) -> bool:
    return path.is_file() and path.suffix.lower() in _WRITABLE and bool(_own_columns(path))


def _own_columns(path: Path) -> list[str] | None:
    """Return the columns of a file that is still laid out as it was written here."""
    with path.open("rb") as file:
        first = file.readline(1 << 16)
    if _is_json(path):
        return list(_COLUMNS) if first.startswith(b'{"statement": ') else None
    if not first.startswith(_header(path, _COLUMNS).rstrip()):
        return None
    return next(csv.reader([first.decode("utf-8-sig", "replace")]))


def _restore(path: Path, encoding: str | None) -> list[str]:
    """Lay out again a file that a spreadsheet has saved. Columns of the user's own are kept."""
    rows = list(read_rows(path, encoding=encoding, expect=_COLUMNS))
    names = list(dict.fromkeys(name for row in rows for name in row.cells))
    if rows and not _is_listed(names):
        raise ValueError(f"{path} has no columns 'statement' and 'label' to add to. {_ANOTHER}")
    if not rows and b"statement" not in path.read_bytes().replace(b"\0", b"").lower():
        raise ValueError(f"{path} is not a file of labels. {_ANOTHER}")
    own = {found: name for name in _COLUMNS for found in match_names(name, names)[:1]}
    if rows and "text" not in own.values():
        own[_texts(rows, None, path, _COLUMNS)] = "text"
    columns = [*_COLUMNS, *(name for name in names if name not in own)]
    records = [{own.get(name, name): _cell(row, name) for name in names} for row in rows]
    path = path.resolve()
    draft = path.with_name(f".{os.urandom(8).hex()}{path.suffix}")
    try:
        _append(draft, _header(path, columns) + _lines(path, columns, records))
        draft.chmod(path.stat().st_mode)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
    return columns


def _header(path: Path, columns: Sequence[str]) -> bytes:
    # Without the mark at its start, Excel does not read UTF-8.
    names = {name: name for name in columns}
    return b"" if _is_json(path) else "\ufeff".encode() + _lines(path, columns, [names])


def _lines(path: Path, columns: Sequence[str], records: Iterable[dict[str, Any]]) -> bytes:
    rows = [[_guarded(record.get(name)) for name in columns] for record in records]
    if _is_json(path):
        return "".join(json.dumps(dict(zip(columns, r, strict=True))) + "\n" for r in rows).encode()
    lines = io.StringIO()
    csv.writer(lines).writerows(rows)
    return lines.getvalue().encode()


def _guarded(cell: object) -> object:
    if not isinstance(cell, str):
        return cell
    text = cell.replace("\0", "\\x00")
    return f"'{text}" if FORMULA.match(text) else text


def _append(path: Path, data: bytes) -> None:
    """Write in one call, so that a kill cannot tear a row, nor another process split one."""
    with path.open("a+b", buffering=0) as file:
        if end := file.seek(0, os.SEEK_END):
            file.seek(-1, os.SEEK_END)
            if data and file.read(1) != b"\n":
                data = b"\n" + data
        try:
            while data:
                data = data[file.write(data) :]
            os.fsync(file.fileno())
        except OSError as error:
            file.truncate(end)
            raise OSError(error.errno, error.strerror, str(path)) from error

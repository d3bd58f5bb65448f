"""Reads JSON Lines, and JSON that holds a list of records."""

import json
from collections.abc import Collection, Iterator
from decimal import Decimal
from itertools import chain, islice
from typing import Any

import ijson  # type: ignore[import-untyped]

from .columns import count_expected
from .document import MAX_LINE_CHARACTERS
from .source import Row, Source

_MAX_NESTING = 64
_Events = Iterator[tuple[int, str, Any]]


def read_json(source: Source, expect: Collection[str]) -> Iterator[Row]:
    """Return the records of JSON Lines, of a JSON list, or of the list inside a JSON object."""
    first, second = islice(
        chain(filter(str.strip, source.pieces(MAX_LINE_CHARACTERS)), ["", ""]), 2
    )
    is_list = first.lstrip().startswith("[")
    is_named_lines = source.path.suffix.lower() in (".jsonl", ".ndjson")
    has_object_lines = second and first.endswith(("\n", "\r")) and first.rstrip().endswith("}")
    if not first or (not is_list and (is_named_lines or has_object_lines)):
        return _read_lines(source)
    return _read_document(source, expect, is_list=is_list)


def _read_lines(source: Source) -> Iterator[Row]:
    for number, line in enumerate(source.lines(), 1):
        if line.strip():
            place = f"{source.name}, line {number}"
            try:
                record = json.loads(line)
            except RecursionError as error:
                raise ValueError(f"{place} is nested too deeply. Flatten it.") from error
            except ValueError as error:
                reason = getattr(error, "msg", error)
                raise ValueError(
                    f"{place} is not valid JSON ({reason}). Each line must hold one whole object."
                ) from error
            yield _row(record, place)


def _read_document(source: Source, expect: Collection[str], *, is_list: bool) -> Iterator[Row]:
    number = 0
    try:
        key = None if is_list else _find_list(source, expect)
        for number, record in enumerate(_records(_events(source), key, is_list=is_list), 1):
            yield _row(record, f"{source.name}, item {number}")
    except ijson.JSONError as error:
        reason = " ".join(str(error).replace("(right here) ------^", "").split())
        where = f" after item {number}" if number else ""
        raise ValueError(
            f"{source.name} is not valid JSON{where} ({reason}). Mend it, or export it again."
        ) from error


def _find_list(source: Source, expect: Collection[str]) -> str | None:
    """Return the key of the top object that holds the records, or None if it is itself one."""
    lists: dict[str, bool] = {}
    key, in_list = "", False
    for depth, event, value in _events(source):
        if depth == 1 and event == "map_key":
            key = value
        elif depth == 1:
            in_list = event == "start_array"
            if event == "string" and value and count_expected([key], expect):
                lists[""] = True
        elif depth == 3 and in_list and event == "map_key" and not lists.get(key):
            lists[key] = count_expected([value], expect) > 0
    likely = [key for key, has_expected in lists.items() if has_expected] or list(lists)
    keys = [key for key in likely if key]
    if len(keys) > 1:
        raise ValueError(
            f"{source.name} holds several lists of records ({', '.join(keys)}). "
            "Save the one to read as a file of its own."
        )
    return keys[0] if keys else None


def _records(events: _Events, key: str | None, *, is_list: bool) -> Iterator[Any]:
    record_depth = 1 if is_list else 0 if key is None else 2
    builder = ijson.ObjectBuilder()
    wanted = key is None
    for depth, event, value in events:
        if key is not None and depth == 1 and event == "map_key":
            wanted = value == key
        if wanted and depth >= record_depth:
            builder.event(event, float(value) if isinstance(value, Decimal) else value)
            if depth == record_depth and not event.startswith("start_"):
                yield builder.value
                builder = ijson.ObjectBuilder()


def _events(source: Source) -> _Events:
    """Yield the parser's events, each with the number of lists and objects around it."""
    depth = 0
    for event, value in ijson.basic_parse(_Utf8Reader(source), multiple_values=True):
        depth -= event.startswith("end_")
        yield depth, event, value
        depth += event.startswith("start_")
        if depth > _MAX_NESTING:
            raise ValueError(f"{source.name} is nested too deeply. Flatten it.")


class _Utf8Reader:
    def __init__(self, source: Source) -> None:
        self._pieces = source.pieces(8192)

    def read(self, size: int) -> bytes:
        return next(self._pieces, "").encode() if size else b""


def _row(record: object, place: str) -> Row:
    if isinstance(record, dict):
        return Row(record, place)
    if isinstance(record, str) or record is None:
        return Row({"text": record}, place)
    raise ValueError(f'{place} is not a record. Write it as an object, such as {{"text": "..."}}.')

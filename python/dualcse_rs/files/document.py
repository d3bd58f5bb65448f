"""A text with its id and metadata, and the limits and checks that each must pass."""

import json
import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from typing import Any

import numpy as np

MAX_TEXT_CHARACTERS = 1_000_000
MAX_ID_CHARACTERS = 1_000
MAX_METADATA_CHARACTERS = 1_000_000
MAX_METADATA_NESTING = 16
MAX_COLUMNS = 20_000
MAX_LINE_CHARACTERS = 16_000_000
MAX_MESSAGE_BYTES = 256 << 20
MAX_UNPACKED_BYTES = 4 << 30
FREELY_UNPACKED_BYTES = 128 << 20
MAX_PACKING_RATIO = 100  # Past what is unpacked freely. Real exports pack 3 to 30 times.
FREELY_UNPACKED_WORKBOOK_BYTES = 32 << 20
MAX_SHEET_ROWS = 2_000_000  # Excel ends at 1,048,576.
MAX_SHEET_CELLS = 20_000_000
MAX_UNUSED_WORKBOOK_PARTS = 500_000
MAX_DIMENSIONS = 16_384
MAX_K = 100_000


_SCALARS = frozenset([str, int, bool, type(None)])
_BATCH_DOCUMENTS = 512
_BATCH_CHARACTERS = 500_000


@dataclass(frozen=True)
class Document:
    """A text, its id and its metadata."""

    id: str
    text: str
    metadata: dict[str, Any]


def check_id(value: object, name: str) -> str:
    """Return `value` if it can be an id."""
    return _check_string(value, name, MAX_ID_CHARACTERS)


def check_text(value: object, name: str) -> str:
    """Return `value` if it can be searched, or searched for."""
    return _check_string(value, name, MAX_TEXT_CHARACTERS)


def _check_string(value: object, name: str, limit: int) -> str:
    if not isinstance(value, str):
        raise TypeError(f"{name} must be a string, not {type(value).__name__}.")
    if len(value) > limit:
        raise ValueError(f"{name} has {len(value):,} characters, past the limit of {limit:,}.")
    if not value or value.isspace():
        raise ValueError(f"{name} is empty.")
    _check_unicode(value, name)
    return str(value)


def _check_unicode(value: str, name: str) -> None:
    try:
        value.encode()
    except UnicodeEncodeError as error:
        raise ValueError(
            f"{name} holds {value[error.start]!a}, which is half of a character. Remove it."
        ) from error


def check_metadata(value: object, name: str) -> dict[str, Any]:
    """Return a copy of `value` in JSON's types: dates become ISO strings, and NaN None."""
    if value is None:
        return {}
    if not isinstance(value, Mapping):
        raise TypeError(f"{name} must be a dict, not {type(value).__name__}.")
    too_large = f"{name} is past the limit of {MAX_METADATA_CHARACTERS:,} characters as JSON."
    items = 0

    def convert(item: Any, depth: int) -> Any:
        nonlocal items
        items += 1
        if items > MAX_METADATA_CHARACTERS:
            raise ValueError(too_large)
        if type(item) in _SCALARS:
            return item
        if not isinstance(item, Mapping | list | tuple | np.ndarray) or _is_boxed(item):
            return plain_value(item, name)
        if depth == MAX_METADATA_NESTING:
            raise ValueError(f"{name} is nested past the limit of {MAX_METADATA_NESTING} levels.")
        if not isinstance(item, Mapping):
            return [convert(element, depth + 1) for element in item]
        for key in item:
            if not isinstance(key, str):
                raise TypeError(f"{name} has the key {key!r}. Keys must be strings.")
        return {key: convert(element, depth + 1) for key, element in item.items()}

    metadata: dict[str, Any] = convert(value, 0)
    written = to_json(metadata)
    if len(written) > MAX_METADATA_CHARACTERS:
        raise ValueError(too_large)
    _check_unicode(written, name)
    return metadata


def plain_value(value: Any, name: str) -> str | int | float | None:
    """Return a single value as JSON holds it."""
    if _is_boxed(value):
        value = value[()]
    if isinstance(value, np.datetime64):
        value = value.astype("datetime64[us]")
    if isinstance(value, np.generic):
        value = value.item()
    if value is None or isinstance(value, str | int):
        return value
    if isinstance(value, float | Decimal):
        if math.isinf(value):
            raise ValueError(f"{name} holds infinity. Use a finite number or None.")
        return None if math.isnan(value) else float(value)
    if type(value).__name__ in ("NAType", "NaTType"):  # What pandas puts in an empty cell.
        return None
    if isinstance(value, date):
        return value.isoformat()
    raise TypeError(
        f"{name} holds a value of type {type(value).__name__}. "
        "Use text, numbers, booleans, dates, lists and dicts."
    )


def _is_boxed(value: object) -> bool:
    return isinstance(value, np.ndarray) and value.ndim == 0


def flatten(metadata: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Yield checked metadata as fields, with dots in the names of nested ones."""
    for key, value in metadata.items():
        if isinstance(value, dict):
            yield from flatten(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value


to_json = json.JSONEncoder(ensure_ascii=False, separators=(",", ":")).encode


def in_batches(documents: Iterable[Document]) -> Iterator[list[Document]]:
    """Group documents so that a group takes little memory, and seconds to encode."""
    batch: list[Document] = []
    characters = 0
    for document in documents:
        batch.append(document)
        characters += len(document.text)
        if len(batch) == _BATCH_DOCUMENTS or characters >= _BATCH_CHARACTERS:
            yield batch
            batch, characters = [], 0
    if batch:
        yield batch

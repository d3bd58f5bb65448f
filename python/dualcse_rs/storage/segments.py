"""Segments: files of vectors that never change, each with a cache of its codes.

They are safetensors, written in pieces and read by memory map, which that library does not offer.
"""

import json
import math
import mmap
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .. import _core
from ..arrays.checks import Floats
from ..arrays.prepared import CODES_VERSION
from ..retrieval.passages import Keys, Mask, Part, Passages
from .integrity import DamagedError, Record

FOLDER = "segments"

_VIEWS = ("explicit", "implicit")
_DTYPES = {"F32": "<f4", "I32": "<i4", "I64": "<i8", "U8": "u1"}
_ALIGNMENT = 64
_MAX_HEADER_BYTES = 4096
_PIECE_BYTES = 1 << 20


class Entry(NamedTuple):
    """A row of the `segments` table. The segment has the keys from `first_key` to `last_key`."""

    number: int
    first_key: int
    last_key: int
    rows: int
    dead_rows: int
    codes_version: int

    @property
    def live_rows(self) -> int:
        return self.rows - self.dead_rows


@dataclass(frozen=True)
class Segment:
    """A mapped segment. `records` are of its vectors and, if they are usable, its codes."""

    entry: Entry
    passages: Passages
    records: list[Record]
    live: Mask | None = None

    def rows_with(self, keys: Keys) -> Mask:
        own = keys[(keys >= self.entry.first_key) & (keys <= self.entry.last_key)]
        return (
            np.isin(self.passages.documents, own) if len(own) else np.zeros(self.entry.rows, bool)
        )


def file_names(number: int) -> tuple[str, str]:
    """Return the names of a segment's vectors and codes."""
    return f"{FOLDER}/{number:08}.safetensors", f"{FOLDER}/{number:08}.codes.safetensors"


def write_segment(vectors_path: Path, codes_path: Path, parts: Sequence[Part]) -> int:
    """Write the rows that each part's mask keeps, a piece at a time. Return their number."""
    rows = sum(len(part) if keep is None else int(keep.sum()) for part, keep in parts)
    views, dim = len(parts[0][0].vectors), parts[0][0].vectors[0].shape[1]
    step = max(1, _PIECE_BYTES // (4 * dim))

    def pieces(pick: Callable[[Passages], NDArray[Any]]) -> Iterator[NDArray[Any]]:
        for part, keep in parts:
            for start in range(0, len(part), step):
                piece = pick(part)[start : start + step]
                yield piece if keep is None else piece[keep[start : start + step]]

    def view(number: int) -> _Tensor:
        return _Tensor("F32", (rows, dim), pieces(lambda part: part.vectors[number]))

    tensors = {name: view(number) for number, name in enumerate(_VIEWS[:views])}
    padding = -rows * dim * views % 2  # The keys that follow need an 8-byte boundary.
    tensors["padding"] = _Tensor("I32", (padding,), [np.zeros(padding, np.int32)])
    tensors["documents"] = _Tensor("I64", (rows,), pieces(lambda part: part.documents))
    tensors["spans"] = _Tensor("I32", (rows, 2), pieces(lambda part: part.spans))
    _write_tensors(vectors_path, tensors)
    write_codes(codes_path, [_map_tensors(vectors_path)[name] for name in _VIEWS[:views]])
    return rows


def write_codes(path: Path, vectors: Sequence[Floats]) -> None:
    """Compute the codes straight into their file, so that they never sit in memory."""
    size = _core.codes_len(vectors[0])
    # Written out first: a full disk is an error here, and would be a crash in the map.
    zeros = np.zeros(min(size, _PIECE_BYTES), np.uint8)
    pieces = [zeros[: size - start] for start in range(0, size, len(zeros))]
    blank = dict.fromkeys(_VIEWS[: len(vectors)], _Tensor("U8", (size,), pieces))
    codes = np.memmap(path, np.uint8, "r+", _write_tensors(path, blank), (len(vectors), size))
    for view, coded in zip(vectors, codes, strict=True):
        _core.prepare("vectors", view, None, coded)
    codes.flush()  # On Windows, syncing the file does not cover its maps.


def map_segment(entry: Entry, records: Sequence[Record], dim: int, views: int) -> Segment:
    """Map a segment's vectors, and its codes if they are sound and of this release."""
    vectors_record, codes_record = records
    layouts = dict.fromkeys(_VIEWS[:views], ("<f4", (entry.rows, dim)))
    *vectors, keys, spans = _map_as(
        vectors_record,
        {**layouts, "documents": ("<i8", (entry.rows,)), "spans": ("<i4", (entry.rows, 2))},
    )
    problem = f"The cache of codes in {vectors_record.path.parent} is from another release."
    if entry.codes_version == CODES_VERSION:
        try:
            layout = ("|u1", (_core.codes_len(vectors[0]),))
            codes = _map_as(codes_record, dict.fromkeys(layouts, layout))
            return Segment(entry, Passages(vectors, keys, spans, codes), list(records))
        except DamagedError as error:
            problem = error.problem
    warnings.warn(
        f"{problem} Searches are still exact, but start slowly until the index is compacted.",
        stacklevel=2,
    )
    return Segment(entry, Passages(vectors, keys, spans), [vectors_record])


def _map_as(record: Record, layouts: Mapping[str, object]) -> list[NDArray[Any]]:
    record.check_size()
    tensors = _map_tensors(record.path)
    for name, layout in layouts.items():
        found = tensors.get(name)
        if found is None or (found.dtype.str, found.shape) != layout or not found.flags.aligned:
            raise DamagedError(record.path, f"its tensor {name!r} is missing or of the wrong shape")
    return [tensors[name] for name in layouts]


class _Tensor(NamedTuple):
    dtype: str
    shape: tuple[int, ...]
    pieces: Iterable[NDArray[Any]]


def _write_tensors(path: Path, tensors: Mapping[str, _Tensor]) -> int:
    """Write the tensors in order. Return where the first starts, which is on a 64-byte boundary."""
    entries, offset = {}, 0
    for name, (dtype, shape, _) in tensors.items():
        end = offset + math.prod(shape) * np.dtype(_DTYPES[dtype]).itemsize
        entries[name] = {"dtype": dtype, "shape": shape, "data_offsets": [offset, end]}
        offset = end
    header = json.dumps(entries, separators=(",", ":")).encode()
    header += b" " * (-(8 + len(header)) % _ALIGNMENT)
    try:
        with path.open("xb") as file:
            file.write(len(header).to_bytes(8, "little") + header)
            for dtype, _, pieces in tensors.values():
                for piece in pieces:
                    file.write(np.ascontiguousarray(piece, _DTYPES[dtype]).data)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from error
    return 8 + len(header)


def _map_tensors(path: Path) -> dict[str, NDArray[Any]]:
    """Return the tensors as views of the file. Only the header is read."""
    malformed = (ValueError, TypeError, LookupError, AttributeError, OverflowError, RecursionError)
    try:
        with path.open("rb") as file:
            length = int.from_bytes(file.read(8), "little")
            entries = json.loads(file.read(min(length, _MAX_HEADER_BYTES)))
            mapped = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        return {
            name: np.frombuffer(
                mapped,
                _DTYPES[entry["dtype"]],
                math.prod(entry["shape"]),
                8 + length + entry["data_offsets"][0],
            ).reshape(entry["shape"])
            for name, entry in entries.items()
        }
    except malformed as error:
        raise DamagedError(path, "its header does not describe its contents") from error

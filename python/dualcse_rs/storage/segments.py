"""The immutable segments of an index: their files, and which of their rows are still live."""

import json
import math
import mmap
import sqlite3
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .. import _core
from ..arrays.checks import Floats
from ..arrays.prepared import CODES_VERSION
from ..retrieval.passages import Mask, Passages
from .integrity import Checksums, DamagedError, check_size, sync_folder

_DTYPES = {"F32": "<f4", "I32": "<i4", "I64": "<i8", "U8": "u1"}
_ALIGNMENT = 64
_MAX_HEADER_BYTES = 4096


class Tensor(NamedTuple):
    """A tensor to write: its safetensors type, its shape, and its contents in order."""

    dtype: str
    shape: tuple[int, ...]
    pieces: Iterable[NDArray[Any]]


def write_tensors(path: Path, tensors: Mapping[str, Tensor]) -> None:
    """Write the tensors in the order given, the first on a 64-byte boundary."""
    entries, offset = {}, 0
    for name, (dtype, shape, _) in tensors.items():
        end = offset + math.prod(shape) * np.dtype(_DTYPES[dtype]).itemsize
        entries[name] = {"dtype": dtype, "shape": shape, "data_offsets": [offset, end]}
        offset = end
    header = json.dumps(entries, separators=(",", ":")).encode()
    header += b" " * (-(8 + len(header)) % _ALIGNMENT)
    try:
        with path.open("wb") as file:
            file.write(len(header).to_bytes(8, "little") + header)
            for dtype, _, pieces in tensors.values():
                for piece in pieces:
                    file.write(np.ascontiguousarray(piece, _DTYPES[dtype]).data)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from error


def map_tensors(path: Path, *, writable: bool = False) -> dict[str, NDArray[Any]]:
    """Return the tensors as views of the file. Only the header is read."""
    try:
        with path.open("r+b" if writable else "rb") as file:
            length = int.from_bytes(file.read(8), "little")
            entries = json.loads(file.read(min(length, _MAX_HEADER_BYTES)))
            access = mmap.ACCESS_WRITE if writable else mmap.ACCESS_READ
            mapped = mmap.mmap(file.fileno(), 0, access=access)
        return {
            name: np.frombuffer(
                mapped,
                _DTYPES[entry["dtype"]],
                math.prod(entry["shape"]),
                8 + length + entry["data_offsets"][0],
            ).reshape(entry["shape"])
            for name, entry in entries.items()
        }
    except (
        ValueError,
        TypeError,
        LookupError,
        AttributeError,
        OverflowError,
        RecursionError,
    ) as error:
        raise DamagedError(path, "its header does not describe its contents") from error


FOLDER = "segments"
_VIEWS = ("explicit", "implicit")
_PIECE_BYTES = 1 << 20

Part = tuple[Passages, Mask | None]


def vectors_name(number: int) -> str:
    return f"{FOLDER}/{number:08}.safetensors"


def codes_name(number: int) -> str:
    return f"{FOLDER}/{number:08}.codes.safetensors"


def write_vectors(path: Path, parts: Sequence[Part]) -> int:
    """Write the rows that each part's mask keeps, a piece at a time. Return their number."""
    rows = sum(len(part) if keep is None else int(keep.sum()) for part, keep in parts)
    views = parts[0][0].vectors
    dim = views[0].shape[1]
    step = max(1, _PIECE_BYTES // (4 * dim))

    def pieces(pick: Callable[[Passages], NDArray[Any]]) -> Iterator[NDArray[Any]]:
        for part, keep in parts:
            for start in range(0, len(part), step):
                piece = pick(part)[start : start + step]
                yield piece if keep is None else piece[keep[start : start + step]]

    def view(number: int) -> Tensor:
        return Tensor("F32", (rows, dim), pieces(lambda part: part.vectors[number]))

    tensors = {name: view(number) for number, name in enumerate(_VIEWS[: len(views)])}
    padding = -rows * dim * len(views) % 2  # The keys that follow need an 8-byte boundary.
    tensors["padding"] = Tensor("I32", (padding,), [np.zeros(padding, np.int32)])
    tensors["documents"] = Tensor("I64", (rows,), pieces(lambda part: part.documents))
    tensors["spans"] = Tensor("I32", (rows, 2), pieces(lambda part: part.spans))
    write_tensors(path, tensors)
    return rows


def map_vectors(path: Path, rows: int, dim: int, views: int) -> Passages:
    """Map a segment's vectors, checking the header against what the database expects."""
    tensors = map_tensors(path)
    expected: dict[str, tuple[Any, ...]] = dict.fromkeys(_VIEWS[:views], ("<f4", (rows, dim)))
    expected |= {"documents": ("<i8", (rows,)), "spans": ("<i4", (rows, 2))}
    for name, layout in expected.items():
        if name not in tensors or (tensors[name].dtype.str, tensors[name].shape) != layout:
            raise DamagedError(path, f"its tensor {name!r} is missing or has the wrong shape")
    return Passages(
        [tensors[name] for name in _VIEWS[:views]], tensors["documents"], tensors["spans"]
    )


def write_codes(path: Path, vectors: Sequence[Floats]) -> None:
    """Compute the codes straight into their file, so that they never sit in memory."""
    size = _core.codes_len(vectors[0])
    # Written out first: a full disk is an error here, and would be a crash in the map.
    zeros = np.zeros(min(size, _PIECE_BYTES), np.uint8)
    pieces = [zeros[: size - start] for start in range(0, size, len(zeros))]
    write_tensors(path, dict.fromkeys(_VIEWS[: len(vectors)], Tensor("U8", (size,), pieces)))
    for view, codes in zip(vectors, map_tensors(path, writable=True).values(), strict=True):
        _core.prepare("vectors", view, None, codes)


def map_codes(path: Path, vectors: Sequence[Floats]) -> list[NDArray[np.uint8]]:
    """Map a segment's codes."""
    codes = list(map_tensors(path).values())
    layout = ("|u1", (_core.codes_len(vectors[0]),))
    if [(view.dtype.str, view.shape) for view in codes] != [layout] * len(vectors):
        raise DamagedError(path, "its tensors have the wrong shape")
    return codes


@dataclass(frozen=True)
class Segment:
    """A mapped segment. It holds the documents whose keys lie from `first_key` to `last_key`."""

    number: int
    first_key: int
    last_key: int
    passages: Passages
    sizes: dict[Path, int]
    dead_rows: int = 0
    live: Mask | None = None

    @property
    def live_rows(self) -> int:
        return len(self.passages) - self.dead_rows

    @property
    def path(self) -> Path:
        return next(iter(self.sizes))


class Segments:
    """The `segments` and `deleted` tables and their files. Use it inside a transaction."""

    def __init__(self, connection: sqlite3.Connection, folder: Path, dim: int, views: int) -> None:
        self._connection, self._folder, self._dim, self._views = connection, folder, dim, views
        self._checksums = Checksums(connection, folder)
        self._mapped: dict[int, Segment] = {}

    def current(self) -> list[Segment]:
        """Return the committed segments in the order of their keys. Call it before any change."""
        rows = self._connection.execute("SELECT * FROM segments ORDER BY first_key").fetchall()
        mapped = {}
        for number, first_key, last_key, count, dead_rows, codes_version in rows:
            segment = self._mapped.get(number)
            if segment is None or not _is_whole(segment):
                segment = Segment(
                    number, first_key, last_key, *self._map(number, count, codes_version)
                )
            if segment.dead_rows != dead_rows:
                segment = replace(segment, dead_rows=dead_rows, live=self._live(segment))
            mapped[number] = segment
        self._mapped = mapped
        return list(mapped.values())

    def unmap(self) -> None:
        self._mapped = {}

    def _map(self, number: int, rows: int, codes_version: int) -> tuple[Passages, dict[Path, int]]:
        name, cache = vectors_name(number), codes_name(number)
        sizes = {self._folder / name: self._checksums.check(name)}
        try:
            passages = map_vectors(self._folder / name, rows, self._dim, self._views)
        except FileNotFoundError:
            raise DamagedError(self._folder / name, "it is missing") from None
        problem = f"The cache of codes in {self._folder} is from another release."
        if codes_version == CODES_VERSION:
            try:
                size = self._checksums.check(cache)
                codes = map_codes(self._folder / cache, passages.vectors)
                return replace(passages, codes=codes), {**sizes, self._folder / cache: size}
            except (DamagedError, FileNotFoundError) as error:
                self._checksums.check(name)  # If both are gone, a writer has merged the segment.
                problem = getattr(error, "problem", str(error))
        warnings.warn(
            f"{problem} Searches are still exact, but start slowly until the index is compacted.",
            stacklevel=2,
        )
        return passages, sizes

    def _live(self, segment: Segment) -> Mask:
        query = "SELECT key FROM deleted WHERE key BETWEEN ? AND ?"
        found = self._connection.execute(query, (segment.first_key, segment.last_key))
        deleted = np.fromiter((key for (key,) in found), np.int64)
        return np.isin(segment.passages.documents, deleted, invert=True)

    def add(self, number: int, first_key: int, last_key: int, parts: Sequence[Part]) -> None:
        """Write a segment. It counts once the transaction commits."""
        name, cache = vectors_name(number), codes_name(number)
        if not self._mapped:
            (self._folder / FOLDER).mkdir(exist_ok=True)
            sync_folder(self._folder)
        rows = write_vectors(self._folder / name, parts)
        written = map_vectors(self._folder / name, rows, self._dim, self._views)
        write_codes(self._folder / cache, written.vectors)
        self._checksums.record(name, cache)
        row = (number, first_key, last_key, rows, CODES_VERSION)
        self._connection.execute("INSERT INTO segments VALUES (?, ?, ?, ?, 0, ?)", row)

    def drop(self, segment: Segment) -> None:
        """Forget a segment. `sweep` removes its files after the commit."""
        keys = (segment.first_key, segment.last_key)
        self._connection.execute("DELETE FROM segments WHERE number = ?", (segment.number,))
        self._connection.execute("DELETE FROM deleted WHERE key BETWEEN ? AND ?", keys)
        self._checksums.forget(vectors_name(segment.number))
        self._checksums.forget(codes_name(segment.number))

    def mark_dead(self, key: int, rows: int) -> None:
        """Take a document's rows out of every search."""
        self._connection.execute("INSERT INTO deleted VALUES (?)", (key,))
        self._connection.execute(
            "UPDATE segments SET dead_rows = dead_rows + ? WHERE ? BETWEEN first_key AND last_key",
            (rows, key),
        )

    def sweep(self) -> None:
        """Remove the files of dropped segments and unfinished writes. It needs the write lock."""
        known = set(self._checksums.names())
        for path in (self._folder / FOLDER).glob("[0-9]" * 8 + "*.safetensors"):
            if f"{FOLDER}/{path.name}" not in known:
                with suppress(OSError):  # Windows keeps a file that a reader has mapped.
                    path.unlink()


def find_document(segments: Iterable[Segment], key: int) -> Passages:
    """Return the stored passages of a document."""
    segment = next(segment for segment in segments if key <= segment.last_key)
    passages = segment.passages.take(segment.passages.rows_of(key))
    if not len(passages):
        raise DamagedError(segment.path, "it lacks the vectors of a document")
    return passages


def _is_whole(segment: Segment) -> bool:
    """Tell whether the maps are still safe: reading past the end of a cut file is a crash."""
    try:
        for path, size in segment.sizes.items():
            check_size(path, size)
    except DamagedError:
        return False
    return True

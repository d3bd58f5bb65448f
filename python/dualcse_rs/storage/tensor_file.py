"""safetensors files written in pieces and read by memory map, which the library does not offer."""

import json
import math
import mmap
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .errors import DamagedError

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

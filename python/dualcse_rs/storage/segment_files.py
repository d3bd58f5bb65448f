"""The two files of a segment: its vectors, and the cache of their codes."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .. import _core
from ..arrays.checks import Floats
from ..retrieval.passages import Mask, Passages
from .errors import DamagedError
from .tensor_file import Tensor, map_tensors, write_tensors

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

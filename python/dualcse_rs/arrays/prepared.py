"""A corpus packed for search, and the private way to store and reopen one."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .. import _core
from .checks import Floats

Codes = NDArray[np.uint8]

CODES_VERSION = _core.CODES_VERSION
"""Stored codes of another version must be rebuilt, with `restore(vectors)`."""


class PreparedCorpus:
    """A read-only copy of a corpus, as unit vectors and their codes. Make one with `prepare`."""

    __slots__ = ("_fingerprint", "_views")

    def __init__(self, views: Sequence[tuple[Floats, Codes]], fingerprint: str | None) -> None:
        self._views = [("corpus", _read_only(units), _read_only(codes)) for units, codes in views]
        self._fingerprint = fingerprint

    @property
    def dim(self) -> int:
        """The dimension of the vectors."""
        return int(self._views[0][1].shape[1])

    @property
    def fingerprint(self) -> str | None:
        """The fingerprint of the model that made the vectors, if known."""
        return self._fingerprint

    @property
    def nbytes(self) -> int:
        """The memory that the vectors and codes take."""
        return sum(units.nbytes + codes.nbytes for _, units, codes in self._views)

    def __len__(self) -> int:
        return len(self._views[0][1])

    def __repr__(self) -> str:
        return f"PreparedCorpus(rows={len(self)}, dim={self.dim}, views={len(self._views)})"


def pack(name: str, vectors: Floats) -> tuple[Floats, Codes]:
    """Return one view's unit vectors and codes."""
    units, codes = _aligned(vectors.shape, np.float32), _blank_codes(vectors)
    _core.prepare(name, vectors, units, codes)
    return units, codes


def export(prepared: PreparedCorpus) -> tuple[list[Floats], list[Codes]]:
    """Return the unit vectors and the flat codes of each view, read-only and not copied."""
    return [view[1] for view in prepared._views], [view[2] for view in prepared._views]


def restore(
    vectors: Sequence[Floats],
    codes: Sequence[Codes] | None = None,
    *,
    fingerprint: str | None = None,
) -> PreparedCorpus:
    """Reopen what `export` gave, without copying or reading it.

    Without `codes`, they are rebuilt from the vectors as they are, so scores keep their bits.
    Damaged contents can give wrong rows, but never a crash.
    """
    if len(vectors) not in (1, 2) or (codes is not None and len(codes) != len(vectors)):
        raise ValueError("a corpus has one or two views, each with vectors and codes.")
    views = []
    for view, units in enumerate(vectors):
        _check_stored("vectors", units, np.float32, ndim=2)
        if units.shape != vectors[0].shape:
            raise ValueError(f"the views differ in shape: {vectors[0].shape} and {units.shape}.")
        if codes is None:
            coded = _blank_codes(units)
            _core.prepare("vectors", units, None, coded)
        else:
            coded = codes[view]
            _check_stored("codes", coded, np.uint8, ndim=1)
            if len(coded) != (needed := _core.codes_len(units)):
                raise ValueError(f"codes for {units.shape} take {needed} bytes, not {len(coded)}.")
        views.append((units, coded))
    return PreparedCorpus(views, fingerprint)


def _check_stored(name: str, array: NDArray[Any], dtype: type, *, ndim: int) -> None:
    if array.dtype != dtype or array.ndim != ndim:
        raise ValueError(
            f"{name} must be {np.dtype(dtype)} with {ndim} axes, not {array.dtype} {array.shape}."
        )
    if not (array.flags.c_contiguous and array.flags.aligned):
        raise ValueError(f"{name} must be C-contiguous and aligned.")


def _blank_codes(vectors: Floats) -> Codes:
    return _aligned((_core.codes_len(vectors),), np.uint8)


def _aligned(shape: tuple[int, ...], dtype: type) -> NDArray[Any]:
    """Allocate from a cache line on. NumPy asks the system for huge pages, which scans need."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    raw = np.empty(size + 64, np.uint8)
    start = -raw.ctypes.data % 64
    return raw[start : start + size].view(dtype).reshape(shape)


def _read_only(array: NDArray[Any]) -> NDArray[Any]:
    view = array.view(np.ndarray)
    view.flags.writeable = False
    return view

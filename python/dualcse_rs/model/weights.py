"""Reads safetensors files one tensor at a time, and none before its shape has been checked."""

import math
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError, safe_open

from .folder import MAX_WEIGHTS_BYTES, check_size, damaged

Floats = NDArray[np.float32]
Shape = tuple[int, ...]

# NumPy has no bfloat16, so its bits are read.
_DTYPES = {"F64": "<f8", "F32": "<f4", "F16": "<f2", "BF16": "<u2", "I8": "i1"}


class Place(NamedTuple):
    """Where a tensor lies."""

    path: Path
    dtype: str
    shape: Shape
    start: int
    end: int


def places_in(path: Path) -> dict[str, Place]:
    """Read a file's header, once the library has found that it agrees with the file's size."""
    check_size([path], MAX_WEIGHTS_BYTES)
    try:
        safe_open(path, "numpy")
    except SafetensorError as error:
        raise damaged(path, error) from error
    with path.open("rb") as file:
        header = msgspec.json.decode(file.read(int.from_bytes(file.read(8), "little")))
        data = file.tell()
    return {
        name: Place(path, t["dtype"], tuple(t["shape"]), *(data + at for at in t["data_offsets"]))
        for name, t in header.items()
        if name != "__metadata__"
    }


class Weights:
    """The tensors of one model, by name."""

    def __init__(self, paths: Iterable[Path], rename: Callable[[str], str] = str) -> None:
        self.path, *_ = paths = list(paths)
        check_size(paths, MAX_WEIGHTS_BYTES)
        self.places = {rename(name): at for path in paths for name, at in places_in(path).items()}

    def __contains__(self, name: str) -> bool:
        return name in self.places

    def check(self, name: str, shape: Shape) -> Place:
        place = self.places.get(name)
        if place is None:
            raise damaged(self.path, f"it lacks {name}")
        if place.shape != shape:
            raise damaged(place.path, f"{name} has the shape {place.shape}, not {shape}")
        if place.dtype not in _DTYPES or (place.dtype == "I8") != name.endswith("_codes"):
            raise damaged(place.path, f"{name} holds {place.dtype} numbers")
        return place

    def read(self, name: str, *shape: int) -> NDArray[Any]:
        """Return a tensor in the type that it is stored in, or a wider one."""
        place = self.check(name, shape)
        values = np.fromfile(place.path, _DTYPES[place.dtype], math.prod(shape), offset=place.start)
        if place.dtype == "BF16":
            values = (values.astype(np.uint32) << 16).view(np.float32)
        return values.reshape(shape)

    def floats(self, name: str, *shape: int) -> Floats:
        values = self.read(name, *shape).astype(np.float32, copy=False)
        if not np.isfinite(values).all():
            raise damaged(self.places[name].path, f"{name} holds a number that is not finite")
        return values

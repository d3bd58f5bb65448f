"""Turns what callers pass into the plain arrays that the Rust core reads."""

import operator
import sys
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]

_FLOAT32 = np.dtype(np.float32)
_PIECE_VALUES = 1 << 20


def as_numpy(value: object, name: str) -> NDArray[Any]:
    """View an array, a CPU tensor or nested lists as a NumPy array."""
    if type(value) is np.ndarray:
        return value
    if hasattr(type(value), "implicit"):  # NumPy would take DualEmbeddings for a nested list.
        raise TypeError(f"{name} must be one array. Pick a view, with .explicit or .implicit.")
    torch = sys.modules.get("torch")
    if torch is not None and isinstance(value, torch.Tensor):
        value = _from_tensor(value, name)
    if hasattr(value, "_mask") and np.ma.is_masked(value):
        raise ValueError(f"{name} has masked values. Fill them first, with .filled().")
    try:
        return np.asarray(value)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} is not a rectangular array: {error}") from error


def _from_tensor(tensor: Any, name: str) -> Any:
    if tensor.device.type != "cpu":
        raise ValueError(f"{name} is on {tensor.device}. Move it with .cpu().")
    if tensor.is_floating_point() and tensor.element_size() < 4:
        tensor = tensor.float()  # NumPy has no bfloat16 or float8.
    try:
        return tensor.numpy(force=True)
    except TypeError as error:
        raise TypeError(f"{name} must be a dense tensor of real numbers: {error}") from error


def as_vectors(value: object, name: str, ndims: tuple[int, ...]) -> Floats:
    """Return C-contiguous float32 rows with the same directions, copying only if needed."""
    array = as_numpy(value, name)
    if array.dtype.kind not in "fiu":
        found = type(value).__name__ if array.ndim == 0 else f"an array of {array.dtype}"
        hint = " Encode text first, with model.encode()." if array.dtype.kind in "US" else ""
        raise TypeError(f"{name} must be an array of real numbers, not {found}.{hint}")
    if array.ndim not in ndims:
        allowed = " or ".join(map(str, ndims))
        raise ValueError(f"{name} must have {allowed} axes, but its shape is {array.shape}.")
    if array.shape[-1] == 0:
        raise ValueError(f"{name} needs at least one dimension, but its shape is {array.shape}.")
    flags = array.flags
    if array.dtype == _FLOAT32 and flags.c_contiguous and flags.aligned:
        return array
    out = np.empty(array.shape, np.float32)
    if out.size:
        source, target = np.atleast_2d(array, out)
        # In pieces, since NumPy does not notice Ctrl-C within a call.
        step = max(_PIECE_VALUES // source[0].size, 1)
        for start in range(0, len(source), step):
            _convert(source[start : start + step], target[start : start + step])
    return out


def _convert(source: NDArray[Any], target: Floats) -> None:
    """Copy rows as float32, rescaling those that lie outside its range."""
    with np.errstate(all="ignore"):
        target[...] = source
        if source.dtype.kind == "f" and source.itemsize > 4:
            squares = np.einsum("...d,...d->...", target, target)
            extreme = (squares == 0) | np.isinf(squares)
            if extreme.any():
                rows = source[extreme]
                _, exponent = np.frexp(np.abs(rows).max(axis=-1, keepdims=True))
                target[extreme] = np.ldexp(rows, -exponent)


def as_mask(value: object, shapes: tuple[tuple[int, ...], ...]) -> NDArray[np.uint8]:
    """Return the bytes of a boolean `mask` that has one of `shapes`."""
    mask = as_numpy(value, "mask")
    if mask.dtype != np.bool_ and mask.size:
        raise TypeError(f"mask must be boolean, with True for 'takes part', not {mask.dtype}.")
    if mask.shape not in shapes:
        allowed = " or ".join(map(str, shapes))
        raise ValueError(f"mask must have shape {allowed}, not {mask.shape}.")
    return np.ascontiguousarray(mask, dtype=np.bool_).view(np.uint8)


def as_count(value: Any, name: str, *, least: int) -> int:
    """Return `value` as an integer of at least `least`."""
    try:
        count = operator.index(value)
    except TypeError:
        raise TypeError(f"{name} must be an integer, not {type(value).__name__}.") from None
    if count < least:
        raise ValueError(f"{name} must be at least {least}, not {count}.")
    return count


def as_number(value: object, name: str) -> float:
    """Return `value` as a float that is not NaN."""
    if type(value) is not float:
        if getattr(value, "ndim", None) == 0:
            value = as_numpy(value, name).item()
        if isinstance(value, bool) or not isinstance(value, Real):
            raise TypeError(f"{name} must be a number, not {type(value).__name__}.")
    number = float(value)
    if number != number:
        raise ValueError(f"{name} must be a number, not NaN.")
    return number


def check_choice(value: object, name: str, choices: tuple[str, ...]) -> None:
    """Refuse a `value` that is none of `choices`."""
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(choices)}, not {value!r}.")

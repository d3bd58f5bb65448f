"""A model stored as what training changed in somebody else's backbone. See docs/languages.md."""

import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save_file

from . import families
from .folder import TOKENIZER_FILE, WEIGHTS_FILE, Spec, damaged, write_spec
from .hub import read_weights
from .weights import Floats

UPDATES_VERSION = 1

Tensors = dict[str, NDArray[Any]]

_HEADER_KEY = "dualcse"
_ROWS_AT_ONCE = 4096


class _Header(msgspec.Struct):
    format_version: int
    spec: Spec


def write_updates(
    path: Path, spec: Spec, factors: Mapping[str, tuple[Floats, Floats]], tensors: Tensors
) -> None:
    """Store the two `factors` of each linear layer's change, and `tensors` to add or replace."""
    stored = dict(tensors)
    for layer, (up, down) in factors.items():
        stored[f"{layer}.up_codes"], stored[f"{layer}.up_scale"] = _rounded(up)
        stored[f"{layer}.down_codes"], stored[f"{layer}.down_scale"] = _rounded(down.T)
    header = msgspec.json.encode(_Header(UPDATES_VERSION, spec)).decode()
    save_file(stored, path, {_HEADER_KEY: header})


def merge(updates: Path, backbone_folder: Path, destination: Path) -> None:
    """Write the whole model in int8, with the same bytes on every machine.

    Every step is one correctly rounded operation on each number, but for the product of the
    factors. That sums small integers, which float32 holds exactly in any order.
    """
    spec, tensors = _read(updates)
    backbone = families.backbone_of(spec.backbone, updates)
    if backbone is None:
        raise damaged(updates, "the core does not run its backbone")
    weights = read_weights(backbone_folder, backbone)
    for name, shape in backbone.shapes().items():
        if f"backbone.{name}" in tensors:
            continue
        weight, layer = weights.floats(name, *shape), "backbone." + name.removesuffix(".weight")
        if f"{layer}.up_codes" in tensors:
            up, down = (tensors.pop(f"{layer}.{part}_codes") for part in ("up", "down"))
            change = up.astype(np.float32) @ down.T.astype(np.float32)
            weight += (
                change * tensors.pop(f"{layer}.up_scale") * tensors.pop(f"{layer}.down_scale").T
            )
        if f"{layer}.input_scale" in tensors:
            weight /= tensors[f"{layer}.input_scale"]
            codes, scale = _rounded(weight)
            tensors[f"{layer}.column_codes"] = np.ascontiguousarray(codes.T)
            tensors[f"{layer}.scale"] = scale.ravel()
        elif name.startswith(families.WORDS):
            tensors[f"{layer}.row_codes"], tensors[f"{layer}.scale"] = _rounded(weight)
        else:
            tensors[f"backbone.{name}"] = weight
    save_file(tensors, destination / WEIGHTS_FILE)
    shutil.copyfile(backbone_folder / TOKENIZER_FILE, destination / TOKENIZER_FILE)
    write_spec(destination, spec)


def _read(path: Path) -> tuple[Spec, Tensors]:
    try:
        with safe_open(path, "numpy") as file:
            header = msgspec.json.decode((file.metadata() or {}).get(_HEADER_KEY, ""), type=_Header)
            names = file.keys()
            tensors = {name: file.get_tensor(name) for name in names}
    except (SafetensorError, msgspec.DecodeError) as error:
        raise damaged(path, error) from error
    if header.format_version > UPDATES_VERSION:
        raise ValueError(
            f"{path} has format version {header.format_version}, and this release reads up to "
            f"{UPDATES_VERSION}. Upgrade dualcse-rs."
        )
    return header.spec, tensors


def _rounded(matrix: Floats) -> tuple[NDArray[np.int8], Floats]:
    """Return bytes, and a column with the scale of each row."""
    codes, scales = np.empty(matrix.shape, np.int8), np.empty((len(matrix), 1), np.float32)
    # In blocks, since a vocabulary of many languages takes hundreds of megabytes.
    for start in range(0, len(matrix), _ROWS_AT_ONCE):
        rows = slice(start, start + _ROWS_AT_ONCE)
        scales[rows] = np.abs(matrix[rows]).max(1, keepdims=True).clip(1e-12) / np.float32(127)
        codes[rows] = np.rint(matrix[rows] / scales[rows])
    return codes, scales

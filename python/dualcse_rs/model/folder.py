"""The stored form of a model: a folder of four files, described in docs/model-format.md."""

import hashlib
import json
import mmap
import os
import shutil
import weakref
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec

FORMAT_VERSION = 1
SPEC_FILE = "dualcse.json"
TOKENIZER_FILE = "tokenizer.json"
WEIGHTS_FILE = "model.safetensors"
GRAPH_FILE = "model.onnx"
MODEL_FILES = (WEIGHTS_FILE, TOKENIZER_FILE, GRAPH_FILE, SPEC_FILE)

# Several times the largest encoders and vocabularies that are in use.
MAX_WEIGHTS_BYTES = 16 << 30
MAX_JSON_BYTES = 256 << 20

EncoderKind = Literal["one-pass", "cross", "bi", "single"]
Pooling = Literal["mean", "cls"]


class Spec(msgspec.Struct, frozen=True, kw_only=True):
    """Everything about a model but its weights and its vocabulary."""

    format_version: int = FORMAT_VERSION
    encoder: EncoderKind
    pooling: Pooling
    dim: Annotated[int, msgspec.Meta(gt=0)]
    max_tokens: Annotated[int, msgspec.Meta(gt=2)]
    # The cosine above which a text entails a statement, tuned on validation data.
    threshold: float | None = None
    # The tokens that the cross-encoder appends to ask for the explicit and the implicit view.
    view_tokens: tuple[list[int], list[int]] | None = None
    # The Hugging Face configuration of the transformer.
    backbone: dict[str, Any]


class _Versioned(msgspec.Struct):
    format_version: int


def damaged(path: Path, cause: object) -> ValueError:
    return ValueError(f"{path} is damaged ({cause}). Copy, export or train the model again.")


def check_size(paths: Sequence[Path], limit: int) -> None:
    if (size := sum(path.stat().st_size for path in paths)) > limit:
        raise ValueError(
            f"{paths[0]} is too large: {size >> 20:,} MiB, where the limit is {limit >> 20:,} MiB. "
            "Choose a smaller model."
        )


def read_small(path: Path) -> bytes:
    """Read any of a model's files but its weights."""
    check_size([path], MAX_JSON_BYTES)
    return path.read_bytes()


def read_json(path: Path, kind: Any = dict[str, Any]) -> Any:
    """Read a file of somebody else's settings, which is empty if it is missing."""
    if not path.exists():
        return kind()
    stored = read_small(path)
    try:
        # Python wrote these, and may have written Infinity.
        return msgspec.convert(json.loads(stored), kind)
    except (ValueError, RecursionError, msgspec.ValidationError) as error:
        raise damaged(path, error) from error


def read_spec(folder: Path) -> Spec:
    path = folder / SPEC_FILE
    stored = read_small(path)
    try:
        version = msgspec.json.decode(stored, type=_Versioned).format_version
        if version > FORMAT_VERSION:
            raise ValueError(
                f"The model in {folder} has format version {version}, and this release reads "
                f"up to {FORMAT_VERSION}. Upgrade dualcse-rs."
            )
        return msgspec.json.decode(stored, type=Spec)
    except (msgspec.DecodeError, RecursionError, UnicodeError) as error:
        raise damaged(path, error) from error


def write_spec(folder: Path, spec: Spec) -> None:
    (folder / SPEC_FILE).write_bytes(msgspec.json.format(msgspec.json.encode(spec)) + b"\n")


def fingerprint_of(folder: Path, spec: Spec) -> str:
    """Hash what decides the vectors. Stored embeddings hold the result, so it must never change."""
    settings = f"{spec.encoder} {spec.pooling} {spec.max_tokens}".encode()
    return hash_files([folder / TOKENIZER_FILE, folder / WEIGHTS_FILE], settings)[:16]


def hash_files(paths: Sequence[Path], start: bytes = b"") -> str:
    """Return the SHA-256 of some bytes and then of some files."""
    digest = hashlib.sha256(start)
    for path in paths:
        with path.open("rb") as file:
            # One call and no copy, so that a thread doing this seldom waits for the GIL.
            if os.fstat(file.fileno()).st_size:
                with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
                    digest.update(content)
    return digest.hexdigest()


def check_graph(path: Path) -> None:
    """Refuse an ONNX file that was cut short, by stepping over its outermost protobuf fields."""
    stored, at = read_small(path), 0

    def number() -> int:
        nonlocal at
        value = 0
        for shift, byte in enumerate(stored[at : at + 10]):
            value |= (byte & 127) << 7 * shift
            if byte < 128:
                at += shift + 1
                return value
        raise damaged(path, "it is cut short")

    # A model has about ten such fields, each a number or a length and that many bytes.
    for _ in range(10_000):
        has_length, value = number() & 7 == 2, number()
        at += value * has_length
        if at == len(stored):
            return
    raise damaged(path, "it is not an ONNX graph")


def remove_with(owner: object, folder: Path) -> None:
    """Delete a temporary folder when `owner` goes, but not with a forked child's copy of it."""
    process = os.getpid()

    def remove() -> None:
        if os.getpid() == process:
            shutil.rmtree(folder, ignore_errors=True)

    weakref.finalize(owner, remove)


def check_destination(folder: Path) -> None:
    """Refuse a place where saving a model would overwrite somebody's files."""
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise FileExistsError(f"{folder} already exists. Name a new or empty folder.")

"""The stored form of a model: a folder of four files, described in docs/model-format.md."""

import hashlib
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec

FORMAT_VERSION = 1
SPEC_FILE = "dualcse.json"
TOKENIZER_FILE = "tokenizer.json"
WEIGHTS_FILE = "model.safetensors"
GRAPH_FILE = "model.onnx"
MODEL_FILES = (WEIGHTS_FILE, TOKENIZER_FILE, GRAPH_FILE, SPEC_FILE)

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


def read_spec(folder: Path) -> Spec:
    path = folder / SPEC_FILE
    stored = path.read_bytes()
    try:
        version = msgspec.json.decode(stored, type=_Versioned).format_version
        if version > FORMAT_VERSION:
            raise ValueError(
                f"The model in {folder} has format version {version}, and this release reads "
                f"up to {FORMAT_VERSION}. Upgrade dualcse-rs."
            )
        return msgspec.json.decode(stored, type=Spec)
    except msgspec.DecodeError as error:
        raise damaged(path, error) from error


def write_spec(folder: Path, spec: Spec) -> None:
    (folder / SPEC_FILE).write_bytes(msgspec.json.format(msgspec.json.encode(spec)) + b"\n")


def fingerprint_of(folder: Path, spec: Spec) -> str:
    """Hash what decides the vectors. Stored embeddings hold the result, so it must never change."""
    digest = hashlib.sha256(f"{spec.encoder} {spec.pooling} {spec.max_tokens}".encode())
    for name in (TOKENIZER_FILE, WEIGHTS_FILE):
        with (folder / name).open("rb") as file:
            while block := file.read(1 << 20):
                digest.update(block)
    return digest.hexdigest()[:16]


def check_destination(folder: Path) -> None:
    """Refuse a place where saving a model would overwrite somebody's files."""
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise FileExistsError(f"{folder} already exists. Name a new or empty folder.")

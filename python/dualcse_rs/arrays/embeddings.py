"""The two embeddings of each sentence, and their file format."""

import os
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .checks import Floats, as_vectors

_FORMAT = "dualcse-embeddings"
_VERSION = 1

# By fingerprint, the names of the models that were once the default. They stay in the package.
FORMER_MODELS = {"6f2cdc2f0f1d88db": "bundled-1"}


class DualEmbeddings:
    """Explicit and implicit vectors: two float32 arrays of one shape, `(n, d)`.

    `fingerprint` names the model that made them, so that vectors of two models never meet.
    Indexing picks rows as NumPy does. An integer gives one sentence with vectors of shape
    `(d,)`, which as a query gives 1-D results.
    """

    __slots__ = ("_explicit", "_fingerprint", "_implicit")

    def __init__(
        self, explicit: ArrayLike, implicit: ArrayLike, fingerprint: str | None = None
    ) -> None:
        if fingerprint is not None and not isinstance(fingerprint, str):
            raise TypeError(f"fingerprint must be a string, not {type(fingerprint).__name__}.")
        self._explicit = as_vectors(explicit, "explicit", (1, 2))
        self._implicit = (
            self._explicit if implicit is explicit else as_vectors(implicit, "implicit", (1, 2))
        )
        self._fingerprint = fingerprint
        if self._explicit.shape != self._implicit.shape:
            raise ValueError(
                "explicit and implicit must have the same shape, "
                f"not {self._explicit.shape} and {self._implicit.shape}."
            )

    @property
    def explicit(self) -> Floats:
        """What each sentence says."""
        return self._explicit

    @property
    def implicit(self) -> Floats:
        """What each sentence means."""
        return self._implicit

    @property
    def fingerprint(self) -> str | None:
        """The fingerprint of the model that made the vectors, if known."""
        return self._fingerprint

    def __len__(self) -> int:
        return len(np.atleast_2d(self._explicit))

    def __getitem__(self, rows: Any) -> "DualEmbeddings":
        if isinstance(rows, tuple) or rows is None:
            raise TypeError("DualEmbeddings is indexed by rows only: a number, slice or list.")
        explicit = np.atleast_2d(self._explicit)[rows]
        same = self._implicit is self._explicit
        implicit = explicit if same else np.atleast_2d(self._implicit)[rows]
        return DualEmbeddings(explicit, implicit, self._fingerprint)

    def __repr__(self) -> str:
        return f"DualEmbeddings(shape={self._explicit.shape}, fingerprint={self._fingerprint!r})"

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a safetensors file. An older file at `path` is replaced whole or not at all."""
        from safetensors import SafetensorError
        from safetensors.numpy import save_file

        path = Path(path)
        metadata = {"format": _FORMAT, "version": str(_VERSION)}
        if self._fingerprint is not None:
            metadata["fingerprint"] = self._fingerprint
        draft = path.parent / f".{os.urandom(8).hex()}.tmp"
        try:
            draft.touch()
            mode = draft.stat().st_mode  # safetensors would leave the file private to its owner.
            save_file({"explicit": self._explicit, "implicit": self._implicit}, draft, metadata)
            draft.chmod(mode)
            draft.replace(path)
        except OSError as error:
            raise OSError(error.errno, error.strerror, str(path)) from error
        except SafetensorError as error:
            raise OSError(f"Could not write {path}: {error}") from error
        finally:
            draft.unlink(missing_ok=True)

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> "DualEmbeddings":
        """Read a safetensors file that holds the tensors `explicit` and `implicit`."""
        from safetensors import SafetensorError, safe_open

        Path(path).open("rb").close()  # Gives the usual error for a missing file or a folder.
        try:
            with safe_open(path, framework="numpy") as file:
                metadata = file.metadata() or {}
                version = metadata.get("version") if metadata.get("format") == _FORMAT else None
                if version not in (None, str(_VERSION)):
                    raise ValueError(
                        f"it has format version {version!r}, and this release reads {_VERSION}. "
                        "Upgrade dualcse-rs."
                    )
                explicit, implicit = file.get_tensor("explicit"), file.get_tensor("implicit")
            return cls(explicit, implicit, metadata.get("fingerprint"))
        except (SafetensorError, TypeError, ValueError) as error:
            raise ValueError(f"Could not read embeddings from {path}: {error}") from error


def former_model_hint(*fingerprints: str) -> str:
    """Return a sentence that names any of these models that used to be the bundled one."""
    return "".join(
        f' {fingerprint} is the former bundled model, which now loads as "{name}".'
        for fingerprint, name in FORMER_MODELS.items()
        if fingerprint in fingerprints
    )


def check_same_model(first: object, second: object, names: str) -> None:
    """Refuse two sets of vectors whose fingerprints are known and differ."""
    one, other = getattr(first, "fingerprint", None), getattr(second, "fingerprint", None)
    if one is not None and other is not None and one != other:
        raise ValueError(
            f"{names} come from different models (fingerprints {one!r} and {other!r}). "
            f"Encode both with one model.{former_model_hint(one, other)}"
        )

"""What every measure needs from a model: each distinct text encoded once, and cosines."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from ..arrays.embeddings import DualEmbeddings
from ..arrays.similarity import cosine_matrix

Floats = NDArray[np.float64]
Vectors = NDArray[np.float32]


class Encoder(Protocol):
    """Anything that turns texts into dual embeddings."""

    def encode(self, texts: list[str], /) -> DualEmbeddings:
        """Return one row per text, in order."""


class Encoded:
    """The embeddings of some texts, looked up by text."""

    def __init__(self, encoder: Encoder, texts: Iterable[str]) -> None:
        self._rows = {text: row for row, text in enumerate(dict.fromkeys(texts))}
        self.embeddings = encoder.encode(list(self._rows))

    def rows(self, texts: Sequence[str]) -> NDArray[np.intp]:
        """Return the row of `embeddings` that holds each text."""
        return np.array([self._rows[text] for text in texts], dtype=np.intp)

    def explicit(self, texts: Sequence[str]) -> Vectors:
        """Return r, the explicit vector, of each text."""
        return self.embeddings.explicit[self.rows(texts)]

    def implicit(self, texts: Sequence[str]) -> Vectors:
        """Return u, the implicit vector, of each text."""
        return self.embeddings.implicit[self.rows(texts)]


def paired_cosines(a: Vectors, b: Vectors) -> Floats:
    """Return the cosine of each row of `a` with the same row of `b`."""
    return cosine_matrix(a[:, None, :], b[:, None, :])[:, 0, 0].astype(np.float64)

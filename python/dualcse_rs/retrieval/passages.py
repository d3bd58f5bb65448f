"""Encoded passages: the rows that are searched, in a file's batch or an index's segment."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from ..arrays.checks import Floats
from ..arrays.embeddings import DualEmbeddings
from ..arrays.prepared import PreparedCorpus, export, restore
from ..arrays.search import prepare
from ..model import Model
from ..text import CLEANING
from ..text.splitting import split_passages

Keys = NDArray[np.int64]
Mask = NDArray[np.bool_]


@dataclass(frozen=True)
class Passages:
    """Rows of unit vectors, one array per view. A document's rows are adjacent.

    `documents` holds each row's document as a rising key, and `spans` its start and end in that
    document's text. A text with nothing to read has one row of zeros, with an empty span.
    """

    vectors: Sequence[Floats]
    documents: Keys
    spans: NDArray[np.int32]
    codes: Sequence[NDArray[np.uint8]] | None = None

    def __len__(self) -> int:
        return len(self.documents)

    @cached_property
    def prepared(self) -> PreparedCorpus:
        """The rows as the core searches them."""
        return restore(self.vectors, self.codes)

    @cached_property
    def starts(self) -> NDArray[np.intp]:
        """The first row of each document."""
        return np.flatnonzero(np.diff(self.documents, prepend=-1))

    @cached_property
    def blank(self) -> NDArray[np.intp]:
        """The rows of the texts that have nothing to read."""
        return np.flatnonzero(self.spans[:, 0] == self.spans[:, 1])

    def readable(self, mask: Mask | None) -> Mask | None:
        """Narrow a mask to the rows that hold words."""
        if not len(self.blank):
            return mask
        narrowed = np.ones(len(self), np.bool_) if mask is None else mask.copy()
        narrowed[self.blank] = False
        return narrowed

    def embeddings(
        self, rows: slice | list[int] | NDArray[np.intp] = slice(None)
    ) -> DualEmbeddings:
        """Return both views of some rows."""
        return DualEmbeddings(self.vectors[0][rows], self.vectors[-1][rows])

    def rows_of(self, key: int) -> slice:
        """Return the rows of a document."""
        start, end = np.searchsorted(self.documents, [key, key + 1]).tolist()
        return slice(start, end)

    def take(self, rows: slice | NDArray[np.intp]) -> "Passages":
        """Return some rows."""
        return Passages(
            [view[rows] for view in self.vectors], self.documents[rows], self.spans[rows]
        )


Part = tuple[Passages, Mask | None]


def encode_whole(model: Model, texts: Sequence[str], cleaning: int = CLEANING) -> DualEmbeddings:
    """Encode queries or statements: cleaned as documents are, but not split."""
    return model.encode(texts)


def encode_passages(model: Model, texts: Sequence[str], cleaning: int = CLEANING) -> Passages:
    """Split and encode texts. Their keys are their positions."""
    spans = split_passages(texts, model.count_tokens, model.max_tokens)
    rows = [(key, start, end) for key, found in enumerate(spans) for start, end in found]
    distinct: dict[str, int] = {}
    order = [distinct.setdefault(texts[key][start:end], len(distinct)) for key, start, end in rows]
    vectors = _unit_views(model.encode(list(distinct)), dual=model.dual)
    table = np.array(rows, np.int64)
    return Passages([view[order] for view in vectors], table[:, 0], table[:, 1:].astype(np.int32))


def by_text(texts: Sequence[str], passages: Passages) -> dict[str, Passages]:
    """Take apart what `encode_passages` returned for distinct texts."""
    return {text: passages.take(passages.rows_of(key)) for key, text in enumerate(texts)}


def whole_passages(embeddings: DualEmbeddings, texts: Sequence[str], *, dual: bool) -> Passages:
    """Make each text one passage, with the vectors given for it."""
    spans = np.array([(0, len(text)) for text in texts], np.int32)
    return Passages(
        _unit_views(embeddings, dual=dual), np.arange(len(texts), dtype=np.int64), spans
    )


def join(documents: Sequence[Passages]) -> Passages:
    """Join the passages of single documents. Their keys become their positions."""
    views = zip(*(document.vectors for document in documents), strict=True)
    return Passages(
        [np.concatenate(view) for view in views],
        np.repeat(np.arange(len(documents), dtype=np.int64), list(map(len, documents))),
        np.concatenate([document.spans for document in documents]),
    )


def _unit_views(embeddings: DualEmbeddings, *, dual: bool) -> list[Floats]:
    explicit, implicit = np.atleast_2d(embeddings.explicit, embeddings.implicit)
    vectors, _ = export(prepare(DualEmbeddings(explicit, implicit) if dual else explicit))
    return [vectors[0], vectors[-1]] if dual else vectors

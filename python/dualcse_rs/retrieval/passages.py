"""Encoded passages: the rows that are searched, in a file's batch or an index's segment."""

import mmap
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from ..arrays.checks import Floats
from ..arrays.embeddings import DualEmbeddings
from ..arrays.prepared import PreparedCorpus, export, restore
from ..arrays.search import prepare
from ..model import Model
from ..text import CLEANING
from ..text.cleaning import clean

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

    def copies_of(self, keys: Keys) -> list["Passages"]:
        """Return the rows of each of some documents, gathered in one go."""
        starts, ends = np.searchsorted(self.documents, [keys, keys + 1])
        gathered = self.take(in_ranges(starts, ends))
        edges = [0, *np.cumsum(ends - starts).tolist()]
        return [gathered.take(slice(*rows)) for rows in pairwise(edges)]

    def release(self) -> None:
        """Give back the pages of vectors that are mapped from a file. Reading maps them again."""
        for view in self.vectors:
            owner: object = view
            while isinstance(owner, np.ndarray | memoryview):
                owner = owner.base if isinstance(owner, np.ndarray) else owner.obj
            if isinstance(owner, mmap.mmap) and hasattr(mmap, "MADV_DONTNEED"):
                owner.madvise(mmap.MADV_DONTNEED)

    def take(self, rows: slice | NDArray[np.intp]) -> "Passages":
        """Return some rows."""
        return Passages(
            [view[rows] for view in self.vectors], self.documents[rows], self.spans[rows]
        )


Part = tuple[Passages, Mask | None]


def in_ranges(starts: NDArray[np.intp], ends: NDArray[np.intp]) -> NDArray[np.intp]:
    """Return the numbers in each of some ranges, in turn."""
    sizes = ends - starts
    return np.arange(sizes.sum()) + np.repeat(ends - np.cumsum(sizes), sizes)


def encode_whole(
    model: Model, texts: Sequence[str], cleaning: int = CLEANING, *, as_documents: bool = False
) -> DualEmbeddings:
    """Encode queries or statements: cleaned as documents are, but not split.

    One with nothing to read is encoded as typed, with a warning. `as_documents` makes it zeros.
    """
    if cleaning == 1:
        return model.encode(texts)
    words = [clean(text, cleaning) for text in texts]
    blank = [row for row, found in enumerate(words) if not found]
    if not as_documents:
        if blank:
            warnings.warn(
                f"{texts[blank[0]]!a:.60} has nothing to read, so its scores mean little. "
                "Say it in words.",
                stacklevel=2,
            )
        return model.encode([found or text for found, text in zip(words, texts, strict=True)])
    encoded = model.encode(words)
    explicit, implicit = encoded.explicit.copy(), encoded.implicit.copy()
    explicit[blank] = implicit[blank] = 0
    return DualEmbeddings(explicit, implicit, fingerprint=encoded.fingerprint)


def encode_passages(model: Model, texts: Sequence[str], cleaning: int = CLEANING) -> Passages:
    """Clean, split and encode texts. Their keys are their positions."""
    from ..text.reading import read_passages

    distinct: dict[str, int] = {}
    rows = [
        (key, start, end, distinct.setdefault(words, len(distinct)))
        for key, found in enumerate(
            read_passages(texts, model.count_tokens, model.max_tokens, cleaning)
        )
        for start, end, words in found or [(0, 0, "")]
    ]
    table = np.array(rows, np.int64)
    vectors = [
        view[table[:, 3]] for view in _unit_views(model.encode(list(distinct)), dual=model.dual)
    ]
    for view in vectors:
        view[table[:, 1] == table[:, 2]] = 0
    return Passages(vectors, table[:, 0], table[:, 1:3].astype(np.int32))


def by_text(texts: Sequence[str], passages: Passages) -> dict[str, Passages]:
    """Take apart what `encode_passages` returned for distinct texts."""
    rows = pairwise([*passages.starts.tolist(), len(passages)])
    return {text: passages.take(slice(*own)) for text, own in zip(texts, rows, strict=True)}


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

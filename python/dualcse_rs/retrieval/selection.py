"""What every analysis reads: the documents of any source that pass a filter."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from ..arrays.embeddings import DualEmbeddings
from ..files.document import Document, flatten
from ..model import Model
from .filters import Filter
from .passages import Keys, Part, encode_whole
from .ranking import Match, Result

Counts = NDArray[np.int64]

_LOOK_UPS = 4096


class Table(Protocol):
    """A source's documents, by key."""

    def documents(self, keys: Iterable[int]) -> list[Document | None]: ...
    def ids_by_key(self) -> dict[int, str]: ...


class Source(Protocol):
    """An index, or a file whose documents are encoded when they are first needed."""

    @property
    def name(self) -> str: ...
    @property
    def model(self) -> Model: ...
    @property
    def model_name(self) -> str: ...
    @property
    def cleaning(self) -> int: ...
    @property
    def dim(self) -> int: ...
    @property
    def fingerprint(self) -> str: ...
    def fields(self) -> list[str]: ...
    def table(self) -> AbstractContextManager[Table]: ...
    def select(self, wanted: Filter) -> AbstractContextManager["Selection"]: ...


class Selection(ABC):
    """One state of a source, narrowed by a filter.

    It lasts while its source is open. Once `Source.select` has ended, a look-up gives None for a
    document that has since been deleted or replaced.
    """

    def __init__(self, source: Source, wanted: Filter) -> None:
        self.source, self.filter = source, wanted

    @property
    @abstractmethod
    def keys(self) -> Keys:
        """One rising key for each document, in the source's order."""

    @abstractmethod
    def all_parts(self) -> Iterator[Part]:
        """Yield the passages in the order of their keys, with masks of the selected rows."""

    def parts(self) -> Iterator[Part]:
        """Do likewise, and also mask the texts that have nothing to read."""
        return ((passages, passages.readable(mask)) for passages, mask in self.all_parts())

    def __len__(self) -> int:
        return len(self.keys)

    @property
    def model(self) -> Model:
        return self.source.model

    @property
    def cleaning(self) -> int:
        return self.source.cleaning

    def encode(self, statements: Sequence[str]) -> DualEmbeddings:
        """Encode texts whole, cleaned as the documents were."""
        return encode_whole(self.model, statements, self.cleaning)

    def documents(self, keys: Iterable[int]) -> list[Document | None]:
        with self.source.table() as table:
            return table.documents(map(int, keys))

    def results(self, matches: Sequence[Match]) -> list[Result]:
        """Join matches with their documents, leaving out any that are gone."""
        documents = self.documents(match.key for match in matches)
        return [
            match.result(found) for match, found in zip(matches, documents, strict=True) if found
        ]

    def fields(self) -> list[str]:
        return self.source.fields()

    def ids(self) -> list[str]:
        """Return the id of each document. Ask before `Source.select` ends."""
        with self.source.table() as table:
            return list(map(table.ids_by_key().__getitem__, self.keys.tolist()))

    def values(self, field: str) -> list[Any]:
        """Return each document's value of a field, named exactly, or None where it has none."""
        return [
            None if document is None else dict(flatten(document.metadata)).get(field)
            for start in range(0, len(self), _LOOK_UPS)
            for document in self.documents(self.keys[start : start + _LOOK_UPS])
        ]

"""What every analysis reads: the documents of any source that pass a filter."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from functools import cached_property
from typing import Any, Protocol

from ..arrays.embeddings import DualEmbeddings
from ..files.document import Document
from ..model import Model
from .filters import Filter
from .passages import Keys, Part, encode_whole
from .ranking import Match, Result
from .words import Counts, Words, locate, stems


class Table(Protocol):
    """A source's documents, by key."""

    def documents(self, keys: Iterable[int]) -> list[Document | None]: ...
    def ids_by_key(self) -> dict[int, str]: ...
    def field(self, wanted: str) -> str: ...
    def values(self, field: str, keys: Keys) -> list[Any]: ...
    def words(self) -> AbstractContextManager[Words]: ...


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

    def field(self, wanted: str) -> str:
        """Return the name of the field that a filter would take `wanted` to mean."""
        with self.source.table() as table:
            return table.field(wanted)

    def values(self, field: str) -> list[Any]:
        """Return each document's value of a field, or None where it has none."""
        keys = self.keys
        with self.source.table() as table:
            return table.values(table.field(field), keys)

    def stems(self, texts: Sequence[str]) -> list[list[str]]:
        """Return each text's words as `word_counts` takes them."""
        return stems(texts, self.cleaning)

    def word_counts(self, stem: str) -> tuple[Keys, Counts]:
        """Return the rising keys of the documents with a stem, and how often each has it."""
        with self.source.table() as table, table.words() as words:
            keys, counts = words.counts(stem)
        is_selected, _ = locate(keys, self.keys)
        return keys[is_selected], counts[is_selected]

    def lengths(self) -> Counts:
        """Return the number of words in each document."""
        return self._lengths

    @cached_property
    def _lengths(self) -> Counts:
        keys = self.keys
        with self.source.table() as table, table.words() as words:
            return words.lengths(keys)

"""What every analysis reads: the documents of any source that pass a filter."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from typing import Any, Protocol

from ..arrays.embeddings import DualEmbeddings
from ..files.document import Document
from ..model import Model
from .filters import Filter
from .passages import Keys, Part, encode_whole
from .ranking import Match, Result
from .words import Counts, Words, locate, stems

_KEPT_SELECTIONS = 4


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
        self._ids: list[str] | None = None
        self._lengths: Counts | None = None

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
            found = table.documents(map(int, keys))
        if not all(found):
            self.gone()
        return found

    def gone(self) -> None:  # noqa: B027
        """Hear that a document was not found. Raise an error if nothing can have removed it."""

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
        if self._ids is None:
            with self.source.table() as table:
                known = table.ids_by_key()
            try:
                self._ids = list(map(known.__getitem__, self.keys.tolist()))
            except KeyError:
                self.gone()
                raise ValueError(f"{self.source.name} has changed meanwhile. Try again.") from None
        return list(self._ids)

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
        return stems(texts)

    def word_counts(self, stem: str) -> tuple[Keys, Counts]:
        """Return the rising keys of the documents with a stem, and how often each has it."""
        with self.source.table() as table, table.words() as words:
            keys, counts = words.counts(stem)
        is_selected, _ = locate(keys, self.keys)
        return keys[is_selected], counts[is_selected]

    def lengths(self) -> Counts:
        """Return the number of words in each document."""
        if self._lengths is None:
            keys = self.keys
            with self.source.table() as table, table.words() as words:
                self._lengths = words.lengths(keys)
        return self._lengths


def reused(kept: dict[str, Selection], name: object, make: Callable[[], Selection]) -> Selection:
    """Return one of the last few selections again, so that what was worked out for it lasts."""
    key = repr(name)  # As values, True equals 1.
    selection = kept.get(key)
    if selection is None:
        kept[key] = selection = make()
        for old in list(kept)[:-_KEPT_SELECTIONS]:
            kept.pop(old, None)
    return selection

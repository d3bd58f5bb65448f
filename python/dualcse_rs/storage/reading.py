"""An index as a source of selections."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property

import numpy as np

from ..model import Model
from ..retrieval.filters import Filter
from ..retrieval.passages import Keys, Mask, Part
from ..retrieval.selection import Selection
from .documents import Documents
from .segments import Segment
from .store import Store


class Reader:
    """Reads a store. It remembers the last filter's rows, for as long as nothing is written."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self.cleaning, self.dim, self.fingerprint = store.cleaning, store.dim, store.fingerprint
        self.name = str(store.folder)
        self._last_filter: tuple[int, str] | None = None
        self._last_masks: list[Mask | None] = []

    @property
    def model(self) -> Model:
        return self._store.model

    @property
    def model_name(self) -> str:
        with self._store.database.transaction():
            return str(self._store.setting("model"))

    def fields(self) -> list[str]:
        with self.table() as documents:
            return list(documents.fields.kinds())

    @contextmanager
    def table(self) -> Iterator[Documents]:
        with self._store.database.transaction():
            yield self._store.documents

    @contextmanager
    def select(self, wanted: Filter) -> Iterator[Selection]:
        with self._store.reading() as segments:
            masks = [segment.live for segment in segments]
            if wanted:
                this_filter = (self._store.setting("generation"), repr(wanted))
                if this_filter != self._last_filter:
                    keys = self._store.documents.matching(wanted)
                    self._last_masks = [_rows_with(segment, keys) for segment in segments]
                    self._last_filter = this_filter
                masks = self._last_masks
            passages = (segment.passages for segment in segments)
            yield _Stored(self, wanted, list(zip(passages, masks, strict=True)))


class _Stored(Selection):
    def __init__(self, reader: Reader, wanted: Filter, parts: list[Part]) -> None:
        super().__init__(reader, wanted)
        self._parts = parts

    @cached_property
    def keys(self) -> Keys:
        found = [
            part.documents[part.starts if mask is None else part.starts[mask[part.starts]]]
            for part, mask in self._parts
        ]
        return np.concatenate([np.empty(0, np.int64), *found])

    def all_parts(self) -> Iterator[Part]:
        return iter(self._parts)


def _rows_with(segment: Segment, keys: Keys) -> Mask:
    own = keys[(keys >= segment.first_key) & (keys <= segment.last_key)]
    return np.isin(segment.passages.documents, own)

"""A source that is not an index: its documents and vectors wait in temporary files."""

import sqlite3
import tempfile
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cached_property
from itertools import chain
from pathlib import Path

import numpy as np

from ..files.document import Document, in_batches
from ..files.document_file import DocumentFile
from ..model import Model
from ..retrieval.filters import Filter
from ..retrieval.passages import Keys, Part, Passages, encode_passages
from ..retrieval.selection import Selection, reused
from ..storage.documents import Documents, StoredDocument
from ..text import CLEANING
from ..text.notices import Notices

_COPIED_ROWS = 4096


class Spool:
    """Encodes a document when a selection first needs it, and keeps it unless it `streams`.

    The files have no names, so nothing is left behind, however the process ends.
    """

    cleaning = CLEANING

    def __init__(
        self,
        file: DocumentFile,
        load_model: Callable[[], Model],
        progress: Callable[[int], object],
        *,
        streams: bool,
    ) -> None:
        self._file, self._load_model, self._progress = file, load_model, progress
        self.name, self._streams = file.name, streams
        self._lock, self._encoding = threading.RLock(), threading.Lock()
        self._connection = sqlite3.connect("", check_same_thread=False)
        self._is_closed = False
        self._kept: Passages | None = None
        self._selections: dict[str, Selection] = {}
        self._is_kept = np.zeros(len(file), np.bool_)

    def close(self) -> None:
        with self._lock:
            self._connection.close()
            self._is_closed, self._kept, self._selections = True, None, {}

    @cached_property
    def model(self) -> Model:
        return self._load_model()

    @property
    def model_name(self) -> str:
        return self.model.name

    def fields(self) -> list[str]:
        return list(self._file.fields)

    @property
    def dim(self) -> int:
        return self.model.dim

    @property
    def fingerprint(self) -> str:
        return self.model.fingerprint

    @cached_property
    def _documents(self) -> Documents:
        documents = Documents(self._connection, Path(self._file.name))
        with self._connection:
            self._connection.execute("BEGIN")
            documents.create_schema()
            documents.fields.add_aliases(self._file.aliases)
            first = 0
            for batch in in_batches(self._file):
                rows = [StoredDocument(key, 0, new) for key, new in enumerate(batch, first)]
                documents.insert(rows, encoded=False)
                first += len(batch)
        return documents

    @contextmanager
    def table(self) -> Iterator[Documents]:
        with self._lock:
            if self._is_closed:
                raise ValueError("The collection is closed. Open it again.")
            try:
                yield self._documents
            except sqlite3.OperationalError as error:
                raise _no_space(error) from error

    @contextmanager
    def select(self, wanted: Filter) -> Iterator[Selection]:
        yield reused(self._selections, wanted, lambda: self._narrowed(wanted))

    def _narrowed(self, wanted: Filter) -> Selection:
        with self.table() as documents:
            keys = np.unique(documents.matching(wanted)) if wanted else np.arange(len(self._file))
        return _Spooled(self, wanted, keys.astype(np.int64))

    def parts(self, keys: Keys) -> Iterator[Part]:
        if self._streams:
            yield from ((passages, None) for passages in self._encode(keys))
        elif len(keys):
            kept = self._keep(keys)
            yield kept, None if len(keys) == len(kept.starts) else np.isin(kept.documents, keys)

    def _keep(self, keys: Keys) -> Passages:
        with self._encoding:
            missing = keys[~self._is_kept[keys]]
            if self._kept is None:
                self._kept = _on_disk(self._encode(missing))
            elif len(missing):
                both = _on_disk(chain([self._kept], self._encode(missing)))
                order = np.argsort(both.documents, kind="stable")
                starts = range(0, len(order), _COPIED_ROWS)
                self._kept = _on_disk(both.take(order[n : n + _COPIED_ROWS]) for n in starts)
            self._is_kept[missing] = True
            return self._kept

    def _encode(self, keys: Keys) -> Iterator[Passages]:
        done, notices = 0, Notices(self.model, self.cleaning)
        for batch in in_batches(filter(None, map(self._document, keys))):
            texts = [new.text for new in batch]
            encoded = encode_passages(self.model, texts, self.cleaning)
            notices.add(texts)
            self._progress(len(batch))
            yield Passages(encoded.vectors, keys[done + encoded.documents], encoded.spans)
            done += len(batch)
        notices.warn()

    def _document(self, key: int) -> Document | None:
        with self.table() as documents:
            return documents.documents([int(key)])[0]


class _Spooled(Selection):
    def __init__(self, spool: Spool, wanted: Filter, keys: Keys) -> None:
        super().__init__(spool, wanted)
        self._spool, self._keys = spool, keys

    @property
    def keys(self) -> Keys:
        return self._keys

    def all_parts(self) -> Iterator[Part]:
        return self._spool.parts(self._keys)


def _on_disk(pieces: Iterable[Passages]) -> Passages:
    """Join passages in mapped files, so that they may outgrow memory. There must be some."""
    keys, spans = [], []
    with ExitStack() as stack:
        files = [stack.enter_context(tempfile.TemporaryFile()) for _ in range(2)]
        for piece in pieces:
            keys.append(piece.documents)
            spans.append(piece.spans)
            try:
                for file, view in zip(files, piece.vectors, strict=False):
                    file.write(view.data)
                    file.flush()
            except OSError as error:
                raise _no_space(error) from error
        shape = (sum(map(len, keys)), piece.vectors[0].shape[1])
        used = files[: len(piece.vectors)]
        views = [np.memmap(file, np.float32, "r", shape=shape) for file in used]
    return Passages(list(map(np.asarray, views)), np.concatenate(keys), np.concatenate(spans))


def _no_space(error: Exception) -> OSError:
    return OSError(f"Could not write a temporary file ({error}). Free some space, or set TMPDIR.")

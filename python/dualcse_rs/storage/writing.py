"""Adds, replaces and deletes documents."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ..files.document import Document, in_batches, to_json
from ..retrieval.passages import Passages, by_text, encode_passages, join
from .documents import StoredDocument
from .segments import find_document
from .store import Store


@dataclass(frozen=True)
class Changes:
    """How many documents an upsert added, updated and left unchanged, and texts it encoded."""

    added: int = 0
    updated: int = 0
    unchanged: int = 0
    encoded: int = 0

    def __add__(self, other: "Changes") -> "Changes":
        return Changes(*(count + getattr(other, name) for name, count in vars(self).items()))


def upsert_texts(
    store: Store, documents: Sequence[Document], ready: Mapping[str, Passages] | None = None
) -> Changes:
    """Write documents, encoding only the texts that are neither in the index nor `ready`."""
    encoded = dict(ready or {})
    while True:
        with store.writing() as segments:
            olds = [store.documents.by_id(document.id) for document in documents]
            rewritten = [
                new
                for new, old in zip(documents, olds, strict=True)
                if old is None or old.document.text != new.text
            ]
            twins = {
                new.text: store.documents.key_of_text(new.text)
                for new in rewritten
                if new.text not in encoded
            }
            missing = {new.text: new for new in rewritten if twins.get(new.text, 0) is None}
            if not missing:
                copied = {text: find_document(segments, key or 0) for text, key in twins.items()}
                known = encoded | copied
                passages = join([known[new.text] for new in rewritten]) if rewritten else None
                changes = _apply(store, documents, olds, passages, is_encoded=True)
                return replace(changes, encoded=len(encoded))
        # Encoding is slow, so it runs without the lock, and the index is then looked at afresh.
        for batch in in_batches(missing.values()):
            texts = [new.text for new in batch]
            encoded |= by_text(texts, encode_passages(store.model, texts, store.cleaning))


def upsert_vectors(store: Store, documents: Sequence[Document], passages: Passages) -> Changes:
    """Write documents with the vectors given for them."""
    with store.writing():
        olds = [store.documents.by_id(document.id) for document in documents]
        return _apply(store, documents, olds, passages, is_encoded=False)


def delete(store: Store, ids: Iterable[str]) -> int:
    """Remove the documents that have these ids, and count them."""
    with store.writing():
        olds = list(filter(None, map(store.documents.by_id, dict.fromkeys(ids))))
        _remove(store, olds)
    return len(olds)


def _apply(
    store: Store,
    documents: Sequence[Document],
    olds: Sequence[StoredDocument | None],
    passages: Passages | None,
    *,
    is_encoded: bool,
) -> Changes:
    """Write the changes. `passages` are those of the documents that get new vectors, in order."""
    rewritten, replaced, unchanged = [], [], 0
    for new, old in zip(documents, olds, strict=True):
        if old is None or old.document.text != new.text or not is_encoded:
            rewritten.append(new)
            replaced += [old] if old else []
        elif to_json(old.document.metadata) != to_json(new.metadata):  # As dicts, True equals 1.
            store.documents.set_metadata(old, new)
        else:
            unchanged += 1
    _remove(store, replaced)
    if passages is not None:
        first = store.advance("next_key", len(rewritten))
        keys = range(first, first + len(rewritten))
        counts = np.bincount(passages.documents).tolist()
        store.documents.insert(
            list(map(StoredDocument, keys, counts, rewritten)), encoded=is_encoded
        )
        keyed = replace(passages, documents=passages.documents + first)
        store.segments.add(store.advance("next_segment"), first, keys[-1], [(keyed, None)])
    added = len(rewritten) - len(replaced)
    return Changes(added, len(documents) - added - unchanged, unchanged)


def _remove(store: Store, olds: Sequence[StoredDocument]) -> None:
    store.documents.remove(olds)
    for old in olds:
        store.segments.mark_dead(old.key, old.rows)

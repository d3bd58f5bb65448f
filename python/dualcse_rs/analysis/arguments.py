"""Checks what callers pass to an index, before anything is written."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from ..arrays.checks import as_vectors
from ..arrays.embeddings import DualEmbeddings, check_same_model
from ..files.document import Document, check_id, check_metadata, check_text
from ..files.tables import read_statements as read_statements
from ..retrieval.selection import Source


def as_ids(ids: Iterable[str]) -> list[str]:
    """Return ids as a list. One string is one id."""
    listed = as_list(ids, "ids", ordered=False)
    return [check_id(value, f"ids[{position}]") for position, value in enumerate(listed)]


def as_documents(ids: object, texts: object, metadata: object) -> list[Document]:
    """Return the records of an upsert, in the order given."""
    names, bodies = as_ids(as_list(ids, "ids")), as_list(texts, "texts")
    if isinstance(metadata, Mapping):
        if not isinstance(ids, str):
            raise TypeError("metadata must be a list with one dict per text, not one dict.")
        metadata = [metadata]
    details = [None] * len(names) if metadata is None else as_list(metadata, "metadata")
    for name, values in (("texts", bodies), ("metadata", details)):
        if len(values) != len(names):
            raise ValueError(f"ids has {len(names)} items, but {name} has {len(values)}.")
    positions: dict[str, int] = {}
    for position, name in enumerate(names):
        if positions.setdefault(name, position) != position:
            raise ValueError(
                f"ids[{position}] repeats ids[{positions[name]}], {name!r}. Keep one of them."
            )
    return [
        Document(name, check_text(body, f"texts[{n}]"), check_metadata(detail, f"metadata[{n}]"))
        for n, (name, body, detail) in enumerate(zip(names, bodies, details, strict=True))
    ]


def as_list(values: object, name: str, *, ordered: bool = True) -> list[Any]:
    """Return a list or a column as a list. One string is one item."""
    if isinstance(values, str):
        return [values]
    if hasattr(values, "columns"):
        raise TypeError(f'{name} is a table. Pass one column, or for metadata to_dict("records").')
    if not isinstance(values, Iterable) or (ordered and isinstance(values, set | Mapping)):
        raise TypeError(f"{name} must be a list, not {type(values).__name__}.")
    return list(values)


def as_embeddings(value: object, source: Source, name: str) -> DualEmbeddings:
    """Return vectors that can meet the index's. An array stands for both views."""
    if not isinstance(value, DualEmbeddings):
        vectors = as_vectors(value, name, (1, 2))
        value = DualEmbeddings(vectors, vectors)
    check_same_model(value, source, f"The {name} and the index")
    if value.explicit.shape[-1] != source.dim:
        raise ValueError(
            f"The index has {source.dim} dimensions, and the {name} {value.explicit.shape[-1]}. "
            "Encode with index.model."
        )
    for view in (value.explicit, value.implicit):
        bad = np.flatnonzero(~np.isfinite(np.atleast_2d(view)).all(axis=1))
        if bad.size:
            raise ValueError(f"Row {bad[0]} of the {name} holds NaN or infinity.")
    return value

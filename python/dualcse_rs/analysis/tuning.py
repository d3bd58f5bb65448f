"""Scores labelled rows."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ..files.columns import NO_ID_COLUMN, TEXT_NAMES, list_names, match_names
from ..files.document import Document, in_batches
from ..files.document_file import DocumentFile, ReadOptions
from ..files.source import open_source
from ..files.tables import read_source
from ..retrieval.passages import encode_passages
from ..retrieval.selection import Selection
from .scoring import IMPLIES, NEITHER, STATES, Labelled, weigh

_LABELS = dict.fromkeys([STATES, IMPLIES, "yes", "y", "true", "1", "1.0"], True) | dict.fromkeys(
    [NEITHER, "no", "n", "false", "0", "0.0"], False
)


def read_labels(
    path: str, source_options: ReadOptions, selection: Selection, statements: Sequence[str]
) -> list[Labelled]:
    """Score a file's labelled rows. A statement's labels are in the column named after it.

    The texts are under the source's text column, or wherever they are found, as in `--csv` output.
    """
    options = ReadOptions(id_column=NO_ID_COLUMN, encoding=source_options.encoding)
    with open_source(path, options.encoding) as source:
        first = next(read_source(source, TEXT_NAMES), None)
        if first and match_names(source_options.text_column or "", first.cells):
            options = replace(options, text_column=source_options.text_column)
        return _score_labels(DocumentFile(source, options), selection, statements)


def _score_labels(
    file: DocumentFile, selection: Selection, statements: Sequence[str]
) -> list[Labelled]:
    columns = [next(iter(match_names(statement, file.fields)), None) for statement in statements]
    if not any(columns):
        raise ValueError(
            f"{file.name} has no labels under a column named after a statement, such as "
            f"{statements[0]!r}. Its filled columns are: {list_names(file.fields)}."
        )
    rows = [(row, [_label(file, row, column) for column in columns]) for row in file]
    rows = [(row, labels) for row, labels in rows if any(label is not None for label in labels)]
    vectors, model, cleaning = (
        selection.encode(statements).explicit,
        selection.model,
        selection.cleaning,
    )
    texts = ([row.text for row in batch] for batch in in_batches(row for row, _ in rows))
    found = [weigh(encode_passages(model, batch, cleaning), vectors)[1] for batch in texts]
    scores = np.concatenate(found, axis=2).max(axis=0).T
    labelled = []
    for number in range(len(statements)):
        known = [n for n, (_, labels) in enumerate(rows) if labels[number] is not None]
        holds = np.array([rows[n][1][number] for n in known], np.bool_)
        labelled.append(Labelled(scores[known, number], holds))
    return labelled


def _label(file: DocumentFile, row: Document, column: str | None) -> bool | None:
    cell = None if column is None else row.metadata.get(column)
    if cell is None:
        return None
    if str(cell).lower() not in _LABELS:
        raise ValueError(
            f"{file.name}, data row {row.id}: {cell!r} under {column!r} is not a label. "
            f"Write yes or no, or {STATES}, {IMPLIES} or {NEITHER}, or leave the cell empty."
        )
    return _LABELS[str(cell).lower()]

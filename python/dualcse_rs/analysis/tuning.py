"""Tunes the tagging threshold on labelled rows, and measures precision and recall."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from ..files.columns import NO_ID_COLUMN, TEXT_NAMES, list_names, match_names
from ..files.document import Document, in_batches
from ..files.document_file import DocumentFile, ReadOptions
from ..files.source import open_source
from ..files.tables import read_source
from ..model import Model
from ..retrieval.passages import Batch, encode_passages
from .scoring import IMPLIES, NEITHER, STATES, encode_statements, weigh

_LABELS = dict.fromkeys([STATES, IMPLIES, "yes", "y", "true", "1", "1.0"], True) | dict.fromkeys(
    [NEITHER, "no", "n", "false", "0", "0.0"], False
)


@dataclass(frozen=True)
class Labelled:
    """The labelled rows of one statement: the better view's score, and whether it holds."""

    statement: str
    scores: NDArray[np.float64]
    holds: NDArray[np.bool_]

    def precision_and_recall(self, threshold: float) -> tuple[float | None, float | None]:
        """Measure "states or implies" against the labels. A share of nothing is None."""
        tagged = self.scores > threshold
        right, found, wanted = (
            int(rows.sum()) for rows in (tagged & self.holds, tagged, self.holds)
        )
        return right / found if found else None, right / wanted if wanted else None

    def best_threshold(self) -> float | None:
        """Return the threshold with the best F1, midway between two scores, given both labels."""
        if self.holds.all() or not self.holds.any():
            return None
        order = np.argsort(-self.scores)
        scores, right = self.scores[order], np.cumsum(self.holds[order])
        below = np.append(scores[1:], max(scores[-1] - 0.01, -1.0))
        f1 = 2 * right / (np.arange(1, len(scores) + 1) + right[-1])
        best = int(np.argmax(np.where(scores > below, f1, -1)))
        middle = float(scores[best] + below[best]) / 2
        # The fewest digits that make the same cut, so that the printed value can be typed back.
        rounded = (round(middle, digits) for digits in range(3, 17))
        return next((value for value in rounded if below[best] <= value < scores[best]), middle)


def read_labels(
    path: str, source_options: ReadOptions, model: Model, statements: Sequence[str]
) -> list[Labelled]:
    """Score a file's labelled rows. A statement's labels are in the column named after it.

    The texts are under the source's text column, or wherever they are found, as in `--csv` output.
    """
    options = ReadOptions(id_column=NO_ID_COLUMN, encoding=source_options.encoding)
    with open_source(path, options.encoding) as source:
        first = next(read_source(source, TEXT_NAMES), None)
        if first and match_names(source_options.text_column or "", first.cells):
            options = replace(options, text_column=source_options.text_column)
        return _score_labels(DocumentFile(source, options), model, statements)


def _score_labels(file: DocumentFile, model: Model, statements: Sequence[str]) -> list[Labelled]:
    columns = [next(iter(match_names(statement, file.fields)), None) for statement in statements]
    if not any(columns):
        raise ValueError(
            f"{file.name} has no labels under a column named after a statement, such as "
            f"{statements[0]!r}. Its filled columns are: {list_names(file.fields)}."
        )
    rows = [(row, [_label(file, row, column) for column in columns]) for row in file]
    rows = [(row, labels) for row, labels in rows if any(label is not None for label in labels)]
    batches = (
        Batch(batch, encode_passages(model, [row.text for row in batch]))
        for batch in in_batches(row for row, _ in rows)
    )
    evidence = weigh(batches, encode_statements(model, statements))
    scores = np.array([[max(view.score for view in views) for views in row] for row in evidence])
    labelled = []
    for number, statement in enumerate(statements):
        known = [n for n, (_, labels) in enumerate(rows) if labels[number] is not None]
        holds = np.array([rows[n][1][number] for n in known], np.bool_)
        labelled.append(Labelled(statement, scores[known, number], holds))
    return labelled


def tune(labelled: Sequence[Labelled], model: Model) -> list[float]:
    """Return each statement's best threshold, or the model's where its labels cannot tell."""
    thresholds = []
    for labels in labelled:
        threshold = labels.best_threshold()
        if threshold is None:
            problem = f"Tuning {labels.statement!r} needs rows labelled yes and rows labelled no."
            if model.threshold is None:
                raise ValueError(problem)
            warnings.warn(f"{problem} It keeps the model's threshold.", stacklevel=2)
            threshold = model.threshold
        thresholds.append(threshold)
    return thresholds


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

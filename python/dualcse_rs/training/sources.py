"""Reads a recipe's sources into rows for training, for validation and to set aside."""

import hashlib
import re
import warnings
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

from ..datasets.benchmarks import STS_DEV, STS_TASKS, read_beir, read_figqa, read_snli, read_sts
from ..datasets.inli import ColumnsError, InliRow, read_inli
from ..datasets.named_rows import read_named_rows
from ..files.labels import read_labels
from ..text.cleaning import clean
from .recipe import Paths, Source
from .scores import Scores, chance_of, texts_by_hash

_MOST_HELD_OUT = 2000
# A text that is near many statements makes several rows, so that no batch grows huge.
_VERDICTS_PER_ROW = 8
_READERS: dict[str, Callable[[Path], list[InliRow]]] = {
    "rows": read_inli,
    "figqa": read_figqa,
    "snli": read_snli,
}


@dataclass(frozen=True)
class Example(InliRow):
    """A row, and what labels say of a text that has no hypotheses."""

    is_labelled: bool = False
    labelled_implied: bool = False
    # Statements, each with the chance that the text states or implies it. Stored runs know their
    # rows by a hash of the repr, so a new field stays out of that.
    verdicts: tuple[tuple[str, float], ...] = field(default=(), repr=False)

    def statements(self) -> list[str]:
        return [*self.hypotheses().values(), *dict(self.verdicts)]

    def texts(self) -> list[str]:
        return [self.premise, *self.statements()]

    @property
    def implies(self) -> bool:
        """Whether the premise means something other than what it says."""
        return self.implied is not None or self.labelled_implied

    @property
    def is_bare(self) -> bool:
        return not (self.is_labelled or self.statements())


@dataclass(frozen=True)
class Split:
    source: Source
    train: list[Example]
    validation: list[Example]
    set_aside: list[Example]


def text_key(text: str) -> str:
    """Return what is left of a text without case, spacing and punctuation."""
    return re.sub(r"[\W_]+", "", text.casefold())


def excluded_keys(entries: Iterable[str], paths: Paths) -> frozenset[str]:
    """Return the keys of all texts of evaluation sets, each given as "format:path"."""
    texts: list[str] = []
    for entry in entries:
        kind, _, written = entry.partition(":")
        path = paths(written)
        if kind == "sts":
            tasks = (*STS_TASKS, STS_DEV)
            texts += [t for task in tasks for a, b, _ in read_sts(path, task) for t in (a, b)]
        elif kind == "beir":
            collection = read_beir(path)
            texts += [*collection.documents.values(), *collection.queries.values()]
        elif kind in ("rows", "figqa"):
            texts += [text for row in read_examples(kind, path) for text in row.texts()]
        else:
            raise ValueError(f"exclude: {entry!r} must start with sts:, beir:, rows: or figqa:.")
    return frozenset(map(text_key, texts))


def read_split(source: Source, paths: Paths, excluded: frozenset[str]) -> Split:
    if source.scores:
        rows = _scored(list(map(paths, source.files)), paths(source.scores))
    else:
        rows = [row for file in source.files for row in read_examples(source.format, paths(file))]
    if source.labels:
        rows = _labelled(rows, paths(source.labels))
    split = Split(source, [], [], [])
    holdout = min(source.holdout, _MOST_HELD_OUT / max(len(rows), 1))
    for group in contrast_groups(rows):
        place = _place(group[0].premise)
        if place < source.set_aside:
            split.set_aside.extend(group)
        else:
            part = split.validation if place >= 1 - holdout else split.train
            part.extend(_without(group, excluded) if excluded else group)
    if source.validation:
        split.validation.extend(read_examples(source.format, paths(source.validation)))
    if len(split.train) < 2:
        raise ValueError(
            f"{', '.join(source.files)} leaves {len(split.train)} rows to train on. "
            "Give more rows: a few hundred is a good start."
        )
    answers = {chance >= 0.5 for row in rows for _, chance in row.verdicts}
    if len(answers) == 1:
        raise ValueError(
            f"In {', '.join(source.files)}, no label is a {'no' if True in answers else 'yes'}. "
            "A model learns from both, so label more texts."
        )
    return split


def contrast_groups(rows: list[Example]) -> Iterator[list[Example]]:
    """Pair neighbouring rows whose meanings are each other's contradiction.

    Such twins are each other's best negative, and one would give the other away in validation.
    """
    at = 0
    while at < len(rows):
        first, *others = pair = rows[at : at + 2]
        are_twins = any(
            first.contradiction and first.contradiction in (other.implied, other.explicit)
            for other in others
        )
        yield pair if are_twins else [first]
        at += 2 if are_twins else 1


def _place(premise: str) -> float:
    """Map a text evenly into [0, 1), so that its part depends on no seed and no other row."""
    return int.from_bytes(hashlib.sha256(text_key(premise).encode()).digest()[:6], "big") / 2**48


def _without(rows: list[Example], excluded: frozenset[str]) -> Iterator[Example]:
    return (row for row in rows if excluded.isdisjoint(map(text_key, row.texts())))


def read_examples(kind: str, path: Path) -> list[Example]:
    if kind == "texts":
        return [Example(row.required("text")) for row in read_named_rows(path, expect=["text"])]
    try:
        rows = _READERS[kind](path)
    except ColumnsError as not_pairs:
        try:
            return _read_verdicts(path)
        except ValueError as error:
            raise ValueError(f"{not_pairs}\nNor can it be read as labels: {error}") from error
    return [Example(**vars(row)) for row in rows]


def _read_verdicts(path: Path) -> list[Example]:
    """Make a row of each labelled text, cleaned as for a search. A person overrides a model."""
    by_text: dict[str, dict[str, float]] = {}
    for label in sorted(read_labels(path, with_models=True), key=lambda label: not label.model):
        if text := clean(label.text):
            by_text.setdefault(text, {})[label.statement] = float(bool(label.holds))
    return [Example(text, verdicts=tuple(found.items())) for text, found in by_text.items()]


def _scored(files: list[Path], path: Path) -> list[Example]:
    """Keep the texts that a teacher has scored, with its chances."""
    scores = Scores.read(path)
    texts = {k: text for file in files for k, text in texts_by_hash(file, scores.reading).items()}
    by_text: dict[str, list[tuple[str, float]]] = {}
    for (key, statement), log_odds in scores.log_odds.items():
        if key in texts:
            by_text.setdefault(texts[key], []).append((statement, chance_of(log_odds)))
    if lost := sum(key not in texts for key, _ in scores.log_odds):
        names = ", ".join(map(str, files))
        problem = (
            f"{lost:,} of {len(scores.log_odds):,} scores in {path} are of texts not in {names}."
        )
        if not by_text:
            raise ValueError(f"{problem} Give the file that was distilled as `data=`.")
        warnings.warn(f"{problem} They are left out.", stacklevel=2)
    return [
        Example(text, verdicts=tuple(found[at : at + _VERDICTS_PER_ROW]))
        for text, found in by_text.items()
        for at in range(0, len(found), _VERDICTS_PER_ROW)
    ]


def _labelled(rows: list[Example], path: Path) -> list[Example]:
    """Keep the texts that have labels. Labels name a text by its hash, so they do not copy it."""
    labels = {row.required("key"): row for row in read_named_rows(path, expect=["key", "topics"])}
    return [
        replace(
            row,
            topics=tuple(label.text("topics").split()),
            is_labelled=True,
            labelled_implied=label.text("implied") == "1",
        )
        for row in rows
        if (label := labels.get(hashlib.sha256(row.premise.encode()).hexdigest()[:12]))
    ]

"""Public benchmarks in their published layouts: Fig-QA, SentEval's STS tasks and SNLI, and BEIR."""

from __future__ import annotations

import math
import os
import warnings
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from ..files.source import open_source
from .inli import ColumnsError, InliRow, read_inli
from .named_rows import NamedRow, headers_of, read_named_rows

STS_TASKS = ("STS12", "STS13", "STS14", "STS15", "STS16", "STS-B", "SICK-R")
STS_DEV = "STS-B-dev"

_STS_PLACES = {
    **{year: f"STS/{year}-en-test" for year in STS_TASKS[:5]},
    "STS-B": "STS/STSBenchmark/sts-test.csv",
    "SICK-R": "SICK/SICK_test_annotated.txt",
    STS_DEV: "STS/STSBenchmark/sts-dev.csv",
}
_SNLI_FIELDS = {"entailment": "explicit", "neutral": "neutral", "contradiction": "contradiction"}
_QRELS_COLUMNS = ("query-id", "corpus-id", "score")

Qrels = Mapping[str, Mapping[str, float]]
"""Grades by query id and then by document id. A grade above 0 means relevant."""


class ScoredPair(NamedTuple):
    """Two sentences and their gold similarity."""

    first: str
    second: str
    gold: float


@dataclass(frozen=True)
class RetrievalCollection:
    """Documents and queries by id, and the judgements that link them."""

    documents: Mapping[str, str]
    queries: Mapping[str, str]
    relevant: Qrels
    implied: Qrels = field(default_factory=dict)
    opposite: Qrels = field(default_factory=dict)


def read_figqa(path: str | os.PathLike[str], *, encoding: str | None = None) -> list[InliRow]:
    """Read Fig-QA: the right reading is `implied`, and the wrong one `contradiction`."""
    rows = []
    expect = ("startphrase", "ending1", "ending2", "labels")
    for row in read_named_rows(path, encoding=encoding, expect=expect):
        premise, *readings = (row.required(column) for column in expect[:3])
        label = _number(row.required("labels"), row.place)
        if label not in (0, 1):
            raise ValueError(
                f"{row.place}: 'labels' is {label:g}, but must be 0 (ending1 is right) or 1 "
                "(ending2 is). For a split with hidden labels, use dev.csv instead."
            )
        right = int(label)
        rows.append(InliRow(premise, implied=readings[right], contradiction=readings[1 - right]))
    if not rows:
        raise ValueError(f"{path} has no rows with the columns {', '.join(expect)}.")
    return rows


def read_sts(folder: str | os.PathLike[str], task: str) -> list[ScoredPair]:
    """Read one of STS_TASKS, or STS_DEV, from a folder in SentEval's layout."""
    path = Path(folder) / _STS_PLACES[sts_task_named(task)]
    if not path.exists():
        raise FileNotFoundError(
            f"{task} needs {path}, which does not exist. Give the folder that holds SentEval's "
            "STS/ and SICK/, or pick other tasks."
        )
    if path.is_dir():
        pairs = [pair for file in sorted(path.glob("STS.input.*.txt")) for pair in _subset(file)]
    elif path.parent.name == "SICK":
        lines = [line for line in _tabbed(path) if line[1][0].lower() != "pair_id"]
        pairs = [_pair(cells, place, 1, 3) for place, cells in lines if any(cells)]
    else:
        pairs = [_pair(cells, place, 5, 4) for place, cells in _tabbed(path) if any(cells)]
    if not pairs:
        raise ValueError(f"{path} holds no scored pairs.")
    return pairs


def sts_task_named(name: str) -> str:
    """Return the standard spelling of an STS task's name, typed in any case, hyphens or not."""
    known = {task.replace("-", "").upper(): task for task in _STS_PLACES}
    known |= {"STSBENCHMARK": "STS-B", "SICK": "SICK-R", "SICKRELATEDNESS": "SICK-R"}
    if task := known.get("".join(filter(str.isalnum, name.upper()))):
        return task
    raise ValueError(f"There is no STS task {name!r}. The tasks are {', '.join(_STS_PLACES)}.")


def _subset(inputs: Path) -> Iterator[ScoredPair]:
    golds = inputs.with_name(inputs.name.replace(".input.", ".gs.", 1))
    lines, scores = _tabbed(inputs), _tabbed(golds)
    if len(lines) != len(scores):
        raise ValueError(
            f"{inputs} has {len(lines)} lines and {golds.name} has {len(scores)}; they must "
            "match line by line, with a blank line for a pair that has no score."
        )
    for (place, cells), (gold_place, gold) in zip(lines, scores, strict=True):
        if gold[0]:
            yield ScoredPair(*_sentences(cells, 0, place), _number(gold[0], gold_place))


def _tabbed(path: Path) -> list[tuple[str, list[str]]]:
    """SentEval's files have no quoting, so a CSV reader would join lines at a stray quote."""
    try:
        with path.open(encoding="utf-8-sig") as lines:
            return [
                (f"{path}, line {number}", [cell.strip() for cell in line.split("\t")])
                for number, line in enumerate(lines, 1)
            ]
    except UnicodeDecodeError as error:
        raise ValueError(f"{path} is not UTF-8 ({error.reason}). Save it as UTF-8.") from error


def _pair(cells: list[str], place: str, first: int, gold: int) -> ScoredPair:
    _need_columns(cells, gold + 1, place)
    return ScoredPair(*_sentences(cells, first, place), _number(cells[gold], place))


def _sentences(cells: list[str], first: int, place: str) -> tuple[str, str]:
    _need_columns(cells, first + 2, place)
    if not (cells[first] and cells[first + 1]):
        raise ValueError(f"{place}: a sentence is empty. Fill it in or remove the pair.")
    return cells[first], cells[first + 1]


def _need_columns(cells: list[str], count: int, place: str) -> None:
    if len(cells) < count:
        raise ValueError(f"{place}: expected {count} or more columns with tabs between them.")


def _number(text: str, place: str) -> float:
    try:
        if math.isfinite(number := float(text)):
            return number
    except ValueError:
        pass
    raise ValueError(f"{place}: expected a number such as 1 or 3.5, found {text!r}.")


def read_snli(folder: Path) -> list[InliRow]:
    """Read every split's s1, s2 and labels files. A premise keeps its first of each label."""
    by_premise: dict[str, dict[str, str]] = {}
    for labels in sorted(folder.glob("labels.*")):
        columns = [_lines(labels.with_stem(stem)) for stem in ("s1", "s2", "labels")]
        if len(set(map(len, columns))) > 1:
            raise ValueError(f"{labels} and its s1 and s2 files must have equally many lines.")
        for premise, hypothesis, label in zip(*columns, strict=True):
            if field := _SNLI_FIELDS.get(label.lower()):
                by_premise.setdefault(premise, {}).setdefault(field, hypothesis)
    if not by_premise:
        raise ValueError(f"{folder} holds no SNLI split, such as s1.dev, s2.dev and labels.dev.")
    return [
        InliRow(
            premise, found.get("explicit"), None, found.get("neutral"), found.get("contradiction")
        )
        for premise, found in by_premise.items()
    ]


def _lines(path: Path) -> list[str]:
    with open_source(path) as source:
        return [line.strip() for line in source.lines()]


def read_beir(folder: str | os.PathLike[str], split: str = "test") -> RetrievalCollection:
    """Read a BEIR folder, with qrels/implied.tsv and qrels/opposite.tsv if it has them."""
    folder = Path(folder)
    for name in ("corpus.jsonl", "queries.jsonl", f"qrels/{split}.tsv"):
        if not (folder / name).is_file():
            splits = ", ".join(sorted(file.stem for file in folder.glob("qrels/*.tsv"))) or "none"
            raise FileNotFoundError(
                f"{folder / name} does not exist. A BEIR folder holds corpus.jsonl, queries.jsonl "
                f"and qrels/SPLIT.tsv (splits found: {splits})."
            )
    files = [folder / "qrels" / f"{name}.tsv" for name in (split, "implied", "opposite")]
    queries = _texts_by_id(folder / "queries.jsonl")
    judgements = [_qrels(file, queries) if file.is_file() else {} for file in files]
    documents = _texts_by_id(folder / "corpus.jsonl")
    for file, qrels in zip(files, judgements, strict=True):
        _check_documents(file, qrels, documents)
    return RetrievalCollection(documents, queries, *judgements)


def _texts_by_id(path: Path) -> dict[str, str]:
    texts: dict[str, str] = {}
    for row in read_named_rows(path):
        key = row.required("_id")
        if key in texts:
            raise ValueError(f"{row.place}: the id {key!r} is used twice. Ids must be unique.")
        # Published corpora hold some empty documents, so only a missing field is an error.
        text = row.text("text") if row.has("text") else row.required("text")
        texts[key] = f"{row.text('title')} {text}".strip()
    if not texts:
        raise ValueError(f"{path} is empty.")
    return texts


def _qrels(path: Path, queries: Mapping[str, str]) -> Qrels:
    qrels: dict[str, dict[str, float]] = {}
    for row in read_named_rows(path, expect=_QRELS_COLUMNS):
        query, document, grade = _judgement(row)
        if query not in queries:
            raise ValueError(f"{row.place}: the query {query!r} is not in queries.jsonl.")
        if qrels.setdefault(query, {}).setdefault(document, grade) != grade:
            raise ValueError(f"{row.place}: {query!r} and {document!r} already have another score.")
    return qrels


def _judgement(row: NamedRow) -> tuple[str, str, float]:
    if not all(map(row.has, _QRELS_COLUMNS)):
        raise ValueError(f"{row.place}: qrels need the header query-id, corpus-id, score.")
    grade = _number(row.required("score"), row.place)
    return row.required("query-id"), row.required("corpus-id"), grade


def _check_documents(path: Path, qrels: Qrels, documents: Mapping[str, str]) -> None:
    judged = {key for grades in qrels.values() for key, grade in grades.items() if grade > 0}
    if missing := sorted(key for key in judged if key not in documents):
        problem = f"{path} names documents that are not in corpus.jsonl, such as {missing[0]!r}"
        if len(missing) == len(judged):
            raise ValueError(f"{problem}. None of its ids match; check how they are spelt.")
        warnings.warn(f"{problem}. These {len(missing)} count as never found.", stacklevel=3)


def read_pairs(path: str | os.PathLike[str], *, encoding: str | None = None) -> list[InliRow]:
    """Read what `read_inli` reads, or any two columns with the more implicit text first."""
    try:
        return read_inli(path, encoding=encoding)
    except ColumnsError as error:
        table = list(read_named_rows(path, encoding=encoding))
        columns = headers_of(table)
        if len(columns) != 2:
            raise ValueError(f"{error} A .csv or .tsv of exactly two columns works too.") from None
    first, second = columns
    warnings.warn(
        f"Taking {first!r} and {second!r} as the header of {path}, and the first as the more "
        "implicit text. Name the columns 'implicit' and 'explicit' to say which is which.",
        stacklevel=2,
    )
    return [InliRow(row.required(first), implied=row.required(second)) for row in table]

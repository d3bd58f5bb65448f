"""SNLI in SentEval's layout: parallel files of premises, hypotheses and labels."""

from pathlib import Path

from ..files.source import open_source
from .inli import InliRow

_FIELDS = {"entailment": "explicit", "neutral": "neutral", "contradiction": "contradiction"}


def read_snli(folder: Path) -> list[InliRow]:
    """Read every split's s1, s2 and labels files. A premise keeps its first of each label."""
    by_premise: dict[str, dict[str, str]] = {}
    for labels in sorted(folder.glob("labels.*")):
        columns = [_lines(labels.with_stem(stem)) for stem in ("s1", "s2", "labels")]
        if len(set(map(len, columns))) > 1:
            raise ValueError(f"{labels} and its s1 and s2 files must have equally many lines.")
        for premise, hypothesis, label in zip(*columns, strict=True):
            if field := _FIELDS.get(label.lower()):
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

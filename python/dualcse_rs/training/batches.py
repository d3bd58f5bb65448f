"""The batch of each step: its distinct texts, and what is known of each premise and statement.

A batch depends on the seed and the step alone, so a resumed run sees what an unbroken one would.
"""

import math
import random
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import torch
from torch import Tensor

from .sources import Example, Split, contrast_groups
from .topics import TopicBank, Truth, opposite

LABELS = ("explicit", "implied", "neutral", "contradiction")
DEFAULT_SUBJECT = "product"
_SHARING_A_STATEMENT = 8


@dataclass(frozen=True)
class Batch:
    """Positions in `texts`, where the statements come first and then the other premises."""

    texts: list[str]
    premises: Tensor
    # By label, each row's hypothesis, or -1.
    hypotheses: dict[str, Tensor]
    # The Truth of each statement for what each premise says, and for what it means.
    said: Tensor
    meant: Tensor
    implies: Tensor
    is_bare: Tensor
    # The chance that each statement holds, where a label or a teacher tells it; otherwise NaN.
    chances: Tensor

    def to(self, device: torch.device) -> "Batch":
        moved: dict[str, Any] = {
            k: v.to(device) for k, v in vars(self).items() if torch.is_tensor(v)
        }
        hypotheses = {label: at.to(device) for label, at in self.hypotheses.items()}
        return replace(self, hypotheses=hypotheses, **moved)


class Step(NamedTuple):
    split: Split
    rows: list[Example]


def plan_steps(splits: Sequence[Split], epochs: float, batch_size: int, seed: int) -> list[Step]:
    """Deal each source into batches, and spread those evenly over the run."""
    timed: list[tuple[float, Step]] = []
    for split in splits:
        rng = random.Random(f"{seed} {split.source.name}")
        size = min(batch_size, len(split.train))
        count = math.ceil(epochs * split.source.repeat * len(split.train) / size)
        grouping = _by_statement if split.source.scores else contrast_groups
        rows = _endless(list(grouping(split.train)), rng)
        timed += [
            ((number + rng.random()) / count, Step(split, [next(rows) for _ in range(size)]))
            for number in range(count)
        ]
    return [step for _, step in sorted(timed, key=lambda entry: entry[0])]


def _by_statement(rows: list[Example]) -> Iterator[list[Example]]:
    """Texts that share a statement can be ranked for it, and it is encoded once for them all."""
    sharing: dict[str, list[Example]] = {}
    for row in rows:
        sharing.setdefault(row.verdicts[0][0], []).append(row)
    for group in sharing.values():
        # Rows come nearest first, and a stride mixes the near with the far.
        count = math.ceil(len(group) / _SHARING_A_STATEMENT)
        yield from (group[start::count] for start in range(count))


def _endless(groups: list[list[Example]], rng: random.Random) -> Iterator[Example]:
    while True:
        rng.shuffle(groups)
        for group in groups:
            yield from group


def make_batch(
    rows: Sequence[Example],
    rng: random.Random,
    bank: TopicBank | None = None,
    subjects: Sequence[str] = (),
) -> Batch:
    shared_subject = rng.choice(subjects or [DEFAULT_SUBJECT])
    drawn = _draw_statements(rows, bank, shared_subject, rng) if bank else {}
    statements = dict.fromkeys([*(t for row in rows for t in row.statements()), *drawn])
    texts = list(statements | dict.fromkeys(row.premise for row in rows))
    position = {text: at for at, text in enumerate(texts)}

    said = [dict.fromkeys(statements, Truth.UNRELATED) for _ in rows]
    meant = [dict(truths) for truths in said]
    written = _tags_of_hypotheses(rows)
    twins: dict[str, list[Example]] = {}
    for row in rows:
        twins.setdefault(row.premise, []).append(row)
    for row, says, means in zip(rows, said, meant, strict=True):
        if bank and row.topics:
            means |= _truth_by_tags(row, row.subject or shared_subject, bank, written, drawn)
            says |= (
                {t: min(truth, Truth.UNKNOWN) for t, truth in means.items()}
                if row.implies
                else means
            )
        if row.verdicts:
            _note_verdicts(row, says, means)
        for twin in twins[row.premise]:
            _note_own_hypotheses(twin, says, means)

    chances = torch.full((len(rows), len(statements)), torch.nan)
    for at, row in enumerate(rows):
        for statement, chance in row.verdicts:
            chances[at, position[statement]] = chance
    return Batch(
        texts,
        premises=torch.tensor([position[row.premise] for row in rows]),
        hypotheses={
            label: torch.tensor([position.get(getattr(row, label), -1) for row in rows])
            for label in LABELS
        },
        said=torch.tensor([list(truths.values()) for truths in said]),
        meant=torch.tensor([list(truths.values()) for truths in meant]),
        implies=torch.tensor([row.implies for row in rows]),
        is_bare=torch.tensor([row.is_bare for row in rows]),
        chances=chances,
    )


def _note_own_hypotheses(row: Example, says: dict[str, Truth], means: dict[str, Truth]) -> None:
    for text in (row.neutral, row.contradiction):
        if text:
            says[text] = means[text] = Truth.DENIED
    if row.explicit:
        says[row.explicit] = Truth.HOLDS
        # A text that implies nothing means what it says.
        means[row.explicit] = Truth.LOOSE if row.implied else Truth.HOLDS
    if row.implied:
        means[row.implied] = Truth.HOLDS
        if row.implied != row.explicit:
            says[row.implied] = Truth.LOOSE


def _note_verdicts(row: Example, says: dict[str, Truth], means: dict[str, Truth]) -> None:
    """A yes does not tell stating from implying, and a statement not asked about may hold too."""
    for truths in (says, means):
        truths |= dict.fromkeys(truths, Truth.UNKNOWN)
    for statement, chance in row.verdicts:
        says[statement] = Truth.UNKNOWN if chance >= 0.5 else Truth.DENIED
        means[statement] = Truth.HOLDS if chance >= 0.5 else Truth.DENIED


class _Drawn(NamedTuple):
    tag: str
    subject: str | None


def _draw_statements(
    rows: Sequence[Example], bank: TopicBank, shared_subject: str, rng: random.Random
) -> dict[str, _Drawn]:
    """Draw a statement and its opposite for each tag of the batch."""
    subject_of = {
        tag: row.subject or shared_subject
        for row in rows
        for tag in sorted(bank.entailed(row.topics))
    }
    return {
        text: _Drawn(own_tag, subject if names_subject else None)
        for tag, subject in subject_of.items()
        for text, own_tag, names_subject in bank.sample(tag, subject, rng)
    }


def _tags_of_hypotheses(rows: Sequence[Example]) -> dict[str, Sequence[str]]:
    return {
        text: [opposite(tag) for tag in row.topics] if label == "contradiction" else row.topics
        for row in rows
        for label, text in row.hypotheses().items()
        if row.topics and label != "neutral"
    }


def _truth_by_tags(
    row: Example,
    subject: str,
    bank: TopicBank,
    written: dict[str, Sequence[str]],
    drawn: dict[str, _Drawn],
) -> dict[str, Truth]:
    entailed = bank.entailed(row.topics)
    # Another row's hypothesis is too particular to be sure of, even on the same topic.
    truths = {
        text: min(max(bank.truth(entailed, tag) for tag in tags), Truth.UNKNOWN)
        for text, tags in written.items()
    }
    for text, statement in drawn.items():
        truth = bank.truth(entailed, statement.tag)
        truths[text] = truth if statement.subject in (None, subject) else min(truth, Truth.UNKNOWN)
    return truths

"""Tags such as "speed-" (a complaint about speed), and the plain statements that they stand for."""

import random
from collections import defaultdict
from collections.abc import Iterable
from enum import IntEnum
from pathlib import Path

from ..datasets.named_rows import read_named_rows
from .recipe import Topics
from .sources import text_key

_SLOT = "{subject}"


class Truth(IntEnum):
    """How a statement stands to a premise. All below UNKNOWN are negatives in a ranking."""

    DENIED = -3
    UNRELATED = -2
    # Not false, but a text on that very point should rank higher.
    LOOSE = -1
    UNKNOWN = 0
    HOLDS = 1


def opposite(tag: str) -> str:
    return tag[:-1] + ("+" if tag.endswith("-") else "-")


class TopicBank:
    """Statements by tag. A tag's n-th statement is the opposite of the opposite tag's n-th."""

    def __init__(self, settings: Topics, path: Path, excluded: frozenset[str]) -> None:
        self._settings = settings
        self._excluded = excluded
        self._related = {(a, b) for group in settings.related for a in group for b in group}
        self._statements: dict[str, list[str]] = defaultdict(list)
        for row in read_named_rows(path, expect=["topic", "statement"]):
            self._statements[row.required("topic")].append(row.required("statement"))
        for tag, statements in list(self._statements.items()):
            if len(statements) < 2 or len(statements) != len(self._statements[opposite(tag)]):
                raise ValueError(
                    f"{path} needs two or more statements for {tag!r}, "
                    f"and equally many for {opposite(tag)!r}."
                )

    def check(self, tags: Iterable[str]) -> None:
        if unknown := self.entailed(tags) - self._statements.keys():
            raise ValueError(f"The tag {min(unknown)!r} has no statements. Add some, or mend it.")

    def entailed(self, tags: Iterable[str]) -> set[str]:
        """Return the tags with their broader ones: rude staff are bad service."""
        broader = self._settings.broader
        return {t for tag in tags for t in (tag, broader.get(tag[:-1], tag[:-1]) + tag[-1])}

    def truth(self, entailed: set[str], tag: str) -> Truth:
        """Say how a general statement of `tag` stands to a text with the tags `entailed`."""
        if tag in entailed:
            return Truth.HOLDS
        if opposite(tag) in entailed:
            return Truth.DENIED
        alike = [other[:-1] for other in entailed if other[-1] == tag[-1]]
        topic = tag[:-1]
        if any((topic, other) in self._related for other in alike):
            return Truth.UNKNOWN
        is_wider = {self._settings.general, self._settings.broader.get(topic)} & set(alike)
        if is_wider or (alike and topic == self._settings.general):
            return Truth.LOOSE
        return Truth.UNRELATED

    def sample(self, tag: str, subject: str, rng: random.Random) -> list[tuple[str, str, bool]]:
        """Draw a statement and its opposite, each with its tag and whether it names the subject."""
        # The last statement of each tag is kept for validation.
        line = rng.randrange(len(self._statements[tag]) - 1)
        drawn = [(t, self._statements[t][line]) for t in (tag, opposite(tag))]
        filled = [(text.replace(_SLOT, subject), t, _SLOT in text) for t, text in drawn]
        return [entry for entry in filled if text_key(entry[0]) not in self._excluded]

    def validation_query(self, tag: str, subject: str) -> str:
        return self._statements[tag][-1].replace(_SLOT, subject)

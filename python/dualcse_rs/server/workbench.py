"""What the server remembers between requests: how far the encoding is, the tags and the themes."""

import threading
import warnings
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import Future
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary

from .. import Collection, Count, Tags, Themes
from ..analysis.collection import labelled_statements
from ..analysis.tables import replace_file

MAX_TAGS = 100
_KEPT_THEMES = 8


class NotReadyError(Exception):
    """The texts are still being encoded, or that has failed."""


class _StoppedError(Exception):
    pass


@dataclass(frozen=True)
class Standing:
    """A tag's count, and how many labels people have given it."""

    count: Count
    yes: int
    no: int

    @classmethod
    def of(cls, tags: Tags) -> "Standing":
        answers = list(tags.labels(tags.statements[0]).values())
        return cls(tags.counts()[0], answers.count(True), answers.count(False))


_Labels = Mapping[str, bool | None]


class _Inbox:
    """One tag's labels. Learning rereads every text, so all that wait are learned in one go."""

    def __init__(self) -> None:
        self._waiting: deque[tuple[_Labels, Future[Standing]]] = deque()
        self._learning = threading.Lock()

    def give(self, tags: Tags, labels: _Labels) -> Standing:
        answer: Future[Standing] = Future()
        self._waiting.append((labels, answer))
        with self._learning:
            if not answer.done():
                self._learn(tags, [self._waiting.popleft() for _ in range(len(self._waiting))])
        return answer.result()

    def _learn(self, tags: Tags, requests: Sequence[tuple[_Labels, Future[Standing]]]) -> None:
        try:
            merged = {key: holds for labels, _ in requests for key, holds in labels.items()}
            tags.label(tags.statements[0], merged)
            standing = Standing.of(tags)
        except Exception as error:
            if len(requests) == 1:
                requests[0][1].set_exception(error)
            else:  # One request's mistake must not fail the others.
                for request in requests:
                    self._learn(tags, [request])
        else:
            for _, answer in requests:
                answer.set_result(standing)


class Workbench:
    """One collection, and the statements that people are teaching on it. Threads may share it.

    Labels go into the file `labels`. The list of statements stands beside it, one a line, so that
    a tag without labels outlasts a restart too.
    """

    def __init__(
        self, collection: Collection, labels: Path, statements: Sequence[str] = ()
    ) -> None:
        self.collection, self.labels = collection, labels.expanduser().absolute()
        if not self.labels.parent.is_dir():
            raise FileNotFoundError(f"The folder {labels.parent} does not exist. Create it first.")
        self._list = self.labels.with_suffix(".statements.txt")
        if self._list.exists():
            kept = self._list.read_text("utf-8-sig").splitlines()
        else:
            kept = labelled_statements(self.labels) if self.labels.exists() else []
        self._first = list(dict.fromkeys(filter(None, map(_one_line, [*kept, *statements]))))
        self.encoded = 0
        self.notices: list[str] = []
        self.error: str | None = None
        self.is_ready = self._is_stopping = False
        self._tags: dict[str, Tags] = {}
        self._inboxes: WeakKeyDictionary[Tags, _Inbox] = WeakKeyDictionary()
        self._themes: dict[str, Themes] = {}
        self._changing, self._finding = threading.Lock(), threading.Lock()

    @contextmanager
    def loading(self) -> Iterator[None]:
        """Encode and tag in the background, so that the page can show the progress."""
        show = warnings.showwarning

        def note(message: Warning | str, *where: Any) -> None:
            if str(message) not in self.notices and not self.is_ready:
                self.notices.append(str(message))
            show(message, *where)

        loader = threading.Thread(target=self._load)
        warnings.showwarning = note  # type: ignore[assignment]
        loader.start()
        try:
            yield
        finally:
            self._is_stopping = True
            loader.join()
            warnings.showwarning = show

    def _load(self) -> None:
        self.collection.progress = self._advance
        try:
            # The first blended search encodes the texts and surveys them, for all that follows.
            self.collection.search("It is good", 1, rank="blended")
            self.collection.search("It is good", 1)  # This maps the codes.
            for statement in self._first:
                self._advance(0)
                self._tags[statement] = self.collection.tag(statement, labels=self.labels)
            self.is_ready = True
        except _StoppedError:
            pass
        except Exception as error:
            self.error = str(error)
            warnings.warn(f"The workbench cannot start: {error}", stacklevel=1)

    def _advance(self, documents: int) -> None:
        if self._is_stopping:
            raise _StoppedError
        self.encoded += documents

    def check_ready(self) -> None:
        if not self.is_ready:
            raise NotReadyError(self.error or "The texts are being encoded. See /api/status.")

    def all_tags(self) -> list[Tags]:
        """Return each statement's own tags, so that teaching one never holds up another."""
        return list(self._tags.values())

    def tags(self, statement: str) -> Tags:
        if (found := self._tags.get(statement)) is None:
            raise ValueError(f"There is no tag {statement!r}. Add it first.")
        return found

    def label(self, statement: str, labels: _Labels) -> Standing:
        """Return once the labels are on disk and learned."""
        tags = self.tags(statement)
        return self._inboxes.setdefault(tags, _Inbox()).give(tags, labels)

    def add(self, statement: str) -> Tags:
        statement = _one_line(statement)
        with self._changing:
            if statement not in self._tags:
                if len(self._tags) >= MAX_TAGS:
                    raise ValueError(f"The workbench holds {MAX_TAGS} tags. Remove one first.")
                tags = self.collection.tag(statement, labels=self.labels)
                self._keep(self._tags | {statement: tags})
            return self._tags[statement]

    def remove(self, statement: str) -> None:
        """Take a tag off the list. Its labels stay in the file, for when it is added again."""
        with self._changing:
            self.tags(statement)
            self._keep({name: tags for name, tags in self._tags.items() if name != statement})

    def _keep(self, tags: dict[str, Tags]) -> None:
        lines = "".join(f"{statement}\n" for statement in tags)
        replace_file(self._list, lambda draft: draft.write_text(lines, "utf-8"))
        self._tags = tags

    def together(self) -> Tags:
        """Return all tags as one, just as `dualcse tag` gives them from the labels on disk."""
        if not self._tags:
            raise ValueError("There are no tags yet. Add one first.")
        return self.collection.tag(list(self._tags), labels=self.labels)

    def themes(self, limit: int, is_untagged: bool, **narrowed: Any) -> Themes:
        taught = {name: tags.labels(name) for name, tags in self._tags.items() if is_untagged}
        key = repr((limit, narrowed, taught))
        with self._finding:
            if key not in self._themes:
                without = self.together() if taught else ()
                found = self.collection.themes(limit, without=without, **narrowed)
                self._themes = dict(list(self._themes.items())[-_KEPT_THEMES:]) | {key: found}
            return self._themes[key]


def _one_line(statement: str) -> str:
    return " ".join(statement.split())

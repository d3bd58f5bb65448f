"""Tags: which documents say each statement, taught by labels and counted."""

import os
import threading
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, get_args

import numpy as np
from numpy.typing import NDArray

from ...arrays.checks import Floats, as_count, check_choice
from ...files.columns import list_names
from ...files.labels import FilePath, Label, append_labels, read_history
from ...retrieval.selection import Selection
from ..arguments import as_list
from ..display import counted
from ..scoring import IMPLIES, NEITHER, STATES
from ..tables import Rows, Tabular, with_metadata
from .corpus import Corpus, finite, smallest
from .counts import Counts, count, group_by
from .evidence import Tagged, batches, weigh
from .judging import QUESTIONS, Judge, JudgeLike, as_judge, interview
from .learning import most_instructive
from .refining import unaided_rules
from .rule import Columns
from .taught import TaughtSet, save_taught
from .teaching import Answer, Pupil, columns_of, place_labels

Purpose = Literal["teach", "count"]

_KEPT_GROUPINGS = 8
_READ_FOR_EXAMPLES = 1000


def tag(
    documents: Selection | Corpus,
    statements: Sequence[str] = (),
    *,
    labels: FilePath | Sequence[FilePath] | None = None,
    judge: JudgeLike = None,
    taught: FilePath | None = None,
    progress: Callable[[int], object] | None = None,
    text_column: str | None = None,
    encoding: str | None = None,
) -> "Tags":
    """Tag documents by distinct statements, or by those of a `taught` set.

    `labels` names files to learn from. New labels go into the last, which need not exist yet.
    `text_column` and `encoding` say how to read them. `progress(n)` is told of the judge's answers.
    """
    # Whatever can be refused is read before the slow work of encoding.
    saved = None if taught is None else TaughtSet(taught)
    if saved and isinstance(documents, Selection):
        saved.check_model(documents.source.fingerprint)
    listed = list(statements or (saved.statements if saved else ()))
    named = [labels] if isinstance(labels, str | os.PathLike) else labels or ()
    paths = [Path(path).expanduser().absolute() for path in named]
    history = [
        label
        for path in paths
        if path.exists() or path is not paths[-1] or not path.parent.is_dir()
        for label in read_history(path, listed, text_column=text_column, encoding=encoding)
    ]
    asked = as_judge(judge)

    def keep(new: Iterable[Label]) -> None:
        if paths:
            append_labels(paths[-1], new, encoding)

    corpus = Corpus.of(documents)
    pupils = saved.pupils(corpus) if saved else {}
    fresh = [statement for statement in listed if statement not in pupils]
    for statement, rule in zip(fresh, unaided_rules(corpus, fresh), strict=True):
        pupils[statement] = Pupil(corpus, statement, rule)
    answers = place_labels(corpus, history) if history else []
    for statement in listed:
        pupils[statement].take(a for a in answers if a.label.statement == statement)
        if asked:
            _consult(asked, corpus, pupils[statement], keep, progress or (lambda _: None))
    return Tags(corpus, [pupils[statement] for statement in listed], keep)


def _consult(
    judge: Judge,
    corpus: Corpus,
    pupil: Pupil,
    keep: Callable[[Iterable[Label]], None],
    progress: Callable[[int], object],
) -> None:
    keep(())
    left = QUESTIONS
    for answers in interview(corpus, pupil, judge):
        keep(answer.label for answer in answers)
        pupil.take(answers)
        progress(len(answers))
        left -= len(answers)
    progress(left)


class Tags(Tabular):
    """Which documents say each statement. Get one from `Collection.tag`. Threads may share it.

    As a table it has a row for each document. What reads the texts needs the collection open.

    Attributes:
        statements: The statements, in order.
        ids: The documents, in the source's order.
        scores: Floats of shape (statements, documents). Higher is likelier.
        matches: Booleans of that shape. A document that a person has labelled follows its label.
    """

    def __init__(
        self, corpus: Corpus, pupils: Sequence[Pupil], keep: Callable[[Iterable[Label]], None]
    ) -> None:
        self._corpus, self._pupils, self._keep = corpus, pupils, keep
        self._lock = threading.RLock()
        self._groups: dict[str | None, list[tuple[Any, Columns]]] = {}
        self.statements = [pupil.statement for pupil in pupils]
        self.ids = list(corpus.census.ids)
        self.scores: Floats = corpus.score([pupil.rule for pupil in pupils])
        self.matches: NDArray[np.bool_] = np.empty(self.scores.shape, np.bool_)
        self._is_blank = ~np.isfinite(self.scores[0])
        for number, pupil in enumerate(pupils):
            self.scores[number], self.matches[number] = _decide(pupil, self.scores[number])

    def __repr__(self) -> str:
        lines = [f"Tags of {counted(len(self.ids), 'text')}"]
        counts = self.counts()
        for found in counts:
            check = found.note or f"estimate {found.estimate:,} ({found.low:,} to {found.high:,})"
            lines.append(f"  {found.statement!r}: {found.tagged:,} tagged, {check}")
        return "\n".join(lines + counts.remarks())

    def _repr_html_(self) -> str:
        return self.counts()._repr_html_()

    def ask(
        self, statement: str, n: int = 5, *, purpose: Purpose = "teach", seed: int = 0
    ) -> list[str]:
        """Return the ids of up to `n` unlabelled documents to label.

        To "teach", they are those in most doubt. To "count", they are the next of a random
        sample, which `seed` varies: label them in order, and stop where you like.
        """
        number, n = self._number(statement), as_count(n, "n", least=0)
        check_choice(purpose, "purpose", get_args(Purpose))
        pupil = self._pupils[number]
        with self._lock:
            if purpose == "count":
                seeds = [as_count(seed, "seed", least=0), zlib.crc32(statement.encode())]
                order = pupil.plan().order(seeds)
                columns = order[pupil.known()[order] < 0][:n].tolist()
                pupil.drawn.update(columns)
            else:
                scores = np.where(self._is_blank, -np.inf, self.scores[number])
                labelled = columns_of(pupil.people)
                found = most_instructive(self._corpus, pupil.rule, scores, labelled, n)
                columns = [column for column, _ in found]
                pupil.drawn.difference_update(columns)
        return [self._corpus.census.ids[column] for column in columns]

    def label(self, statement: str, labels: Mapping[str, bool | None]) -> None:
        """Learn whether some documents say a statement. None takes a label back.

        With a labels file, they are on disk when this returns.
        """
        number, corpus = self._number(statement), self._corpus
        if not hasattr(labels, "items"):
            raise TypeError(
                f"labels must map ids to True or False, not be a {type(labels).__name__}."
            )
        given = {self._column(key): _as_answer(key, holds) for key, holds in labels.items()}
        pupil = self._pupils[number]
        with self._lock:
            items = dict(corpus.items(given))
            if gone := given.keys() - items.keys():
                raise ValueError(
                    f"The document {corpus.census.ids[min(gone)]!r} has changed or been deleted "
                    "since it was tagged. Tag again."
                )
            pupil.drawn.update(pupil.sampled())
            answers = []
            for column, item in items.items():
                sample = corpus.census.digest if column in pupil.drawn else ""
                label = Label(
                    statement, given[column], item.document.id, item.document.text, sample
                )
                answers.append(Answer(column, item, label))
            self._keep(answer.label for answer in answers)
            pupil.take(answers)
            # New arrays, so that those which a caller or another thread holds stay as they were.
            scores, matches = self.scores.copy(), self.matches.copy()
            scores[number], matches[number] = _decide(pupil, corpus.score([pupil.rule])[0])
            self.scores, self.matches = scores, matches

    def labels(self, statement: str, *, judged: bool = False) -> dict[str, bool]:
        """Return people's labels by id, in the order first given, or with `judged` a model's."""
        pupil = self._pupils[self._number(statement)]
        with self._lock:
            answers = pupil.models if judged else pupil.people
            ids = self._corpus.census.ids
            return {ids[c]: bool(answers[c].label.holds) for c in columns_of(answers)}

    def counts(self, by: str | None = None) -> Counts:
        """Return a count for each statement, or for each statement and value of a field.

        Dates group as "date:day", "date:week", "date:month", "date:quarter" or "date:year".
        """
        with self._lock:
            groups = self._grouped(by)
            pairs = zip(self._pupils, self.matches, strict=True)
            return Counts((found for pair in pairs for found in count(*pair, groups, by)), by)

    def examples(
        self,
        statement: str,
        k: int | None = 10,
        *,
        by: str | None = None,
        group: Any = None,
        start: int = 0,
    ) -> list[Tagged]:
        """Return the documents behind a count, best first: `k` of them, after the first `start`."""
        number, start = self._number(statement), as_count(start, "start", least=0)
        with self._lock:
            members = next((own for value, own in self._grouped(by) if value == group), None)
            if members is None:
                raise ValueError(f"There is no group {group!r}. Take one from counts(by={by!r}).")
            tagged = members[self.matches[number, members]]
            end = len(tagged) if k is None else start + as_count(k, "k", least=1)
            best = tagged[smallest(-self.scores[number, tagged], end)[start:]]
            return [row[0] for row in self._explained([number], best)]

    def explain(self, statement: str, ids: Sequence[str]) -> list[Tagged]:
        """Return how some documents stand to a statement, whether they are tagged or not."""
        number, columns = self._number(statement), list(map(self._column, as_list(ids, "ids")))
        with self._lock:
            return [row[0] for row in self._explained([number], columns)]

    def save_taught(self, path: FilePath) -> None:
        """Write the statements as they are now taught, for `tag(taught=path)` on other texts."""
        with self._lock:
            save_taught(path, self._corpus, self._pupils)

    def report(self, path: FilePath, by: str | Sequence[str] | None = None, k: int = 10) -> None:
        """Write an HTML page of the counts as charts, by any fields, with `k` examples of each."""
        from .charts import write_report

        with self._lock:
            fields = [] if by is None else as_list(by, "by")
            examples = {statement: self._of_each_tag(statement, k) for statement in self.statements}
            breakdowns = [self.counts(field) for field in fields]
            write_report(path, self._corpus, self.counts(), breakdowns, examples)

    def _of_each_tag(self, statement: str, k: int) -> list[Tagged]:
        best = self.examples(statement, max(as_count(k, "k", least=1), _READ_FOR_EXAMPLES))
        by_tag = ([found for found in best if found.tag == kind] for kind in (STATES, IMPLIES))
        return [found for some in by_tag for found in some[:k]]

    def _number(self, statement: str) -> int:
        if statement not in self.statements:
            raise ValueError(
                f"{statement!r} is not one of the statements: {list_names(self.statements)}."
            )
        return self.statements.index(statement)

    def _column(self, key: object) -> int:
        if not isinstance(key, str):
            raise TypeError(f"An id must be a string, as in `ids`, not {key!r}.")
        if key not in self._corpus.census.columns:
            raise ValueError(f"None of the documents being tagged has the id {key!r}.")
        return self._corpus.census.columns[key]

    def _grouped(self, by: str | None) -> list[tuple[Any, Columns]]:
        if not isinstance(by, str | None) or by not in self._groups:
            groups = group_by(self._corpus, by)
            self._groups = dict(list(self._groups.items())[-_KEPT_GROUPINGS:]) | {by: groups}
        return self._groups[by]

    def _explained(
        self, numbers: Sequence[int], columns: Iterable[int]
    ) -> Iterator[tuple[Tagged, ...]]:
        """Yield each document as it stands to some statements."""
        with self._lock:
            scores, matches = self.scores, self.matches
            states = [
                (n, pupil.rule, dict(pupil.people), dict(pupil.models))
                for n in numbers
                for pupil in [self._pupils[n]]
            ]
        for present, batch in batches(self._corpus, columns):
            by_statement = []
            for number, rule, *answers in states:
                rows, explicit, implicit, is_outright = weigh(self._corpus, batch, rule)
                spans = batch.passages.spans[rows].tolist()
                by_statement.append(
                    [
                        Tagged(
                            document.id,
                            document.text,
                            document.metadata,
                            (STATES if is_outright[n] else IMPLIES)
                            if matches[number, column]
                            else NEITHER,
                            float(scores[number, column]),
                            document.text[slice(*spans[n])],
                            float(explicit[n]),
                            float(implicit[n]),
                            *(
                                own[column].label.holds if column in own else None
                                for own in answers
                            ),
                        )
                        for n, column in enumerate(present)
                        for document in [batch.items[n].document]
                    ]
                )
            yield from zip(*by_statement, strict=True)

    def _everything(self) -> Iterator[tuple[Tagged, ...]]:
        return self._explained(range(len(self.statements)), range(len(self._corpus)))

    def _rows(self) -> Rows:
        suffixes = {"tag": "", "score": " (score)"}
        suffixes |= {f"{view}_score": f" ({view} score)" for view in ("explicit", "implicit")}
        columns = [name + suffix for suffix in suffixes.values() for name in self.statements]
        rows = (
            (
                [row[0].id, row[0].text, *(getattr(t, n) for n in suffixes for t in row)],
                row[0].metadata,
            )
            for row in self._everything()
        )
        return with_metadata(["id", "text", *columns], self._corpus.fields(), rows)

    def _records(self) -> Iterator[Mapping[str, Any]]:
        shared = ("id", "text", "metadata")
        for row in self._everything():
            own = ({k: v for k, v in vars(found).items() if k not in shared} for found in row)
            tags = dict(zip(self.statements, own, strict=True))
            yield {**{name: getattr(row[0], name) for name in shared}, "tags": tags}


def _decide(pupil: Pupil, scores: Floats) -> tuple[Floats, NDArray[np.bool_]]:
    known = pupil.known()
    return finite(scores), np.where(known < 0, scores > pupil.rule.cut, known > 0)


def _as_answer(key: object, holds: object) -> bool | None:
    if holds is None:
        return None
    if not isinstance(holds, int | np.bool_ | np.integer) or holds not in (0, 1):
        raise TypeError(f"The label of {key!r} must be True, False or None, not {holds!r}.")
    return bool(holds)

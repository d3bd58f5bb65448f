"""A collection's themes: found in a sample, and then looked for in every document."""

import os
import threading
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...arrays.checks import Floats, as_count
from ...arrays.similarity import cosine_matrix, implicitness
from ...files.document import check_text
from ...retrieval.ranking import Result, best_rows, matches_at
from ...retrieval.selection import Selection
from ...retrieval.words import stems
from ..arguments import as_list
from ..display import counted
from ..report import write_page
from ..tables import Rows, Tabular
from ..tags import Corpus, Tags, tag
from ..tags.corpus import Batch, Sample
from ..tags.refining import refine
from ..tags.rule import Columns, Rule
from .groups import (
    Group,
    anchored,
    choose,
    find_groups,
    is_torn,
    mood_of,
    of_one_mood,
    praise_direction,
)
from .naming import Name, name_groups

MAX_THEMES = 200

# Tagging's own sample serves, unless the collection is this many times as large.
_SAMPLE_DOCUMENTS, _RESAMPLED = 5000, 1.2
_TYPICAL_EXAMPLES = 3
_THEMES_AT_ONCE = 32
_SPARE = 1.3
_limiting_blas = threading.Lock()


@dataclass(frozen=True)
class Theme:
    """Documents that mean alike.

    Attributes:
        name: A short plain statement, which `tag` can take.
        ids: The documents, the most typical first.
        examples: A few typical documents, and last the most implicit of the better half.
        share: The part of the documents searched that are in the theme.
        found: The part of the theme that tagging by its name finds again.
    """

    name: str
    ids: list[str] = field(repr=False)
    examples: list[Result] = field(repr=False)
    share: float
    found: float

    @property
    def size(self) -> int:
        """The number of documents."""
        return len(self.ids)


class Themes(list[Theme], Tabular):
    """A list of themes, largest first, which is also a table.

    Attributes:
        total: The number of documents searched.
        covered: How many of those are in at least one theme.
        left_out: How many more were not searched, because a given tag has them.
    """

    def __init__(
        self,
        themes: Iterable[Theme] = (),
        total: int = 0,
        covered: int = 0,
        left_out: int = 0,
        origin: str = "",
    ) -> None:
        super().__init__(themes)
        self.total, self.covered, self.left_out = total, covered, left_out
        self._origin = origin

    def __repr__(self) -> str:
        lines = (f"{theme.size:>9,}  {theme.name!r}" for theme in self)
        return "\n".join([self.summary(), *lines])

    def summary(self) -> str:
        """Say in a line how many documents the themes hold."""
        texts = counted(self.total, "text")
        found = f"No theme in {texts}."
        if self:
            found = f"{counted(len(self), 'theme')}, with {self.covered:,} of {texts}."
        return f"{found} Left out {self.left_out:,} that are tagged." if self.left_out else found

    def report(self, path: str | os.PathLike[str]) -> None:
        """Write an HTML page of the themes, with their sizes and examples."""
        write_page(path, "themes.html", self.total, self._origin, title="Themes", themes=self)

    def _rows(self) -> Rows:
        rows = (
            [t.name, t.size, t.share, t.found, t.examples[0].text, t.examples[-1].text]
            for t in self
        )
        return Rows(["name", "size", "share", "found", "typical", "most_implicit"], rows)

    def _records(self) -> Iterator[Mapping[str, Any]]:
        for theme in self:
            figures = {name: getattr(theme, name) for name in ("name", "size", "share", "found")}
            yield {**figures, "examples": list(map(vars, theme.examples)), "ids": theme.ids}


@contextmanager
def _one_blas_thread() -> Iterator[None]:
    """After each small product, NumPy's other threads would spin on the cores that ours need."""
    from threadpoolctl import threadpool_limits

    with ExitStack() as stack:
        # The limit is the process's, so a second caller must not restore it out of turn.
        if _limiting_blas.acquire(blocking=False):
            stack.callback(_limiting_blas.release)
            stack.enter_context(threadpool_limits(1, "blas"))
        yield


@_one_blas_thread()
def themes(
    documents: Selection | Corpus, limit: int = 30, *, without: Tags | Sequence[str] | None = None
) -> Themes:
    """Return at most `limit` themes of the documents that no tag or statement in `without` has."""
    if (limit := as_count(limit, "limit", least=1)) > MAX_THEMES:
        raise ValueError(f"{limit:,} themes are past the limit of {MAX_THEMES}. Ask for fewer.")
    if not isinstance(without, Tags):
        given = [] if without is None else as_list(without, "without", ordered=False)
        without = list(dict.fromkeys(check_text(text, "A statement in without") for text in given))
    corpus = Corpus.of(documents)
    ids, is_open = corpus.census.ids, _untagged(corpus, without)
    total, sample = int(is_open.sum()), corpus.sample
    if total < len(corpus) or len(corpus) > _RESAMPLED * sample.size:
        sample = corpus.draw(np.flatnonzero(is_open), _SAMPLE_DOCUMENTS)
    found: list[Theme] = []
    is_covered = np.zeros(len(corpus), np.bool_)
    if batch := sample.batch:
        named = _named_groups(corpus, sample, batch, limit)
        for (group, name, _), members, again in _members(corpus, batch, named, is_open):
            is_covered[members] = True
            own = list(map(ids.__getitem__, members.tolist()))
            examples = _examples(batch, group, name.vector)
            found.append(Theme(name.text, own, examples, len(own) / total, again))
    found.sort(key=lambda theme: -theme.size)
    return Themes(found, total, int(is_covered.sum()), len(corpus) - total, corpus.about.origin)


def _untagged(corpus: Corpus, without: Tags | Sequence[str]) -> NDArray[np.bool_]:
    if not isinstance(without, Tags):
        if not without:
            return np.ones(len(corpus), np.bool_)
        without = tag(corpus, without)
    # The tags may be of another filter, or of an earlier state of an index.
    tagged = {without.ids[column] for column in np.flatnonzero(without.matches.any(axis=0))}
    return ~np.fromiter(map(tagged.__contains__, corpus.census.ids), np.bool_, len(corpus))


class _Named(NamedTuple):
    group: Group
    name: Name
    tag: Rule


def _named_groups(corpus: Corpus, sample: Sample, batch: Batch, limit: int) -> list[_Named]:
    """Name more groups than are asked for, since some fit no name and some end up as one."""
    praise = praise_direction(corpus)
    found = find_groups(sample, batch, praise, limit)
    groups = [found[n] for n in choose(found, found, round(_SPARE * limit) + 2)]
    if not (pairs := name_groups(corpus, sample, batch, groups, praise)):
        return []
    kept, given = zip(*pairs, strict=True)
    tags = refine(corpus, np.array([n.vector for n in given]), stems([n.text for n in given]))
    named = list(map(_Named, anchored(batch, kept, tags), given, tags))
    moods = mood_of(batch.passages.vectors[-1], praise)
    named = [
        one._replace(group=of_one_mood(batch, one.group, moods))
        for one in named
        if not is_torn(one.group, moods)
    ]
    names = np.array([one.name.vector for one in named])
    return [named[n] for n in choose([one.group for one in named], found, limit, names)]


def _members(
    corpus: Corpus, batch: Batch, named: Sequence[_Named], is_open: NDArray[np.bool_]
) -> Iterator[tuple[_Named, Columns, float]]:
    """Add each group's documents, best first, and the share that its name's tag has too."""
    for first in range(0, len(named), _THEMES_AT_ONCE):
        some = named[first : first + _THEMES_AT_ONCE]
        rules = [rule for one in some for rule in (one.group.rule, one.tag)]
        if len(batch.items) < is_open.sum():
            scores = corpus.score(rules)
        else:
            scores = np.full((len(rules), len(corpus)), -np.inf, np.float32)
            columns = [corpus.census.columns[item.document.id] for item in batch.items]
            scores[:, columns] = batch.by_document(rules)
        for one, own, by_name in zip(some, scores[::2], scores[1::2], strict=True):
            members = np.flatnonzero((own > one.group.rule.cut) & is_open)
            if len(members):
                members = members[np.argsort(-own[members], kind="stable")]
                yield one, members, float((by_name[members] > one.tag.cut).mean())


def _examples(batch: Batch, group: Group, name: Floats) -> list[Result]:
    passages = batch.passages
    rows = best_rows(passages, group.scores)[group.members]
    distinct: dict[str, int] = {}
    rows = rows[np.argsort(-group.scores[rows], kind="stable")]
    places = zip(passages.documents[rows].tolist(), passages.spans[rows].tolist(), strict=True)
    for row, (number, (start, end)) in zip(rows.tolist(), places, strict=True):
        text = batch.items[number].document.text[start:end]
        distinct.setdefault(" ".join(text.casefold().split()), row)
    # At a theme's edge, the most implicit text is often one that does not belong.
    better = list(distinct.values())[: max(len(distinct) // 2, _TYPICAL_EXAMPLES + 1)]
    most_implicit = better.pop(int(implicitness(passages.embeddings(better)).argmax()))
    chosen = [*better[:_TYPICAL_EXAMPLES], most_implicit]
    cosines = np.hstack([cosine_matrix(view[chosen], name[None]) for view in passages.vectors])
    views = ["implicit" if is_implied else "explicit" for is_implied in cosines.argmax(axis=1)]
    matches = matches_at(passages, cosines.max(axis=1).tolist(), views, chosen)
    return [match.result(batch.items[match.key].document) for match in matches]

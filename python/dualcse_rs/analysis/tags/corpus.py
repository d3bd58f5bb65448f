"""The documents being tagged, in one selection or across shards, and a sample that stands for all.

Every statistic comes from the sample, which a hash of the ids picks. Shards only look documents up
and apply rules, so how the documents are divided cannot change a score.
"""

import math
import zlib
from collections.abc import Collection, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache, cached_property
from itertools import chain
from typing import Any, NamedTuple, Protocol
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from ...arrays.checks import Floats
from ...files.document import Document
from ...retrieval.passages import Passages, encode_passages, in_ranges, join
from ...retrieval.ranking import LOWEST, best_rows
from ...retrieval.selection import Selection
from ...retrieval.words import stems
from .. import report
from ..display import spelled_out
from .rule import Columns, Rule, Scorer, Words, inner

_SAMPLE_DOCUMENTS, _SAMPLE_ROWS = 2048, 12_000
_LOOK_UPS = 256
_ROWS_AT_ONCE, _RULES_AT_ONCE = 1 << 16, 16
# With more rows than this, the vectors are let go after each reading, to bound the memory.
_RESIDENT_ROWS = 250_000
# Added to each variance, in units of an even share of a unit vector's.
_RIDGE = 0.75


_STOP_WORDS = """a about above after again all also am an and any are as at be because been before
being but by can cannot could did do does doing for from had has have having he her here hers him
his how i if in into is it its just me more most much my no nor not of off on once only or other our
out over own s same she should so some such t than that the their them then there these they this
those through to too under until up very was we were what when where which while who why will with
would you your"""


@cache
def stop_stems() -> frozenset[str]:
    return frozenset(stems([_STOP_WORDS])[0])


class Item(NamedTuple):
    """A document with its vectors and the stems of its words."""

    document: Document
    passages: Passages
    stems: list[str]


def _with_stems(pairs: Sequence[tuple[Document, Passages]]) -> list[Item]:
    found = stems([document.text for document, _ in pairs])
    return [Item(*pair, words) for pair, words in zip(pairs, found, strict=True)]


class Batch:
    """Some documents in memory. There must be one. `holders` counts those with each stem."""

    def __init__(self, items: Sequence[Item]) -> None:
        self.items = items
        self.passages = join([item.passages for item in items])
        written = list(chain.from_iterable(item.stems for item in items))
        lengths = np.array([len(item.stems) for item in items])
        self._numbers = numbers = {stem: n for n, stem in enumerate(dict.fromkeys(written))}
        codes = np.fromiter(map(numbers.__getitem__, written), np.intp, len(written))
        writers = np.repeat(np.arange(len(items)), lengths)
        pairs, counts = np.unique(codes * len(items) + writers, return_counts=True)
        # Each stem of each document, once: the stem's number, and the document's.
        held, writers = np.divmod(pairs, len(items))
        self._held = np.sort(writers * len(numbers) + held) % max(len(numbers), 1)
        self._sizes = np.bincount(writers, minlength=len(items))
        self._ends = np.cumsum(self._sizes)
        edges = np.searchsorted(held, np.arange(len(numbers) + 1)).tolist()
        self.holders: dict[str, int] = dict(zip(numbers, np.diff(edges).tolist(), strict=True))

        def places(stem: str) -> tuple[Columns, NDArray[Any]]:
            own = slice(*edges[numbers[stem] : numbers[stem] + 2]) if stem in numbers else slice(0)
            return writers[own], counts[own]

        self.words = Words(lengths, places)

    def totals(self, weights: NDArray[Any], stems: Sequence[str]) -> NDArray[np.float64]:
        """Add up (sets, documents) weights over the holders of each of some distinct stems."""
        places = np.full(len(self._numbers) + 1, width := len(stems))
        places[[self._numbers.get(stem, -1) for stem in stems]] = range(width)
        sets, some = np.nonzero(weights)
        sizes, ends = self._sizes[some], self._ends[some]
        cells = places[self._held[in_ranges(ends - sizes, ends)]] + sets.repeat(sizes) * (width + 1)
        totals = np.bincount(cells, weights[sets, some].repeat(sizes), len(weights) * (width + 1))
        return totals.reshape(len(weights), -1)[:, :width].astype(np.float64)

    def best(self, scores: Floats) -> tuple[Columns, Floats]:
        """Return each document's best row and its score, given the scores of all rows."""
        rows = best_rows(self.passages, scores)
        return rows, scores[rows]

    def score(self, rule: Rule) -> tuple[Columns, Floats]:
        """Return each document's best row and its score."""
        return self.best(self.by_row([rule])[0])

    def by_row(self, rules: Sequence[Rule]) -> Floats:
        """Return (rules, rows) scores."""
        return Scorer(rules, self.words)(self.passages.vectors, self.passages.documents)

    def by_document(self, rules: Sequence[Rule]) -> Floats:
        """Return (rules, documents) scores, each that of the best passage."""
        best: Floats = np.maximum.reduceat(self.by_row(rules), self.passages.starts, axis=1)
        return best


class About(NamedTuple):
    """What all shards agree on."""

    fingerprint: str
    dim: int
    threshold: float | None
    cleaning: int
    origin: str


def text_key(text: str) -> str:
    """Return what is left of a text after a trip through an export and a spreadsheet."""
    return " ".join(spelled_out(text.replace("\r", " ")).split()).lstrip("' ")


class Shard:
    """What tagging asks of one selection. Arguments and results can cross processes.

    A document is named by its column: its position in the selection.
    """

    def __init__(self, selection: Selection) -> None:
        self._selection, self._keys = selection, selection.keys
        self._parts = [
            (passages, mask) for passages, mask in selection.all_parts() if len(passages)
        ]
        self._firsts = np.array([passages.documents[0] for passages, _ in self._parts], np.int64)

    def about(self) -> About:
        selection, model = self._selection, self._selection.model
        origin = report.origin(selection)
        return About(model.fingerprint, model.dim, model.threshold, selection.cleaning, origin)

    def ids(self) -> list[str]:
        return self._selection.ids()

    def fields(self) -> list[str]:
        return self._selection.fields()

    def values(self, field: str) -> list[Any]:
        return self._selection.values(field)

    def encode(self, statements: Sequence[str], together: bool) -> Floats:
        """Unless `together`, not even the rounding of a vector depends on the other statements."""
        if together:
            return self._selection.encode(statements).explicit
        return np.array([self._selection.encode([text]).explicit[0] for text in statements])

    def embed(self, texts: Sequence[str]) -> list[Passages]:
        """Encode texts that are not among the documents, as if they were."""
        passages = encode_passages(self._selection.model, texts, self._selection.cleaning)
        return [passages.take(passages.rows_of(key)) for key in range(len(texts))]

    def look_up(self, columns: Columns) -> list[tuple[Document, Passages] | None]:
        """Return documents with their passages, or None for one that has since been removed."""
        keys = self._keys[columns]
        homes = np.searchsorted(self._firsts, keys, side="right") - 1
        own: dict[int, Passages] = {}
        for home in np.unique(homes).tolist():
            passages, wanted = self._parts[home][0], keys[homes == home]
            own.update(zip(wanted.tolist(), passages.copies_of(wanted), strict=True))
            self._release([passages])
        pairs = zip(self._selection.documents(keys), keys.tolist(), strict=True)
        return [(document, own[key]) if document else None for document, key in pairs]

    def find(self, text_keys: Collection[str]) -> list[tuple[int, str]]:
        """Return the column and the key of each document whose text is among some."""
        chunks = (self._keys[n : n + _LOOK_UPS] for n in range(0, len(self._keys), _LOOK_UPS))
        documents = enumerate(chain.from_iterable(map(self._selection.documents, chunks)))
        keyed = ((column, text_key(found.text)) for column, found in documents if found)
        return [(column, key) for column, key in keyed if key in text_keys]

    def score(self, rules: Sequence[Rule]) -> Floats:
        """Return (rules, documents) scores, with minus infinity where there is nothing to read."""
        scores = np.full((len(rules), len(self._keys)), -np.inf, np.float32)
        for first in range(0, len(rules), _RULES_AT_ONCE):
            some = slice(first, first + _RULES_AT_ONCE)
            scorer = Scorer(rules[some], self._words)
            for passages, rows, kept, owners, starts in self._runs:
                found = scorer([view[rows] for view in passages.vectors], owners)
                if kept is not None:
                    found[:, ~kept] = -np.inf
                columns = owners[starts]
                for row, by_passage in zip(scores[some], found, strict=True):
                    row[columns] = np.maximum(row[columns], np.maximum.reduceat(by_passage, starts))
                self._release([passages])
        return scores

    def _release(self, read: Iterable[Passages]) -> None:
        if sum(len(passages) for passages, _ in self._parts) > _RESIDENT_ROWS:
            for passages in read:
                passages.release()

    @cached_property
    def _runs(self) -> list["_Run"]:
        """Divide the rows into runs. Where most are masked out, the others are gathered."""
        runs = []
        for passages, selected in self._parts:
            mask = passages.readable(selected)
            for start in range(0, len(passages), _ROWS_AT_ONCE):
                run = slice(start, start + _ROWS_AT_ONCE)
                rows: slice | Columns = run
                kept = None if mask is None or mask[run].all() else mask[run]
                if kept is not None and kept.mean() < 0.5:
                    rows, kept = start + np.flatnonzero(kept), None
                if len(keys := passages.documents[rows]):
                    owners = np.searchsorted(self._keys, keys).clip(max=len(self._keys) - 1)
                    starts = np.flatnonzero(np.diff(owners, prepend=-1))
                    runs.append(_Run(passages, rows, kept, owners, starts))
        return runs

    @cached_property
    def _words(self) -> Words:
        selection, keys = self._selection, self._keys

        def places(stem: str) -> tuple[Columns, NDArray[Any]]:
            found, counts = selection.word_counts(stem)
            return np.searchsorted(keys, found), counts.astype(np.float32)

        return Words(selection.lengths().astype(np.float32), places)


class _Run(NamedTuple):
    passages: Passages
    rows: slice | Columns
    kept: NDArray[np.bool_] | None
    owners: Columns
    starts: Columns


class Shards(Protocol):
    """Calls a method of `Shard` wherever the shards run. They hold the documents in order."""

    def one(self, shard: int, method: str, *arguments: object) -> Any: ...
    def each(self, method: str, *arguments: object) -> list[Any]: ...


class _Alone:
    def __init__(self, shard: Shard) -> None:
        self._shard = shard

    def one(self, shard: int, method: str, *arguments: object) -> Any:
        return getattr(self._shard, method)(*arguments)

    def each(self, method: str, *arguments: object) -> list[Any]:
        return [self.one(0, method, *arguments)]


class Census:
    """The ids of all documents, and the hashes that order them wherever chance has a say."""

    def __init__(self, by_shard: Sequence[list[str]]) -> None:
        self.ids = list(chain.from_iterable(by_shard))
        self.ends = np.cumsum([len(ids) for ids in by_shard])
        hashes = np.fromiter(map(zlib.crc32, map(str.encode, self.ids)), np.uint64, len(self.ids))
        # A checksum of running numbers has patterns, which SplitMix64's last steps take out.
        for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
            hashes = (hashes ^ hashes >> np.uint64(shift)) * np.uint64(factor)
        self.hashes = hashes ^ hashes >> np.uint64(31)
        # The letter keeps a spreadsheet from taking it for a number.
        self.digest = f"s{int(self.hashes.sum()) >> 24:010x}"

    @cached_property
    def columns(self) -> dict[str, int]:
        return dict(zip(self.ids, range(len(self.ids)), strict=True))


def _principal_axes(vectors: Floats) -> tuple[Floats, Floats, Floats]:
    """Return the mean, the rising variances and their axes. `vectors` is centred in place."""
    mean = vectors.mean(axis=0, dtype=np.float64).astype(np.float32)
    vectors -= mean
    variances, axes = np.linalg.eigh(vectors.T @ vectors / len(vectors))
    return mean, variances, axes


class Sample:
    """How the vectors and the words of a collection are spread."""

    def __init__(self, drawn: Sequence[tuple[Document, Passages]], dim: int) -> None:
        views = [passages.vectors[-1] for _, passages in drawn]
        vectors = np.concatenate(views) if drawn else np.zeros((1, dim), np.float32)
        # The axes need no GIL, so they are found while the words are read.
        with ThreadPoolExecutor(1) as pool:
            spread = pool.submit(_principal_axes, vectors)
            items = _with_stems(drawn)
            self.batch = Batch(items) if items else None
        self.mean, variances, self.axes = spread.result()
        self.variances = variances.clip(0)
        self._widened = self.variances + _RIDGE / dim
        self.size = len(items)
        self.usual_length = max(sum(len(item.stems) for item in items) / max(self.size, 1), 1.0)
        self._holders = self.batch.holders if self.batch else {}

    def holders(self, stem: str) -> int:
        """Count the sampled documents that have a stem."""
        return self._holders.get(stem, 0)

    def rarity(self, stem: str) -> float:
        """Return BM25's inverse document frequency."""
        return math.log((self.size + 1) / (self.holders(stem) + 0.5))

    @cached_property
    def whitening(self) -> Floats:
        """The symmetric matrix that evens out the variances."""
        return inner(self.axes * self._widened**-0.5, self.axes)

    @cached_property
    def softening(self) -> Floats:
        """The one that goes half as far, and leaves a centred vector about one long."""
        scales = self._widened**-0.25
        usual = max(float(self.variances @ scales**2), 1.0)
        return inner(self.axes * scales / math.sqrt(usual), self.axes)

    @cached_property
    def usual_weight(self) -> float:
        """The usual length of a document's vector of words, each weighed by its rarity."""
        shared = (stem for stem in self._holders if self.is_telling(stem))
        total = sum(self.holders(stem) * self.rarity(stem) ** 2 for stem in shared)
        return max(math.sqrt(total / max(self.size, 1)), 1.0)

    def is_telling(self, stem: str) -> bool:
        """Whether a stem can say something about other documents than the one it was seen in."""
        return stem in self.telling

    @cached_property
    def telling(self) -> dict[str, float]:
        """The rarity of each such stem."""
        shared = (stem for stem, holders in self._holders.items() if holders > 1)
        return {stem: self.rarity(stem) for stem in shared if stem not in stop_stems()}


_surveys: WeakKeyDictionary[Selection, tuple[Census, Sample]] = WeakKeyDictionary()


class Corpus:
    """The documents of all shards, side by side."""

    def __init__(self, shards: Shards, survey: tuple[Census, Sample] | None = None) -> None:
        self._shards = shards
        self.about: About = shards.one(0, "about")
        self.census = survey[0] if survey else Census(shards.each("ids"))
        self.sample = survey[1] if survey else self.draw()

    @classmethod
    def of(cls, documents: "Selection | Corpus") -> "Corpus":
        """Return a selection as a corpus. It is surveyed once."""
        if isinstance(documents, Corpus):
            return documents
        corpus = cls(_Alone(Shard(documents)), _surveys.get(documents))
        _surveys[documents] = corpus.census, corpus.sample
        return corpus

    def __len__(self) -> int:
        return len(self.census.ids)

    def draw(self, among: Columns | None = None, documents: int = _SAMPLE_DOCUMENTS) -> Sample:
        """Sample the readable ones of the first `documents` by hash: fewer if they are long."""
        among = np.arange(len(self)) if among is None else among
        drawn, rows = [], 0
        for found in self._look_up(among[smallest(self.census.hashes[among], documents)]):
            for _, (document, passages) in found:
                if rows <= _SAMPLE_ROWS and passages.spans[0, 0] < passages.spans[0, 1]:
                    drawn.append((document, passages))
                    rows += len(passages)
            if rows > _SAMPLE_ROWS:
                break
        return Sample(drawn, self.about.dim)

    def items(self, columns: Iterable[int]) -> Iterator[tuple[int, Item]]:
        """Yield documents with their columns, in the order given, but for any since removed."""
        for found in self._look_up(np.fromiter(columns, np.intp)):
            items = _with_stems([pair for _, pair in found])
            yield from zip((column for column, _ in found), items, strict=True)

    def _look_up(self, wanted: Columns) -> Iterator[list[tuple[int, tuple[Document, Passages]]]]:
        ends = self.census.ends
        for first in range(0, len(wanted), _LOOK_UPS):
            some = wanted[first : first + _LOOK_UPS]
            homes = np.searchsorted(ends, some, side="right")
            found: dict[int, Any] = {}
            for home in np.unique(homes).tolist():
                own = some[homes == home]
                answers = self._shards.one(home, "look_up", own - (ends[home - 1] if home else 0))
                found.update(zip(own.tolist(), answers, strict=True))
            yield [(column, found[column]) for column in some.tolist() if found[column]]

    def strangers(self, texts: Sequence[str]) -> list[Item]:
        """Return texts that are not among the documents, as if they were."""
        encoded = self._shards.one(0, "embed", texts) if texts else []
        documents = [Document("", text, {}) for text in texts]
        return _with_stems(list(zip(documents, encoded, strict=True)))

    def find(self, text_keys: set[str]) -> dict[str, list[int]]:
        """Return the columns of the documents with each of some texts."""
        columns: dict[str, list[int]] = {}
        firsts = [0, *self.census.ends.tolist()]
        for first, found in zip(firsts, self._shards.each("find", text_keys), strict=False):
            for column, key in found:
                columns.setdefault(key, []).append(first + column)
        return columns

    def encode(self, statements: Sequence[str], together: bool = False) -> Floats:
        vectors: Floats = self._shards.one(0, "encode", statements, together)
        return vectors

    def score(self, rules: Sequence[Rule]) -> Floats:
        """Return (rules, documents) scores, with minus infinity where there is nothing to read."""
        parts = self._shards.each("score", rules)
        scores: Floats = parts[0] if len(parts) == 1 else np.concatenate(parts, axis=1)
        return scores

    def fields(self) -> list[str]:
        return list(dict.fromkeys(chain.from_iterable(self._shards.each("fields"))))

    def values(self, field: str) -> list[Any]:
        return list(chain.from_iterable(self._shards.each("values", field)))


def smallest(values: NDArray[Any], count: int, ties: NDArray[Any] | None = None) -> Columns:
    """Return the positions of the `count` smallest values, smallest first."""
    among = np.arange(len(values))
    if count < len(values):
        among = np.flatnonzero(values <= np.partition(values, count)[count])
    keys = (values[among],) if ties is None else (ties[among], values[among])
    return among[np.lexsort(keys)[:count]]


def finite(scores: Floats) -> Floats:
    """Give the texts with nothing to read a score under all others of their statement."""
    is_read = np.isfinite(scores)
    lowest = scores.min(axis=-1, keepdims=True, where=is_read, initial=0)
    return np.where(is_read, scores, np.minimum(lowest - 0.01, LOWEST)).astype(np.float32)

"""One file in several indexes that answer as one. An adapter only carries the calls to them."""

import hashlib
import heapq
import os
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from functools import cache
from itertools import chain, islice
from pathlib import Path
from typing import Any, Protocol

import msgspec

from ..arrays.checks import as_count
from ..files.document import Document, in_batches
from ..model import Model
from ..retrieval.filters import Filter, parse_filter
from ..retrieval.ranking import Request, Result
from ..storage.store import Changes, holds_index
from . import building, searching, tags
from .building import Encoded, Encoder, Progress, Workers
from .collection import Collection, as_statements
from .index import Index
from .searching import Queries
from .themes import Themes
from .themes import themes as find_themes

FORMAT_VERSION = 1
_PREFIX = "shard-"
_BLOCK_BYTES = 1 << 20


class Plan(msgspec.Struct, frozen=True):
    """What all shards of one build agree on. `source` hashes the file and how it was read."""

    shards: int
    source: str
    fingerprint: str
    format_version: int = FORMAT_VERSION


def shards_in(folder: str) -> list[int]:
    """Return the numbers of the shards that this machine holds."""
    names = (path.name.removeprefix(_PREFIX) for path in Path(folder).glob(f"{_PREFIX}*"))
    return [int(name) for name in names if name.isdecimal()]


class Shard:
    """An index that records the whole that it is part of. It may be restarted at any moment."""

    def __init__(self, folder: str, number: int) -> None:
        self._path = Path(folder, f"{_PREFIX}{number}")
        self._opened: Index | None = None
        self._tagging: tuple[str, tags.Shard] | None = None

    @property
    def _index(self) -> Index:
        # Opened late, because an error in a remote constructor is reported as the process's death.
        if self._opened is None:
            self._opened = Index.open(self._path)
        return self._opened

    def state(self) -> tuple[Plan | None, bool]:
        """Return the shard's plan, if it has one yet, and whether its build was finished."""
        if not holds_index(self._path):
            return None, False
        settings = self._index._store.state().notes
        if "shard_plan" not in settings:
            return None, False
        version = msgspec.json.decode(settings["shard_plan"])["format_version"]
        if version > FORMAT_VERSION:
            raise ValueError(
                f"{self._path} has shard format {version}, and this release reads up to "
                f"{FORMAT_VERSION}. Upgrade dualcse-rs."
            )
        return msgspec.json.decode(settings["shard_plan"], type=Plan), "shard_finished" in settings

    def begin(self, plan: Plan, model: Callable[[], AbstractContextManager[Model]]) -> Encoder:
        if not holds_index(self._path):
            with model() as unpacked:
                Index.create(self._path, unpacked).close()
        if self.state()[0] is None:
            if len(self._index) or self._index._store.fingerprint != plan.fingerprint:
                raise FileExistsError(f"{self._path} holds another index. Name a new folder.")
            with self._index._store.writing() as (_, edit):
                edit.set("shard_plan", msgspec.json.encode(plan).decode())
        return Encoder(self._index._store.cleaning)

    def unseen_texts(self, documents: Sequence[Document]) -> list[str]:
        return self._index._store.unseen_texts(documents)

    def write(self, documents: Sequence[Document], encoded: Encoded) -> Changes:
        return building.write(self._index._store, documents, encoded)

    def fields(self) -> list[tuple[str, str]]:
        known = self._index.summary().fields
        return [(name, kind) for name, kinds in known.items() for kind in kinds]

    def finish(self, fields: Sequence[tuple[str, str]], aliases: dict[str, str]) -> None:
        """Learn every shard's fields, so that a filter means here what it does in the whole."""
        with self._index._store.writing() as (table, edit):
            for name, kind in fields:
                table.fields.declare(name, kind)
            table.fields.add_aliases(aliases)
            edit.set("shard_finished", 1)

    def count(self) -> int:
        return len(self._index)

    def queries(self, query: object) -> Queries:
        return searching.as_queries(query, self._index._store)

    def search(self, queries: Queries, request: Request, wanted: Filter) -> list[list[Result]]:
        with self._index._store.select(wanted) as selection:
            return searching.find(selection, queries, request)

    def for_tags(self, wanted: Filter, method: str, *arguments: object) -> Any:
        if self._tagging is None or self._tagging[0] != repr(wanted):
            with self._index._store.select(wanted) as selection:
                self._tagging = repr(wanted), tags.Shard(selection)
        return getattr(self._tagging[1], method)(*arguments)

    def close(self) -> None:
        if self._opened is not None:
            self._opened.close()


class Transport(Protocol):
    """Calls a method of `Shard` wherever the shards run."""

    def one(self, shard: int, method: str, *arguments: object) -> Any: ...
    def each(self, method: str, *arguments: object) -> list[Any]: ...


def check_file(source: str | os.PathLike[str]) -> Path:
    """Refuse a source that cannot be read again, as a resumed build must."""
    path = Path(source).expanduser()
    if not path.is_file():
        raise FileNotFoundError(f"{path} is not a file. Shards are built from one file.")
    return path


def plan_for(path: Path, collection: Collection, shards: int) -> Plan:
    """Describe a build, so that it is resumed only with the same file, options and model."""
    if as_count(shards, "shards", least=1) > len(collection):
        raise ValueError(f"{collection.name} has too few texts for {shards:,} shards.")
    given = {name: value for name, value in vars(collection._options).items() if value}
    digest = hashlib.sha256(repr(sorted(given.items())).encode())
    with path.open("rb") as file:
        while block := file.read(_BLOCK_BYTES):
            digest.update(block)
    return Plan(int(shards), digest.hexdigest(), collection.model.fingerprint)


def fill(
    shards: Transport,
    collection: Collection,
    plan: Plan,
    model: Callable[[], AbstractContextManager[Model]],
    workers: Workers,
    progress: Progress | None,
) -> None:
    """Give each shard one run of the file's rows, so that a merge breaks ties as one index does."""
    encoder, *others = set(shards.each("begin", plan, model))
    if others:
        raise FileExistsError("Two releases began these shards. Name a new folder.")
    waiting: deque[tuple[int, list[Document]]] = deque()

    def jobs() -> Iterator[list[str]]:
        documents = collection._lasting()
        size, larger = divmod(len(collection), plan.shards)
        for shard in range(plan.shards):
            for batch in in_batches(islice(documents, size + (shard < larger))):
                waiting.append((shard, batch))
                yield shards.one(shard, "unseen_texts", batch)

    for encoded in workers(encoder, collection.model, jobs()):
        shard, batch = waiting.popleft()
        # Waiting for each write keeps the file's order, even if one has to be retried.
        shards.one(shard, "write", batch, encoded)
        if progress:
            progress(len(batch))
    shards.each("finish", list(dict.fromkeys(chain(*shards.each("fields")))), collection._aliases)


def search(
    shards: Transport, query: object, k: int | None, *, where: Any, contains: Any, **options: Any
) -> Any:
    """Return what `Index.search` would for one index of the whole file."""
    request, wanted = Request(k, **options), parse_filter(where, contains)
    queries: Queries = shards.one(0, "queries", query)

    def find(asked: Request) -> list[list[Result]]:
        if asked.rank == "blended":
            return tags.rank_blended(corpus(), queries.texts, asked)
        found = zip(*shards.each("search", queries, asked, wanted), strict=True)
        merged = (heapq.merge(*parts, key=lambda result: -result.score) for parts in found)
        return [list(islice(results, asked.k)) for results in merged]

    corpus = cache(lambda: tags.Corpus(_Narrowed(shards, wanted)))
    found = searching.find_unique(find, request) if request.unique else find(request)
    return queries.answer(found, request)


def tag(
    shards: Transport, statements: Any, *, where: Any, contains: Any, **options: Any
) -> tags.Tags:
    """Return what `Collection.tag` would for one index of the whole file."""
    listed = as_statements(statements, is_optional=options["taught"] is not None)
    return tags.tag(
        tags.Corpus(_Narrowed(shards, parse_filter(where, contains))), listed, **options
    )


def themes(shards: Transport, limit: int, *, without: Any, where: Any, contains: Any) -> Themes:
    """Return what `Collection.themes` would for one index of the whole file."""
    corpus = tags.Corpus(_Narrowed(shards, parse_filter(where, contains)))
    return find_themes(corpus, limit, without=without)


class _Narrowed:
    """Carries tagging's calls. Each names the filter, so a restarted shard can answer it."""

    def __init__(self, shards: Transport, wanted: Filter) -> None:
        self._shards, self._wanted = shards, wanted

    def one(self, shard: int, method: str, *arguments: object) -> Any:
        return self._shards.one(shard, "for_tags", self._wanted, method, *arguments)

    def each(self, method: str, *arguments: object) -> list[Any]:
        return self._shards.each("for_tags", self._wanted, method, *arguments)

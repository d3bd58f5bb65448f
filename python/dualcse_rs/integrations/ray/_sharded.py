"""An index in shards on the machines of a cluster, searched as one."""

import hashlib
import heapq
import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import chain, islice
from pathlib import Path
from typing import Any

import ray
from numpy.typing import ArrayLike

from ...analysis.collection import Progress
from ...arrays.checks import as_count
from ...arrays.embeddings import DualEmbeddings
from ...arrays.search import QueryView, View
from ...files.document import Document, in_batches
from ...files.document_file import DocumentFile, ReadOptions, open_documents
from ...model import load
from ...retrieval.filters import Where, parse_where
from ...retrieval.ranking import Request
from ...storage.creation import as_folder
from . import _placement
from ._cluster import ShippedModel, check_connected, encode_ahead, fetch
from ._shard import Plan

_BLOCK_BYTES = 1 << 20


class ShardedIndex:
    """A file's documents on the disks of a cluster. Get one from `build` or `open`.

    Each shard holds one run of the file's rows, so a merge in the shards' order breaks ties as a
    single index does.
    """

    def __init__(self, shards: list[Any]) -> None:
        if not isinstance(shards, list):
            raise TypeError("Use ShardedIndex.build(source, path, shards=N) or .open(path).")
        self._actors = shards

    @classmethod
    def build(
        cls,
        source: str | os.PathLike[str],
        path: str | os.PathLike[str],
        *,
        shards: int,
        model: str | os.PathLike[str] | None = None,
        progress: Progress | None = None,
        **file_options: Any,
    ) -> "ShardedIndex":
        """Encode a file into `shards` indexes, under `path` on the machines that get them.

        The same call resumes an interrupted build. The other arguments are those of `index_file`.
        """
        check_connected()
        count, folder = as_count(shards, "shards", least=1), str(as_folder(path))
        options, encoder = ReadOptions(**file_options), load(model)
        plan = Plan(count, _digest(Path(source).expanduser(), options), encoder.fingerprint)
        with open_documents(source, options) as file:
            if count > len(file):
                raise ValueError(f"{file.name} has too few texts for {count:,} shards.")
            held = _placement.survey(folder)
            if not held:
                raise ValueError("The cluster has no CPUs. Add a worker.")
            index = cls(_placement.start(folder, _placement.place(held, count)))
            if any(begun not in (None, plan) for begun, _ in index._each("state")) or any(
                number >= count for number in chain(*held.values())
            ):
                raise FileExistsError(
                    f"{folder} holds shards built with another file, model, number of shards or "
                    "options. Shards are not updated in place, so name a new folder."
                )
            index._fill(file, plan, ShippedModel(encoder), progress)
        return index

    @classmethod
    def open(cls, path: str | os.PathLike[str]) -> "ShardedIndex":
        """Find the shards under `path` on the cluster's machines. All must be there, and whole."""
        check_connected()
        folder = str(as_folder(path))
        held = _placement.survey(folder)
        found = set(chain(*held.values()))
        if not found:
            raise FileNotFoundError(
                f"No machine of the cluster has shards in {folder}. Make them with build."
            )
        _check_present(folder, found, min(max(found), len(found)) + 1)
        index = cls(_placement.start(folder, _placement.place(held, len(found))))
        plans, finished = zip(*index._each("state"), strict=True)
        if not all(finished):
            raise ValueError(f"The build of {folder} was interrupted. Run it again to finish it.")
        if len(set(plans)) > 1 or plans[0].shards < len(found):
            raise ValueError(f"{folder} holds shards of different builds. Build into a new folder.")
        _check_present(folder, found, plans[0].shards)
        return index

    def close(self) -> None:
        """Stop the shards' processes. Everything is already on disk."""
        actors, self._actors = self._actors, []
        if ray.is_initialized():
            with suppress(OSError):  # A lost shard has nothing left to close.
                fetch([actor.close.remote() for actor in actors])
            for actor in actors:
                ray.kill(actor)

    def __enter__(self) -> "ShardedIndex":
        return self

    def __exit__(self, *_error: object) -> None:
        self.close()

    def __len__(self) -> int:
        return sum(self._each("count"))

    def search(
        self,
        query: Sequence[str] | DualEmbeddings | ArrayLike,
        k: int | None = 10,
        *,
        view: View = "both",
        query_view: QueryView = "explicit",
        where: Where | None = None,
        min_score: float | None = None,
    ) -> list[Any]:
        """Return what `Index.search` would for one index of the whole file."""
        options = {**vars(Request(k, view, query_view, min_score)), "where": where}
        parse_where(where)
        queries, is_single = fetch(self._shards[0].queries.remote(query))
        results = [
            list(islice(heapq.merge(*parts, key=lambda result: -result.score), k))
            for parts in zip(*self._each("search", queries, options), strict=True)
        ]
        return results[0] if is_single else results

    @property
    def _shards(self) -> list[Any]:
        if not self._actors:
            raise ValueError("The index is closed. Open it again with ShardedIndex.open.")
        check_connected()
        return self._actors

    def _each(self, method: str, *arguments: object) -> list[Any]:
        return list(fetch([getattr(shard, method).remote(*arguments) for shard in self._shards]))

    def _fill(
        self, file: DocumentFile, plan: Plan, model: ShippedModel, progress: Progress | None
    ) -> None:
        self._each("begin", plan, model)
        jobs = (
            ((shard, batch), fetch(shard.unseen_texts.remote(batch)))
            for shard, batch in self._deal(file)
        )
        for (shard, batch), encoded in encode_ahead(model, jobs):
            # Waiting for each write keeps the file's order, even if Ray has to retry one.
            fetch(shard.write.remote(batch, encoded))
            if progress:
                progress(len(batch))
        self._each("finish", list(dict.fromkeys(chain(*self._each("fields")))))

    def _deal(self, file: DocumentFile) -> Iterator[tuple[Any, list[Document]]]:
        documents = file.with_lasting_ids()
        size, larger = divmod(len(file), len(self._shards))
        for number, shard in enumerate(self._shards):
            for batch in in_batches(islice(documents, size + (number < larger))):
                yield shard, batch


def _digest(source: Path, options: ReadOptions) -> str:
    if not source.is_file():
        raise FileNotFoundError(f"{source} is not a file. Shards are built from one file.")
    given = {name: value for name, value in vars(options).items() if value}
    digest = hashlib.sha256(repr(sorted(given.items())).encode())
    with source.open("rb") as file:
        while block := file.read(_BLOCK_BYTES):
            digest.update(block)
    return digest.hexdigest()


def _check_present(folder: str, found: set[int], shards: int) -> None:
    if missing := set(range(shards)) - found:
        raise FileNotFoundError(
            f"No machine of the cluster has shard {min(missing)} of {folder}. "
            "Bring its machine back, or run the build again, which encodes only what is missing."
        )

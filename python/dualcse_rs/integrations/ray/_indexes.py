"""One index encoded by a cluster, and an index in shards on its machines."""

import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from itertools import chain
from pathlib import Path
from typing import Any, Literal

import ray
from numpy.typing import ArrayLike

from ... import Changes, DualEmbeddings, Index, Tags, Themes
from ... import open as open_collection
from ...analysis import shards as sharding
from . import _placement
from ._cluster import ShippedModel, check_connected, encode_ahead, fetch


def index_file(
    source: str | os.PathLike[str],
    path: str | os.PathLike[str],
    *,
    model: str | os.PathLike[str] | None = None,
    progress: Callable[[int], object] | None = None,
    **file_options: Any,
) -> Changes:
    """Do what `Index.add_file` does, into an index new or old, with the cluster's CPUs encoding.

    The file and the index are on this machine. `file_options` are those of `dc.open`, such as
    `text_column`. `progress` is called with the number of documents just written.
    """
    check_connected()
    with (
        open_collection(source, **file_options) as collection,
        Index.open_or_create(path, model) as index,
    ):
        return index.add_file(collection, progress=progress, workers=encode_ahead)


class _Actors:
    """Carries calls to the shards."""

    def __init__(self, handles: list[Any]) -> None:
        self.handles = handles

    def one(self, shard: int, method: str, *arguments: object) -> Any:
        return fetch(getattr(self._live()[shard], method).remote(*arguments))

    def each(self, method: str, *arguments: object) -> list[Any]:
        return list(fetch([getattr(shard, method).remote(*arguments) for shard in self._live()]))

    def _live(self) -> list[Any]:
        if not self.handles:
            raise ValueError("The index is closed. Open it again with ShardedIndex.open.")
        check_connected()
        return self.handles


class ShardedIndex:
    """A file's documents on the disks of a cluster. Get one from `build` or `open`."""

    def __init__(self, shards: list[Any]) -> None:
        if not isinstance(shards, list):
            raise TypeError("Use ShardedIndex.build(source, path, shards=N) or .open(path).")
        self._shards = _Actors(shards)

    @classmethod
    def build(
        cls,
        source: str | os.PathLike[str],
        path: str | os.PathLike[str],
        *,
        shards: int,
        model: str | os.PathLike[str] | None = None,
        progress: Callable[[int], object] | None = None,
        **file_options: Any,
    ) -> "ShardedIndex":
        """Encode a file into `shards` indexes, under `path` on the machines that get them.

        The same call resumes an interrupted build. The other arguments are those of `index_file`.
        """
        check_connected()
        file, folder = sharding.check_file(source), str(Path(path).expanduser().absolute())
        with open_collection(file, model=model, **file_options) as collection:
            plan = sharding.plan_for(file, collection, shards)
            held = _placement.survey(folder)
            if not held:
                raise ValueError("The cluster has no CPUs. Add a worker.")
            index = cls(_placement.start(folder, _placement.place(held, plan.shards)))
            if any(begun not in (None, plan) for begun, _ in index._shards.each("state")) or any(
                number >= plan.shards for number in chain(*held.values())
            ):
                raise FileExistsError(
                    f"{folder} holds shards built with another file, model, number of shards or "
                    "options. Shards are not updated in place, so name a new folder."
                )
            unpacked = ShippedModel(collection.model).unpacked
            sharding.fill(index._shards, collection, plan, unpacked, encode_ahead, progress)
        return index

    @classmethod
    def open(cls, path: str | os.PathLike[str]) -> "ShardedIndex":
        """Find the shards under `path` on the cluster's machines. All must be there, and whole."""
        check_connected()
        folder = str(Path(path).expanduser().absolute())
        held = _placement.survey(folder)
        found = set(chain(*held.values()))
        if not found:
            raise FileNotFoundError(
                f"No machine of the cluster has shards in {folder}. Make them with build."
            )
        _check_present(folder, found, min(max(found), len(found)) + 1)
        index = cls(_placement.start(folder, _placement.place(held, len(found))))
        plans, finished = zip(*index._shards.each("state"), strict=True)
        if not all(finished):
            raise ValueError(f"The build of {folder} was interrupted. Run it again to finish it.")
        if len(set(plans)) > 1 or plans[0].shards < len(found):
            raise ValueError(f"{folder} holds shards of different builds. Build into a new folder.")
        _check_present(folder, found, plans[0].shards)
        return index

    def close(self) -> None:
        """Stop the shards' processes. Everything is already on disk."""
        actors, self._shards.handles = self._shards.handles, []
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
        return sum(self._shards.each("count"))

    def search(
        self,
        query: Sequence[str] | DualEmbeddings | ArrayLike,
        k: int | None = 10,
        *,
        view: Literal["explicit", "implicit", "both"] = "both",
        query_view: Literal["explicit", "implicit"] = "explicit",
        where: Mapping[str, Any] | None = None,
        contains: str | Sequence[str] | None = None,
        min_score: float | None = None,
        unique: bool = False,
        rank: Literal["cosine", "blended"] = "cosine",
    ) -> Any:
        """Return what `Index.search` would for one index of the whole file."""
        options = {"view": view, "query_view": query_view, "min_score": min_score}
        narrowed = {"where": where, "contains": contains}
        return sharding.search(
            self._shards, query, k, unique=unique, rank=rank, **narrowed, **options
        )

    def tag(
        self,
        statements: str | Sequence[str] = (),
        *,
        labels: Any = None,
        judge: bool | str | os.PathLike[str] = False,
        taught: str | os.PathLike[str] | None = None,
        where: Mapping[str, Any] | None = None,
        contains: str | Sequence[str] | None = None,
        progress: Callable[[int], object] | None = None,
    ) -> Tags:
        """Return what `Collection.tag` would. Its files, and the judge, are on this machine."""
        options = {"labels": labels, "judge": judge, "taught": taught, "progress": progress}
        return sharding.tag(self._shards, statements, where=where, contains=contains, **options)

    def themes(
        self,
        limit: int = 30,
        *,
        without: Tags | str | Sequence[str] | None = None,
        where: Mapping[str, Any] | None = None,
        contains: str | Sequence[str] | None = None,
    ) -> Themes:
        """Return what `Collection.themes` would."""
        return sharding.themes(self._shards, limit, without=without, where=where, contains=contains)


def _check_present(folder: str, found: set[int], shards: int) -> None:
    if missing := set(range(shards)) - found:
        raise FileNotFoundError(
            f"No machine of the cluster has shard {min(missing)} of {folder}. "
            "Bring its machine back, or run the build again, which encodes only what is missing."
        )

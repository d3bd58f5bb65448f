"""Carries a model to Ray's workers, and has them encode batches ahead of a writer."""

import tempfile
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

import ray
from ray.exceptions import RayError, RayTaskError

from ...arrays.runtime import get_num_threads, set_num_threads
from ...model import Model, load
from ...retrieval.passages import Passages, encode_passages

Job = TypeVar("Job")
# Texts, and their passages with the texts' positions as keys.
Encoded = tuple[Sequence[str], Passages] | None

RETRIES = 3
# One batch being encoded and one waiting keep a CPU busy, and bound the memory.
_BATCHES_PER_CPU = 2
_loaded: dict[str, Model] = {}


def check_connected() -> None:
    """Refuse to go on without a cluster, where Ray would silently start a local one."""
    if not ray.is_initialized():
        raise ValueError('Ray is not running. Call ray.init(), or ray.init("auto") on a cluster.')


def fetch(references: Any) -> Any:
    """Wait for results. An error comes as it was raised, without the worker's traceback."""
    try:
        return ray.get(references)
    except RayTaskError as error:
        cause: BaseException = error
        while isinstance(cause, RayTaskError):
            cause = cause.cause
        if not isinstance(cause, RayError):
            raise cause from None
        raise _lost(cause) from error
    except RayError as error:
        raise _lost(error) from error


def _lost(error: RayError) -> OSError:
    return OSError(f"The cluster lost a process for good. Mend it and run this again. {error}")


class ShippedModel:
    """A model's files in the cluster's object store, so that no machine needs its own copy."""

    def __init__(self, model: Model) -> None:
        self._name, self._fingerprint = model.name, model.fingerprint
        with tempfile.TemporaryDirectory() as folder:
            model.save(folder)
            self._files = ray.put({path.name: path.read_bytes() for path in Path(folder).iterdir()})

    @contextmanager
    def unpacked(self) -> Iterator[Model]:
        """Yield the model. After the block it still encodes, but cannot be saved."""
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
            for name, contents in ray.get(self._files).items():
                Path(folder, name).write_bytes(contents)
            model = load(folder)
            model.name = self._name
            yield model

    def loaded(self) -> Model:
        """Return the model, which a worker loads once for all its tasks."""
        if self._fingerprint not in _loaded:
            _loaded.clear()
            with self.unpacked() as model:
                _loaded[self._fingerprint] = model
        return _loaded[self._fingerprint]


def encode_batch(model: ShippedModel, texts: Sequence[str]) -> Encoded:
    """Encode on the one CPU that Ray gave the task."""
    if not texts:
        return None
    threads = get_num_threads()
    set_num_threads(1)
    try:
        return texts, encode_passages(model.loaded(), texts)
    finally:
        set_num_threads(threads)  # Ray reuses the process, perhaps for a shard.


def encode_ahead(
    model: ShippedModel, jobs: Iterable[tuple[Job, Sequence[str]]]
) -> Iterator[tuple[Job, Any]]:
    """Yield the jobs in order, each with a reference to its `Encoded` texts."""
    task = ray.remote(num_cpus=1, max_retries=RETRIES)(encode_batch)
    window = _BATCHES_PER_CPU * max(1, int(ray.cluster_resources().get("CPU", 1)))
    pending: deque[tuple[Job, Any]] = deque()
    for job, texts in jobs:
        pending.append((job, task.remote(model, texts)))
        if len(pending) > window:
            yield pending.popleft()
    while pending:
        yield pending.popleft()

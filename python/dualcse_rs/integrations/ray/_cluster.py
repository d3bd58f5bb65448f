"""Carries a model to Ray's workers, and has them encode batches ahead of a writer."""

import tempfile
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import ray
from ray.exceptions import RayError, RayTaskError

from ... import Model, get_num_threads, load, set_num_threads
from ...analysis.building import Encode, Encoded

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


def encode_batch(encode: Encode, model: ShippedModel, texts: Sequence[str]) -> Encoded:
    """Encode on the one CPU that Ray gave the task."""
    threads = get_num_threads()
    set_num_threads(1)
    try:
        return encode(model.loaded(), texts) if texts else {}
    finally:
        set_num_threads(threads)  # Ray reuses the process, perhaps for a shard.


def encode_ahead(
    encode: Encode, model: Model, batches: Iterable[Sequence[str]]
) -> Iterator[Encoded]:
    """Yield each batch encoded, in order, while the cluster works on those that follow."""
    shipped = ShippedModel(model)
    task = ray.remote(num_cpus=1, max_retries=RETRIES)(encode_batch)
    window = _BATCHES_PER_CPU * max(1, int(ray.cluster_resources().get("CPU", 1)))
    pending: deque[Any] = deque()
    for texts in batches:
        pending.append(task.remote(encode, shipped, texts))
        if len(pending) > window:
            yield fetch(pending.popleft())
    while pending:
        yield fetch(pending.popleft())

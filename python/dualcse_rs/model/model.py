"""The model that users hold: texts in, dual embeddings out."""

import shutil
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from os import PathLike
from pathlib import Path
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from ..arrays.embeddings import DualEmbeddings
from ..arrays.runtime import get_num_threads
from .folder import MODEL_FILES, Spec, check_destination, fingerprint_of
from .tokens import TextTokenizer, checked_texts

# Takes n lists of token ids; gives unit vectors of shape (2, n, dim), the explicit view first.
Runner = Callable[[Sequence[list[int]]], NDArray[np.float32]]

_T = TypeVar("_T")

# Enough texts to fill blocks and keep threads busy; few enough for prompt progress.
_TEXTS_PER_THREAD = 256


def _chunks(count: int) -> list[range]:
    """The first is small, since nothing can be encoded until it is tokenized."""
    later = range(_TEXTS_PER_THREAD, count, _TEXTS_PER_THREAD * get_num_threads())
    return [range(start, end) for start, end in pairwise([0, *later, count]) if end]


def _ahead(work: Callable[[range], _T], chunks: list[range]) -> Iterator[_T]:
    """Map `work` over `chunks`, one ahead of the caller, who runs the core without the GIL."""
    if len(chunks) < 2 or get_num_threads() == 1:
        yield from map(work, chunks)
        return
    # A pool per call leaves no thread behind for a fork to lose.
    with ThreadPoolExecutor(1) as pool:
        ready = work(chunks[0])
        for chunk in chunks[1:]:
            coming = pool.submit(work, chunk)
            yield ready
            ready = coming.result()
    yield ready


class Model:
    """Encodes texts. Get one from `dualcse_rs.load`.

    Attributes:
        name: What the model was loaded as.
        dim: The length of each vector.
        max_tokens: The longest text that is read whole.
        dual: False for a single-vector model, whose two views are equal.
        threshold: The cosine above which a text entails a statement, if one was tuned.
        fingerprint: Identifies the weights. Vectors of two fingerprints are not comparable.
    """

    def __init__(
        self,
        name: str,
        folder: Path,
        spec: Spec,
        runner: Runner,
        tokenizer: TextTokenizer | None = None,
        fingerprint: str | None = None,
    ) -> None:
        self.name = name
        self.dim = spec.dim
        self.max_tokens = spec.max_tokens
        self.dual = spec.encoder != "single"
        self.threshold = spec.threshold
        self.fingerprint = fingerprint or fingerprint_of(folder, spec)
        self._folder = folder
        self._spec = spec
        self._tokenizer = tokenizer or TextTokenizer.open(folder, spec.max_tokens)
        self._runner = runner

    def __repr__(self) -> str:
        return f"Model({self.name!r}, dim={self.dim}, fingerprint={self.fingerprint!r})"

    def encode(
        self, texts: str | Iterable[str], *, progress: Callable[[int], object] | None = None
    ) -> DualEmbeddings:
        """Return one row per text, in the order given. One string gives one row.

        A text past `max_tokens` is cut, with a warning. `progress` is called now and then with
        the number of texts done since its last call.
        """
        listed = checked_texts(texts)
        views = np.empty((2, len(listed), self.dim), np.float32)
        seen: dict[str, int] = {}
        # A repeated text is encoded where it first appears.
        firsts = [seen.setdefault(text, row) for row, text in enumerate(listed)]
        is_cut = np.zeros(len(listed), bool)

        def tokenize(chunk: range) -> tuple[int, list[int], list[tuple[list[int], bool]]]:
            rows = [row for row in chunk if firsts[row] == row]
            return len(chunk), rows, [self._tokenizer.split(listed[row]) for row in rows]

        for count, rows, split in _ahead(tokenize, _chunks(len(listed))):
            if rows:
                views[:, rows] = self._runner([ids for ids, _ in split])
                is_cut[rows] = [was_cut for _, was_cut in split]
            if progress:
                progress(count)
        repeats = [row for row, first in enumerate(firsts) if first != row]
        views[:, repeats] = views[:, [firsts[row] for row in repeats]]
        cut = np.flatnonzero(is_cut[firsts])
        if cut.size:
            warnings.warn(
                f"{len(cut)} of {len(listed)} texts (the first is texts[{cut[0]}]) are longer than "
                f"the model's {self.max_tokens} tokens, and their ends were not read. "
                "Split them, or use an Index, which does so.",
                stacklevel=2,
            )
        return DualEmbeddings(views[0], views[1], fingerprint=self.fingerprint)

    def count_tokens(self, texts: str | Iterable[str]) -> list[int]:
        """Count each text's tokens. A text is read whole if it has at most `max_tokens`."""
        return [self._tokenizer.count(text) for text in checked_texts(texts)]

    def save(self, folder: str | PathLike[str]) -> None:
        """Copy the model into a new or empty folder, which `load` opens."""
        destination = Path(folder)
        check_destination(destination)
        if fingerprint_of(self._folder, self._spec) != self.fingerprint:
            raise ValueError(f"{self._folder} has changed since it was loaded. Load it again.")
        destination.mkdir(parents=True, exist_ok=True)
        for name in MODEL_FILES:
            if (self._folder / name).exists():
                shutil.copyfile(self._folder / name, destination / name)

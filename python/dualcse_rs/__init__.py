"""Search text by what it says and by what it means, exactly, on an ordinary CPU."""

from importlib import import_module
from typing import TYPE_CHECKING

from . import _moved  # noqa: F401
from ._core import VERSION as __version__
from .arrays.embeddings import DualEmbeddings
from .arrays.prepared import PreparedCorpus
from .arrays.runtime import get_num_threads, set_num_threads, simd_path
from .arrays.search import Hits, prepare, range_search, topk
from .arrays.similarity import cosine_matrix, implicitness, info_nce

if TYPE_CHECKING:
    from .analysis.collection import Collection
    from .analysis.collection import open as open
    from .analysis.index import Index
    from .analysis.searching import Results
    from .files.document import Document
    from .model import Model, load
    from .retrieval.ranking import Result
    from .storage.store import Changes

# `open` is left out, so that a star import never hides the built-in.
__all__ = [
    "Changes",
    "Collection",
    "Document",
    "DualEmbeddings",
    "Hits",
    "Index",
    "Model",
    "PreparedCorpus",
    "Result",
    "Results",
    "__version__",
    "cosine_matrix",
    "get_num_threads",
    "implicitness",
    "info_nce",
    "load",
    "prepare",
    "range_search",
    "set_num_threads",
    "simd_path",
    "topk",
]

_LAZY = {
    "Changes": "storage.store",
    "Collection": "analysis.collection",
    "Document": "files.document",
    "Index": "analysis.index",
    "Results": "analysis.searching",
    "open": "analysis.collection",
    "Result": "retrieval.ranking",
    "Model": "model",
    "load": "model",
}

if not TYPE_CHECKING:  # A type checker that saw this would accept any misspelt name.

    def __getattr__(name):
        if name not in _LAZY:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"{__name__}.{_LAZY[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "open"]

"""Search text by what it says and by what it means, exactly, on an ordinary CPU."""

from importlib import import_module
from typing import TYPE_CHECKING

from dualcse_rs._core import VERSION as __version__
from dualcse_rs._prepared import PreparedCorpus
from dualcse_rs.embeddings import DualEmbeddings
from dualcse_rs.runtime import get_num_threads, set_num_threads, simd_path
from dualcse_rs.search import Hits, prepare, range_search, topk
from dualcse_rs.similarity import cosine_matrix, implicitness, info_nce

if TYPE_CHECKING:
    from dualcse_rs.index import Index, Result
    from dualcse_rs.model import Model, load

__all__ = [
    "DualEmbeddings",
    "Hits",
    "Index",
    "Model",
    "PreparedCorpus",
    "Result",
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

_LAZY = {"Index": "index", "Result": "index", "Model": "model", "load": "model"}

if not TYPE_CHECKING:  # A type checker that saw this would accept any misspelt name.

    def __getattr__(name):
        if name not in _LAZY:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"{__name__}.{_LAZY[name]}"), name)


def __dir__() -> list[str]:
    return __all__

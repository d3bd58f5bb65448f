"""Search text by what it says and by what it means, exactly, on an ordinary CPU."""

from importlib import import_module
from typing import TYPE_CHECKING

from . import _moved  # noqa: F401
from ._core import VERSION as __version__

if TYPE_CHECKING:
    from .analysis.collection import Collection
    from .analysis.collection import open as open
    from .analysis.index import Index
    from .analysis.searching import Results
    from .analysis.tags import Count, Counts, Tagged, Tags
    from .analysis.themes import Theme, Themes
    from .arrays.embeddings import DualEmbeddings
    from .arrays.prepared import PreparedCorpus
    from .arrays.runtime import get_num_threads, set_num_threads, simd_path
    from .arrays.search import Hits, prepare, range_search, topk
    from .arrays.similarity import cosine_matrix, implicitness, info_nce
    from .files.document import Document
    from .model import Model, load
    from .retrieval.ranking import Result
    from .storage.store import Changes

# `open` is left out, so that a star import never hides the built-in.
__all__ = [
    "Changes",
    "Collection",
    "Count",
    "Counts",
    "Document",
    "DualEmbeddings",
    "Hits",
    "Index",
    "Model",
    "PreparedCorpus",
    "Result",
    "Results",
    "Tagged",
    "Tags",
    "Theme",
    "Themes",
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

# Each is imported when first used, so that the command can answer Ctrl-C from its start.
_HOMES = {
    "analysis.collection": ("Collection", "open"),
    "analysis.index": ("Index",),
    "analysis.searching": ("Results",),
    "analysis.tags": ("Count", "Counts", "Tagged", "Tags"),
    "analysis.themes": ("Theme", "Themes"),
    "arrays.embeddings": ("DualEmbeddings",),
    "arrays.prepared": ("PreparedCorpus",),
    "arrays.runtime": ("get_num_threads", "set_num_threads", "simd_path"),
    "arrays.search": ("Hits", "prepare", "range_search", "topk"),
    "arrays.similarity": ("cosine_matrix", "implicitness", "info_nce"),
    "files.document": ("Document",),
    "model": ("Model", "load"),
    "retrieval.ranking": ("Result",),
    "storage.store": ("Changes",),
}

if not TYPE_CHECKING:  # A type checker that saw this would accept any misspelt name.

    def __getattr__(name):
        for home, names in _HOMES.items():
            if name in names:
                globals()[name] = getattr(import_module(f".{home}", __name__), name)
                return globals()[name]
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "open"]

from collections.abc import Sequence
from typing import TypeAlias, final

import numpy as np
from numpy.typing import NDArray

__all__ = [
    "CODES_VERSION",
    "SLICE",
    "VERSION",
    "Linear",
    "Transformer",
    "codes_len",
    "cosine_matrix",
    "get_num_threads",
    "implicitness",
    "info_nce",
    "prepare",
    "search",
    "set_num_threads",
    "set_simd_path",
    "simd_path",
    "simd_paths",
]

CODES_VERSION: int
SLICE: int
VERSION: str

def get_num_threads() -> int: ...
def set_num_threads(n: int) -> None: ...
def simd_path() -> str: ...
def simd_paths() -> list[str]: ...
def set_simd_path(name: str) -> None: ...
def cosine_matrix(
    a: NDArray[np.float32], b: NDArray[np.float32] | None, out: NDArray[np.float32]
) -> None: ...
def implicitness(
    explicit: NDArray[np.float32], implicit: NDArray[np.float32]
) -> NDArray[np.float32]: ...
def info_nce(
    anchors: NDArray[np.float32],
    candidates: NDArray[np.float32],
    targets: NDArray[np.int64] | None,
    mask: NDArray[np.uint8] | None,
    groups: tuple[NDArray[np.int32], NDArray[np.int32]] | None,
    temperature: float,
) -> NDArray[np.float64]: ...
def codes_len(vectors: NDArray[np.float32]) -> int: ...
def prepare(
    name: str,
    vectors: NDArray[np.float32],
    units: NDArray[np.float32] | None,
    codes: NDArray[np.uint8],
) -> None: ...
def search(
    queries: NDArray[np.float32],
    views: Sequence[tuple[str, NDArray[np.float32], NDArray[np.uint8] | None]],
    k: int | None,
    min_score: float | None,
    mask: NDArray[np.uint8] | None,
) -> tuple[NDArray[np.float32], NDArray[np.int64], bytes, list[int]]: ...

# The embeddings of the words in use, each token's row among them, and each text's length.
_Batch: TypeAlias = tuple[NDArray[np.float32], NDArray[np.uint32], NDArray[np.uint32]]

@final
class Linear:
    @staticmethod
    def floats(name: str, weight: NDArray[np.float32], bias: NDArray[np.float32]) -> Linear: ...
    @staticmethod
    def int8(
        name: str,
        codes: NDArray[np.int8],
        bias: NDArray[np.float32],
        scales: tuple[NDArray[np.float32], NDArray[np.float32], NDArray[np.float32]],
        outliers: tuple[NDArray[np.uint32], NDArray[np.float32]],
    ) -> Linear: ...

@final
class Transformer:
    def __new__(cls, parts: object) -> Transformer: ...
    def run(self, batch: _Batch) -> NDArray[np.float32]: ...
    def observe(self, batch: _Batch) -> list[tuple[str, NDArray[np.float32]]]: ...

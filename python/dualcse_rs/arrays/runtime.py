"""The threads and the instruction set that the Rust core uses."""

import os
import warnings
from collections.abc import Callable

from .. import _core
from .checks import as_count

_MAX_THREADS = 1024


def set_num_threads(n: int) -> None:
    """Use at most `n` threads for each call. Results do not depend on the number."""
    count = as_count(n, "n", least=1)
    if count > _MAX_THREADS:
        raise ValueError(f"n must be at most {_MAX_THREADS}, not {count}.")
    _core.set_num_threads(count)


def get_num_threads() -> int:
    """Return the most threads that a call uses: by default, the cores open to this process."""
    return _core.get_num_threads()


def simd_path() -> str:
    """Return the kernels in use: "avx512-vnni", "avx-vnni", "avx2", "neon" or "scalar"."""
    return _core.simd_path()


def _apply_environment() -> None:
    settings: dict[str, Callable[[str], None]] = {
        "DUALCSE_NUM_THREADS": lambda value: set_num_threads(int(value)),
        "DUALCSE_SIMD": lambda value: _core.set_simd_path(value.lower()),
    }
    for variable, apply in settings.items():
        if value := os.environ.get(variable, "").strip():
            try:
                apply(value)
            except ValueError as error:
                warnings.warn(f"Ignoring {variable}: {error}", stacklevel=2)


_apply_environment()

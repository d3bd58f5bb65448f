"""Imports of optional dependencies, with an error that names the extra to install."""

import importlib
from types import ModuleType


def require(module: str, *, extra: str) -> ModuleType:
    """Import `module`, which the optional extra `extra` provides."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise ImportError(
            f"This needs {error.name}, which is in the extra dualcse-rs[{extra}]. "
            f'In the project\'s folder, run: pip install ".[{extra}]"'
        ) from error

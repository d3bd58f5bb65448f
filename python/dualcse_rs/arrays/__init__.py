"""The array API: exact search, cosines and InfoNCE on vectors."""

from . import runtime  # noqa: F401 (it applies the environment's settings before any call)

"""The page that `--html` writes for `dualcse search` and `dualcse score`."""

from .page import Report

__all__ = ["Report"]

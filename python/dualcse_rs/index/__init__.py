"""Stored collections, and the searching and tagging that they share with files."""

from .index import Index
from .ranking import Result

__all__ = ["Index", "Result"]

"""Finds what a collection is about, and names each theme by a plain statement."""

from .themes import Theme, Themes, themes

__all__ = ["Theme", "Themes", "themes"]

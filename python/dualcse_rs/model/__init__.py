"""Text to dual embeddings."""

from .loading import load
from .model import Model

__all__ = ["Model", "load"]

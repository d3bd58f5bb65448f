"""Text to dual embeddings."""

from dualcse_rs.model.loading import load
from dualcse_rs.model.model import Model

__all__ = ["Model", "load"]

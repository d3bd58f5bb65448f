"""Tags documents by statements, learns from labels, and counts."""

from .corpus import Corpus, Shard
from .counts import Count, Counts
from .evidence import Tagged
from .ranking import rank_blended
from .tags import Tags, tag

__all__ = ["Corpus", "Count", "Counts", "Shard", "Tagged", "Tags", "rank_blended", "tag"]

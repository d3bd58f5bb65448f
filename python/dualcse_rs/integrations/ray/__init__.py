"""Encodes a file on a Ray cluster, into one index or into shards that are searched as one."""

from ..._extras import require

require("ray", extra="ray")

from ._indexing import index_file  # noqa: E402
from ._sharded import ShardedIndex  # noqa: E402

__all__ = ["ShardedIndex", "index_file"]

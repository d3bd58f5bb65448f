"""Encodes a file on a Ray cluster, into one index or into shards that are searched as one."""

from ..._extras import require

require("ray", extra="ray")

from ._indexes import ShardedIndex, index_file  # noqa: E402

__all__ = ["ShardedIndex", "index_file"]

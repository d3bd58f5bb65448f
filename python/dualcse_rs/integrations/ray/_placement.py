"""Finds which machine holds each shard, and starts its actor there."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from ...analysis.shards import Shard, shards_in
from ._cluster import RETRIES, fetch


def survey(folder: str) -> dict[str, list[int]]:
    """Return the shards on each machine, leaving out those that have neither shards nor CPUs."""
    nodes = [node for node in ray.nodes() if node["Alive"]]  # type: ignore[no-untyped-call]
    task = ray.remote(num_cpus=0)(shards_in)
    found = fetch([task.options(**_pinned(node["NodeID"])).remote(folder) for node in nodes])
    return {
        node["NodeID"]: numbers
        for node, numbers in zip(nodes, found, strict=True)
        if numbers or node["Resources"].get("CPU")
    }


def place(held: Mapping[str, Sequence[int]], shards: int) -> list[str]:
    """Choose each shard's machine: the least loaded that holds it, or of all for a new one."""
    holders = [[node for node in held if number in held[node]] for number in range(shards)]
    load: Counter[str] = Counter()
    chosen = {}
    for number in sorted(range(shards), key=lambda number: not holders[number]):
        chosen[number] = min(holders[number] or held, key=load.__getitem__)
        load[chosen[number]] += 1
    return [chosen[number] for number in range(shards)]


def start(folder: str, machines: Iterable[str]) -> list[Any]:
    """Start shards 0, 1 and so on. They reserve no CPU, which would starve the encoding."""
    actor: Any = ray.remote(num_cpus=0, max_restarts=-1, max_task_retries=RETRIES)(Shard)
    return [
        actor.options(**_pinned(machine)).remote(folder, number)
        for number, machine in enumerate(machines)
    ]


def _pinned(machine: str) -> dict[str, Any]:
    return {"scheduling_strategy": NodeAffinitySchedulingStrategy(machine, soft=False)}

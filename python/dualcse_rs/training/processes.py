"""Training in several processes: each encodes a share of a batch, and all see the whole of it."""

from collections.abc import Callable, Sequence

import torch
from accelerate import PartialState
from torch import Tensor, distributed
from torch.distributed.nn.functional import all_gather


def join_processes() -> PartialState:
    """Join the group that `torchrun` or `accelerate launch` set up, if any, and take its device."""
    return PartialState(cpu=not torch.cuda.is_available())


def encode_across_processes(
    encode: Callable[[Sequence[list[int]]], Tensor], token_ids: Sequence[list[int]]
) -> Tensor:
    """Return what `encode(token_ids)` would, whose second axis is the texts.

    Every process then computes the whole loss. Gathering sums their equal gradients, and
    DistributedDataParallel divides by their number, which leaves the gradient of one process.
    """
    if not distributed.is_initialized():
        return encode(token_ids)
    count, rank = distributed.get_world_size(), distributed.get_rank()
    evened = [*token_ids, *[token_ids[0]] * (-len(token_ids) % count)]
    shares = all_gather(encode(evened[rank::count]).contiguous())  # type: ignore[no-untyped-call]
    return torch.stack(shares, 2).flatten(1, 2)[:, : len(token_ids)]

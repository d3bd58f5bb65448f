"""The losses of SimCSE and CLVNS, as pure functions of unit vectors. See docs/methods.md."""

import torch
from torch import Tensor
from torch.nn import functional

from .losses import info_nce


def simcse_loss(anchors: Tensor, candidates: Tensor, ids: Tensor, temperature: float) -> Tensor:
    """L_cl: anchor i picks candidate i. Candidates with its target's id are no negatives."""
    return info_nce(anchors, candidates, ids[: len(anchors), None] != ids, temperature).mean()


def aux_loss(h0: Tensor, h1: Tensor, neutral: Tensor, temperature: float) -> Tensor:
    """L_aux: a dropout encoding and its neutral sample pick each other among the 3N − 1 others."""
    views = torch.cat([h0, h1, neutral])
    logits = (views @ views.T / temperature).fill_diagonal_(-torch.inf)
    log_p = logits.log_softmax(1).view(3, len(h0), 3, len(h0))
    pairs = ((0, 2), (1, 2), (2, 0), (2, 1))
    return -torch.stack([log_p[a, :, b].diagonal() for a, b in pairs]).mean()


def rank_loss(h0: Tensor, h1: Tensor, margin: float, temperature: float) -> tuple[Tensor, float]:
    """L_rank, over the negatives within `margin` (λ) of the positive, and the share of those."""
    views = torch.cat([h0, h1])
    sentence = torch.arange(len(h0), device=h0.device).repeat(2)
    gaps = views @ views.T - (h0 * h1).sum(1).repeat(2)[:, None]
    is_negative = sentence[:, None] != sentence
    is_kept = is_negative & (gaps > -margin)
    logits = (gaps / temperature).masked_fill(~is_kept, -torch.inf)
    loss = functional.pad(logits, (1, 0)).logsumexp(1).mean()
    return loss, float(is_kept.sum() / is_negative.sum())

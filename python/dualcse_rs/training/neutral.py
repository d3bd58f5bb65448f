"""CLVNS's neutral sample: token embeddings moved until they half resemble the sentence's own."""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional

from ..model.packing import PackedTexts
from .recipe import ClvnsRecipe

_NEUTRAL_SIMILARITY = 0.5


def neutral_embeddings(
    embeddings: Tensor, texts: PackedTexts, encode: Callable[[Tensor], Tensor], recipe: ClvnsRecipe
) -> tuple[Tensor, float]:
    """Return the neutral sample of `embeddings`, and its mean similarity to them.

    `encode` maps token embeddings to a vector a text. It is used only to compare sentences.
    """
    clean = embeddings.detach()
    is_real = texts.is_real.unsqueeze(-1)
    by_sentence = recipe.compare == "sentences"
    with torch.no_grad():
        reference = encode(clean) if by_sentence else clean

    def similarity(tokens: Tensor) -> Tensor:
        return functional.cosine_similarity(
            encode(tokens) if by_sentence else tokens, reference, -1
        )

    noise = torch.randn_like(clean) if recipe.neutral == "normal" else torch.rand_like(clean) - 0.5
    noise = functional.normalize(noise, dim=-1) * clean.norm(dim=-1, keepdim=True)
    sample = recipe.noise * noise if recipe.noise_alone else clean + recipe.noise * noise
    if recipe.neutral == "virtual":
        sample = _step(sample, similarity, texts if by_sentence else None, recipe.step)
    sample = torch.where(is_real, sample, clean)
    with torch.no_grad():
        reached = similarity(sample)
    mean = float(reached.mean() if by_sentence else reached[texts.is_real].mean())
    # Like other adversarial steps, the move is a constant: the embeddings still learn through it.
    return sample if recipe.noise_alone else embeddings + (sample - clean), mean


def _step(
    sample: Tensor, similarity: Callable[[Tensor], Tensor], texts: PackedTexts | None, size: float
) -> Tensor:
    """Take one gradient step on (similarity − 0.5)², for each token or for each of `texts`.

    At `size` 1 the step has the length that would reach 0.5 if the similarity were linear, and at
    most the length of what it moves. So one size suits every backbone.
    """
    start = sample.detach().requires_grad_()
    excess = similarity(start) - _NEUTRAL_SIMILARITY
    # Asking for this gradient alone leaves those of the weights untouched.
    (slope,) = torch.autograd.grad(excess.sum(), start)
    steepness, length = (t.square().sum(-1, keepdim=True) for t in (slope, sample))
    excess = excess.detach().unsqueeze(-1)
    if texts:
        steepness, length = texts.sum(steepness), texts.sum(length)
    steepness = steepness.clamp(min=1e-20)
    longest = (length / steepness).sqrt()
    rate = (size * excess / steepness).clamp(-longest, longest)
    return sample - (texts.spread(rate) if texts else rate) * slope

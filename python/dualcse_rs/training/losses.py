"""DualCSE's losses, as pure functions of unit vectors. docs/methods.md has the formulas.

`r` and `u` hold the explicit and the implicit vector of each of `batch.texts`.
"""

import torch
from torch import Tensor
from torch.nn import functional

from .batches import Batch
from .recipe import Loss
from .topics import Truth

# What a teacher's yes adds to a guide's cosine, and the temperature of their sum.
_WORTH_OF_YES = 0.4
_GUIDE_TEMPERATURE = 0.07


def info_nce(anchors: Tensor, candidates: Tensor, mask: Tensor, temperature: float) -> Tensor:
    """Return each anchor's loss for picking the candidate of its own row, among those masked in."""
    is_target = torch.eye(*mask.shape, dtype=torch.bool, device=mask.device)
    logits = (anchors @ candidates.T / temperature).masked_fill(~(mask | is_target), -torch.inf)
    return -logits.log_softmax(1).diagonal()


def paper_loss(r: Tensor, u: Tensor, batch: Batch, loss: Loss) -> Tensor:
    """Return the mean over rows of the paper's five terms. A missing hypothesis drops its terms."""
    present = {label: at[at >= 0] for label, at in batch.hypotheses.items()}
    hard = present["contradiction"][: None if loss.contradictions else 0]
    terms = []
    for label, view, other, truth in (
        ("explicit", r, u, batch.said),
        ("implied", u, r, batch.meant),
    ):
        rows = batch.hypotheses[label] >= 0
        statements = torch.cat([present[label], hard])
        others = other[batch.premises[: None if loss.intra_sentence else 0]]
        # A copy of the target elsewhere in the batch is no negative.
        mask = functional.pad(truth[rows][:, statements] < Truth.UNKNOWN, (0, len(others)), value=1)
        candidates = torch.cat([r[statements], others])
        terms.append(info_nce(view[batch.premises[rows]], candidates, mask, loss.temperature))
    if loss.intra_sentence:
        for at in (present["explicit"], present["implied"], hard):
            terms.append(info_nce(r[at], u[at], at[:, None] != at, loss.temperature))
    return torch.cat(terms).sum() / len(batch.premises)


def ranking_loss(says: Tensor, means: Tensor, batch: Batch, temperature: float) -> Tensor:
    """Rank statements for each premise, and premises for each statement as a search does.

    `says` and `means` are the cosines of the premises' r and u with the statements' r.
    """
    either = torch.maximum(says, means), torch.maximum(batch.said, batch.meant)
    return (
        _rank_rows(says, batch.said, temperature)
        + _rank_rows(means, batch.meant, temperature)
        + _rank_rows(means.T, batch.meant.T, temperature)
        + _rank_rows(either[0].T, either[1].T, temperature)
    ) / 2


def _rank_rows(cosines: Tensor, truth: Tensor, temperature: float) -> Tensor:
    """InfoNCE with any number of positives a row, each set against that row's negatives alone."""
    logits = cosines / temperature
    negatives = logits.masked_fill(truth >= Truth.UNKNOWN, -1e9).logsumexp(1, keepdim=True)
    holds = truth == Truth.HOLDS
    per_row = (functional.softplus(negatives - logits) * holds).sum(1) / holds.sum(1).clamp(min=1)
    return _mean(per_row[holds.any(1)])


def entailment_loss(says: Tensor, means: Tensor, batch: Batch, loss: Loss) -> Tensor:
    """Binary cross-entropy on the RTE score, which puts both views' cosines on one scale."""
    logits = (torch.maximum(says, means) - loss.threshold) / loss.temperature
    truth = torch.maximum(batch.said, batch.meant)
    return (
        _mean(functional.softplus(-logits[truth == Truth.HOLDS]))
        + _mean(functional.softplus(logits[truth == Truth.DENIED]))
        + _mean(functional.softplus(logits[truth == Truth.UNRELATED]))
    ) / 2


def soft_loss(says: Tensor, means: Tensor, chances: Tensor, loss: Loss) -> Tensor:
    """Match a teacher's chances, and its order of the premises for each statement."""
    rows, columns = (~chances.isnan()).nonzero(as_tuple=True)
    logits = (torch.maximum(says, means)[rows, columns] - loss.threshold) / loss.temperature
    wanted = chances[rows, columns]
    calibration = functional.binary_cross_entropy_with_logits(
        logits, wanted.to(logits), reduction="none"
    )
    leads = (wanted[:, None] - wanted).clamp(min=0) * (columns[:, None] == columns)
    order = (leads * functional.softplus(logits - logits[:, None])).sum() / leads.sum().clamp(min=1)
    return _mean(calibration) + order


def guided_loss(says: Tensor, means: Tensor, guide: Tensor, chances: Tensor, loss: Loss) -> Tensor:
    """Order the whole batch, both ways, as a guide's cosines do once a teacher's chances are added.

    A pair that nobody scored counts as a no, unless the model itself accepts it.
    """
    wanted = (guide + _WORTH_OF_YES * chances.nan_to_num()) / _GUIDE_TEMPERATURE
    in_doubt = chances.isnan() & (torch.maximum(says, means) > loss.threshold)
    wanted, ours = (
        logits.masked_fill(in_doubt, -1e4) for logits in (wanted, means / _GUIDE_TEMPERATURE)
    )
    by_premise, by_statement = (
        functional.kl_div(ours.log_softmax(axis), wanted.softmax(axis), reduction="sum")
        / wanted.shape[1 - axis]
        for axis in (1, 0)
    )
    return (by_premise + by_statement) / 2


def implicitness_loss(r: Tensor, u: Tensor, batch: Batch, temperature: float) -> Tensor:
    """A text that implies something is more implicit than any plain one, whose views agree."""
    implicitness = 1 - (r * u).sum(1)
    statements = implicitness[: batch.said.shape[1]]
    plain = torch.cat([statements, implicitness[batch.premises[~batch.implies]]])
    gaps = implicitness[batch.premises[batch.implies], None] - plain
    return _mean(functional.softplus(-gaps / temperature)) + _mean(statements)


def hold_loss(r: Tensor, u: Tensor, batch: Batch, start: Tensor) -> Tensor:
    """Keep each premise's r where the starting model had it, and u too if nothing else moves it."""
    drift = 1 - (torch.stack([r, u])[:, batch.premises] * start).sum(2)
    return drift[0].mean() + _mean(drift[1, batch.is_bare])


def total_loss(views: Tensor, batch: Batch, loss: Loss, start: Tensor | None) -> Tensor:
    """Return the weighted sum. `start` is each guide's views of the batch's texts."""
    r, u = views
    statements = r[: batch.said.shape[1]]
    says, means = views[:, batch.premises] @ statements.T
    total = 0 * views.sum()
    if loss.paper:
        total = total + loss.paper * paper_loss(r, u, batch, loss)
    if loss.ranking:
        # A denied statement must then fall this much lower than one that is merely unrelated.
        handicap = (loss.opposite_margin or 0) * (batch.meant == Truth.DENIED)
        total = total + loss.ranking * ranking_loss(says, means + handicap, batch, loss.temperature)
    if loss.entailment:
        total = total + loss.entailment * entailment_loss(says, means, batch, loss)
    if loss.soft:
        total = total + loss.soft * soft_loss(says, means, batch.chances, loss)
    if loss.implicitness:
        total = total + loss.implicitness * implicitness_loss(r, u, batch, loss.temperature)
    if start is not None and loss.hold:
        held = start[0][:, batch.premises, : r.shape[1]]
        total = total + loss.hold * hold_loss(r, u, batch, held)
    if start is not None and loss.guided:
        guide = (start[:, 1, batch.premises] @ start[:, 0, : len(statements)].mT).mean(0)
        total = total + loss.guided * guided_loss(says, means, guide, batch.chances, loss)
    return total


def _mean(values: Tensor) -> Tensor:
    """The mean, or 0 where a batch has no such pairs."""
    return values.sum() / max(values.numel(), 1)

"""Each loss against a plain loop over its formula."""

import math
import random

import numpy as np
import pytest
import torch

import dualcse_rs as dc
from dualcse_rs.training import losses
from dualcse_rs.training.batches import make_batch
from dualcse_rs.training.recipe import Loss
from dualcse_rs.training.sources import Example

TAU = 0.05


def full_rows(count):
    return [Example(f"p{i}", f"e{i}", f"i{i}", f"n{i}", f"c{i}") for i in range(count)]


def embedded(rows, seed=0):
    """Return a batch, random views of its texts, and those views by text."""
    batch = make_batch(rows, random.Random(0))
    generator = torch.Generator().manual_seed(seed)
    views = torch.randn(2, len(batch.texts), 6, generator=generator, dtype=torch.float64)
    views = torch.nn.functional.normalize(views, dim=2)
    r, u = (dict(zip(batch.texts, view.numpy(), strict=True)) for view in views)
    return batch, views, r, u


def term(anchor, target, candidates):
    def v(other):
        return math.exp(anchor @ other / TAU)

    return -math.log(v(target) / sum(map(v, candidates)))


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("contradictions", [True, False])
@pytest.mark.parametrize("intra_sentence", [True, False])
def test_the_papers_loss_and_its_ablations_match_the_formula(seed, contradictions, intra_sentence):
    rows = full_rows(5)
    batch, views, r, u = embedded(rows, seed)
    hard = [r[row.contradiction] for row in rows] if contradictions else []
    expected = 0
    for row in rows:
        for label, view, other in (("explicit", r, u), ("implied", u, r)):
            candidates = [r[getattr(each, label)] for each in rows] + hard
            candidates += [other[each.premise] for each in rows] if intra_sentence else []
            expected += term(view[row.premise], r[getattr(row, label)], candidates)
        for label in ["explicit", "implied", "contradiction"][
            : (2 + contradictions) * intra_sentence
        ]:
            own = getattr(row, label)
            expected += term(r[own], u[own], [u[getattr(each, label)] for each in rows])
    settings = Loss(contradictions=contradictions, intra_sentence=intra_sentence)
    assert losses.total_loss(views, batch, settings, None).item() == pytest.approx(expected / 5)


def test_the_papers_loss_matches_five_calls_of_the_rust_info_nce():
    rows = full_rows(9)
    batch, views, r, u = embedded(rows)

    def column(view, label):
        return np.array([view[getattr(row, label)] for row in rows])

    hard = column(r, "contradiction")
    expected = sum(
        dc.info_nce(
            column(view, "premise"), np.vstack([column(r, label), hard, column(other, "premise")])
        )
        for label, view, other in (("explicit", r, u), ("implied", u, r))
    ) + sum(
        dc.info_nce(column(r, label), column(u, label))
        for label in ("explicit", "implied", "contradiction")
    )
    assert losses.paper_loss(*views, batch, Loss()).item() == pytest.approx(expected, rel=1e-5)


def test_a_copy_of_the_target_is_no_negative():
    rows = [
        Example("a", implied="slow"),
        Example("b", implied="slow"),
        Example("c", implied="dear"),
    ]
    batch, views, r, u = embedded(rows)
    slow, dear = r["slow"], r["dear"]
    expected = sum(term(u[p], slow, [slow, dear]) for p in "ab") + term(
        u["c"], dear, [slow, slow, dear]
    )
    found = losses.paper_loss(*views, batch, Loss(intra_sentence=False))
    assert found.item() == pytest.approx(expected / 3)


def test_the_ranking_loss_matches_a_plain_loop():
    rows = full_rows(4)
    batch, views, r, u = embedded(rows)
    statements = [text for row in rows for text in row.hypotheses().values()]

    def pick(score, others):
        return math.log(1 + sum(math.exp((other - score) / TAU) for other in others))

    def either(row, text):
        return max(r[row.premise] @ r[text], u[row.premise] @ r[text])

    expected = 0
    for row in rows:
        rest = [other for other in rows if other != row]
        for view, own in ((r, row.explicit), (u, row.implied)):
            anchor = view[row.premise]
            expected += term(anchor, r[own], [r[text] for text in statements])
            expected += pick(either(row, own), [either(other, own) for other in rest]) / 2
        expected += term(r[row.implied], u[row.premise], [u[each.premise] for each in rows])
    found = losses.total_loss(views, batch, Loss(paper=0, ranking=1), None)
    assert found.item() == pytest.approx(expected / 4 / 2)


def test_the_opposite_margin_raises_only_the_denied_cosines_of_u():
    rows = [Example(f"hint {i}", implied=f"meant {i}", contradiction=f"not {i}") for i in range(3)]
    batch, views, r, u = embedded(rows)

    def meaning_loss(row, margin):
        others = [t for each in rows for t in each.hypotheses().values() if t != row.implied]
        cosines = [u[row.premise] @ r[t] + margin * (t == row.contradiction) for t in others]
        gaps = np.array(cosines) - u[row.premise] @ r[row.implied]
        return math.log1p(np.exp(gaps / TAU).sum())

    plain, wide = (
        losses.total_loss(views, batch, Loss(paper=0, ranking=1, opposite_margin=margin), None)
        for margin in (0, 0.9)
    )
    expected = np.mean([meaning_loss(row, 0.9) - meaning_loss(row, 0) for row in rows]) / 2
    assert expected > 0.1
    assert (wide - plain).item() == pytest.approx(expected)


def test_the_entailment_loss_is_cross_entropy_on_the_rte_score():
    rows = full_rows(3)
    batch, views, r, u = embedded(rows)

    def entailed(row, text):
        score = max(r[row.premise] @ r[text], u[row.premise] @ r[text])
        return 1 / (1 + math.exp(-(score - 0.4) / TAU))

    holds = [entailed(row, t) for row in rows for t in (row.explicit, row.implied)]
    denied = [entailed(row, t) for row in rows for t in (row.neutral, row.contradiction)]
    unrelated = [
        entailed(a, t) for a in rows for b in rows if a != b for t in b.hypotheses().values()
    ]
    expected = -np.log(holds).mean() - sum(
        np.log1p(-np.array(p)).mean() for p in (denied, unrelated)
    )
    found = losses.total_loss(views, batch, Loss(paper=0, entailment=1, threshold=0.4), None)
    assert found.item() == pytest.approx(expected / 2)


def test_the_implicitness_loss_matches_a_plain_loop():
    batch, views, r, u = embedded([Example("hint", implied="m"), Example("blunt", explicit="e")])
    score = {text: 1 - r[text] @ u[text] for text in r}
    gaps = np.array([score["hint"] - score[text] for text in ("m", "e", "blunt")])
    expected = np.log1p(np.exp(-gaps / TAU)).mean() + (score["m"] + score["e"]) / 2
    assert losses.implicitness_loss(*views, batch, TAU).item() == pytest.approx(expected)


def test_the_hold_loss_holds_u_only_where_a_text_is_bare():
    batch, views, r, u = embedded([Example("hint", implied="m"), Example("bare")])
    start = torch.zeros(2, 2, 6, dtype=torch.float64)
    start[..., 0] = 1
    expected = 1 - (r["hint"][0] + r["bare"][0]) / 2 + 1 - u["bare"][0]
    assert losses.hold_loss(*views, batch, start).item() == pytest.approx(expected)


@pytest.mark.parametrize(
    "rows",
    [
        [Example("a"), Example("b")],
        [Example("a", implied="m"), Example("b", implied="m")],
        [Example("a", contradiction="c"), Example("b", explicit="a"), Example("b", neutral="n")],
    ],
    ids=["bare", "no negatives", "mixed"],
)
def test_rows_with_any_hypotheses_give_finite_gradients(rows):
    batch, views, _, _ = embedded(rows)
    views.requires_grad_()
    every = Loss(ranking=1, entailment=1, implicitness=1)
    losses.total_loss(views, batch, every, None).backward()
    assert views.grad.isfinite().all()

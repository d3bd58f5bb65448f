"""Cosine matrices, implicitness and the InfoNCE loss."""

from typing import Any, Literal, overload

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .. import _core
from .checks import Floats, as_mask, as_number, as_numpy, as_vectors, check_choice
from .embeddings import DualEmbeddings


def cosine_matrix(a: ArrayLike, b: ArrayLike | None = None) -> Floats:
    """Return the cosine of each row of `a` with each row of `b`, which defaults to `a`.

    Shapes `(n, d)` and `(m, d)` give `(n, m)`. Batches `(B, n, d)` and `(B, m, d)` give
    `(B, n, m)`. A zero vector has cosine 0 with everything.
    """
    left = as_vectors(a, "a", (2, 3))
    right = left if b is None else as_vectors(b, "b", (2, 3))
    if left.shape[:-2] != right.shape[:-2]:
        raise ValueError(
            f"a and b must have the same batches, but their shapes are {left.shape} and "
            f"{right.shape}."
        )
    out = np.empty((*left.shape[:-1], right.shape[-2]), np.float32)
    _core.cosine_matrix(left, None if b is None else right, out)
    return out


def implicitness(embeddings: DualEmbeddings) -> Floats:
    """Return `1 - cos(explicit, implicit)` for each sentence, with shape `(n,)`.

    The higher it is, the further what a sentence means lies from what it says.
    """
    if not isinstance(embeddings, DualEmbeddings):
        raise TypeError(f"embeddings must be DualEmbeddings, not {type(embeddings).__name__}.")
    return _core.implicitness(embeddings.explicit, embeddings.implicit)


@overload
def info_nce(
    anchors: ArrayLike,
    candidates: ArrayLike,
    targets: ArrayLike | None = None,
    *,
    mask: ArrayLike | None = None,
    temperature: float = 0.05,
    reduction: Literal["mean", "sum"] = "mean",
    anchor_groups: ArrayLike | None = None,
    candidate_groups: ArrayLike | None = None,
) -> float: ...
@overload
def info_nce(
    anchors: ArrayLike,
    candidates: ArrayLike,
    targets: ArrayLike | None = None,
    *,
    mask: ArrayLike | None = None,
    temperature: float = 0.05,
    reduction: Literal["none"],
    anchor_groups: ArrayLike | None = None,
    candidate_groups: ArrayLike | None = None,
) -> NDArray[np.float64]: ...
def info_nce(
    anchors: ArrayLike,
    candidates: ArrayLike,
    targets: ArrayLike | None = None,
    *,
    mask: ArrayLike | None = None,
    temperature: float = 0.05,
    reduction: Literal["mean", "sum", "none"] = "mean",
    anchor_groups: ArrayLike | None = None,
    candidate_groups: ArrayLike | None = None,
) -> float | NDArray[np.float64]:
    """Evaluate the contrastive loss of `n` anchors over `m` candidates, with no n×m array.

    An anchor's loss is the cross-entropy of its cosines over `temperature`. No gradients flow.

    Args:
        targets: The candidate that each anchor should pick. By default, `i` picks `i`.
        mask: Booleans of shape `(m,)` or `(n, m)`; only candidates with True take part.
        reduction: "mean" or "sum" for a float, "none" for each anchor's loss.
        anchor_groups: With `candidate_groups`, a label (integer or string) for each row. An
            anchor meets no candidate of its own group, its target aside.
    """
    check_choice(reduction, "reduction", ("mean", "sum", "none"))
    left, right = _constant(anchors, "anchors"), _constant(candidates, "candidates")
    n, m = len(left), len(right)
    if n == 0 and reduction == "mean":
        raise ValueError('anchors is empty, so there is no mean. Use reduction="sum" or "none".')
    losses = _core.info_nce(
        left,
        right,
        None if targets is None else _targets(targets, n),
        None if mask is None else as_mask(mask, ((m,), (n, m))),
        _groups(anchor_groups, candidate_groups, n, m),
        as_number(temperature, "temperature"),
    )
    if reduction == "none":
        return losses
    return float(losses.sum()) / (n if reduction == "mean" else 1)


def _constant(value: object, name: str) -> Floats:
    if getattr(value, "requires_grad", False):
        raise ValueError(
            f"{name} needs gradients, but info_nce only evaluates. Pass {name}.detach(), "
            "or train with a loss written in torch."
        )
    return as_vectors(value, name, (2,))


def _labels(value: object, name: str, count: int) -> NDArray[Any]:
    labels = as_numpy(value, name)
    if labels.shape != (count,):
        raise ValueError(f"{name} must have shape {(count,)}, not {labels.shape}.")
    return labels


def _targets(value: object, n: int) -> NDArray[np.int64]:
    targets = _labels(value, "targets", n)
    if targets.dtype.kind not in "iu" and n:
        raise TypeError(f"targets must be integers, not {targets.dtype}.")
    return targets.astype(np.int64)


def _groups(
    of_anchors: object, of_candidates: object, n: int, m: int
) -> tuple[NDArray[np.int32], NDArray[np.int32]] | None:
    """Number the groups of both sides alike."""
    if of_anchors is None and of_candidates is None:
        return None
    if of_anchors is None or of_candidates is None:
        raise ValueError("anchor_groups and candidate_groups must be given together.")
    labels = _labels(of_anchors, "anchor_groups", n).tolist()
    labels += _labels(of_candidates, "candidate_groups", m).tolist()
    kinds = set(map(type, labels))
    if not any(all(issubclass(k, of) for k in kinds) for of in (str, int | np.integer)):
        found = ", ".join(sorted(kind.__name__ for kind in kinds))
        raise TypeError(
            f"anchor_groups and candidate_groups must be all integers or all strings, not {found}."
        )
    numbers = {label: number for number, label in enumerate(labels)}
    groups = np.array([numbers[label] for label in labels], np.int32)
    return groups[:n], groups[n:]

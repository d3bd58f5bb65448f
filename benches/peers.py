"""What a user would run instead. Search peers get unit vectors and a built index for free."""

import faiss
import numpy as np
import torch
from torch.nn import functional

FAISS_BLAS_THRESHOLD = faiss.cvar.distance_compute_blas_threshold
# Peers that keep a matrix of scores are fastest when it is made in pieces.
BLOCK_SCORES = 1 << 22


def best_of(scores, k):
    k = min(k, scores.shape[1])
    columns = np.argpartition(scores, -k, axis=1)[:, -k:]
    top = np.take_along_axis(scores, columns, axis=1)
    order = np.argsort(-top, axis=1)
    return np.take_along_axis(top, order, axis=1), np.take_along_axis(columns, order, axis=1)


def in_blocks(search_block, rows, count, k):
    step = BLOCK_SCORES // count
    if rows <= step:
        return search_block(slice(None))
    starts = range(0, rows, step)
    found = [search_block(slice(start, start + step)) for start in starts]
    scores, places = best_of(np.hstack([scores for scores, _ in found]), k)
    indices = np.hstack([rows + start for (_, rows), start in zip(found, starts, strict=True)])
    return scores, np.take_along_axis(indices, places, axis=1)


def by_numpy(corpus, penalty=None):
    def search(queries, k):
        def block(part):
            scores = queries @ corpus[part].T
            if penalty is not None:
                scores += penalty[part]
            return best_of(scores, k)

        return in_blocks(block, len(corpus), len(queries), k)

    return search


def by_torch(corpus, penalty=None):
    tensor = torch.from_numpy(corpus)

    def search(queries, k):
        def block(part):
            scores = torch.from_numpy(queries) @ tensor[part].T
            if penalty is not None:
                scores += torch.from_numpy(penalty[part])
            top = scores.topk(min(k, scores.shape[1]))
            return top.values.numpy(), top.indices.numpy()

        return in_blocks(block, len(corpus), len(queries), k)

    return search


def by_faiss(corpus, threshold=FAISS_BLAS_THRESHOLD):
    """`knn` is the routine behind `IndexFlatIP.search`, without the index's copy of the corpus."""

    def search(queries, k):
        faiss.cvar.distance_compute_blas_threshold = threshold
        return faiss.knn(queries, corpus, k, faiss.METRIC_INNER_PRODUCT)

    return search


def by_panorama(corpus):
    index = faiss.IndexFlatIPPanorama(corpus.shape[1], min(8, corpus.shape[1]), 512)
    index.add(corpus)
    return index.search


def by_faiss_selector(corpus, mask):
    index = faiss.IndexFlatIP(corpus.shape[1])
    index.add(corpus)

    def search(queries, k):
        bits = np.packbits(mask, bitorder="little")
        selector = faiss.IDSelectorBitmap(bits)
        return index.search(queries, k, params=faiss.SearchParameters(sel=selector))

    return search


def gathering(peer):
    """Copy the rows that a mask keeps, then search those."""

    def build(corpus, mask):
        def search(queries, k):
            kept = np.flatnonzero(mask)
            scores, indices = peer(corpus.take(kept, axis=0))(queries, k)
            return scores, kept[indices]

        return search

    return build


def penalising(peer):
    """Score every row, and sink those that a mask leaves out."""
    return lambda corpus, mask: peer(corpus, np.where(mask, np.float32(0), np.float32(-9)))


def merged(first, second):
    """Search each view, and keep each row's better score."""

    def search(queries, k):
        scores, indices = map(np.hstack, zip(first(queries, k), second(queries, k), strict=True))
        same = indices[:, :k, None] == indices[:, None, k:]
        query, left, right = np.nonzero(same)
        scores[query, left] = np.maximum(scores[query, left], scores[query, k + right])
        scores[query, k + right] = -np.inf
        scores, places = best_of(scores, k)
        return scores, np.take_along_axis(indices, places, axis=1)

    return search


SEARCH = {
    "NumPy": by_numpy,
    "torch": by_torch,
    "FAISS": by_faiss,
    "FAISS, BLAS": lambda corpus: by_faiss(corpus, threshold=0),
    "FAISS Panorama": by_panorama,
}
MASKED_SEARCH = {
    "NumPy": penalising(by_numpy),
    "torch": penalising(by_torch),
    "FAISS, selector": by_faiss_selector,
    **{f"{name}, gathered": gathering(SEARCH[name]) for name in ("NumPy", "torch", "FAISS, BLAS")},
}


def cosines_by_numpy(a, b):
    a, b = (x / np.sqrt(np.einsum("...d,...d->...", x, x))[..., None] for x in (a, b))
    return a @ b.swapaxes(-1, -2)


def cosines_by_torch(a, b):
    a, b = (functional.normalize(torch.from_numpy(x), dim=-1) for x in (a, b))
    return a @ b.mT


@torch.inference_mode()
def info_nce_by_torch(anchors, candidates, hidden, targets):
    logits = cosines_by_torch(anchors, candidates).div_(0.05).masked_fill_(hidden, -torch.inf)
    return functional.cross_entropy(logits, targets).item()

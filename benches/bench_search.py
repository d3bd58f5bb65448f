"""Top-k search beside FAISS, NumPy and torch."""

import timeit
from functools import lru_cache

import corpora
import numpy as np
import peers
import pytest
from cases import SEARCHES
from idle import wait_until_idle

import dualcse_rs as dc

SAMPLE_ROWS = 50_000
SWEEPS = ("hard", "queries", "dimensions", "rows")


@lru_cache(maxsize=1)
def our_corpus(prepared, *source):
    _, views = corpora.draw(*source)
    corpus = views[0] if len(views) == 1 else dc.DualEmbeddings(*views)
    return dc.prepare(corpus) if prepared else corpus


def peer_search(name, views, mask):
    if mask is not None:
        return peers.MASKED_SEARCH[name](views[0], mask)
    searches = [peers.SEARCH[name](view) for view in views]
    return searches[0] if len(views) == 1 else peers.merged(*searches)


def mask_of(case):
    return None if case.keep == 1 else np.random.default_rng(0).random(case.rows) < case.keep


def peers_of(case):
    return peers.SEARCH if case.keep == 1 else peers.MASKED_SEARCH


@lru_cache(maxsize=1)
def built(case):
    """The peers' indexes, kept from one turn of a case to the next."""
    return {}


@lru_cache(maxsize=1)
def contenders(case, source):
    """The peers near the fastest one's time on a sample. Small cases skip the sample."""
    if case.rows * case.dim * (case.queries + 8) < 1e9:
        return set(peers_of(case))
    rows = min(case.rows // 8, SAMPLE_ROWS)
    queries, views = corpora.draw(*source)
    queries, mask = queries[: case.queries], mask_of(case)
    sample = [views[0][:rows]], None if mask is None else mask[:rows]
    times = {}
    for name in peers_of(case):
        search = peer_search(name, *sample)
        wait_until_idle()
        repeat = 1 if case.queries > 16 and name == "FAISS Panorama" else 2
        times[name] = min(
            timeit.repeat(lambda s=search: s(queries, case.k), number=1, repeat=repeat)
        )
    return {name for name, seconds in times.items() if seconds < 1.6 * min(times.values())}


@pytest.mark.parametrize(
    ("case", "who"),
    [
        pytest.param(case, who, id=f"{case.group}: {case.label}: {who}-{turn}".replace("×", "x"))
        for case in SEARCHES
        for turn in range(case.turns)
        for who in ("dualcse", *peers_of(case))
    ],
)
def test_search(measure, request, case, who):
    path = request.getfixturevalue("sentences_path") if case.kind == "real" else None
    source = (case.kind, case.rows, case.dim, case.views, path)
    queries, views = corpora.draw(*source)
    queries, mask = queries[: case.queries], mask_of(case)
    corpus = our_corpus(case.prepared, *source)
    labels = {"group": case.group, "label": case.label, "who": who}
    if who == "dualcse":
        measure(
            lambda: dc.topk(queries, corpus, case.k, mask=mask),
            **labels,
            seconds=0.03 if case.group in SWEEPS else 0.3,
            **work_of(case),
        )
        return
    if who not in contenders(case, source):
        pytest.skip("far slower than another peer on a sample")
    if who not in built(case):
        built(case)[who] = peer_search(who, views, mask)
    search = built(case)[who]
    seconds = 0.02 if case.group in SWEEPS else 0.25
    theirs = measure(lambda: search(queries, case.k), **labels, seconds=seconds)
    assert_same_rows(dc.topk(queries, corpus, case.k, mask=mask), theirs, queries, views)


def assert_same_rows(ours, theirs, queries, views):
    """Where the two name different rows, these must tie within rounding."""
    scores, indices = theirs
    np.testing.assert_allclose(ours.scores, scores, atol=1e-5)
    exact = [
        np.max(
            [np.einsum("qkd,qd->qk", view[rows], queries, dtype=float) for view in views], axis=0
        )
        for rows in (ours.indices, indices)
    ]
    np.testing.assert_allclose(*exact, rtol=0, atol=1e-5)


def work_of(case):
    """The least that our method must read and compute, for the share of the hardware's limit."""
    values = case.rows * case.keep * case.dim * case.views
    width = 4 if not case.prepared else 0.5 if case.queries <= 4 else 1
    return {"bytes": values * width, "int8": values * case.queries}

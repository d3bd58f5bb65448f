"""Random operations, and the plain in-memory model that an index must agree with."""

import itertools
import random

import numpy as np
import pytest

import dualcse_rs as dc
from dualcse_rs.text.splitting import split_passages

WORDS = ["soup", "room", "phone", "slow", "fast", "cheap", "took", "hours", "fell", "apart", "was"]


def sentence(rng):
    return " ".join(rng.choices(WORDS, k=rng.randint(3, 6))) + "."


def operation(number, dim):
    """Return the method and arguments of the operation with this number, the same each time."""
    rng = random.Random(number)
    kind = rng.choices(["texts", "vectors", "delete", "compact"], [5, 3, 3, 1])[0]
    ids = [f"{n:03}" for n in rng.sample(range(80), rng.randint(1, 12))]
    if kind == "compact":
        return "compact", {}
    if kind == "delete":
        return "delete", {"ids": ids}
    # Texts repeat, under the same id and under others, so that stored vectors get reused.
    writers = [random.Random(int(name) // 2 + rng.randrange(2)) for name in ids]
    texts = [" ".join(sentence(w) for _ in range(w.choice([1, 1, 2, 9]))) for w in writers]
    metadata = [{"stars": rng.randint(1, 5), "operation": number} for _ in ids]
    arguments = {"ids": ids, "texts": texts, "metadata": metadata}
    if kind == "vectors":
        views = np.random.default_rng(number).standard_normal((2, len(ids), dim))
        arguments["embeddings"] = dc.DualEmbeddings(*views)
    return "upsert", arguments


def write_until_killed(path, first, acknowledge):
    with dc.Index.open(path) as index:
        dim = index.model.dim
        acknowledge.send(first)
        for number in itertools.count(first):
            method, arguments = operation(number, dim)
            getattr(index, method)(**arguments)
            acknowledge.send(number + 1)


class PlainIndex:
    def __init__(self, model):
        self.model = model
        self.documents = {}

    def apply(self, number):
        method, arguments = operation(number, self.model.dim)
        getattr(self, method)(**arguments)

    def upsert(self, ids, texts, metadata, embeddings=None):
        for row, (name, text, details) in enumerate(zip(ids, texts, metadata, strict=True)):
            if embeddings is not None:
                vectors = embeddings[[row]]
            elif name in self.documents and self.documents[name][0] == text:
                vectors = self.documents[name][2]
            else:
                (spans,) = split_passages([text], self.model.count_tokens, self.model.max_tokens)
                vectors = self.model.encode([text[start:end] for start, end in spans])
            self.documents[name] = (text, details, vectors)

    def delete(self, ids):
        for name in ids:
            self.documents.pop(name, None)

    def compact(self):
        pass

    def has_contents_of(self, index):
        held = {found.id: (found.text, found.metadata) for found in index.get(list(index))}
        return held == {name: entry[:2] for name, entry in self.documents.items()}

    def scores(self, query, view, least_stars):
        scores = {}
        for name, (_, details, vectors) in self.documents.items():
            views = ["explicit", "implicit"] if view == "both" else [view]
            rows = np.concatenate([getattr(vectors, v) for v in views]).astype(np.float64)
            if details["stars"] >= least_stars:
                cosines = rows @ query / np.linalg.norm(rows, axis=1) / np.linalg.norm(query)
                scores[name] = cosines.max()
        return scores

    def check_search(self, index, seed):
        rng = random.Random(seed)
        queries = np.random.default_rng(seed).standard_normal((3, self.model.dim))
        k, view = rng.choice([1, 3, 10, 200, None]), rng.choice(["explicit", "implicit", "both"])
        least_stars, floor = rng.choice([0, 0, 3, 5]), rng.choice([None, None, 0.0, 0.2])
        where = {"stars": {"gte": least_stars}} if least_stars and self.documents else None
        options = {"view": view, "where": where, "min_score": floor}
        for query, results in zip(queries, index.search(queries, k, **options), strict=True):
            scores = self.scores(query, view, least_stars)
            best = sorted((s for s in scores.values() if floor is None or s >= floor), reverse=True)
            assert [hit.score for hit in results] == pytest.approx(best[:k], abs=1e-5)
            assert [scores[hit.id] for hit in results] == pytest.approx(best[:k], abs=1e-5)
            assert len({hit.id for hit in results}) == len(results)
            assert index.search(query, k, **options) == results

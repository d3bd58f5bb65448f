"""The vectors that the benchmarks search. All rows have unit length."""

from functools import lru_cache
from pathlib import Path

import numpy as np

import dualcse_rs as dc

CACHE = Path(__file__).parent.parent / ".benchmarks"
REAL_ROWS, REAL_QUERIES = 100_000, 256
HARD = ("duplicates", "one huge dimension", "rising scores")


def unit(rows):
    rows /= np.sqrt(np.einsum("...d,...d->...", rows, rows))[..., None]
    return rows


def normal(*shape, seed):
    return np.random.default_rng(seed).standard_normal(shape, np.float32)


@lru_cache(maxsize=2)
def gaussian(rows, dim, view):
    """Large arrays are kept on disk, since reading is faster than drawing."""
    path = CACHE / f"gaussian-{rows}x{dim}-{view}.npy"
    if path.exists():
        return np.load(path)
    vectors = unit(normal(rows, dim, seed=view))
    if vectors.nbytes > 1e9:
        CACHE.mkdir(exist_ok=True)
        np.save(path.with_suffix(".part.npy"), vectors)
        path.with_suffix(".part.npy").replace(path)
    return vectors


def sentences(path, count):
    lines = list(dict.fromkeys(Path(path).read_text(encoding="utf-8").splitlines()))
    if len(lines) < count:
        raise ValueError(f"{path} has {len(lines)} distinct lines, and {count} are needed.")
    return [lines[i] for i in np.random.default_rng(0).permutation(len(lines))[:count]]


@lru_cache(maxsize=1)
def real(path):
    """The bundled model's embeddings of sentences, encoded once for each model."""
    model = dc.load()
    cached = CACHE / f"{Path(path).stem}-{model.fingerprint[-16:]}.safetensors"
    if not cached.exists():
        CACHE.mkdir(exist_ok=True)
        model.encode(sentences(path, REAL_ROWS + REAL_QUERIES)).save(cached)
    embeddings = dc.DualEmbeddings.load(cached)
    # Copies that NumPy allocates get huge pages, like the Gaussian corpora.
    views = [embeddings.explicit[:REAL_ROWS].copy(), embeddings.implicit[:REAL_ROWS].copy()]
    return embeddings.explicit[REAL_ROWS:], views


@lru_cache(maxsize=1)
def draw(kind, rows, dim, views, sentences_path):
    """Return 256 queries, and a list with the corpus of each view."""
    if kind == "real":
        queries, both = real(sentences_path)
        return queries, both[:views]
    queries = normal(256, dim, seed=99)
    if kind == "gaussian":
        return unit(queries), [gaussian(rows, dim, view) for view in range(views)]
    corpus = gaussian(rows, dim, 0).copy()
    if kind == "duplicates":
        corpus = corpus[np.random.default_rng(0).integers(3, size=rows)]
    elif kind == "one huge dimension":
        corpus[:, 0] = 30
        queries[:, 0] = 30 * dim**0.5
    elif kind == "rising scores":
        queries = queries[0] + 0.01 * queries
        corpus = corpus[np.argsort(corpus @ queries[0])]
    return unit(queries), [unit(corpus)]

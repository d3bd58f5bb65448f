"""Compares the core's vectors with float32's and an earlier release's. See docs/encoding.md."""

import argparse
import multiprocessing
import sys
import warnings
from pathlib import Path

import numpy as np

BAR = 0.04


def encode(texts, model, package=None):
    """Return both views by the package in the folder `package`, or else by this one."""
    sys.path[:0] = [str(package)] if package else []
    import dualcse_rs as dc

    warnings.simplefilter("ignore")
    both = dc.load(model).encode(texts)
    return np.array([both.explicit, both.implicit])


def in_float32(texts, model):
    from dualcse_rs.model.loading import locate
    from dualcse_rs.model.network import Network

    network = Network.open(locate(model))
    return network.run([network.tokenizer.split(text)[0] for text in texts])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("texts", type=Path, help="a text a line")
    parser.add_argument("statements", type=Path, help="a statement a line")
    parser.add_argument("released", type=Path, help="a folder with another release's dualcse_rs")
    parser.add_argument("--model", default="bundled", help="our name for that release's model")
    parser.add_argument("--size", type=int, default=5000)
    options = parser.parse_args()
    texts = options.texts.read_text(encoding="utf-8").splitlines()[: options.size]
    count = len(texts)
    texts += options.statements.read_text(encoding="utf-8").splitlines()
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        old = pool.apply(encode, (texts, None, options.released))
    new, exact = encode(texts, options.model), in_float32(texts, options.model)

    def scores(statements, documents):
        return (statements[0, count:] @ documents[:, :count].swapaxes(1, 2)).ravel()

    pairs = {"core, float32": (new, exact), "released, float32": (old, exact)}
    for name, (a, b) in (pairs | {"core, released": (new, old)}).items():
        cosines = (a * b).sum(axis=2)[:, :count]
        print(f"{name}: cosine {cosines.mean():.5f}, least {cosines.min():.4f}")
    before, truth = scores(old, old), scores(exact, exact)
    for name, after in (("the statement", scores(new, old)), ("both", scores(new, new))):
        moves = abs(after - before)
        far = moves > BAR
        print(f"With {name} encoded anew, {len(moves):,} scores move by", end=" ")
        print(f"{moves.mean():.4f}, at most {moves.max():.3f}; {far.sum()} by over {BAR}")
        if far.any():
            errors = (abs(side - truth)[far].round(3) for side in (before, after))
            print("  Their distances from float32, before and after:", *errors)


if __name__ == "__main__":
    main()

"""What cleaning and splitting do to scores, and what they cost.

python benches/bench_text.py FOLDER...    # folders in BEIR's layout
"""

import argparse
import random
import re
import textwrap
import time

import numpy as np

import dualcse_rs as dc
from dualcse_rs.datasets.benchmarks import read_beir
from dualcse_rs.evaluation.tagging import average_precision
from dualcse_rs.retrieval.passages import encode_passages, encode_whole
from dualcse_rs.text import CLEANING
from dualcse_rs.text.reading import read_passages

MIXED_TEXTS = 120


def with_stops(sentences, between=" "):
    return between.join(f"{sentence}." for sentence in sentences)


# How each form joins sentences, and how far its score may lie from that of the clean form.
FORMS = {
    "word.Word": (lambda sentences: with_stops(sentences, ""), 0.06),
    "wrapped at 72": (lambda sentences: textwrap.fill(with_stops(sentences), 72), 0.06),
    "wrapped at 40": (lambda sentences: textwrap.fill(with_stops(sentences), 40), 0.06),
    "HTML, handle, link": (
        lambda sentences: f"<p>@shop {with_stops(sentences, '<br>')} https://example.com/a</p>",
        0.06,
    ),
    "lower case, ...": (lambda sentences: "...".join(sentences).lower(), 0.06),
    "lower case, word.word": (lambda sentences: with_stops(sentences, "").lower(), 0.06),
    "lower case, lines": (lambda sentences: "\n".join(sentences).lower(), 0.06),
    "lower case, emoji": (lambda sentences: " 🙂 ".join(sentences).lower(), 0.06),
    "lower case, commas": (lambda sentences: ", ".join(sentences).lower(), 0.06),
    "no punctuation": (lambda sentences: " ".join(sentences).lower(), 0.25),
}


def scores(model, texts, statements, cleaning=CLEANING):
    """Score each text by its best passage and the better view."""
    passages = encode_passages(model, texts, cleaning)
    queries = encode_whole(model, statements, cleaning).explicit
    by_passage = np.max([view @ queries.T for view in passages.vectors], axis=0)
    return np.maximum.reduceat(by_passage, passages.starts)


def mean_average_precision(model, collection, cleaning):
    queries = list(collection.relevant)
    statements = [collection.queries[query] for query in queries]
    found = scores(model, list(collection.documents.values()), statements, cleaning)
    truths = [
        np.array([collection.relevant[query].get(key, 0) > 0 for key in collection.documents])
        for query in queries
    ]
    return 100 * np.mean(list(map(average_precision, found.T, truths)))


def compare_forms(model, texts):
    """Join real sentences in each form, and look for each sentence by its own words."""
    sentences = [text[:-1] for text in texts if re.fullmatch(r"[A-Z][A-Za-z' ]{17,75}\.", text)]
    rng = random.Random(1)
    mixes = [rng.sample(sentences, rng.choice([2, 3, 5, 7])) for _ in range(MIXED_TEXTS)]
    owners = np.repeat(np.arange(len(mixes)), list(map(len, mixes)))

    def own_scores(join):
        found = scores(model, list(map(join, mixes)), [part for mix in mixes for part in mix])
        return found[owners, np.arange(len(owners))]

    clean = own_scores(with_stops)
    print(f"Of {len(clean)} sentences: within the margin, below it, mean loss")
    for name, (join, margin) in FORMS.items():
        loss = clean - own_scores(join)
        print(
            f"  {name:22} {np.mean(abs(loss) <= margin):6.1%} {np.mean(loss > margin):6.1%} "
            f"{loss.mean():6.3f}"
        )


def compare_time(model, texts):
    start = time.process_time()
    found = read_passages(texts, model.count_tokens, model.max_tokens)
    middle = time.process_time()
    model.encode([words for passages in found for _, _, words in passages])
    print(f"CPU time: {(middle - start) / (time.process_time() - middle):.1%} of encoding")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="+")
    collections = list(map(read_beir, parser.parse_args().folders))
    texts = [text for collection in collections for text in collection.documents.values()]
    model = dc.load()
    for cleaning in range(1, CLEANING + 1):
        maps = [mean_average_precision(model, found, cleaning) for found in collections]
        count = sum(map(len, read_passages(texts, model.count_tokens, model.max_tokens, cleaning)))
        print(f"Version {cleaning}: MAP {np.round(maps, 1)}, {np.mean(maps):.1f}; {count} passages")
    compare_forms(model, texts)
    compare_time(model, texts[::5])


if __name__ == "__main__":
    main()

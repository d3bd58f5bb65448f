"""Times whole commands, from start to exit. See docs/encoding.md."""

import argparse
import csv
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import dualcse_rs as dc
from dualcse_rs.retrieval.passages import encode_passages

RELEASED = ["-c", "from dualcse_rs.cli import main; main()"]


def seconds(*arguments, package=None):
    environment = os.environ | ({"PYTHONPATH": str(package)} if package else {})
    command = [
        sys.executable,
        *(RELEASED if package else ["-m", "dualcse_rs"]),
        *map(str, arguments),
    ]
    start = time.perf_counter()
    subprocess.run(command, env=environment, check=True, capture_output=True)
    return time.perf_counter() - start


def passages_of(texts):
    """Return the distinct passages that an index would encode."""
    model, passages = dc.load(), []

    def record(some):
        passages.extend(some)
        blank = np.ones((len(some), 1), np.float32)
        return dc.DualEmbeddings(blank, blank)

    model.encode = record
    encode_passages(model, texts)
    return passages


def index(options):
    """`dualcse index` on a CSV file with a column `text`, over encoding its passages alone."""
    with options.file.open(encoding="utf-8", newline="") as file:
        passages = passages_of([row["text"] for row in csv.DictReader(file)])

    def encode(model, half):
        start = time.perf_counter()
        model.encode(passages[half::2])
        return time.perf_counter() - start

    for _ in range(options.rounds):
        model = dc.load()
        # Half before and half after, so that a drift in the machine's speed cancels.
        halves = [encode(model, 0)]
        with tempfile.TemporaryDirectory() as folder:
            whole = seconds("index", options.file, Path(folder) / "index")
        halves.append(encode(model, 1))
        print(f"{len(passages)} passages: {halves[0]:.1f} + {halves[1]:.1f} s alone;", end=" ")
        print(f"{whole:.1f} s whole; ratio {whole / sum(halves):.2f}", flush=True)


def search(options):
    """`dualcse search` beside another release, each on an index that it built."""
    query = "The service was slow"
    rounds = [
        (
            seconds("search", options.index, query),
            seconds("search", options.released_index, query, package=options.released),
        )
        for _ in range(options.rounds + 1)
    ][1:]
    ours, theirs = map(statistics.median, zip(*rounds, strict=True))
    ratio = statistics.median(theirs / ours for ours, theirs in rounds)
    print(f"{ours:.3f} s, against {theirs:.3f} s; ratio {ratio:.2f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(required=True)
    for run, paths, rounds in (
        (index, ["file"], 2),
        (search, ["index", "released", "released_index"], 11),
    ):
        command = commands.add_parser(run.__name__, help=run.__doc__)
        command.set_defaults(run=run)
        command.add_argument("--rounds", type=int, default=rounds)
        for path in paths:
            command.add_argument(path, type=Path)
    arguments = parser.parse_args()
    arguments.run(arguments)

"""Tagging at scale. Needs Linux, for /proc.

python benches/bench_tags.py INDEX [LARGER_INDEX]

Each index is timed in a new process, after another has brought its files into the page cache. Any
index will do, and `index_scale.py build` makes large ones without encoding.
"""

import argparse
import multiprocessing
import statistics
import tempfile
import threading
from pathlib import Path

from index_scale import proc_number, timed

import dualcse_rs as dc

STATEMENTS = [
    "The service was slow",
    "The staff were friendly",
    "It is too expensive",
    "The room was dirty",
    "The food tastes good",
    "My order arrived damaged",
    "The app keeps crashing",
    "I cannot log in to my account",
    "I want a refund",
    "I cannot sleep",
]
LABELS = 50


class PeakMemory(threading.Thread):
    """Samples the anonymous memory, which leaves mapped files aside."""

    megabytes = 0.0

    def run(self):
        while not threading.Event().wait(0.01):
            self.megabytes = max(self.megabytes, proc_number("self/status", "RssAnon") / 1024)


def measure(folder, labels):
    memory = PeakMemory(daemon=True)
    memory.start()
    with tempfile.TemporaryDirectory() as scratch, dc.open(folder) as collection:
        collection.model.encode("The model is loaded before the clock starts.")
        path = Path(scratch, "labels.csv")
        tagging, tags = timed(collection.tag, STATEMENTS, labels=path)
        again = timed(collection.tag, STATEMENTS)[0]
        asking, labelling = [], []
        for number in range(labels):
            elapsed, (key,) = timed(tags.ask, STATEMENTS[0], 1)
            asking.append(elapsed)
            labelling.append(timed(tags.label, STATEMENTS[0], {key: number % 2 == 0})[0])
        drawing, ids = timed(tags.ask, STATEMENTS[1], 100, purpose="count")
        tags.label(STATEMENTS[1], {key: number % 5 == 0 for number, key in enumerate(ids)})
        return {
            "documents": len(tags.ids),
            "tag 10 statements, ms": tagging,
            "tag them again, ms": again,
            "a label, median ms": statistics.median(labelling),
            "a label, slowest ms": max(labelling),
            "a question, median ms": statistics.median(asking),
            "draw a sample, ms": drawing,
            "count, ms": timed(tags.counts)[0],
            "peak memory, MiB": memory.megabytes,
        }


def in_new_process(*arguments):
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        return pool.apply(measure, arguments)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("indexes", nargs="+", type=Path)
    parser.add_argument("--warm", action="store_true", help="the files are in the cache already")
    options = parser.parse_args()
    results = []
    for index in options.indexes:
        if not options.warm:
            in_new_process(index, 1)
        results.append(in_new_process(index, LABELS))
    print(f"{dc.get_num_threads()} threads")
    for name, first in results[0].items():
        growth = f"{results[-1][name] / first:8.1f} x" if len(results) > 1 else ""
        print(f"{name:24}", *(f"{result[name]:12,.0f}" for result in results), growth)

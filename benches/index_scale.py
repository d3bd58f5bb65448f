"""The index at scale. Needs Linux, for /proc.

python benches/index_scale.py build FOLDER    # 1M documents with random vectors, about 4 GB
python benches/index_scale.py time FOLDER     # opening, searching, and adding ten documents
python benches/index_scale.py memory FOLDER   # peak memory of `dualcse index`
python benches/index_scale.py cost FOLDER --texts FILE   # indexing against encoding alone
"""

import argparse
import csv
import os
import random
import statistics
import subprocess
import sys
import time
from pathlib import Path

import numpy as np

import dualcse_rs as dc
from dualcse_rs.files.document import in_batches
from dualcse_rs.retrieval.passages import encode_passages

QUERIES = [
    f"The {thing} was {quality}"
    for thing in ("service", "delivery", "room", "food", "price")
    for quality in ("slow", "excellent", "not what we expected", "fine")
]
BATCH = 10_000


def random_views(start, count, dim):
    return np.random.default_rng(start).standard_normal((2, count, dim), np.float32)


def proc_number(path, name):
    lines = Path("/proc", path).read_text().splitlines()
    return next((int(line.split()[1]) for line in lines if line.startswith(name)), 0)


def timed(call, *arguments, **options):
    start = time.perf_counter()
    result = call(*arguments, **options)
    return 1000 * (time.perf_counter() - start), result


def build(options):
    with dc.Index.create(options.folder, options.model) as index:
        for start in range(0, options.documents, BATCH):
            rows = range(start, start + BATCH)
            index.upsert(
                map(str, rows),
                (f"Document number {row}" for row in rows),
                ({"stars": row % 5 + 1} for row in rows),
                embeddings=dc.DualEmbeddings(*random_views(start, BATCH, index.model.dim)),
            )
        print(index.summary())


def time_opening(folder):
    files = [path for path in folder.rglob("*") if path.is_file()]
    for path in files:
        with path.open("rb") as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
    before = proc_number("self/io", "read_bytes")
    elapsed, index = timed(dc.Index.open, folder)
    read = proc_number("self/io", "read_bytes") - before
    size = sum(path.stat().st_size for path in files)
    print(f"open, cold cache: {elapsed:.0f} ms, {read / 1e6:.1f} MB read of {size / 1e6:,.0f} MB")
    return index


def time_searching(index, documents):
    """The core's own time is that of one prepared corpus in memory, with the same vectors."""
    model = index.model
    views = np.empty((2, documents, model.dim), np.float32)
    for start in range(0, documents, BATCH):
        views[:, start : start + BATCH] = random_views(start, BATCH, model.dim)
    corpus = dc.prepare(dc.DualEmbeddings(*views))
    del views
    for query in QUERIES:  # Brings the mapped files into the cache.
        index.search(query)
    for view in ("both", "implicit"):
        times = []
        for query in QUERIES * 3:
            encoding, vectors = timed(model.encode, query)
            core, hits = timed(dc.topk, vectors[0], corpus, 10, view=view)
            whole, results = timed(index.search, query, view=view)
            assert [int(result.id) for result in results] == hits.indices.tolist()
            times.append((encoding, core, whole))
        encoding, core, whole = map(statistics.median, zip(*times, strict=True))
        print(
            f"search, view={view}: {whole:.1f} ms = {whole / (encoding + core):.2f} x "
            f"(encoding {encoding:.1f} ms + core {core:.1f} ms)"
        )
    first, again = (timed(index.search, QUERIES[0], where={"stars": 5})[0] for _ in range(2))
    print(f"search, a fifth of the rows: {first:.0f} ms, and {again:.1f} ms with the same filter")
    words = [str(row) for row in range(7, documents, documents // 20)]
    rare = statistics.median(timed(index.search, QUERIES[0], contains=word)[0] for word in words)
    print(f"search, a rare word: {rare:.0f} ms")


def time_adding(index):
    def state():
        return {path: path.stat().st_mtime_ns for path in (index.path / "segments").iterdir()}

    ids = [f"new-{n}" for n in range(10)]
    before, written = state(), proc_number("self/io", "wchar")
    elapsed, _ = timed(index.upsert, ids, QUERIES[:10])
    written = proc_number("self/io", "wchar") - written
    kept = len(before.items() & state().items())
    print(
        f"add ten: {elapsed:.0f} ms, {written / 1e3:.0f} kB written, "
        f"{kept} of {len(before)} segment files untouched"
    )
    index.delete(ids)


def time_all(options):
    with time_opening(options.folder) as index:
        print(f"{len(index):,} documents, {index.summary().segments} segments")
        time_searching(index, len(index))
        time_adding(index)


def memory(options):
    """Sample the anonymous memory of a build, which leaves mapped files aside."""
    options.folder.mkdir(parents=True)
    for rows in (20_000, 200_000):
        source = options.folder / f"{rows}.csv"
        with source.open("w", newline="") as file:
            writer = csv.writer(file)
            writer.writerow(["id", "stars", "text"])
            for row in range(rows):
                number = row % (options.distinct or rows)
                text = f"{random.Random(number).choice(QUERIES)} on visit {number}"
                writer.writerow([row, row % 5 + 1, text])
        command = [sys.executable, "-m", "dualcse_rs.cli", "index", source, source.with_suffix("")]
        process = subprocess.Popen([*command, "--model", options.model])
        peak = 0
        while process.poll() is None:
            peak = max(peak, proc_number(f"{process.pid}/status", "RssAnon"))
            time.sleep(0.005)
        assert process.returncode == 0
        print(f"{rows:,} rows: peak {peak / 1024:.0f} MiB", flush=True)


def cost(options):
    """Time a build, and the cleaning, splitting and encoding of the same texts, in turns."""
    model = dc.load(options.model)
    with dc.open(options.texts) as texts:

        def encode():
            for batch in in_batches(texts):
                encode_passages(model, [document.text for document in batch])

        def index(folder):
            with dc.Index.create(folder, model) as new:
                return timed(new.add_file, texts)[0]

        for turn in range(2):
            alone, whole = timed(encode)[0], index(options.folder / str(turn))
            print(f"{len(texts):,} texts: {whole:.0f} ms = {whole / alone:.2f} x encoding alone")


if __name__ == "__main__":
    steps = {"build": build, "time": time_all, "memory": memory, "cost": cost}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("step", choices=steps)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--documents", type=int, default=1_000_000, help="a multiple of 10,000")
    parser.add_argument("--model", default="bundled")
    parser.add_argument("--distinct", type=int, help="repeat this many texts, to save encoding")
    parser.add_argument("--texts", type=Path, help="a file that `dc.open` reads")
    arguments = parser.parse_args()
    steps[arguments.step](arguments)

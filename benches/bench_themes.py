"""Themes against BERTopic: how well each recovers people's labels, and how fast.

python benches/bench_themes.py fields FOLDER --peer PYTHON  # FOLDER holds sets in BEIR's layout
python benches/bench_themes.py scale INDEX                  # time and peak memory; needs Linux

PYTHON is an interpreter that has BERTopic, which needs neither this package nor torch.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

THEMES = 30
IDLE_SECONDS = 0.3  # For the other's threads to stop spinning.
PEER_MODEL = "sentence-transformers/all-MiniLM-L6-v2"  # BERTopic's default


def best_f1(groups, labels):
    """The mean, over the labels, of the F1 of the group that fits each best."""
    sets = list(map(set, groups))
    return 100 * statistics.mean(
        max((2 * len(label & group) / (len(label) + len(group)) for group in sets), default=0)
        for label in labels
    )


def prepare(folder, work, embeddings):
    """Index a set, and store its texts' whole embeddings for the peer."""
    import dualcse_rs as dc
    from dualcse_rs.datasets.benchmarks import read_beir

    data = read_beir(folder)
    ids, texts = list(data.documents), list(data.documents.values())
    if not (work / "index").exists():
        with dc.Index.create(work / "index") as index:
            index.upsert(ids, texts)
    stored = work / f"{Path(embeddings).name}.npy"
    if not stored.exists():
        np.save(stored, dc.load(embeddings).encode(texts).implicit)
    (work / "texts.json").write_text(json.dumps({"ids": ids, "texts": texts}), "utf-8")
    labels = [{id_ for id_, grade in own.items() if grade > 0} for own in data.relevant.values()]
    return stored, [label for label in labels if label]


def ours(index):
    """Open the index anew, so that nothing is remembered and the model is loaded too."""
    import dualcse_rs as dc

    time.sleep(IDLE_SECONDS)
    start = time.perf_counter()
    with dc.open(index) as collection:
        _ = collection.model
        loading = time.perf_counter() - start
        found = collection.themes(THEMES)
    return time.perf_counter() - start, found, loading


def peer(_options):
    """Answer each line of input, a path of embeddings, with BERTopic's time and topics."""
    from bertopic import BERTopic

    def groups(topics):
        return [[i for i, t in zip(ids, topics, strict=True) if t == n] for n in {*topics} - {-1}]

    def reassigned(model):
        topics = model.topics_
        return groups(model.reduce_outliers(texts, topics) if -1 in topics else topics)

    for line in sys.stdin:
        path = Path(line.strip())
        ids, texts = json.loads(path.with_name("texts.json").read_text("utf-8")).values()
        time.sleep(IDLE_SECONDS)
        embeddings, start = np.load(path), time.perf_counter()
        model = BERTopic().fit(texts, embeddings)
        seconds = time.perf_counter() - start
        found = {"defaults": groups(model.topics_), "reassigned": reassigned(model)}
        model.reduce_topics(texts, THEMES + 1)  # The outliers count as one.
        found[f"reassigned, {THEMES} at most"] = reassigned(model)
        print(json.dumps({"seconds": seconds, "groups": found}), flush=True)


def fields(options):
    folders = sorted(path.parent for path in options.folder.glob("*/corpus.jsonl"))
    command = [options.peer, __file__, "peer"]
    with tempfile.TemporaryDirectory() as scratch:
        sets = []
        for folder in folders:
            work = Path(options.work or scratch, folder.name)
            work.mkdir(parents=True, exist_ok=True)
            sets.append((folder.name, work / "index", *prepare(folder, work, options.embeddings)))
        if not options.peer:
            return compare(sets, None, options.repeats)
        with subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
        ) as process:

            def ask(embeddings):
                print(embeddings, file=process.stdin, flush=True)
                return json.loads(process.stdout.readline())

            # Its first fit compiles UMAP, which a session pays for once. Ours is warmed likewise.
            print(f"BERTopic's first fit: {ask(sets[0][2])['seconds']:.1f} s", flush=True)
            return compare(sets, ask, options.repeats)


def compare(sets, ask, repeats):
    print(f"Our first call: {ours(sets[0][1])[0]:.2f} s")
    rows = []
    for name, index, embeddings, labels in sets:
        own, theirs = [], []
        for _ in range(repeats):
            own.append(ours(index))
            theirs += [ask(embeddings)] if ask else []
        found = own[0][1]
        row = {
            "F1": best_f1([theme.ids for theme in found], labels),
            "found": 100 * statistics.mean(theme.found for theme in found),
            "least found": 100 * min(theme.found for theme in found),
            "seconds": min(seconds for seconds, *_ in own),
            "seconds once open": min(seconds - loading for seconds, _, loading in own),
        }
        if theirs:
            for kind in theirs[0]["groups"]:
                runs = (best_f1(run["groups"][kind], labels) for run in theirs)
                row[f"BERTopic F1, {kind}"] = statistics.mean(runs)
            row["BERTopic topics"] = len(theirs[0]["groups"]["defaults"])
            row["BERTopic seconds"] = min(run["seconds"] for run in theirs)
        rows.append(row)
        print(name, row, file=sys.stderr)
    means = {key: statistics.mean(row[key] for row in rows) for key in rows[0]}
    print("| |", " | ".join(name for name, *_ in sets), "| mean |")
    for key in means:
        print(f"| {key} |", " | ".join(f"{row[key]:.2f}" for row in [*rows, means]), "|")
    if ask:
        for key in ("seconds", "seconds once open"):
            print(f"{key}: {means['BERTopic seconds'] / means[key]:.2f} times faster than BERTopic")


def scale(options):
    command = [sys.executable, "-m", "dualcse_rs", "themes", str(options.index)]
    start = time.perf_counter()
    with subprocess.Popen(command) as process:
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit("The command failed.")
    print(f"{time.perf_counter() - start:.1f} s, and {usage.ru_maxrss / 2**20:.2f} GiB at the peak")


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    commands = parser.add_subparsers(required=True)
    parsers = {run: commands.add_parser(run.__name__) for run in (fields, scale, peer)}
    for run, own in parsers.items():
        own.set_defaults(run=run)
    add = parsers[fields].add_argument
    add("folder", type=Path)
    add("--peer", metavar="PYTHON", help="without it, only our own figures are measured")
    add("--embeddings", default=PEER_MODEL, metavar="MODEL", help="what embeds for BERTopic")
    add("--work", type=Path, help="a folder that keeps the indexes and embeddings between runs")
    add("--repeats", type=int, default=3)
    parsers[scale].add_argument("index", type=Path)
    options = parser.parse_args()
    options.run(options)


if __name__ == "__main__":
    main()

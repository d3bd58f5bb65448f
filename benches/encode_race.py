"""Times encoding beside other runtimes or an earlier release. See docs/encoding.md.

Each contender has a process of its own. They take turns on the same texts, round after round, and
a ratio to the first contender is the median over the rounds, so that drift favours nobody.
"""

import argparse
import json
import multiprocessing
import os
import subprocess
import sys
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np

# The tokens or texts in a batch, and the batches at once. The first two won a sweep on two cores.
PEERS = ["onnx_runtime:128:2", "openvino:768:2", "fastembed:8", "llama_cpp:512"]
PEERS += ["sentence_transformers:16"]
JUDGE = "MoritzLaurer/deberta-v3-base-zeroshot-v2.0"


def contender(name, options):
    kind, *settings = name.split(":")
    if kind == "torch_judge":
        return torch_judge(options.threads, *map(int, settings))
    if kind not in ("dualcse", "released", "judge"):
        import encode_peers

        return getattr(encode_peers, kind)(options.peers, options.threads, *map(int, settings))
    if kind == "released":
        sys.path.insert(0, str(options.released))
    import dualcse_rs as dc

    dc.set_num_threads(options.threads)
    print(f"{name}: {dc.simd_path()}, from {Path(dc.__file__).parent}")
    if kind == "judge":
        from dualcse_rs.model.judge import load_judge

        return load_judge(JUDGE).log_odds
    # A model remembers the words that it has met, so no round repeats a text.
    model = dc.load(*settings)
    return lambda texts: model.encode(texts).explicit


def torch_judge(threads, batch):
    import torch
    import transformers

    torch.set_num_threads(threads)
    tokenizer = transformers.AutoTokenizer.from_pretrained(JUDGE)
    model = transformers.AutoModelForSequenceClassification.from_pretrained(JUDGE).float().eval()

    @torch.inference_mode()
    def log_odds(pairs):
        odds = np.empty(len(pairs), np.float32)
        order = np.argsort([len(tokenizer(*pair).input_ids) for pair in pairs])
        for start in range(0, len(pairs), batch):
            rows = order[start : start + batch]
            inputs = tokenizer([tuple(pairs[r]) for r in rows], padding=True, return_tensors="pt")
            logits = model(**inputs).logits
            odds[rows] = (logits[:, 0] - logits[:, 1]).numpy()
        return odds

    return log_odds


def serve(name, options, pipe):
    warnings.simplefilter("ignore")
    run = contender(name, options)
    while items := pipe.recv():
        start = time.perf_counter()
        results = run(items)
        pipe.send((getattr(run, "seconds", time.perf_counter() - start), results))


def agreement(ours, theirs):
    if ours.ndim == 1:
        both, either = (ours > 0) & (theirs > 0), (ours > 0) | (theirs > 0)
        return f"both accept {both.sum()} of the {either.sum()} that either does"
    cosines = (ours * theirs).sum(1) / np.linalg.norm(ours, axis=1) / np.linalg.norm(theirs, axis=1)
    return f"cosine {np.nanmean(cosines):.4f}, least {np.nanmin(cosines):.4f}"


def race(items, options):
    context, pipes = multiprocessing.get_context("spawn"), {}
    for name in options.who:
        pipes[name], theirs = context.Pipe()
        context.Process(target=serve, args=(name, options, theirs), daemon=True).start()
        theirs.close()  # So that a contender that fails is noticed.
    for pipe in pipes.values():
        pipe.send(items[-options.size :])  # Some compile a kernel for each shape that they meet.
    for pipe in pipes.values():
        pipe.recv()
    seconds, results = ({name: [] for name in pipes} for _ in range(2))
    for start in range(0, options.rounds * options.size, options.size):
        for name, pipe in pipes.items():
            time.sleep(0.1)  # The last one's threads fall idle.
            pipe.send(items[start : start + options.size])
            took, result = pipe.recv()
            seconds[name].append(took)
            results[name].append(result)
    for pipe in pipes.values():
        pipe.send([])
    first = options.who[0]
    for name in pipes:
        ratios = np.divide(seconds[name], seconds[first])
        print(
            f"{name:24} {options.size / np.median(seconds[name]):7.1f} a second;",
            f"{np.median(ratios):.2f} times as long ({ratios.min():.2f} to {ratios.max():.2f});",
            agreement(np.concatenate(results[first]), np.concatenate(results[name])),
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("texts", type=Path, help="a text a line, or in .jsonl a [text, statement]")
    parser.add_argument(
        "who",
        nargs="*",
        default=["dualcse", *PEERS],
        help="dualcse[:MODEL], released[:MODEL], judge, torch_judge:BATCH or a peer",
    )
    parser.add_argument("--peers", type=Path, help="the folder that encode_peers.py wrote")
    parser.add_argument("--released", type=Path, help="a folder with another release's dualcse_rs")
    parser.add_argument("--avx2", action="store_true", help="hide AVX-512 and VNNI from everyone")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--size", type=int, default=1000, help="the texts in a round")
    options = parser.parse_args()
    items = options.texts.read_text(encoding="utf-8").splitlines()
    if len(items) < (options.rounds + 1) * options.size:
        parser.error("there are too few texts for these rounds and one to warm up")
    os.environ |= {"ORT_DISABLE_TELEMETRY": "1", "OPENBLAS_NUM_THREADS": "1"}
    with tempfile.TemporaryDirectory() as scratch:
        if options.avx2:
            source, library = Path(__file__).with_name("without_avx512.c"), f"{scratch}/avx2.so"
            subprocess.run(["cc", "-O2", "-shared", "-fPIC", source, "-o", library], check=True)
            os.environ["LD_PRELOAD"] = library
        race(list(map(json.loads, items)) if options.texts.suffix == ".jsonl" else items, options)


if __name__ == "__main__":
    main()

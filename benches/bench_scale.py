"""Memory, growth with the corpus, threads and the time to import."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from cases import MILLION, count_queries, in_turns, short
from corpora import gaussian, normal

import dualcse_rs as dc
from dualcse_rs.arrays.prepared import restore


@pytest.mark.parametrize("who", in_turns(["dualcse", "NumPy"], 3))
def test_import(measure, who):
    command = [sys.executable, "-c", f"import {'dualcse_rs' if who == 'dualcse' else 'numpy'}"]
    label = "starting Python and importing"
    measure(lambda: subprocess.run(command, check=True), group="process", label=label, who=who)


@pytest.mark.parametrize("who", in_turns(["dualcse", "one thread"], 4))
@pytest.mark.parametrize("work", ["topk, 256 queries", "cosine_matrix"])
def test_threads(measure, work, who):
    corpus, square = dc.prepare(gaussian(100_000, 384, 0)), normal(2048, 384, seed=0)
    calls = {
        "topk, 256 queries": lambda: dc.topk(square[:256], corpus),
        "cosine_matrix": lambda: dc.cosine_matrix(square),
    }
    threads = dc.get_num_threads()
    dc.set_num_threads(2 if who == "dualcse" else 1)
    try:
        measure(calls[work], group="process", label=f"two threads, {work}", who=who)
    finally:
        dc.set_num_threads(threads)


def peak_bytes():
    return int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) << 10


@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak from /proc")
@pytest.mark.parametrize("work", ["topk", "info_nce"])
def test_memory(benchmark, work):
    if work == "topk":
        label = "topk, 10,000 queries, prepared 1M×384"
        arguments = normal(10_000, 384, seed=1), restore([gaussian(MILLION, 384, 0)])
    else:
        label = "info_nce, N = 32,768, d = 768"
        arguments = normal(32_768, 768, seed=0), normal(32_768, 768, seed=1)
    Path("/proc/self/clear_refs").write_text("5")  # Resets the peak.
    before = peak_bytes()
    benchmark.pedantic(getattr(dc, work), arguments, rounds=1)
    extra = peak_bytes() - before
    benchmark.extra_info.update(group="size", label=label, who="dualcse", extra_bytes=extra)
    assert extra < 300e6


@pytest.fixture(scope="module")
def ten_million():
    gaussian.cache_clear()
    base, rows = gaussian(MILLION, 128, 0), np.empty((10, MILLION, 128), np.float32)
    for part, signs in zip(rows, np.sign(normal(10, 128, seed=2)), strict=True):
        np.multiply(base, signs, out=part)  # Far quicker than drawing as many rows.
    return rows.reshape(-1, 128)


@pytest.fixture(scope="module", params=[MILLION, 3 * MILLION, 10 * MILLION], ids=short)
def growing(request, ten_million):
    return restore([ten_million[: request.param]])  # As `prepare`, without a second copy.


@pytest.mark.parametrize("count", [1, 64])
def test_growth(measure, growing, count):
    queries = normal(count, 128, seed=1)
    label = f"topk, {count_queries(count)}, prepared {short(len(growing))}×128"
    measure(lambda: dc.topk(queries, growing), group="size", label=label, who="dualcse", seconds=1)

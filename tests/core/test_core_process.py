"""The core as a guest in a process: imports, threads, forks, signals and memory."""

import os
import subprocess
import sys
import textwrap
from concurrent.futures import ThreadPoolExecutor
from importlib.util import find_spec

import pytest
from core_reference import assert_same

import dualcse_rs as dc

SETUP = """
import numpy as np, dualcse_rs as dc
rng = np.random.default_rng(0)
"""
posix = pytest.mark.skipif(os.name != "posix", reason="needs fork and timer signals")


def run(script, *, before="", **environment):
    result = subprocess.run(
        [sys.executable, "-c", before + SETUP + textwrap.dedent(script)],
        env=os.environ | environment,
        capture_output=True,
        text=True,
        timeout=600,
    )
    assert result.returncode == 0, result.stderr
    return result


def test_importing_loads_nothing_heavy():
    loaded = set(run("import sys; print(*sys.modules)").stdout.split())
    heavy = {"torch", "onnxruntime", "tokenizers", "safetensors", "rich", "sqlite3"}
    assert not loaded & {*heavy, "dualcse_rs.model", "dualcse_rs.analysis.index"}


def test_every_public_name_exists():
    assert all(hasattr(dc, name) for name in dc.__all__)
    assert not hasattr(dc, "top_k")


def test_the_environment_sets_threads_and_path():
    script = "print(dc.get_num_threads(), dc.simd_path())"
    assert run(script, DUALCSE_NUM_THREADS="3", DUALCSE_SIMD="scalar").stdout == "3 scalar\n"
    warnings = run(script, DUALCSE_NUM_THREADS="many", DUALCSE_SIMD="mmx").stderr
    assert "Ignoring DUALCSE_NUM_THREADS" in warnings
    assert "scalar, but not" in warnings


def test_calls_from_many_threads(rng):
    corpus = dc.prepare(rng.standard_normal((30_000, 32)))
    batches = rng.standard_normal((24, 20, 32))
    with ThreadPoolExecutor(6) as pool:
        results = list(pool.map(lambda queries: dc.topk(queries, corpus), batches))
    for queries, hits in zip(batches, results, strict=True):
        assert_same(hits, dc.topk(queries, corpus))


@pytest.mark.skipif(sys.platform != "linux", reason="only there do helpers move")
@pytest.mark.parametrize("cpus", [1, 2])
def test_helpers_keep_the_cpus_that_the_process_allows(cpus):
    allowed = set(sorted(os.sched_getaffinity(0))[:cpus])
    script = """
    dc.set_num_threads(4)
    rows = rng.standard_normal((256, 256), np.float32)
    for _ in range(200):
        dc.cosine_matrix(rows)
    for thread in os.listdir("/proc/self/task"):
        print(sorted(os.sched_getaffinity(int(thread))))
    """
    found = run(script, before=f"import os; os.sched_setaffinity(0, {allowed})").stdout.splitlines()
    assert len(found) >= 4
    assert set(found) == {str(sorted(allowed))}


@posix
def test_a_forked_child_works_after_a_threaded_call():
    run("""
        import multiprocessing
        dc.set_num_threads(3)
        vectors = rng.standard_normal((600, 256))
        def loss(_):
            return dc.info_nce(vectors, vectors[::-1])
        expected = loss(0)
        with multiprocessing.get_context("fork").Pool(2) as pool:
            assert pool.map_async(loss, range(4)).get(300) == [expected] * 4
    """)


@posix
@pytest.mark.parametrize(
    "call", ["topk(big, big)", "range_search(big, big, 0.9)", "info_nce(big, big)"]
)
def test_ctrl_c_stops_a_long_call(call):
    # CPU time, unlike the clock, does not stretch on a busy machine.
    result = run(f"""
        import signal, time
        dc.set_num_threads(2)
        big = rng.standard_normal((400_000, 32), np.float32)
        signal.signal(signal.SIGPROF, signal.default_int_handler)
        signal.setitimer(signal.ITIMER_PROF, 0.2)
        start = time.process_time()
        try:
            dc.{call}
        except KeyboardInterrupt:
            print(time.process_time() - start - 0.2)
    """)
    assert float(result.stdout) < 2  # The whole call would take a minute.


@pytest.mark.parametrize(("first", "last"), [("torch", "faiss"), ("faiss", "torch")])
def test_no_clash_with_other_thread_runtimes(first, last):
    if not (find_spec("torch") and find_spec("faiss")):
        pytest.skip("needs torch and FAISS")
    script = f"""
        vectors = rng.standard_normal((3000, 64), np.float32)
        vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
        ours = dc.topk(vectors[:200], vectors, 3).indices
        import {last}
        by_torch = (torch.tensor(vectors[:200]) @ torch.tensor(vectors).T).topk(3).indices
        by_faiss = faiss.knn(vectors[:200], vectors, 3, faiss.METRIC_INNER_PRODUCT)[1]
        for rows in (by_torch.numpy(), by_faiss, dc.topk(vectors[:200], vectors, 3).indices):
            assert (rows == ours).all()
    """
    run(script, before=f"import {first}")


@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak from /proc")
@pytest.mark.parametrize("call", ["topk(rows, rows)", "info_nce(rows, rows)"])
def test_no_matrix_of_scores_is_kept(call):
    result = run(f"""
        def peak():
            return int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0]) << 10
        rows = rng.standard_normal((32_768, 16), np.float32)
        dc.set_num_threads(2)
        before = peak()
        dc.{call}
        print(peak() - before)
    """)
    assert int(result.stdout) < 50e6

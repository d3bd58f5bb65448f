"""Runs the benchmarks, and rewrites the tables of docs/performance.md and benches/results.md."""

import argparse
import json
import os
import platform
import statistics
import subprocess
import sys
import tempfile
from functools import cache
from importlib.metadata import version
from pathlib import Path

import render

import dualcse_rs as dc

ROOT = Path(__file__).parent.parent
RESULTS = ROOT / "benches" / "results.json"

# Each part is one process: its files, and the cases that it picks from them.
PARTS = {
    "search": (["bench_search.py"], "[search: or [both:"),
    "options": (["bench_search.py"], "[options:"),
    "unprepared": (["bench_search.py"], "[unprepared:"),
    "real": (["bench_search.py"], "[real:"),
    "dense": (["bench_dense.py"], ""),
    "sweeps": (["bench_search.py"], "[hard: or [queries: or [dimensions: or [rows:"),
    "avx2": (
        ["bench_peers.py", "bench_search.py", "bench_dense.py"],
        "held or [search: or test_dense",
    ),
    "scale": (["bench_scale.py"], ""),
}
ONLY_AVX2 = {
    "DUALCSE_SIMD": "avx2",
    "OPENBLAS_CORETYPE": "Haswell",
    "FAISS_SIMD_LEVEL": "AVX2",
    "ATEN_CPU_CAPABILITY": "avx2",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
    "ONEDNN_MAX_CPU_ISA": "AVX2",
    "NPY_DISABLE_CPU_FEATURES": "X86_V4 AVX512_ICL AVX512_SPR",
}


def environment(part):
    threads = str(dc.get_num_threads())
    settings = dict.fromkeys(
        ["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"], threads
    )
    # FAISS ships an old OpenBLAS that does not know recent CPUs, and picks slow kernels.
    cores = {"avx512-vnni": "SkylakeX", "avx-vnni": "Haswell", "avx2": "Haswell"}
    if dc.simd_path() in cores:
        settings["OPENBLAS_CORETYPE"] = cores[dc.simd_path()]
    return os.environ | settings | (ONLY_AVX2 if part == "avx2" else {})


def run(part, sentences):
    """Return a row for each case of `part`, with every contender's median time."""
    files, cases = PARTS[part]
    with tempfile.TemporaryDirectory() as folder:
        output = Path(folder) / "benchmarks.json"
        command = [sys.executable, "-m", "pytest", "-q", "-x", "--benchmark-quiet", "-k", cases]
        command += [f"--benchmark-json={output}", *(f"benches/{name}" for name in files)]
        command += [f"--sentences={sentences.resolve()}"] if sentences else []
        subprocess.run(command, cwd=ROOT, env=environment(part), check=True)
        benchmarks = json.loads(output.read_text())["benchmarks"]
    rows = {}
    for benchmark in benchmarks:
        facts = benchmark["extra_info"]
        who = facts.pop("who")
        row = rows.setdefault((facts["group"], facts["label"]), {"seconds": {}})
        row.update(facts)
        row["seconds"].setdefault(who, []).extend(benchmark["stats"]["data"])
    for row in rows.values():
        medians = {who: statistics.median(times) for who, times in row["seconds"].items()}
        row["seconds"] = {who: float(f"{median:.4g}") for who, median in medians.items()}
    return list(rows.values())


def limits(simd):
    """Where it can, this pins a process to each core: threads of short runs may share one."""
    build = ["cargo", "build", "--quiet", "--release", "--bin", "limits"]
    subprocess.run(build, cwd=ROOT, check=True)
    program = ROOT / os.environ.get("CARGO_TARGET_DIR", "target") / "release" / "limits"
    threads = dc.get_num_threads()
    commands = [[program, str(threads), simd]]
    if sys.platform == "linux":
        cores = sorted(os.sched_getaffinity(0))[:threads]
        commands = [["taskset", "-c", str(core), program, "1", simd] for core in cores]
    runs = [subprocess.Popen(command, stdout=subprocess.PIPE) for command in commands]
    rates = [json.loads(run.communicate()[0]) for run in runs]
    return {key: sum(rate[key] for rate in rates) for key in rates[0]}


def machine(simd):
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    cpu = {key.strip(): value.strip() for key, _, value in (line.partition(":") for line in lines)}
    name = cpu.get("model name", platform.processor() or platform.machine())
    if "cpu family" in cpu:
        name += f" (family {cpu['cpu family']}, model {cpu['model']})"
    packages = ["numpy", "torch", "faiss-cpu"]
    return {
        "cpu": name,
        "threads": dc.get_num_threads(),
        "simd": simd,
        "versions": {package: version(package) for package in packages},
        "limits": limits(simd),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sentences", type=Path, help="a text file of over 100,256 sentences")
    parser.add_argument(
        "--only",
        nargs="*",
        choices=PARTS,
        help="run these parts, and keep the stored results of the others (none: only redraw)",
    )
    options = parser.parse_args()
    parts = list(PARTS) if options.only is None else options.only
    if dc.simd_path() not in ("avx512-vnni", "avx-vnni"):
        parts = [part for part in parts if part != "avx2"]
    if "real" in parts and not (options.sentences and options.sentences.is_file()):
        parser.error("real needs --sentences, a UTF-8 file with a sentence on each line")

    results = json.loads(RESULTS.read_text(encoding="utf-8"))
    machine_for = cache(machine)
    for part in parts:
        here = machine_for("avx2" if part == "avx2" else dc.simd_path())
        results[part] = {"machine": here, "rows": run(part, options.sentences)}
        RESULTS.write_text(json.dumps(results, indent=1, ensure_ascii=False) + "\n", "utf-8")
    for page in (ROOT / "docs" / "performance.md", RESULTS.with_suffix(".md")):
        render.page(results, page)


if __name__ == "__main__":
    main()

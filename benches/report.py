"""Runs the benchmarks, and rewrites the tables and the chart of docs/performance.md."""

import argparse
import json
import os
import platform
import statistics
import subprocess
import sys
import tempfile
from importlib.metadata import version
from pathlib import Path

import render

import dualcse_rs as dc

ROOT = Path(__file__).parent.parent
RESULTS = ROOT / "benches" / "results.json"

# Each part is one process: its files, and the cases that it picks from them.
PARTS = {
    "search": (["bench_search.py"], "[search: or [options: or [both:"),
    "unprepared": (["bench_search.py"], "[unprepared:"),
    "real": (["bench_search.py"], "[real:"),
    "encode": (["bench_encode.py"], ""),
    "dense": (["bench_dense.py"], ""),
    "sweeps": (["bench_search.py"], "[hard: or [queries: or [dimensions: or [rows:"),
    "avx2": (["bench_search.py", "bench_dense.py"], "[search: or test_dense"),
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
    if dc.simd_path() in (cores := {"avx512-vnni": "SkylakeX", "avx2": "Haswell"}):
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


def machine():
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    cpu = {key.strip(): value.strip() for key, _, value in (line.partition(":") for line in lines)}
    name = cpu.get("model name", platform.processor() or platform.machine())
    if "cpu family" in cpu:
        name += f" (family {cpu['cpu family']}, model {cpu['model']})"
    limits = ["cargo", "run", "--quiet", "--release", "--bin", "limits", str(dc.get_num_threads())]
    packages = ["numpy", "torch", "faiss-cpu", "sentence-transformers", "onnxruntime"]
    return {
        "cpu": name,
        "threads": dc.get_num_threads(),
        "simd": dc.simd_path(),
        "versions": {package: version(package) for package in packages},
        "limits": json.loads(subprocess.check_output(limits, cwd=ROOT)),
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
    if dc.simd_path() != "avx512-vnni":
        parts = [part for part in parts if part != "avx2"]
    if {"real", "encode"} & {*parts} and not (options.sentences and options.sentences.is_file()):
        parser.error("real and encode need --sentences, a UTF-8 file with a sentence on each line")

    results = {"parts": {}}
    if options.only is not None and RESULTS.exists():
        results = json.loads(RESULTS.read_text(encoding="utf-8"))
    if parts:
        here = machine()
        stored = results.setdefault("machine", here)
        if any(stored[key] != here[key] for key in ("cpu", "threads", "simd")):
            parser.error("the stored results are from another machine, so run without --only")
        limits = {key: max(rate, stored["limits"][key]) for key, rate in here["limits"].items()}
        results["machine"] = here | {"limits": limits}
    for part in parts:
        results["parts"][part] = run(part, options.sentences)
        RESULTS.write_text(json.dumps(results, indent=1, ensure_ascii=False) + "\n", "utf-8")
    render.page(results, ROOT / "docs" / "performance.md")
    render.chart(results, ROOT / "docs" / "performance.svg")


if __name__ == "__main__":
    main()

"""Turns benchmark results into the tables and the chart of the performance page."""

import re

import matplotlib
from matplotlib.figure import Figure

HEADLINE = ("search", "unprepared", "real", "dense", "encode")
UNITS = {"bytes": "memory", "int8": "int8", "float32": "float32"}


def rows_of(results, *parts):
    return [row for part in parts for row in results["parts"].get(part, [])]


def fastest_peer(row):
    return min((seconds, who) for who, seconds in row["seconds"].items() if who != "dualcse")


def ratio(row):
    return fastest_peer(row)[0] / row["seconds"]["dualcse"]


def duration(seconds):
    scale, unit = (
        (1, "s") if seconds >= 0.9995 else (1e3, "ms") if seconds >= 9.995e-4 else (1e6, "µs")
    )
    return f"{seconds * scale:.3g} {unit}"


def share(row, limits):
    """How near the case comes to whichever limit binds it."""
    least = [(row[key] / rate, key) for key, rate in limits.items() if key in row]
    if not least:
        return ""
    seconds, key = max(least)
    return f"{seconds / row['seconds']['dualcse']:.0%} of {UNITS[key]}"


def table(header, lines):
    return "\n".join(
        f"| {' | '.join(cells)} |" for cells in [header, ["---"] * len(header), *lines]
    )


def comparison(rows, limits=None, goals=True):
    header = ["Case", "dualcse", "Fastest peer", "Ratio"]
    header += ["Goal"] * goals + ["Share of limit"] * bool(limits)
    lines = []
    for row in rows:
        seconds, who = fastest_peer(row)
        ours, theirs = duration(row["seconds"]["dualcse"]), f"{duration(seconds)} ({who})"
        cells = [row["label"], ours, theirs, f"**{ratio(row):.2f}×**"]
        cells += [f"{row['goal']}×" if row.get("goal") else ""] * goals
        lines.append(cells + ([share(row, limits)] if limits else []))
    return table(header, lines)


def hardware(machine):
    limits = machine["limits"]
    lines = [
        ["CPU", f"{machine['cpu']}, {machine['threads']} threads, `{machine['simd']}`"],
        ["Peers", ", ".join(f"{name} {number}" for name, number in machine["versions"].items())],
        ["Limit of memory", f"{limits['bytes'] / 1e9:.0f} GB/s"],
    ]
    for key in ("float32", "int8"):
        if key in limits:
            lines.append([f"Limit of {key}", f"{limits[key] / 1e9:.0f} G multiply-adds a second"])
    return table(["Machine", ""], lines)


def sizes(rows):
    def line(row):
        extra = f"{row['extra_bytes'] / 1e6:.0f} MB" if "extra_bytes" in row else ""
        return [row["label"], duration(row["seconds"]["dualcse"]), extra]

    rows = sorted(rows, key=lambda row: row["label"].split(", ")[:2])
    return table(["Case", "Time", "Memory beyond the inputs"], map(line, rows))


def shortfalls(results):
    rows = [row for row in rows_of(results, *HEADLINE, "sweeps", "scale") if row["group"] != "size"]
    behind = [
        row for row in rows if ratio(row) < max(row.get("goal") or 0, row["group"] != "process")
    ]
    behind += [
        row | {"label": f"AVX2: {row['label']}", "goal": None}
        for row in rows_of(results, "avx2")
        if ratio(row) < 1
    ]
    return comparison(behind) if behind else "None in this run."


def page(results, path):
    """Replace what stands between each `<!-- name -->` and the next `<!-- end -->`."""
    sweeps, scale = rows_of(results, "sweeps"), rows_of(results, "scale")
    blocks = {
        "hardware": hardware(results["machine"]),
        "headline": comparison(rows_of(results, *HEADLINE), results["machine"]["limits"]),
        "avx2": comparison(rows_of(results, "avx2"), goals=False),
        "hard": comparison([row for row in sweeps if row["group"] == "hard"]),
        "sweeps": comparison([row for row in sweeps if row["group"] != "hard"], goals=False),
        "process": comparison([row for row in scale if row["group"] == "process"]),
        "size": sizes([row for row in scale if row["group"] == "size"]),
        "shortfalls": shortfalls(results),
    }
    text = re.sub(
        r"<!-- (\w+) -->\n.*?<!-- end -->",
        lambda match: f"<!-- {match[1]} -->\n\n{blocks[match[1]]}\n\n<!-- end -->",
        path.read_text(encoding="utf-8"),
        flags=re.DOTALL,
    )
    path.write_text(text, encoding="utf-8")


def chart(results, path):
    rows = [row for row in rows_of(results, *HEADLINE) if row["group"] != "options"][::-1]
    figure = Figure(figsize=(9, 1 + 0.27 * len(rows)), layout="constrained")
    axes = figure.subplots()
    bars = axes.barh([row["label"] for row in rows], list(map(ratio, rows)), color="#2b6cb0")
    axes.bar_label(bars, fmt="%.1f×", padding=3)
    axes.axvline(1, color="#c53030", linewidth=1)
    axes.margins(x=0.08, y=0.01)
    axes.set_xlabel("Speed relative to the fastest peer (red line)")
    axes.spines[["top", "right"]].set_visible(False)
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "dualcse"}):
        figure.savefig(path, metadata={"Date": None, "Creator": None, "Type": None})

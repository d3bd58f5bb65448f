"""Turns benchmark results into the tables of a page."""

import re

UNITS = {"bytes": "memory", "int8": "int8", "float32": "float32"}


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


def comparison(rows, limits):
    lines = []
    for row in rows:
        seconds, who = fastest_peer(row)
        ours, theirs = duration(row["seconds"]["dualcse"]), f"{duration(seconds)} ({who})"
        lines.append([row["label"], ours, theirs, f"**{ratio(row):.2f}×**", share(row, limits)])
    return table(["Case", "dualcse", "Fastest peer", "Ratio", "Share of limit"], lines)


def sizes(rows):
    def line(row):
        extra = f"{row['extra_bytes'] / 1e6:.0f} MB" if "extra_bytes" in row else ""
        return [row["label"], duration(row["seconds"]["dualcse"]), extra]

    rows = sorted(rows, key=lambda row: row["label"].split(", ")[:2])
    return table(["Case", "Time", "Memory beyond the inputs"], map(line, rows))


def caption(machine, limits):
    peers = ", ".join(f"{name} {number}" for name, number in machine["versions"].items())
    rates = [f"{limits['bytes'] / 1e9:.0f} GB/s"]
    rates += [f"{limits[key] / 1e9:.0f} G {key}" for key in ("float32", "int8") if key in limits]
    return (
        f"{machine['cpu']}, {machine['threads']} threads, `{machine['simd']}`.\n"
        f"Limits: {', '.join(rates)}{' multiply-adds a second' * (len(rates) > 1)}.\n"
        f"Peers: {peers}."
    )


def block(results, names):
    """The tables of some parts, under the machine that measured them."""
    by_machine = {}
    for name in filter(results.__contains__, names):
        by_machine.setdefault(identity(results[name]["machine"]), []).append(results[name])
    pieces = []
    for parts in by_machine.values():
        machine, rows = parts[0]["machine"], [row for part in parts for row in part["rows"]]
        limits = best_limits(results, machine)
        alone = [row for row in rows if row["group"] == "size"]
        pieces += [caption(machine, limits), *([sizes(alone)] if alone else [])]
        pieces.append(comparison([row for row in rows if row not in alone], limits))
    return "\n\n".join(pieces) or "Not measured."


def identity(machine):
    return machine["cpu"], machine["threads"], machine["simd"]


def best_limits(results, machine):
    """A busy spell lowers a measured limit, so the best of all this machine's counts."""
    machines = [part["machine"] for part in results.values()]
    seen = [other["limits"] for other in machines if identity(other) == identity(machine)]
    return {key: max(limits[key] for limits in seen) for key in machine["limits"]}


def page(results, path):
    """Replace what stands between each `<!-- names of parts -->` and the next `<!-- end -->`."""
    text = re.sub(
        r"<!-- ([\w ]+) -->\n.*?<!-- end -->",
        lambda match: f"<!-- {match[1]} -->\n\n{block(results, match[1].split())}\n\n<!-- end -->",
        path.read_text(encoding="utf-8"),
        flags=re.DOTALL,
    )
    path.write_text(text, encoding="utf-8")

"""An experiment's figures as a Markdown table and as a plot."""

import statistics
from pathlib import Path

from matplotlib import rc_context
from matplotlib.figure import Figure

# One model's figures: by test, then by name. A test's last figure sums it up.
TestFigures = dict[str, dict[str, float]]
# By row, those of each seed.
Rows = dict[str, list[TestFigures]]


def markdown_table(rows: Rows) -> str:
    """A cell is the mean over seeds. A test's summary also has their standard deviation."""
    tests = _names_by_test(rows)
    columns = [(test, name) for test, names in tests.items() for name in names]
    headers = [_header(test, name, tests[test]) for test, name in columns]
    lines = [["", "Runs", *headers], ["---", *["---:"] * (len(columns) + 1)]]
    for row, seeds in rows.items():
        cells = [_cell(_values(seeds, t, name), name == tests[t][-1]) for t, name in columns]
        lines.append([row.replace("|", "\\|"), str(len(seeds)), *cells])
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)


def write_plot(rows: Rows, path: Path) -> None:
    """Draw each test's summary, with a dot for each seed."""
    tests = _names_by_test(rows)
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "dualcse", "text.parse_math": False}):
        figure = Figure((4 + 2.2 * len(tests), 1 + 0.3 * len(rows)), layout="constrained")
        panels = figure.subplots(1, max(len(tests), 1), sharey=True, squeeze=False)[0]
        for panel, (test, names) in zip(panels, tests.items(), strict=False):
            for at, seeds in enumerate(rows.values()):
                values = _values(seeds, test, names[-1])
                panel.plot(values, [at] * len(values), "o", color="C0", alpha=0.7)
            panel.set_xlabel(_header(test, names[-1], names))
            panel.grid(alpha=0.3)
        panels[0].set_yticks(range(len(rows)), list(rows))
        panels[0].set_ylim(len(rows) - 0.5, -0.5)
        figure.savefig(path, metadata={"Date": None})


def _names_by_test(rows: Rows) -> dict[str, list[str]]:
    return {t: list(found) for seeds in rows.values() for s in seeds for t, found in s.items()}


def _header(test: str, name: str, names: list[str]) -> str:
    if name != names[-1]:
        return name
    return f"{test} {name}" if len(names) > 1 else test


def _values(seeds: list[TestFigures], test: str, name: str) -> list[float]:
    return [figures[test][name] for figures in seeds if test in figures]


def _cell(values: list[float], with_spread: bool) -> str:
    if not values:
        return ""
    spread = f" ± {statistics.stdev(values):.2f}" if with_spread and len(values) > 1 else ""
    return f"{statistics.mean(values):.2f}{spread}"

"""Draw the manual's chart of speedups from the H100's results: `python -m benchmarks.chart`."""

import statistics
from pathlib import Path

import matplotlib
from matplotlib.figure import Figure

from benchmarks.harness.report import COLUMNS

_ROOT = Path(__file__).parents[1]
RESULTS, CHART = _ROOT / "benchmarks" / "results" / "cuda.md", _ROOT / "docs" / "speedups.svg"


def read_speedups(markdown: str) -> dict[str, float]:
    """Return the speedup of each main workload: one with both a target time and a target ratio."""
    lines = [line.strip("|").split("|") for line in markdown.splitlines() if line.startswith("|")]
    rows = [dict(zip(COLUMNS, map(str.strip, cells), strict=True)) for cells in lines[2:]]
    return {
        row["Workload"].removesuffix(" random pos32"): float(row["Speedup"].removesuffix("x"))
        for row in rows
        if row["Target"] and row["Target speedup"] and row["Speedup"]
    }


def draw(speedups: dict[str, float], path: Path) -> None:
    """Write an SVG with one bar for each workload. The bars start at 1x, on a log scale."""
    names, values = list(speedups), list(speedups.values())
    figure = Figure(figsize=(8, 1.2 + 0.19 * len(names)), layout="constrained")
    axes = figure.subplots()
    bars = axes.barh(names, [value - 1 for value in values], left=1, color="#2a7f9e")
    axes.bar_label(bars, [f"{value:.1f}" for value in values], padding=3, fontsize=8)
    axes.set_xscale("log")
    axes.set_xlim(0.5, 2 * max(values))
    axes.set_xticks(ticks := [1, 2, 5, 10, 20, 50, 100, 200], [f"{tick}x" for tick in ticks])
    axes.set_ylim(len(names) - 0.4, -0.6)
    axes.tick_params(labelsize=8)
    axes.axvline(1, color="black", linewidth=0.8)
    axes.spines[["top", "right"]].set_visible(False)
    mean = statistics.geometric_mean(values)
    title = f"Speedup over the fastest other library on an H100: geometric mean {mean:.1f}x"
    figure.suptitle(title, size=10)
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "shoal"}):
        figure.savefig(path, metadata={"Date": None})


if __name__ == "__main__":
    draw(read_speedups(RESULTS.read_text(encoding="utf-8")), CHART)

"""Draw the README's chart from the GPU's results: the leads of the rows that have both targets."""

import statistics
from pathlib import Path

import matplotlib
from matplotlib.figure import Figure

from benchmarks.harness.report import COLUMNS

_ROOT = Path(__file__).parents[1]
RESULTS, CHART = _ROOT / "benchmarks" / "results" / "cuda.md", _ROOT / "docs" / "leads.svg"


def leads(markdown: str) -> dict[str, float]:
    lines = [line.strip("|").split("|") for line in markdown.splitlines() if line.startswith("|")]
    rows = [dict(zip(COLUMNS, map(str.strip, cells), strict=True)) for cells in lines[2:]]
    return {
        row["Workload"].removesuffix(" random pos32"): float(row["Lead"].removesuffix("x"))
        for row in rows
        if row["Target"] and row["Target lead"] and row["Lead"]
    }


def draw(found: dict[str, float], path: Path) -> None:
    figure = Figure(figsize=(8, 1.2 + 0.19 * len(found)), layout="constrained")
    axes = figure.subplots()
    bars = axes.barh(list(found), [lead - 1 for lead in found.values()], left=1, color="#2a7f9e")
    axes.bar_label(bars, [f"{lead:.1f}" for lead in found.values()], padding=3, fontsize=8)
    axes.set_xscale("log")
    axes.set_xlim(0.5, 2 * max(found.values()))
    axes.set_xticks(ticks := [1, 2, 5, 10, 20, 50, 100, 200], [f"{tick}x" for tick in ticks])
    axes.set_ylim(len(found) - 0.4, -0.6)
    axes.tick_params(labelsize=8)
    axes.axvline(1, color="black", linewidth=0.8)
    axes.spines[["top", "right"]].set_visible(False)
    mean = statistics.geometric_mean(found.values())
    axes.set_title(f"Lead over the fastest peer on an H100: geometric mean {mean:.1f}x", size=10)
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "shoal"}):
        figure.savefig(path, metadata={"Date": None})


if __name__ == "__main__":
    draw(leads(RESULTS.read_text(encoding="utf-8")), CHART)

"""Draw a 2-D histogram of two columns of a table, and save it as a PNG file."""

import argparse
from pathlib import Path

import numpy as np
from input_files import FORMATS, add_options, read_points
from numpy.typing import NDArray

import shoal

try:
    from matplotlib.figure import Figure
except ImportError:
    raise SystemExit("histogram: drawing needs matplotlib: pip install matplotlib") from None

Points = NDArray[np.floating]


def spiral(count: int = 1_000_000) -> Points:
    """Return random points along the two arms of a spiral."""
    rng = np.random.default_rng(0)
    radius = rng.uniform(0, 3, count)
    angle = 2.5 * radius + np.pi * rng.integers(2, size=count)
    arms = np.stack([radius * np.cos(angle), radius * np.sin(angle)], axis=1)
    return arms + rng.normal(0, 0.15, arms.shape)


def draw(points: Points, args: argparse.Namespace) -> None:
    bins = np.clip(round(len(points) ** 0.5), 10, 200) if args.bins is None else args.bins
    ranges = args.range and [args.range[:2], args.range[2:]]
    counts, (x_edges, y_edges) = shoal.histogramdd(points, bins, ranges)
    if not counts.any():
        raise ValueError("no point is inside --range")

    figure = Figure(figsize=(8, 6), dpi=150, layout="constrained")
    axes = figure.subplots()
    mesh = axes.pcolormesh(x_edges, y_edges, counts.T, norm="log", vmin=1, vmax=counts.max() + 1)
    figure.colorbar(mesh, label="points in a bin")
    summary = f"{counts.sum():,} of {len(points):,} points in {bins} x {bins} bins"
    x_label, y_label = [f"column {column}" for column in args.columns] if args.columns else "xy"
    axes.set(xlabel=x_label, ylabel=y_label, title=summary)
    figure.savefig(args.output, format="png")
    print(f"Wrote {args.output}: {summary}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("points", nargs="?", help=f"[N, D] points in {FORMATS} (default: a generated spiral)")
    add_options(parser, "the columns of x and y")
    add("--bins", type=int, help="the bins along each axis (default: sqrt(N), from 10 to 200)")
    add(
        "--range",
        nargs=4,
        type=float,
        metavar=("X_LOW", "X_HIGH", "Y_LOW", "Y_HIGH"),
        help="the limits of the bins (default: the extent of the points)",
    )
    add("--output", type=Path, default="histogram.png", help="the PNG file (default: %(default)s)")
    args = parser.parse_args()
    points = read_points(args.points, "xy", args.columns, args.layout) if args.points else spiral()
    try:
        draw(points, args)
    except (ValueError, OSError, MemoryError, shoal.ShoalError) as error:
        raise SystemExit(f"histogram: {error}") from None


if __name__ == "__main__":
    main()

"""Draw a histogram of two columns of an [N, D] array to a PNG file."""

import argparse
from pathlib import Path

import numpy as np
from npy import load
from numpy.typing import NDArray

import shoal

try:
    from matplotlib.figure import Figure
except ImportError:
    raise SystemExit("histogram: drawing needs matplotlib: pip install matplotlib") from None

Points = NDArray[np.floating]


def spiral(count: int = 1_000_000) -> Points:
    """Random points along two arms."""
    rng = np.random.default_rng(0)
    radius = rng.uniform(0, 3, count)
    angle = 2.5 * radius + np.pi * rng.integers(2, size=count)
    arms = np.stack([radius * np.cos(angle), radius * np.sin(angle)], axis=1)
    return arms + rng.normal(0, 0.15, arms.shape)


def finite_columns(table: Points, columns: list[int]) -> Points:
    """Those columns, without the rows in which either is NaN or infinite."""
    if table.ndim != 2 or table.dtype.kind not in "biuf":
        raise ValueError(f"the array is {table.dtype} {table.shape}; it must be real and [N, D]")
    if not all(0 <= column < table.shape[1] for column in columns):
        raise ValueError(f"--columns is {columns}; each must be from 0 to {table.shape[1] - 1}")
    points = table[:, columns]
    points = points[np.isfinite(points).all(axis=1)]
    if not len(points):
        raise ValueError(f"no row is finite in the columns {columns}")
    return points


def draw(table: Points, args: argparse.Namespace) -> None:
    points = finite_columns(table, args.columns)
    bins = np.clip(round(len(points) ** 0.5), 10, 200) if args.bins is None else args.bins
    ranges = args.range and [args.range[:2], args.range[2:]]
    counts, (x_edges, y_edges) = shoal.histogramdd(points, bins, ranges)
    if not counts.any():
        raise ValueError("no point is inside --range")

    figure = Figure(figsize=(8, 6), dpi=150, layout="constrained")
    axes = figure.subplots()
    mesh = axes.pcolormesh(x_edges, y_edges, counts.T, norm="log", vmin=1, vmax=counts.max() + 1)
    figure.colorbar(mesh, label="points in a bin")
    summary = f"{counts.sum():,} of {len(table):,} points in {bins} x {bins} bins"
    axes.set(xlabel=f"column {args.columns[0]}", ylabel=f"column {args.columns[1]}", title=summary)
    figure.savefig(args.output, format="png")
    print(f"Wrote {args.output}: {summary}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("points", nargs="?", type=Path, help="a .npy file, [N, D]; by default a generated spiral")
    add("--columns", nargs=2, type=int, default=[0, 1], metavar=("X", "Y"), help="by default 0 1")
    add("--bins", type=int, help="along each axis; by default the root of N, from 10 to 200")
    add(
        "--range",
        nargs=4,
        type=float,
        metavar=("X_LOW", "X_HIGH", "Y_LOW", "Y_HIGH"),
        help="by default that of the points",
    )
    add("--output", type=Path, default="histogram.png", help="by default %(default)s")
    args = parser.parse_args()
    try:
        draw(load(args.points, "histogram") if args.points else spiral(), args)
    except (ValueError, OSError, MemoryError, shoal.ShoalError) as error:
        raise SystemExit(f"histogram: {error}") from None


if __name__ == "__main__":
    main()

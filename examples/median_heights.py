"""Thin a lidar scan: keep the median height of the points in each voxel of a grid."""

import argparse
from pathlib import Path

import numpy as np
from input_files import FORMATS, add_options, read_points
from numpy.typing import NDArray

import shoal

Points = NDArray[np.float64]


def median_heights(points: Points, side: float, height: float) -> Points:
    """Return a point for each occupied voxel: the x and y of its center, and its median z."""
    # Map coordinates are far from the origin, so they stay float64 throughout.
    voxels = np.floor(points / [side, side, height])
    occupied, voxel_of_point = shoal.unique(voxels, axis=0, return_inverse=True)
    medians = shoal.segment_median(points[:, 2], voxel_of_point, len(occupied))
    return np.column_stack([(occupied[:, :2] + 0.5) * side, medians])


def generate_hills(count: int) -> Points:
    rng = np.random.default_rng(0)
    x, y = rng.uniform(0, 200, (2, count))
    z = 10 * np.sin(x / 30) * np.cos(y / 40) + rng.normal(0, 0.1, count)
    return np.column_stack([x + 500_000, y + 4_000_000, z + 300])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("points", nargs="?", help=f"[N, 3] points in {FORMATS} (default: generated hills)")
    add_options(parser, "the columns of x, y and z", count=3)
    add("--side", type=float, default=5.0, help="the side of a voxel (default: %(default)s)")
    add("--height", type=float, help="its height, or inf for a height map (default: the side)")
    add("--output", type=Path, help="a .npy file for the [voxels, 3] result")
    args = parser.parse_args()
    height = args.side if args.height is None else args.height
    if not 0 < args.side < np.inf:
        parser.error(f"--side is {args.side}; it must be positive and finite")
    if not height > 0:
        parser.error(f"--height is {height}; it must be positive")

    if args.points:
        points = read_points(args.points, "xyz", args.columns, args.layout)
    else:
        points = generate_hills(200_000)
    if points.shape[1] < 3:
        raise SystemExit(f"cannot use {args.points}: it has two columns; add one of heights")
    result = median_heights(points, args.side, height)
    low, high = result[:, 2].min(), result[:, 2].max()
    print(f"{len(points):,} points in {len(result):,} voxels")
    print(f"median heights from {low:.2f} to {high:.2f}")
    if args.output:
        try:
            np.save(args.output, result)
        except OSError as error:
            message = f"median_heights: cannot write {args.output}: {error.strerror}"
            raise SystemExit(message) from None


if __name__ == "__main__":
    main()

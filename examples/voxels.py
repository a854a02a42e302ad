"""Thin a point cloud: replace the points in each cube of a grid by their mean."""

import argparse
from pathlib import Path

import numpy as np
from npy import load
from numpy.typing import NDArray

import shoal

Points = NDArray[np.floating]


def thinned(points: Points, side: float) -> Points:
    """The first three columns are coordinates. Any others, such as colours, are averaged too."""
    cubes = np.floor(points[:, :3] / side)  # as floats, since a distant one would overflow an int
    occupied, voxel_of_point = shoal.unique(cubes, axis=0, return_inverse=True)
    means: Points = shoal.unsorted_segment_mean(points, voxel_of_point, len(occupied))
    return means


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("points", nargs="?", type=Path, help="an [N, D] .npy file; by default, points on a sphere")
    add("--side", type=float, default=0.05, help="of a cube (default: %(default)s)")
    add("--output", type=Path, help="an .npy file to write")
    args = parser.parse_args()
    if not args.side > 0:
        parser.error(f"--side is {args.side}; it must be positive")

    if args.points:
        table = load(args.points, "voxels")
        if table.ndim != 2 or table.dtype.kind not in "iuf" or not np.isfinite(table[:, :3]).all():
            raise SystemExit(f"voxels: {args.points} must be real, [N, D], with finite coordinates")
        points = table.astype(float)
    else:
        points = np.random.default_rng(0).normal(size=(200_000, 3))
        points /= np.linalg.norm(points, axis=1, keepdims=True)
    result = thinned(points, args.side)
    print(f"{len(points):,} points in {len(result):,} voxels")
    if args.output:
        try:
            np.save(args.output, result)
        except OSError as error:
            raise SystemExit(f"voxels: cannot write {args.output}: {error.strerror}") from None


if __name__ == "__main__":
    main()

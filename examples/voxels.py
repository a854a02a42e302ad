"""Downsample a point cloud: replace the points in each voxel of a grid by their mean."""

import argparse
from pathlib import Path

import numpy as np
from input_files import FORMATS, add_options, read_points
from numpy.typing import NDArray

import shoal

Points = NDArray[np.floating]


def downsample(points: Points, side: float) -> Points:
    """Return the mean of the points in each occupied voxel.

    The first three columns are coordinates. Any others, such as colors, are averaged too.
    """
    # The voxel coordinates stay floats, because a distant point would overflow an integer.
    voxels = np.floor(points[:, :3] / side)
    occupied, voxel_of_point = shoal.unique(voxels, axis=0, return_inverse=True)
    means: Points = shoal.unsorted_segment_mean(points, voxel_of_point, len(occupied))
    return means


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("points", nargs="?", help=f"[N, D] points in {FORMATS} (default: a generated sphere)")
    add_options(parser, "the columns of x, y and z, then any others to average", count="+")
    add("--side", type=float, default=0.05, help="the side of a voxel (default: %(default)s)")
    add("--output", type=Path, help="a .npy file for the downsampled points")
    args = parser.parse_args()
    if not args.side > 0:
        parser.error(f"--side is {args.side}; it must be positive")

    if args.points:
        points = read_points(args.points, "xyz", args.columns, args.layout, keep_attributes=True)
    else:
        points = np.random.default_rng(0).normal(size=(200_000, 3))
        points /= np.linalg.norm(points, axis=1, keepdims=True)
    result = downsample(points, args.side)
    print(f"{len(points):,} points in {len(result):,} voxels")
    if args.output:
        try:
            np.save(args.output, result)
        except OSError as error:
            raise SystemExit(f"voxels: cannot write {args.output}: {error.strerror}") from None


if __name__ == "__main__":
    main()

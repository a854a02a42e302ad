"""The shapes of gathers and scatters, and arguments whose sums are exact in any order."""

from typing import NamedTuple

import numpy as np

from tests.cases.scatter.reference import SCATTER_REDUCE, cells_of
from tests.cases.segment import inputs


class Shapes(NamedTuple):
    input: tuple[int, ...]
    axis: int
    index: tuple[int, ...]
    broadcast: tuple[int, ...] = ()  # the axes along which the index is


SHAPES = {
    "line": Shapes((50,), 0, (700,)),
    "first": Shapes((20, 36), 0, (50, 36)),
    "last": Shapes((6, 20), -1, (6, 90)),
    "middle": Shapes((3, 11, 5), 1, (3, 40, 5)),
    "smaller": Shapes((5, 11, 7), -2, (3, 40, 4)),
    "short_axis": Shapes((300, 3), 1, (300, 2)),
    "long_lines": Shapes((2, 7), 1, (2, 9000)),
    "long_columns": Shapes((7, 3), 0, (5000, 3)),
    "tall_columns": Shapes((40, 9), 0, (700, 9)),  # a GPU stages these in shared memory
    "sparse": Shapes((70_000,), 0, (500,)),  # more than any GPU's shared memory holds
    "sparse_columns": Shapes((3000, 33), 0, (20, 33)),
    "rows": Shapes((30, 4), 0, (200, 4), (1,)),
    "wide_rows": Shapes((30, 5, 8), 0, (200, 5, 8), (1, 2)),
    "planes": Shapes((3, 11, 4), 1, (3, 40, 4), (0, 2)),
    "columns": Shapes((6, 20), 1, (6, 90), (0,)),
    "batched_rows": Shapes((3, 11, 4), 1, (3, 40, 4), (2,)),
    "parts_of_rows": Shapes((30, 7), 0, (200, 4), (1,)),
    "repeated": Shapes((6, 20), 1, (6, 90), (1,)),
}
EMPTY = {
    "no_updates": Shapes((5, 4), 0, (0, 4)),
    "no_lines": Shapes((5, 0), 0, (7, 0)),
    "no_lines_indexed": Shapes((5, 4), 0, (7, 0)),
    "no_cells": Shapes((0, 4), 0, (7, 4)),
    "no_rows": Shapes((0, 4), 0, (7, 4), (1,)),
}
TINY = {"tiny": Shapes((2, 3), 1, (2, 4)), "tiny_rows": Shapes((3, 2), 0, (4, 2), (1,))}
NAMED = SHAPES | EMPTY | TINY


def indices(rng, shapes, spread="wild", dtype="int64"):
    """The spread is "uniform", "skew" (mostly one place) or "wild" (partly outside the axis)."""
    size = shapes.input[shapes.axis]
    stored = [1 if axis in shapes.broadcast else n for axis, n in enumerate(shapes.index)]
    index = rng.integers(0, max(size, 1), stored).astype(dtype)
    if spread == "skew":
        index[rng.random(stored) < 0.9] = size // 2
    if spread == "wild":
        outside = np.array([x for side in inputs.strays(spread, size, dtype) for x in side], dtype)
        index = np.where(rng.random(stored) < 0.2, rng.choice(outside, stored), index)
    return np.broadcast_to(index, shapes.index) if shapes.broadcast else index


def arguments(rng, op, shapes, spread="wild", dtype="float32", ids="int64"):
    """`op` is "gather", "add" or a reduction, and `shapes` a `Shapes` or the name of one."""
    shapes = NAMED.get(shapes, shapes)
    index, input = indices(rng, shapes, spread, ids), inputs.values(rng, op, shapes.input, dtype)
    made = {"input": input, "axis": shapes.axis, "index": index}
    if op != "gather":
        longest = np.bincount(cells_of(**made).ravel() + 1)[1:].max(initial=1)
        made["updates"] = inputs.values(rng, op, shapes.index, dtype, longest)
    return made | ({"reduce": op} if op in SCATTER_REDUCE else {})

"""Describes each dimension to the kernel that finds cells, and the algorithms that need no more."""

import ctypes
import math
import struct
from typing import Any, NamedTuple

import numpy as np

from shoal._core.algorithm import Algorithm
from shoal._core.dtypes import FLOAT64, INT32
from shoal._core.primitive import Spec
from shoal._core.sizes import Arena
from shoal._cpu.elements import ordered_as, view
from shoal._cpu.jit import kernels_in
from shoal._cpu.threads import parallel
from shoal._ops.histogram.params import Dimension, Histogram, points_of, split

kernel_in = kernels_in(__package__)

# Explicit edges are measured for more samples than this, and than there are edges. Lower shortens
# the searches of smaller calls, and adds the measuring to them.
MIN_MEASURED_SAMPLES = 8192
# More take fewer calls of NumPy, and more cache.
EDGES_AT_A_TIME = 1 << 15
# In bins, far more than the rounding error of a guess.
_MARGIN = 0.25


class Axis(NamedTuple):
    """The bin of x is among the `window` from `(x - low) * scale + shift`, rounded down.

    Without the address of `edges`, the window is at most 2, and edge i is `i * step + low`.
    """

    edges: int
    bins: int
    window: int
    low: float
    high: float
    step: float
    scale: float
    shift: float


RECORD = struct.Struct("4q5d")  # the address of a dimension's first value, and then its `Axis`


def _axis(edges: int, bins: int, low: float, high: float, early: float, late: float) -> Axis:
    """Each edge is from `early` to `late` bins past its place among equal bins."""
    step, spread = (high - low) / bins, late - early + _MARGIN
    window = math.ceil(spread) + 1 if spread < bins - 1 else bins
    return Axis(edges, bins, window, low, high, step, 1 / step if step else 0, -late - _MARGIN)


def _integer_axis(dimension: Dimension) -> Axis:
    return Axis(0, dimension.bins, 1, low=0, high=dimension.bins - 1, step=1, scale=1, shift=0)


def _equal_axis(dimension: Dimension) -> Axis | None:
    """None unless the bins are so wide that rounding moves no edge by `_MARGIN` of one."""
    if dimension.range is None:
        return None
    low, high = dimension.range
    if dimension.step < max(64 * math.ulp(max(-low, high)), 1e-300):
        return None
    return _axis(0, dimension.bins, low, high, -_MARGIN, _MARGIN)


def _explicit_axis(address: int, bins: int, samples: int) -> Axis:
    edges = view(address, bins + 1, FLOAT64)
    ends = edges.item(0), edges.item(bins)
    axis = _axis(address, bins, *ends, -math.inf, math.inf)
    if samples <= max(MIN_MEASURED_SAMPLES, bins):
        return axis
    with np.errstate(all="ignore"):
        offsets = (edges - axis.low) * axis.scale - np.arange(bins + 1)
    return _axis(address, bins, *ends, offsets.min().item(), offsets.max().item())


def _write_edges(address: int, dimension: Dimension) -> int:
    """The arithmetic of `numpy.linspace`, without a second array of that size."""
    assert dimension.range
    bins, (low, high), step = dimension.bins, dimension.range, dimension.step
    edges = view(address, bins + 1, FLOAT64)

    def write(first: int, last: int) -> None:
        with np.errstate(all="ignore"):
            for at in range(first, last, EDGES_AT_A_TIME):
                end = min(at + EDGES_AT_A_TIME, last)
                np.add(np.arange(at, end, dtype=float) * step, low, out=edges[at:end])

    parallel(write, bins, edges.nbytes)
    edges[bins] = high
    return address


class Locator:
    """The kernel that finds cells, and its records. Edges that crowd are written to `arena`."""

    def __init__(self, params: Histogram, sample: Spec, arena: Arena) -> None:
        self._params, self._size = params, sample.dtype.size
        self.count = math.prod(points_of(params, sample.shape))
        self.kernel = kernel_in("cells.find_cells", ordered_as(sample.dtype), params.packed)
        describe = _integer_axis if params.integers else _equal_axis
        self._equal = [describe(dimension) for dimension in params.dimensions]
        self._offsets = [
            arena.take((bins + 1) * FLOAT64.size if ends and not axis else 0)
            for (bins, ends), axis in zip(params.dimensions, self._equal, strict=True)
        ]

    def records(self, workspace: int, operands: tuple[int, ...]) -> ctypes.Array[ctypes.c_char]:
        params = self._params
        samples, edges, _ = split(params, operands)
        records = ctypes.create_string_buffer(RECORD.size * len(edges))
        for at, (dimension, axis) in enumerate(zip(params.dimensions, self._equal, strict=True)):
            if axis is None:
                address = edges[at] or _write_edges(workspace + self._offsets[at], dimension)
                axis = _explicit_axis(address, dimension.bins, self.count)
            values = samples[0] + at * self._size if params.packed else samples[at]
            RECORD.pack_into(records, at * RECORD.size, values, *axis)
        return records


class LocateSamples(Algorithm):
    name, accumulator = "locate", INT32

    def __init__(self, params: Histogram, sample: Spec) -> None:
        self._rank, arena = len(params.dimensions), Arena()
        self._locator = Locator(params, sample, arena)
        self.workspace_bytes = arena.size

    def run(self, queue: Any, workspace: int, *operands: int) -> None:
        locator = self._locator
        records = locator.records(workspace, operands)
        args = operands[-1], 0, ctypes.addressof(records), self._rank
        parallel(locator.kernel, locator.count, locator.count * self._rank * FLOAT64.size, *args)


class EqualEdges(Algorithm):
    name, accumulator = "linspace", FLOAT64

    def __init__(self, dimension: Dimension) -> None:
        self._dimension = dimension

    def run(self, queue: Any, workspace: int, *operands: int) -> None:
        _write_edges(operands[-1], self._dimension)

"""Describes each dimension to the kernel that finds cells, and the algorithms that need no more."""

import ctypes
import math
import struct
from typing import Any, NamedTuple

import numpy as np

from shoal._core.algorithm import Algorithm
from shoal._core.dtypes import FLOAT64, INT32, DType
from shoal._core.sizes import Arena
from shoal._cpu.elements import ordered_as, view
from shoal._cpu.jit import kernels_in
from shoal._cpu.threads import parallel
from shoal._ops.histogram.cpu.edges import write_edges
from shoal._ops.histogram.params import Dimension, Edges, Histogram, points_of, split
from shoal._ops.search.rounding import bound_dtype, is_long, rounded

kernel_in = kernels_in(__package__)

# Explicit edges are measured for more samples than this, and than there are edges. Lower shortens
# the searches of smaller calls, and adds the measuring to them.
MIN_MEASURED_SAMPLES = 8192
# In bins, far more than the rounding error of a guess.
_MARGIN = 0.25


class Axis(NamedTuple):
    """The bin of x is among the `window` from `(x - low) * scale + shift`, rounded down.

    Without the address of `edges`, the window is at most 2, and edge i is `i * step + low`. With
    it, 64-bit integers are compared as such, and for the guess are measured from the first edge. No
    value lies past the first `reach` bins.
    """

    edges: int
    bins: int
    reach: int
    window: int
    low: float
    high: float
    step: float
    scale: float
    shift: float


RECORD = struct.Struct("5q5d")  # the address of a dimension's first value, and then its `Axis`


def _axis(edges: int, bins: int, low: float, high: float, early: float, late: float) -> Axis:
    """Each edge is from `early` to `late` bins past its place among equal bins."""
    step, spread = (high - low) / bins, late - early + _MARGIN
    window = math.ceil(spread) + 1 if spread < bins - 1 else bins
    return Axis(
        edges, bins, bins, window, low, high, step, 1 / step if step else 0, -late - _MARGIN
    )


def _integer_axis(dimension: Dimension) -> Axis:
    bins = dimension.bins
    return Axis(0, bins, bins, 1, low=0, high=bins - 1, step=1, scale=1, shift=0)


def _equal_axis(dimension: Dimension) -> Axis | None:
    """None unless the bins are so wide that rounding moves no edge by `_MARGIN` of one."""
    if dimension.range is None:
        return None
    low, high = dimension.range
    if dimension.step < max(64 * math.ulp(max(-low, high)), 1e-300):
        return None
    return _axis(0, dimension.bins, low, high, -_MARGIN, _MARGIN)


def _explicit_axis(edges: Any, value: DType, samples: int) -> tuple[Axis, Any]:
    """Also gives the array at its address, which has the `bound_dtype` of the values."""
    bins = reach = len(edges) - 1
    if edges.dtype != bound_dtype(value).name:
        edges, below, above = rounded(edges, value, np.arange(bins + 1) < bins)
        if below[-1] or above[0]:
            edges[0], edges[-1] = 1, 0  # which drops every value
        reach = max(bins - int(above[:-1].sum()), 1)  # the other bins lie beyond the type
        edges[reach] = edges[-1]
    address, ends = edges.ctypes.data, (edges.item(0), edges.item(reach))
    low, high = (0, max(ends[1] - ends[0], 0)) if is_long(value) else ends
    axis = _axis(address, reach, low, high, -math.inf, math.inf)
    if samples > max(MIN_MEASURED_SAMPLES, bins):
        with np.errstate(all="ignore"):
            past = edges[: reach + 1] - edges[0]
            past = past.view("uint64") if is_long(value) else past
            offsets = past * axis.scale - np.arange(reach + 1)
        axis = _axis(address, reach, low, high, offsets.min().item(), offsets.max().item())
    return axis._replace(bins=bins), edges


class Locator:
    """The kernel that finds cells, and its records. Edges that crowd are written to `arena`."""

    def __init__(self, params: Histogram, inputs: tuple[Any, ...], arena: Arena) -> None:
        (sample, *_), edges, _ = split(params, inputs)
        self._params, self._value = params, sample.dtype
        self._edge_dtypes = [each.dtype if each else FLOAT64 for each in edges]
        self.count = math.prod(points_of(params, sample.shape))
        self.kernel = kernel_in("cells.find_cells", ordered_as(sample.dtype), params.packed)
        describe = _integer_axis if params.integers else _equal_axis
        self._equal = [describe(dimension) for dimension in params.dimensions]
        self._offsets = [
            arena.take((bins + 1) * FLOAT64.size if ends and not axis else 0)
            for (bins, ends), axis in zip(params.dimensions, self._equal, strict=True)
        ]

    def records(self, workspace: int, operands: tuple[int, ...]) -> tuple[int, list[Any]]:
        """Their address, and the memory to keep for as long as the kernel reads them."""
        params, size = self._params, self._value.size
        samples, edges, _ = split(params, operands)
        records = ctypes.create_string_buffer(RECORD.size * len(edges))
        kept = [records]
        for at, (dimension, axis) in enumerate(zip(params.dimensions, self._equal, strict=True)):
            if axis is None:
                address = edges[at] or write_edges(workspace + self._offsets[at], Edges(dimension))
                given = view(address, dimension.bins + 1, self._edge_dtypes[at])
                axis, bounds = _explicit_axis(given, self._value, self.count)
                kept.append(bounds)
            values = samples[0] + at * size if params.packed else samples[at]
            RECORD.pack_into(records, at * RECORD.size, values, *axis)
        return ctypes.addressof(records), kept


class LocateSamples(Algorithm):
    name, accumulator = "locate", INT32

    def __init__(self, params: Histogram, inputs: tuple[Any, ...]) -> None:
        self._rank, arena = len(params.dimensions), Arena()
        self._locator = Locator(params, inputs, arena)
        self.workspace_bytes = arena.size

    def run(self, queue: Any, workspace: int, *operands: int) -> None:
        locator = self._locator
        records, _kept = locator.records(workspace, operands)
        args = operands[-1], 0, records, self._rank
        parallel(locator.kernel, locator.count, locator.count * self._rank * FLOAT64.size, *args)

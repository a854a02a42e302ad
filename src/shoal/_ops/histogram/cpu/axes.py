"""Describes each dimension to the kernel that finds cells, and the algorithms that need no more."""

from math import prod
from typing import Any

from shoal._core.algorithm import Algorithm
from shoal._core.dtypes import FLOAT64, INT32
from shoal._core.sizes import Arena
from shoal._ops.histogram.cpu.edges import EqualEdges
from shoal._ops.histogram.cpu.kernels import cells
from shoal._ops.histogram.cpu.scalars import (
    FLOAT,
    INFINITY,
    ONE,
    SIGN,
    SIGNED,
    at_most,
    beyond,
    from_signed,
    from_unsigned,
    in_order,
    kind_of,
    less,
    minus,
    over,
    plus,
    rounded,
    times,
)
from shoal._ops.histogram.op import (
    Dimension,
    Edges,
    FloatRange,
    Histogram,
    bits_of_float,
    points_shape,
    split_operands,
)
from shoal._ops.search.rounding import lossless_dtype
from shoal._runtime.cpu.elements import compare_dtype
from shoal._runtime.cpu.jit import Kernel
from shoal._runtime.cpu.queue import Queue
from shoal._runtime.native import Native, Word
from shoal._runtime.symbols import sym_max, sym_min

# Explicit edges are measured for more samples than this, and than there are edges. Lower shortens
# the searches of smaller calls, and adds the measuring to them.
MIN_MEASURED_SAMPLES = 8192
# In bins, far more than the rounding error of a guess.
_MARGIN = bits_of_float(0.25)
# Equal bins are searched as explicit ones if the margin of their formula is more than this.
_CROWDED = bits_of_float(1 / 64)

# The record of a dimension, which starts with the address of its first value. The last five are
# floats. The bin of x is among the `window` from `(x - low) * scale + shift`, rounded down.
#
# Without the address of `edges`, the window is at most 2, and edge i is `i * step + low`. With it,
# 64-bit integers are compared as such, and for the guess are measured from the first edge. No value
# lies past the first `reach` bins.
_EDGES, _BINS, _REACH, _WINDOW, _LOW, _HIGH, _STEP, _SCALE, _SHIFT, RECORD_WORDS = range(1, 11)


def _computed(dimension: Dimension, integers: bool) -> tuple[int, ...] | None:
    """The record from the window on, if the kernel needs no edges."""
    bins, span = dimension
    if integers:
        return 1, 0, 0, ONE, ONE, 0
    if not isinstance(span, FloatRange) or span.double.margin > _CROWDED:
        return None
    return sym_min(bins, 2), span.low, span.high, span.step, span.double.scale, bits_of_float(-0.5)


@Native
def _describe_integers(record: Word) -> None:
    record[_HIGH] = from_signed(record[_BINS] - 1)


@Native
def _round_edges(record: Word, given: Word, kind: Word, bounds: Word) -> None:
    """Replace edges of the `given` kind by `bounds` of another, which may overwrite them."""
    edges, bins, reach = record[_EDGES], record[_BINS], 1
    drops = beyond(edges[bins], given, kind) < 0 or beyond(edges[0], given, kind) > 0
    for at in range(bins + 1):
        reach += at > 0 and at < bins and beyond(edges[at], given, kind) <= 0
        bounds[at] = rounded(edges[at], given, kind, at < bins)
    if drops:
        bounds[0], bounds[bins] = 1, 0  # which drops every value
    record[_EDGES], record[_REACH], bounds[reach] = bounds, reach, bounds[bins]


@Native
def _describe_edges(record: Word, kind: Word, measures: Word) -> None:
    """Each edge is from `early` to `late` bins past its place among equal bins."""
    edges, reach = record[_EDGES], record[_REACH]
    low, high = edges[0], edges[reach]
    if kind != FLOAT:
        low, high = 0, from_unsigned(high - low) if in_order(low, high, kind) else 0
    scale, early, late = over(from_signed(reach), minus(high, low)), 0, 0 if measures else INFINITY
    for at in range((reach + 1) * measures):
        past = minus(edges[at], low) if kind == FLOAT else from_unsigned(edges[at] - edges[0])
        offset = minus(times(past, scale), from_signed(at))
        if less(offset, early):
            early = offset
        if not at_most(offset, late):
            late = offset if less(offset, INFINITY) else INFINITY
    spread, record[_WINDOW] = plus(minus(late, early), _MARGIN), reach
    if less(spread, from_signed(reach - 1)):
        record[_WINDOW] = rounded(spread, FLOAT, SIGNED, True) + 1
    record[_LOW], record[_HIGH], record[_SCALE] = low, high, scale
    record[_SHIFT] = plus(late, _MARGIN) ^ SIGN


class Locator:
    """The kernel that finds cells, and its records. Edges that it must make go to `arena`."""

    def __init__(self, params: Histogram, inputs: tuple[Any, ...], arena: Arena) -> None:
        (sample, *_), edges, _ = split_operands(params, inputs)
        self._params, self._size = params, sample.dtype.size
        self._kind = kind_of(lossless_dtype(sample.dtype))
        self.count = prod(points_shape(params, sample.shape))
        self.kernel = Kernel(cells.find_cells, compare_dtype(sample.dtype), params.packed)
        self._axes = []
        for dimension, given in zip(params.dimensions, edges, strict=True):
            computed = _computed(dimension, params.integers)
            kind = kind_of(given.dtype) if given else FLOAT
            makes = not (computed or (given and kind == self._kind))
            offset = arena.take((dimension.bins + 1) * FLOAT64.size * makes)
            self._axes.append((dimension, computed, kind, offset))

    def records(self, queue: Queue, workspace: int, operands: tuple[int, ...]) -> Word:
        """Their address."""
        samples, edges, _ = split_operands(self._params, operands)
        words: list[int] = []
        for at, ((bins, _), computed, _, offset) in enumerate(self._axes):
            words += [samples[0] + at * self._size if self._params.packed else samples[at]]
            address = 0 if computed else edges[at] or workspace + offset
            words += [address, bins, bins, *(computed or [0] * (RECORD_WORDS - _WINDOW))]
        records = queue.program.words(words)
        for at, (dimension, computed, kind, offset) in enumerate(self._axes):
            record = records + at * RECORD_WORDS * FLOAT64.size
            if self._params.integers:
                queue.call(_describe_integers, record)
            if computed:
                continue
            if not edges[at]:
                EqualEdges(Edges(dimension)).run(queue, 0, workspace + offset)
            if kind != self._kind:
                queue.call(_round_edges, record, kind, self._kind, workspace + offset)
            measures = self.count > sym_max(MIN_MEASURED_SAMPLES, dimension.bins)
            queue.call(_describe_edges, record, self._kind, measures)
        return records


class LocateSamples(Algorithm):
    name, accumulator = "locate", INT32

    def __init__(self, params: Histogram, inputs: tuple[Any, ...]) -> None:
        self._rank, arena = len(params.dimensions), Arena()
        self._locator = Locator(params, inputs, arena)
        self.workspace_bytes = arena.size

    def run(self, queue: Queue, workspace: int, *operands: int) -> None:
        locator = self._locator
        args = operands[-1], 0, locator.records(queue, workspace, operands), self._rank
        traffic = locator.count * self._rank * FLOAT64.size
        queue.parallel(locator.kernel, locator.count, traffic, *args)

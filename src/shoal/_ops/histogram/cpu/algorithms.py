"""The CPU's privatized histogram, and the setup of the kernel that finds each sample's bin.

Each slice of samples is cut into parts. Every part is counted into a private histogram, and those
are added in order. If they would be too large, each thread instead reads all samples and counts one
range of the bins, which does not change the order in which a bin receives its samples.
"""

from math import prod
from typing import Any

from shoal._core.algorithm import Algorithm
from shoal._core.dtypes import FLOAT64, INT32, INT64
from shoal._core.options import current_options
from shoal._core.sizes import Arena
from shoal._ops.histogram import op
from shoal._ops.histogram.cpu import edges
from shoal._ops.histogram.cpu.kernels import count, locate
from shoal._ops.histogram.op import (
    Dimension,
    Histogram,
    bits_of_float,
    points_shape,
    split_operands,
)
from shoal._ops.search.rounding import lossless_dtype
from shoal._runtime.cpu.elements import bits_dtype, compare_dtype
from shoal._runtime.cpu.jit import Kernel
from shoal._runtime.cpu.queue import Queue
from shoal._runtime.native import Native, Word
from shoal._runtime.native.instructions import Instruction
from shoal._runtime.symbols import sym_max, sym_min

# The fewest bins that get their own thread. Fewer gain less than rereading the samples costs.
MIN_RANGE_BINS = 1 << 18
# The spacing of explicit edges is measured if there are more samples than this, and than edges. A
# lower limit shortens the searches of smaller calls, but adds the cost of measuring to them.
MIN_MEASURED_SAMPLES = 8192
# Equal bins are searched like explicit ones if the margin of their formula exceeds this.
_MAX_MARGIN = bits_of_float(1 / 64)


class PrivatizedHistogram(Algorithm):
    """Cuts each slice into `parts`. Unless they are `fixed`, there is at most one for a thread."""

    name = "tally"

    def __init__(self, params: Histogram, inputs: tuple[Any, ...], parts: int, fixed: bool) -> None:
        sample, weights = inputs[0], inputs[-1]
        self._params, self._parts, self._fixed = params, parts, fixed
        self.accumulator = total = params.output_dtype(weights)
        self.deterministic = fixed or not total.is_float or parts == 1
        *batch, length = points_shape(params, sample.shape)
        slices, bins = prod(batch), params.total_bins
        self._sizes = slices, length, bins

        part, arena = Arena(), Arena()
        part.take(slices * bins * total.size)
        self._maxima_offset = part.take(slices * INT64.size * params.with_max)
        self._part_bytes = part.size
        arena.take((parts - 1) * part.size)
        self._locator = None if params.integers else Locator(params, inputs, arena)
        self.workspace_bytes = arena.size

        self._traffic = slices * (length * len(params.dimensions) + bins) * INT64.size
        index, weight = sample.dtype if params.integers else None, weights and weights.dtype
        added = bits_dtype(total) if weights and not total.is_float else total  # unsigned sums wrap
        self._add = Kernel(
            count.add_samples, index, weight and compare_dtype(weight), added, params.with_max
        )

    def run(self, queue: Queue, workspace: int, *operands: int) -> None:
        params, (slices, _, bins) = self._params, self._sizes
        samples, edges, weights = split_operands(params, operands)
        sums, maxima = operands[-2:] if params.with_max else (operands[-1], 0)
        threads = current_options().threads
        parts = self._parts if self._fixed else sym_min(self._parts, threads)
        ranges = sym_max(sym_min(threads // (slices * parts), bins // MIN_RANGE_BINS), 1)
        locating = 0, 0, 0
        if self._locator:
            records = self._locator.records(queue, workspace, operands)
            locating = queue.address(self._locator.kernel), records, len(edges)
        outputs = sums, maxima, workspace, self._part_bytes, self._maxima_offset
        args = samples[0], weights, *outputs, *self._sizes, parts, ranges, *locating
        queue.parallel(self._add, parts * slices * ranges, self._traffic, *args)
        if parts > 1:
            total, others = self.accumulator, (parts - 1, self._part_bytes)
            adding = sums, workspace, *others, total.size, total.is_float
            traffic = parts * slices * bins * total.size
            queue.parallel(_merge_histograms, slices * bins, traffic, *adding)
            if maxima:
                queue.call(_merge_maxima, slices, maxima, workspace + self._maxima_offset, *others)


def _adding(element: str, operation: str = "add") -> Instruction:
    """Return an instruction that adds the element at its second address to that at its first."""
    return Instruction(
        "{r}p = inttoptr i64 {0} to ptr; {r}q = inttoptr i64 {1} to ptr; "
        f"{{r}}a = load {element}, ptr {{r}}p; {{r}}b = load {element}, ptr {{r}}q; "
        f"{{r}}c = {operation} {element} {{r}}a, {{r}}b; store {element} {{r}}c, ptr {{r}}p"
    )


_add_int32, _add_int64, _add_float64 = _adding("i32"), _adding("i64"), _adding("double", "fadd")


@Native
def _merge_histograms(
    first: Word,
    last: Word,
    sums: Word,
    private: Word,
    others: Word,
    stride: Word,
    size: Word,
    is_float: Word,
) -> None:
    """Add the bins [first, last) of the private histograms, in order, to the output."""
    for part in range(others):
        hist = private + part * stride
        if is_float:
            for at in range(first, last):
                _add_float64(sums + 8 * at, hist + 8 * at)
        elif size == 8:
            for at in range(first, last):
                _add_int64(sums + 8 * at, hist + 8 * at)
        else:
            for at in range(first, last):
                _add_int32(sums + 4 * at, hist + 4 * at)


@Native
def _merge_maxima(slices: Word, maxima: Word, private: Word, others: Word, stride: Word) -> None:
    for part in range(others):
        own = private + part * stride
        for at in range(slices):
            if own[at] > maxima[at]:
                maxima[at] = own[at]


def _closed_form(dimension: Dimension, integers: bool) -> tuple[int, ...] | None:
    """Return a record's words from WINDOW on, or None if the kernel needs the edges."""
    bins, span = dimension
    if integers:
        return 1, 0, 0, edges.ONE, edges.ONE, 0
    if not isinstance(span, op.FloatRange) or span.double.margin > _MAX_MARGIN:
        return None
    return sym_min(bins, 2), span.low, span.high, span.step, span.double.scale, bits_of_float(-0.5)


class Locator:
    """The kernel that finds bins, and its records. Edges that must be made go in `arena`."""

    def __init__(self, params: Histogram, inputs: tuple[Any, ...], arena: Arena) -> None:
        (sample, *_), explicit, _ = split_operands(params, inputs)
        self._params, self._size = params, sample.dtype.size
        self._kind = edges.kind_of(lossless_dtype(sample.dtype))
        self.count = prod(points_shape(params, sample.shape))
        self.kernel = Kernel(locate.find_bins, compare_dtype(sample.dtype), params.packed)
        self._axes = []
        for dimension, given in zip(params.dimensions, explicit, strict=True):
            closed_form = _closed_form(dimension, params.integers)
            kind = edges.kind_of(given.dtype) if given else edges.FLOAT
            makes = not (closed_form or (given and kind == self._kind))
            offset = arena.take((dimension.bins + 1) * FLOAT64.size * makes)
            self._axes.append((dimension, closed_form, kind, offset))

    def records(self, queue: Queue, workspace: int, operands: tuple[int, ...]) -> Word:
        """Write a record for each dimension, and return the address of the first."""
        samples, explicit, _ = split_operands(self._params, operands)
        words: list[int] = []
        for at, ((bins, _), closed_form, _, offset) in enumerate(self._axes):
            words += [samples[0] + at * self._size if self._params.packed else samples[at]]
            address = 0 if closed_form else explicit[at] or workspace + offset
            unknown = [0] * (edges.RECORD_WORDS - edges.WINDOW)
            words += [address, bins, bins, *(closed_form or unknown)]
        records = queue.program.words(words)
        for at, (dimension, closed_form, kind, offset) in enumerate(self._axes):
            record = records + at * edges.RECORD_WORDS * FLOAT64.size
            if self._params.integers:
                queue.call(edges.describe_integers, record)
            if closed_form:
                continue
            if not explicit[at]:
                edges.EqualEdges(op.Edges(dimension)).run(queue, 0, workspace + offset)
            if kind != self._kind:
                queue.call(edges.round_edges, record, kind, self._kind, workspace + offset)
            measures = self.count > sym_max(MIN_MEASURED_SAMPLES, dimension.bins)
            queue.call(edges.describe_edges, record, self._kind, measures)
        return records


class LocateSamples(Algorithm):
    """Writes the flat bin of each sample."""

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

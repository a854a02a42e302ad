"""The CPU's privatized histogram, and the setup of the kernel that finds each sample's bin.

Each slice of samples is cut into parts. Every part is counted into a private histogram, and those
are added in order. If they would be too large, each thread instead reads all samples and counts one
range of the bins, which does not change the order in which a bin receives its samples.
"""

from collections.abc import Iterator
from math import prod
from typing import Any

from shoal._core.algorithm import Algorithm, DeviceProps
from shoal._core.dtypes import FLOAT64, INT32, INT64, bits_dtype
from shoal._core.options import current_options
from shoal._core.sizes import Arena, ceil_div, prev_power_of_2
from shoal._ops.histogram import op
from shoal._ops.histogram.cpu import edges
from shoal._ops.histogram.cpu.edges import add
from shoal._ops.histogram.cpu.kernels import count, locate
from shoal._ops.histogram.op import Dimension, Histogram, bits_of_float
from shoal._ops.search.rounding import lossless_dtype
from shoal._runtime.cpu.elements import compare_dtype
from shoal._runtime.cpu.jit import Kernel
from shoal._runtime.cpu.queue import Queue
from shoal._runtime.native import Native, Word
from shoal._runtime.native.instructions import Instruction
from shoal._runtime.symbols import sym_max, sym_min

# More parts keep more threads busy, but leave more private histograms to clear and add up.
MAX_PARTS = 64
MIN_PART_SAMPLES = 1 << 13
MAX_PRIVATE_BYTES = 1 << 26
# The samples that a part needs for each bin. The first holds if parts are limited to the number of
# threads, and the second if they are fixed, so that sums have the same bits with any such number.
MIN_LOAD, MIN_FIXED_LOAD = 2, 16
# The fewest bins that get their own thread. Fewer gain less than rereading the samples costs.
MIN_RANGE_BINS = 1 << 18
# The spacing of explicit edges is measured if there are more samples than this, and than edges. A
# lower limit shortens the searches of smaller calls, but adds the cost of measuring to them.
MIN_MEASURED_SAMPLES = 8192
# Equal bins are searched like explicit ones if the margin of their formula exceeds this.
_MAX_MARGIN = bits_of_float(1 / 64)


@op.HISTOGRAM.register("cpu")
def histogram(props: DeviceProps, params: Histogram, *inputs: Any) -> Iterator[Algorithm]:
    slices, length, bins = params.sizes(inputs[0])
    bins = sym_max(bins, 1) * params.channels
    fitting = 1 + MAX_PRIVATE_BYTES // (slices * bins * INT64.size)
    most = sym_min(ceil_div(MAX_PARTS, slices), fitting)

    def parts(load: int) -> int:
        """Return a power of two, which the usual numbers of threads share evenly."""
        count = sym_min(most, length // sym_max(MIN_PART_SAMPLES, load * bins))
        return prev_power_of_2(sym_max(count, 1))

    yield PrivatizedHistogram(props, params, inputs, parts(MIN_LOAD), fixed=False)
    yield PrivatizedHistogram(props, params, inputs, parts(MIN_FIXED_LOAD), fixed=True)
    yield PrivatizedHistogram(props, params, inputs, 1, fixed=True)


class PrivatizedHistogram(Algorithm):
    """Cuts each slice into `parts`. Unless they are `fixed`, there is at most one for a thread."""

    name = "tally"

    def __init__(
        self, props: DeviceProps, params: Histogram, inputs: Any, parts: int, fixed: bool
    ) -> None:
        sample, weights = inputs[0], inputs[-1]
        self._params, self._parts, self._fixed = params, parts, fixed
        self.accumulator = total = params.output_dtype(weights)
        self.deterministic = fixed or not total.is_float or parts == 1
        self._sizes = slices, length, bins = params.sizes(sample)

        # The workspace holds each private histogram with its maxima, and then the locator's edges.
        part = Arena()
        part.take(slices * bins * params.channels * total.size)
        self._maxima_offset = part.take(slices * INT64.size * params.with_max)
        self._part_bytes, self._edges_offset = part.size, (parts - 1) * part.size
        self._locator = None if params.integers else Locator(props, params, *inputs)
        edge_bytes = self._locator.workspace_bytes if self._locator else 0
        self.workspace_bytes = self._edges_offset + edge_bytes

        self._traffic = (
            slices * (length * len(params.dimensions) + bins * params.channels) * INT64.size
        )
        index = sample.dtype if params.integers else None
        weight = weights and compare_dtype(weights.dtype)
        added = bits_dtype(total) if weights and not total.is_float else total  # unsigned sums wrap
        switches = params.with_max, params.components, params.squares
        self._add = Kernel(count.add_samples, index, weight, added, *switches)

    def run(self, queue: Queue, workspace: int, *operands: int) -> None:
        params, (slices, _, bins) = self._params, self._sizes
        samples, edges, weights = params.split(operands)
        sums, maxima = operands[-2:] if params.with_max else (operands[-1], 0)
        threads = current_options().threads
        parts = self._parts if self._fixed else queue.count_parts(self._parts, self._traffic)
        ranges = sym_max(sym_min(threads // (slices * parts), bins // MIN_RANGE_BINS), 1)
        locating = 0, 0, 0
        if self._locator:
            records = self._locator.records(queue, workspace + self._edges_offset, operands)
            locating = queue.address(self._locator.kernel), records, len(edges)
        outputs = sums, maxima, workspace, self._part_bytes, self._maxima_offset
        args = samples[0], weights, *outputs, *self._sizes, parts, ranges, *locating
        queue.parallel(self._add, parts * slices * ranges, self._traffic, *args)
        if self._parts > 1:
            with queue.program.when(parts - 1):
                self._merge(queue, workspace, sums, maxima, parts)

    def _merge(self, queue: Queue, workspace: int, sums: int, maxima: int, parts: int) -> None:
        total, program, (slices, _, bins) = self.accumulator, queue.program, self._sizes
        adding = sums, workspace, parts - 1, self._part_bytes, total.size, total.is_float
        size = slices * bins * self._params.channels
        queue.parallel(_merge_histograms, size, parts * size * total.size, *adding)
        if maxima:
            with program.loop(slices) as at:
                first, rest = maxima + 8 * at, workspace + self._maxima_offset + 8 * at
                greatest = queue.fold(sym_max, rest, parts - 1, self._part_bytes // 8)
                program.store(first, sym_max(program.load(first), greatest))


# Adds the int32 at its second address to that at its first.
_add_int32 = Instruction(
    "{r}p = inttoptr i64 {0} to ptr; {r}q = inttoptr i64 {1} to ptr; {r}a = load i32, ptr {r}p; "
    "{r}b = load i32, ptr {r}q; {r}c = add i32 {r}a, {r}b; store i32 {r}c, ptr {r}p"
)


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
                sums[at] = add(sums[at], hist[at])
        elif size == 8:
            for at in range(first, last):
                sums[at] += hist[at]
        else:
            for at in range(first, last):
                _add_int32(sums + 4 * at, hist + 4 * at)


def _closed_form(dimension: Dimension, integers: bool) -> tuple[int, ...] | None:
    """Return a record's words from FRACTION_BITS on, or None if the kernel needs the edges."""
    bins, span = dimension
    if integers:
        return 0, 1, 0, 0, edges.ONE, edges.ONE, 0
    if not isinstance(span, op.FloatRange) or span.double.margin > _MAX_MARGIN:
        return None
    exact_bits = 1022 - span.double.margin // 2**52  # from the margin's biased exponent
    fraction_bits = sym_min(exact_bits, 30 - bins.bit_length())
    reals = span.low, span.high, span.step, span.double.scale, bits_of_float(-0.5)
    return fraction_bits, sym_min(bins, 2), *reals


@op.LOCATE.register("cpu")
class Locator(Algorithm):
    """Writes the flat bin of each sample. Edges that must be computed go in the workspace."""

    name, accumulator = "locate", INT32

    def __init__(self, props: DeviceProps, params: Histogram, *inputs: Any) -> None:
        (sample, *_), explicit, _ = params.split(inputs)
        self._props, self._params, self._size = props, params, sample.dtype.size
        self._kind = edges.kind_of(lossless_dtype(sample.dtype))
        self._count = prod(params.points_shape(sample))
        self.kernel = Kernel(
            locate.find_bins, compare_dtype(sample.dtype), params.packed, params.flow
        )
        self._axes, arena = [], Arena()
        for dimension, given in zip(params.dimensions, explicit, strict=True):
            closed_form = _closed_form(dimension, params.integers)
            kind = edges.kind_of(given.dtype) if given else edges.FLOAT
            computed = not (closed_form or (given and kind == self._kind))
            offset = arena.take((dimension.bins + 1) * FLOAT64.size * computed)
            self._axes.append((dimension, closed_form, kind, offset))
        self.workspace_bytes = arena.size

    def run(self, queue: Queue, workspace: int, *operands: int) -> None:
        records, rank = self.records(queue, workspace, operands), len(self._axes)
        traffic = self._count * rank * FLOAT64.size
        queue.parallel(self.kernel, self._count, traffic, operands[-1], 0, records, rank)

    def records(self, queue: Queue, workspace: int, operands: tuple[int, ...]) -> Word:
        """Write a record for each dimension, and return the address of the first."""
        samples, explicit, _ = self._params.split(operands)
        words: list[int] = []
        for at, ((bins, _), closed_form, _, offset) in enumerate(self._axes):
            words += [samples[0] + at * self._size if self._params.packed else samples[at]]
            address = 0 if closed_form else explicit[at] or workspace + offset
            unknown = [0] * (edges.RECORD_WORDS - edges.FRACTION_BITS)
            words += [address, bins, bins, 0, bins + 1, *(closed_form or unknown)]
        records = queue.program.words(words)
        for at, (dimension, closed_form, kind, offset) in enumerate(self._axes):
            record = records + at * edges.RECORD_WORDS * FLOAT64.size
            if self._params.integers:
                queue.call(edges.describe_integers, record)
            if closed_form:
                continue
            if not explicit[at]:
                edges.WriteEdges(self._props, op.Edges(dimension)).run(queue, 0, workspace + offset)
            if kind != self._kind:
                queue.call(edges.round_edges, record, kind, self._kind, workspace + offset)
            measures = self._count > sym_max(MIN_MEASURED_SAMPLES, dimension.bins)
            queue.call(edges.describe_edges, record, self._kind, measures)
        return records

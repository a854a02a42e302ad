"""The CPU algorithms that reduce segments, and the choice among them."""

from abc import abstractmethod
from collections.abc import Iterator
from typing import Any, NamedTuple

from shoal._core.arrays import Spec
from shoal._core.dtypes import (
    FLOAT32,
    FLOAT64,
    INT64,
    UINT8,
    DType,
    bits_dtype,
    counter_dtype,
    identity_of,
    scalar_bits,
)
from shoal._core.sizes import Arena, ceil_div, prev_power_of_2
from shoal._ops.grouping.cpu import RadixSortIds
from shoal._ops.grouping.cpu.base import SegmentAlgorithm
from shoal._ops.grouping.cpu.kernels import ids as ids_kernels
from shoal._ops.grouping.op import Group, is_ordered
from shoal._ops.segment.cpu import arguments
from shoal._ops.segment.cpu.arguments import FusedLoad, Inputs, Outputs, Sizes, Transform, Variant
from shoal._ops.segment.cpu.kernels import gradients, missing, sorted, unsorted
from shoal._ops.segment.cpu.moments import Moments, suits_moments
from shoal._ops.segment.op import Reduce, num_rows_of, width_of, working_dtype
from shoal._runtime.cpu.elements import (
    MARKED,
    accumulator_dtype,
    compare_dtype,
    has_exponent,
    missing_mark,
    reduce_dtype,
)
from shoal._runtime.cpu.jit import Kernel
from shoal._runtime.cpu.queue import Queue
from shoal._runtime.cpu.tuning import MAX_FLOAT32_TERMS, MIN_PREFETCHED_BYTES
from shoal._runtime.symbols import sym_max, sym_min

# The memory traffic that takes as long as starting a row, as ending a segment, and as one `exp`.
ROW_BYTES, SEGMENT_BYTES, EXP_BYTES = 8, 48, 8
# More chunks of sorted rows keep more threads busy, but each leaves two carry-outs to merge.
MAX_CHUNKS = 128
MIN_CHUNK_ROWS = 256
MIN_CHUNK_ELEMENTS = 1 << 14
# Unsorted rows up to this width are split into parts with privatized accumulators. Wider rows repay
# the alternative, in which every thread reads all the ids to find the rows of its own segments.
MAX_NARROW_WIDTH = 16
# Rows up to twice that width are also privatized, if segments have this many rows on average.
MIN_WIDE_ROWS_PER_SEGMENT = 16
# More parts keep more threads busy, but each has accumulators to clear and to merge. Their flags
# for non-empty segments are added in one byte.
MAX_PARTS = 16
MIN_PART_ROWS = 1 << 17
MIN_PART_ROWS_PER_SEGMENT = 6
# A part may have fewer rows if it has this many elements, and this many rows for each segment.
MIN_SMALL_PART_ELEMENTS = 1 << 15
MIN_SMALL_PART_ROWS_PER_SEGMENT = 48
# Accumulators of this size miss the cache, so even narrow rows are better read in sorted order.
MIN_UNCACHED_BYTES = 1 << 22
# Sorting one row costs as much as clearing and then rounding this many bytes of wide accumulators.
SORTING_BYTES_PER_ROW = 24
# Float32 accumulators must count rows to know when to flush. They still beat float64 ones from this
# width on, and below this many rows per segment.
MIN_FLUSHED_WIDTH = 8
FEW_ROWS_PER_SEGMENT = 4
# The mantissas and exponents of a product fit in registers up to this many lanes.
MAX_SCALED_LANES = 16
# So do the totals and the marks of a reduction that leaves out missing elements.
MAX_MARKED_LANES = 32
# From this width on, the rows of such a reduction repay a search for neighbours in their segment.
MIN_STACKED_WIDTH = 256


class Problem(NamedTuple):
    params: Reduce
    data: Spec
    ids: Spec
    row_indices: Spec | None = None
    weights: Spec | None = None
    transform: Transform | None = None

    @property
    def result(self) -> DType:
        return self.params.dtype or self.data.dtype

    @property
    def working(self) -> DType:
        """The dtype in which rows are weighted. Integers wrap, so the result's is wide enough."""
        if has_exponent(self.params.op, self.result):
            return FLOAT64  # It holds the exact product of a narrower element and its weight.
        weights = self.weights.dtype if self.weights else None
        return working_dtype(self.result, weights) if self.result.is_float else self.result

    @property
    def aux_bytes(self) -> int:
        """The size of the position or the exponent that is kept beside each total."""
        aux = INT64 if has_exponent(self.params.op, self.result) else self.params.index_dtype
        return aux.size if aux else 0

    @property
    def kernel_op(self) -> str:
        """The kernels' reduction. A marked sum or mean returns its counts as `positions`."""
        op, marked = self.params.op, self.params.skip_nan and self.params.index_dtype
        return f"marked_{op}" if marked and op != "prod" else op

    def with_params(self, **changes: Any) -> "Problem":
        return self._replace(params=self.params._replace(**changes))


def candidates(problem: Problem) -> Iterator["Reduction"]:
    """Yield the algorithms for `problem`, the fastest first."""
    params, data, _, *fused = problem
    if params.op == "count":
        problem = problem.with_params(op="sum")._replace(transform="one")
    elif problem.result.kind == "bool" and data.dtype.kind != "bool":
        problem = problem._replace(transform="nonzero")
    elif params.op == "mean" and not any(fused) and suits_moments(params, data):
        yield ScalarMean(problem)
    yield from _skipping(problem) if params.skip_nan else _by_layout(problem)


def num_parts(num_rows: int, num_segments: int, rows_per_segment: int, width: int = 1) -> int:
    """Return the number of private tables. Threads can share a power of two evenly."""
    small = sym_max(
        MIN_SMALL_PART_ELEMENTS // width, MIN_SMALL_PART_ROWS_PER_SEGMENT * num_segments
    )
    part_rows = sym_max(sym_min(small, MIN_PART_ROWS), rows_per_segment * num_segments)
    return min(prev_power_of_2(num_rows // part_rows) or 1, MAX_PARTS)


def _skipping(problem: Problem) -> Iterator["Reduction"]:
    params, result = problem.params, compare_dtype(problem.result)
    identity = scalar_bits(identity_of(params.op, result), result, "data")
    has_positions = params.index_dtype and params.op != "prod"
    if params.fill == identity and params.op != "mean" and not has_positions:
        return _by_layout(problem)  # A column without a valid element keeps the identity.
    counter = counter_dtype(num_rows_of(problem.data, problem.row_indices))
    if params.op == "prod":  # Its exponents leave no room for marks, so it counts in a second pass.
        count = problem.with_params(op="count", fill=0, index_dtype=None, dtype=counter)
        counting = next(candidates(count._replace(weights=None)))
        return (FillMissing(problem, each, counter, counting) for each in _by_layout(problem))
    mark = params.index_dtype or counter
    marked = _by_layout(problem.with_params(index_dtype=mark))
    return (FillMissing(problem, each, mark) for each in marked)


def _by_layout(problem: Problem) -> Iterator["Reduction"]:
    op, (_, order, num_segments, fill, *_) = problem.kernel_op, problem.params
    accumulator = accumulator_dtype(problem.params.op, problem.working)
    width, num_rows = width_of(problem.data), num_rows_of(problem.data, problem.row_indices)
    narrow = width <= MAX_NARROW_WIDTH
    accumulator_bytes = num_segments * width * (accumulator.size + problem.aux_bytes)
    uncached = accumulator_bytes >= MIN_UNCACHED_BYTES
    if is_ordered(order) or (order == "grouped" and (uncached or not narrow)):
        yield SortedReduce(problem, accumulator)
        return

    max_parts = num_parts(num_rows, num_segments, MIN_PART_ROWS_PER_SEGMENT, sym_max(width, 1))
    long_segments = num_rows >= MIN_WIDE_ROWS_PER_SEGMENT * num_segments
    privatized = narrow or (long_segments and width <= 2 * MAX_NARROW_WIDTH)
    few_rows = num_rows < FEW_ROWS_PER_SEGMENT * num_segments
    adds = op == "mean" or (op == "sum" and not fill)
    flushes = adds and problem.working is FLOAT32 and (few_rows or width >= MIN_FLUSHED_WIDTH)
    for total in (FLOAT32, accumulator) if flushes else (accumulator,):
        in_place = total is problem.result and not has_exponent(op, total)
        if uncached and not in_place and accumulator_bytes >= SORTING_BYTES_PER_ROW * num_rows:
            yield SortThenReduce(problem, accumulator)
        by_segment = not privatized or num_segments * width * total.size >= MIN_PREFETCHED_BYTES
        for parts in dict.fromkeys((1 if by_segment else max_parts, 1)):
            if total is not accumulator and op == "mean" and parts > 1:
                break  # The sums of the parts might not fit in float32.
            algorithm = UnsortedReduce(problem, total, parts, by_segment)
            # A request for determinism also asks for float64 totals.
            algorithm.deterministic = total is accumulator
            yield algorithm
    yield SortThenReduce(problem, accumulator)  # Its workspace does not grow with the output.


class Reduction(SegmentAlgorithm):
    def __init__(self, problem: Problem, accumulator: DType) -> None:
        params, data, ids, row_indices, weights, transform = problem
        super().__init__(params.order, ids, num_rows_of(data, row_indices), params.num_segments)
        self.accumulator, self._width = accumulator, width_of(data)
        self._inputs = Inputs(data_rows=data.shape[0], heads=width_of(weights) if weights else 0)
        element_bytes = max(data.dtype.size, FLOAT32.size) + EXP_BYTES * (transform == "exp")
        self._traffic = self._num_rows * (self._width * element_bytes + ROW_BYTES)

        dtypes = problem.result, problem.working, accumulator
        self._result, working, self._total = (reduce_dtype(params.op, dtype) for dtype in dtypes)

        def loaded_as(dtype: DType) -> DType:
            """Keep an integer signed only for a comparison, or if it must be converted."""
            extended = dtype.size < working.size or working.is_float
            return compare_dtype(dtype) if extended else reduce_dtype(params.op, dtype)

        row_index = row_indices.dtype if row_indices else None
        value, weight = loaded_as(data.dtype), loaded_as(weights.dtype) if weights else None
        weighting = arguments.weighting_of(data, weights)
        self._fused = FusedLoad(value, ids.dtype, row_index, transform, weighting, weight, working)
        if params.skip_nan:
            mark = params.index_dtype if problem.kernel_op in MARKED else None
            self._fused = self._fused._replace(skipping=problem.kernel_op, mark=mark)

    def run(self, queue: Queue, workspace: int, *operands: int) -> None:
        self.attempt(queue, workspace, *operands)

    def attempt(self, queue: Queue, workspace: int, *operands: int) -> int:
        """Do the job of `run`, and return what `reduce` does."""
        self.check(queue, *operands)
        data, ids, row_indices, weights, *outputs = operands
        inputs = self._inputs._replace(data=data, row_indices=row_indices, weights=weights, ids=ids)
        return self.reduce(queue, workspace, inputs, Outputs(*outputs))

    @abstractmethod
    def reduce(self, queue: Queue, workspace: int, inputs: Inputs, outputs: Outputs) -> int:
        """Run the kernels. Return 0, or give up and return 1 at ids that should be sorted."""


class FillMissing(Reduction):
    """Runs `reduction`, and fills the columns that its marks, or `counting`, show to be empty."""

    def __init__(
        self, problem: Problem, reduction: Reduction, mark: DType, counting: Reduction | None = None
    ) -> None:
        super().__init__(problem, reduction.accumulator)
        self.name, self.deterministic = reduction.name, reduction.deterministic
        self._reduction, self._counting, params = reduction, counting, problem.params
        self._elements = self._num_segments * self._width
        self._returns_marks = params.index_dtype is not None and not counting
        arena = Arena()
        arena.take(max(each.workspace_bytes for each in (reduction, counting) if each))
        self._marks = arena.take(0 if self._returns_marks else self._elements * mark.size)
        self.workspace_bytes, self._traffic = arena.size, self._elements * mark.size
        position = self._num_rows if params.op in ("max", "min") else 0
        self._values = missing_mark(params.op, mark), params.fill, position
        self._fill = Kernel(missing.fill_columns, bits_dtype(problem.result), mark)

    def reduce(self, queue: Queue, workspace: int, inputs: Inputs, outputs: Outputs) -> int:
        marks = outputs.positions if self._returns_marks else workspace + self._marks
        if self._counting:
            self._counting.reduce(queue, workspace, inputs, Outputs(marks))
        else:
            outputs = outputs._replace(positions=marks)
        decrease = self._reduction.reduce(queue, workspace, inputs, outputs)
        args = outputs.output, marks, *self._values
        queue.parallel(self._fill, self._elements, self._traffic, *args)
        return decrease


class ScalarMean(Reduction):
    name = "private_moments"

    def __init__(self, problem: Problem) -> None:
        super().__init__(problem, FLOAT64)
        parts = num_parts(self._num_rows, self._num_segments, MIN_PART_ROWS_PER_SEGMENT)
        self._moments = Moments(problem.params, problem.data, problem.ids, parts)
        self.workspace_bytes = self._moments.workspace_bytes

    def reduce(self, queue: Queue, workspace: int, inputs: Inputs, outputs: Outputs) -> int:
        self._moments.run(queue, workspace, inputs.data, inputs.ids, outputs.output)
        return 0


class SortedReduce(Reduction):
    """Reduces sorted ids or offsets, or grouped rows through their permutation."""

    name = "row_chunks"

    def __init__(self, problem: Problem, accumulator: DType) -> None:
        super().__init__(problem, accumulator)
        (_, order, num_segments, fill, position, *_), op = problem.params, problem.kernel_op
        num_rows, width = self._num_rows, self._width
        chunk_rows = max(
            ceil_div(num_rows, MAX_CHUNKS), MIN_CHUNK_ROWS, MIN_CHUNK_ELEMENTS // width
        )
        chunks = max(ceil_div(num_rows, chunk_rows), 1)
        self._traffic += num_segments * width * self._result.size
        self._traffic += sym_min(num_segments, num_rows) * SEGMENT_BYTES
        self._sizes = Sizes(num_rows, num_segments, width, fill, chunks, chunk_rows)

        # The four arrays of the kernels' `Carries`.
        arena, carry_bytes = Arena(), (width * accumulator.size, width * problem.aux_bytes, 8, 8)
        self._carries = [arena.take(2 * chunks * size) for size in carry_bytes]
        # Through the permutation, gather indices and weights would miss a cache that the data
        # fills. So passes of their own sort them, unless the result needs the rows' numbers.
        permuted, self._permutations = order == "grouped", []
        if permuted and problem.row_indices and not position and self._inputs.heads <= 1:
            permuted = False
            for name in "row_indices", "weights":
                if spec := getattr(problem, name):
                    copy = bits_dtype(spec.dtype), problem.ids.dtype, None, False, 1
                    kernel = Kernel(gradients.broadcast_rows, *copy)
                    self._permutations.append((name, kernel, arena.take(spec.nbytes)))
        self.workspace_bytes = arena.size
        max_lanes = MAX_SCALED_LANES if has_exponent(op, accumulator) else arguments.MAX_LANES
        max_lanes = MAX_MARKED_LANES if op in MARKED else max_lanes
        layout = arguments.vector_layout(width, max_lanes)
        span = arguments.span_of(width, layout, self._fused.weighting)
        fused = self._fused._replace(permuted=permuted, span=span)
        variant = Variant(op, fused, self._total, position, layout)
        self._reduce = Kernel(sorted.reduce_chunks, variant, self._result, order == "offsets")
        self._list = Kernel(ids_kernels.list_changes, problem.ids.dtype)
        self._merge = Kernel(sorted.merge_carries, op, self._result, self._total, position)

    def reduce(self, queue: Queue, workspace: int, inputs: Inputs, outputs: Outputs) -> int:
        if self._order == "grouped":
            part_bytes = self._num_rows * self._ids.dtype.size
            inputs = inputs._replace(ids=inputs.ids + part_bytes, order=inputs.ids + 2 * part_bytes)
        for name, kernel, offset in self._permutations:
            num_rows, ordered = self._num_rows, workspace + offset
            copy = getattr(inputs, name), inputs.order, 0, 0, ordered, num_rows, 1
            queue.parallel(kernel, num_rows, 2 * ROW_BYTES * num_rows, *copy)
            inputs = inputs._replace(**{name: ordered})
        args = *outputs, *[workspace + offset for offset in self._carries], *self._sizes
        chunks, lister = self._sizes.num_chunks, queue.address(self._list)
        decrease: int = queue.parallel(self._reduce, chunks, self._traffic, *inputs, *args, lister)
        if chunks > 1:
            with queue.program.when(decrease == 0):
                queue.call(self._merge, *args)
        return decrease


class SortThenReduce(Reduction):
    name = "radix_sort_then_row_chunks"

    def __init__(self, problem: Problem, accumulator: DType) -> None:
        super().__init__(problem, accumulator)
        num_rows, num_segments = self._num_rows, self._num_segments
        grouped = Spec((3, num_rows), counter_dtype(num_rows, num_segments))
        params = problem.params._replace(order="grouped")
        self._sort = RadixSortIds(Group(num_segments), Spec((num_rows,), problem.ids.dtype))
        self._sorted = SortedReduce(problem._replace(params=params, ids=grouped), accumulator)
        arena = Arena()
        arena.take(max(self._sort.workspace_bytes, self._sorted.workspace_bytes))
        self._grouped = arena.take(grouped.nbytes)
        self.workspace_bytes = arena.size

    def reduce(self, queue: Queue, workspace: int, inputs: Inputs, outputs: Outputs) -> int:
        grouped = workspace + self._grouped
        self._sort.run(queue, workspace, inputs.ids, grouped)
        return self._sorted.reduce(queue, workspace, inputs._replace(ids=grouped), outputs)


class UnsortedReduce(Reduction):
    """Threads take `parts` of the rows, or with `by_segment` a range of the segments each.

    With `accumulate`, a sum by segment in the output's dtype is added to the output's contents.
    """

    def __init__(
        self, problem: Problem, total: DType, parts: int, by_segment: bool, accumulate: bool = False
    ) -> None:
        super().__init__(problem, total)
        (_, _, num_segments, fill, position, *_), result = problem.params, problem.result
        op = problem.kernel_op
        num_rows, width, aux_bytes = self._num_rows, self._width, problem.aux_bytes
        mean, widened = op == "mean", total is not result or has_exponent(op, result)
        self.name = ("owned_segments" if by_segment else "private_tables") + "_widened" * widened
        self._sizes = Sizes(num_rows, num_segments, width, fill, parts, ceil_div(num_rows, parts))
        self._mean, self._in_place = mean, parts == 1 and not widened

        # An empty sum or product keeps its identity, so it needs no count if that equals `fill`.
        identity = scalar_bits(int(op == "prod"), result, "data")
        counted = op not in MARKED and (op not in ("sum", "prod") or fill != identity)
        self._flushes = flushes = op in ("sum", "mean") and total is FLOAT32
        counter = counter_dtype(num_rows) if mean else UINT8

        # The five arrays of the kernels' `Accumulators`. The first two may be the outputs.
        arena, entries = Arena(), arguments.table_entries(parts, num_segments)
        arena.take(0 if self._in_place else entries * width * total.size)
        self._has_aux = flushes or not self._in_place
        aux_row_bytes = INT64.size if flushes else width * aux_bytes * self._has_aux
        self._aux = arena.take(entries * aux_row_bytes)
        self._counts = arena.take(entries * counter.size * (counted or flushes))
        wide_rows = min(entries, num_rows // MAX_FLOAT32_TERMS) * flushes
        self._wide = arena.take(wide_rows * width * FLOAT64.size)
        self._num_wide = arena.take(INT64.size * flushes)
        self.workspace_bytes = arena.size
        self._merge_traffic = entries * width * (total.size + aux_bytes)
        self._traffic += self._merge_traffic

        max_lanes = MAX_NARROW_WIDTH if by_segment else arguments.MAX_LANES
        layout = arguments.vector_layout(width, max_lanes)
        variant = Variant(op, self._fused, self._total, position, layout)
        count = counter if counted or flushes else None
        if by_segment and op in MARKED and width >= MIN_STACKED_WIDTH:
            self._reduce = Kernel(unsorted.reduce_stacks, variant)
        elif by_segment:
            self._reduce = Kernel(unsorted.reduce_by_segment, variant, count, accumulate)
        else:
            self._reduce = Kernel(unsorted.reduce_parts, variant, count)
        self._tasks = num_segments if by_segment else parts
        self._merge = self._finish = None
        if parts > 1 or (widened and not mean) or op == "marked_mean":
            dtypes = self._total if mean else self._result, self._total, position
            self._merge = Kernel(unsorted.merge_parts, op, *dtypes, counter if counted else None)
        if counted:
            finish = self._result, self._total, counter, layout.lanes if mean else 1
            self._finish = Kernel(unsorted.finish_segments, op, *finish)

    def reduce(self, queue: Queue, workspace: int, inputs: Inputs, outputs: Outputs) -> int:
        totals = outputs.output if self._in_place else workspace
        aux = workspace + self._aux if self._has_aux else outputs.positions
        others = [workspace + offset for offset in (self._counts, self._wide, self._num_wide)]
        args, num_segments = (totals, aux, *others, *self._sizes), self._num_segments
        if self._flushes:
            queue.program.store(workspace + self._num_wide, 0)
        queue.parallel(self._reduce, self._tasks, self._traffic, *inputs, *args)
        if self._merge:
            merged = Outputs(totals) if self._mean else outputs  # A mean is divided afterwards.
            queue.parallel(self._merge, num_segments, self._merge_traffic, *merged, *args)
        if self._finish:
            traffic = self._merge_traffic if self._mean else num_segments
            queue.parallel(self._finish, num_segments, traffic, outputs.output, *args)
        return 0

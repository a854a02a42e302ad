"""The CPU algorithms that reduce segments."""

from abc import abstractmethod
from collections.abc import Iterator
from typing import NamedTuple

from shoal._core.arrays import Spec
from shoal._core.dtypes import FLOAT32, FLOAT64, INT64, UINT8, DType, counter_dtype, scalar_bits
from shoal._core.sizes import Arena, ceil_div, prev_power_of_2
from shoal._ops.grouping.cpu.algorithms import RadixGroup
from shoal._ops.grouping.cpu.base import Segmented
from shoal._ops.grouping.op import Group, is_ordered
from shoal._ops.segment.cpu.kernels import sorted, tables as tables_kernels, unsorted
from shoal._ops.segment.cpu.recipes import Feed, Recipe, Term, fit_of, weighting_of
from shoal._ops.segment.op import Reduce, num_rows_of, width_of, working_dtype
from shoal._runtime.cpu.elements import accumulator_dtype, compare_dtype, has_exponent, reduce_dtype
from shoal._runtime.cpu.jit import Kernel
from shoal._runtime.cpu.queue import Queue
from shoal._runtime.cpu.tuning import MAX_FLOAT32_TERMS, MIN_PREFETCHED_BYTES

# More chunks of sorted rows feed more threads, but each leaves two rows of carries to merge.
MAX_CHUNKS = 128
MIN_CHUNK_ROWS = 256
MIN_CHUNK_ELEMENTS = 1 << 15
# Unsorted rows up to this width are cut into parts with private tables. Wider ones repay the
# alternative, in which every thread reads all the ids to find the rows of its own segments.
MAX_NARROW_WIDTH = 16
# So are rows of up to twice that, if segments have this many. With fewer, the tables cost more.
MIN_WIDE_ROWS_PER_SEGMENT = 16
# More parts feed more threads, but each has a table to clear and to merge. A byte counts them.
MAX_PARTS = 16
MIN_PART_ROWS = 1 << 17
MIN_PART_ROWS_PER_SEGMENT = 6
# From this size on, a table misses the cache, and even narrow rows are better read in sorted order.
MIN_UNCACHED_TABLE_BYTES = 1 << 22
# Sorting a row costs as much as this many bytes of a wider table, to clear and then to round.
SORTING_BYTES_PER_ROW = 24
# Float32 totals that spill are faster than float64 ones from this width on, since a row's count
# costs less than the bytes that it saves, and below this many rows for each segment.
MIN_SPILLED_WIDTH = 8
FEW_ROWS_PER_SEGMENT = 4
# The totals of a product and their exponents fit the registers up to this many lanes.
MAX_SCALED_LANES = 16


class Problem(NamedTuple):
    """A reduction of the rows, or of their `term`s."""

    params: Reduce
    data: Spec
    ids: Spec
    sources: Spec | None = None
    weights: Spec | None = None
    term: Term | None = None

    @property
    def result(self) -> DType:
        return self.params.dtype or self.data.dtype

    @property
    def working(self) -> DType:
        """The type that rows are made in. Integers wrap, so need no more bits than the result."""
        if has_exponent(self.params.op, self.result):
            return FLOAT64  # which holds the product of a narrower element and its weight
        weights = self.weights.dtype if self.weights else None
        return working_dtype(self.result, weights) if self.result.is_float else self.result


def candidates(problem: Problem) -> Iterator["Reduction"]:
    """The algorithms for `problem`, the fastest first."""
    params, data = problem.params, problem.data
    accumulator = accumulator_dtype(params.op, problem.working)
    width, rows = width_of(data), num_rows_of(data, problem.sources)
    narrow = width <= MAX_NARROW_WIDTH
    table_bytes = params.num_segments * width * (accumulator.size + _found_bytes(problem))
    uncached = table_bytes >= MIN_UNCACHED_TABLE_BYTES
    if is_ordered(params.order) or (params.order == "grouped" and (uncached or not narrow)):
        yield SortedReduce(problem, accumulator)
        return
    part_rows = max(MIN_PART_ROWS, MIN_PART_ROWS_PER_SEGMENT * params.num_segments)
    # A power of two, to share out evenly.
    most_parts = min(prev_power_of_2(rows // part_rows) or 1, MAX_PARTS)
    crowded = rows >= MIN_WIDE_ROWS_PER_SEGMENT * params.num_segments
    parted = narrow or (crowded and width <= 2 * MAX_NARROW_WIDTH)
    few = rows < FEW_ROWS_PER_SEGMENT * params.num_segments
    adds = params.op == "mean" or (params.op == "sum" and not params.fill)
    spills = adds and problem.working is FLOAT32 and (few or width >= MIN_SPILLED_WIDTH)
    for totals in (FLOAT32, accumulator) if spills else (accumulator,):
        in_place = totals is problem.result and not has_exponent(params.op, totals)
        if uncached and not in_place and table_bytes >= SORTING_BYTES_PER_ROW * rows:
            yield SortingReduce(problem, accumulator)
        by_segment = not parted or params.num_segments * width * totals.size >= MIN_PREFETCHED_BYTES
        for parts in dict.fromkeys((1 if by_segment else most_parts, 1)):
            if totals is not accumulator and params.op == "mean" and parts > 1:
                break  # the sums of its parts might not fit float32
            algorithm = UnsortedReduce(problem, totals, parts, by_segment)
            algorithm.deterministic = totals is accumulator  # which also asks for float64 totals
            yield algorithm
    yield SortingReduce(problem, accumulator)  # whose workspace does not grow with the table


def leanest(problem: Problem) -> "Reduction":
    """A deterministic algorithm for unsorted ids, whose room is kept even where it never runs."""
    exact = (each for each in candidates(problem) if each.deterministic)
    return min(exact, key=lambda each: each.workspace_bytes)


def _found_bytes(problem: Problem) -> int:
    """The size of the position or the exponent beside each total."""
    position = (
        INT64 if has_exponent(problem.params.op, problem.result) else problem.params.index_dtype
    )
    return position.size if position else 0


class Reduction(Segmented):
    def __init__(self, problem: Problem, accumulator: DType) -> None:
        params, data, ids, sources, weights, term = problem
        super().__init__(params.order, ids, num_rows_of(data, sources), params.num_segments)
        self.accumulator, self._width = accumulator, width_of(data)
        self._feed_sizes = data.shape[0], width_of(weights) if weights else 0
        self._traffic = self._rows * (self._width * data.dtype.size + ids.dtype.size)

        types = problem.result, problem.working, accumulator
        result, working, accumulator = (reduce_dtype(params.op, dtype) for dtype in types)
        self._types = result, accumulator, params.index_dtype

        def loaded(dtype: DType) -> DType:
            """A sign matters to a sum or a product only if it is extended."""
            return (
                compare_dtype(dtype)
                if dtype.size < working.size
                else reduce_dtype(params.op, dtype)
            )

        source, weight = (
            sources.dtype if sources else None,
            loaded(weights.dtype) if weights else None,
        )
        weighting = weighting_of(data, weights)
        self._recipe = Recipe(loaded(data.dtype), None, source, weighting, term, weight, working)

    def run(self, queue: Queue, workspace: int, *operands: int) -> None:
        self.check(queue, *operands)
        data, ids, sources, weights, table, positions = (*operands, 0)[:6]
        feed = Feed(data, 0, sources, weights, 0, 0, *self._feed_sizes)
        self.reduce(queue, workspace, feed, ids, table, positions)

    @abstractmethod
    def reduce(
        self, queue: Queue, workspace: int, feed: Feed, ids: int, table: int, positions: int
    ) -> None:
        """`run`, for ids that have been checked."""


class SortedReduce(Reduction):
    """Takes grouped rows in their sorted order."""

    name = "row_chunks"

    def __init__(self, problem: Problem, accumulator: DType) -> None:
        super().__init__(problem, accumulator)
        params, index = problem.params, problem.ids.dtype
        rows, segments, width = self._rows, self._segments, self._width
        chunk_rows = max(ceil_div(rows, MAX_CHUNKS), MIN_CHUNK_ROWS, MIN_CHUNK_ELEMENTS // width)
        self._chunks = max(ceil_div(rows, chunk_rows), 1)
        self._traffic += segments * width * self._types[0].size
        self._sizes = chunk_rows, rows, segments, width, params.fill

        found = _found_bytes(problem)
        arena, per_carry = Arena(), (width * accumulator.size, width * found, 8, 8)
        self._carries = [arena.take(2 * self._chunks * size) for size in per_carry]
        self.workspace_bytes = arena.size
        recipe = self._recipe._replace(order=index if params.order == "grouped" else None)
        scaled = has_exponent(params.op, accumulator)
        fit = fit_of(width, MAX_SCALED_LANES) if scaled else fit_of(width)
        layout = index, params.order == "offsets", fit
        self._fold = Kernel(sorted.fold_chunks, params.op, recipe, *self._types, *layout)
        self._merge = Kernel(sorted.merge_carries, params.op, *self._types)

    def reduce(
        self, queue: Queue, workspace: int, feed: Feed, ids: int, table: int, positions: int
    ) -> None:
        if self._order == "grouped":
            row_bytes = self._rows * self._ids.dtype.size
            feed, ids = feed._replace(order=ids + 2 * row_bytes), ids + row_bytes
        written = table, positions, *[workspace + offset for offset in self._carries]
        queue.parallel(self._fold, self._chunks, self._traffic, *feed, ids, *written, *self._sizes)
        if self._chunks > 1:
            queue.call(self._merge, *written, 2 * self._chunks, *self._sizes[1:])


class SortingReduce(Reduction):
    name = "radix_sort_then_row_chunks"

    def __init__(self, problem: Problem, accumulator: DType) -> None:
        super().__init__(problem, accumulator)
        grouped = Spec((3, self._rows), counter_dtype(self._rows, self._segments))
        params = problem.params._replace(order="grouped")
        self._group = RadixGroup(Group(self._segments), Spec((self._rows,), problem.ids.dtype))
        self._sorted = SortedReduce(problem._replace(params=params, ids=grouped), accumulator)
        arena = Arena()
        arena.take(max(self._group.workspace_bytes, self._sorted.workspace_bytes))
        self._grouped = arena.take(grouped.nbytes)
        self.workspace_bytes = arena.size

    def reduce(
        self, queue: Queue, workspace: int, feed: Feed, ids: int, table: int, positions: int
    ) -> None:
        self._group.run(queue, workspace, ids, workspace + self._grouped)
        self._sorted.reduce(queue, workspace, feed, workspace + self._grouped, table, positions)


class UnsortedReduce(Reduction):
    """Threads take `parts` of the rows, or of a single table the segments that are `by_segment`.

    With `accumulate`, by_segment sums in the result's type are added to what the table holds.
    """

    def __init__(
        self,
        problem: Problem,
        accumulator: DType,
        parts: int,
        by_segment: bool,
        accumulate: bool = False,
    ) -> None:
        super().__init__(problem, accumulator)
        params, dtype = problem.params, problem.result
        op, rows, segments, width = params.op, self._rows, self._segments, self._width
        mean, widened = op == "mean", accumulator is not dtype or has_exponent(op, dtype)
        self.name = ("owned_segments" if by_segment else "private_tables") + "_widened" * widened
        self._parts, self._fill = parts, params.fill
        self._mean, self._in_place = mean, parts == 1 and not widened

        # An empty sum or product is left holding its identity, so needs no tally if that is `fill`.
        identity = scalar_bits(int(op == "prod"), dtype, "data")
        tallied = op not in ("sum", "prod") or params.fill != identity
        spilled = op in ("sum", "mean") and accumulator is FLOAT32
        counter = counter_dtype(rows) if mean else UINT8
        tally, found = counter if tallied else None, _found_bytes(problem)
        arena, entries = Arena(), parts * segments
        arena.take(0 if self._in_place else entries * width * accumulator.size)
        self._own_founds = spilled or not self._in_place
        self._founds = arena.take(
            entries * (INT64.size if spilled else width * found * self._own_founds)
        )
        self._counts = arena.take(entries * counter.size * (tallied or spilled))
        slots = min(entries, rows // MAX_FLOAT32_TERMS) * spilled
        self._spills = arena.take(slots * width * FLOAT64.size)
        self._taken, self._spilled = arena.take(INT64.size * spilled), spilled
        self.workspace_bytes = arena.size
        self._table_traffic = entries * width * (accumulator.size + found)
        self._traffic += self._table_traffic

        result, total, position = self._types
        fit = fit_of(width, MAX_NARROW_WIDTH) if by_segment else fit_of(width)
        counted = counter if spilled else tally
        variant = op, self._recipe, total, position, problem.ids.dtype, counted, fit
        self._sizes: tuple[int, ...] = rows, width
        if by_segment:
            self._fold, self._tasks = Kernel(unsorted.fold_owned, *variant, accumulate), segments
        else:
            self._fold = Kernel(unsorted.fold_parts, *variant)
            self._tasks, self._sizes = parts, (rows, width, segments, ceil_div(rows, parts))
        merge = Kernel(
            tables_kernels.merge_parts, op, total if mean else result, total, position, tally
        )
        self._merge = merge if parts > 1 or (widened and not mean) else None
        self._finish = tally and Kernel(
            tables_kernels.finish_segments, op, result, total, tally, fit.lanes if mean else 1
        )

    def reduce(
        self, queue: Queue, workspace: int, feed: Feed, ids: int, table: int, positions: int
    ) -> None:
        totals = table if self._in_place else workspace
        founds = workspace + self._founds if self._own_founds else positions
        counts, segments, width = workspace + self._counts, self._segments, self._width
        tables, spills = (
            (totals, founds, counts),
            (workspace + self._spills, workspace + self._taken),
        )
        if self._spilled:
            queue.program.store(workspace + self._taken, 0)
        queue.parallel(
            self._fold, self._tasks, self._traffic, *feed, ids, *tables, *spills, *self._sizes
        )
        if self._merge:
            arrays = totals if self._mean else table, positions, *tables
            queue.parallel(
                self._merge, segments, self._table_traffic, *arrays, width, segments, self._parts
            )
        if self._finish:
            traffic = self._table_traffic if self._mean else segments
            queue.parallel(
                self._finish, segments, traffic, table, totals, counts, width, self._fill
            )

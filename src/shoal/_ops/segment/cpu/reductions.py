"""The CPU algorithms that reduce segments."""

from abc import abstractmethod
from collections.abc import Iterator
from typing import Any, NamedTuple

from shoal._core.dtypes import UINT8, DType, counter_dtype, scalar_bits
from shoal._core.primitive import Spec
from shoal._core.sizes import Arena, ceil_div, power_of_two_within
from shoal._cpu.elements import accumulator_of, ordered_as, reduced_as
from shoal._cpu.threads import parallel
from shoal._cpu.tuning import MIN_FAR_TABLE_BYTES
from shoal._ops.segment.cpu.base import Segmented, kernel_in
from shoal._ops.segment.cpu.grouping import RadixGroup
from shoal._ops.segment.cpu.recipes import Feed, Recipe, Term, fit_of, weighting_of
from shoal._ops.segment.params import Group, Reduce, is_ordered, rows_of, width_of, working_dtype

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
        weights = self.weights.dtype if self.weights else None
        return working_dtype(self.result, weights) if self.result.is_float else self.result


def candidates(problem: Problem) -> Iterator["Reduction"]:
    """The algorithms for `problem`, the fastest first."""
    params, data = problem.params, problem.data
    accumulator = accumulator_of(params.op, problem.working)
    width, rows = width_of(data), rows_of(data, problem.sources)
    narrow = width <= MAX_NARROW_WIDTH
    table_bytes = params.num_segments * width * accumulator.size
    uncached = table_bytes >= MIN_UNCACHED_TABLE_BYTES
    if is_ordered(params.order) or (params.order == "grouped" and (uncached or not narrow)):
        yield SortedReduce(problem, accumulator)
        return
    part_rows = max(MIN_PART_ROWS, MIN_PART_ROWS_PER_SEGMENT * params.num_segments)
    # A power of two, to share out evenly.
    most_parts = min(power_of_two_within(rows // part_rows) or 1, MAX_PARTS)
    crowded = rows >= MIN_WIDE_ROWS_PER_SEGMENT * params.num_segments
    parted = narrow or (crowded and width <= 2 * MAX_NARROW_WIDTH)
    for totals in dict.fromkeys((problem.working, accumulator)):
        in_place = totals is problem.result
        if uncached and not in_place and table_bytes >= SORTING_BYTES_PER_ROW * rows:
            yield SortingReduce(problem, accumulator)
        owned = not parted or params.num_segments * width * totals.size >= MIN_FAR_TABLE_BYTES
        for parts in dict.fromkeys((1 if owned else most_parts, 1)):
            algorithm = UnsortedReduce(problem, totals, parts, owned)
            algorithm.deterministic = totals is accumulator
            yield algorithm


def leanest(problem: Problem) -> "Reduction":
    """A deterministic algorithm for unsorted ids, whose room is kept even where it never runs."""
    tabled = next(each for each in candidates(problem) if each.deterministic)
    sorting = SortingReduce(problem, tabled.accumulator)
    return sorting if sorting.workspace_bytes < tabled.workspace_bytes else tabled


class Reduction(Segmented):
    def __init__(self, problem: Problem, accumulator: DType) -> None:
        params, data, ids, sources, weights, term = problem
        super().__init__(params.order, ids, rows_of(data, sources), params.num_segments)
        self.accumulator, self._width = accumulator, width_of(data)
        self._feed_sizes = data.shape[0], width_of(weights) if weights else 0
        self._traffic = self._rows * (self._width * data.dtype.size + ids.dtype.size)

        types = problem.result, problem.working, accumulator
        result, working, accumulator = (reduced_as(params.op, dtype) for dtype in types)
        self._types = result, accumulator, params.index_dtype

        def loaded(dtype: DType) -> DType:
            """A sign matters to a sum or a product only if it is extended."""
            return ordered_as(dtype) if dtype.size < working.size else reduced_as(params.op, dtype)

        source, weight = (
            sources.dtype if sources else None,
            loaded(weights.dtype) if weights else None,
        )
        weighting = weighting_of(data, weights)
        self._recipe = Recipe(loaded(data.dtype), None, source, weighting, term, weight, working)

    def run(self, queue: Any, workspace: int, *operands: int) -> None:
        self.check(*operands)
        data, ids, sources, weights, table, positions = (*operands, 0)[:6]
        feed = Feed(data, 0, sources, weights, 0, 0, *self._feed_sizes)
        self.reduce(workspace, feed, ids, table, positions)

    @abstractmethod
    def reduce(self, workspace: int, feed: Feed, ids: int, table: int, positions: int) -> None:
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

        found = params.index_dtype.size if params.index_dtype else 0
        arena, per_carry = Arena(), (width * accumulator.size, width * found, 8, 8)
        self._carries = [arena.take(2 * self._chunks * size) for size in per_carry]
        self.workspace_bytes = arena.size
        recipe = self._recipe._replace(order=index if params.order == "grouped" else None)
        layout = index, params.order == "offsets", fit_of(width)
        self._fold = kernel_in("sorted.fold_chunks", params.op, recipe, *self._types, *layout)
        self._merge = kernel_in("sorted.merge_carries", params.op, *self._types)

    def reduce(self, workspace: int, feed: Feed, ids: int, table: int, positions: int) -> None:
        if self._order == "grouped":
            row_bytes = self._rows * self._ids.dtype.size
            feed, ids = feed._replace(order=ids + 2 * row_bytes), ids + row_bytes
        written = table, positions, *[workspace + offset for offset in self._carries]
        parallel(self._fold, self._chunks, self._traffic, *feed, ids, *written, *self._sizes)
        if self._chunks > 1:
            self._merge(*written, 2 * self._chunks, *self._sizes[1:])


class SortingReduce(Reduction):
    name = "radix_sort_then_row_chunks"

    def __init__(self, problem: Problem, accumulator: DType) -> None:
        super().__init__(problem, accumulator)
        grouped = Spec((3, self._rows), counter_dtype(self._rows, self._segments))
        params = problem.params._replace(order="grouped")
        self._group = RadixGroup(Group(self._segments), problem.ids)
        self._sorted = SortedReduce(problem._replace(params=params, ids=grouped), accumulator)
        arena = Arena()
        arena.take(max(self._group.workspace_bytes, self._sorted.workspace_bytes))
        self._grouped = arena.take(grouped.nbytes)
        self.workspace_bytes = arena.size

    def reduce(self, workspace: int, feed: Feed, ids: int, table: int, positions: int) -> None:
        self._group.run(None, workspace, ids, workspace + self._grouped)
        self._sorted.reduce(workspace, feed, workspace + self._grouped, table, positions)


class UnsortedReduce(Reduction):
    """Threads take `parts` of the rows, or of a single table the segments that are `owned`."""

    def __init__(self, problem: Problem, accumulator: DType, parts: int, owned: bool) -> None:
        super().__init__(problem, accumulator)
        params, dtype = problem.params, problem.result
        op, rows, segments, width = params.op, self._rows, self._segments, self._width
        mean, widened = op == "mean", accumulator is not dtype
        self.name = ("owned_segments" if owned else "private_tables") + "_widened" * widened
        self._parts, self._fill = parts, params.fill
        self._mean, self._in_place = mean, parts == 1 and not widened

        # An empty sum or product is left holding its identity, so needs no tally if that is `fill`.
        identity = scalar_bits(int(op == "prod"), dtype, "data")
        tallied = op not in ("sum", "prod") or params.fill != identity
        tally = (counter_dtype(rows) if mean else UINT8) if tallied else None
        found = params.index_dtype.size if params.index_dtype else 0
        arena, cells = Arena(), parts * segments * width
        arena.take(0 if self._in_place else cells * accumulator.size)
        self._founds = arena.take(0 if self._in_place else cells * found)
        self._counts = arena.take(parts * segments * tally.size if tally else 0)
        self.workspace_bytes = arena.size
        self._table_traffic = cells * (accumulator.size + found)
        self._traffic += self._table_traffic

        result, total, position = self._types
        fit = fit_of(width, MAX_NARROW_WIDTH) if owned else fit_of(width)
        variant = op, self._recipe, total, position, problem.ids.dtype, tally, fit
        self._sizes: tuple[int, ...] = rows, width
        if owned:
            self._fold, self._tasks = kernel_in("unsorted.fold_owned", *variant), segments
        else:
            self._fold = kernel_in("unsorted.fold_parts", *variant)
            self._tasks, self._sizes = parts, (rows, width, segments, ceil_div(rows, parts))
        merge = kernel_in(
            "tables.merge_parts", op, total if mean else result, total, position, tally
        )
        self._merge = merge if parts > 1 or (widened and not mean) else None
        self._finish = tally and kernel_in(
            "tables.finish_segments", op, result, total, tally, fit.lanes if mean else 1
        )

    def reduce(self, workspace: int, feed: Feed, ids: int, table: int, positions: int) -> None:
        totals, founds = (
            (table, positions) if self._in_place else (workspace, workspace + self._founds)
        )
        counts, segments, width = workspace + self._counts, self._segments, self._width
        tables = totals, founds, counts
        parallel(self._fold, self._tasks, self._traffic, *feed, ids, *tables, *self._sizes)
        if self._merge:
            arrays = totals if self._mean else table, positions, *tables
            parallel(
                self._merge, segments, self._table_traffic, *arrays, width, segments, self._parts
            )
        if self._finish:
            traffic = self._table_traffic if self._mean else segments
            parallel(self._finish, segments, traffic, table, totals, counts, width, self._fill)

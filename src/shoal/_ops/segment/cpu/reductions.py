"""The CPU algorithms that reduce segments."""

from math import prod
from typing import Any

from shoal._core.algorithm import Algorithm
from shoal._core.dtypes import INT64, UINT8, DType, scalar_bits
from shoal._core.primitive import Spec
from shoal._core.sizes import Arena, ceil_div, power_of_two
from shoal._cpu.elements import bits_of
from shoal._cpu.threads import parallel
from shoal._ops.segment.cpu.base import Segmented, kernel_in
from shoal._ops.segment.params import Reduce

# More chunks of sorted rows feed more threads, but each leaves two rows of carries to merge.
MAX_CHUNKS = 128
MIN_CHUNK_ROWS = 256
MIN_CHUNK_ELEMENTS = 1 << 15
# Sorted rows up to this width keep their totals in registers. More lanes need more of those.
MAX_LANES = 64
# Unsorted rows up to this width are cut into parts with private tables. Wider ones repay the
# alternative, in which every thread reads all the ids to find the rows of its own segments.
MAX_NARROW_WIDTH = 16
# More parts feed more threads, but each has a table to clear and to merge. A byte counts them.
MAX_PARTS = 16
MIN_PART_ROWS = 1 << 17
MIN_PART_ROWS_PER_SEGMENT = 6


def parts_of(params: Reduce, data: Spec) -> int:
    """How many private tables unsorted rows repay: a power of two, to share out evenly."""
    if prod(data.shape[1:]) > MAX_NARROW_WIDTH:
        return 1
    part_rows = max(MIN_PART_ROWS, MIN_PART_ROWS_PER_SEGMENT * params.num_segments)
    return min(power_of_two(data.shape[0] // part_rows // 2 + 1), MAX_PARTS)


def _reduction(params: Reduce, value: DType, accumulator: DType) -> tuple[Any, ...]:
    """The variant of a reducing kernel. Signed overflow is undefined, so integers add unsigned."""
    if value.kind == "bool" or (value.is_integer and params.op in ("sum", "prod")):
        value = accumulator = bits_of(value)
    return params.op, value, accumulator, params.index_dtype


class SortedReduce(Segmented):
    name = "row_chunks"

    def __init__(self, params: Reduce, data: Spec, ids: Spec, accumulator: DType) -> None:
        rows, segments, width = data.shape[0], params.num_segments, prod(data.shape[1:])
        super().__init__(params.op, params.order, ids, rows, segments)
        self.accumulator = accumulator
        chunk_rows = max(ceil_div(rows, MAX_CHUNKS), MIN_CHUNK_ROWS, MIN_CHUNK_ELEMENTS // width)
        self._chunks = max(ceil_div(rows, chunk_rows), 1)
        self._traffic = data.nbytes + ids.nbytes + segments * width * data.dtype.size
        self._width, self._sizes = width, (chunk_rows, rows, segments, width, params.fill)

        found = params.index_dtype.size if params.index_dtype else 0
        arena, per_carry = Arena(), (width * accumulator.size, width * found, 8, 8)
        self._carries = [arena.take(2 * self._chunks * size) for size in per_carry]
        self.workspace_bytes = arena.size
        reduction = _reduction(params, data.dtype, accumulator)
        offsets, lanes = params.order == "offsets", min(power_of_two(width), MAX_LANES)
        self._fold = kernel_in(
            "sorted.fold_chunks", *reduction, ids.dtype, offsets, lanes, width > lanes
        )
        self._merge = kernel_in("sorted.merge_carries", *reduction)

    def run(self, queue: Any, workspace: int, *operands: int) -> None:
        self.check(queue, *operands)
        data, ids, _, _, table, positions = (*operands, 0)[:6]
        written = table, positions, *[workspace + offset for offset in self._carries]
        parallel(self._fold, self._chunks, self._traffic, data, ids, *written, *self._sizes)
        if self._chunks > 1:
            self._merge(*written, 2 * self._chunks, self._segments, self._width)


class UnsortedReduce(Algorithm):
    def __init__(
        self, params: Reduce, data: Spec, ids: Spec, accumulator: DType, parts: int
    ) -> None:
        op, segments = params.op, params.num_segments
        rows, width, mean = data.shape[0], prod(data.shape[1:]), op == "mean"
        narrow, widened = width <= MAX_NARROW_WIDTH, accumulator is not data.dtype
        self.name = ("private_tables" if narrow else "owned_segments") + "_widened" * widened
        self.accumulator = accumulator
        self._segments, self._width, self._parts, self._fill = segments, width, parts, params.fill
        self._mean, self._in_place = mean, parts == 1 and not widened

        # An empty sum or product is left holding its identity, so needs no tally if that is `fill`.
        identity = scalar_bits(int(op == "prod"), data.dtype, "data")
        tallied = op not in ("sum", "prod") or params.fill != identity
        found = params.index_dtype.size if params.index_dtype else 0
        arena, cells = Arena(), parts * segments * width
        arena.take(0 if self._in_place else cells * accumulator.size)
        self._founds = arena.take(0 if self._in_place else cells * found)
        self._counts = arena.take(tallied * parts * segments * (INT64 if mean else UINT8).size)
        self.workspace_bytes = arena.size
        self._table_traffic = cells * (accumulator.size + found)
        self._traffic = data.nbytes + ids.nbytes + self._table_traffic

        _, value, total, position = reduction = _reduction(params, data.dtype, accumulator)
        variant = *reduction, ids.dtype, tallied
        self._sizes: tuple[int, ...] = rows, width
        if narrow:
            self._fold = kernel_in("unsorted.fold_parts", *variant, power_of_two(width))
            self._tasks, self._sizes = parts, (rows, width, segments, ceil_div(rows, parts))
        else:
            self._fold, self._tasks = kernel_in("unsorted.fold_owned", *variant), segments
        merge = kernel_in(
            "unsorted.merge_parts", op, total if mean else value, total, position, tallied
        )
        self._merge = merge if parts > 1 or (widened and not mean) else None
        self._finish = kernel_in("unsorted.finish_segments", op, value, total) if tallied else None

    def run(self, queue: Any, workspace: int, *operands: int) -> None:
        data, ids, _, _, table, positions = (*operands, 0)[:6]
        totals, founds = (
            (table, positions) if self._in_place else (workspace, workspace + self._founds)
        )
        counts, segments, width = workspace + self._counts, self._segments, self._width
        tables = totals, founds, counts
        parallel(self._fold, self._tasks, self._traffic, data, ids, *tables, *self._sizes)
        if self._merge:
            arrays = totals if self._mean else table, positions, *tables
            parallel(
                self._merge, segments, self._table_traffic, *arrays, width, segments, self._parts
            )
        if self._finish:
            traffic = self._table_traffic if self._mean else segments
            parallel(self._finish, segments, traffic, table, totals, counts, width, self._fill)

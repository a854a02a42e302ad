"""The CPU algorithms of the segment primitives. Their kernels are in the files beside this one."""

import ctypes
from collections.abc import Iterator
from math import prod
from typing import Any

import numpy as np

from shoal._core.algorithm import Algorithm, DeviceFacts
from shoal._core.dtypes import DTYPES, FLOAT32, FLOAT64, INT64, UINT8, DType, scalar_bits
from shoal._core.primitive import Spec
from shoal._core.sizes import Arena, ceil_div
from shoal._cpu.jit import Kernel
from shoal._cpu.threads import parallel
from shoal._ops.segment.params import Cofactors, Op, Order, Pick, Reduce, Spread, disorder

# More chunks of sorted rows feed more threads, but each leaves two rows of carries to merge.
MAX_CHUNKS = 128
MIN_CHUNK_ROWS = 256
MIN_CHUNK_ELEMENTS = 1 << 15
# Unsorted rows up to this width take scalar steps on one thread. Vectors and more threads cost a
# fixed amount for each row, since every owner of segments reads all the ids.
MAX_NARROW_WIDTH = 4
# The float64s of scratch for each row of a product's derivative. More make fewer sweeps.
COFACTOR_SCRATCH = 8


def reduce(facts: DeviceFacts, params: Reduce, data: Spec, ids: Spec) -> Iterator[Algorithm]:
    accumulator = data.dtype
    if data.dtype.is_float and data.dtype.size == 2:
        accumulator = FLOAT32
    elif data.dtype.is_float and params.op not in ("max", "min"):
        accumulator = FLOAT64
    if params.order != "unsorted":
        yield _SortedReduce(params, data, ids, accumulator)
        return
    if data.dtype is FLOAT32 and accumulator is FLOAT64:
        in_place = _UnsortedReduce(params, data, ids, FLOAT32)
        in_place.deterministic = False  # it repeats its bits, but a sum of ones stalls at 2^24
        yield in_place
    yield _UnsortedReduce(params, data, ids, accumulator)


def spread(
    facts: DeviceFacts, params: Spread, table: Spec, ids: Spec, positions: Spec | None
) -> Iterator[Algorithm]:
    yield _Spread(params, table, ids, positions)


def pick(
    facts: DeviceFacts, params: Pick, data: Spec, ids: Spec, positions: Spec
) -> Iterator[Algorithm]:
    yield _Pick(data, positions)


def cofactors(
    facts: DeviceFacts, params: Cofactors, data: Spec, ids: Spec, *optional: Spec | None
) -> Iterator[Algorithm]:
    scaled, first, second = (spec is not None for spec in optional)
    yield _Cofactors(params, data, ids, first + second, scaled)


def _kernel(name: str, *variant: Any) -> Kernel:
    return Kernel(f"{__package__}.{name}", *variant)


def _bits(dtype: DType) -> DType:
    """The type that copies elements of `dtype`, and whose arithmetic wraps."""
    return DTYPES[f"uint{8 * dtype.size}"]


def _reduction(params: Reduce, value: DType, accumulator: DType) -> tuple[Any, ...]:
    """The variant of a reducing kernel. Signed overflow is undefined, so integers add unsigned."""
    if value.kind == "bool" or (value.is_integer and params.op in ("sum", "prod")):
        value = accumulator = _bits(value)
    return params.op, value, accumulator, params.index_dtype


class _Segmented(Algorithm):
    """An algorithm whose second operand assigns rows to segments."""

    def __init__(self, op: Op, order: Order, ids: Spec, rows: int, segments: int) -> None:
        self._op, self._order, self._ids = op, order, ids
        self._rows, self._segments = rows, segments
        self._limits = (0, rows) if order == "offsets" else (-1, segments)
        self._first_decrease = _kernel("ids.first_decrease", ids.dtype)

    def check(self, queue: Any, *operands: int) -> None:
        if self._order == "unsorted":
            return
        ids, ((size,), dtype) = operands[1], self._ids
        if at := self._first_decrease(ids, size, *self._limits):
            pair = ctypes.string_at(ids + (at - 1) * dtype.size, 2 * dtype.size)
            previous, value = np.frombuffer(pair, dtype.name).tolist()
            raise disorder(self._op, self._order, at, value, previous)


class _SortedReduce(_Segmented):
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
        offsets = params.order == "offsets"
        self._fold = _kernel("sorted.fold_chunks", *reduction, ids.dtype, offsets)
        self._merge = _kernel("sorted.merge_carries", *reduction)

    def run(self, queue: Any, workspace: int, *operands: int) -> None:
        self.check(queue, *operands)
        data, ids, table, positions = (*operands, 0)[:4]
        written = table, positions, *[workspace + offset for offset in self._carries]
        parallel(self._fold, self._chunks, self._traffic, data, ids, *written, *self._sizes)
        if self._chunks > 1:
            self._merge(*written, 2 * self._chunks, self._segments, self._width)


class _UnsortedReduce(Algorithm):
    def __init__(self, params: Reduce, data: Spec, ids: Spec, accumulator: DType) -> None:
        op, segments, width = params.op, params.num_segments, prod(data.shape[1:])
        in_place = accumulator is data.dtype
        self.name = "owned_segments" if in_place else "owned_segments_widened"
        self.accumulator = accumulator
        narrow = width <= MAX_NARROW_WIDTH
        self._segments, self._sizes = segments, (data.shape[0], width, params.fill)
        self._traffic = 0 if narrow else data.nbytes + segments * width * accumulator.size

        # An empty sum or product is left holding its identity, so needs no tally if that is `fill`.
        identity = scalar_bits(int(op == "prod"), data.dtype, "data")
        tallied = op not in ("sum", "prod") or params.fill != identity
        arena = Arena()
        arena.take(0 if in_place else segments * width * accumulator.size)
        self._counts = arena.take(tallied * segments * (INT64 if op == "mean" else UINT8).size)
        self.workspace_bytes = arena.size
        variant = *_reduction(params, data.dtype, accumulator), ids.dtype, tallied, MAX_NARROW_WIDTH
        self._fold = _kernel("unsorted.fold_owned", *variant)

    def run(self, queue: Any, workspace: int, *operands: int) -> None:
        arrays = *(*operands, 0)[:4], workspace, workspace + self._counts
        parallel(self._fold, self._segments, self._traffic, *arrays, *self._sizes)


class _ByRow(_Segmented):
    """An algorithm that needs an id for each row. Offsets become ids at the start of workspace."""

    def __init__(self, op: Op, order: Order, ids: Spec, rows: int, segments: int) -> None:
        super().__init__(op, order, ids, rows, segments)
        self._index = INT64 if order == "offsets" else ids.dtype
        self._expand = _kernel("ids.expand_offsets", ids.dtype)
        self._arena = Arena()
        self._arena.take(rows * INT64.size if order == "offsets" else 0)

    def _row_ids(self, workspace: int, ids: int) -> int:
        if self._order != "offsets":
            return ids
        self._expand(ids, workspace, self._rows, self._segments)
        return workspace


class _Spread(_ByRow):
    name = "gather_rows"

    def __init__(self, params: Spread, table: Spec, ids: Spec, positions: Spec | None) -> None:
        order, rows, self._mean = params.order, params.num_rows, params.mean
        super().__init__("mean" if self._mean else "sum", order, ids, rows, table.shape[0])
        self.accumulator = FLOAT64 if self._mean else table.dtype
        self._width = prod(table.shape[1:])
        self._traffic = rows * (self._width * table.dtype.size + self._index.size)
        self._counts = self._arena.take(self._mean * self._segments * INT64.size)
        self.workspace_bytes = self._arena.size
        value = table.dtype if self._mean else _bits(table.dtype)
        position = positions.dtype if positions else None
        self._count = _kernel("ids.count_rows", self._index)
        self._spread = _kernel("gather.spread_rows", value, self._index, position, self._mean)

    def run(self, queue: Any, workspace: int, *operands: int) -> None:
        self.check(queue, *operands)
        table, ids, positions, output = operands
        ids, counts = self._row_ids(workspace, ids), workspace + self._counts
        if self._mean:
            self._count(ids, counts, self._rows, self._segments)
        arrays = table, ids, positions, counts, output
        parallel(self._spread, self._rows, self._traffic, *arrays, self._segments, self._width)


class _Pick(Algorithm):
    name = "gather_cells"

    def __init__(self, data: Spec, positions: Spec) -> None:
        self.accumulator = data.dtype
        self._segments, self._sizes = positions.shape[0], (data.shape[0], prod(data.shape[1:]))
        self._traffic = positions.nbytes + 2 * prod(positions.shape) * data.dtype.size
        self._pick = _kernel("gather.pick_cells", _bits(data.dtype), positions.dtype)

    def run(self, queue: Any, workspace: int, *operands: int) -> None:
        data, _, positions, table = operands
        parallel(self._pick, self._segments, self._traffic, data, positions, table, *self._sizes)


class _Cofactors(_ByRow):
    name = "prefix_suffix_products"
    accumulator = FLOAT64

    def __init__(
        self, params: Cofactors, data: Spec, ids: Spec, tangents: int, scaled: bool
    ) -> None:
        rows, segments, width = data.shape[0], params.num_segments, prod(data.shape[1:])
        super().__init__("prod", params.order, ids, rows, segments)
        block = min(width, COFACTOR_SCRATCH >> tangents)
        self._sizes = rows, segments, width, block
        self._traffic = 3 * data.nbytes if width > 1 or params.order != "unsorted" else 0
        numbers = block * FLOAT64.size << tangents
        self._scratch = [self._arena.take(count * numbers) for count in (rows, segments)]
        self.workspace_bytes = self._arena.size
        variant = data.dtype, self._index, tangents, scaled
        self._sweep = _kernel("products.sweep_products", *variant)

    def run(self, queue: Any, workspace: int, *operands: int) -> None:
        self.check(queue, *operands)
        data, ids, *rest = operands
        scratch = [workspace + offset for offset in self._scratch]
        arrays = data, self._row_ids(workspace, ids), *rest, *scratch
        parallel(self._sweep, self._segments, self._traffic, *arrays, *self._sizes)

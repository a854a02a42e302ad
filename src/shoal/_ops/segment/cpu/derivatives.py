"""The CPU algorithms behind the derivatives of a reduction."""

from math import prod

from shoal._core.algorithm import Algorithm
from shoal._core.arrays import Spec
from shoal._core.dtypes import FLOAT64, INT64
from shoal._ops.grouping.cpu.base import ByRow, Segmented
from shoal._ops.grouping.cpu.kernels import ids as ids_kernels
from shoal._ops.grouping.op import is_ordered
from shoal._ops.segment.cpu.kernels import (
    divide,
    gather,
    products as products_kernels,
    rows as rows_kernels,
)
from shoal._ops.segment.cpu.recipes import Feed, Recipe, fit_of, weighting_of
from shoal._ops.segment.op import Broadcast, Divide, Dot, ExclusiveProduct, width_of, working_dtype
from shoal._runtime.cpu.elements import bits_dtype
from shoal._runtime.cpu.jit import Kernel
from shoal._runtime.cpu.queue import Queue
from shoal._runtime.cpu.tuning import MAX_FLOAT32_TERMS

# The scaled numbers of scratch for each row of a product's derivative. More make fewer sweeps.
COFACTOR_SCRATCH = 8


class SpreadRows(ByRow):
    name = "gather_rows"

    def __init__(self, params: Broadcast, table: Spec, ids: Spec, positions: Spec | None) -> None:
        order, rows, self._mean = params.order, params.num_rows, params.mean
        super().__init__(order, ids, rows, table.shape[0])
        self.accumulator = FLOAT64 if self._mean else table.dtype
        self._width = prod(table.shape[1:])
        self._traffic = rows * (self._width * table.dtype.size + self._index.size)
        self._counts = self._arena.take(self._mean * self._segments * INT64.size)
        self.workspace_bytes = self._arena.size
        value = table.dtype if self._mean else bits_dtype(table.dtype)
        position = positions.dtype if positions else None
        self._count = Kernel(ids_kernels.count_rows, self._index)
        self._spread = Kernel(gather.spread_rows, value, self._index, position, self._mean)

    def run(self, queue: Queue, workspace: int, *operands: int) -> None:
        self.check(queue, *operands)
        table, ids, positions, _, output = operands
        ids, counts = self._row_ids(queue, workspace, ids), workspace + self._counts
        if self._mean:
            queue.call(self._count, ids, counts, self._rows, self._segments)
        arrays = table, ids, positions, counts, output
        queue.parallel(
            self._spread, self._rows, self._traffic, *arrays, self._segments, self._width
        )


class SpreadWeighted(ByRow):
    """A row is made as a reduction makes it, with the table as data and the ids as sources."""

    name = "gather_weighted_rows"

    def __init__(self, params: Broadcast, table: Spec, ids: Spec, weights: Spec) -> None:
        super().__init__(params.order, ids, params.num_rows, table.shape[0])
        self.accumulator = working = working_dtype(table.dtype, weights.dtype)
        self.workspace_bytes = self._arena.size
        self._width, self._heads = width_of(table), width_of(weights)
        self._traffic = self._rows * self._width * table.dtype.size + ids.nbytes + weights.nbytes
        weighting = weighting_of(table, weights)
        recipe = Recipe(table.dtype, None, self._index, weighting, None, weights.dtype, working)
        self._write = Kernel(rows_kernels.write_rows, recipe, self._index, fit_of(self._width))

    def run(self, queue: Queue, workspace: int, *operands: int) -> None:
        self.check(queue, *operands)
        table, ids, _, weights, output = operands
        ids, segments = self._row_ids(queue, workspace, ids), self._segments
        feed = Feed(table, sources=ids, weights=weights, length=segments, heads=self._heads)
        queue.parallel(
            self._write, self._rows, self._traffic, *feed, ids, output, segments, self._width
        )


class DotRows(Segmented):
    name = "dot_rows"

    def __init__(
        self, params: Dot, table: Spec, ids: Spec, data: Spec, sources: Spec | None
    ) -> None:
        super().__init__(params.order, ids, ids.shape[-1], table.shape[0])
        width, heads = width_of(table), prod(table.shape[1 : len(table.shape) - params.head_axes])
        self._feed, self._width = Feed(0, length=data.shape[0], heads=heads), width
        self._traffic = self._rows * (2 * width + heads) * table.dtype.size
        recipe = Recipe(data.dtype, source=sources.dtype if sources else None)
        cellwise = heads == width
        fit = fit_of(width if cellwise else width // heads)
        long = width // heads > MAX_FLOAT32_TERMS * fit.lanes
        self.accumulator = FLOAT64 if long else working_dtype(table.dtype, params.dtype)
        types = ids.dtype, params.dtype, self.accumulator
        self._dot = Kernel(rows_kernels.dot_rows, recipe, *types, cellwise, fit)

    def run(self, queue: Queue, workspace: int, *operands: int) -> None:
        self.check(queue, *operands)
        table, ids, data, sources, products = operands
        arrays = *self._feed._replace(data=data, sources=sources), ids, table, products
        queue.parallel(self._dot, self._rows, self._traffic, *arrays, self._segments, self._width)


class DivideHeads(Algorithm):
    name = "divide"

    def __init__(self, params: Divide, table: Spec, divisors: Spec) -> None:
        self.accumulator, self._heads = table.dtype, prod(divisors.shape)
        self._head, self._traffic = prod(table.shape) // self._heads, 2 * table.nbytes
        self._divide = Kernel(divide.divide_heads, table.dtype, params.dtype)

    def run(self, queue: Queue, workspace: int, *operands: int) -> None:
        queue.parallel(self._divide, self._heads, self._traffic, *operands, self._head)


class PickCells(Algorithm):
    name = "gather_cells"

    def __init__(self, data: Spec, positions: Spec) -> None:
        self.accumulator = data.dtype
        self._segments, self._sizes = positions.shape[0], (data.shape[0], prod(data.shape[1:]))
        self._traffic = positions.nbytes + 2 * prod(positions.shape) * data.dtype.size
        self._pick = Kernel(gather.pick_cells, bits_dtype(data.dtype), positions.dtype)

    def run(self, queue: Queue, workspace: int, *operands: int) -> None:
        data, _, positions, table = operands
        queue.parallel(
            self._pick, self._segments, self._traffic, data, positions, table, *self._sizes
        )


class SweptCofactors(ByRow):
    name = "prefix_suffix_products"
    accumulator = FLOAT64

    def __init__(
        self, params: ExclusiveProduct, data: Spec, ids: Spec, tangents: int, scaled: bool
    ) -> None:
        rows, segments, width = data.shape[0], params.num_segments, prod(data.shape[1:])
        super().__init__(params.order, ids, rows, segments)
        lanes = fit_of(width, COFACTOR_SCRATCH >> tangents).lanes
        self._sizes = rows, segments, width
        self._traffic = 3 * data.nbytes if width > 1 or is_ordered(params.order) else 0
        numbers = lanes * (FLOAT64.size + INT64.size) << tangents
        self._scratch = [self._arena.take(count * numbers) for count in (rows, segments)]
        self.workspace_bytes = self._arena.size
        variant = data.dtype, self._index, tangents, scaled, lanes
        self._sweep = Kernel(products_kernels.sweep_products, *variant)

    def run(self, queue: Queue, workspace: int, *operands: int) -> None:
        self.check(queue, *operands)
        data, ids, *rest = operands
        scratch = [workspace + offset for offset in self._scratch]
        arrays = data, self._row_ids(queue, workspace, ids), *rest, *scratch
        queue.parallel(self._sweep, self._segments, self._traffic, *arrays, *self._sizes)

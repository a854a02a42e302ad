"""The CPU algorithms behind the derivatives of a reduction, and behind a weighted mean."""

from math import prod
from typing import Any

from shoal._core.algorithm import Algorithm, DeviceProps
from shoal._core.arrays import Spec
from shoal._core.dtypes import FLOAT64, INT64, DType, bits_dtype
from shoal._ops.grouping.cpu.base import PerRowAlgorithm
from shoal._ops.grouping.cpu.kernels import ids as ids_kernels
from shoal._ops.grouping.op import is_ordered
from shoal._ops.segment import op
from shoal._ops.segment.cpu.arguments import FusedLoad, Inputs, vector_layout, weighting_of
from shoal._ops.segment.cpu.kernels import gradients, products
from shoal._ops.segment.op import Broadcast, width_of, working_dtype
from shoal._runtime.cpu.jit import Kernel
from shoal._runtime.cpu.queue import Queue
from shoal._runtime.cpu.tuning import LANES, MAX_FLOAT32_TERMS

# The scaled numbers of workspace per row of an exclusive product. More of them need fewer sweeps.
PRODUCT_NUMBERS_PER_ROW = 8
# A row up to this width is copied as a vector of that many lanes.
SHORT_LANES = 4
# Spare lanes cost more if they are divided too.
MEAN_LANES = 8
# From this many rows per segment on, a mean divides each segment once, and then copies it.
MIN_DIVIDED_ROWS = 3


class BroadcastRows(PerRowAlgorithm):
    name = "gather_rows"

    def __init__(self, params: Broadcast, values: Spec, ids: Spec, positions: Spec | None) -> None:
        super().__init__(params.order, ids, params.num_rows, values.shape[0])
        self._mean, self._width = params.mean, width_of(values)
        self.accumulator = FLOAT64 if self._mean else values.dtype
        self._traffic = self._num_rows * (self._width * values.dtype.size + self._id_dtype.size)
        self._counts = self._arena.take(self._mean * self._num_segments * INT64.size)
        divides_first = self._mean and bool(self._num_rows >= MIN_DIVIDED_ROWS * values.shape[0])
        self._quotients = self._arena.take(values.nbytes if divides_first else 0)
        self.workspace_bytes, self._division_traffic = self._arena.size, 4 * values.nbytes
        self._count = Kernel(ids_kernels.count_rows, self._id_dtype)
        self._divide = self._kernel(values.dtype, None, None, True) if divides_first else None
        position, divides = positions.dtype if positions else None, self._mean and not divides_first
        self._write = self._kernel(values.dtype, self._id_dtype, position, divides)

    def _kernel(
        self, dtype: DType, id_dtype: DType | None, position: DType | None, divides: bool
    ) -> Kernel:
        value, lanes = (dtype, MEAN_LANES) if divides else (bits_dtype(dtype), LANES)
        lanes = 1 if self._width == 1 else SHORT_LANES if self._width <= SHORT_LANES else lanes
        return Kernel(gradients.broadcast_rows, value, id_dtype, position, divides, lanes)

    def run(self, queue: Queue, workspace: int, *operands: int) -> None:
        values, ids, positions, _, output = operands
        ids, counts = self._row_ids(queue, workspace, ids), workspace + self._counts
        num_segments, quotients = self._num_segments, workspace + self._quotients
        if self._mean:
            queue.call(self._count, ids, counts, self._num_rows, num_segments)
        if self._divide:
            division = values, 0, 0, counts, quotients, num_segments, self._width
            queue.parallel(self._divide, num_segments, self._division_traffic, *division)
            values = quotients
        args = values, ids, positions, counts, output, num_segments, self._width
        queue.parallel(self._write, self._num_rows, self._traffic, *args)


class BroadcastWeighted(PerRowAlgorithm):
    """Reuses the fused load, with the values as its data and the ids as its gather indices."""

    name = "gather_weighted_rows"

    def __init__(self, params: Broadcast, values: Spec, ids: Spec, weights: Spec) -> None:
        super().__init__(params.order, ids, params.num_rows, values.shape[0])
        self.accumulator = working = working_dtype(values.dtype, weights.dtype)
        self.workspace_bytes = self._arena.size
        self._width = width_of(values)
        self._inputs = Inputs(data_rows=self._num_segments, heads=width_of(weights))
        output_bytes = self._num_rows * self._width * values.dtype.size
        self._traffic = output_bytes + ids.nbytes + weights.nbytes
        index, weighting = self._id_dtype, weighting_of(values, weights)
        fused = FusedLoad(values.dtype, index, index, None, weighting, weights.dtype, working)
        self._write = Kernel(gradients.write_rows, fused, fused.value, vector_layout(self._width))

    def run(self, queue: Queue, workspace: int, *operands: int) -> None:
        values, ids, _, weights, output = operands
        ids = self._row_ids(queue, workspace, ids)
        inputs = self._inputs._replace(data=values, row_indices=ids, weights=weights, ids=ids)
        args = *inputs, output, self._num_segments, self._width
        queue.parallel(self._write, self._num_rows, self._traffic, *args)


@op.TAKE.register("cpu")
class TakeElements(Algorithm):
    name = "gather_cells"

    def __init__(self, props: DeviceProps, params: op.Take, *specs: Spec) -> None:
        data, _, positions = specs
        self.accumulator = data.dtype
        self._num_segments, self._sizes = positions.shape[0], (data.shape[0], width_of(data))
        self._traffic = positions.nbytes + 2 * prod(positions.shape) * data.dtype.size
        self._take = Kernel(gradients.take_elements, bits_dtype(data.dtype), positions.dtype)

    def run(self, queue: Queue, workspace: int, *operands: int) -> None:
        data, _, positions, output = operands
        args = data, positions, output, *self._sizes
        queue.parallel(self._take, self._num_segments, self._traffic, *args)


@op.DOT.register("cpu")
class DotHeads(Algorithm):
    name = "dot_rows"

    def __init__(self, props: DeviceProps, params: op.Dot, *specs: Any) -> None:
        values, ids, data, row_indices = specs
        width, split = width_of(values), len(values.shape) - params.head_axes
        heads = prod(values.shape[1:split])
        self._num_rows, self._sizes = ids.shape[-1], (values.shape[0], width)
        self._inputs = Inputs(data_rows=data.shape[0], heads=heads)
        self._traffic = self._num_rows * (2 * width + heads) * values.dtype.size
        fused = FusedLoad(data.dtype, ids.dtype, row_indices.dtype if row_indices else None)
        elementwise = heads == width
        layout = vector_layout(width if elementwise else width // heads)
        long = width // heads > MAX_FLOAT32_TERMS * layout.lanes
        self.accumulator = FLOAT64 if long else working_dtype(values.dtype, params.dtype)
        dtypes = params.dtype, self.accumulator
        self._dot = Kernel(gradients.dot_heads, fused, *dtypes, elementwise, layout)

    def run(self, queue: Queue, workspace: int, *operands: int) -> None:
        values, ids, data, row_indices, output = operands
        args = *self._inputs._replace(data=data, row_indices=row_indices, ids=ids), values, output
        queue.parallel(self._dot, self._num_rows, self._traffic, *args, *self._sizes)


@op.DIVIDE.register("cpu")
class DivideHeads(Algorithm):
    name = "divide"

    def __init__(self, props: DeviceProps, params: op.Divide, values: Spec, divisors: Spec) -> None:
        self.accumulator, self._heads = values.dtype, prod(divisors.shape)
        self._head_dim, self._traffic = prod(values.shape) // self._heads, 2 * values.nbytes
        self._fill = params.fill
        self._divide = Kernel(gradients.divide_heads, values.dtype, params.dtype)

    def run(self, queue: Queue, workspace: int, *operands: int) -> None:
        queue.parallel(
            self._divide, self._heads, self._traffic, *operands, self._head_dim, self._fill
        )


@op.EXCLUSIVE_PRODUCT.register("cpu")
class ProductSweeps(PerRowAlgorithm):
    name = "prefix_suffix_products"
    accumulator = FLOAT64

    def __init__(self, props: DeviceProps, params: op.ExclusiveProduct, *specs: Any) -> None:
        data, ids, scale, first, second = specs
        num_rows, num_segments, width = data.shape[0], params.num_segments, width_of(data)
        super().__init__(params.order, ids, num_rows, num_segments)
        tangents = bool(first) + bool(second)
        lanes = vector_layout(width, PRODUCT_NUMBERS_PER_ROW >> tangents).lanes
        self._sizes = num_rows, num_segments, width
        self._traffic = 3 * data.nbytes if width > 1 or is_ordered(params.order) else 0
        jet_bytes = lanes * (FLOAT64.size + INT64.size) << tangents
        self._scratch = [self._arena.take(count * jet_bytes) for count in (num_rows, num_segments)]
        self.workspace_bytes = self._arena.size
        variant = data.dtype, self._id_dtype, tangents, scale is not None, lanes
        self._sweep = Kernel(products.sweep_products, *variant)

    def run(self, queue: Queue, workspace: int, *operands: int) -> None:
        data, ids, *rest = operands
        scratch = [workspace + offset for offset in self._scratch]
        args = data, self._row_ids(queue, workspace, ids), *rest, *scratch, *self._sizes
        queue.parallel(self._sweep, self._num_segments, self._traffic, *args)

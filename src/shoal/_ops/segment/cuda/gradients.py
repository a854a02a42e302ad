"""The GPU algorithms behind the derivatives of a reduction, and behind a weighted mean."""

from math import prod
from typing import Any

from shoal._core.algorithm import Algorithm, DeviceProps
from shoal._core.arrays import Spec
from shoal._core.dtypes import FLOAT32, FLOAT64, INT32, counter_dtype, opmath_dtype
from shoal._core.sizes import ceil_div, next_power_of_2, round_up
from shoal._ops.grouping.cuda import ID_TILE_ROWS, FallbackSort, GroupedSequence
from shoal._ops.segment import op
from shoal._ops.segment.cuda import tuning
from shoal._ops.segment.cuda.layout import HEADERS, make_layout, row_batches_grid, widest_vector
from shoal._ops.segment.cuda.problem import FusedLoad
from shoal._ops.segment.op import width_of
from shoal._runtime.cuda.module import WARP, Module, Settings
from shoal._runtime.cuda.queue import Kernel, KernelSequence, Launch, Queue
from shoal._runtime.symbols import gcd

_BROADCAST = Module(__file__, "broadcast.cuh", headers=HEADERS)
_DOT = Module(__file__, "dot.cuh")
_DIVIDE = Module(__file__, "divide.cuh")
_PRODUCTS = Module(__file__, "products.cuh", headers=HEADERS)
# `take_elements` reads none of these settings, but the rest of its file needs them to compile.
_UNUSED: dict[str, Any] = {"weight": FLOAT32, "num_weights": 0, "vector": 1, "batch_rows": 1}
_UNUSED |= {"positions": False, "offsets": False, "mean": False}


class BroadcastRows(Algorithm):
    name = "broadcast"

    def __init__(
        self,
        params: op.Broadcast,
        values: Spec,
        ids: Spec,
        positions: Spec | None = None,
        weights: Spec | None = None,
    ) -> None:
        (order, num_rows, mean), num_segments = params, values.shape[0]
        index, load = counter_dtype(num_rows, num_segments), FusedLoad(values, weights=weights)
        vector = widest_vector(values, tuning.VECTOR_ELEMENTS // (2 if positions else 1))
        layout = make_layout(load.width, load.vector(vector))
        settings = Settings(
            value=values.dtype,
            id=ids.dtype,
            index=index,
            position=positions.dtype if positions else index,
            weight=weights.dtype if weights else FLOAT32,
            positions=positions is not None,
            offsets=order == "offsets",
            mean=mean,
            num_weights=load.num_weights(layout.vector),
            vector=layout.vector,
            batch_rows=tuning.INTERLEAVED_BATCH_ROWS,
            threads=layout.threads,
        )
        self.accumulator = load.wide
        self.workspace_bytes = num_segments * index.size if mean and order != "offsets" else 0
        self._zero_bytes = 0 if num_segments else num_rows * layout.width * values.dtype.size
        blocks, sizes = row_batches_grid(layout, num_rows, num_segments, settings.batch_rows, order)
        kernel = Kernel(_BROADCAST, "broadcast_rows", settings)
        self._broadcast = Launch(kernel, blocks, sizes | load.head_sizes)
        kernel, blocks = kernel._replace(name="count_rows"), ceil_div(num_rows, ID_TILE_ROWS)
        self._count = Launch(kernel, blocks, sizes | {"tile_rows": ID_TILE_ROWS})

    def run(self, queue: Queue, workspace: int, *operands: int) -> None:
        names = "values", "ids", "positions", "weights", "output"
        args = dict(zip(names, operands, strict=True), counts=workspace)
        if self._zero_bytes:
            queue.clear(args["output"], self._zero_bytes)
            return
        if self.workspace_bytes:
            queue.clear(workspace, self.workspace_bytes)
            queue.launch(self._count, workspace, args)
        queue.launch(self._broadcast, workspace, args)


@op.TAKE.register("cuda")
class TakeElements(KernelSequence):
    name = "take"
    operands = "values", "ids", "positions", "output"

    def __init__(self, props: DeviceProps, params: op.Take, *specs: Spec) -> None:
        data, _, positions = specs
        num_rows, num_segments, width = data.shape[0], positions.shape[0], width_of(data)
        self.accumulator, position = data.dtype, positions.dtype
        index = counter_dtype(num_rows, num_segments)
        settings = Settings(value=data.dtype, id=index, index=index, position=position, **_UNUSED)
        sizes = {"num_rows": num_rows, "num_segments": num_segments, "width": width}
        blocks = ceil_div(num_segments * width, settings.threads)
        self.launches = [Launch(Kernel(_BROADCAST, "take_elements", settings), blocks, sizes)]


@op.DOT.register("cuda")
class DotHeads(KernelSequence):
    name = "dot"
    operands = "values", "ids", "data", "row_indices", "output"

    def __init__(self, props: DeviceProps, params: op.Dot, *specs: Any) -> None:
        values, ids, data, row_indices = specs
        split = len(values.shape) - params.head_axes
        heads, head_dim = prod(values.shape[1:split]), prod(values.shape[split:])
        products, self.accumulator = ids.shape[-1] * heads, opmath_dtype(params.dtype)
        self._zero_bytes = 0 if values.nbytes and data.nbytes else products * params.dtype.size
        vector = gcd(head_dim, tuning.VECTOR_BYTES // values.dtype.size)
        lanes = min(next_power_of_2(ceil_div(head_dim, vector * tuning.DOT_VECTORS_PER_LANE)), WARP)
        settings = Settings(
            value=values.dtype,
            result=params.dtype,
            id=ids.dtype,
            row_index=(row_indices or ids).dtype,
            index=counter_dtype(products),
            gathered=row_indices is not None,
            vector=vector,
            batch_rows=tuning.DOT_BATCH_ROWS,
        )
        sizes = {"num_products": products, "heads": heads, "head_dim": head_dim, "lanes": lanes}
        sizes |= {"num_segments": values.shape[0], "data_rows": data.shape[0]}
        blocks = ceil_div(products * lanes, settings.threads * settings.batch_rows)
        self.launches = [Launch(Kernel(_DOT, "dot_heads", settings), blocks, sizes)]

    def run(self, queue: Queue, workspace: int, *operands: int) -> None:
        if self._zero_bytes:
            queue.clear(operands[-1], self._zero_bytes)
        else:
            super().run(queue, workspace, *operands)


@op.DIVIDE.register("cuda")
class DivideHeads(KernelSequence):
    name = "divide"
    operands = "values", "divisors", "output"

    def __init__(self, props: DeviceProps, params: op.Divide, values: Spec, divisors: Spec) -> None:
        self.accumulator, elements = values.dtype, prod(values.shape)
        settings = Settings(value=values.dtype, result=params.dtype, index=counter_dtype(elements))
        sizes = {"num_elements": elements, "head_dim": elements // prod(divisors.shape)}
        sizes["fill"] = params.fill
        blocks = ceil_div(elements, settings.threads)
        self.launches = [Launch(Kernel(_DIVIDE, "divide_heads", settings), blocks, sizes)]


@op.EXCLUSIVE_PRODUCT.register("cuda")
class ProductSweeps(GroupedSequence):
    accumulator = FLOAT64
    operands = "data", "ids", "scale", "first", "second", "output"
    reads_offsets = False

    def __init__(self, props: DeviceProps, params: op.ExclusiveProduct, *specs: Any) -> None:
        data, ids, _, first, second = specs
        (order, num_segments), items, width = params, data.shape[0], width_of(data)
        super().__init__(props, order, ids, items, num_segments)
        self.name += "exclusive_products"
        index, arena = counter_dtype(items, num_segments), self._arena
        tangents, (min_rows, max_rows) = bool(first) + bool(second), tuning.PRODUCT_SUBTILE_ROWS
        settings = Settings(
            value=data.dtype,
            id=self._id_dtype,
            index=index,
            permuted=self._permuted,
            tangents=tangents,
            max_subtile_rows=max_rows,
            batch_rows=tuning.PRODUCT_BATCH_ROWS,
        )

        # Ids that should be sorted are checked first, and sorted if they are not.
        up, down, fallback_parts = [], [], {}
        if order == "sorted":
            sort = FallbackSort(props, arena, items, index)
            self._unsorted_flag = arena.take(INT32.size)
            fallback_parts = {"sort_state": sort.offset, "unsorted": self._unsorted_flag}
            sizes = {"num_items": items, "num_segments": num_segments, "sort_parts": sort.parts}
            for name in ("check_sorted", "sort_if_needed"):
                kernel = Kernel(_PRODUCTS, name, settings)
                up.append(Launch(kernel, sort.blocks(settings.threads), sizes, fallback_parts))

        # The first level takes the rows. Each later level takes the carries of the one before.
        jet_bytes = FLOAT64.size * (1 + (1 << tangents))
        level, carries, carry_ids = "rows", 0, 0
        while items:
            wanted = round_up(ceil_div(items * width, tuning.PRODUCT_THREADS), settings.batch_rows)
            subtile_rows = min(max(wanted, min_rows), max_rows)
            subtiles = ceil_div(items, subtile_rows)
            sizes = {"num_items": items, "num_segments": num_segments, "width": width}
            sizes |= {"subtile_rows": subtile_rows, "is_last": subtiles == 1}
            parts = {"carries_in": carries, "carry_ids_in": carry_ids, **fallback_parts}
            parts["carries_out"] = carries = arena.take(2 * subtiles * width * jet_bytes)
            parts["carry_ids_out"] = carry_ids = arena.take(2 * subtiles * index.size)
            launch = ceil_div(subtiles * width, settings.threads), sizes, parts
            if subtiles > 1:
                up.append(Launch(Kernel(_PRODUCTS, f"upsweep_{level}", settings), *launch))
            down.append(Launch(Kernel(_PRODUCTS, f"downsweep_{level}", settings), *launch))
            level, items = "carries", 2 * subtiles if subtiles > 1 else 0
        self.launches, self.workspace_bytes = up + down[::-1], arena.size

    def run(self, queue: Queue, workspace: int, *operands: int) -> None:
        if self._order == "sorted":
            queue.clear(workspace + self._unsorted_flag, INT32.size)
        super().run(queue, workspace, *operands)

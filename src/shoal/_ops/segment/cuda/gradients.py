"""The GPU algorithms behind the derivatives of a reduction, and behind a weighted mean."""

from math import prod
from typing import NamedTuple

from shoal._core.algorithm import Algorithm, DeviceProps
from shoal._core.arrays import Spec
from shoal._core.dtypes import FLOAT32, FLOAT64, INT32, DType, counter_dtype, opmath_dtype
from shoal._core.sizes import Arena, ceil_div, next_power_of_2, round_up
from shoal._ops.grouping.cuda.algorithms import (
    ID_TILE_ROWS,
    FallbackSort,
    FromOffsets,
    Grouping,
    grouping_of,
)
from shoal._ops.segment.cuda import tuning
from shoal._ops.segment.cuda.layout import HEADERS, make_layout, row_batches_grid, widest_vector
from shoal._ops.segment.cuda.problem import FusedLoad
from shoal._ops.segment.op import Broadcast, Divide, Dot, ExclusiveProduct, width_of
from shoal._runtime.cuda.module import WARP, Module
from shoal._runtime.cuda.queue import Kernel, Launch, Queue
from shoal._runtime.symbols import gcd

_BROADCAST = Module(__file__, "broadcast.cuh", headers=HEADERS)
_DOT = Module(__file__, "dot.cuh")
_DIVIDE = Module(__file__, "divide.cuh")
_PRODUCTS = Module(__file__, "products.cuh", headers=HEADERS)


class _BroadcastSettings(NamedTuple):
    value: DType
    id: DType
    index_: DType
    position: DType
    weight: DType = FLOAT32
    positions: bool = False
    offsets: bool = False
    mean: bool = False
    num_weights: int = 0
    vector: int = 1
    batch_rows: int = tuning.INTERLEAVED_BATCH_ROWS
    threads: int = tuning.THREADS


class BroadcastRows(Algorithm):
    name = "broadcast"

    def __init__(
        self,
        params: Broadcast,
        values: Spec,
        ids: Spec,
        positions: Spec | None = None,
        weights: Spec | None = None,
    ) -> None:
        (order, num_rows, mean), num_segments = params, values.shape[0]
        index, load = counter_dtype(num_rows, num_segments), FusedLoad(values, weights=weights)
        vector = widest_vector(values, tuning.VECTOR_ELEMENTS // (2 if positions else 1))
        layout = make_layout(load.width, load.vector(vector))
        settings = _BroadcastSettings(
            value=values.dtype,
            id=ids.dtype,
            index_=index,
            position=positions.dtype if positions else index,
            weight=weights.dtype if weights else FLOAT32,
            positions=positions is not None,
            offsets=order == "offsets",
            mean=mean,
            num_weights=load.num_weights(layout.vector),
            vector=layout.vector,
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


class _OneLaunch(Algorithm):
    """An algorithm that passes its operands, under the names `_operands`, to one kernel."""

    _launch: Launch
    _operands: tuple[str, ...]

    def run(self, queue: Queue, workspace: int, *operands: int) -> None:
        queue.launch(self._launch, workspace, dict(zip(self._operands, operands, strict=True)))


class TakeElements(_OneLaunch):
    name = "take"
    _operands = "values", "ids", "positions", "output"

    def __init__(self, data: Spec, positions: Spec) -> None:
        num_rows, num_segments, width = data.shape[0], positions.shape[0], width_of(data)
        index, self.accumulator = counter_dtype(num_rows, num_segments), data.dtype
        settings = _BroadcastSettings(data.dtype, index, index, positions.dtype, batch_rows=1)
        sizes = {"num_rows": num_rows, "num_segments": num_segments, "width": width}
        blocks = ceil_div(num_segments * width, settings.threads)
        self._launch = Launch(Kernel(_BROADCAST, "take_elements", settings), blocks, sizes)


class _DotSettings(NamedTuple):
    value: DType
    result: DType
    id: DType
    row_index: DType
    index_: DType
    gathered: bool
    vector: int
    batch_rows: int = tuning.DOT_BATCH_ROWS
    threads: int = tuning.THREADS


class DotHeads(_OneLaunch):
    name = "dot"
    _operands = "values", "ids", "data", "row_indices", "output"

    def __init__(
        self, params: Dot, values: Spec, ids: Spec, data: Spec, row_indices: Spec | None
    ) -> None:
        split = len(values.shape) - params.head_axes
        heads, head_dim = prod(values.shape[1:split]), prod(values.shape[split:])
        products, self.accumulator = ids.shape[-1] * heads, opmath_dtype(params.dtype)
        self._zero_bytes = 0 if values.nbytes and data.nbytes else products * params.dtype.size
        vector = gcd(head_dim, tuning.VECTOR_BYTES // values.dtype.size)
        lanes = min(next_power_of_2(ceil_div(head_dim, vector * tuning.DOT_VECTORS_PER_LANE)), WARP)
        dtypes = values.dtype, params.dtype, ids.dtype, (row_indices or ids).dtype
        settings = _DotSettings(*dtypes, counter_dtype(products), row_indices is not None, vector)
        sizes = {"num_products": products, "heads": heads, "head_dim": head_dim, "lanes": lanes}
        sizes |= {"num_segments": values.shape[0], "data_rows": data.shape[0]}
        blocks = ceil_div(products * lanes, settings.threads * settings.batch_rows)
        self._launch = Launch(Kernel(_DOT, "dot_heads", settings), blocks, sizes)

    def run(self, queue: Queue, workspace: int, *operands: int) -> None:
        if self._zero_bytes:
            queue.clear(operands[-1], self._zero_bytes)
        else:
            super().run(queue, workspace, *operands)


class _DivideSettings(NamedTuple):
    value: DType
    result: DType
    index_: DType
    threads: int = tuning.THREADS


class DivideHeads(_OneLaunch):
    name = "divide"
    _operands = "values", "divisors", "output"

    def __init__(self, params: Divide, values: Spec, divisors: Spec) -> None:
        self.accumulator, elements = values.dtype, prod(values.shape)
        settings = _DivideSettings(values.dtype, params.dtype, counter_dtype(elements))
        sizes = {"num_elements": elements, "head_dim": elements // prod(divisors.shape)}
        blocks = ceil_div(elements, settings.threads)
        self._launch = Launch(Kernel(_DIVIDE, "divide_heads", settings), blocks, sizes)


class _ProductSettings(NamedTuple):
    value: DType
    id: DType
    index_: DType
    permuted: bool
    tangents: int
    max_subtile_rows: int
    batch_rows: int = tuning.PRODUCT_BATCH_ROWS
    threads: int = tuning.THREADS


class ProductSweeps(Algorithm):
    accumulator = FLOAT64

    def __init__(
        self,
        props: DeviceProps,
        params: ExclusiveProduct,
        data: Spec,
        ids: Spec,
        *rest: Spec | None,
    ) -> None:
        (order, num_segments), items, width = params, data.shape[0], width_of(data)
        index, arena = counter_dtype(items, num_segments), Arena()
        if order == "offsets":
            self._grouping: Grouping = FromOffsets(arena, items, ids)
        else:
            self._grouping = grouping_of(props, arena, order, ids, num_segments)
        self.name = self._grouping.prefix + "exclusive_products"
        tangents, (min_rows, max_rows) = 2 - rest[1:].count(None), tuning.PRODUCT_SUBTILE_ROWS
        id_dtype, permuted = self._grouping.id_dtype, self._grouping.permuted
        settings = _ProductSettings(data.dtype, id_dtype, index, permuted, tangents, max_rows)

        # Ids that should be sorted are checked first, and sorted if they are not.
        up, down, fallback_parts = [], [], {}
        self._unsorted_flag = None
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
        self._launches = up + down[::-1]
        self.workspace_bytes = arena.size

    def run(self, queue: Queue, workspace: int, *operands: int) -> None:
        args = dict(
            zip(("data", "ids", "scale", "first", "second", "output"), operands, strict=True)
        )
        self._grouping.run(queue, workspace, args)
        if self._unsorted_flag is not None:
            queue.clear(workspace + self._unsorted_flag, INT32.size)
        for launch in self._launches:
            queue.launch(launch, workspace, args)

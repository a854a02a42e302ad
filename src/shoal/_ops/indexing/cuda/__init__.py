"""The GPU's selectors and algorithms for the indexing primitives. Each takes one launch."""

from collections.abc import Iterator
from math import prod
from typing import NamedTuple

from shoal._core.algorithm import Algorithm, DeviceProps
from shoal._core.arrays import Spec
from shoal._core.dtypes import DTYPES, DType, counter_dtype
from shoal._core.sizes import ceil_div
from shoal._ops.indexing import op
from shoal._runtime.cuda.module import Module
from shoal._runtime.cuda.queue import Kernel, Launch, Queue

_TAKE_PUT = Module(__file__, "take_put.cuh")
_CHECK_BOUNDS = Module(__file__, "check_bounds.cuh")
_TRANSPOSE = Module(__file__, "transpose.cuh")

_THREADS = 256
_ITEMS = 4  # per thread. More keep more loads in flight, but leave a small problem fewer blocks.
_TILE_BITS = 12  # log2 of the number of elements in a tile of the transpose


@op.TAKE.register("cuda")
def take(props: DeviceProps, params: op.Take, data: Spec, indices: Spec) -> Iterator[Algorithm]:
    yield _TakeOrPut(data, indices, data.shape[len(indices.shape) - 1], None)


@op.PUT.register("cuda")
def put(props: DeviceProps, params: op.Put, taken: Spec, indices: Spec) -> Iterator[Algorithm]:
    yield _TakeOrPut(taken, indices, params.length, params)


@op.CHECK_BOUNDS.register("cuda")
def check_bounds(props: DeviceProps, params: op.CheckBounds, indices: Spec) -> Iterator[Algorithm]:
    yield _CheckedCopy(params, indices)


@op.TRANSPOSE.register("cuda")
def transpose(props: DeviceProps, params: op.Transpose, x: Spec) -> Iterator[Algorithm]:
    yield _TiledTranspose(params, x)


class _TakePutSettings(NamedTuple):
    value: DType
    given_index: DType
    index_: DType
    is_put: bool
    threads: int = _THREADS
    items: int = _ITEMS


class _TakeOrPut(Algorithm):
    def __init__(self, source: Spec, indices: Spec, length: int, put: op.Put | None) -> None:
        self.name, self.accumulator = "place" if put else "take", source.dtype
        batch, width = op.batch_and_width(source, indices)
        k, size = indices.shape[-1], source.dtype.size
        count, bits = batch * k * width, DTYPES[f"uint{8 * size}"]
        self._cleared_bytes = batch * length * width * size if put and not put.is_permutation else 0
        settings = _TakePutSettings(bits, indices.dtype, counter_dtype(count), put is not None)
        kernel = Kernel(_TAKE_PUT, "take_or_put", settings)
        sizes = {"count": count, "k": k, "width": width, "length": length}
        self._launch = Launch(kernel, ceil_div(count, _THREADS * _ITEMS), sizes)

    def run(self, queue: Queue, workspace: int, *operands: int) -> None:
        source, indices, target = operands
        if self._cleared_bytes:
            queue.clear(target, self._cleared_bytes)
        if self._launch.blocks:
            args = {"source": source, "indices": indices, "target": target}
            queue.launch(self._launch, workspace, args)


class _CheckSettings(NamedTuple):
    index_: DType
    narrow: DType
    threads: int = _THREADS
    items: int = _ITEMS


class _CheckedCopy(Algorithm):
    name = "check"

    def __init__(self, params: op.CheckBounds, indices: Spec) -> None:
        self.accumulator, count = params.dtype, prod(indices.shape)
        kernel = Kernel(_CHECK_BOUNDS, "copy_checked", _CheckSettings(indices.dtype, params.dtype))
        sorted_length = params.sorted_length(indices.shape)
        sizes = {"count": count, "end": params.end, "sorted_length": sorted_length}
        self._launch = Launch(kernel, ceil_div(count, _THREADS * _ITEMS), sizes)

    def run(self, queue: Queue, workspace: int, *operands: int) -> None:
        indices, copy = operands
        queue.launch(self._launch, workspace, {"indices": indices, "copy": copy})


class _TransposeSettings(NamedTuple):
    value: DType
    threads: int = _THREADS
    items: int = 2**_TILE_BITS // _THREADS


class _TiledTranspose(Algorithm):
    name = "tiles"

    def __init__(self, params: op.Transpose, x: Spec) -> None:
        batch, rows, columns = map(prod, params.split(x.shape))
        # A tile is square unless the matrix is narrower than that. Any room left spans the batch.
        row_bits, column_bits = (rows - 1).bit_length(), (columns - 1).bit_length()
        column_bits = min(column_bits, max(_TILE_BITS // 2, _TILE_BITS - row_bits))
        row_bits = min(row_bits, _TILE_BITS - column_bits)
        row_tiles, column_tiles = ceil_div(rows, 2**row_bits), ceil_div(columns, 2**column_bits)
        batch_tiles = ceil_div(batch, 2 ** (_TILE_BITS - row_bits - column_bits))
        sizes = {"batch": batch, "rows": rows, "columns": columns}
        sizes |= {"row_bits": row_bits, "column_bits": column_bits}
        sizes |= {"row_tiles": row_tiles, "column_tiles": column_tiles}
        settings = _TransposeSettings(DTYPES[f"uint{8 * x.dtype.size}"])
        kernel = Kernel(_TRANSPOSE, "transpose_tiles", settings)
        self._launch = Launch(kernel, row_tiles * column_tiles * batch_tiles, sizes)
        self.accumulator = x.dtype

    def run(self, queue: Queue, workspace: int, *operands: int) -> None:
        source, target = operands
        queue.launch(self._launch, workspace, {"source": source, "target": target})

"""Launches `transpose.cuh`."""

from collections.abc import Iterator
from math import prod
from typing import NamedTuple

from shoal._core.algorithm import Algorithm, DeviceProps
from shoal._core.arrays import Spec
from shoal._core.dtypes import DTYPES, DType
from shoal._core.sizes import ceil_div
from shoal._ops.indexing.op import TRANSPOSE, Transpose
from shoal._runtime.cuda.module import Module
from shoal._runtime.cuda.queue import Kernel, Launch, Queue

_MODULE = Module(__file__, "transpose.cuh")
_TILE_BITS, _THREADS = 12, 256


class _Settings(NamedTuple):
    value: DType
    threads: int = _THREADS
    items: int = 2**_TILE_BITS // _THREADS


class _Tiles(Algorithm):
    name = "tiles"

    def __init__(self, params: Transpose, x: Spec) -> None:
        batch, rows, columns = map(prod, params.groups(x.shape))
        row_bits, column_bits = (rows - 1).bit_length(), (columns - 1).bit_length()
        column_bits = min(column_bits, max(_TILE_BITS // 2, _TILE_BITS - row_bits))
        row_bits = min(row_bits, _TILE_BITS - column_bits)
        tiles = {
            "row_tiles": ceil_div(rows, 2**row_bits),
            "column_tiles": ceil_div(columns, 2**column_bits),
        }
        blocks = prod(tiles.values()) * ceil_div(batch, 2 ** (_TILE_BITS - row_bits - column_bits))
        sizes = {"batch": batch, "rows": rows, "columns": columns, **tiles}
        sizes |= {"row_bits": row_bits, "column_bits": column_bits}
        kernel = Kernel(_MODULE, "transpose_tiles", _Settings(DTYPES[f"uint{8 * x.dtype.size}"]))
        self.accumulator, self._launch = x.dtype, Launch(kernel, blocks, sizes)

    def run(self, queue: Queue, workspace: int, *operands: int) -> None:
        queue.launch(
            self._launch, workspace, dict(zip(("source", "target"), operands, strict=True))
        )


@TRANSPOSE.register("cuda")
def transpose(props: DeviceProps, params: Transpose, x: Spec) -> Iterator[Algorithm]:
    yield _Tiles(params, x)

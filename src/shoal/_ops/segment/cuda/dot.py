"""Launches `dot.cuh`: the gradient of a reduction's weights."""

from math import prod
from typing import NamedTuple

from shoal._core.algorithm import Algorithm
from shoal._core.arrays import Spec
from shoal._core.dtypes import DType, counter_dtype, opmath_dtype
from shoal._core.sizes import ceil_div, next_power_of_2
from shoal._ops.segment.cuda import tuning
from shoal._ops.segment.op import Dot
from shoal._runtime.cuda.module import WARP, Module
from shoal._runtime.cuda.queue import Kernel, Launch, Queue
from shoal._runtime.symbols import gcd

_MODULE = Module(__file__, "dot.cuh")
_OPERANDS = ("table", "ids", "data", "sources", "output")


class _Settings(NamedTuple):
    value: DType
    result: DType
    id: DType
    source: DType
    index_: DType
    sourced: bool
    vector: int
    batch_rows: int
    threads: int


class DotHeads(Algorithm):
    name = "dot"

    def __init__(
        self, params: Dot, table: Spec, ids: Spec, data: Spec, sources: Spec | None
    ) -> None:
        split = len(table.shape) - params.head_axes
        heads, head = prod(table.shape[1:split]), prod(table.shape[split:])
        products, dtype = ids.shape[-1] * heads, table.dtype
        self.accumulator = opmath_dtype(params.dtype)
        self._zeros = 0 if table.nbytes and data.nbytes else products * params.dtype.size
        vector = gcd(head, tuning.VECTOR_BYTES // dtype.size)
        lanes = min(next_power_of_2(ceil_div(head, vector * tuning.DOT_VECTORS_PER_LANE)), WARP)
        settings = _Settings(
            *(dtype, params.dtype, ids.dtype, (sources or ids).dtype, counter_dtype(products)),
            *(sources is not None, vector, tuning.DOT_BATCH_ROWS, tuning.THREADS),
        )
        sizes = {"num_products": products, "heads": heads, "head": head, "lanes": lanes}
        sizes |= {"num_segments": table.shape[0], "data_rows": data.shape[0]}
        blocks = ceil_div(products * lanes, settings.threads * settings.batch_rows)
        self._launch = Launch(Kernel(_MODULE, "dot_heads", settings), blocks, sizes)

    def run(self, queue: Queue, workspace: int, *operands: int) -> None:
        if self._zeros:
            queue.clear(operands[-1], self._zeros)
        else:
            queue.launch(self._launch, workspace, dict(zip(_OPERANDS, operands, strict=True)))

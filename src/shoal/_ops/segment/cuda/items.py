"""Launches `items.cuh`, which reduces a batch of small items in one launch."""

from math import prod

from shoal._core.algorithm import DeviceProps
from shoal._core.arrays import Spec
from shoal._core.dtypes import FLOAT64, INT32, opmath_dtype
from shoal._core.sizes import ceil_div
from shoal._ops.segment.op import Reduce
from shoal._runtime.cuda.module import Module, Settings
from shoal._runtime.cuda.queue import Kernel, KernelSequence, Launch

_MODULE = Module(__file__, "items.cuh")

_THREADS = 64  # The most segments then take 48 KB of shared memory, which every GPU has.
_BATCH_ROWS = 16  # More rows in flight hide more latency, and take more registers.


class ReduceItems(KernelSequence):
    name, operands = "thread_per_column", ("data", "ids", "output", "positions")

    def __init__(self, props: DeviceProps, params: Reduce, data: Spec, ids: Spec) -> None:
        (items, num_rows), width = ids.shape, prod(data.shape[2:])
        self.accumulator = FLOAT64 if params.op in ("sum", "mean") else opmath_dtype(data.dtype)
        has_positions = params.index_dtype is not None
        settings = Settings(
            op=params.op,
            value=data.dtype,
            id=ids.dtype,
            total=self.accumulator,
            position=params.index_dtype or INT32,
            has_positions=has_positions,
            threads=_THREADS,
            batch_rows=_BATCH_ROWS,
        )
        slot_bytes = self.accumulator.size + INT32.size * (has_positions or params.op == "mean")
        sizes = {"columns": items * width, "width": width, "num_rows": num_rows}
        sizes |= {"num_segments": params.num_segments, "fill": params.fill}
        kernel, blocks = (
            Kernel(_MODULE, "reduce_items", settings),
            ceil_div(items * width, _THREADS),
        )
        shared_bytes = params.num_segments * _THREADS * slot_bytes
        self.launches = [Launch(kernel, blocks, sizes, shared_bytes=shared_bytes)]

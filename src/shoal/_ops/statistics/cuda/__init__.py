"""The GPU algorithms of the statistics, which reuse the kernels of the segment reductions.

A statistic is one reduction. A normalization is a reduction followed by `normalize.cuh`, or a
single launch if there are few rows.
"""

from collections.abc import Iterator

from shoal._core.algorithm import Algorithm, DeviceProps
from shoal._core.arrays import Spec
from shoal._core.dtypes import counter_dtype, opmath_dtype
from shoal._core.sizes import Arena
from shoal._ops.segment.cuda import load_balanced, rank, tuning
from shoal._ops.segment.cuda.layout import HEADERS, make_layout, row_batches_grid, widest_vector
from shoal._ops.segment.cuda.problem import FusedLoad, Reduction
from shoal._ops.segment.cuda.single_launch import SingleLaunchReduce
from shoal._ops.segment.cuda.sorted import SortedReduce
from shoal._ops.segment.op import width_of
from shoal._ops.statistics.op import NORMALIZE, STATISTIC, Normalize, Statistic
from shoal._runtime.cuda.module import Module, Settings
from shoal._runtime.cuda.queue import Kernel, Launch, Queue

_MODULE = Module(__file__, "normalize.cuh", headers=HEADERS)


@STATISTIC.register("cuda")
def statistic(props: DeviceProps, params: Statistic, data: Spec, ids: Spec) -> Iterator[Algorithm]:
    operands, load = ("data", "ids", "output"), FusedLoad(data, dtype=params.dtype)
    reduction = Reduction(*params[:4], None, params.correction, operands, params.skip_nan)
    yield from SingleLaunchReduce.if_suitable(props, reduction, load, ids)
    yield SortedReduce(props, reduction, load, ids)


@NORMALIZE.register("cuda")
def normalize(
    props: DeviceProps, params: Normalize, data: Spec, ids: Spec, weights: Spec | None
) -> Iterator[Algorithm]:
    reduction = Reduction(*params[:3], skip_nan=params.skip_nan)
    load = FusedLoad(data, None, weights, dtype=params.dtype)

    def two_steps() -> Iterator[Algorithm]:
        if weights and opmath_dtype(data.dtype) is data.dtype:  # The stats are then a plain sum.
            reductions = load_balanced(props, reduction._replace(op="sum"), load, ids)
        else:
            reductions = iter([SortedReduce(props, reduction, load, ids)])
        yield from (ReduceThenNormalize(each, params, data, ids) for each in reductions)

    whole = reduction._replace(operands=("data", "ids", "weights", "output"))
    return rank(SingleLaunchReduce.if_suitable(props, whole, load, ids), two_steps(), load)


class ReduceThenNormalize(Algorithm):
    """Runs `reduce`, which writes each segment's `Stats` to the workspace, and applies those."""

    def __init__(self, reduce: Algorithm, params: Normalize, data: Spec, ids: Spec) -> None:
        (op, order, num_segments, *_), num_rows = params, data.shape[0]
        self._reduce, self.name = reduce, f"{reduce.name}+normalize"
        self.deterministic, self.sorts_ids = reduce.deterministic, reduce.sorts_ids
        self.accumulator = opmath_dtype(result := params.dtype or data.dtype)
        layout = make_layout(width_of(data), widest_vector(data, tuning.STATISTIC_VECTOR_ELEMENTS))
        arena, numbers = Arena(), 1 if op == "softmax_jvp" else 2
        arena.take(reduce.workspace_bytes)
        self._stats = arena.take(num_segments * layout.width * numbers * self.accumulator.size)
        self.workspace_bytes = arena.size
        settings = Settings(
            op=op,
            value=data.dtype,
            result=result,
            id=ids.dtype,
            index=counter_dtype(num_rows, num_segments),
            offsets=order == "offsets",
            vector=layout.vector,
            batch_rows=tuning.NORMALIZE_BATCH_ROWS,
            threads=layout.threads,
        )
        blocks, sizes = row_batches_grid(layout, num_rows, num_segments, settings.batch_rows, order)
        kernel = Kernel(_MODULE, "normalize_rows", settings)
        self._launch = Launch(kernel, blocks, sizes, {"stats": self._stats})

    def run(self, queue: Queue, workspace: int, *operands: int) -> None:
        data, ids, weights, output = operands
        self._reduce.run(queue, workspace, data, ids, 0, weights, workspace + self._stats)
        args = {"data": data, "ids": ids, "weights": weights, "output": output}
        queue.launch(self._launch, workspace, args)

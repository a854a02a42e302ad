"""The GPU's algorithms for several reductions and for their gradient."""

from shoal._core.algorithm import Algorithm, DeviceProps
from shoal._core.arrays import Spec
from shoal._core.dtypes import counter_dtype, opmath_dtype
from shoal._core.sizes import Arena
from shoal._ops.aggregation import forward
from shoal._ops.aggregation.op import AGGREGATE, SPREAD, Aggregate
from shoal._ops.segment.cuda import tuning
from shoal._ops.segment.cuda.layout import HEADERS, make_layout, row_batches_grid, widest_vector
from shoal._ops.segment.op import width_of
from shoal._runtime.cuda.module import Module, Settings
from shoal._runtime.cuda.queue import Kernel, Launch, Queue

_MODULE = Module(__file__, "spread.cuh", headers=HEADERS)
_BATCH_ROWS = 2  # Each row has several loads of its own in flight.

AGGREGATE.register("cuda")(forward.select)


@SPREAD.register("cuda")
class CountThenSpread(Algorithm):
    name = "count+spread"

    def __init__(self, props: DeviceProps, params: Aggregate, *specs: Spec) -> None:
        (_, ids, data, _), (ops, order, num_segments, zero_ties, _) = specs, params
        num_rows, width = data.shape[0], width_of(data)
        self.accumulator, index = opmath_dtype(data.dtype), counter_dtype(num_rows, num_segments)
        layout = make_layout(width, widest_vector(data, tuning.STATISTIC_VECTOR_ELEMENTS))
        settings = Settings(
            value=data.dtype,
            id=ids.dtype,
            index=index,
            offsets=False,
            vector=layout.vector,
            batch_rows=_BATCH_ROWS,
            threads=layout.threads,
        )
        arena = Arena()
        counters = {"sizes": arena.take(num_segments * index.size)}
        for op in "max", "min":
            counters[f"{op}_ties"] = arena.take((op in ops) * num_segments * width * index.size)
        self.workspace_bytes = arena.size
        self._part_bytes = ids.nbytes // 3 if order == "grouped" else None
        self._zero_bytes = 0 if num_segments else data.nbytes
        blocks, sizes = row_batches_grid(layout, num_rows, num_segments, _BATCH_ROWS, order)
        sizes |= {f"{op}_at": start for op, start in params.starts(width).items()}
        self._launches = [
            Launch(
                Kernel(_MODULE, name, settings), blocks, sizes | {"zero_ties": zero_ties}, counters
            )
            for name in ("count_ties", "spread_rows")
        ]

    def run(self, queue: Queue, workspace: int, *operands: int) -> None:
        args = dict(zip(("cotangent", "ids", "data", "results", "output"), operands, strict=True))
        if self._zero_bytes:
            queue.clear(args["output"], self._zero_bytes)
            return
        if (part := self._part_bytes) is not None:
            args |= {"ids": args["ids"] + part, "order": args["ids"] + 2 * part}
        queue.clear(workspace, self.workspace_bytes)
        for launch in self._launches:
            queue.launch(launch, workspace, args)

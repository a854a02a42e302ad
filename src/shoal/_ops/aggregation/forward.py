"""The algorithm of `AGGREGATE` on both back ends: one existing reduction for each block."""

from collections.abc import Iterator
from typing import Any, cast

from shoal._core.algorithm import Algorithm, DeviceProps, choose_algorithm
from shoal._core.arrays import Spec
from shoal._ops.aggregation.op import Aggregate
from shoal._ops.segment.op import REDUCE, Op, Reduce, width_of
from shoal._ops.statistics.op import STATISTIC, Statistic
from shoal._runtime.symbols import sym_max


def select(props: DeviceProps, params: Aggregate, data: Spec, ids: Spec) -> Iterator[Algorithm]:
    for deterministic in False, True:
        yield _ReduceInTurn(props, params, data, ids, deterministic)


class _ReduceInTurn(Algorithm):
    def __init__(
        self, props: DeviceProps, params: Aggregate, data: Spec, ids: Spec, deterministic: bool
    ) -> None:
        self._block_bytes = params.num_segments * width_of(data) * data.dtype.size
        self._steps: list[tuple[Algorithm, tuple[int, ...]]] = []
        segments = params.order, params.num_segments
        for op in params.ops:
            if op == "var":
                absent: tuple[int, ...] = ()
                found = STATISTIC.candidates(props, Statistic("var", *segments), (data, ids))
            else:
                absent, reduce = (0, 0), Reduce(cast(Op, op), *segments, fill=0)
                found = REDUCE.candidates(props, reduce, (data, ids, None, None))
            self._steps.append((step := choose_algorithm(found, deterministic), absent))
            self.workspace_bytes = sym_max(self.workspace_bytes, step.workspace_bytes)
            self.deterministic &= step.deterministic
            self.sorts_ids |= step.sorts_ids
        self.name = ",".join(step.name for step, _ in self._steps)
        self.accumulator = self._steps[0][0].accumulator

    def run(self, queue: Any, workspace: int, *operands: int) -> None:
        data, ids, results, *copies = operands
        for at, (step, absent) in enumerate(self._steps):
            step.run(queue, workspace, data, ids, *absent, results + at * self._block_bytes)
        for copy in copies:
            queue.copy(copy, results, len(self._steps) * self._block_bytes)

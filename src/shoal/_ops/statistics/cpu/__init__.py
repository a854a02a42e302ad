"""The CPU algorithms for statistics: a few reduction passes, and then a finishing kernel.

Each pass leaves an `[S, width]` array in the workspace. The next pass reads it in the transform of
its fused load, which `segment/cpu/arguments.py` describes. All sums are in float64.
"""

import math
from collections.abc import Iterable
from typing import Any

from shoal._core.algorithm import Algorithm, DeviceProps
from shoal._core.arrays import Spec
from shoal._core.dtypes import FLOAT64, INT64, DType, scalar_bits
from shoal._core.sizes import Arena
from shoal._ops.grouping.cpu.base import PerRowAlgorithm, with_unsorted_fallback
from shoal._ops.grouping.cpu.kernels import ids as ids_kernels
from shoal._ops.segment.cpu.arguments import FusedLoad, Inputs, Outputs, Transform, vector_layout
from shoal._ops.segment.cpu.kernels import gradients
from shoal._ops.segment.cpu.moments import Moments, suits_moments
from shoal._ops.segment.cpu.reductions import Problem, Reduction, candidates, num_parts
from shoal._ops.segment.op import Op, Reduce, width_of
from shoal._ops.statistics.cpu.kernels import passes
from shoal._ops.statistics.op import NORMALIZE, STATISTIC, Normalize, Statistic
from shoal._runtime.cpu.elements import compare_dtype, load_dtype
from shoal._runtime.cpu.jit import Kernel
from shoal._runtime.cpu.queue import Queue

# Each part of a one-pass variance has this many rows for each entry that it must clear and merge.
MIN_PART_ROWS_PER_SEGMENT = 48


@STATISTIC.register("cpu")
@NORMALIZE.register("cpu")
def select(props: DeviceProps, params: Any, *specs: Any) -> Iterable[Algorithm]:
    kinds: dict[str, Any] = {"logsumexp": LogSumExp, "var": Variance, "std": Variance}
    kind = kinds.get(params.op, NormalizeRows)
    if kind is Variance and suits_moments(params, specs[0]):
        return [ScalarVariance(params, *specs), Variance(params, *specs)]
    if params.order != "sorted":
        return [kind(params, *specs)]
    fallback = kind(params._replace(order="unsorted"), *specs)
    return with_unsorted_fallback(kind(params, *specs), fallback, specs[1], params.num_segments)


def _passes(op: str, real: DType) -> list[tuple[Op, Transform | None]]:
    """Return the reductions that compute the shifts, then any stats, then any mean squares."""
    if op in ("softmax", "log_softmax", "logsumexp"):
        return [("max", None), ("sum", "exp")]
    if op == "softmax_jvp":
        return [("sum", None)]
    means: list[tuple[Op, Transform | None]] = [("mean", None)]
    if real is FLOAT64:
        # The rounding error of a float64 mean can be as large as the data's spread, so a second
        # pass measures it. Deviations from a maximum cannot cancel, so their mean also shows how
        # large the squares get.
        means = [("mean" if op == "center" else "max", None), ("mean", "deviation")]
    return means if op == "center" else [*means, ("mean", "square")]


class _TransformThenReduce(Reduction):
    """Transforms rows of one element in a pass of its own, where a vector holds several rows."""

    def __init__(self, problem: Problem) -> None:
        super().__init__(problem, FLOAT64)
        rows = Spec(problem.data.shape, load_dtype(problem.data.dtype))
        self._reduction = next(candidates(problem._replace(data=rows, transform=None)))
        self._transform = Kernel(passes.transform_scalars, self._fused, rows.dtype)
        arena = Arena()
        arena.take(self._reduction.workspace_bytes)
        self._rows = arena.take(rows.nbytes)
        self.workspace_bytes = arena.size

    def reduce(self, queue: Queue, workspace: int, inputs: Inputs, outputs: Outputs) -> int:
        rows = workspace + self._rows
        args = *inputs, rows, self._num_segments, 1
        queue.parallel(self._transform, self._num_rows, self._traffic, *args)
        return self._reduction.reduce(queue, workspace, Inputs(rows, ids=inputs.ids), outputs)


class _MultiPass(PerRowAlgorithm):
    accumulator = FLOAT64

    def __init__(
        self, params: Statistic | Normalize, data: Spec, ids: Spec, weights: Spec | None = None
    ) -> None:
        super().__init__(params.order, ids, data.shape[0], params.num_segments)
        self._width, self._result = width_of(data), params.dtype or data.dtype
        self._real = FLOAT64 if params.dtype else data.dtype
        self._elements = self._num_segments * self._width
        self._finish_traffic = self._elements * (data.dtype.size + 2 * FLOAT64.size)
        order = "sorted" if params.order == "offsets" else params.order
        ids = Spec(ids.shape[:-1] + data.shape[:1], self._id_dtype)
        self._passes: list[Reduction] = []
        self._results = []
        skips = params.skip_nan
        for op, transform in _passes(params.op, self._real):
            result = self._real if op == "max" else FLOAT64
            # With the identity as its fill, a maximum need not mark missing elements.
            fill = scalar_bits(-math.inf, result, "data") if skips and op == "max" else 0
            counts = INT64 if skips and transform == "square" else None
            reduce = Reduce(op, order, self._num_segments, fill, counts, result, skips)
            problem = Problem(reduce, data, ids, None, weights, transform)
            split = transform == "exp" and self._width == 1 and not (skips or params.dtype)
            reduction = _TransformThenReduce(problem) if split else next(candidates(problem))
            self._passes.append(reduction)
            self._results.append(self._arena.take(self._elements * result.size))
        self._shrunk = None
        if transform == "square" and data.dtype is FLOAT64:
            means = problem._replace(params=reduce._replace(index_dtype=None), transform="shrunk")
            self._shrunk = next(candidates(means))
        steps = *self._passes, self._shrunk
        self._scratch = self._arena.take(max(each.workspace_bytes for each in steps if each))

    def _run_passes(
        self, queue: Queue, workspace: int, data: int, ids: int, weights: int = 0, counts: int = 0
    ) -> tuple[Inputs, int]:
        """Return the inputs, with their shifts and stats, and the result of the last pass.

        A pass of squares that leaves out missing elements writes the `counts` of the others.
        """
        results = [workspace + offset for offset in self._results]
        ids, stats = self._row_ids(queue, workspace, ids), results[len(results) > 1]
        inputs = Inputs(data, weights=weights, shifts=results[0], stats=stats, ids=ids)
        inputs = inputs._replace(data_rows=self._num_rows)
        if self._num_segments:
            for reduction, result in zip(self._passes, results, strict=True):
                if reduction is self._passes[-1]:
                    self._repair_overflow(queue, workspace + self._scratch, inputs, result)
                reduction.reduce(queue, workspace + self._scratch, inputs, Outputs(result, counts))
        return inputs, results[-1]

    def _repair_overflow(self, queue: Queue, scratch: int, inputs: Inputs, spare: int) -> None:
        """If the deviations of float64 data have overflowed, average them again scaled down."""
        if not self._shrunk:
            return
        job = self._elements, self._finish_traffic
        with queue.program.when(queue.parallel(Kernel(passes.find_overflow), *job, inputs.stats)):
            self._shrunk.reduce(queue, scratch, inputs, Outputs(spare))
            queue.parallel(Kernel(passes.repair_overflow), *job, inputs.shifts, inputs.stats, spare)


class LogSumExp(_MultiPass):
    name = "maxima_then_exponentials"

    def __init__(self, params: Statistic, data: Spec, ids: Spec) -> None:
        super().__init__(params, data, ids)
        self.workspace_bytes, self._fill = self._arena.size, params.fill
        self._finish = Kernel(passes.finish_logsumexp, self._real, self._result)

    def run(self, queue: Queue, workspace: int, *operands: int) -> None:
        data, ids, output = operands
        inputs, sums = self._run_passes(queue, workspace, data, ids)
        args = inputs.shifts, sums, output, self._fill
        queue.parallel(self._finish, self._elements, self._finish_traffic, *args)


class Variance(_MultiPass):
    name = "means_then_squares"

    def __init__(self, params: Statistic, data: Spec, ids: Spec) -> None:
        super().__init__(params, data, ids)
        counted = params.correction > 0 or params.fill != 0
        self._counts_rows = counted and not params.skip_nan
        # One count serves a whole row, unless elements may be missing.
        counts, span = (self._elements, 1) if params.skip_nan else (self._num_segments, self._width)
        self._counts = self._arena.take((counted or params.skip_nan) * counts * INT64.size)
        self.workspace_bytes = self._arena.size
        self._sizes = counts, span, params.correction, params.fill
        self._count = Kernel(ids_kernels.count_rows, self._id_dtype)
        self._finish = Kernel(
            passes.finish_variance, self._real is FLOAT64, self._result, params.op == "std", counted
        )

    def run(self, queue: Queue, workspace: int, *operands: int) -> None:
        (data, ids, output), counts = operands, workspace + self._counts
        inputs, squares = self._run_passes(queue, workspace, data, ids, counts=counts)
        if self._counts_rows:
            queue.call(self._count, inputs.ids, counts, self._num_rows, self._num_segments)
        args = squares, inputs.stats, counts, output, *self._sizes
        queue.parallel(self._finish, self._elements, self._finish_traffic, *args)


class ScalarVariance(Algorithm):
    """Takes one pass, unless float64 data is so large or so small that `Variance` must scale it."""

    name, accumulator = "private_moments", FLOAT64

    def __init__(self, params: Statistic, data: Spec, ids: Spec) -> None:
        parts = num_parts(data.shape[0], params.num_segments, MIN_PART_ROWS_PER_SEGMENT)
        self._moments = Moments(params, data, ids, parts, params.correction)
        self._scaled = Variance(params, data, ids) if data.dtype is FLOAT64 else None
        steps = self._moments, self._scaled
        self.workspace_bytes = max(each.workspace_bytes for each in steps if each)

    def run(self, queue: Queue, workspace: int, *operands: int) -> None:
        refused = self._moments.run(queue, workspace, *operands)
        if self._scaled:
            with queue.program.when(refused):
                self._scaled.run(queue, workspace, *operands)


class NormalizeRows(_MultiPass):
    name = "reduce_then_write_rows"

    def __init__(self, params: Normalize, data: Spec, ids: Spec, weights: Spec | None) -> None:
        super().__init__(params, data, ids, weights)
        self.workspace_bytes, self._traffic = self._arena.size, 2 * data.nbytes + ids.nbytes
        if params.op == "softmax_jvp":
            fused = FusedLoad(data.dtype, self._id_dtype, None, "deviation", "element")
        else:
            fused = FusedLoad(compare_dtype(data.dtype), self._id_dtype, None, params.op)
        finish = Kernel(passes.finish_softmax, self._real, params.op == "log_softmax")
        self._finish = finish if fused.is_exponential else None
        if self._width == 1:
            self._write = Kernel(passes.transform_scalars, fused, self._result)
        else:
            self._write = Kernel(
                gradients.write_rows, fused, self._result, vector_layout(self._width)
            )

    def run(self, queue: Queue, workspace: int, *operands: int) -> None:
        data, ids, weights, output = operands
        inputs, sums = self._run_passes(queue, workspace, data, ids, weights)
        if self._finish:
            queue.parallel(self._finish, self._elements, self._finish_traffic, inputs.shifts, sums)
        args = *inputs, output, self._num_segments, self._width
        queue.parallel(self._write, self._num_rows, self._traffic, *args)

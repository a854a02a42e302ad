"""The GPU algorithms for attention, its gradients and its dropout mask."""

from collections.abc import Sequence

from shoal._core.algorithm import Algorithm, DeviceProps
from shoal._core.arrays import Spec
from shoal._core.dtypes import INT64, UINT8, opmath_dtype
from shoal._core.sizes import Arena, ceil_div
from shoal._ops.attention import op
from shoal._ops.attention.cuda import tuning
from shoal._ops.attention.cuda.passes import Walk
from shoal._ops.attention.op import Operands
from shoal._runtime.cuda.module import Module, Settings
from shoal._runtime.cuda.queue import Kernel, KernelSequence, Launch, Queue
from shoal._runtime.symbols import sym_max

_DROPOUT = Module(__file__, "dropout.cuh")
_SUMMARY_WORDS = 4


class ClearOutputs(Algorithm):
    """The algorithm for a graph that cannot have a valid edge."""

    name = "clear"

    def __init__(self, outputs: Sequence[Spec]) -> None:
        self._outputs, self.accumulator = outputs, outputs[0].dtype

    def run(self, queue: Queue, workspace: int, *operands: int) -> None:
        for spec, address in zip(self._outputs, operands[-len(self._outputs) :], strict=True):
            if spec.nbytes:
                queue.clear(address, spec.nbytes)


class OnlineSoftmax(Algorithm):
    name = "online_softmax"

    def __init__(self, props: DeviceProps, params: op.Attend, *specs: Spec) -> None:
        self._walk = Walk(props, "forward", params, Operands(*specs))
        self.accumulator, self.workspace_bytes = opmath_dtype(specs[0].dtype), self._walk.end

    def run(self, queue: Queue, workspace: int, *operands: int) -> None:
        names = *Operands._fields, "output", "statistics"
        self._walk.run(queue, workspace, dict(zip(names, operands, strict=False)))


class RecomputeWeights(Algorithm):
    name = "recompute_weights"

    def __init__(self, props: DeviceProps, params: op.AttendVjp, _: Spec, *specs: Spec) -> None:
        operands, arena = Operands(*specs[:-2]), Arena()
        sizes = op.Sizes.of(params.score, *operands[:4])
        self.accumulator, count = opmath_dtype(operands.query.dtype), sizes.targets * sizes.heads
        arena.take(count * _SUMMARY_WORDS * self.accumulator.size)
        self._walks = by_target, by_source = (
            Walk(props, "by_target", params, operands, arena.size),
            Walk(props, "by_source", params, operands, arena.size),
        )
        self.workspace_bytes = sym_max(by_target.end, by_source.end)
        blocks = ceil_div(count * by_target.settings.lanes, by_target.settings.threads)
        self._summarize = Launch(by_target.kernel("summarize_targets"), blocks, by_target.scalars)
        self._gradients = params.output_names(operands)

    def run(self, queue: Queue, workspace: int, *operands: int) -> None:
        names = "cotangent", *Operands._fields, "output", "statistics", *self._gradients
        args = dict(zip(names, operands, strict=True), summaries=workspace)
        used = "cotangent", "output", "statistics", "summaries"
        queue.launch(self._summarize, workspace, {name: args[name] for name in used})
        for walk in self._walks:
            walk.run(queue, workspace, args)


def _is_empty(query: Spec, key: Spec, value: Spec, ids: Spec, *_: Spec) -> bool:
    return 0 in (query.shape[0], key.shape[0], ids.shape[-1])


@op.ATTEND.register("cuda")
def _select(props: DeviceProps, params: op.Attend, *specs: Spec) -> Algorithm:
    if _is_empty(*specs):
        return ClearOutputs(op.ATTEND.infer(params, *specs))
    return OnlineSoftmax(props, params, *specs)


@op.ATTEND_VJP.register("cuda")
def _select_vjp(props: DeviceProps, params: op.AttendVjp, *specs: Spec) -> Algorithm:
    if _is_empty(*specs[1:]):
        return ClearOutputs(op.ATTEND_VJP.infer(params, *specs))
    return RecomputeWeights(props, params, *specs)


@op.DROPOUT_MASK.register("cuda")
class DrawMask(KernelSequence):
    name, operands, accumulator = "split_mix", ("seeds", "keep"), UINT8

    def __init__(
        self, props: DeviceProps, params: op.DropoutMask, ids: Spec, seeds: Spec | None
    ) -> None:
        settings = Settings(seed=seeds.dtype if seeds else INT64, items=tuning.DROPOUT_ITEMS)
        masks, count, num_seeds = params.sizes(ids, seeds)
        scalars = {"seed": params.seed, "threshold": params.threshold}
        blocks = ceil_div(count, settings.threads * settings.items)
        scalars |= {"count": count, "num_seeds": num_seeds, "blocks_per_mask": blocks}
        self.launches = [Launch(Kernel(_DROPOUT, "draw_mask", settings), masks * blocks, scalars)]

    def run(self, queue: Queue, workspace: int, *operands: int) -> None:
        super().run(queue, workspace, *operands[1:])

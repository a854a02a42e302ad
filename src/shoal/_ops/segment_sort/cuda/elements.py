"""The GPU's algorithm for the derivatives of sorts and selections inside segments."""

from math import prod
from typing import Any

from shoal._core.algorithm import DeviceProps
from shoal._core.arrays import Spec
from shoal._core.dtypes import FLOAT32, bits_dtype, counter_dtype
from shoal._core.sizes import ceil_div
from shoal._ops.segment.op import width_of
from shoal._ops.segment_sort import op
from shoal._ops.segment_sort.cuda import tuning
from shoal._runtime.cuda.module import Module, Settings
from shoal._runtime.cuda.queue import Kernel, KernelSequence, Launch, Queue

_ELEMENTS = Module(__file__, "elements.cuh")


class MoveElements(KernelSequence):
    operands = "source", "indices", "upper", "weights", "target"

    def __init__(self, props: DeviceProps, params: Any, source: Spec, *others: Any) -> None:
        (indices, _, weights), is_put = others, isinstance(params, op.PutElements)
        self.name, self.accumulator = "put" if is_put else "take", source.dtype
        data = op.PUT_ELEMENTS.infer(params, source)[0] if is_put else source
        self._cleared_bytes = data.nbytes if is_put and not params.is_permutation else 0
        repeated = bool(is_put and weights and params.leading_axes == 2)
        repeats, count = indices.shape[0] if repeated else 1, prod(indices.shape[repeated:])
        settings = Settings(
            value=source.dtype if weights else bits_dtype(source.dtype),
            given_index=indices.dtype,
            weight=weights.dtype if weights else FLOAT32,
            index=counter_dtype(repeats * count),
            is_put=is_put,
            interpolates=weights is not None,
            items=1 if weights else tuning.ELEMENT_ITEMS,
        )
        sizes = {
            "count": count,
            "repeats": repeats,
            "num_rows": data.shape[0],
            "width": width_of(data),
            "fill": 0 if is_put else params.fill,
        }
        blocks = ceil_div(count, settings.threads * settings.items)
        kernel = Kernel(_ELEMENTS, "move_elements", settings)
        if repeated and weights.dtype is not source.dtype:
            self.accumulator = weights.dtype
            self.workspace_bytes = prod(data.shape) * weights.dtype.size
        offsets = {"sums": 0} if self.workspace_bytes else {}
        self.launches = [Launch(kernel, blocks, sizes, offsets)] if blocks else []

    def run(self, queue: Queue, workspace: int, *operands: int) -> None:
        if self._cleared_bytes:
            queue.clear(operands[-1], self._cleared_bytes)
        if self.workspace_bytes:
            queue.clear(workspace, self.workspace_bytes)
        super().run(queue, workspace, *operands)

"""Puts together the GPU's algorithms that find distinct items."""

from collections.abc import Iterator

from shoal._core.algorithm import Algorithm, DeviceProps
from shoal._core.arrays import Spec
from shoal._core.dtypes import INT32, counter_dtype
from shoal._core.sizes import Arena
from shoal._ops.unique.cuda import tuning
from shoal._ops.unique.cuda.hashed import HashElements
from shoal._ops.unique.cuda.runs import Runs, SortByColumns, SortElements
from shoal._ops.unique.op import UNIQUE, Unique
from shoal._runtime.cuda.queue import Queue


@UNIQUE.register("cuda")
def unique(props: DeviceProps, params: Unique, x: Spec) -> Iterator[Algorithm]:
    length, width = params.items(x)
    hashable = not params.consecutive and width == 1 and counter_dtype(length) is INT32
    costly = params.inverse or x.dtype.size >= tuning.HASHED_KEY_BYTES
    if hashable and costly and length >= tuning.HASHED_LENGTH:
        yield _Stages(props, params, x, hashed=True)
    yield _Stages(props, params, x, hashed=False)


class _Stages(Algorithm):
    def __init__(self, props: DeviceProps, params: Unique, x: Spec, hashed: bool) -> None:
        (length, width), arena, unlisted = params.items(x), Arena(), None
        self._stages: list[HashElements | SortElements | SortByColumns | Runs] = []
        if hashed:
            self._stages.append(hashing := HashElements(props, arena, params, x))
            unlisted = hashing.unlisted
        if not params.consecutive and length > 1:
            self._stages.append(
                SortElements(props, arena, params, x, unlisted)
                if width == 1
                else SortByColumns(props, arena, params, x)
            )
        self._stages.append(runs := Runs(props, arena, params, x, unlisted))
        self._cleared = runs.cleared
        self._operands = ("items", *params.outputs)
        self.name = "+".join(stage.name for stage in self._stages)
        self.accumulator, self.workspace_bytes = x.dtype, arena.size

    def run(self, queue: Queue, workspace: int, *operands: int) -> None:
        args = dict(zip(self._operands, operands, strict=True))
        if self._cleared:  # between two kernels, it would keep the second from starting early
            queue.clear(workspace + self._cleared[0], self._cleared[1])
        for stage in self._stages:
            stage.run(queue, workspace, args)

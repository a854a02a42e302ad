"""The GPU's selector and algorithm for `unique` and `unique_consecutive`."""

from collections.abc import Iterator

from shoal._core.algorithm import Algorithm, DeviceProps
from shoal._core.arrays import Spec
from shoal._core.dtypes import INT32, counter_dtype
from shoal._core.sizes import Arena
from shoal._ops.unique.cuda import tuning
from shoal._ops.unique.cuda.hashed import HashElements
from shoal._ops.unique.cuda.runs import RunLengthEncode, SortItems
from shoal._ops.unique.op import UNIQUE, Unique
from shoal._runtime.cuda.queue import Queue


@UNIQUE.register("cuda")
def unique(props: DeviceProps, params: Unique, x: Spec) -> Iterator[Algorithm]:
    length, width = params.items(x)
    hashable = not params.consecutive and width == 1 and counter_dtype(length) is INT32
    costly = params.inverse or x.dtype.size >= tuning.MIN_HASH_KEY_BYTES
    if hashable and params.equal_nan and costly and length >= tuning.MIN_HASH_LENGTH:
        yield _Stages(props, params, x, hashed=True)
    yield _Stages(props, params, x, hashed=False)


class _Stages(Algorithm):
    """Sort the items unless they are `consecutive`, and then run-length encode them.

    With `hashed`, a hash table is tried first. The host cannot know whether it succeeds, so the
    later stages are always launched, and exit at once if the device length `left_to_sort` is 0.
    """

    def __init__(self, props: DeviceProps, params: Unique, x: Spec, hashed: bool) -> None:
        (length, _), arena, left_to_sort = params.items(x), Arena(), None
        self._stages: list[HashElements | SortItems | RunLengthEncode] = []
        if hashed:
            self._stages.append(hashing := HashElements(props, arena, params, x))
            left_to_sort = hashing.left_to_sort
        if not params.consecutive and length > 1:
            self._stages.append(SortItems(props, arena, params, x, left_to_sort))
        self._stages.append(runs := RunLengthEncode(props, arena, params, x, left_to_sort))
        self._cleared = runs.cleared
        self._operands = ("items", *params.outputs)
        self.name = "+".join(stage.name for stage in self._stages)
        self.accumulator, self.workspace_bytes = x.dtype, arena.size

    def run(self, queue: Queue, workspace: int, *operands: int) -> None:
        args = dict(zip(self._operands, operands, strict=True))
        if self._cleared:  # A memset between two kernels would prevent a dependent launch.
            queue.clear(workspace + self._cleared[0], self._cleared[1])
        for stage in self._stages:
            stage.run(queue, workspace, args)

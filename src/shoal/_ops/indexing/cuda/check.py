"""Launches `check.cuh`."""

from collections.abc import Iterator
from math import prod
from typing import NamedTuple

from shoal._core.algorithm import Algorithm, DeviceProps
from shoal._core.arrays import Spec
from shoal._core.dtypes import DType
from shoal._core.sizes import ceil_div
from shoal._ops.indexing.op import CHECK_BOUNDS, CheckBounds
from shoal._runtime.cuda.module import Module
from shoal._runtime.cuda.queue import Kernel, Launch, Queue

_MODULE = Module(__file__, "check.cuh")


class _Settings(NamedTuple):
    index_: DType
    narrow: DType
    threads: int = 256
    items: int = 4


class _Check(Algorithm):
    name = "check"

    def __init__(self, params: CheckBounds, indices: Spec) -> None:
        self.accumulator, count = params.dtype, prod(indices.shape)
        settings = _Settings(indices.dtype, params.dtype)
        blocks = ceil_div(count, settings.threads * settings.items)
        sizes = {"count": count, "end": params.end, "line": params.line(indices.shape)}
        self._launch = Launch(Kernel(_MODULE, "copy_checked", settings), blocks, sizes)

    def run(self, queue: Queue, workspace: int, *operands: int) -> None:
        queue.launch(self._launch, workspace, dict(zip(("indices", "copy"), operands, strict=True)))


@CHECK_BOUNDS.register("cuda")
def check(props: DeviceProps, params: CheckBounds, indices: Spec) -> Iterator[Algorithm]:
    yield _Check(params, indices)

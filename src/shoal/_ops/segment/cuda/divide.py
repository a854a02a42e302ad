"""Launches `divide.cuh`: the last step of a weighted mean."""

from math import prod
from typing import NamedTuple

from shoal._core.algorithm import Algorithm
from shoal._core.arrays import Spec
from shoal._core.dtypes import DType, counter_dtype
from shoal._core.sizes import ceil_div
from shoal._ops.segment.cuda import tuning
from shoal._ops.segment.op import Divide
from shoal._runtime.cuda.module import Module
from shoal._runtime.cuda.queue import Kernel, Launch, Queue

_MODULE = Module(__file__, "divide.cuh")
_OPERANDS = ("table", "divisors", "output")


class _Settings(NamedTuple):
    value: DType
    result: DType
    index_: DType
    threads: int = tuning.THREADS


class DivideHeads(Algorithm):
    name = "divide"

    def __init__(self, params: Divide, table: Spec, divisors: Spec) -> None:
        self.accumulator, cells = table.dtype, prod(table.shape)
        settings = _Settings(table.dtype, params.dtype, counter_dtype(cells))
        sizes = {"cells": cells, "head": cells // prod(divisors.shape)}
        blocks = ceil_div(cells, settings.threads)
        self._launch = Launch(Kernel(_MODULE, "divide_heads", settings), blocks, sizes)

    def run(self, queue: Queue, workspace: int, *operands: int) -> None:
        queue.launch(self._launch, workspace, dict(zip(_OPERANDS, operands, strict=True)))

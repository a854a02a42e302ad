"""The CPU's algorithm for `CheckBounds`."""

import functools
from collections.abc import Iterator
from math import prod

from shoal._core.algorithm import Algorithm, DeviceProps
from shoal._core.arrays import Spec
from shoal._core.dtypes import DType
from shoal._core.errors import InvalidProblemError
from shoal._ops.indexing.cpu.kernels import copies
from shoal._ops.indexing.op import CHECK_BOUNDS, CheckBounds
from shoal._runtime.cpu.elements import view
from shoal._runtime.cpu.jit import Kernel
from shoal._runtime.cpu.queue import Queue


@CHECK_BOUNDS.register("cpu")
def check(props: DeviceProps, params: CheckBounds, indices: Spec) -> Iterator[Algorithm]:
    yield _Check(params, indices)


class _Check(Algorithm):
    name = "check"

    def __init__(self, params: CheckBounds, indices: Spec) -> None:
        self._params, self._indices, self.accumulator = params, indices, params.dtype
        self._copy = Kernel(copies.copy_checked, indices.dtype, params.dtype)

    def run(self, queue: Queue, workspace: int, *operands: int) -> None:
        (name, end, _), (shape, dtype, _) = self._params, self._indices
        count, traffic, line = prod(shape), 2 * self._indices.nbytes, self._params.line(shape)
        found = queue.parallel(self._copy, count, traffic, *operands, end, line)
        error = functools.partial(_bad_index, name, dtype)
        queue.program.fail_if(found, error, operands[0], found, end)


def _bad_index(name: str, dtype: DType, indices: int, count: int, end: int) -> Exception:
    """For the last of `count` indices."""
    values = view(indices, count, dtype)
    if 0 <= (value := int(values[-1])) < end:
        return InvalidProblemError(
            f"{name} holds {value} after {values[-2]}; offsets must not decrease"
        )
    return InvalidProblemError(
        f"{name} holds {value}, which is out of range; it must be from 0 to {end - 1}"
    )

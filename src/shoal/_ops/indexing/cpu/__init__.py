"""The CPU's algorithms for the indexing primitives."""

import functools
from math import prod

from shoal._core.algorithm import Algorithm, DeviceProps
from shoal._core.arrays import Spec
from shoal._core.dtypes import DType, bits_dtype
from shoal._core.errors import InvalidProblemError
from shoal._ops.indexing.cpu.kernels import copies
from shoal._ops.indexing.op import CHECK_BOUNDS, PUT, TAKE, CheckBounds, Put, Take, indexed_shape
from shoal._runtime.cpu.elements import view
from shoal._runtime.cpu.jit import Kernel
from shoal._runtime.cpu.queue import Queue


@TAKE.register("cpu")
@PUT.register("cpu")
class TakeOrPut(Algorithm):
    def __init__(self, props: DeviceProps, params: Take | Put, source: Spec, indices: Spec) -> None:
        put = params if isinstance(params, Put) else None
        self.name, self.accumulator = "place" if put else "take", source.dtype
        batch, length, width = indexed_shape(params, source, indices)
        k, entry_bytes = indices.shape[-1], width * source.dtype.size
        self._sizes = k, length, width, params.fill if isinstance(params, Take) else 0
        self._cleared_bytes = batch * length * entry_bytes if put and not put.is_permutation else 0
        # One thread puts all `k` entries of a batch entry, because a repeated index would race.
        self._tasks, self._per_task = (batch, k) if put else (prod(indices.shape), 1)
        self._traffic = indices.nbytes + 2 * batch * k * entry_bytes
        variant = bits_dtype(source.dtype), indices.dtype, put is not None, width == 1
        self._kernel = Kernel(copies.take_or_put, *variant)

    def run(self, queue: Queue, workspace: int, *operands: int) -> None:
        if self._cleared_bytes:
            queue.clear(operands[-1], self._cleared_bytes)
        if self._traffic:
            arguments = *operands, self._per_task, *self._sizes
            queue.parallel(self._kernel, self._tasks, self._traffic, *arguments)


@CHECK_BOUNDS.register("cpu")
class CheckedCopy(Algorithm):
    name = "check"

    def __init__(self, props: DeviceProps, params: CheckBounds, indices: Spec) -> None:
        self._params, self._indices, self.accumulator = params, indices, params.dtype
        self._kernel = Kernel(copies.copy_checked, indices.dtype, params.dtype)

    def run(self, queue: Queue, workspace: int, *operands: int) -> None:
        params, indices = self._params, self._indices
        arguments = *operands, params.end, params.sorted_length(indices.shape)
        bad = queue.parallel(self._kernel, prod(indices.shape), 2 * indices.nbytes, *arguments)
        error = functools.partial(_bounds_error, params.name, indices.dtype)
        queue.program.fail_if(bad, error, operands[0], bad, params.end)


def _bounds_error(name: str, dtype: DType, address: int, count: int, end: int) -> Exception:
    """Return the error for the last of the `count` indices at `address`."""
    values = view(address, count, dtype)
    if 0 <= (value := int(values[-1])) < end:
        return InvalidProblemError(
            f"{name} holds {value} after {values[-2]}; offsets must not decrease"
        )
    return InvalidProblemError(
        f"{name} holds {value}, which is out of range; it must be from 0 to {end - 1}"
    )

"""Selects and launches the CPU's search kernels."""

import functools
from math import prod

import numpy as np

from shoal._core.algorithm import Algorithm, DeviceProps
from shoal._core.arrays import Spec
from shoal._core.dtypes import DType, counter_dtype
from shoal._core.errors import InvalidProblemError
from shoal._ops.search.cpu.kernels import bounds
from shoal._ops.search.op import SEARCH, Search, slice_sizes
from shoal._runtime.cpu.elements import compare_dtype, view
from shoal._runtime.cpu.jit import Kernel
from shoal._runtime.cpu.queue import Queue

# A single sequence up to this length is searched linearly, which needs no vector gather.
MAX_COUNTED = 64
# A step of a binary search takes as long as moving this many bytes, whatever the dtype.
PROBE_BYTES = 16


@SEARCH.register("cpu")
class _Search(Algorithm):
    def __init__(
        self, props: DeviceProps, params: Search, seq: Spec, queries: Spec, sorter: Spec | None
    ) -> None:
        self.accumulator, self._sorter = params.index_dtype, sorter
        slices, self._length, self._slice_queries = slice_sizes(seq, queries)
        self._count = slices * self._slice_queries
        steps = 2 + self._length.bit_length()
        variant = compare_dtype(seq.dtype), compare_dtype(queries.dtype), *params
        if slices == 1 and not sorter and self._length <= MAX_COUNTED:
            self.name, self._search = "count_entries", Kernel(bounds.linear_search, *variant)
            self._traffic = steps * queries.nbytes
        else:
            indices = sorter and sorter.dtype, counter_dtype(slices * self._length)
            self.name, self._search = "bisect", Kernel(bounds.binary_search, *variant, *indices)
            self._traffic = steps * self._count * PROBE_BYTES

    def check(self, queue: Queue, *operands: int) -> None:
        if self._sorter:  # only a search shows which of its indices are read
            self.run(queue, 0, *operands[:3], queue.allocate(self._count * self.accumulator.size))

    def run(self, queue: Queue, workspace: int, *operands: int) -> None:
        if not self._length:
            queue.clear(operands[-1], self._count * self.accumulator.size)
            return
        sizes = self._length, self._slice_queries, self._count
        out_of_range = queue.parallel(self._search, self._count, self._traffic, *operands, *sizes)
        if self._sorter:
            error = functools.partial(_sorter_error, self._sorter.dtype)
            queue.program.fail_if(out_of_range, error, operands[2], *self._sorter.shape)


def _sorter_error(dtype: DType, address: int, *shape: int) -> InvalidProblemError:
    sorter = view(address, prod(shape), dtype).reshape(shape)
    at = np.unravel_index(((sorter < 0) | (sorter >= shape[-1])).argmax(), shape)
    return InvalidProblemError(
        f"sorter[{', '.join(map(str, at))}] is {sorter[at]}, which is out of range; "
        f"it must be from 0 to {shape[-1] - 1}"
    )

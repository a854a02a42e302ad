"""The CPU's algorithms for the search primitive."""

import functools
from collections.abc import Iterator
from math import prod

import numpy as np

from shoal._core.algorithm import Algorithm, DeviceProps
from shoal._core.arrays import Spec
from shoal._core.dtypes import DType, counter_dtype, opmath_dtype
from shoal._core.errors import InvalidProblemError
from shoal._ops.search.cpu.kernels import bisection, counting
from shoal._ops.search.op import SEARCH, Search, comparison_dtype, slice_sizes
from shoal._runtime.cpu.elements import compare_dtype, view
from shoal._runtime.cpu.jit import Kernel
from shoal._runtime.cpu.queue import Queue

# One table of up to this many entries is compared whole with each query, which gathers nothing.
MAX_COUNTED = 64


@SEARCH.register("cpu")
def search(
    props: DeviceProps, params: Search, table: Spec, queries: Spec, sorter: Spec | None
) -> Iterator[Algorithm]:
    yield _Search(params, table, queries, sorter)


class _Search(Algorithm):
    def __init__(self, params: Search, table: Spec, queries: Spec, sorter: Spec | None) -> None:
        self.accumulator, self._sorter = params.index_dtype, sorter
        rows, self._length, self._row_queries = slice_sizes(table, queries)
        self._count = rows * self._row_queries
        self._traffic = queries.nbytes * (2 + self._length.bit_length())
        compared, rounds = comparison_dtype(table.dtype, queries.dtype)
        types = (
            compare_dtype(table.dtype),
            compare_dtype(queries.dtype),
            opmath_dtype(compared),
            rounds,
        )
        if rows == 1 and not sorter and self._length <= MAX_COUNTED:
            self.name = "count_entries"
            self._search = Kernel(counting.count_entries, *types, *params)
        else:
            self.name = "bisect"
            indices = sorter and sorter.dtype, counter_dtype(rows * self._length)
            self._search = Kernel(bisection.search_rows, *types, *indices, *params)

    def check(self, queue: Queue, *operands: int) -> None:
        if self._sorter:  # only the search tells which of its indices are read
            self.run(queue, 0, *operands[:3], queue.allocate(self._count * self.accumulator.size))

    def run(self, queue: Queue, workspace: int, *operands: int) -> None:
        if not self._length:
            queue.clear(operands[-1], self._count * self.accumulator.size)
            return
        sizes = self._length, self._row_queries, self._count
        wild = queue.parallel(self._search, self._count, self._traffic, *operands, *sizes)
        if self._sorter:
            error = functools.partial(_wild_index, self._sorter.dtype)
            queue.program.fail_if(wild, error, operands[2], *self._sorter.shape)


def _wild_index(dtype: DType, address: int, *shape: int) -> InvalidProblemError:
    sorter = view(address, prod(shape), dtype).reshape(shape)
    at = np.unravel_index(((sorter < 0) | (sorter >= shape[-1])).argmax(), shape)
    return InvalidProblemError(
        f"sorter[{', '.join(map(str, at))}] is {sorter[at]}, which is out of range; "
        f"it must be from 0 to {shape[-1] - 1}"
    )

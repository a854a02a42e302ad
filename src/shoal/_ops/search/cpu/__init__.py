"""The CPU's algorithms for the search primitive."""

import functools
from collections.abc import Iterator
from math import prod

import numpy as np

from shoal._core.algorithm import Algorithm, DeviceFacts
from shoal._core.dtypes import DType, counter_dtype, widened
from shoal._core.errors import InvalidProblemError
from shoal._core.primitive import Spec
from shoal._cpu.elements import ordered_as, view
from shoal._cpu.jit import kernels_in
from shoal._cpu.queue import Queue
from shoal._ops.search.params import Search, compared_as, sizes_of

kernel_in = kernels_in(__package__)

# One table of up to this many entries is compared whole with each query, which gathers nothing.
MAX_COUNTED = 64


def search(
    facts: DeviceFacts, params: Search, table: Spec, queries: Spec, sorter: Spec | None
) -> Iterator[Algorithm]:
    yield _Search(params, table, queries, sorter)


class _Search(Algorithm):
    def __init__(self, params: Search, table: Spec, queries: Spec, sorter: Spec | None) -> None:
        self.accumulator, self._sorter = params.index_dtype, sorter
        rows, self._length, self._row_queries = sizes_of(table, queries)
        self._count = rows * self._row_queries
        self._traffic = queries.nbytes * (2 + self._length.bit_length())
        compared, rounds = compared_as(table.dtype, queries.dtype)
        types = ordered_as(table.dtype), ordered_as(queries.dtype), widened(compared), rounds
        if rows == 1 and not sorter and self._length <= MAX_COUNTED:
            self.name = "count_entries"
            self._search = kernel_in("counting.count_entries", *types, *params)
        else:
            self.name = "bisect"
            indices = sorter and sorter.dtype, counter_dtype(rows * self._length)
            self._search = kernel_in("bisection.search_rows", *types, *indices, *params)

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

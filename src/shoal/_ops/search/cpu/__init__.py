"""The CPU's algorithms for the search primitive."""

import ctypes
from collections.abc import Iterator
from typing import Any

from shoal._core.algorithm import Algorithm, DeviceFacts
from shoal._core.dtypes import counter_dtype, promoted, widened
from shoal._core.primitive import Spec
from shoal._cpu.elements import ordered_as
from shoal._cpu.jit import kernels_in
from shoal._cpu.threads import parallel
from shoal._ops.search.params import Search, sizes_of

kernel_in = kernels_in(__package__)

# One table of up to this many entries is compared whole with each query, which gathers nothing.
MAX_COUNTED = 64


def search(
    facts: DeviceFacts, params: Search, table: Spec, queries: Spec, sorter: Spec | None
) -> Iterator[Algorithm]:
    yield _Search(params, table, queries, sorter)


class _Search(Algorithm):
    def __init__(self, params: Search, table: Spec, queries: Spec, sorter: Spec | None) -> None:
        self.accumulator = params.index_dtype
        rows, self._length, self._row_queries = sizes_of(table, queries)
        self._count = rows * self._row_queries
        self._traffic = queries.nbytes * (2 + self._length.bit_length())
        compared = widened(promoted(table.dtype, queries.dtype))
        types = ordered_as(table.dtype), ordered_as(queries.dtype), compared
        if rows == 1 and not sorter and self._length <= MAX_COUNTED:
            self.name = "count_entries"
            self._search = kernel_in("counting.count_entries", *types, *params)
        else:
            self.name = "bisect"
            indices = sorter and sorter.dtype, counter_dtype(rows * self._length)
            self._search = kernel_in("bisection.search_rows", *types, *indices, *params)

    def run(self, queue: Any, workspace: int, *operands: int) -> None:
        if self._length:
            sizes = self._length, self._row_queries, self._count
            parallel(self._search, self._count, self._traffic, *operands, *sizes)
        else:
            ctypes.memset(operands[-1], 0, self._count * self.accumulator.size)

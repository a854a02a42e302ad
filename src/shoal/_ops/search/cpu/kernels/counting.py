"""The CPU kernel that searches one short table: it counts the entries before each query.

That takes more comparisons than a binary search, but all lanes read the same entry.
"""

from shoal._core.dtypes import DTYPES, DType
from shoal._ops.search.cpu.kernels.nearest import query_reader
from shoal._runtime.cpu.compiler import Source, kernel, no_unroll
from shoal._runtime.cpu.lib.intrinsics import select
from shoal._runtime.cpu.lib.lanes import converter, load, splat, store
from shoal._runtime.cpu.lib.pointers import Pointer

# The bytes of the queries in lockstep. More share each entry's load, and take more registers.
QUERY_BYTES = 128


def count_entries(
    entry: DType, query: DType, compared: DType, rounds: bool, right: bool, position: DType
) -> Source:
    """Search for the queries [first, last), with the arguments of `bisection.search_rows`."""
    as_compared, as_counters = converter(compared), converter(DTYPES[f"int{8 * compared.size}"])
    lanes, read = QUERY_BYTES // compared.size, query_reader(query, compared, rounds, right)

    @no_unroll
    @kernel(table=entry, queries=query, positions=position)
    def search(
        first: int,
        last: int,
        table: Pointer,
        queries: Pointer,
        sorter: int,
        positions: Pointer,
        length: int,
        row_queries: int,
        count: int,
    ) -> int:
        ones = as_counters(splat(1, lanes))
        zeros, past_nan = ones - ones, length  # the position of a query that is NaN
        if not right:
            for at in range(length):
                past_nan -= table[at] != table[at]
        while first < last:
            values, ties = read(load(queries + first, last - first, lanes))
            nans, found = values != values, zeros
            for at in range(length):
                bound = as_compared(splat(table[at], lanes))
                if rounds:
                    found = found + select((values > bound) | (values == bound) & ties, ones, zeros)
                elif right:
                    found = found + select(values >= bound, ones, zeros)
                else:
                    found = found + select(values > bound, ones, zeros)
            store(positions + first, last - first, select(nans, past_nan, found))
            first += lanes
        return 0

    return search

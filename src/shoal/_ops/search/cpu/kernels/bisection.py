"""The CPU kernel that searches: a binary search without branches, of many queries in lockstep.

All rows have one length, so their searches take the same steps, and a vector may span rows.
"""

from typing import Any

from shoal._core.dtypes import INT64, DType
from shoal._ops.search.cpu.kernels.nearest import query_reader
from shoal._runtime.cpu.compiler import Source, inline, kernel, no_unroll
from shoal._runtime.cpu.lib.gathers import gather_all, lane_quotients
from shoal._runtime.cpu.lib.intrinsics import minimum, select
from shoal._runtime.cpu.lib.lanes import any_true, converter, load, splat, store
from shoal._runtime.cpu.lib.pointers import Pointer

# Queries in lockstep. More overlap more cache misses, and take more registers.
QUERIES = 64
# A span of at least 2^this is cut off its middle, or the entries that all queries read would lie a
# power of two apart and evict one another. Lower spreads them sooner, and takes more steps.
SKEW_BITS = 7


def search_rows(
    entry: DType,
    query: DType,
    compared: DType,
    rounds: bool,
    order: DType | None,
    counter: DType,
    right: bool,
    position: DType,
) -> Source:
    """Search for the queries [first, last) of `count`. Rows are not empty.

    It gives 1, and stops, at an index in the sorter that is outside its row.
    """
    as_compared, as_counters, as_longs = map(converter, (compared, counter, INT64))
    indirect, read = order is not None, query_reader(query, compared, rounds, right)

    @inline
    def precedes(left: Any, right: Any) -> Any:
        return (left < right) | (right != right) & (left == left)

    @no_unroll
    @kernel(table=entry, queries=query, sorter=order or INT64, positions=position)
    def search(
        first: int,
        last: int,
        table: Pointer,
        queries: Pointer,
        sorter: Pointer,
        positions: Pointer,
        length: int,
        row_queries: int,
        count: int,
    ) -> int:
        final_row = splat(count // row_queries - 1, QUERIES)
        while first < last:
            values, ties = read(load(queries + first, last - first, QUERIES))
            starts = as_counters(splat(0, QUERIES))
            if row_queries < count:
                rows = lane_quotients(first, row_queries, QUERIES)
                starts = as_counters(minimum(rows, final_row)) * length
            # The answer is one of the `span` from `found` on.
            found, span = starts, length + 1
            while span > 1:
                step = (span >> 1) - (span >> SKEW_BITS)
                probes = found + (step - 1)
                if indirect:
                    named = as_longs(gather_all(sorter, probes))
                    if any_true((named < 0) | (named >= length)):
                        return 1
                    entries = as_compared(gather_all(table, starts + named))
                else:
                    entries = as_compared(gather_all(table, probes))
                if rounds:
                    passed = (entries < values) | (entries == values) & ties
                    found = select(passed, found + step, found)
                elif right:
                    found = select(precedes(values, entries), found, found + step)
                else:
                    found = select(precedes(entries, values), found + step, found)
                span -= step
            store(positions + first, last - first, found - starts)
            first += QUERIES
        return 0

    return search

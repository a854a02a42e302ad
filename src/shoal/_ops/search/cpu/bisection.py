"""The CPU kernel that searches: a binary search without branches, of many queries in lockstep.

All rows have one length, so their searches take the same steps, and a vector may span rows.
"""

from typing import Any

from shoal._core.dtypes import INT64, DType
from shoal._cpu.compiler import Source, as_written, inline, kernel
from shoal._cpu.gathers import gather_all, quotients
from shoal._cpu.intrinsics import lesser, select
from shoal._cpu.lanes import converter, load, repeat, store
from shoal._cpu.pointers import Pointer

# Queries in lockstep. More overlap more cache misses, and take more registers.
QUERIES = 64
# A span of at least 2^this is cut off its middle, or the entries that all queries read would lie a
# power of two apart and evict one another. Lower spreads them sooner, and takes more steps.
SKEW_BITS = 7


def search_rows(
    entry: DType,
    query: DType,
    compared: DType,
    order: DType | None,
    counter: DType,
    right: bool,
    position: DType,
) -> Source:
    """Search for the queries [first, last) of `count`. Rows are not empty."""
    as_compared, as_counters, as_longs = map(converter, (compared, counter, INT64))
    indirect = order is not None

    @inline
    def precedes(left: Any, right: Any) -> Any:
        return (left < right) | (right != right) & (left == left)

    @as_written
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
    ) -> None:
        final_row = repeat(count // row_queries - 1, QUERIES)
        while first < last:
            values = as_compared(load(queries + first, last - first, QUERIES))
            starts = as_counters(repeat(0, QUERIES))
            if row_queries < count:
                rows = quotients(first, row_queries, QUERIES)
                starts = as_counters(lesser(rows, final_row)) * length
            # The answer is one of the `span` from `found` on.
            found, span = starts, length + 1
            while span > 1:
                step = (span >> 1) - (span >> SKEW_BITS)
                probes = found + (step - 1)
                if indirect:
                    named = as_longs(gather_all(sorter, probes))
                    inside = (named >= 0) & (named < length)
                    listed = gather_all(table, select(inside, starts + named, starts))
                    entries = select(inside, as_compared(listed), as_compared(repeat(0, QUERIES)))
                else:
                    entries = as_compared(gather_all(table, probes))
                if right:
                    found = select(precedes(values, entries), found, found + step)
                else:
                    found = select(precedes(entries, values), found + step, found)
                span -= step
            store(positions + first, last - first, found - starts)
            first += QUERIES

    return search

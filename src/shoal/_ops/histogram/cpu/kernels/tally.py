"""The CPU kernel that adds samples to their cells."""

from shoal._core.dtypes import INT32, INT32_MAX, INT64, UINT64, DType
from shoal._ops.histogram.cpu.kernels.cells import BLOCK
from shoal._runtime.cpu.compiler import Source, kernel
from shoal._runtime.cpu.lib.gathers import compress_in_range
from shoal._runtime.cpu.lib.intrinsics import (
    call,
    fill_range,
    maximum,
    minimum,
    pointer_to,
    prefetch,
    select,
    stack_array,
    trailing_zeros,
)
from shoal._runtime.cpu.lib.lanes import (
    ballot,
    converter,
    lane_ids,
    lane_max,
    lane_sum,
    load,
    splat,
    store,
)
from shoal._runtime.cpu.lib.pointers import Pointer
from shoal._runtime.cpu.tuning import LANES, MIN_PREFETCHED_BYTES

_ALL = (1 << LANES) - 1


def add_samples(index: DType | None, weight: DType | None, total: DType, peaked: bool) -> Source:
    """Run the tasks [first, last), each for a part of the samples, a row, and a range of cells.

    Samples are their own cells if they have an `index` type, and otherwise `locate` finds those.
    The first part goes to the outputs. Each of the others has `part_bytes` of `spare`, for its
    totals and then, from `peaks_offset`, its peaks.
    """
    located, weighted, unsigned = index is None, weight is not None, index is UINT64
    block, as_longs = stack_array(INT32, BLOCK), converter(INT64)
    totals_at, peaks_at = pointer_to(total), pointer_to(INT64)
    places, far_cells = stack_array(INT64, BLOCK), MIN_PREFETCHED_BYTES // total.size
    new_terms, as_totals = stack_array(total, LANES), converter(total)
    whole = weighted and not total.is_float  # Numba would add integers of mixed signs as floats

    @kernel(samples=index or INT32, weights=weight or INT32)
    def add(
        first: int,
        last: int,
        samples: Pointer,
        weights: Pointer,
        totals: int,
        peaks: int,
        spare: int,
        part_bytes: int,
        peaks_offset: int,
        rows: int,
        length: int,
        cells: int,
        parts: int,
        owners: int,
        locate: int,
        records: int,
        rank: int,
    ) -> None:
        # `found` has the cells of the samples [origin, ready), which may span many short rows.
        found, origin, ready = block(), 0, 0
        listed, terms = places(), new_terms()
        for task in range(first, last):
            owner, row, part = task % owners, task // owners % rows, task // owners // rows
            low, high = cells * owner // owners, cells * (owner + 1) // owners
            own = spare + (part - 1) * part_bytes
            table = totals_at(own if part else totals) + row * cells
            fill_range(table, low, high, 0)
            begin = row * length + length * part // parts
            stop, peak = row * length + length * (part + 1) // parts, splat(-1, LANES)
            while begin < stop:
                end = minimum(begin + BLOCK, stop)
                if located and (begin < origin or end > ready):
                    origin, ready = begin, minimum(begin + BLOCK, rows * length)
                    call(locate, (origin, ready, found, origin, records, rank))
                ids = found + (begin - origin) if located else samples + begin
                if cells >= far_cells:
                    for at in range(compress_in_range(listed, ids, 0, end - begin, low, high)):
                        prefetch(table + ids[listed[at]], 1)
                at = 0
                while at < end - begin:
                    left, here, amounts = end - begin - at, ids + at, weights + (begin + at)
                    vector = as_longs(load(here, left, LANES))
                    if not located:
                        prefetch(here + BLOCK, LANES)
                    if weighted:
                        prefetch(amounts + BLOCK, LANES)
                    if peaked:
                        seen = select(vector < 0, INT32_MAX, vector) if unsigned else vector
                        peak = select(lane_ids(LANES) < left, maximum(peak, seen), peak)
                    owned = ballot((vector >= low) & (vector < high))
                    owned &= (1 << minimum(left, LANES)) - 1
                    if owned != _ALL:
                        if whole:
                            store(terms, LANES, as_totals(load(amounts, left, LANES)))
                        while owned:
                            lane = trailing_zeros(owned)
                            if whole:
                                table[here[lane]] += terms[lane]
                            else:
                                table[here[lane]] += amounts[lane] if weighted else 1
                            owned &= owned - 1
                    elif ballot(vector == here[0]) == _ALL:
                        # Additions to one cell would each wait for the one before.
                        if weighted:
                            table[here[0]] += lane_sum(as_totals(load(amounts, LANES, LANES)))
                        else:
                            table[here[0]] += LANES
                    else:
                        if weighted:
                            store(terms, LANES, as_totals(load(amounts, LANES, LANES)))
                        for lane in range(LANES):
                            if weighted:
                                table[here[lane]] += terms[lane]
                            else:
                                table[here[lane]] += 1
                    at += LANES
                begin = end
            if peaked:
                greatest = minimum(lane_max(peak), INT32_MAX)
                peaks_at(own + peaks_offset if part else peaks)[row] = greatest

    return add

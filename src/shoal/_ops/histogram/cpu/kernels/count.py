"""The CPU kernel that adds samples, or their weights, to a private histogram.

It takes a block of samples at a time: it finds their bins, prefetches those if the histogram is
large, and then adds one vector after another.
"""

import numpy as np

from shoal._core.dtypes import INT32, INT32_MAX, INT64, UINT64, DType
from shoal._ops.histogram.cpu.kernels.locate import BLOCK
from shoal._runtime.cpu.lib.compiler import Source, forceinline, kernel
from shoal._runtime.cpu.lib.gathers import compress_in_range
from shoal._runtime.cpu.lib.integers import maximum, minimum, select, trailing_zeros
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
from shoal._runtime.cpu.lib.memory import call, fill_range, pointer_to, prefetch, stack_array
from shoal._runtime.cpu.lib.pointers import Pointer
from shoal._runtime.cpu.tuning import LANES, MIN_PREFETCHED_BYTES

_ALL = (1 << LANES) - 1


def add_samples(
    index: DType | None,
    weight: DType | None,
    total: DType,
    with_max: bool,
    components: int,
    squares: bool,
) -> Source:
    """Run the tasks [first, last). Each counts one part of one slice into one range of bins.

    If samples have an `index` dtype they are their own bins. Otherwise the kernel at `locate` finds
    the bins. The first part goes to the outputs. Each other part has `part_bytes` of `private`,
    which hold its histograms and then, from `maxima_offset`, its maxima.
    """
    located, weighted, unsigned = index is None, weight is not None, index is UINT64
    channels, weight_lanes = components + squares, LANES * components
    block, as_longs = stack_array(INT32, BLOCK), converter(INT64)
    sums_at, maxima_at = pointer_to(total), pointer_to(INT64)
    new_list, far_bins = stack_array(INT64, BLOCK), MIN_PREFETCHED_BYTES // (total.size * channels)
    new_terms, as_totals = stack_array(total, LANES), converter(total)
    integral = weighted and not total.is_float  # Numba would add signed and unsigned as floats

    @forceinline
    def add_channels(hist: Pointer, index: int, weight: Pointer) -> None:
        """Add one weight to a bin that has several sums. The first two are added as a vector."""
        sums, real = hist + np.int64(index) * channels, np.float64(weight[0])
        second = np.float64(weight[1]) if components > 1 else real * real
        store(sums, 2, load(sums, 2, 2) + select(lane_ids(2) == 0, real, splat(second, 2)))
        if channels > 2:
            sums[2] += real * real + second * second

    @kernel(samples=index or INT32, weights=weight or INT32)
    def add(
        first: int,
        last: int,
        samples: Pointer,
        weights: Pointer,
        sums: int,
        maxima: int,
        private: int,
        part_bytes: int,
        maxima_offset: int,
        slices: int,
        length: int,
        bins: int,
        parts: int,
        ranges: int,
        locate: int,
        records: int,
        rank: int,
    ) -> None:
        # `found` holds the bins of the samples [origin, ready), which may span many short slices.
        found, origin, ready = block(), 0, 0
        kept, terms = new_list(), new_terms()
        for task in range(first, last):
            bin_range, rest = task % ranges, task // ranges
            slice_id, part = rest % slices, rest // slices
            low, high = bins * bin_range // ranges, bins * (bin_range + 1) // ranges
            own = private + (part - 1) * part_bytes
            hist = sums_at(own if part else sums) + slice_id * bins * channels
            fill_range(hist, low * channels, high * channels, 0)
            begin = slice_id * length + length * part // parts
            stop, greatest = slice_id * length + length * (part + 1) // parts, splat(-1, LANES)
            while begin < stop:
                end = minimum(begin + BLOCK, stop)
                if located and (begin < origin or end > ready):
                    origin, ready = begin, minimum(begin + BLOCK, slices * length)
                    call(locate, (origin, ready, found, origin, records, rank))
                ids = found + (begin - origin) if located else samples + begin
                if bins >= far_bins:
                    for at in range(compress_in_range(kept, ids, 0, end - begin, low, high)):
                        prefetch(hist + np.int64(ids[kept[at]]) * channels, 1)
                at = 0
                while at < end - begin:
                    left, here = end - begin - at, ids + at
                    amounts = weights + (begin + at) * components
                    vector = as_longs(load(here, left, LANES))
                    if not located:
                        prefetch(here + BLOCK, LANES)
                    if weighted:
                        prefetch(amounts + BLOCK * components, weight_lanes)
                    if with_max:
                        seen = select(vector < 0, INT32_MAX, vector) if unsigned else vector
                        greatest = select(lane_ids(LANES) < left, maximum(greatest, seen), greatest)
                    # Add the vector: lane by lane with a mask, all to one bin, or all lanes.
                    in_range = ballot((vector >= low) & (vector < high))
                    in_range &= (1 << minimum(left, LANES)) - 1
                    if channels > 1:
                        if in_range == _ALL:
                            for lane in range(LANES):
                                add_channels(hist, here[lane], amounts + lane * components)
                        else:
                            while in_range:
                                lane = trailing_zeros(in_range)
                                add_channels(hist, here[lane], amounts + lane * components)
                                in_range &= in_range - 1
                    elif in_range != _ALL:
                        if integral:
                            store(terms, LANES, as_totals(load(amounts, left, LANES)))
                        while in_range:
                            lane = trailing_zeros(in_range)
                            if integral:
                                hist[here[lane]] += terms[lane]
                            else:
                                hist[here[lane]] += amounts[lane] if weighted else 1
                            in_range &= in_range - 1
                    elif ballot(vector == here[0]) == _ALL:
                        # Additions to one bin would depend on each other, so add the lanes first.
                        if weighted:
                            hist[here[0]] += lane_sum(as_totals(load(amounts, LANES, LANES)))
                        else:
                            hist[here[0]] += LANES
                    else:
                        if weighted:
                            store(terms, LANES, as_totals(load(amounts, LANES, LANES)))
                        for lane in range(LANES):
                            if weighted:
                                hist[here[lane]] += terms[lane]
                            else:
                                hist[here[lane]] += 1
                    at += LANES
                begin = end
            if with_max:
                clamped = minimum(lane_max(greatest), INT32_MAX)
                maxima_at(own + maxima_offset if part else maxima)[slice_id] = clamped

    return add

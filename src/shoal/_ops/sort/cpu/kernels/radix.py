"""CPU kernels that sort one long slice on all threads: an MSD radix partition, then bucket sorts.

1. `key_stats` finds the range of the keys. A monotonic slice is finished by `copy_monotonic`.
2. `count_bins` builds a histogram of the leading bits for each part of the slice. The bins span
   only the range that was found, so the bits that all keys share are skipped.
3. `merge_bins` merges neighboring bins into buckets of similar size, which evens out skewed keys.
4. `scatter` moves each part's key-index pairs to their buckets, stably. If every bin holds a single
   key, it writes the outputs instead, and the sort is complete.
5. `sort_buckets` sorts each bucket on one thread.

A selection skips the buckets that hold no wanted rank.
"""

from shoal._core.dtypes import DTYPES, INT64, DType
from shoal._ops.sort.cpu.records import Histogram, PairSorter, Problem
from shoal._runtime.cpu.lib.compiler import Source, kernel, no_unroll
from shoal._runtime.cpu.lib.integers import bit_count, in_range, maximum, minimum, select
from shoal._runtime.cpu.lib.lanes import ballot, lane_ids, lane_max, lane_min, load, splat, store
from shoal._runtime.cpu.lib.memory import address_of, as_bits, call, prefetch, stack_array
from shoal._runtime.cpu.lib.pointers import Pointer
from shoal._runtime.cpu.lib.sort_keys import key_at, keys_of
from shoal._runtime.cpu.tuning import LANES

_BUCKET = DTYPES["uint16"]
# Bins and pairs are computed in vectors of this many elements, and then handled one by one.
_BATCH = 32
# The prefetch distance in each bucket, in pairs. No hardware prefetcher follows so many streams.
_AHEAD = 16
_new_batch = stack_array(INT64, _BATCH)


def key_stats(value: DType) -> Source:
    """Write the minimum key, maximum key and number of descents of each part [begin, end)."""

    @no_unroll
    @kernel(x=value, stats=INT64)
    def run(
        begin: int, end: int, x: Pointer, flip: int, length: int, parts: int, stats: Pointer
    ) -> None:
        for part in range(begin, end):
            lows = highs = splat(key_at(x, 0, flip), LANES)
            descents, stop = 0, length * (part + 1) // parts
            for at in range(maximum(length * part // parts, 1), stop, LANES):
                keys = keys_of(x, load(as_bits(x) + at, stop - at, LANES), flip)
                earlier = keys_of(x, load(as_bits(x) + (at - 1), stop - at, LANES), flip)
                descents += bit_count(ballot(keys < earlier))
                keys = select(lane_ids(LANES) < stop - at, keys, lows)
                lows, highs = minimum(lows, keys), maximum(highs, keys)
            own = stats + 3 * part
            own[0], own[1], own[2] = lane_min(lows), lane_max(highs), descents

    return run


def copy_monotonic(value: DType, index: DType) -> Source:
    """Write the outputs [begin, end), taking output `i` from index `start + step * i`."""

    @no_unroll
    @kernel(x=value, values=value, indices=index)
    def run(
        begin: int, end: int, x: Pointer, values: Pointer, indices: Pointer, start: int, step: int
    ) -> None:
        for at in range(begin, end):
            indices[at] = start + step * at
            if address_of(values):
                as_bits(values)[at] = as_bits(x)[start + step * at]

    return run


def count_bins(value: DType) -> Source:
    """Fill the counters of the parts [begin, end)."""

    @no_unroll
    @kernel(x=value, counters=INT64)
    def run(begin: int, end: int, histogram: Histogram) -> None:
        x, flip, length, parts, counters, bins, shift, base = histogram
        bin_of = _new_batch()
        for part in range(begin, end):
            own = counters + part * bins
            for at in range(bins):
                own[at] = 0
            stop = length * (part + 1) // parts
            for at in range(length * part // parts, stop, _BATCH):
                keys = splat(0, _BATCH) + keys_of(x, load(as_bits(x) + at, stop - at, _BATCH), flip)
                store(bin_of, _BATCH, (keys >> shift) - base)
                for lane in range(minimum(stop - at, _BATCH)):
                    own[bin_of[lane]] += 1

    return run


def merge_bins() -> Source:
    """Merge bins into buckets of at most `capacity`, or of one bin. Return the number of buckets.

    `starts` receives each bucket's first rank, and then the length. The front of each part's
    counters receives the rank at which that part starts in each bucket. `wanted` receives the range
    of the buckets that hold the ranks [first, last).
    """

    @no_unroll
    @kernel(counters=INT64, bucket_of=_BUCKET, starts=INT64, wanted=INT64)
    def run(
        parts: int,
        counters: Pointer,
        bins: int,
        bucket_of: Pointer,
        starts: Pointer,
        capacity: int,
        first: int,
        last: int,
        wanted: Pointer,
    ) -> int:
        bucket = size = 0
        for at in range(bins):
            total = 0
            for part in range(parts):
                total += counters[part * bins + at]
            if (size > 0) & (total > 0) & (size + total > capacity):
                bucket, size = bucket + 1, 0
            for part in range(parts):
                earlier = select(size > 0, counters[part * bins + bucket], 0)
                counters[part * bins + bucket] = earlier + counters[part * bins + at]
            bucket_of[at], size = bucket, size + total
        # Turn the counts into ranks, by an exclusive scan over (bucket, part).
        rank = low = high = 0
        for at in range(bucket + 1):
            starts[at], low, high = rank, low + (rank <= first), high + (rank < last)
            for part in range(parts):
                rank, counters[part * bins + at] = rank + counters[part * bins + at], rank
        starts[bucket + 1], wanted[0], wanted[1] = rank, low - 1, high
        return bucket + 1

    return run


def scatter(value: DType, index: DType | None) -> Source:
    """Scatter the elements of the parts [begin, end) to `target`.

    With an `index` dtype, write the outputs of the ranks [first, last). Without one, write the
    pairs of the buckets [first, last), whose keys become `(key >> dropped) - key_base`.
    """
    writes_outputs = index is not None

    @no_unroll
    @kernel(x=value, counters=INT64, bucket_of=_BUCKET, values=value, target=index or INT64)
    def run(
        begin: int,
        end: int,
        histogram: Histogram,
        bucket_of: Pointer,
        values: Pointer,
        target: Pointer,
        first: int,
        last: int,
        dropped: int,
        key_base: int,
        index_bits: int,
    ) -> None:
        x, flip, length, parts, counters, bins, shift, base = histogram
        bin_of, pairs = _new_batch(), _new_batch()
        for part in range(begin, end):
            own, stop = counters + part * bins, length * (part + 1) // parts
            for at in range(length * part // parts, stop, _BATCH):
                keys = splat(0, _BATCH) + keys_of(x, load(as_bits(x) + at, stop - at, _BATCH), flip)
                store(bin_of, _BATCH, (keys >> shift) - base)
                indices = lane_ids(_BATCH) + at
                store(pairs, _BATCH, (((keys >> dropped) - key_base) << index_bits) | indices)
                for lane in range(minimum(stop - at, _BATCH)):
                    bucket = bucket_of[bin_of[lane]]
                    if writes_outputs:
                        rank = own[bucket]
                        own[bucket] = rank + 1
                        if in_range(rank, first, last):
                            prefetch(target + (rank - first + _AHEAD), 1)
                            target[rank - first] = at + lane
                            if address_of(values):
                                as_bits(values)[rank - first] = as_bits(x)[at + lane]
                    elif in_range(bucket, first, last):
                        rank = own[bucket]
                        own[bucket] = rank + 1
                        prefetch(target + (rank + _AHEAD), 1)
                        target[rank] = pairs[lane]

    return run


def sort_buckets(value: DType, index: DType) -> Source:
    """Sort each bucket whose first wanted rank is one of the outputs [begin, end)."""

    @no_unroll
    @kernel(x=value, values=value, indices=index, pairs=INT64, starts=INT64)
    def run(
        begin: int,
        end: int,
        sorter: PairSorter,
        problem: Problem,
        pairs: Pointer,
        starts: Pointer,
        buckets: int,
        dropped: int,
    ) -> None:
        x, values, indices, _, _, first, last = problem
        for bucket in range(buckets):
            start, stop = starts[bucket], starts[bucket + 1]
            low, high = maximum(start, first), minimum(stop, last)
            at = low - first
            if (low < high) & in_range(at, begin, end):
                outputs = select(address_of(values) != 0, values + at, values), indices + at
                ranks = stop - start, low - start, high - start
                call(sorter.sort_elements, (sorter, x, pairs + start, outputs, dropped, ranks))

    return run

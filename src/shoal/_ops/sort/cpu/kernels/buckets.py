"""CPU kernels in which threads share one long row: a radix pass on the leading bits of its keys.

The row is cut into parts, and each counts its keys in bins. The bins span only the range that a
survey found, so bits that all keys share are skipped. Neighbouring bins are joined into buckets of
about equal size, so that a skewed row is cut evenly. Each part moves its words to the buckets, in
order, and the buckets are sorted one by one. If every bin holds a single key, the elements go
straight to their ranks instead. Buckets without a wanted rank are skipped.
"""

from shoal._core.dtypes import DTYPES, INT64, DType
from shoal._runtime.cpu.compiler import Source, kernel, no_unroll
from shoal._runtime.cpu.lib.intrinsics import (
    address_of,
    as_bits,
    call,
    in_range,
    maximum,
    minimum,
    prefetch,
    select,
    stack_array,
)
from shoal._runtime.cpu.lib.lanes import lane_ids, load, splat, store
from shoal._runtime.cpu.lib.pointers import Pointer
from shoal._runtime.cpu.lib.sort_keys import keys_of

_BUCKET = DTYPES["uint16"]
# The elements whose bins and words are worked out together, before they are handled one by one.
_LANES = 32
# How many words ahead of its end a bucket is fetched. No processor follows that many streams.
_LEAD = 16
_new_lanes = stack_array(INT64, _LANES)


def count_bins(value: DType) -> Source:
    """Count the keys of the parts [begin, end). A key's bin is `(key >> shift) - base`."""

    @no_unroll
    @kernel(x=value, counters=INT64)
    def count(
        begin: int,
        end: int,
        x: Pointer,
        flip: int,
        length: int,
        parts: int,
        counters: Pointer,
        bins: int,
        shift: int,
        base: int,
    ) -> None:
        bin_of = _new_lanes()
        for part in range(begin, end):
            own = counters + part * bins
            for at in range(bins):
                own[at] = 0
            stop = length * (part + 1) // parts
            for at in range(length * part // parts, stop, _LANES):
                keys = splat(0, _LANES) + keys_of(x, load(as_bits(x) + at, stop - at, _LANES), flip)
                store(bin_of, _LANES, (keys >> shift) - base)
                for lane in range(minimum(stop - at, _LANES)):
                    own[bin_of[lane]] += 1

    return count


def join_bins() -> Source:
    """Join bins into buckets of up to `capacity`, or of one bin, and give the number of buckets.

    `starts` gets each bucket's first rank, and then the length. The front of each part's counters
    gets the rank at which that part begins in each bucket. `wanted` gets the range of the
    buckets that hold the ranks [first, last).
    """

    @no_unroll
    @kernel(counters=INT64, bucket_of=_BUCKET, starts=INT64, wanted=INT64)
    def join(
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
        rank = low = high = 0
        for at in range(bucket + 1):
            starts[at], low, high = rank, low + (rank <= first), high + (rank < last)
            for part in range(parts):
                rank, counters[part * bins + at] = rank + counters[part * bins + at], rank
        starts[bucket + 1], wanted[0], wanted[1] = rank, low - 1, high
        return bucket + 1

    return join


def distribute(value: DType, index: DType | None) -> Source:
    """Move the parts [begin, end) to their buckets: as words, or with an `index` as the outputs.

    Only the buckets [first, last) are written as words, and only those ranks as outputs.
    """
    direct = index is not None

    @no_unroll
    @kernel(x=value, counters=INT64, bucket_of=_BUCKET, values=value, target=index or INT64)
    def move(
        begin: int,
        end: int,
        x: Pointer,
        flip: int,
        length: int,
        parts: int,
        counters: Pointer,
        bins: int,
        shift: int,
        base: int,
        bucket_of: Pointer,
        values: Pointer,
        target: Pointer,
        first: int,
        last: int,
        lost: int,
        least: int,
        position_bits: int,
    ) -> None:
        bin_of, words = _new_lanes(), _new_lanes()
        for part in range(begin, end):
            own, stop = counters + part * bins, length * (part + 1) // parts
            for at in range(length * part // parts, stop, _LANES):
                keys = splat(0, _LANES) + keys_of(x, load(as_bits(x) + at, stop - at, _LANES), flip)
                store(bin_of, _LANES, (keys >> shift) - base)
                numbers = lane_ids(_LANES) + at
                store(words, _LANES, (((keys >> lost) - least) << position_bits) | numbers)
                for lane in range(minimum(stop - at, _LANES)):
                    bucket = bucket_of[bin_of[lane]]
                    if direct:
                        rank = own[bucket]
                        own[bucket] = rank + 1
                        if in_range(rank, first, last):
                            prefetch(target + (rank - first + _LEAD), 1)
                            target[rank - first] = at + lane
                            if address_of(values):
                                as_bits(values)[rank - first] = as_bits(x)[at + lane]
                    elif in_range(bucket, first, last):
                        rank = own[bucket]
                        own[bucket] = rank + 1
                        prefetch(target + (rank + _LEAD), 1)
                        target[rank] = words[lane]

    return move


def order_buckets(value: DType, index: DType) -> Source:
    """Order each bucket whose first wanted rank is one of the outputs [begin, end)."""

    @no_unroll
    @kernel(x=value, values=value, positions=index, words=INT64, starts=INT64)
    def walk(
        begin: int,
        end: int,
        order: int,
        sorter: int,
        flip: int,
        position_bits: int,
        x: Pointer,
        values: Pointer,
        positions: Pointer,
        words: Pointer,
        starts: Pointer,
        buckets: int,
        lost: int,
        first: int,
        last: int,
    ) -> None:
        shared = order, sorter, flip, position_bits, x
        for bucket in range(buckets):
            start, stop = starts[bucket], starts[bucket + 1]
            low, high = maximum(start, first), minimum(stop, last)
            at = low - first
            if (low < high) & in_range(at, begin, end):
                outputs = select(address_of(values) != 0, values + at, values), positions + at
                ranks = stop - start, low - start, high - start
                call(order, (shared, words + start, outputs, lost, ranks))

    return walk

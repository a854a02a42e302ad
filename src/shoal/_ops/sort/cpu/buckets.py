"""CPU kernels in which threads share one long row: a radix pass on the leading bits of its keys.

The row is cut into parts. A survey finds the range of the keys, so bits that all of them share are
skipped, and whether they are in order already. Each part counts its keys in bins. Neighbouring bins
are joined into buckets of about equal size, so that a skewed row is cut evenly. Each part moves its
words to the buckets, in order, and the buckets are sorted one by one. Where a bin holds a single
key, the elements go straight to their ranks instead. Buckets without a wanted rank are skipped.
"""

from shoal._core.dtypes import DTYPES, INT64, DType
from shoal._cpu.compiler import Source, kernel
from shoal._cpu.intrinsics import address_of, as_bits, call, greater, lesser, select, within
from shoal._cpu.keys import key_at
from shoal._cpu.pointers import Pointer

_BUCKET = DTYPES["uint16"]


def survey_parts(value: DType) -> Source:
    """Give each of the parts [begin, end) its least key, its greatest, and whether a key falls."""

    @kernel(x=value, findings=INT64)
    def survey(
        begin: int, end: int, x: Pointer, flip: int, length: int, parts: int, findings: Pointer
    ) -> None:
        for part in range(begin, end):
            low = high = key_at(x, 0, flip)
            falls = False
            for at in range(greater(length * part // parts, 1), length * (part + 1) // parts):
                key = key_at(x, at, flip)
                low, high = lesser(low, key), greater(high, key)
                falls |= key < key_at(x, at - 1, flip)
            findings[3 * part], findings[3 * part + 1], findings[3 * part + 2] = low, high, falls

    return survey


def copy_ranks(value: DType, index: DType) -> Source:
    """Write the outputs [begin, end) of a row that is in order. The first has the rank `first`."""

    @kernel(x=value, values=value, positions=index)
    def copy(
        begin: int, end: int, x: Pointer, values: Pointer, positions: Pointer, first: int
    ) -> None:
        for at in range(begin, end):
            positions[at] = first + at
            if address_of(values):
                as_bits(values)[at] = as_bits(x)[first + at]

    return copy


def count_bins(value: DType) -> Source:
    """Count the keys of the parts [begin, end). A key's bin is `(key >> shift) - base`."""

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
        for part in range(begin, end):
            own = counters + part * bins
            for at in range(bins):
                own[at] = 0
            for at in range(length * part // parts, length * (part + 1) // parts):
                own[(key_at(x, at, flip) >> shift) - base] += 1

    return count


def join_bins() -> Source:
    """Join bins into buckets of up to `capacity`, or of one bin, and give the number of buckets.

    `starts` gets each bucket's first rank, and then the length. The front of each part's counters
    gets the rank at which that part begins in each bucket.
    """

    @kernel(counters=INT64, bucket_of=_BUCKET, starts=INT64)
    def join(
        parts: int, counters: Pointer, bins: int, bucket_of: Pointer, starts: Pointer, capacity: int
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
        rank = 0
        for at in range(bucket + 1):
            starts[at] = rank
            for part in range(parts):
                rank, counters[part * bins + at] = rank + counters[part * bins + at], rank
        starts[bucket + 1] = rank
        return bucket + 1

    return join


def distribute(value: DType, index: DType | None) -> Source:
    """Move the parts [begin, end) to their buckets: as words, or with an `index` as the outputs.

    Only the buckets [first, last) are written as words, and only those ranks as outputs.
    """
    direct = index is not None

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
        for part in range(begin, end):
            own = counters + part * bins
            for at in range(length * part // parts, length * (part + 1) // parts):
                key = key_at(x, at, flip)
                bucket = bucket_of[(key >> shift) - base]
                if direct:
                    rank = own[bucket]
                    own[bucket] = rank + 1
                    if within(rank, first, last):
                        target[rank - first] = at
                        if address_of(values):
                            as_bits(values)[rank - first] = as_bits(x)[at]
                elif within(bucket, first, last):
                    rank = own[bucket]
                    own[bucket] = rank + 1
                    target[rank] = ((key >> lost) - least) << position_bits | at

    return move


def order_buckets(value: DType, index: DType) -> Source:
    """Order each bucket whose first wanted rank is one of the outputs [begin, end)."""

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
            low, high = greater(start, first), lesser(stop, last)
            at = low - first
            if (low < high) & within(at, begin, end):
                outputs = select(address_of(values) != 0, values + at, values), positions + at
                ranks = stop - start, low - start, high - start
                call(order, (shared, words + start, outputs, lost, ranks))

    return walk

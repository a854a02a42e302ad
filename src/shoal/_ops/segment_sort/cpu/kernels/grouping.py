"""CPU kernels that bring the values of one column into the order of their segments.

A stable counting sort by the high bits of the ids moves the values to buckets. Its rows are cut
into parts, each with a private histogram. If a bucket has several segments, a second counting sort
orders it by the low bits, within the cache. Skipped rows go to a last bucket, which is not read.
"""

import numpy as np

from shoal._core.dtypes import INT64, DType
from shoal._ops.segment_sort.cpu.records import Buckets
from shoal._ops.segment_sort.cpu.tuning import MAX_BUCKET_BITS
from shoal._runtime.cpu.lib.compiler import Source, forceinline, kernel, no_unroll
from shoal._runtime.cpu.lib.integers import in_range, minimum, select
from shoal._runtime.cpu.lib.memory import fill_range, prefetch, stack_array
from shoal._runtime.cpu.lib.pointers import Pointer
from shoal._runtime.cpu.tuning import CACHE_LINE_BYTES


@forceinline
def _bucket_of(buckets: Buckets, segment: int) -> int:
    is_kept = in_range(segment, 0, buckets.num_segments)
    bucket: int = select(is_kept, np.int64(segment) >> buckets.shift, buckets.skipped)
    return bucket


@forceinline
def _first_row(buckets: Buckets, part: int) -> int:
    return part * buckets.num_rows // buckets.parts


def count_buckets(id_dtype: DType) -> Source:
    """Write the histograms of the parts [first, last)."""

    @no_unroll
    @kernel(ids=id_dtype, histograms=INT64)
    def run(first: int, last: int, buckets: Buckets) -> None:
        for part in range(first, last):
            histogram = buckets.histograms + part * (buckets.skipped + 1)
            fill_range(histogram, 0, buckets.skipped + 1, 0)
            for row in range(_first_row(buckets, part), _first_row(buckets, part + 1)):
                histogram[_bucket_of(buckets, buckets.ids[row])] += 1

    return run


def fill_buckets(bits: DType, id_dtype: DType, counter: DType) -> Source:
    """Move the parts [first, last) to `values`, and their ids to `keys` if the shift is not 0.

    The first part also writes where each bucket starts.
    """
    new_cursors = stack_array(INT64, (1 << MAX_BUCKET_BITS) + 1)
    values_ahead, keys_ahead = (CACHE_LINE_BYTES // each.size for each in (bits, counter))

    @no_unroll
    @kernel(ids=id_dtype, histograms=INT64, data=bits, values=bits, keys=counter, starts=INT64)
    def run(
        first: int,
        last: int,
        buckets: Buckets,
        data: Pointer,
        values: Pointer,
        keys: Pointer,
        starts: Pointer,
    ) -> None:
        cursors, start = new_cursors(), 0
        for bucket in range(buckets.skipped + 1):
            if first == 0:
                starts[bucket] = start
            for part in range(buckets.parts):
                if part == first:
                    cursors[bucket] = start
                start += buckets.histograms[part * (buckets.skipped + 1) + bucket]
        for row in range(_first_row(buckets, first), _first_row(buckets, last)):
            segment = buckets.ids[row]
            cursor = cursors + _bucket_of(buckets, segment)
            at = cursor[0]
            cursor[0], values[at] = at + 1, data[row]
            prefetch(values + (at + values_ahead), 1)
            if buckets.shift:
                keys[at] = segment
                prefetch(keys + (at + keys_ahead), 1)

    return run


def split_buckets(bits: DType, counter: DType) -> Source:
    """Order the buckets [first, last) into `grouped`, and write the `ends` of their segments."""

    @no_unroll
    @kernel(values=bits, keys=counter, starts=INT64, grouped=bits, ends=INT64)
    def run(
        first: int,
        last: int,
        buckets: Buckets,
        values: Pointer,
        keys: Pointer,
        starts: Pointer,
        grouped: Pointer,
        ends: Pointer,
    ) -> None:
        for bucket in range(first, last):
            low = bucket << buckets.shift
            high = minimum(low + (1 << buckets.shift), buckets.num_segments)
            begin, end = starts[bucket], starts[bucket + 1]
            fill_range(ends, low, high, 0)
            for at in range(begin, end):
                ends[keys[at]] += 1
            start = begin
            for segment in range(low, high):
                ends[segment], start = start, start + ends[segment]
            for at in range(begin, end):
                cursor = ends + keys[at]
                place = cursor[0]
                cursor[0], grouped[place] = place + 1, values[at]

    return run

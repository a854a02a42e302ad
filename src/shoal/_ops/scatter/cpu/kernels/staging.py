"""CPU kernels that stage a tile of the target: they copy it to a buffer of accumulators, and back.

The buffer has every element of the tile, or only the indexed ones if it is *hashed*. It consists of
runs of `inner` accumulators. Unless `lanes` is 1, a run is contiguous in the target too.
"""

from typing import Any

import numpy as np

from shoal._core.dtypes import INT64, UINT8, DType
from shoal._ops.scatter.cpu.kernels.tiles import Tile, job_at, strides_at
from shoal._ops.scatter.cpu.tiling import Strides
from shoal._ops.scatter.cpu.tuning import BUCKETS_PER_UPDATE, PREFETCH_RUNS, UPDATES_PER_COUNTER
from shoal._runtime.cpu.lib.compiler import Source, inline, kernel, no_unroll
from shoal._runtime.cpu.lib.integers import GOLDEN_RATIO, in_range, leading_zeros, minimum, select
from shoal._runtime.cpu.lib.lanes import any_true, load, splat, store
from shoal._runtime.cpu.lib.memory import as_bits, fill_range, prefetch
from shoal._runtime.cpu.lib.pointers import Pointer
from shoal._runtime.cpu.lib.scaled import ldexp
from shoal._runtime.cpu.tuning import MAX_FLOAT32_TERMS


def label_elements(index_dtype: DType, rows: bool) -> Source:
    """Number a tile's distinct indexed elements in an open-addressing hash table, and count them.

    `labels` gets the number for each element of `index`, or -1. `offsets` gets the offset in the
    target for each number. With `rows`, only the first column is labeled.
    """

    @no_unroll
    @kernel(index=index_dtype, labels=INT64, offsets=INT64, buckets=INT64)
    def label(
        index: Pointer,
        labels: Pointer,
        offsets: Pointer,
        buckets: Pointer,
        outer: int,
        inner: int,
        dim_size: int,
        record: int,
    ) -> int:
        job = job_at(record)
        strides, pitch = strides_at(job.strides), strides_at(job.applied_strides).index_outer
        inner = 1 if rows else inner
        shift = leading_zeros(BUCKETS_PER_UPDATE * outer * inner) + 1
        mask, count = (1 << 64 - shift) - 1, 0
        fill_range(buckets, 0, mask + 1, -1)
        for row in range(outer):
            for at in range(inner):
                offset, inside = _indexed_offset(index, strides, row, at, dim_size)
                if at + PREFETCH_RUNS < inner:
                    later = _indexed_offset(index, strides, row, at + PREFETCH_RUNS, dim_size)[0]
                    prefetch(buckets + _hash(later, shift), 1)
                found = -1
                if inside:
                    bucket = _hash(offset, shift)
                    while buckets[bucket] >= 0 and offsets[buckets[bucket]] != offset:
                        bucket = bucket + 1 & mask
                    if buckets[bucket] < 0:
                        buckets[bucket], offsets[count] = count, offset
                        count += 1
                    found = buckets[bucket]
                labels[row * pitch + at] = found
        return count

    return label


def count_updates(index_dtype: DType, rows: bool) -> Source:
    """Set `counts[0]` if an element of the tile may get too many updates for a float32 sum.

    The other counts are indexed by a hash of the element. With `rows`, one column is counted.
    """

    @no_unroll
    @kernel(indices=index_dtype, counts=UINT8)
    def count_tile(tile: Tile) -> None:
        _, index, _, counts, outer, inner, _, high, record = tile
        strides, counters = strides_at(record), counts + 1
        inner = 1 if rows else inner
        shift = leading_zeros(outer * inner // UPDATES_PER_COUNTER | 1)
        fill_range(counters, 0, 1 << 64 - shift, 0)
        for row in range(outer):
            for at in range(inner):
                offset, inside = _indexed_offset(index, strides, row, at, high)
                bucket = _hash(offset, shift)
                count = counters[bucket] + inside
                counters[bucket] = count
                if count == MAX_FLOAT32_TERMS:
                    counts[0] = 1
                    return

    return count_tile


@inline
def _indexed_offset(
    index: Pointer, strides: Strides, row: int, at: int, dim_size: int
) -> tuple[Any, Any]:
    """Return the offset in the target that an index refers to, and whether it is in range."""
    idx = np.int64(index[row * strides.index_outer + at * strides.index_inner])
    inside = in_range(idx, 0, dim_size)
    start = row * strides.target_outer + at * strides.target_inner
    return start + idx * inside * strides.indexed, inside


@inline
def _hash(offset: int, shift: int) -> Any:
    mixed = np.uint64(offset) * GOLDEN_RATIO
    return np.int64((mixed ^ mixed >> np.uint64(32)) * GOLDEN_RATIO >> np.uint64(shift))


def copy_tile(
    copies_out: bool,
    value: DType,
    total: DType,
    counter: DType | None,
    own: int,
    keeps_nans: bool,
    hashed: bool,
    rows: bool,
    lanes: int,
) -> Source:
    """Copy the runs [first, last) in from `initial` and clear their counts, or out to `target`.

    There is a count for each run with `rows`, and otherwise for each accumulator. Copying out
    divides by the count plus `own`, or by 1 if the count is 0. If `counter` is an integer dtype,
    the counts are instead the exponents of a product.

    Arithmetic and conversion change the bits of some NaNs, but an element without updates must keep
    its bits. So with `keeps_nans`, no NaN replaces another.
    """
    counted, scaled, single = counter is not None, counter is INT64, hashed and not rows
    by_run = rows and counted and not scaled
    merges = not (hashed or by_run)

    def copy_in(
        initial: Pointer, target: Pointer, totals: Pointer, counts: Pointer, left: int
    ) -> None:
        store(totals, left, load(initial, left, lanes))
        if counted:
            store(counts, 1 if by_run else left, splat(np.float32(0), lanes))

    def copy_out(
        initial: Pointer, target: Pointer, totals: Pointer, counts: Pointer, left: int
    ) -> None:
        result = load(totals, left, lanes)
        before, bits = load(initial, left, lanes), load(as_bits(initial), left, lanes)
        if scaled:
            store(target, left, ldexp(result, load(counts, left, lanes)))
        elif counted:
            count = splat(counts[0], lanes) if rows else load(counts, left, lanes)
            store(target, left, result / select(count == 0, 1, count + own))
        else:
            store(target, left, result)
        kept = (result != result) & (before != before)
        if keeps_nans & any_true(kept):
            store(as_bits(target), left, select(kept, bits, load(as_bits(target), left, lanes)))

    step = inline(copy_out if copies_out else copy_in)

    @no_unroll
    @kernel(initial=value, target=value, totals=total, counts=counter or INT64, offsets=INT64)
    def copy(
        initial: Pointer,
        target: Pointer,
        totals: Pointer,
        counts: Pointer,
        offsets: Pointer,
        first: int,
        last: int,
        inner: int,
        record: int,
    ) -> None:
        job = job_at(record)
        strides, copied = strides_at(job.strides), strides_at(job.applied_strides)
        across = strides.target_outer + strides.target_inner  # one of the two is 0
        run_step, element_step, pitch = strides.indexed, across, copied.indexed
        if single:
            inner = 1
        elif job.slice_major:
            run_step, element_step = across, strides.indexed
            pitch = copied.target_outer + copied.target_inner
        # Runs that adjoin in both the target and the buffer are copied as one.
        if merges & (inner == pitch) & (run_step == inner * element_step):
            inner, last = inner * (last - first), first + (first < last)
        for run in range(first, last):
            start = offsets[run] if hashed else run * run_step
            ahead = minimum(run + PREFETCH_RUNS, last - 1)
            next_start = offsets[ahead] if hashed else ahead * run_step
            later = (target if copies_out else initial) + next_start
            at = 0
            while at < inner:
                offset, slot, left = start + at * element_step, run * pitch + at, inner - at
                prefetch(later + at * element_step, lanes)
                count = counts + (run if by_run else slot)
                step(initial + offset, target + offset, totals + slot, count, left)
                at += lanes

    return copy

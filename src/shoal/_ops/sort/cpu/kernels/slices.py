"""CPU kernels in which one thread sorts, or selects from, a whole slice."""

from shoal._core.dtypes import INT64, DType
from shoal._ops.sort.cpu.records import INDICES_ONLY, UNPACKED, PairSorter, Problem
from shoal._ops.sort.cpu.tuning import BLOCK_LANES
from shoal._runtime.cpu.lib.compiler import Source, kernel, no_unroll
from shoal._runtime.cpu.lib.integers import minimum, select, trailing_zeros
from shoal._runtime.cpu.lib.lanes import ballot, lane_min, load
from shoal._runtime.cpu.lib.memory import address_of, as_bits, call, prefetch
from shoal._runtime.cpu.lib.pointers import Pointer
from shoal._runtime.cpu.lib.sort_keys import bits_from_key, key_at, keys_of

# The prefetch distance, in blocks. The chosen blocks may lie anywhere in their slice.
_AHEAD = 8


def sort_slices(value: DType, index: DType) -> Source:
    """Sort each slice of the parts [begin, end), in the workspace of the first of those parts."""

    @no_unroll
    @kernel(x=value, values=value, indices=index, pairs=INT64)
    def run(
        begin: int, end: int, sorter: PairSorter, problem: Problem, pairs: Pointer, parts: int
    ) -> None:
        x, values, indices, num_slices, length, first, last = problem
        sort, own = sorter.sort_elements, pairs + begin * length
        for number in range(num_slices * begin // parts, num_slices * end // parts):
            source, start = x + number * length, number * (last - first)
            outputs = select(address_of(values) != 0, values + start, values), indices + start
            call(sort, (sorter, source, own, outputs, UNPACKED, length, first, last))

    return run


def block_minima(value: DType) -> Source:
    """Write an element with the minimum key of each block [begin, end), counted over all slices.

    A slice has `blocks` blocks, of which the last also takes the remainder.
    """

    @no_unroll
    @kernel(x=value, minima=value)
    def run(
        begin: int,
        end: int,
        problem: Problem,
        minima: Pointer,
        blocks: int,
        block_length: int,
        flip: int,
    ) -> None:
        x, length, block = problem.x, problem.length, begin % blocks
        source = as_bits(x) + (begin // blocks * length + block * block_length)
        for at in range(begin, end):
            block += 1
            size = block_length
            if block == blocks:
                block, size = 0, length - (blocks - 1) * block_length
            lows = keys_of(x, load(source + (size - BLOCK_LANES), BLOCK_LANES, BLOCK_LANES), flip)
            for offset in range(0, size - BLOCK_LANES, BLOCK_LANES):
                bits = load(source + offset, BLOCK_LANES, BLOCK_LANES)
                lows = minimum(lows, keys_of(x, bits, flip))
            as_bits(minima)[at] = bits_from_key(x, lane_min(lows), flip)
            source = source + size

    return run


def select_from_blocks(value: DType, index: DType) -> Source:
    """Select from each slice of the parts [begin, end), given the minima of its blocks.

    The k smallest elements lie in the k blocks with the smallest minima, and none of them exceeds
    the k-th of those minima. Only the candidates that pass both tests are sorted.
    """

    @no_unroll
    @kernel(x=value, values=value, indices=index, minima=value, pairs=INT64)
    def run(
        begin: int,
        end: int,
        sorter: PairSorter,
        problem: Problem,
        minima: Pointer,
        blocks: int,
        block_length: int,
        pairs: Pointer,
        parts: int,
        part_pairs: int,
    ) -> None:
        x, values, indices, num_slices, length, first, k = problem
        sort, flip, mask = sorter.sort_elements, sorter.flip, (1 << sorter.index_bits) - 1
        best = pairs + begin * part_pairs
        candidates = best + k
        for number in range(num_slices * begin // parts, num_slices * end // parts):
            source, own_minima = x + number * length, minima + number * blocks
            call(sort, (sorter, own_minima, best, 0, 0, UNPACKED, blocks, k - 1, k))
            limit, count = key_at(own_minima, best[k - 1] & mask, flip), 0
            for rank in range(k):
                block, later = best[rank] & mask, best[minimum(rank + _AHEAD, k - 1)] & mask
                prefetch(source + later * block_length, BLOCK_LANES)
                prefetch(source + (later * block_length + BLOCK_LANES), 1)
                stop = select(block == blocks - 1, length, (block + 1) * block_length)
                for at in range(block * block_length, stop, BLOCK_LANES):
                    keys = keys_of(x, load(as_bits(source) + at, stop - at, BLOCK_LANES), flip)
                    passing = ballot(keys <= limit) & (1 << minimum(stop - at, BLOCK_LANES)) - 1
                    while passing:
                        candidates[count] = at + trailing_zeros(passing)
                        count, passing = count + 1, passing & (passing - 1)
            start = number * (k - first)
            outputs = select(address_of(values) != 0, values + start, values), indices + start
            call(sort, (sorter, source, candidates, outputs, INDICES_ONLY, count, first, k))

    return run

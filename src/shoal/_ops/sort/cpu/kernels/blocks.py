"""CPU kernels that select a few ranks by reading each row once, for the minima of its blocks."""

from shoal._core.dtypes import INT64, DType
from shoal._ops.sort.cpu.tuning import BLOCK_LANES, LISTED, WHOLE_ROW
from shoal._runtime.cpu.compiler import Source, kernel, no_unroll
from shoal._runtime.cpu.lib.intrinsics import address_of, as_bits, call, minimum, prefetch, select
from shoal._runtime.cpu.lib.lanes import lane_min, load
from shoal._runtime.cpu.lib.pointers import Pointer
from shoal._runtime.cpu.lib.sort_keys import bits_from_key, key_at, keys_of

# How many blocks ahead the start of one is fetched. The best lie anywhere in their row.
_LEAD = 8


def block_minima(value: DType) -> Source:
    """Give the blocks [begin, end), counted over all rows, an element with their least key.

    The last block of a row also takes the remainder.
    """

    @no_unroll
    @kernel(x=value, minima=value)
    def reduce(
        begin: int,
        end: int,
        x: Pointer,
        minima: Pointer,
        flip: int,
        length: int,
        blocks: int,
        block_length: int,
    ) -> None:
        block = begin % blocks
        source = as_bits(x) + (begin // blocks * length + block * block_length)
        for at in range(begin, end):
            block += 1
            size = block_length
            if block == blocks:
                block, size = 0, length - (blocks - 1) * block_length
            least = keys_of(x, load(source + (size - BLOCK_LANES), BLOCK_LANES, BLOCK_LANES), flip)
            for offset in range(0, size - BLOCK_LANES, BLOCK_LANES):
                bits = load(source + offset, BLOCK_LANES, BLOCK_LANES)
                least = minimum(least, keys_of(x, bits, flip))
            as_bits(minima)[at] = bits_from_key(x, lane_min(least), flip)
            source = source + size

    return reduce


def order_best_blocks(value: DType, index: DType) -> Source:
    """Select from each row of the parts [begin, end), given the minima of its blocks.

    The first `last` elements lie in the `last` blocks whose minima come first, and none of them is
    greater than the last of those minima. Only the elements that pass both tests are ordered.
    """

    @no_unroll
    @kernel(x=value, values=value, positions=index, words=INT64, minima=value)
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
        parts: int,
        rows: int,
        length: int,
        first: int,
        last: int,
        minima: Pointer,
        blocks: int,
        block_length: int,
        part_words: int,
    ) -> None:
        shared, mask = (order, sorter, flip, position_bits), (1 << position_bits) - 1
        best = words + begin * part_words
        listed = best + last
        for row in range(rows * begin // parts, rows * end // parts):
            source, least, start = x + row * length, minima + row * blocks, row * (last - first)
            call(order, (shared, least, best, 0, 0, WHOLE_ROW, blocks, last - 1, last))
            limit, count = key_at(least, best[last - 1] & mask, flip), 0
            for rank in range(last):
                block, later = best[rank] & mask, best[minimum(rank + _LEAD, last - 1)] & mask
                prefetch(source + later * block_length, BLOCK_LANES)
                prefetch(source + (later * block_length + BLOCK_LANES), 1)
                stop = select(block == blocks - 1, length, (block + 1) * block_length)
                for at in range(block * block_length, stop):
                    listed[count] = at
                    count += key_at(source, at, flip) <= limit
            outputs = select(address_of(values) != 0, values + start, values), positions + start
            call(order, (shared, source, listed, outputs, LISTED, count, first, last))

    return walk

"""The CPU kernel that sorts distinct int64 words in place. Every type of element shares it.

A quicksort without branches cuts the words into leaves, which a bitonic network sorts on the stack.
The same network sorts the sample that each pivot comes from. A range that holds no wanted rank is
dropped, so a selection takes linear time. The sample depends on the address of the words, which
the result cannot, so that no input is slow every time.
"""

from shoal._core.dtypes import INT64
from shoal._cpu.compiler import Source, inline, kernel
from shoal._cpu.intrinsics import address_of, greater, lesser, select, stack_array
from shoal._cpu.lanes import load, repeat, store
from shoal._cpu.pointers import Pointer
from shoal._ops.sort.cpu.network import (
    BLOCK,
    exchange_blocks,
    merge_block,
    mirror_blocks,
    sort_block,
)

# A longer leaf saves a partition, and takes more steps of the network for each word.
LEAF = 2048
# How many samples a selection aims past its ranks. More keep more words, and miss less often.
MARGIN = 3

_GREATEST = 2**63 - 1
_LANES = 8


@inline
def partition(words: Pointer, begin: int, end: int, pivot: int) -> int:
    """Move the words up to `pivot` to the front of [begin, end), and give where they end."""
    split = begin
    for at in range(begin, end):
        word = words[at]
        words[at] = words[split]
        words[split] = word
        split += word <= pivot
    return split


def sort_words() -> Source:
    """Put the words of the ranks [first, last) in place, the lesser before and the rest after."""
    new_leaf, new_ranges = stack_array(INT64, LEAF + BLOCK), stack_array(INT64, 128)

    @kernel(words=INT64)
    def sort(words: Pointer, count: int, first: int, last: int) -> None:
        at = 1
        while at < count and words[at - 1] < words[at]:
            at += 1
        leaf, ranges, pending = new_leaf(), new_ranges(), 2 * (at < count)
        ranges[0], ranges[1] = 0, count
        while pending:
            pending -= 2
            begin, end = ranges[pending], ranges[pending + 1]
            size, low, high = end - begin, greater(first, begin) - begin, lesser(last, end) - begin
            if low >= high:
                continue
            whole = size <= lesser(LEAF, 2 * (BLOCK + high - low))
            held, step = select(whole, size, BLOCK), size // BLOCK
            if whole:
                for at in range(0, size, _LANES):
                    store(leaf + at, _LANES, load(words + (begin + at), size - at, _LANES))
                store(leaf + size, BLOCK, repeat(_GREATEST, BLOCK))
            else:
                seed = address_of(words) + size
                for at in range(BLOCK):
                    seed = (seed & 0xFFFFFFFF) * 1664525 + 1013904223
                    leaf[at] = words[begin + at * step + ((seed & 0xFFFF) * step >> 16)]

            for at in range(0, held, BLOCK):
                sort_block(leaf + at)
            span = BLOCK
            while span < held:
                for at in range(span, held, BLOCK):
                    if at & span:
                        mirror_blocks(leaf + (at ^ (2 * span - BLOCK)), leaf + at)
                stride = span >> 1
                while stride >= BLOCK:
                    for at in range(stride, held, BLOCK):
                        if at & stride:
                            exchange_blocks(leaf + (at - stride), leaf + at)
                    stride >>= 1
                for at in range(0, held, BLOCK):
                    merge_block(leaf + at)
                span *= 2

            if whole:
                for at in range(0, size, _LANES):
                    store(words + (begin + at), size - at, load(leaf + at, _LANES, _LANES))
            else:
                # Aim at the median, or just past the wanted ranks if they lie to one side of it.
                aim = lesser(BLOCK // 2, high * BLOCK // size + MARGIN)
                aim = greater(aim, low * BLOCK // size - MARGIN)
                split = partition(words, begin, end, leaf[aim])
                # The shorter side is sorted first, which bounds the number that wait.
                front = pending + 2 * (split - begin < end - split)
                back = 2 * pending + 2 - front
                ranges[front], ranges[front + 1] = begin, split
                ranges[back], ranges[back + 1] = split, end
                pending += 4

    return sort

"""The CPU kernel that sorts distinct int64 words in place. Every type of element shares it.

A quicksort without branches cuts the words into leaves, which a bitonic network sorts on the stack.
The same network sorts the sample that each pivot comes from. A range that holds no wanted rank is
dropped, so a selection takes linear time. The sample depends on the address of the words, which
the result cannot, so that no input is slow every time. Words that only rise or fall skip all this.
"""

from shoal._core.dtypes import INT64
from shoal._ops.sort.cpu.kernels.network import exchange_blocks, merged, mirror_blocks, sorter_of
from shoal._ops.sort.cpu.kernels.partition import partition
from shoal._ops.sort.cpu.tuning import BLOCK, GREATEST_WORD, LEAF, MARGIN
from shoal._runtime.cpu.compiler import Source, kernel, no_unroll
from shoal._runtime.cpu.lib.intrinsics import (
    address_of,
    hash_mix,
    maximum,
    minimum,
    select,
    stack_array,
)
from shoal._runtime.cpu.lib.lanes import lane_ids, load, splat, store
from shoal._runtime.cpu.lib.pointers import Pointer

_LANES = 8


def sort_words() -> Source:
    """Put the words of the ranks [first, last) in place, the lesser before and the rest after."""
    sort_block = sorter_of(BLOCK)
    new_leaf, new_ranges = stack_array(INT64, LEAF + BLOCK), stack_array(INT64, 128)

    @no_unroll
    @kernel(words=INT64)
    def sort(words: Pointer, count: int, first: int, last: int) -> None:
        at, falls = 1, words[0] > words[count - 1]
        while at < count and (words[at - 1] > words[at]) == falls:
            at += 1
        leaf, ranges, pending = new_leaf(), new_ranges(), 2 * (at < count)
        for at in range(count // 2 * (falls & (pending == 0))):
            words[at], words[count - 1 - at] = words[count - 1 - at], words[at]
        ranges[0], ranges[1] = 0, count
        while pending:
            pending -= 2
            begin, end = ranges[pending], ranges[pending + 1]
            size, low, high = end - begin, maximum(first, begin) - begin, minimum(last, end) - begin
            if low >= high:
                continue
            whole = size <= minimum(LEAF, 2 * (BLOCK + high - low))
            held, step = select(whole, size, BLOCK), size // BLOCK
            if whole:
                for at in range(0, size, _LANES):
                    store(leaf + at, _LANES, load(words + (begin + at), size - at, _LANES))
                store(leaf + size, BLOCK, splat(GREATEST_WORD, BLOCK))
            else:
                for at in range(0, BLOCK, _LANES):
                    starts = (lane_ids(_LANES) + at) * step + begin
                    store(leaf + at, _LANES, starts + hash_mix(starts + address_of(words), step))
                for at in range(BLOCK):
                    leaf[at] = words[leaf[at]]

            for at in range(0, held, BLOCK):
                store(leaf + at, BLOCK, sort_block(load(leaf + at, BLOCK, BLOCK)))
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
                    store(leaf + at, BLOCK, merged(load(leaf + at, BLOCK, BLOCK)))
                span *= 2

            if whole:
                for at in range(0, size, _LANES):
                    store(words + (begin + at), size - at, load(leaf + at, _LANES, _LANES))
            else:
                # Aim at the median, or just past the wanted ranks if they lie to one side of it.
                aim = minimum(BLOCK // 2, high * BLOCK // size + MARGIN)
                aim = maximum(aim, low * BLOCK // size - MARGIN)
                split = partition(words, begin, end, leaf[aim], leaf)
                # The shorter side is sorted first, which bounds the number that wait.
                front = pending + 2 * (split - begin < end - split)
                back = 2 * pending + 2 - front
                ranges[front], ranges[front + 1] = begin, split
                ranges[back], ranges[back + 1] = split, end
                pending += 4

    return sort

"""CPU kernels that sort key-index pairs in place. Every dtype shares them.

Each takes `(pairs, count, first, last)`. It puts the ranks [first, last) in their sorted places,
with the smaller pairs before them and the larger ones after.

`quicksort` partitions without branches down to leaves, which a bitonic network sorts on the stack.
The same network sorts the sample that each pivot is drawn from. A range that holds no wanted rank
is dropped, as in quickselect, so a selection takes linear time. The sample is seeded by the address
of the pairs, so that no input is slow every time; the result does not depend on it.
"""

from typing import Any

from llvmlite import ir
from numba import types

from shoal._core.dtypes import INT64
from shoal._ops.sort.cpu.kernels.bitonic import (
    BIAS,
    REGISTER_PAIRS as _LANES,
    exchange_blocks,
    merge_block,
    mirror_blocks,
    vector_sorter,
)
from shoal._ops.sort.cpu.records import MAX_PAIR
from shoal._ops.sort.cpu.tuning import LEAF_PAIRS, NETWORK_PAIRS as BLOCK, PIVOT_MARGIN
from shoal._runtime.cpu.lib.compiler import Source, inline, kernel, no_unroll
from shoal._runtime.cpu.lib.gathers import partition_order
from shoal._runtime.cpu.lib.instructions import LONG
from shoal._runtime.cpu.lib.integers import hash_mix, maximum, minimum, select, trailing_zeros
from shoal._runtime.cpu.lib.lanes import (
    LanesType,
    any_true,
    ballot,
    convert,
    lane_ids,
    lane_min,
    load,
    permute,
    splat,
    store,
)
from shoal._runtime.cpu.lib.memory import address_of, stack_array
from shoal._runtime.cpu.lib.pointers import Pointer, intrinsic
from shoal._runtime.cpu.tuning import LANES

_CHUNK = 8  # pairs per vector, when a leaf is copied or a sample is drawn
# Pairs per partition step. More hide the latency of choosing a side, but leave more to scalar code.
_STEP = 32

_VECTOR = ir.VectorType(LONG, _LANES)
_PAIRS = LanesType(types.int64, _LANES)


@intrinsic
def _partition_step(typing: Any, pairs: Any, source: Any, left: Any, right: Any, pivot: Any) -> Any:
    """Move one step of pairs from `source` to the ends of [left, right). Return how many went left.

    A lookup table holds the permutation that puts a vector's smaller pairs first. The permuted
    vector is stored at both ends of the gap, and each end keeps only its own share.
    """

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pairs, source, left, right, pivot = args

        def vector_at(index: Any, offset: int) -> Any:
            address = builder.gep(pairs, [builder.add(index, LONG(offset))])
            return builder.bitcast(address, _VECTOR.as_pointer())

        pivots, moved = convert(context, builder, pivot, types.int64, _PAIRS), LONG(0)
        vectors = {
            at: builder.load(vector_at(source, at), align=8) for at in range(0, _STEP, _LANES)
        }
        for at, vector in vectors.items():
            smaller = builder.icmp_signed("<=", vector, pivots)
            flags = builder.zext(builder.bitcast(smaller, ir.IntType(_LANES)), LONG)
            order = partition_order(builder, flags, _LANES)
            permuted = permute(builder, vector, order)
            builder.store(permuted, vector_at(builder.add(left, moved), 0), align=8)
            builder.store(permuted, vector_at(builder.add(right, moved), -at - _LANES), align=8)
            moved = builder.add(moved, builder.ctpop(flags))
        return moved

    return types.int64(pairs, *[types.int64] * 4), emit


@inline
def _partition(pairs: Pointer, left: int, right: int, pivot: int, aside: Pointer) -> int:
    """Move the pairs that are at most `pivot` to the front of [left, right). Return their end.

    Setting aside one step from each end opens two gaps, and the next step is read beside the
    narrower one. The range must hold at least two steps, and `aside` must have room for three.
    """
    odd = (right - left) % _STEP
    front, back = left + _STEP + odd, right - _STEP
    for at in range(_STEP + odd):
        aside[_STEP + at] = pairs[left + at]
    for at in range(_STEP):
        aside[at] = pairs[back + at]
    while front < back:
        forward = front - left <= right - back
        moved = _partition_step(pairs, select(forward, front, back - _STEP), left, right, pivot)
        front, back = front + _STEP * forward, back - _STEP + _STEP * forward
        left, right = left + moved, right - _STEP + moved
    for at in range(2 * _STEP + odd):
        pairs[left] = pairs[right - 1] = aside[at]
        goes_left = aside[at] <= pivot
        left, right = left + goes_left, right - 1 + goes_left
    return left


def quicksort() -> Source:
    sort_block = vector_sorter(BLOCK)
    new_leaf, new_stack = stack_array(INT64, LEAF_PAIRS + BLOCK), stack_array(INT64, 128)

    @no_unroll
    @kernel(pairs=INT64)
    def run(pairs: Pointer, count: int, first: int, last: int) -> None:
        # Ascending pairs need no work, and descending ones are only reversed.
        at, descends = 1, pairs[0] > pairs[count - 1]
        while at < count and (pairs[at - 1] > pairs[at]) == descends:
            at += 1
        leaf, stack, top = new_leaf(), new_stack(), 2 * (at < count)
        for at in range(count // 2 * (descends & (top == 0))):
            pairs[at], pairs[count - 1 - at] = pairs[count - 1 - at], pairs[at]
        stack[0], stack[1] = 0, count
        while top:
            top -= 2
            begin, end = stack[top], stack[top + 1]
            size, low, high = end - begin, maximum(first, begin) - begin, minimum(last, end) - begin
            if low >= high:
                continue
            # Load the whole range if it is a leaf, or else a sample of one block.
            is_leaf = size <= minimum(LEAF_PAIRS, 2 * (BLOCK + high - low))
            filled, step = select(is_leaf, size, BLOCK), size // BLOCK
            if is_leaf:
                for at in range(0, size, _CHUNK):
                    store(leaf + at, _CHUNK, load(pairs + (begin + at), size - at, _CHUNK) + BIAS)
                store(leaf + size, BLOCK, splat(MAX_PAIR + BIAS, BLOCK))
            else:
                for at in range(0, BLOCK, _CHUNK):
                    starts = (lane_ids(_CHUNK) + at) * step + begin
                    store(leaf + at, _CHUNK, starts + hash_mix(starts + address_of(pairs), step))
                for at in range(BLOCK):
                    leaf[at] = pairs[leaf[at]] + BIAS

            # Sort each block in registers, and then merge the blocks bitonically.
            for at in range(0, filled, BLOCK):
                store(leaf + at, BLOCK, sort_block(load(leaf + at, BLOCK, BLOCK)))
            width = BLOCK
            while width < filled:
                for at in range(width, filled, BLOCK):
                    if at & width:
                        mirror_blocks(leaf + (at ^ (2 * width - BLOCK)), leaf + at)
                stride = width >> 1
                while stride >= BLOCK:
                    for at in range(stride, filled, BLOCK):
                        if at & stride:
                            exchange_blocks(leaf + (at - stride), leaf + at)
                    stride >>= 1
                for at in range(0, filled, BLOCK):
                    store(leaf + at, BLOCK, merge_block(load(leaf + at, BLOCK, BLOCK)))
                width *= 2

            if is_leaf:
                for at in range(0, size, _CHUNK):
                    store(pairs + (begin + at), size - at, load(leaf + at, _CHUNK, _CHUNK) - BIAS)
            else:
                # Aim at the median, or just past the wanted ranks if they lie to one side of it.
                aim = minimum(BLOCK // 2, high * BLOCK // size + PIVOT_MARGIN)
                aim = maximum(aim, low * BLOCK // size - PIVOT_MARGIN)
                split = _partition(pairs, begin, end, leaf[aim] - BIAS, leaf)
                # The shorter side is sorted first, which bounds the depth of the stack.
                front = top + 2 * (split - begin < end - split)
                back = 2 * top + 2 - front
                stack[front], stack[front + 1] = begin, split
                stack[back], stack[back + 1] = split, end
                top += 4

    return run


def network_sort(lanes: int) -> Source:
    """Sort at most `lanes` pairs in registers, with a bitonic network."""
    sort_lanes = vector_sorter(lanes)

    @kernel(pairs=INT64)
    def run(pairs: Pointer, count: int, first: int, last: int) -> None:
        padded = select(lane_ids(lanes) > count - 1, MAX_PAIR, load(pairs, count, lanes))
        store(pairs, count, sort_lanes(padded + BIAS) - BIAS)

    return run


def selection_sort() -> Source:
    """Move the `last` smallest pairs to the front, with one pass for each."""

    @no_unroll
    @kernel(pairs=INT64)
    def run(pairs: Pointer, count: int, first: int, last: int) -> None:
        for rank in range(last):
            lows = splat(MAX_PAIR, LANES)
            for at in range(rank, count, LANES):
                block = load(pairs + at, count - at, LANES)
                lows = select(lane_ids(LANES) < count - at, minimum(lows, block), lows)
            smallest, at = lane_min(lows), rank
            while not any_true(load(pairs + at, count - at, LANES) == smallest):
                at += LANES
            at += trailing_zeros(ballot(load(pairs + at, count - at, LANES) == smallest))
            pairs[at], pairs[rank] = pairs[rank], smallest

    return run

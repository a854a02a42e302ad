"""Partitions int64 words in place, a vector at a time and without a branch on their values.

A table gives the permutation that puts a vector's lesser words first. The permuted vector is stored
at both ends of the gap that reading has opened, and each end keeps its own share. Setting aside a
step of words from each end opens that gap, and the next step is read from where it is narrower.
"""

from typing import Any

from llvmlite import ir
from numba import types

from shoal._runtime.cpu.compiler import inline
from shoal._runtime.cpu.jit import has_feature
from shoal._runtime.cpu.lib.gathers import partition_order
from shoal._runtime.cpu.lib.instructions import LONG
from shoal._runtime.cpu.lib.intrinsics import select
from shoal._runtime.cpu.lib.lanes import LanesType, convert, permute
from shoal._runtime.cpu.lib.pointers import Pointer, intrinsic

_LANES = 8 if has_feature("avx512f") else 4  # the words of a register
# A longer step hides more of the wait for where to read next, and leaves more to scalar code.
STEP = 32

_VECTOR = ir.VectorType(LONG, _LANES)
_WORDS = LanesType(types.int64, _LANES)


@intrinsic
def _split_step(typing: Any, words: Any, source: Any, left: Any, right: Any, pivot: Any) -> Any:
    """Move a step from `source` to the ends of [left, right), and give how many went left."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        words, source, left, right, pivot = args

        def vector_at(index: Any, offset: int) -> Any:
            address = builder.gep(words, [builder.add(index, LONG(offset))])
            return builder.bitcast(address, _VECTOR.as_pointer())

        pivots, moved = convert(context, builder, pivot, types.int64, _WORDS), LONG(0)
        vectors = {
            at: builder.load(vector_at(source, at), align=8) for at in range(0, STEP, _LANES)
        }
        for at, vector in vectors.items():
            lesser = builder.icmp_signed("<=", vector, pivots)
            flags = builder.zext(builder.bitcast(lesser, ir.IntType(_LANES)), LONG)
            order = partition_order(builder, flags, _LANES)
            permuted = permute(builder, vector, order)
            builder.store(permuted, vector_at(builder.add(left, moved), 0), align=8)
            builder.store(permuted, vector_at(builder.add(right, moved), -at - _LANES), align=8)
            moved = builder.add(moved, builder.ctpop(flags))
        return moved

    return types.int64(words, *[types.int64] * 4), emit


@inline
def partition(words: Pointer, left: int, right: int, pivot: int, aside: Pointer) -> int:
    """Move the words up to `pivot` to the front of [left, right), and give where they end.

    There are at least two steps of them, and `aside` has room for three.
    """
    odd = (right - left) % STEP
    front, back = left + STEP + odd, right - STEP
    for at in range(STEP + odd):
        aside[STEP + at] = words[left + at]
    for at in range(STEP):
        aside[at] = words[back + at]
    while front < back:
        forward = front - left <= right - back
        moved = _split_step(words, select(forward, front, back - STEP), left, right, pivot)
        front, back = front + STEP * forward, back - STEP + STEP * forward
        left, right = left + moved, right - STEP + moved
    for at in range(2 * STEP + odd):
        words[left] = words[right - 1] = aside[at]
        goes_left = aside[at] <= pivot
        left, right = left + goes_left, right - 1 + goes_left
    return left

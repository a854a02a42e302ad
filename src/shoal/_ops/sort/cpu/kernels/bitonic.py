"""A bitonic sorting network on key-index pairs, in vector registers.

A step is given by a mask. It compares the pairs at `i` and `i ^ mask`, and puts the smaller first.
Every comparison has that direction, so missing pairs at the end act as if they were the largest.
"""

from collections.abc import Callable, Sequence
from typing import Any

from llvmlite import ir
from numba import types

from shoal._ops.sort.cpu.tuning import NETWORK_PAIRS
from shoal._runtime.cpu.lib.instructions import shuffle
from shoal._runtime.cpu.lib.pointers import intrinsic

_BLOCK = ir.VectorType(ir.IntType(64), NETWORK_PAIRS)


def _merge_masks(size: int) -> list[int]:
    """Return the steps that sort each bitonic sequence of `size` pairs."""
    return [size >> step for step in range(1, size.bit_length())]


def _network(masks: Sequence[int]) -> Callable[..., Any]:
    """Return an intrinsic that applies these steps to a vector of pairs."""

    @intrinsic
    def run(typing: Any, pairs: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            identity = range(pairs.count)
            block, layout = args[0], list(identity)
            for mask in masks:
                lows = [index for index in identity if index < index ^ mask]
                highs = [index ^ mask for index in lows]
                halves = (_pick(builder, block, layout, side) for side in (lows, highs))
                block = shuffle(builder, *_min_and_max(builder, *halves), identity)
                layout = lows + highs
            return _pick(builder, block, layout, identity)

        return pairs(pairs), emit

    return run


def vector_sorter(lanes: int) -> Callable[..., Any]:
    """Return an intrinsic that sorts a vector of pairs. `lanes` is a power of two."""
    sizes = [2 << step for step in range(lanes.bit_length() - 1)]
    return _network([mask for size in sizes for mask in (size - 1, *_merge_masks(size // 2))])


merge_block = _network(_merge_masks(NETWORK_PAIRS))


def _exchange(mirrored: bool) -> Callable[..., None]:
    """Return an intrinsic for a step between two blocks in memory. It may reverse the second."""

    @intrinsic
    def run(typing: Any, lows: Any, highs: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
            near, far = (builder.bitcast(pairs, _BLOCK.as_pointer()) for pairs in args)
            partners = range(NETWORK_PAIRS)[:: -1 if mirrored else 1]
            low, high = builder.load(near, align=8), builder.load(far, align=8)
            low, high = _min_and_max(builder, low, shuffle(builder, high, high, partners))
            builder.store(low, near, align=8)
            builder.store(shuffle(builder, high, high, partners), far, align=8)

        return types.void(lows, highs), emit

    return run


exchange_blocks, mirror_blocks = _exchange(False), _exchange(True)


def _min_and_max(builder: Any, left: Any, right: Any) -> tuple[Any, Any]:
    less = builder.icmp_signed("<", left, right)
    return builder.select(less, left, right), builder.select(less, right, left)


def _pick(builder: Any, block: Any, layout: list[int], indices: Sequence[int]) -> Any:
    """Return the pairs at `indices`, from a `block` whose lane `i` holds the pair `layout[i]`."""
    return shuffle(builder, block, block, [layout.index(index) for index in indices])

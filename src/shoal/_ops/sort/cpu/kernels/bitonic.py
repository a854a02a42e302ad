"""A bitonic sorting network on key-index pairs, in vector registers.

A step is given by a mask. It compares the pairs at `i` and `i ^ mask`, and puts the smaller first.
Every comparison has that direction, so missing pairs at the end act as if they were the largest.

The network takes pairs to which `BIAS` has been added. Those are the bits of positive, normal
floats, in the same order. A minimum of floats is one instruction, and of int64s often three.
"""

from collections.abc import Callable, Sequence
from typing import Any

from llvmlite import ir
from numba import types

from shoal._ops.sort.cpu.records import PAIR_BITS
from shoal._ops.sort.cpu.tuning import NETWORK_PAIRS
from shoal._runtime.cpu.lib.instructions import mangle, shuffle
from shoal._runtime.cpu.lib.pointers import intrinsic
from shoal._runtime.native.linker import has_feature

BIAS = 1 << PAIR_BITS
REGISTER_PAIRS = 8 if has_feature("avx512f") else 4
_BLOCK = ir.VectorType(ir.DoubleType(), NETWORK_PAIRS)


def _merge_masks(size: int) -> list[int]:
    """Return the steps that sort each bitonic sequence of `size` pairs."""
    return [size >> step for step in range(1, size.bit_length())]


def _lows(layout: list[int], mask: int) -> list[int]:
    """Return the pairs that get the minima of a step, in an order that needs few shuffles.

    Lane `i` holds the pair `layout[i]`. If both sides of the step share registers, then each
    register of the first half trades some lanes with one of the second.
    """
    is_low, half = [index < index ^ mask for index in layout], len(layout) // 2
    across = next((bit for bit in range(min(REGISTER_PAIRS, half)) if is_low[bit] != is_low[0]), 0)
    if not across:
        return [index for index, low in zip(layout, is_low, strict=True) if low]
    choices = ((at, at + half, (at ^ across) + half) for at in range(half))
    return [layout[next(at for at in each if is_low[at])] for each in choices]


def _network(masks: Sequence[int], first_layout: Sequence[int]) -> Callable[..., Any]:
    """Return an intrinsic that applies these steps to a vector of pairs."""

    @intrinsic
    def run(typing: Any, pairs: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            identity, layout = range(pairs.count), list(first_layout)
            block = builder.bitcast(args[0], ir.VectorType(_BLOCK.element, pairs.count))
            for mask in masks:
                lows = _lows(layout, mask)
                highs = [index ^ mask for index in lows]
                halves = (_pick(builder, block, layout, side) for side in (lows, highs))
                block = shuffle(builder, *_min_and_max(builder, *halves), identity)
                layout = lows + highs
            return builder.bitcast(_pick(builder, block, layout, identity), args[0].type)

        return pairs(pairs), emit

    return run


def vector_sorter(lanes: int) -> Callable[..., Any]:
    """Return an intrinsic that sorts a vector of pairs. `lanes` is a power of two."""
    sizes = [2 << step for step in range(lanes.bit_length() - 1)]
    masks = [mask for size in sizes for mask in (size - 1, *_merge_masks(size // 2))]
    # Any numbering of the pairs will do. With neighbors in different registers, few steps shuffle.
    registers = max(lanes // REGISTER_PAIRS, 1)
    return _network(masks, sorted(range(lanes), key=lambda index: index % registers))


merge_block = _network(_merge_masks(NETWORK_PAIRS), range(NETWORK_PAIRS))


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
    prototype, module = ir.FunctionType(left.type, [left.type] * 2), builder.module
    low, high = (
        builder.call(
            module.declare_intrinsic(f"llvm.{name}.{mangle(left.type)}", fnty=prototype),
            (left, right),
            fastmath=("nnan", "nsz"),
        )
        for name in ("minnum", "maxnum")
    )
    return low, high


def _pick(builder: Any, block: Any, layout: list[int], indices: Sequence[int]) -> Any:
    """Return the pairs at `indices`, from a `block` whose lane `i` holds the pair `layout[i]`."""
    return shuffle(builder, block, block, [layout.index(index) for index in indices])

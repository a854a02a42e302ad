"""The steps of a bitonic sorting network on int64 words, in vector registers.

A step is a mask: it orders each pair of words whose indices differ by that mask, the lesser first.
Since no step puts the greater first, words past the end need not exist, as if they were greatest.
"""

from collections.abc import Callable, Sequence
from typing import Any

from llvmlite import ir
from numba import types

from shoal._ops.sort.cpu.tuning import BLOCK
from shoal._runtime.cpu.lib.instructions import shuffle
from shoal._runtime.cpu.lib.pointers import intrinsic

_WORDS = ir.VectorType(ir.IntType(64), BLOCK)


def _halvings(size: int) -> list[int]:
    """The steps that sort each `size` words which rise and then fall."""
    return [size >> step for step in range(1, size.bit_length())]


def _steps(masks: Sequence[int]) -> Callable[..., Any]:
    @intrinsic
    def run(typing: Any, words: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            every = range(words.count)
            block, held = args[0], list(every)
            for mask in masks:
                lows = [index for index in every if index < index ^ mask]
                highs = [index ^ mask for index in lows]
                halves = (_pick(builder, block, held, side) for side in (lows, highs))
                block, held = shuffle(builder, *_order(builder, *halves), every), lows + highs
            return _pick(builder, block, held, every)

        return words(words), emit

    return run


def sorter_of(lanes: int) -> Callable[..., Any]:
    """A function that sorts a vector of words, whose `lanes` are a power of two."""
    sizes = [2 << step for step in range(lanes.bit_length() - 1)]
    return _steps([mask for size in sizes for mask in (size - 1, *_halvings(size // 2))])


merged = _steps(_halvings(BLOCK))


def _exchange(mirrored: bool) -> Callable[..., None]:
    @intrinsic
    def run(typing: Any, lows: Any, highs: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
            near, far = (builder.bitcast(words, _WORDS.as_pointer()) for words in args)
            partners = range(BLOCK)[:: -1 if mirrored else 1]
            low, high = builder.load(near, align=8), builder.load(far, align=8)
            low, high = _order(builder, low, shuffle(builder, high, high, partners))
            builder.store(low, near, align=8)
            builder.store(shuffle(builder, high, high, partners), far, align=8)

        return types.void(lows, highs), emit

    return run


exchange_blocks, mirror_blocks = _exchange(False), _exchange(True)


def _order(builder: Any, left: Any, right: Any) -> tuple[Any, Any]:
    less = builder.icmp_signed("<", left, right)
    return builder.select(less, left, right), builder.select(less, right, left)


def _pick(builder: Any, block: Any, held: list[int], indices: Sequence[int]) -> Any:
    """The words at `indices`, from a `block` whose lanes hold the indices `held`."""
    return shuffle(builder, block, block, [held.index(index) for index in indices])

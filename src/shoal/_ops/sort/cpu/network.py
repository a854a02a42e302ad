"""The steps of a bitonic sorting network on int64 words, in vector registers.

A step is a mask: it orders each pair of words whose indices differ by that mask, the lesser first.
Since no step puts the greater first, words past the end need not exist, as if they were greatest.
"""

from collections.abc import Callable, Sequence
from typing import Any

from llvmlite import ir
from numba import types

from shoal._cpu.pointers import intrinsic

# The words that stay in registers through a series of steps. More need more registers.
BLOCK = 64

_HALF = BLOCK // 2
_WORDS = ir.VectorType(ir.IntType(64), BLOCK)


def _halvings(size: int) -> list[int]:
    """The steps that sort each `size` words which rise and then fall."""
    return [size >> step for step in range(1, size.bit_length())]


def _steps(masks: Sequence[int]) -> Callable[..., None]:
    @intrinsic
    def run(typing: Any, words: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
            address = builder.bitcast(args[0], _WORDS.as_pointer())
            block, held = builder.load(address, align=8), list(range(BLOCK))
            for mask in masks:
                lows = [index for index in range(BLOCK) if index < index ^ mask]
                highs = [index ^ mask for index in lows]
                halves = (_pick(builder, block, held, side) for side in (lows, highs))
                block, held = (
                    _shuffle(builder, *_order(builder, *halves), range(BLOCK)),
                    lows + highs,
                )
            builder.store(_pick(builder, block, held, range(BLOCK)), address, align=8)

        return types.void(words), emit

    return run


_SIZES = [2 << step for step in range(_HALF.bit_length())]
sort_block = _steps([mask for size in _SIZES for mask in (size - 1, *_halvings(size // 2))])
merge_block = _steps(_halvings(BLOCK))


def _exchange(mirrored: bool) -> Callable[..., None]:
    @intrinsic
    def run(typing: Any, lows: Any, highs: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
            near, far = (builder.bitcast(words, _WORDS.as_pointer()) for words in args)
            partners = range(BLOCK)[:: -1 if mirrored else 1]
            low, high = builder.load(near, align=8), builder.load(far, align=8)
            low, high = _order(builder, low, _shuffle(builder, high, high, partners))
            builder.store(low, near, align=8)
            builder.store(_shuffle(builder, high, high, partners), far, align=8)

        return types.void(lows, highs), emit

    return run


exchange_blocks, mirror_blocks = _exchange(False), _exchange(True)


def _order(builder: Any, left: Any, right: Any) -> tuple[Any, Any]:
    less = builder.icmp_signed("<", left, right)
    return builder.select(less, left, right), builder.select(less, right, left)


def _pick(builder: Any, block: Any, held: list[int], indices: Sequence[int]) -> Any:
    """The words at `indices`, from a `block` whose lanes hold the indices `held`."""
    return _shuffle(builder, block, block, [held.index(index) for index in indices])


def _shuffle(builder: Any, left: Any, right: Any, lanes: Sequence[int]) -> Any:
    return builder.shuffle_vector(
        left, right, ir.VectorType(ir.IntType(32), len(lanes))(list(lanes))
    )

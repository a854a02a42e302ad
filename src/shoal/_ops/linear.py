"""The pieces of derivatives that need no kernel, only a framework's own functions."""

from collections.abc import Callable, Sequence
from typing import Any

from shoal._core.primitive import Array, Caller, Linear, Maps


def column(vector: Array, rank: int) -> Array:
    return vector.reshape(vector.shape[0], *[1] * (rank - 1))


def widened(call: Caller, array: Array, like: Array) -> Array:
    """`array` in the type that `like` accumulates in."""
    return call.cast(array, call.xp.promote_types(like.dtype, call.xp.float32))


def without_overflow(dtype: Any, maps: Callable[..., Maps]) -> Callable[..., Maps]:
    """Runs float16 maps in float32, for those in which a segment's total is only a step."""

    def wide_maps(call: Caller, *saved: Array) -> Maps:
        if dtype != call.xp.float16:
            return maps(call, *saved)
        up = Linear(lambda x: call.cast(x, call.xp.float32), lambda x: call.cast(x, dtype))
        wide = maps(call, *(x if x is None or x.dtype != dtype else up.apply(x) for x in saved))
        return {at: up.then(each).then(up.transposed) for at, each in wide.items()}

    return wide_maps


def scaling(call: Caller, factors: Array) -> Linear:
    return Linear.symmetric(lambda x: call.cast(x * factors, x.dtype))


def dividing(call: Caller, divisors: Array) -> Linear:
    """What has a divisor of 0 or less gives 0."""

    def divide(x: Array) -> Array:
        wide, where = widened(call, divisors, x), call.xp.where
        return call.cast(where(wide <= 0, 0, x / where(wide <= 0, 1, wide)), x.dtype)

    return Linear.symmetric(divide)


def masking(call: Caller, kept: Array) -> Linear:
    return Linear.symmetric(lambda change: call.xp.where(kept, change, 0))


def reshaping(before: Sequence[int], after: Sequence[int]) -> Linear:
    return Linear(lambda x: x.reshape(after), lambda x: x.reshape(before))

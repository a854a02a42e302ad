"""The pieces of derivatives that need no kernel, only a framework's own functions."""

from collections.abc import Callable, Sequence

from shoal._core.dtypes import DTYPES, FLOAT32, DType, array_dtype
from shoal._core.primitive import Array, Caller, Linear, Maps


def column(vector: Array, rank: int) -> Array:
    return vector.reshape(vector.shape[0], *[1] * (rank - 1))


def widened(call: Caller, array: Array, like: Array) -> Array:
    """`array` in the type that `like` accumulates in."""
    return call.cast(array, call.xp.promote_types(like.dtype, call.xp.float32))


def dtype_of(array: Array) -> DType:
    return array_dtype(array.dtype, "an operand")


def casting(call: Caller, before: DType, after: DType) -> Linear:
    old, new = (getattr(call.xp, dtype.name) for dtype in (before, after))
    return Linear(lambda x: call.cast(x, new), lambda x: call.cast(x, old))


def computed_in(
    wide: DType, maps: Callable[..., Maps], inputs: Sequence[Array], output: Array
) -> Callable[..., Maps]:
    """Run `maps` as if the floats among a call's `inputs` and `output` had the type `wide`."""
    dtypes, result = [x if x is None else dtype_of(x) for x in inputs], dtype_of(output)

    def wide_maps(call: Caller, *saved: Array) -> Maps:
        up = casting(call, wide, wide).apply
        each = maps(call, *(up(x) if x is not None and dtype_of(x).is_float else x for x in saved))
        return {
            at: casting(call, dtype, wide).then(linear).then(casting(call, wide, result))
            for at, linear in each.items()
            if (dtype := dtypes[at])
        }

    return wide_maps


def without_overflow(
    maps: Callable[..., Maps], inputs: Sequence[Array], output: Array
) -> Callable[..., Maps]:
    """Runs float16 maps in float32, for those in which a segment's total is only a step."""
    narrow = dtype_of(output) is DTYPES["float16"]
    return computed_in(FLOAT32, maps, inputs, output) if narrow else maps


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

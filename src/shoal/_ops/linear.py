"""Linear maps for derivative rules that need no kernel, only a framework's own functions."""

from collections.abc import Sequence

from shoal._core.arrays import Array, Arrays
from shoal._core.derivative import LinearMap, LinearMaps, MapBuilder
from shoal._core.dtypes import DTYPES, FLOAT32, DType, array_dtype
from shoal._core.primitive import Caller
from shoal._interop import framework_of


def reshape(array: Array, *shape: int) -> Array:
    """Merge or split axes that may be sharded, which an array's own `reshape` could refuse."""
    framework = framework_of(array)
    return framework.reshape(array, shape) if framework else array.reshape(shape)


def permute(array: Array, order: Sequence[int]) -> Array:
    """Return a view of an array with its axes in this order."""
    if list(order) == sorted(order):
        return array
    framework = framework_of(array)
    return framework.permute(array, tuple(order)) if framework else array.transpose(order)


def column(array: Array, rank: int) -> Array:
    """Append axes of size 1, so that an array broadcasts along the first of `rank` axes."""
    return array.reshape(*array.shape, *[1] * (rank - array.ndim))


def merge_items(stack: Array) -> Array:
    """Merge the first two axes, so that the rows of all the items of a batch follow each other."""
    return stack.reshape(stack.shape[0] * stack.shape[1], *stack.shape[2:])


def cast_to(call: Caller, array: Array, dtype: DType) -> Array:
    return call.cast(array, getattr(call.xp, dtype.name))


def to_opmath(call: Caller, array: Array, like: Array) -> Array:
    """Cast `array` to the dtype that `like` accumulates in, which is at least float32."""
    return call.cast(array, call.xp.promote_types(like.dtype, call.xp.float32))


def dtype_of(array: Array) -> DType:
    return array_dtype(array.dtype, "an operand")


def cast_map(call: Caller, before: DType, after: DType) -> LinearMap:
    return LinearMap(lambda x: cast_to(call, x, after), lambda x: cast_to(call, x, before))


def computed_in(wide: DType, maps: MapBuilder, inputs: Arrays, output: Array) -> MapBuilder:
    """Wrap `maps` to compute as if a call's float `inputs` and `output` had the dtype `wide`."""
    dtypes, result = [x if x is None else dtype_of(x) for x in inputs], dtype_of(output)

    def wide_maps(call: Caller, *saved: Array) -> LinearMaps:
        up = cast_map(call, wide, wide).apply
        each = maps(call, *(up(x) if x is not None and dtype_of(x).is_float else x for x in saved))
        return {
            at: cast_map(call, dtype, wide).then(linear).then(cast_map(call, wide, result))
            for at, linear in each.items()
            if (dtype := dtypes[at])
        }

    return wide_maps


def without_overflow(maps: MapBuilder, inputs: Arrays, output: Array) -> MapBuilder:
    """Compute float16 maps in float32, because an intermediate sum could overflow."""
    narrow = dtype_of(output) is DTYPES["float16"]
    return computed_in(FLOAT32, maps, inputs, output) if narrow else maps


def scale_map(call: Caller, factors: Array) -> LinearMap:
    return LinearMap.symmetric(lambda x: call.cast(x * factors, x.dtype))


def divide_map(call: Caller, divisors: Array) -> LinearMap:
    """Return the map that divides by `divisors`, and yields 0 where one is 0 or less."""

    def divide(x: Array) -> Array:
        wide, where = to_opmath(call, divisors, x), call.xp.where
        return call.cast(where(wide <= 0, 0, x / where(wide <= 0, 1, wide)), x.dtype)

    return LinearMap.symmetric(divide)


def mask_map(call: Caller, kept: Array) -> LinearMap:
    return LinearMap.symmetric(lambda x: call.xp.where(kept, x, 0))


def reshape_map(before: Sequence[int], after: Sequence[int]) -> LinearMap:
    return LinearMap(lambda x: reshape(x, *after), lambda x: reshape(x, *before))

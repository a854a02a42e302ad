"""Explicit SIMD vectors for kernels, with the operators of scalars.

A loop that LLVM auto-vectorizes pays for aliasing checks and a scalar remainder on each entry,
which is most of the work on a short row. `load` and `store` instead take a count, and touch no
element beyond it. The right operand of an operator may be a scalar, and is converted to the type of
the left one. Integers wrap, and `/` returns float64.

The number of `lanes` is a compile-time constant. LLVM splits a long vector across registers.
"""

import functools
import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import models, register_model

from shoal._core.dtypes import DType
from shoal._runtime.cpu.lib import halves
from shoal._runtime.cpu.lib.instructions import INT, LONG, any_lane, broadcast, call_llvm, shuffle
from shoal._runtime.cpu.lib.masked import load_part, store_part
from shoal._runtime.cpu.lib.pointers import intrinsic, operator_for, typed
from shoal._runtime.cpu.numba_internals import alloca_once
from shoal._runtime.native.linker import has_feature


class LanesType(types.Type):  # type: ignore[misc]
    def __init__(self, scalar: Any, count: int) -> None:
        self.scalar, self.count = scalar, count
        super().__init__(f"{scalar}x{count}")


@register_model(LanesType)
class _Model(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, lanes: LanesType) -> None:
        scalar = manager.lookup(lanes.scalar).get_value_type()
        super().__init__(manager, lanes, ir.VectorType(scalar, lanes.count))


def convert(context: Any, builder: Any, value: Any, given: Any, wanted: Any) -> Any:
    """Emit a cast. A scalar is broadcast, and a float must fit the integer that it becomes."""
    if not isinstance(wanted, LanesType):
        return context.cast(builder, value, given, wanted)
    if not isinstance(given, LanesType):
        return broadcast(builder, context.cast(builder, value, given, wanted.scalar), wanted.count)
    if given == wanted:
        return value
    wider = wanted.scalar.bitwidth > given.scalar.bitwidth
    to_float = isinstance(wanted.scalar, types.Float)
    if isinstance(given.scalar, types.Float):
        whole = builder.fptoui if wanted.scalar == types.uint64 else builder.fptosi
        change = (builder.fpext if wider else builder.fptrunc) if to_float else whole
    elif to_float:
        change = builder.sitofp if given.scalar.signed else builder.uitofp
    else:
        change = (builder.sext if given.scalar.signed else builder.zext) if wider else builder.trunc
    return change(value, context.get_value_type(wanted))


@functools.cache
def converter(dtype: DType) -> Callable[[Any], Any]:
    """Return an intrinsic that casts a vector to `dtype`."""

    @intrinsic
    def converted(typing: Any, value: Any) -> Any:
        wanted = LanesType(getattr(types, dtype.name), value.count)

        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            return convert(context, builder, args[0], value, wanted)

        return wanted(value), emit

    return converted


def permute(builder: Any, vector: Any, order: Any) -> Any:
    """Reorder lanes by a run-time `order`. LLVM does not find the one instruction that does it."""
    if vector.type == ir.VectorType(LONG, 8) and has_feature("avx512f"):
        return call_llvm(builder, "llvm.x86.avx512.permvar.di.512", vector.type, vector, order)
    if vector.type == ir.VectorType(LONG, 4) and has_feature("avx2"):
        words = ir.VectorType(INT, 8)  # each lane moves as two of these
        order = builder.bitcast(order, words)
        lows = shuffle(builder, order, order, [0, 0, 2, 2, 4, 4, 6, 6])
        pairs = builder.add(builder.add(lows, lows), words([0, 1] * 4))
        split = builder.bitcast(vector, words)
        moved = call_llvm(builder, "llvm.x86.avx2.permd", words, split, pairs)
        return builder.bitcast(moved, vector.type)
    permuted = vector
    for lane in map(INT, range(vector.type.count)):
        chosen = builder.extract_element(vector, builder.extract_element(order, lane))
        permuted = builder.insert_element(permuted, chosen, lane)
    return permuted


@intrinsic
def splat(typing: Any, scalar: Any, lanes: Any) -> Any:
    """Return a vector with `scalar` in every lane."""
    scalar, count = types.unliteral(scalar), lanes.literal_value

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return broadcast(builder, args[0], count)

    return LanesType(scalar, count)(scalar, lanes), emit


@intrinsic
def lane_ids(typing: Any, lanes: Any) -> Any:
    """Return the int64 vector 0, 1, 2, ..."""
    count = lanes.literal_value

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return ir.VectorType(LONG, count)(list(range(count)))

    return LanesType(types.int64, count)(lanes), emit


@intrinsic
def load(typing: Any, pointer: Any, count: Any, lanes: Any) -> Any:
    """Load up to `count` elements from `pointer`, and fill any other lanes with 0."""
    loaded = LanesType(pointer.loaded, lanes.literal_value)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vector = context.get_value_type(LanesType(pointer.stored, loaded.count))
        address = builder.bitcast(args[0], vector.as_pointer())
        size, result = pointer.element.size, alloca_once(builder, vector)
        with _whole_or_part(builder, args[1], vector) as (whole, part):
            with whole:
                builder.store(builder.load(address, align=size), result)
            with part:
                builder.store(load_part(builder, args[0], args[1], vector, size), result)
        return pointer.widen(builder, builder.load(result))

    return loaded(pointer, types.int64, lanes), emit


@intrinsic
def store(typing: Any, pointer: Any, count: Any, value: Any) -> Any:
    """Store up to `count` lanes of `value`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        wanted = value if pointer.is_half else LanesType(pointer.loaded, value.count)
        stored = convert(context, builder, args[2], value, wanted)
        if pointer.is_half:
            stored = halves.narrow(builder, stored, pointer.element)
        address, size = builder.bitcast(args[0], stored.type.as_pointer()), pointer.element.size
        with _whole_or_part(builder, args[1], stored.type) as (whole, part):
            with whole:
                builder.store(stored, address, align=size)
            with part:
                store_part(builder, args[0], args[1], stored, size)

    return types.void(pointer, types.int64, value), emit


any_true = typed(lambda condition: types.boolean(condition))(any_lane)


@typed(lambda condition: types.int64(condition))
def ballot(builder: Any, condition: Any) -> Any:
    """Return a mask whose bit i is set if `condition` holds in lane i."""
    return builder.zext(builder.bitcast(condition, ir.IntType(condition.type.count)), LONG)


def _across_lanes(combine: Callable[..., Any]) -> Callable[..., Any]:
    """Return an intrinsic for a horizontal reduction. The number of lanes is a power of two."""

    @intrinsic
    def reduce(typing: Any, value: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            total = args[0]
            while half := total.type.count // 2:
                sides = [shuffle(builder, total, total, range(at, at + half)) for at in (0, half)]
                total = combine(builder, value.scalar, *sides)
            return builder.extract_element(total, INT(0))

        return value.scalar(value), emit

    return reduce


def _add(builder: Any, scalar: Any, left: Any, right: Any) -> Any:
    return (builder.fadd if isinstance(scalar, types.Float) else builder.add)(left, right)


def _pick(symbol: str, builder: Any, scalar: Any, left: Any, right: Any) -> Any:
    return builder.select(_compare(builder, scalar, symbol, left, right), left, right)


def _compare(builder: Any, scalar: Any, symbol: str, left: Any, right: Any) -> Any:
    if isinstance(scalar, types.Float):
        compare = builder.fcmp_unordered if symbol == "!=" else builder.fcmp_ordered
    else:
        compare = builder.icmp_signed if scalar.signed else builder.icmp_unsigned
    return compare(symbol, left, right)


lane_sum = _across_lanes(_add)
# These two assume that no lane is NaN.
lane_min, lane_max = (_across_lanes(functools.partial(_pick, symbol)) for symbol in "<>")


def _whole_or_part(builder: Any, count: Any, vector: Any) -> Any:
    """Emit a branch, so that a full vector skips the masking."""
    return builder.if_else(builder.icmp_signed(">=", count, LONG(vector.count)))


def _binary(operation: Any, result: Any) -> Callable[..., Any]:
    def signature(left: LanesType, right: Any) -> Any:
        return LanesType(result or left.scalar, left.count)(left, right)

    return operator_for(operation, LanesType, signature)


def _arithmetic(operation: Any, integer: str, floating: str, result: Any = None) -> None:
    @_binary(operation, result)
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        wanted = signature.return_type
        operands = zip(args, signature.args, strict=True)
        instruction = floating if isinstance(wanted.scalar, types.Float) else integer
        return getattr(builder, instruction)(
            *(convert(context, builder, value, given, wanted) for value, given in operands)
        )


def _comparison(operation: Any, symbol: str) -> None:
    @_binary(operation, types.boolean)
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        left, right = signature.args
        converted = convert(context, builder, args[1], right, left)
        return _compare(builder, left.scalar, symbol, args[0], converted)


_arithmetic(operator.add, "add", "fadd")
_arithmetic(operator.sub, "sub", "fsub")
_arithmetic(operator.mul, "mul", "fmul")
_arithmetic(operator.and_, "and_", "")
_arithmetic(operator.or_, "or_", "")
_arithmetic(operator.xor, "xor", "")
_arithmetic(operator.lshift, "shl", "")
_arithmetic(operator.rshift, "ashr", "")  # for signed lanes
_arithmetic(operator.truediv, "", "fdiv", types.float64)
_comparison(operator.lt, "<")
_comparison(operator.le, "<=")
_comparison(operator.gt, ">")
_comparison(operator.ge, ">=")
_comparison(operator.eq, "==")
_comparison(operator.ne, "!=")

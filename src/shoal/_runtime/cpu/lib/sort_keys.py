"""Sort keys: signed integers of the elements' width that compare in the elements' sort order.

Both zeros share a key. All NaNs share the key just above that of infinity. A `flip` of -1 reverses
the order, and a `flip` of 0 keeps it.
"""

from typing import Any

from llvmlite import ir
from numba import types

from shoal._core.dtypes import DType
from shoal._runtime.cpu.lib.instructions import branchless_select
from shoal._runtime.cpu.lib.lanes import LanesType, convert
from shoal._runtime.cpu.lib.pointers import intrinsic

_INFINITY = {"float16": 0x7C00, "bfloat16": 0x7F80, "float32": 0xFF << 23, "float64": 0x7FF << 52}


@intrinsic
def key_at(typing: Any, pointer: Any, index: Any, flip: Any) -> Any:
    """Return the key of `pointer[index]`."""
    key = _key_type(pointer)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        elements = builder.bitcast(args[0], ir.IntType(key.bitwidth).as_pointer())
        bits = builder.load(builder.gep(elements, [args[1]]))
        return builder.xor(_encode(builder, bits, pointer.element), args[2])

    return key(pointer, types.int64, key), emit


@intrinsic
def keys_of(typing: Any, pointer: Any, bits: Any, flip: Any) -> Any:
    """Return the keys of the vector `bits`, which was loaded from `as_bits(pointer)`."""
    keys = LanesType(_key_type(pointer), bits.count)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        flips = convert(context, builder, args[2], keys.scalar, keys)
        return builder.xor(_encode(builder, args[1], pointer.element), flips)

    return keys(pointer, bits, keys.scalar), emit


@intrinsic
def bits_from_key(typing: Any, pointer: Any, keys: Any, flip: Any) -> Any:
    """Return the bits of an element of `pointer`'s dtype with this key, or a vector of them."""
    bits = _narrowed(pointer, keys)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        key = _unflipped(context, builder, signature, args, bits)
        sign = key.type(_key_type(pointer).minval)
        if pointer.element.is_float:
            negative = builder.icmp_signed("<", key, key.type(0))
            return builder.select(negative, builder.sub(sign, key), key)
        return builder.xor(key, sign) if pointer.element.kind == "uint" else key

    return bits(pointer, keys, types.int64), emit


@intrinsic
def is_shared_key(typing: Any, pointer: Any, keys: Any, flip: Any) -> Any:
    """Return whether a key, or each lane of keys, stands for several bit patterns: 0 or NaN."""
    lanes = isinstance(keys, LanesType)
    flags = LanesType(types.boolean, keys.count) if lanes else types.boolean

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        if not pointer.element.is_float:
            return context.get_value_type(flags)(None)
        key = _unflipped(context, builder, signature, args, _narrowed(pointer, keys))
        shared = 0, _INFINITY[pointer.element.name] + 1
        return builder.or_(*(builder.icmp_signed("==", key, key.type(value)) for value in shared))

    return flags(pointer, keys, types.int64), emit


def _narrowed(pointer: Any, keys: Any) -> Any:
    key = _key_type(pointer)
    return LanesType(key, keys.count) if isinstance(keys, LanesType) else key


def _unflipped(context: Any, builder: Any, signature: Any, args: Any, wanted: Any) -> Any:
    operands = zip(args[1:], signature.args[1:], strict=True)
    return builder.xor(*(convert(context, builder, *operand, wanted) for operand in operands))


def _key_type(pointer: Any) -> Any:
    return getattr(types, f"int{8 * pointer.element.size}")


def _encode(builder: Any, bits: Any, dtype: DType) -> Any:
    word, sign = bits.type, 1 << 8 * dtype.size - 1
    if not dtype.is_float:
        return builder.xor(bits, word(-sign)) if dtype.kind == "uint" else bits
    infinity, magnitude = _INFINITY[dtype.name], builder.and_(bits, word(sign - 1))
    negative = builder.icmp_signed("<", bits, word(0))
    signed = branchless_select(builder, negative, builder.sub(word(0), magnitude), magnitude)
    nan = builder.icmp_signed(">", magnitude, word(infinity))
    return branchless_select(builder, nan, word(infinity + 1), signed)

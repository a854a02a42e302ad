"""Keys: signed integers, as wide as the elements that they stand for, in the order of the sort.

Both zeros have one key. All NaNs have one key, just above that of infinity. A `flip` of -1
reverses the order, and one of 0 keeps it.
"""

from typing import Any

from llvmlite import ir
from numba import types

from shoal._core.dtypes import DType
from shoal._cpu.lanes import LanesType, convert
from shoal._cpu.pointers import intrinsic

_INFINITY = {"float16": 0x7C00, "bfloat16": 0x7F80, "float32": 0xFF << 23, "float64": 0x7FF << 52}


@intrinsic
def key_at(typing: Any, pointer: Any, index: Any, flip: Any) -> Any:
    """The key of `pointer[index]`."""
    key = _key_type(pointer)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        bits = builder.load(_address(builder, args[0], args[1], key))
        return builder.xor(_encode(builder, bits, pointer.element), args[2])

    return key(pointer, types.int64, key), emit


@intrinsic
def keys_of(typing: Any, pointer: Any, bits: Any, flip: Any) -> Any:
    """The keys of the lanes `bits`, which were loaded from `as_bits(pointer)`."""
    keys = LanesType(_key_type(pointer), bits.count)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        flips = convert(context, builder, args[2], keys.scalar, keys)
        return builder.xor(_encode(builder, args[1], pointer.element), flips)

    return keys(pointer, bits, keys.scalar), emit


@intrinsic
def store_key(typing: Any, pointer: Any, index: Any, value: Any, flip: Any) -> Any:
    """Set `pointer[index]` to an element whose key is `value`."""
    key = _key_type(pointer)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        bits = builder.xor(args[2], args[3])
        sign = bits.type(key.minval)
        if pointer.element.is_float:
            negative = builder.icmp_signed("<", bits, bits.type(0))
            bits = builder.select(negative, builder.sub(sign, bits), bits)
        elif pointer.element.kind == "uint":
            bits = builder.xor(bits, sign)
        builder.store(bits, _address(builder, args[0], args[1], key))

    return types.void(pointer, types.int64, key, key), emit


def _key_type(pointer: Any) -> Any:
    return getattr(types, f"int{8 * pointer.element.size}")


def _address(builder: Any, pointer: Any, index: Any, key: Any) -> Any:
    return builder.gep(builder.bitcast(pointer, ir.IntType(key.bitwidth).as_pointer()), [index])


def _encode(builder: Any, bits: Any, dtype: DType) -> Any:
    word, sign = bits.type, 1 << 8 * dtype.size - 1
    if not dtype.is_float:
        return builder.xor(bits, word(-sign)) if dtype.kind == "uint" else bits
    infinity, magnitude = _INFINITY[dtype.name], builder.and_(bits, word(sign - 1))
    negative = builder.icmp_signed("<", bits, word(0))
    signed = builder.select(negative, builder.sub(word(0), magnitude), magnitude)
    nan = builder.icmp_signed(">", magnitude, word(infinity))
    key = builder.select(nan, word(infinity + 1), signed)
    for choice in signed, key:
        choice.set_metadata("unpredictable", builder.module.add_metadata([]))  # never a branch
    return key

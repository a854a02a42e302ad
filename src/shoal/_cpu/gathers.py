"""Loads of lanes that do not lie side by side."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from shoal._cpu import halves
from shoal._cpu.lanes import LanesType, call_llvm, convert
from shoal._cpu.pointers import intrinsic


@intrinsic
def gather(typing: Any, pointer: Any, indices: Any) -> Any:
    """`pointer[index]` for each lane of int64 `indices`."""
    count = indices.count

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vector = context.get_value_type(LanesType(pointer.stored, count))
        # llvmlite's `gep` takes no vector of indices.
        start = builder.ptrtoint(args[0], ir.IntType(64))
        start = convert(context, builder, start, types.int64, indices)
        offsets = builder.mul(args[1], args[1].type(pointer.element.size))
        addresses = builder.inttoptr(
            builder.add(start, offsets), ir.VectorType(args[0].type, count)
        )
        every = ir.VectorType(cgutils.bool_t, count)(1)
        operands = addresses, cgutils.int32_t(pointer.element.size), every, vector(None)
        name = f"llvm.masked.gather.v{count}{vector.element.intrinsic_name}.v{count}p0"
        stored = call_llvm(builder, name, vector, *operands)
        return halves.widen(builder, stored, pointer.element) if pointer.is_half else stored

    return LanesType(pointer.loaded, count)(pointer, indices), emit


@intrinsic
def quotients(typing: Any, first: Any, end: Any, divisor: Any, lanes: Any) -> Any:
    """`min(first + lane, end - 1) // divisor` in each lane, for numbers from 0 to 2^50."""
    reals, longs = (LanesType(each, lanes.literal_value) for each in (types.float64, types.int64))

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        real = context.get_value_type(reals)
        first, end, divisor = (convert(context, builder, x, types.int64, reals) for x in args[:3])
        # Half-way between integers, no rounding error carries a quotient past one.
        middles = builder.fadd(first, real([lane + 0.5 for lane in range(reals.count)]))
        last = builder.fsub(end, real(0.5))
        middles = builder.select(builder.fcmp_ordered("<", middles, last), middles, last)
        exact = builder.fmul(middles, builder.fdiv(real(1.0), divisor))
        return builder.fptosi(exact, context.get_value_type(longs))

    return longs(types.int64, types.int64, types.int64, lanes), emit

"""Pointer casts, prefetches, stack arrays, atomics and calls through an address."""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types

from shoal._core.dtypes import DType, bits_dtype
from shoal._runtime.cpu.lib.compiler import inline
from shoal._runtime.cpu.lib.instructions import INT, LONG, call_llvm
from shoal._runtime.cpu.lib.lanes import splat, store
from shoal._runtime.cpu.lib.pointers import Pointer, PointerType, intrinsic, typed
from shoal._runtime.cpu.numba_internals import alloca_once
from shoal._runtime.cpu.tuning import CACHE_LINE_BYTES, LANES


@typed(lambda address, arguments: types.int64(types.int64, arguments))
def call(builder: Any, address: Any, arguments: Any) -> Any:
    """Call the kernel at `address` with a tuple of int64s, pointers and nested such tuples."""

    def flatten(value: Any) -> list[Any]:
        if not isinstance(value.type, ir.Aggregate):
            return [value]
        parts = [builder.extract_value(value, at) for at in range(len(value.type))]
        return [operand for part in parts for operand in flatten(part)]

    operands = flatten(arguments)
    prototype = ir.FunctionType(LONG, [operand.type for operand in operands])
    return builder.call(builder.inttoptr(address, prototype.as_pointer()), operands)


@typed(lambda counter: types.int64(counter))
def fetch_increment(builder: Any, counter: Any) -> Any:
    """Atomically add 1 to an int64, and return its old value."""
    return builder.atomic_rmw("add", counter, LONG(1), "monotonic")


@typed(lambda pointer: types.int64(pointer))
def address_of(builder: Any, pointer: Any) -> Any:
    """Return `pointer` as an int64, which is 0 for an absent operand."""
    return builder.ptrtoint(pointer, LONG)


def pointer_to(element: DType) -> Callable[[int], Pointer]:
    """Return an intrinsic that casts an address to a pointer to `element`."""
    pointer = PointerType(element)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.inttoptr(args[0], context.get_value_type(pointer))

    return intrinsic(lambda typing, address: (pointer(types.int64), emit))


@intrinsic
def as_bits(typing: Any, pointer: Any) -> Any:
    """Cast `pointer` to a pointer to unsigned integers of the same size."""
    bits = PointerType(bits_dtype(pointer.element))

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.bitcast(args[0], context.get_value_type(bits))

    return bits(pointer), emit


@intrinsic
def prefetch(typing: Any, pointer: Any, lanes: Any) -> Any:
    """Prefetch the cache lines of a vector at `pointer`, which need not be a valid address."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        for at in range(0, lanes.literal_value, CACHE_LINE_BYTES // pointer.element.size):
            _prefetch(builder, args[0], LONG(at))

    return types.void(pointer, lanes), emit


@intrinsic
def prefetch_part(typing: Any, pointer: Any, count: Any, lanes: Any) -> Any:
    """Prefetch exactly the cache lines that `load` would touch, whatever their alignment."""
    step, size = CACHE_LINE_BYTES // pointer.element.size, lanes.literal_value

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        last = builder.sub(args[1], args[1].type(1))
        for at in map(last.type, sorted({*range(0, size, step), size - 1})):
            inside = builder.select(builder.icmp_unsigned("<", at, last), at, last)
            _prefetch(builder, args[0], inside)

    return types.void(pointer, types.int64, lanes), emit


def _prefetch(builder: Any, pointer: Any, index: Any) -> None:
    address = builder.bitcast(builder.gep(pointer, [index]), ir.IntType(8).as_pointer())
    read, every_level, data = map(INT, (0, 3, 1))
    call_llvm(builder, "llvm.prefetch.p0", ir.VoidType(), address, read, every_level, data)


@inline
def fill_range(pointer: Pointer, first: int, last: int, value: Any) -> None:
    """Set the elements [first, last) to `value`."""
    at = first
    while at < last:
        store(pointer + at, last - at, splat(value, LANES))
        at += LANES


def stack_array(element: DType, size: int) -> Callable[[], Pointer]:
    """Return an intrinsic that allocates `size` uninitialized elements on a kernel's stack."""
    pointer = PointerType(element)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        array = alloca_once(builder, context.get_data_type(pointer.stored), size)
        array.align = CACHE_LINE_BYTES
        return array

    return intrinsic(lambda typing: (pointer(), emit))


def decoder(element: DType) -> Callable[[int], Any]:
    """Return a function that undoes `scalar_bits`. It returns what a load of `element` would."""
    new_element = stack_array(element, 1)

    @inline
    def from_bits(bits: int) -> Any:
        stored = new_element()
        as_bits(stored)[0] = bits
        return stored[0]

    return from_bits

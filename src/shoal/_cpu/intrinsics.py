"""What kernels need and Numba does not offer, as LLVM instructions."""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from shoal._core.dtypes import DType
from shoal._cpu.pointers import Pointer, PointerType

CACHE_LINE = 64


def _intrinsic(definition: Callable[..., Any]) -> Callable[..., Any]:
    function: Callable[..., Any] = intrinsic(definition)
    return function


@_intrinsic
def select(typing: Any, condition: Any, chosen: Any, otherwise: Any) -> Any:
    """`chosen if condition else otherwise`, without a branch to mispredict."""
    result = typing.unify_types(types.unliteral(chosen), types.unliteral(otherwise))

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        selected = builder.select(*args)
        selected.set_metadata("unpredictable", builder.module.add_metadata([]))
        return selected

    return result(types.boolean, result, result), emit


@_intrinsic
def clamp(typing: Any, value: Any, low: Any, high: Any) -> Any:
    """The int64 in [`low`, `high`] nearest to an integer of any type. `high` is not negative."""
    wide = types.int64 if value.signed else types.uint64

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        value, low, high = args
        compare = builder.icmp_signed if wide.signed else builder.icmp_unsigned
        value = builder.select(compare(">", value, high), high, value)
        return builder.select(builder.icmp_signed("<", value, low), low, value)

    return types.int64(wide, types.int64, types.int64), emit


@_intrinsic
def within(typing: Any, value: Any, first: Any, last: Any) -> Any:
    """`first <= value < last` for an integer of any type, given that `0 <= first <= last`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        value, first, last = args
        return builder.icmp_unsigned("<", builder.sub(value, first), builder.sub(last, first))

    wide = types.int64 if value.signed else types.uint64
    return types.boolean(wide, types.int64, types.int64), emit


@_intrinsic
def store_bits(typing: Any, pointer: Any, index: Any, bits: Any) -> Any:
    """Make the low bytes of `bits` the element `pointer[index]`, without a conversion."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        word = ir.IntType(8 * pointer.element.size)
        address = builder.bitcast(builder.gep(args[0], [args[1]]), word.as_pointer())
        builder.store(builder.trunc(args[2], word), address)

    return types.void(pointer, types.int64, types.int64), emit


@_intrinsic
def prefetch(typing: Any, pointer: Any) -> Any:
    """Start loading the cache line at `pointer`, which need not be a valid address."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        word = ir.IntType(32)
        prototype = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, word, word, word])
        function = cgutils.get_or_insert_function(builder.module, prototype, "llvm.prefetch.p0")
        read, every_level, data = word(0), word(3), word(1)
        builder.call(
            function, [builder.bitcast(args[0], cgutils.voidptr_t), read, every_level, data]
        )

    return types.void(pointer), emit


def stack_array(element: DType, size: int) -> Callable[[], Pointer]:
    """A function that gives a kernel `size` uninitialised elements on its stack."""
    pointer = PointerType(element)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return cgutils.alloca_once(builder, context.get_data_type(pointer.stored), size)

    @_intrinsic
    def allocate(typing: Any) -> Any:
        return pointer(), emit

    return allocate

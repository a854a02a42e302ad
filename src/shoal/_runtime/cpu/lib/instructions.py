"""Helpers that emit the LLVM instructions for which llvmlite's builder needs several steps."""

from collections.abc import Sequence
from typing import Any

from llvmlite import ir

INT, LONG = ir.IntType(32), ir.IntType(64)


def call_llvm(builder: Any, name: str, result: Any, *args: Any) -> Any:
    """Emit a call of the LLVM intrinsic `name`."""
    prototype = ir.FunctionType(result, [arg.type for arg in args])
    return builder.call(builder.module.declare_intrinsic(name, fnty=prototype), args)


def call_overloaded(builder: Any, name: str, *args: Any) -> Any:
    """Emit a call of an LLVM intrinsic that takes and returns any one type, such as `sqrt`."""
    return call_llvm(builder, f"llvm.{name}.{mangle(args[0].type)}", args[0].type, *args)


def mangle(kind: Any) -> Any:
    """Return a type as the names of intrinsics spell it, such as "v8f32"."""
    if isinstance(kind, ir.VectorType):
        return f"v{kind.count}{kind.element.intrinsic_name}"
    return kind.intrinsic_name


def branchless_select(builder: Any, condition: Any, chosen: Any, otherwise: Any) -> Any:
    """Emit a `select` that LLVM will not turn into a branch."""
    selected = builder.select(condition, chosen, otherwise)
    selected.set_metadata("unpredictable", builder.module.add_metadata([]))
    return selected


def any_lane(builder: Any, flags: Any) -> Any:
    bits = ir.IntType(flags.type.count)
    return builder.icmp_unsigned("!=", builder.bitcast(flags, bits), bits(0))


def shuffle(builder: Any, left: Any, right: Any, lanes: Sequence[int]) -> Any:
    """Select the given `lanes` from the concatenation of `left` and `right`."""
    return builder.shuffle_vector(left, right, ir.VectorType(INT, len(lanes))(list(lanes)))


def broadcast(builder: Any, scalar: Any, count: int) -> Any:
    first = builder.insert_element(ir.VectorType(scalar.type, count)(None), scalar, INT(0))
    return builder.shuffle_vector(first, first, ir.VectorType(INT, count)(None))

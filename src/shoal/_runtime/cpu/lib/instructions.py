"""The LLVM instructions that llvmlite's builder takes several steps to emit."""

from collections.abc import Sequence
from typing import Any

from llvmlite import ir
from numba.core import cgutils

INT, LONG = ir.IntType(32), ir.IntType(64)


def call_llvm(builder: Any, name: str, result: Any, *args: Any) -> Any:
    """Emit a call of the LLVM intrinsic `name`."""
    prototype = ir.FunctionType(result, [arg.type for arg in args])
    return builder.call(cgutils.get_or_insert_function(builder.module, prototype, name), args)


def shuffle(builder: Any, left: Any, right: Any, lanes: Sequence[int]) -> Any:
    """The `lanes` of `left` followed by `right`."""
    return builder.shuffle_vector(left, right, ir.VectorType(INT, len(lanes))(list(lanes)))


def broadcast(builder: Any, scalar: Any, count: int) -> Any:
    first = builder.insert_element(ir.VectorType(scalar.type, count)(None), scalar, INT(0))
    return builder.shuffle_vector(first, first, ir.VectorType(INT, count)(None))

"""Compiles a kernel to object code that needs neither Numba nor Python to run.

A kernel takes int64s and pointers, and returns an int64 or nothing. It cannot allocate or raise.
The variables of its closure are compile-time constants, so a branch on the variant is free.
`translator.py` says which parts of Python it may use.
"""

import inspect
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, TypeVar, cast

import llvmlite.binding as llvm
from numba import types

from shoal._core.dtypes import DType
from shoal._core.errors import KernelError
from shoal._runtime.cpu.lib.pointers import PointerType
from shoal._runtime.cpu.lib.translator import Helper, translate

Function = TypeVar("Function", bound=Callable[..., Any])


class Source(NamedTuple):
    function: Callable[..., int | None]
    elements: Mapping[str, DType]
    optimize_loops: bool = True


def kernel(**elements: DType) -> Callable[[Callable[..., int | None]], Source]:
    """Mark an entry point. The parameters named here point to these dtypes; the rest are int64.

    A parameter that is annotated as a named tuple is passed as its fields, in order.
    """
    return lambda function: Source(function, elements)


def no_unroll(source: Source) -> Source:
    """Mark a kernel whose loops do not repay the compile time of unrolling or vectorizing them."""
    return source._replace(optimize_loops=False)


def inline(function: Function) -> Function:
    """Mark a function that kernels call. Each call is translated with its own constants."""
    return cast(Function, Helper(function, shared=False))


def forceinline(function: Function) -> Function:
    """Like `inline`, but LLVM inlines it. This compiles faster for a long body with many calls."""
    return cast(Function, Helper(function, shared=True))


def _type_of(name: str, annotation: Any, elements: Mapping[str, DType]) -> Any:
    if fields := getattr(annotation, "_fields", None):
        members = [_type_of(field, int, elements) for field in fields]
        return types.NamedTuple(members, annotation)
    return PointerType(elements[name]) if name in elements else types.int64


def compile_object(source: Source, symbol: str, target_machine: Any) -> bytes:
    """Return an object file that exports `source` as `symbol`."""
    signature = inspect.signature(source.function)
    result = types.void if signature.return_annotation is None else types.int64
    parameters = [
        _type_of(name, parameter.annotation, source.elements)
        for name, parameter in signature.parameters.items()
    ]
    module = llvm.parse_assembly(translate(source.function, symbol, parameters, result))
    module.triple, module.data_layout = target_machine.triple, str(target_machine.target_data)
    module.verify()
    tuning = llvm.create_pipeline_tuning_options(speed_level=3)
    tuning.loop_vectorization = tuning.loop_unrolling = source.optimize_loops
    passes = llvm.create_pass_builder(target_machine, tuning)
    passes.getModulePassManager().run(module, passes)

    # Linking a symbol that only Numba defines would abort a process that starts from the cache.
    imports = [function.name for function in module.functions if function.is_declaration]
    if runtime := [name for name in imports if not name.startswith("llvm.")]:
        raise KernelError(f"{source.function.__qualname__} would call {', '.join(runtime)}")
    return cast(bytes, target_machine.emit_object(module))

"""Turns a kernel written in Numba into object code that needs neither Numba nor Python to run.

A kernel takes int64s and pointers, and returns an int64 or nothing. It cannot allocate or raise.
What its closure holds is constant, so a branch on the variant costs nothing.
"""

import inspect
import re
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, TypeVar, cast

import llvmlite.binding as llvm
import numba
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler

from shoal._core.dtypes import DType
from shoal._core.errors import KernelError
from shoal._runtime.cpu.lib.pointers import PointerType

Function = TypeVar("Function", bound=Callable[..., Any])

_OPTIONS = {"error_model": "numpy", "_nrt": False}
# Numba's passes for array expressions and nested functions, which kernels do not have.
_SKIPPED = "nopython_rewrites", "inline_closure_likes"


class Source(NamedTuple):
    function: Callable[..., int | None]
    elements: Mapping[str, DType]
    expands_loops: bool = True


def kernel(**elements: DType) -> Callable[[Callable[..., int | None]], Source]:
    """Mark an entry point. The parameters named here point to such elements; the rest are int64.

    A parameter that is annotated as a named tuple stands for its fields, which are passed in turn.
    """
    return lambda function: Source(function, elements)


def no_unroll(source: Source) -> Source:
    """Mark a kernel whose loops gain nothing from the time spent to unroll or vectorise them."""
    return source._replace(expands_loops=False)


def inline(function: Function) -> Function:
    """Mark a function that kernels call. Its body is pasted into each caller."""
    return cast(Function, numba.njit(inline="always", **_OPTIONS)(function))


def forceinline(function: Function) -> Function:
    """Like `inline`, but typed only once: for a long body that is called with several constants."""
    wrappers = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True}
    return cast(Function, numba.njit(forceinline=True, **wrappers, **_OPTIONS)(function))


class _Library(JITCodeLibrary):  # type: ignore[misc]
    """Only gathers a kernel's code, where Numba would optimise it twice and make it ready to run.

    This halves the time in LLVM. Should Numba rename these methods, only that saving is lost.
    """

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._final_module.data_layout

    def _optimize_final_module(self) -> None:
        return

    def _finalize_final_module(self) -> None:
        self._finalized = True

    def get_pointer_to_function(self, name: str) -> int:
        self._ensure_finalized()
        return 0


class _Pipeline(Compiler):  # type: ignore[misc]
    def define_pipelines(self) -> Any:
        self.state.library = _Library(self.state.targetctx.codegen(), "kernel")
        (pipeline,) = super().define_pipelines()
        pipeline.passes[:] = [step for step in pipeline.passes if step[0].name() not in _SKIPPED]
        return [pipeline]


def _type_of(name: str, annotation: Any, elements: Mapping[str, DType]) -> Any:
    if fields := getattr(annotation, "_fields", None):
        return numba.types.NamedTuple(
            [_type_of(each, int, elements) for each in fields], annotation
        )
    return PointerType(elements[name]) if name in elements else numba.int64


def compile_object(source: Source, symbol: str, target_machine: Any) -> bytes:
    """The object file that exports `source` as `symbol`."""
    if numba.config.DISABLE_JIT:
        raise KernelError("CPU kernels cannot be compiled while NUMBA_DISABLE_JIT is set; unset it")
    signature = inspect.signature(source.function)
    result = numba.void if signature.return_annotation is None else numba.int64
    parameters = [
        _type_of(name, parameter.annotation, source.elements)
        for name, parameter in signature.parameters.items()
    ]
    lower = numba.cfunc(result(*parameters), pipeline_class=_Pipeline, **_OPTIONS)
    compiled = lower(source.function)

    # The wrapper reports errors through Python. With the kernel pasted in, LLVM finds none.
    module = llvm.parse_assembly(re.sub(r"\bnoinline\b", "alwaysinline", compiled.inspect_llvm()))
    for function in module.functions:
        if function.name == compiled.native_name:
            function.name = symbol
        elif not function.is_declaration:
            function.linkage = "internal"
    tuning = llvm.create_pipeline_tuning_options(speed_level=3)
    tuning.loop_vectorization = tuning.loop_unrolling = source.expands_loops
    passes = llvm.create_pass_builder(target_machine, tuning)
    passes.getModulePassManager().run(module, passes)

    # Linking a symbol that only Numba defines would abort a process that starts from the cache.
    imports = [function.name for function in module.functions if function.is_declaration]
    if runtime := [name for name in imports if not name.startswith("llvm.")]:
        raise KernelError(
            f"{source.function.__qualname__} was compiled to call {', '.join(runtime)}; "
            "unset any NUMBA_ variables that change optimisation, or report this"
        )
    return cast(bytes, target_machine.emit_object(module))

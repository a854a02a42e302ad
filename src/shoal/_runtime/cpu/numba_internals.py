"""Every private or undocumented name of Numba that shoal uses. Check it when Numba changes."""

from collections.abc import Callable
from typing import Any

from numba.core.cgutils import alloca_once, alloca_once_value, global_constant
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.core.typing.templates import AbstractTemplate, infer_global

__all__ = ["alloca_once", "alloca_once_value", "global_constant"]

# Compiler options. Kernels need neither Numba's allocator nor wrappers for calls from outside.
NO_RUNTIME = {"_nrt": False}
NO_WRAPPERS = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True}
# The passes for array expressions and nested functions, which kernels do not have.
_SKIPPED = "nopython_rewrites", "inline_closure_likes"


class _Library(JITCodeLibrary):  # type: ignore[misc]
    """Collects a kernel's IR, which Numba's own library would optimize twice and link.

    This halves the time spent in LLVM. If Numba renames these methods, only that saving is lost.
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


class KernelPipeline(Compiler):  # type: ignore[misc]
    """Numba's pipeline, without the work that a kernel does not need."""

    def define_pipelines(self) -> Any:
        self.state.library = _Library(self.state.targetctx.codegen(), "kernel")
        (pipeline,) = super().define_pipelines()
        pipeline.passes[:] = [step for step in pipeline.passes if step[0].name() not in _SKIPPED]
        return [pipeline]


def type_operator(operation: Any, left: type, signature: Callable[..., Any]) -> None:
    """Type `operation` as `signature(*operand types)` if its first operand is a `left`.

    The public `type_callable` would do the same, but it adds about 2% to every compilation.
    """

    @infer_global(operation)
    class Template(AbstractTemplate):  # type: ignore[misc]
        def generic(self, operands: Any, keywords: Any) -> Any:
            return signature(*operands) if isinstance(operands[0], left) else None

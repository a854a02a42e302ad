"""Every private or undocumented name of Numba that shoal uses. Check it when Numba changes."""

import functools
from collections.abc import Callable
from typing import Any

import numba.cpython.numbers  # it registers the code generators of scalars
from numba.core.callconv import create_error_model
from numba.core.cgutils import alloca_once, alloca_once_value, global_constant
from numba.core.cpu import CPUContext
from numba.core.imputils import builtin_registry as generators
from numba.core.typing import Context
from numba.core.typing.templates import ConcreteTemplate, builtin_registry as templates
from numba.cpython import mathimpl

__all__ = ["CONTEXT", "alloca_once", "alloca_once_value", "global_constant"]


class _ScalarContext(CPUContext):  # type: ignore[misc]
    """Generates code for scalars. Numba's own context takes 0.3 s to load all its other types."""

    def refresh(self) -> None:
        self.install_registry(generators)
        self.install_registry(mathimpl.registry)

    def add_linking_libs(self, libraries: Any) -> None:
        assert not libraries

    def is_true(self, builder: Any, kind: Any, value: Any) -> Any:
        return self.get_function(bool, numba.boolean(kind))(builder, [value])


_TYPING = Context()
CONTEXT = _ScalarContext(_TYPING)
CONTEXT.error_model = create_error_model("numpy", CONTEXT)  # a division by zero does not raise
CONTEXT.refresh()


@functools.cache
def common_type(left: Any, right: Any) -> Any:
    """Return the type of a variable that may hold either type, or None if there is none."""
    return _TYPING.unify_pairs(left, right)


@functools.cache
def scalar_signature(operation: Any, *operands: Any) -> Any:
    """Return the signature that Numba gives an operator or a built-in function, or None."""
    for function in (function for key, function in templates.globals if key is operation):
        for template in function.templates:
            is_scalar = issubclass(template, ConcreteTemplate)  # it lists its signatures
            if is_scalar and (signature := template(_TYPING).apply(operands, {})):
                return signature
    return None


@functools.cache
def scalar_generator(operation: Any, signature: Any) -> Callable[..., Any]:
    """Return the code generator for a result of `scalar_signature`, in an intrinsic's form."""
    emit = CONTEXT.get_function(operation, signature)
    return lambda context, builder, signature, args: emit(builder, args)

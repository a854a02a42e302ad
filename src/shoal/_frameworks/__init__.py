"""Finds the adapter for a kind of array. A framework is never imported before its user does."""

import functools
import importlib
import numbers
from typing import Any

import numpy as np

from shoal._core.errors import InvalidProblemError, UnsupportedError
from shoal._core.primitive import Array
from shoal._frameworks.base import Framework
from shoal._frameworks.numpy import ADAPTER as NUMPY

_ARRAY_CLASSES = {("numpy", "ndarray"), ("torch", "Tensor"), ("cupy", "ndarray")}
_LITERALS = (list, tuple, range, numbers.Number, np.generic)


def framework_of(array: Any) -> Framework | None:
    """The adapter for arrays of this kind, if there is one."""
    return _adapter(type(array))  # type: ignore[arg-type]


@functools.cache
def _adapter(kind: type) -> Framework | None:
    for base in kind.__mro__:
        package = base.__module__.partition(".")[0]
        if base.__name__ == "MaskedArray":
            return None  # reading its data would silently drop the mask
        if (package, base.__name__) in _ARRAY_CLASSES:
            adapter: Framework = importlib.import_module(f"{__name__}.{package}").ADAPTER
            return adapter
    return None


def unify(**operands: Any) -> tuple[Framework, list[Array]]:
    """The one framework that the operands belong to, and the operands as its arrays.

    Lists and scalars join the other operands on their device.
    """
    framework, device, first = NUMPY, "cpu", None
    literals = []
    for argument, operand in operands.items():
        owner = framework_of(operand)
        if owner is None:
            literals.append(argument)
        elif first is None:
            framework, device, first = owner, owner.device(operand), argument
        elif owner is not framework or owner.device(operand) != device:
            raise InvalidProblemError(
                f"{first} is a {framework.name} array on {device}, but {argument} is a "
                f"{owner.name} array on {owner.device(operand)}; move one to match the other"
            )
    for argument in literals:
        operands[argument] = _adopt(framework, device, operands[argument], argument)
    return framework, list(operands.values())


def _adopt(framework: Framework, device: str, values: Any, argument: str) -> Array:
    if not isinstance(values, _LITERALS):
        kind = type(values)
        raise UnsupportedError(
            f"{argument} is a {kind.__module__}.{kind.__name__}; "
            "it must be a NumPy, PyTorch or CuPy array, or a list"
        )
    try:
        return framework.adopt(values, device)
    except (TypeError, ValueError, OverflowError, RuntimeError) as error:
        raise InvalidProblemError(f"{argument} does not make an array: {error}") from error

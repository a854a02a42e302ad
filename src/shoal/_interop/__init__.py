"""An adapter for each framework, and what brings a call's operands to one of them."""

import numbers
from collections.abc import Sequence
from typing import Any

import numpy as np

from shoal._core.arrays import Array
from shoal._core.dtypes import INT64, DType, promote_types, scalar_bits
from shoal._core.errors import ChunkedArrayError, InvalidProblemError, UnsupportedError
from shoal._interop.base import Framework
from shoal._interop.lists import arrays_in
from shoal._interop.numpy import ADAPTER as NUMPY
from shoal._interop.registry import framework_of as framework_of

_LITERALS = (list, tuple, range, numbers.Number, np.generic)


def as_arrays(
    names: Sequence[str], *operands: Any, exactly: bool = False
) -> tuple[Framework, Sequence[Array]]:
    """The one framework that the operands belong to, and the operands as its arrays.

    Lists and scalars join the other operands on their device. With `exactly` they get the types
    that NumPy gives them, so that none is rounded.
    """
    framework: Framework = NUMPY
    device, first, literals = "cpu", None, False
    for position, operand in enumerate(operands):
        owner = framework_of(operand)
        if owner is None:
            literals = True
        elif first is None:
            framework, device, first = owner, owner.device(operand), position
        elif owner is not framework or (
            owner.device(operand) != device and not owner.places_operands
        ):
            remedy = "move" if owner is framework else "convert"
            raise InvalidProblemError(
                f"{names[first]} is a {framework.name} array on {device}, but {names[position]} is "
                f"a {owner.name} array on {owner.device(operand)}; {remedy} one to match the other"
            )
    if not literals:
        return framework, operands
    return framework, [
        operand if framework_of(operand) else _adopt(framework, device, operand, name, exactly)
        for name, operand in zip(names, operands, strict=True)
    ]


def as_indices(framework: Framework, array: Array, given: Any) -> Array:
    """What `as_arrays` made of the indices `given`. An empty list has no type of its own."""
    return framework.cast(array, INT64) if array is not given and 0 in array.shape else array


def as_values(framework: Framework, array: Array, given: Any, dtype: DType, name: str) -> Array:
    """What `as_arrays` made of `given`, cast to `dtype`. A list is rounded once, and nothing wraps."""
    if array is given:
        found = framework.spec(array, name).dtype
        if not dtype.is_float and promote_types(found, dtype) is not dtype:
            raise UnsupportedError(f"{name} has type {found}, which {dtype} does not hold; cast it")
        return array if found is dtype else framework.cast(array, dtype)
    values = _adopt(NUMPY, "cpu", given, name)
    if NUMPY.spec(values, name).nbytes and not dtype.is_float:
        if values.dtype.kind == "f":
            raise UnsupportedError(f"{name} has type {values.dtype}, which {dtype} does not hold")
        for extreme in (values.min(), values.max()):
            scalar_bits(extreme, dtype, f"a value in {name}")
    return framework.cast(framework.asarray(values, framework.device(array)), dtype)


def _check_items(reader: Framework, values: Sequence[Any], argument: str) -> None:
    """Refuse a list of which `reader` would keep the values, but lose something else."""
    for item in arrays_in(values):
        array = getattr(item, "_meta", item)  # a Dask array is computed to one of this kind
        if owner := framework_of(array):
            if owner.is_host_constant(array) or (owner is reader and owner.stacks_lists):
                continue
        elif isinstance(array, np.ndarray):
            raise UnsupportedError(
                f"{argument} holds a masked array, whose mask would be lost; "
                "fill or drop the masked values first"
            )
        elif not hasattr(array, "__cuda_array_interface__"):
            continue
        raise UnsupportedError(
            f"{argument} holds an array that needs a gradient, is being traced or is on a GPU; "
            "stack the list into one array first"
        )


def _adopt(
    framework: Framework, device: str, values: Any, argument: str, exactly: bool = False
) -> Array:
    if not isinstance(values, _LITERALS):
        kind = type(values)
        chunked = hasattr(values, "__dask_graph__") and hasattr(values, "numblocks")
        raise (ChunkedArrayError if chunked else UnsupportedError)(
            f"{argument} is a {kind.__module__}.{kind.__name__}; "
            "it must be a NumPy, PyTorch, CuPy or JAX array, or a list"
        )
    if isinstance(values, (list, tuple)):
        _check_items(NUMPY if exactly else framework, values, argument)
    try:
        return framework.asarray(np.asarray(values) if exactly else values, device)
    except (TypeError, ValueError, OverflowError, RuntimeError) as error:
        raise InvalidProblemError(f"{argument} does not make an array: {error}") from error

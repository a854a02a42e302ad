"""Finds the framework of a call's operands, and converts lists and scalars to its arrays."""

import functools
import numbers
import operator
from array import ArrayType
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from shoal._core.arrays import Array, Arrays
from shoal._core.dtypes import INT64, DType, promote_types, scalar_bits
from shoal._core.errors import ChunkedArrayError, InvalidProblemError, UnsupportedError
from shoal._interop.base import Framework
from shoal._interop.numpy import ADAPTER as NUMPY
from shoal._interop.registry import qualified_name
from shoal._interop.tracing.placeholder import framework_of

_SCALARS = numbers.Number, np.generic
_LITERALS = list, tuple, range, *_SCALARS
_FLAT = {np.ndarray, range, str, bytes, memoryview}  # these cannot hold another library's arrays
_MAX_DEPTH = 64  # NumPy's limit, which also ends the search of a list that contains itself
# A NumPy array that is passed for one of these joins the framework of the other arguments. The data
# itself does not, because the result belongs with it.
JOINING = {"segment_ids", "offsets", "rows", "index", "sorter", "sorted_seq", "values", "bins"}
JOINING |= {"x", "y", "sample", "weights", "updates", "bias", "attention_vector"}


def as_arrays(
    names: Sequence[str], *operands: Any, exactly: bool = False
) -> tuple[Framework, Arrays]:
    """Return the one framework that the operands belong to, and the operands as its arrays.

    Lists and scalars go to the device of the other operands. With `exactly` they get the dtypes
    that NumPy would infer, so that no value is rounded. `names` are used in errors.
    """
    framework: Framework = NUMPY
    device, first, has_literals = "cpu", None, False
    for position, operand in enumerate(operands):
        owner = framework_of(operand)
        if owner is None:
            has_literals = True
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
    if not has_literals:
        return framework, operands
    return framework, [
        operand if framework_of(operand) else _convert(framework, device, operand, name, exactly)
        for name, operand in zip(names, operands, strict=True)
    ]


def as_indices(framework: Framework, array: Array, given: Any) -> Array:
    """Return `array`, which `as_arrays` made from `given`. An empty list becomes int64."""
    return framework.cast(array, INT64) if array is not given and 0 in array.shape else array


def as_values(framework: Framework, array: Array, given: Any, dtype: DType, name: str) -> Array:
    """Cast `array`, which `as_arrays` made from `given`, to `dtype`, or raise if it could wrap.

    A list is converted again from its own values, so that they are rounded only once.
    """
    if array is given:
        found = framework.spec(array, name).dtype
        if not dtype.is_float and promote_types(found, dtype) is not dtype:
            raise UnsupportedError(f"{name} has type {found}, which {dtype} does not hold; cast it")
        return array if found is dtype else framework.cast(array, dtype)
    values = _convert(NUMPY, "cpu", given, name)
    if NUMPY.spec(values, name).nbytes and not dtype.is_float:
        if values.dtype.kind == "f":
            raise UnsupportedError(f"{name} has type {values.dtype}, which {dtype} does not hold")
        for extreme in (values.min(), values.max()):
            scalar_bits(extreme, dtype, f"a value in {name}")
    return framework.cast(framework.asarray(values, framework.device(array)), dtype)


def is_container(value: Any) -> bool:
    """Return whether the value holds an array, but is neither a framework's nor Dask's."""
    if framework_of(value) or is_chunked(value) or isinstance(value, np.generic):
        return False
    return hasattr(type(value), "__array__") or isinstance(value, (ArrayType, memoryview))


def is_chunked(value: Any) -> bool:
    """Return whether the value is a Dask array."""
    return hasattr(type(value), "__dask_graph__") and hasattr(type(value), "numblocks")


def _convert(
    framework: Framework, device: str, values: Any, argument: str, exactly: bool = False
) -> Array:
    """Convert a list or a scalar to an array, and refuse any other object."""
    if not isinstance(values, _LITERALS):
        raise (ChunkedArrayError if is_chunked(values) else UnsupportedError)(
            f"{argument} is a {qualified_name(type(values))}; "
            "it must be a NumPy, PyTorch, CuPy or JAX array, or a list"
        )
    if isinstance(values, (list, tuple)):
        _check_items(NUMPY if exactly else framework, values, argument)
    try:
        return framework.asarray(np.asarray(values) if exactly else values, device)
    except (TypeError, ValueError, OverflowError, RuntimeError) as error:
        raise InvalidProblemError(f"{argument} does not make an array: {error}") from error


def _check_items(converter: Framework, values: Sequence[Any], argument: str) -> None:
    """Refuse a list whose conversion would lose a mask, a gradient, a tracer or a device."""
    for item in _arrays_in(values):
        array = getattr(item, "_meta", item)  # a Dask array computes to an array like its `_meta`
        if owner := framework_of(array):
            if owner.is_host_constant(array) or (owner is converter and owner.stacks_lists):
                continue
        elif isinstance(array, np.ndarray):
            raise UnsupportedError(
                f"{argument} holds a masked array, whose mask would be lost; "
                "fill or drop the masked values first"
            )
        elif is_container(item):
            raise UnsupportedError(
                f"{argument} holds a {qualified_name(type(item))}; stack the list into one array"
            )
        elif not hasattr(array, "__cuda_array_interface__"):
            continue
        raise UnsupportedError(
            f"{argument} holds an array that needs a gradient, is being traced or is on a GPU; "
            "stack the list into one array first"
        )


def _arrays_in(values: Sequence[Any]) -> Iterator[Any]:
    """Yield the items, at any depth, that are not numbers, sequences or plain NumPy arrays.

    Builtins scan one whole depth at a time, because a Python loop over each number would be slow.
    """
    level: Sequence[Any] = [values]  # the sequences at one depth
    items: Sequence[Any]
    for _ in range(_MAX_DEPTH):
        items = level[0] if len(level) == 1 else functools.reduce(operator.iconcat, level, [])
        if _are_numbers(items):
            return
        classes = set(map(type, items))
        nested = {cls for cls in classes - _FLAT - {ArrayType} if issubclass(cls, Sequence)}
        if others := {cls for cls in classes - nested - _FLAT if not issubclass(cls, _SCALARS)}:
            yield from (item for item in items if type(item) in others)
        if not nested:
            return
        level = items if classes == nested else [item for item in items if type(item) in nested]


def _are_numbers(items: Sequence[Any]) -> bool:
    """Test by summing, which is faster than listing types. One array makes the sum an array."""
    if not items or type(items[0]) not in (int, float):
        return False
    try:
        with np.errstate(all="ignore"):
            return type(sum(items)) in (int, float)
    except (TypeError, ValueError, OverflowError, RuntimeError):
        return False

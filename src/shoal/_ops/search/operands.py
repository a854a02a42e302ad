"""Gives the literals of a search the types in which they compare as they should."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from shoal._core.dtypes import FLOAT64, DType, array_dtype
from shoal._core.primitive import Array
from shoal._interop import as_arrays
from shoal._ops.search.literals import as_literal, held, is_literal, numbers_of
from shoal._ops.search.rounding import Rounded, rounded


class Operand(NamedTuple):
    """Numbers that no one type holds are rounded to the other operand's, and `ends` tells how."""

    value: Any
    ends: Rounded | None = None


def operands_of(table: Any, queries: Any, right: bool) -> tuple[Operand, Operand]:
    return (
        _operand(table, "sorted_seq", queries, "values", right),
        _operand(queries, "values", table, "sorted_seq", not right),
    )


def _operand(given: Any, name: str, other: Any, other_name: str, up: bool) -> Operand:
    if not is_literal(given):
        return Operand(given)
    dtype = _dtype_of(other, other_name)
    values = numbers_of(given, name, dtype or FLOAT64)
    if values.dtype != object or dtype is None:
        return Operand(as_literal(held(values, name)) if values.size else given)
    ends = Rounded(*(x.reshape(values.shape) for x in rounded(values.reshape(-1), dtype, up)))
    return Operand(as_literal(ends.values), ends)


def _dtype_of(given: Any, name: str) -> DType | None:
    if is_literal(given):
        dtype = numbers_of(given, name).dtype
        return None if dtype.hasobject else array_dtype(dtype, name)
    framework, (array,) = as_arrays((name,), given)
    return framework.spec(array, name).dtype


def clipped(
    positions: Array,
    operands: tuple[Operand, Operand],
    length: int,
    adopt: Callable[[Any], Array],
) -> Array:
    """Put right the positions of numbers that lay beyond the type that they were rounded to.

    `adopt` turns a literal into an array of the kind of `positions`.
    """
    (_, table), (_, queries) = operands
    if table:
        shape = table.below.shape[:-1] + (1,) * (positions.ndim + 1 - table.below.ndim)
        limits = table.below.sum(-1).reshape(shape), length - table.above.sum(-1).reshape(shape)
    elif queries:
        limits = length * queries.above, length * ~queries.below
    else:
        return positions
    dtype = array_dtype(positions.dtype, "positions").name
    return positions.clip(*(adopt(as_literal(np.array(x, dtype))) for x in limits))[...]

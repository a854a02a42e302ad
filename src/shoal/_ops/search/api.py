"""The search that users call."""

from collections.abc import Callable
from typing import Any, Literal, NamedTuple

import numpy as np

from shoal._core.arrays import Array
from shoal._core.dtypes import FLOAT64, DType, array_dtype, parse_index_dtype
from shoal._core.errors import InvalidProblemError
from shoal._core.options import current_options
from shoal._core.sizes import check_rank
from shoal._interop import as_arrays, as_indices
from shoal._ops.public import public
from shoal._ops.reading import check_range
from shoal._ops.search.literals import (
    as_literal,
    is_literal,
    require_dtype,
    round_weak_typed,
    to_exact_array,
)
from shoal._ops.search.op import SEARCH, Search
from shoal._ops.search.rounding import Rounded, round_directed

_NAMES = ("sorted_seq", "values", "sorter")


@public
def searchsorted(
    sorted_seq: Array,
    values: Array,
    side: Literal["left", "right"] = "left",
    *,
    sorter: Array = None,
    index_dtype: Any = None,
) -> Array:
    """Find where each value would be inserted to keep a table in order.

    The order is that of `sort`: -0.0 equals 0.0, and NaN comes last. Different types are compared
    exactly. A Python float is first rounded to the other operand's float type, as in `x >= 0.7`.

    Args:
        sorted_seq: One table, `[n]`, or a table for each row, `[..., n]`, in ascending order. That
            is not checked; a table out of order gives meaningless positions from 0 to n.
        values: Of any shape for one table. Otherwise it starts with the axes of the rows.
        side: "left" counts the entries less than a value, and "right" also those equal to it.
        sorter: The positions that put `sorted_seq` in order, as `argsort` gives them. Meeting
            one that is out of range is an error.
        index_dtype: The type of the result: "int64", the default, or "int32".

    Returns:
        Positions, in the shape of `values`.

    Example:
        >>> shoal.searchsorted(np.float32([1, 2, 4]), np.float32([2, 3]), "right")
        array([2, 2])
    """
    if not isinstance(side, str) or side not in ("left", "right"):
        raise InvalidProblemError(f"side is {side!r}; it must be 'left' or 'right'")
    operands = convert_operands(sorted_seq, values, side == "right")
    given = [each.value for each in operands] + [sorter] * (sorter is not None)
    framework, (table, queries, *rest) = as_arrays(_NAMES[: len(given)], *given, exactly=True)
    table = round_weak_typed(framework, table, framework.spec(queries, "values").dtype)
    table_spec, sorter_spec = framework.spec(table, "sorted_seq"), None
    check_rank(table_spec.shape, "sorted_seq")
    queries, length = round_weak_typed(framework, queries, table_spec.dtype), table_spec.shape[-1]
    if rest:
        sorter = as_indices(framework, rest[0], sorter)
        sorter_spec = framework.spec(sorter, "sorter")
        if current_options().check_indices and sorter_spec.dtype.is_integer:
            check_range(framework, sorter, "sorter", length - 1)
    params = Search(side == "right", parse_index_dtype(index_dtype, framework.index_dtype, length))
    (positions,) = framework.apply(SEARCH, params, (table, queries, sorter), True)
    return clip_positions(
        positions, operands, length, lambda x: as_arrays(_NAMES[:2], table, x, exactly=True)[1][1]
    )


class Operand(NamedTuple):
    """Numbers that no one type holds are rounded to the other operand's, and `ends` tells how."""

    value: Any
    ends: Rounded | None = None


def convert_operands(table: Any, queries: Any, right: bool) -> tuple[Operand, Operand]:
    return (
        _operand(table, "sorted_seq", queries, "values", right),
        _operand(queries, "values", table, "sorted_seq", not right),
    )


def _operand(given: Any, name: str, other: Any, other_name: str, up: bool) -> Operand:
    if not is_literal(given):
        return Operand(given)
    dtype = _dtype_of(other, other_name)
    values = to_exact_array(given, name, dtype or FLOAT64)
    if values.dtype != object or dtype is None:
        return Operand(as_literal(require_dtype(values, name)) if values.size else given)
    ends = Rounded(
        *(x.reshape(values.shape) for x in round_directed(values.reshape(-1), dtype, up))
    )
    return Operand(as_literal(ends.values), ends)


def _dtype_of(given: Any, name: str) -> DType | None:
    if is_literal(given):
        dtype = to_exact_array(given, name).dtype
        return None if dtype.hasobject else array_dtype(dtype, name)
    framework, (array,) = as_arrays((name,), given)
    return framework.spec(array, name).dtype


def clip_positions(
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

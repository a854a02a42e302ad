"""The search that users call."""

from typing import Any, Literal

from shoal._core.dtypes import parse_index_dtype
from shoal._core.errors import InvalidProblemError
from shoal._core.options import current_options
from shoal._core.primitive import Array
from shoal._core.sizes import check_rank
from shoal._interop import as_arrays, as_indices
from shoal._ops.public import public
from shoal._ops.reading import check_range
from shoal._ops.search.literals import at_precision_of
from shoal._ops.search.op import SEARCH, Search
from shoal._ops.search.operands import clipped, operands_of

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
    operands = operands_of(sorted_seq, values, side == "right")
    given = [each.value for each in operands] + [sorter] * (sorter is not None)
    framework, (table, queries, *rest) = as_arrays(_NAMES[: len(given)], *given, exactly=True)
    table = at_precision_of(framework, table, framework.spec(queries, "values").dtype)
    table_spec = framework.spec(table, "sorted_seq")
    check_rank(table_spec.shape, "sorted_seq")
    queries, length = at_precision_of(framework, queries, table_spec.dtype), table_spec.shape[-1]
    if rest:
        sorter = as_indices(framework, rest[0], sorter)
        sorter_spec = framework.spec(sorter, "sorter")
        if current_options().check_indices and sorter_spec.dtype.is_integer:
            check_range(framework, sorter, "sorter", length - 1)
    params = Search(side == "right", parse_index_dtype(index_dtype, framework.index_dtype, length))
    (positions,) = framework.apply(SEARCH, params, (table, queries, sorter), True)
    return clipped(
        positions, operands, length, lambda x: as_arrays(_NAMES[:2], table, x, exactly=True)[1][1]
    )

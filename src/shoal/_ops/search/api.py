"""The public function `searchsorted`, and the conversion of its lists and scalars."""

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
from shoal._ops.search import literals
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
    """Find where each value would be inserted to keep a sequence sorted.

    The order is that of `sort`: -0.0 equals 0.0, and NaN comes last. Different dtypes are compared
    exactly. A Python float is first rounded to the other operand's float dtype, as in `x >= 0.7`.

    Parameters
    ----------
    sorted_seq : array of shape [n] or [*batch, n]
        One sequence, or a batch of them, in ascending order. The order is not checked: an unsorted
        sequence yields meaningless positions from 0 to n.
    values : array of shape [*batch, ...], or scalar
        The values to search for. With one sequence they may have any shape.
    side : {"left", "right"}, default "left"
        "left" finds the lower bound, which is the number of elements less than a value. "right"
        finds the upper bound, which also counts the elements equal to it.
    sorter : array of integers, optional
        The indices that sort `sorted_seq`, in its shape, as `argsort` returns them.
    index_dtype : {"int64", "int32"}, optional
        The dtype of the result. The default is int64, or int32 in JAX without x64.

    Returns
    -------
    array
        The positions, in the shape of `values`.

    Raises
    ------
    InvalidProblemError
        If `side` is unknown, the shapes do not fit, n does not fit `index_dtype`, or the search
        reads an index in `sorter` that is out of range. On a GPU that fails a device assertion.
    UnsupportedError
        If `sorter` does not have an integer dtype, or `index_dtype` is neither of the above.

    Examples
    --------
    >>> shoal.searchsorted(np.float32([1, 2, 4]), np.float32([2, 3]), "right")
    array([2, 2])
    """
    if not isinstance(side, str) or side not in ("left", "right"):
        raise InvalidProblemError(f"side is {side!r}; it must be 'left' or 'right'")
    operands = convert_operands(sorted_seq, values, side == "right")
    given = [each.value for each in operands] + [sorter] * (sorter is not None)
    framework, (seq, queries, *rest) = as_arrays(_NAMES[: len(given)], *given, exactly=True)
    seq = literals.round_weak_typed(framework, seq, framework.spec(queries, "values").dtype)
    spec = framework.spec(seq, "sorted_seq")
    check_rank(spec.shape, "sorted_seq")
    queries, length = literals.round_weak_typed(framework, queries, spec.dtype), spec.shape[-1]
    if rest:
        sorter = as_indices(framework, rest[0], sorter)
        if framework.spec(sorter, "sorter").dtype.is_integer and current_options().check_indices:
            check_range(framework, sorter, "sorter", length - 1)
    params = Search(side == "right", parse_index_dtype(index_dtype, framework.index_dtype, length))
    (positions,) = framework.apply(SEARCH, params, (seq, queries, sorter), True)
    return clip_positions(
        positions, operands, length, lambda x: as_arrays(_NAMES[:2], seq, x, exactly=True)[1][1]
    )


class Operand(NamedTuple):
    """An operand of a search. Numbers that no one dtype holds are rounded to the other's dtype."""

    value: Any
    rounding: Rounded | None = None  # which of those numbers lay beyond that dtype


def convert_operands(seq: Any, queries: Any, right: bool) -> tuple[Operand, Operand]:
    """Give lists and scalars the dtypes in which they compare exactly. Arrays pass through."""
    return (
        _convert(seq, "sorted_seq", queries, "values", right),
        _convert(queries, "values", seq, "sorted_seq", not right),
    )


def _convert(given: Any, name: str, other: Any, other_name: str, up: bool) -> Operand:
    if not literals.is_literal(given):
        return Operand(given)
    dtype = _dtype_of(other, other_name)
    values = literals.to_exact_array(given, name, dtype or FLOAT64)
    if values.dtype != object or dtype is None:
        values = literals.require_dtype(values, name)
        return Operand(literals.as_literal(values) if values.size else given)
    flat = round_directed(values.reshape(-1), dtype, up)
    rounding = Rounded(*(each.reshape(values.shape) for each in flat))
    return Operand(literals.as_literal(rounding.values), rounding)


def _dtype_of(given: Any, name: str) -> DType | None:
    if literals.is_literal(given):
        dtype = literals.to_exact_array(given, name).dtype
        return None if dtype.hasobject else array_dtype(dtype, name)
    framework, (array,) = as_arrays((name,), given)
    return framework.spec(array, name).dtype


def clip_positions(
    positions: Array, operands: tuple[Operand, Operand], length: int, adopt: Callable[[Any], Array]
) -> Array:
    """Correct the positions for numbers that lay beyond the dtype that they were rounded to.

    `adopt` converts a literal to an array of the framework and device of `positions`.
    """
    (_, seq), (_, queries) = operands
    if seq:
        shape = seq.below.shape[:-1] + (1,) * (positions.ndim + 1 - seq.below.ndim)
        limits = seq.below.sum(-1).reshape(shape), length - seq.above.sum(-1).reshape(shape)
    elif queries:
        limits = length * queries.above, length * ~queries.below
    else:
        return positions
    dtype = array_dtype(positions.dtype, "positions").name
    return positions.clip(*(adopt(literals.as_literal(np.array(x, dtype))) for x in limits))[...]

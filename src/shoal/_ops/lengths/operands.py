"""Measures segments from any form of ids, for this family's functions and for padding."""

import functools

from shoal._core.arrays import Array
from shoal._core.dtypes import INT32_COUNTER_LIMIT, DType, counter_dtype
from shoal._core.symbolic import expect_at_most
from shoal._interop.base import Framework
from shoal._ops.histogram.op import HISTOGRAM, Dimension, Histogram
from shoal._ops.lengths.op import LENGTHS, LONGEST, Form, Lengths, Longest
from shoal._ops.reading import read_largest, read_size


def count_rows(framework: Framework, params: Lengths, ids: Array) -> Array:
    """Return the result of `Lengths`, without sorting the ids."""
    form, counted = _count_plain_ids(framework, params, ids, params.dtype)
    if form == "lengths" and not params.columns:
        return counted
    return framework.apply(LENGTHS, params._replace(order=form), (counted,), True)[0]


def longest_segments(framework: Framework, params: Longest, ids: Array) -> Array:
    """Return the result of `Longest`, without sorting the ids."""
    form, counted = _count_plain_ids(framework, params, ids, counter_dtype(params.num_rows))
    return framework.apply(LONGEST, params._replace(order=form), (counted,), True)[0]


def infer_num_rows(framework: Framework, offsets: Array) -> int:
    """Return the number of rows that offsets imply.

    It reads the largest and not the last, because clamping to that would hide a final decrease.
    """
    if (size := framework.size_at_run_time(offsets)) is not None:
        return size
    read = functools.partial(_read_num_rows, framework.spec(offsets, "offsets").dtype)
    return read_size(framework, offsets, "offsets", "num_rows", read)


def _read_num_rows(dtype: DType, framework: Framework, offsets: Array) -> int:
    return max(read_largest(dtype, framework, offsets), 0)


def _count_plain_ids(
    framework: Framework, params: Lengths | Longest, ids: Array, dtype: DType
) -> tuple[Form, Array]:
    """Replace ids that would need a sort by their histogram, if its 32-bit bins can number them."""
    count = params.num_segments
    if params.order in ("offsets", "grouped") or not expect_at_most(count, INT32_COUNTER_LIMIT):
        return params.order, ids
    histogram = Histogram((Dimension(count),), count_dtype=dtype, integers=True)
    return "lengths", framework.apply(HISTOGRAM, histogram, (ids, None, None), True)[0]

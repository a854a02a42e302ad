"""Checks the arguments that the segment functions share, and moves the labelled axes.

The graphs are built for data whose labelled axes come first. A transposition of a Dask array only
makes views of its chunks.
"""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from shoal._core.arrays import Array, Spec
from shoal._core.dtypes import INT64
from shoal._core.errors import UnsupportedError
from shoal._core.options import current_options
from shoal._core.sizes import as_size, check_rank, check_result_size
from shoal._dask.graph import Function
from shoal._dask.operands import (
    as_operands,
    check_known,
    empty_like,
    infer_length,
    may_equal,
    spec_of,
    unknown_size_error,
)
from shoal._ops.grouping.api import Groups
from shoal._ops.grouping.labelled import (
    check_gathered_weights,
    labelled_axes,
    labelled_first,
    row_weight_axes,
    weighs_elements,
)
from shoal._ops.grouping.op import Order, check_ids, ids_name
from shoal._ops.grouping.operands import ids_or_offsets
from shoal._ops.linear import permute
from shoal._ops.segment.op import Reduce, infer_reduce
from shoal._ops.segment.operands import squeeze_weights

_SHARED = "data", "segment_ids", "offsets", "num_segments", "axis", "rows", "weights"


class Segments(NamedTuple):
    """The arguments of a call. In `data` and `weights`, the labelled axes come first."""

    order: Order
    num_segments: int
    data: Array
    ids: Array
    rows: Array
    weights: Array
    axes: tuple[int, ...]  # The labelled axes of the caller's data.
    options: dict[str, Any]  # The arguments that only some functions take.

    @property
    def row_shape(self) -> tuple[Any, ...]:
        """The sizes of the axes along which the rows lie. An unknown size is NaN."""
        shape = self.data.shape[: len(self.axes)] if self.rows is None else self.rows.shape
        return tuple(shape)

    @property
    def columns(self) -> tuple[int, ...]:
        return tuple(self.data.shape[len(self.axes) :])

    def restore_segments(self, result: Array, before: int = 0) -> Array:
        """Move a result's axes of segments, which follow `before` others, among its columns."""
        first_column = result.ndim - len(self.columns)
        own, columns = range(before, first_column), range(first_column, result.ndim)
        at = min(self.axes)
        return permute(result, [*range(before), *columns[:at], *own, *columns[at:]])

    def restore_rows(self, result: Array) -> Array:
        """Give a result in the shape of `data` the order of the caller's axes."""
        order = labelled_first(result.ndim, self.axes)
        return permute(result, [order.index(axis) for axis in range(result.ndim)])


def parse(given: Mapping[str, Any]) -> Segments:
    order: Order = "unsorted"
    ids = given["segment_ids"]
    if "offsets" in given:
        order, ids = ids_or_offsets(ids, given["offsets"])
    name = ids_name(order)
    arrays = {"data": given["data"], name: ids} | {x: given.get(x) for x in ("rows", "weights")}
    for argument in (name, "rows"):
        if isinstance(arrays[argument], Groups):
            raise UnsupportedError(
                f"{argument} is a Groups, which cannot be cut into chunks; pass the ids themselves"
            )
    data, ids, rows, weights = as_operands(arrays, indices=(name, "rows"))
    check_rank(shape := spec_of(data, "data").shape, "data")
    spec = spec_of(ids, name)
    is_map = ids.ndim > 1 and order != "offsets" and rows is None
    if is_map:
        check_known(ids, name)
    check_ids(Spec((ids.size,), spec.dtype) if is_map else spec, name)
    if rows is not None:
        check_ids(spec_of(rows, "rows"), "rows")
    axes = labelled_axes(given["axis"], shape, spec.shape)
    may_be_unknown = axes if len(axes) == 1 and rows is None else ()
    check_known(data, "data", (axis for axis in range(data.ndim) if axis not in may_be_unknown))
    if order == "offsets":
        check_known(ids, name)
    if (num_segments := given["num_segments"]) is None and order == "offsets":
        num_segments = max(len(ids) - 1, 0)
    elif num_segments is None:
        num_segments = infer_length(ids, name, "num_segments")
    if weights is not None and axes != (0,):
        weights = _labelled_weights(weights, shape, axes, rows)
    elif weights is not None:
        weights = squeeze_weights(weights, data.ndim)
    data = permute(data, labelled_first(data.ndim, axes))
    options = {key: value for key, value in given.items() if key not in _SHARED}
    size = as_size(num_segments, "num_segments")
    segments = Segments(order, size, data, ids, rows, weights, axes, options)
    _check_shapes(segments)
    check_result_size(Spec((size,), INT64), "num_segments", size)
    return segments


def infer_results(function: Function, segments: Segments, given_weights: Any = None) -> Any:
    """Call the function on no rows, which checks its options and gives the dtypes of its results.

    The data of that call has one labelled axis, and all its sizes are 0.
    """
    data, weights = segments.data, segments.weights

    def empty(array: Array, rank: int = 1) -> Array:
        return empty_like(data, (0,) * rank, array.dtype)

    arguments = {"data": empty(data, 1 + len(segments.columns)), "segment_ids": empty(segments.ids)}
    if segments.rows is not None:
        arguments["rows"] = empty(segments.rows)
    if weights is not None:  # A list of weights takes the dtype of the data.
        arguments["weights"] = empty(weights if hasattr(given_weights, "dtype") else data)
    inner: Function = function.__wrapped__  # type: ignore[attr-defined]
    return inner(num_segments=0, **arguments, **segments.options)


def _labelled_weights(
    weights: Array, shape: tuple[int, ...], axes: tuple[int, ...], rows: Array
) -> Array:
    """Return the weights in the shape of the labelled axes, or of the data with those in front."""
    own, labelled = spec_of(weights, "weights").shape, tuple(shape[axis] for axis in axes)
    if rows is not None:
        check_gathered_weights(own)
        return weights
    if may_equal(own, labelled):
        return weights
    if own == (math.prod(labelled),):
        return weights.reshape(labelled)
    if weighs_elements(own, shape, axes):
        return permute(weights, labelled_first(len(shape), axes))
    paired = row_weight_axes(own, shape, axes)
    weights = permute(weights, labelled_first(len(own), paired))
    weights = weights[(..., *[0] * (len(own) - len(paired)))]
    if spec_of(weights, "weights").shape == labelled:
        return weights
    if math.isnan(sum(labelled)):
        raise unknown_size_error("data", axes[0])
    return np.broadcast_to(weights, labelled)  # NumPy passes this call on to Dask or CuPy.


def _check_shapes(segments: Segments) -> None:
    """Compare the shapes as the primitive does. An unknown number of rows counts as 0."""
    rank, name = len(segments.axes), ids_name(segments.order)
    arrays = segments.data, segments.ids, segments.rows, segments.weights
    named = dict(zip(("data", name, "rows", "weights"), arrays, strict=True))
    whole = ["offsets"] if segments.rows is None else ["offsets", "data"]
    by_row = {key: array for key, array in named.items() if array is not None and key not in whole}
    unknown = any(math.isnan(sum(array.shape[:1])) for array in by_row.values())

    def flat(key: str, array: Array) -> Any:
        if array is None:
            return None
        shape, dtype, _ = spec_of(array, key)
        if not shape:
            return Spec(shape, dtype)
        size = 0 if unknown and key in by_row else math.prod(shape[:rank])
        return Spec((size, *shape[rank:]), dtype)

    if segments.weights is not None:
        check_known(segments.weights, "weights", range(1, segments.weights.ndim))
    if segments.order == "offsets" or current_options().check_indices:
        check_known_rows(segments)
    specs = [flat(key, array) for key, array in named.items()]
    infer_reduce(Reduce("sum", segments.order, segments.num_segments, 0), *specs)


def check_known_rows(segments: Segments) -> None:
    if segments.rows is not None:
        check_known(segments.rows, "rows")
    else:  # The error names an axis of the caller's data.
        check_known(segments.restore_rows(segments.data), "data")

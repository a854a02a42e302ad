"""Turns the arguments that assign rows to segments into the operands of a primitive."""

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

from shoal._core.errors import InvalidProblemError, UnsupportedError
from shoal._core.options import current_options
from shoal._core.primitive import Array, Spec
from shoal._core.sizes import as_size
from shoal._frameworks import as_indices, as_values, unify
from shoal._frameworks.base import Framework, Specs
from shoal._ops.segment.groups import Groups
from shoal._ops.segment.ids import check_range, check_values, count_segments
from shoal._ops.segment.params import Order, ids_name, per_row, rows_of
from shoal._ops.segment.shapes import check_data, check_ids

_check_data = functools.lru_cache(maxsize=1024)(check_data)


class Operands(NamedTuple):
    """`arrays` and `specs` are those of the data, the ids, the sources and the weights."""

    framework: Framework
    order: Order
    num_segments: int
    arrays: Sequence[Array]
    specs: Specs
    data: Spec


def sorted_ids(segment_ids: Any, offsets: Array) -> tuple[Order, Any]:
    """The one of the two that was given."""
    if (segment_ids is None) == (offsets is None):
        got = "neither was" if offsets is None else "both were"
        raise InvalidProblemError(f"pass one of segment_ids and offsets; {got} given")
    if isinstance(offsets, Groups):
        raise UnsupportedError("offsets is a Groups; pass that as segment_ids")
    return ("sorted", segment_ids) if offsets is None else ("offsets", offsets)


def parse(
    op: str,
    data: Array,
    order: Order,
    ids: Any,
    num_segments: int | None,
    rows: Any = None,
    weights: Array = None,
) -> Operands:
    name = ids_name(order)
    given = {"data": data, name: _array_of(ids)}
    if rows is not None:
        given["rows"] = _array_of(rows)
    if weights is not None:
        given["weights"] = weights
    framework, arrays = unify(tuple(given), *given.values())
    data_spec = framework.spec(arrays[0], "data")
    _check_data(data_spec, op)
    id_array, ids_spec = _as_ids(framework, arrays[1], ids, name)
    sources = sources_spec = weights_spec = None
    if rows is not None:
        sources, sources_spec = _as_ids(framework, arrays[2], rows, "rows")
        _check_size(rows, "rows", data_spec.shape[0], "the number of rows of data")
    if weights is not None:
        weights = _as_weights(framework, arrays[-1], weights, data_spec)
        weights_spec = framework.spec(weights, "weights")

    if num_segments is not None:
        num_segments = as_size(num_segments, "num_segments")
    if isinstance(ids, Groups):
        _check_size(ids, name, num_segments, "num_segments")
        order, num_segments = "grouped", ids.num_segments
    elif num_segments is None and order == "offsets":
        num_segments = max(ids_spec.shape[0] - 1, 0)
    elif num_segments is None:
        num_segments = count_segments(framework, id_array, ids_spec)
    if current_options().check_indices:
        limit = rows_of(data_spec, sources_spec) if order == "offsets" else num_segments - 1
        check_values(framework, per_row(id_array), op, order, limit)
        if rows is not None:
            check_range(framework, per_row(sources), "rows", data_spec.shape[0] - 1)
    arrays = arrays[0], id_array, sources, weights
    specs = data_spec, ids_spec, sources_spec, weights_spec
    return Operands(framework, order, num_segments, arrays, specs, data_spec)


def _array_of(ids: Any) -> Array:
    return ids._grouped if isinstance(ids, Groups) else ids


def _as_ids(framework: Framework, array: Array, given: Any, name: str) -> tuple[Array, Spec]:
    if isinstance(given, Groups):
        return array, framework.spec(array, name)
    array = as_indices(framework, array, given)
    check_ids(spec := framework.spec(array, name), name)
    return array, spec


def _as_weights(framework: Framework, array: Array, given: Any, data: Spec) -> Array:
    if data.dtype.kind == "bool":
        raise UnsupportedError("data has type bool; weights need numbers, so cast it to an integer")
    return as_values(framework, array, given, data.dtype, "weights")


def _check_size(ids: Any, name: str, size: int | None, what: str) -> None:
    if isinstance(ids, Groups) and size not in (None, ids.num_segments):
        raise InvalidProblemError(
            f"{name} was grouped into {ids.num_segments} segments, but {what} is {size}; "
            "pass that to group"
        )

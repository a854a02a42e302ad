"""The segment reductions that users call."""

import functools
from typing import Any, NamedTuple

from shoal._core.dtypes import INT64, DType, position_dtype, scalar_bits
from shoal._core.errors import InvalidProblemError, public
from shoal._core.options import as_switch, current_options
from shoal._core.primitive import Array, Spec
from shoal._core.sizes import as_size
from shoal._frameworks import unify
from shoal._frameworks.base import Framework
from shoal._ops.results import ValuesAndIndices
from shoal._ops.segment.ids import check_values, count_segments
from shoal._ops.segment.params import Op, Order, Reduce, ids_name
from shoal._ops.segment.primitives import REDUCE, check_data, check_ids


class _Extremum(NamedTuple):
    """The arguments that only a maximum or a minimum takes."""

    fill_value: float
    return_indices: bool
    index_dtype: Any

    def parse(self, framework: Framework, data: Spec) -> tuple[int, DType | None]:
        fill = scalar_bits(self.fill_value, data.dtype, "fill_value")
        wanted = as_switch(self.return_indices, "return_indices")
        positions = position_dtype(self.index_dtype, framework.index_dtype, wanted * data.shape[0])
        return fill, positions if wanted else None


def _reduce(
    op: Op,
    order: Order,
    data: Array,
    given_ids: Array,
    num_segments: int | None,
    deterministic: bool | None,
    extremum: _Extremum | None = None,
) -> Array:
    name = ids_name(order)
    framework, (data, ids) = unify(("data", name), data, given_ids)
    if ids is not given_ids and 0 in ids.shape:  # an empty list has no type of its own
        ids = framework.cast(ids, INT64)
    specs = data_spec, ids_spec = framework.spec(data, "data"), framework.spec(ids, name)
    fill, positions = _check(op, order, specs), None
    if extremum:
        fill, positions = extremum.parse(framework, data_spec)
    if deterministic is not True:
        deterministic = framework.deterministic(deterministic)

    if num_segments is not None:
        num_segments = as_size(num_segments, "num_segments")
    elif order == "offsets":
        num_segments = max(ids_spec.shape[0] - 1, 0)
    else:
        num_segments = count_segments(framework, ids, ids_spec)
    params = Reduce(op, order, num_segments, fill, positions)
    if current_options().check_indices:
        check_values(framework, ids, params, data_spec.shape[0])
    outputs = framework.apply(REDUCE, params, (data, ids), specs, deterministic)
    return ValuesAndIndices(*outputs) if positions else outputs[0]


@functools.lru_cache(maxsize=1024)
def _check(op: Op, order: Order, specs: tuple[Spec, Spec]) -> int:
    """Check the operands, and give the bits of an empty segment's usual result."""
    data, ids = specs
    check_data(data, op)
    check_ids(ids, order)
    return scalar_bits(int(op == "prod"), data.dtype, "data")


def _sorted(
    op: Op,
    data: Array,
    ids: Array,
    num_segments: int | None,
    offsets: Array,
    extremum: _Extremum | None = None,
) -> Array:
    if (ids is None) == (offsets is None):
        got = "neither was" if ids is None else "both were"
        raise InvalidProblemError(f"pass one of segment_ids and offsets; {got} given")
    if ids is None:
        return _reduce(op, "offsets", data, offsets, num_segments, True, extremum)
    return _reduce(op, "sorted", data, ids, num_segments, True, extremum)


@public
def segment_sum(
    data: Array,
    segment_ids: Array = None,
    num_segments: int | None = None,
    *,
    offsets: Array = None,
) -> Array:
    """Sum the rows of each segment. An empty segment gives 0, and integers wrap.

    Every run gives the same bits. If the ids or offsets decrease, the CPU raises; the GPU, which
    cannot raise without synchronising, returns NaN.

    Args:
        data: The rows, `[N, ...]`.
        segment_ids: The segment of each row, `[N]`, in non-decreasing order. A row whose id is
            negative, or `num_segments` or more, is skipped.
        num_segments: S. If omitted it is the greatest id plus one, and reading that synchronises.
        offsets: In place of `segment_ids`, the S + 1 boundaries between segments. Rows outside
            them are skipped.

    Returns:
        `[S, ...]`, of the same kind, type and device as `data`.
    """
    return _sorted("sum", data, segment_ids, num_segments, offsets)


@public
def segment_mean(
    data: Array,
    segment_ids: Array = None,
    num_segments: int | None = None,
    *,
    offsets: Array = None,
) -> Array:
    """Average the floating-point rows of each segment; 0 if it is empty. See `segment_sum`."""
    return _sorted("mean", data, segment_ids, num_segments, offsets)


@public
def segment_prod(
    data: Array,
    segment_ids: Array = None,
    num_segments: int | None = None,
    *,
    offsets: Array = None,
) -> Array:
    """Multiply the rows of each segment; 1 if it is empty. See `segment_sum`."""
    return _sorted("prod", data, segment_ids, num_segments, offsets)


@public
def segment_max(
    data: Array,
    segment_ids: Array = None,
    num_segments: int | None = None,
    *,
    offsets: Array = None,
    fill_value: float = 0,
    return_indices: bool = False,
    index_dtype: Any = None,
) -> Array:
    """The greatest value of each column of each segment, or NaN if it holds one.

    The first occurrence wins a tie and takes the whole gradient. See `segment_sum` for the
    arguments that they share.

    Args:
        fill_value: What an empty segment gives.
        return_indices: Return the named tuple `(values, indices)`, with the row of `data` that
            each value came from. An empty segment reports N.
        index_dtype: The type of `indices`: "int64", the default, or "int32".
    """
    extremum = _Extremum(fill_value, return_indices, index_dtype)
    return _sorted("max", data, segment_ids, num_segments, offsets, extremum)


@public
def segment_min(
    data: Array,
    segment_ids: Array = None,
    num_segments: int | None = None,
    *,
    offsets: Array = None,
    fill_value: float = 0,
    return_indices: bool = False,
    index_dtype: Any = None,
) -> Array:
    """The least value of each column of each segment, or NaN if it holds one. See `segment_max`."""
    extremum = _Extremum(fill_value, return_indices, index_dtype)
    return _sorted("min", data, segment_ids, num_segments, offsets, extremum)


@public
def unsorted_segment_sum(
    data: Array,
    segment_ids: Array,
    num_segments: int | None = None,
    *,
    deterministic: bool | None = None,
) -> Array:
    """`segment_sum` for ids in any order.

    Args:
        deterministic: True gives the same bits on every run, also in the gradient. None takes the
            fastest kernel, unless `shoal.options` or `torch.use_deterministic_algorithms` asks
            for determinism.
    """
    return _reduce("sum", "unsorted", data, segment_ids, num_segments, deterministic)


@public
def unsorted_segment_mean(
    data: Array,
    segment_ids: Array,
    num_segments: int | None = None,
    *,
    deterministic: bool | None = None,
) -> Array:
    """`segment_mean` for ids in any order. See `unsorted_segment_sum`."""
    return _reduce("mean", "unsorted", data, segment_ids, num_segments, deterministic)


@public
def unsorted_segment_prod(
    data: Array,
    segment_ids: Array,
    num_segments: int | None = None,
    *,
    deterministic: bool | None = None,
) -> Array:
    """`segment_prod` for ids in any order. See `unsorted_segment_sum`."""
    return _reduce("prod", "unsorted", data, segment_ids, num_segments, deterministic)


@public
def unsorted_segment_max(
    data: Array,
    segment_ids: Array,
    num_segments: int | None = None,
    *,
    deterministic: bool | None = None,
    fill_value: float = 0,
    return_indices: bool = False,
    index_dtype: Any = None,
) -> Array:
    """`segment_max` for ids in any order. See `unsorted_segment_sum`."""
    extremum = _Extremum(fill_value, return_indices, index_dtype)
    return _reduce("max", "unsorted", data, segment_ids, num_segments, deterministic, extremum)


@public
def unsorted_segment_min(
    data: Array,
    segment_ids: Array,
    num_segments: int | None = None,
    *,
    deterministic: bool | None = None,
    fill_value: float = 0,
    return_indices: bool = False,
    index_dtype: Any = None,
) -> Array:
    """`segment_min` for ids in any order. See `unsorted_segment_sum`."""
    extremum = _Extremum(fill_value, return_indices, index_dtype)
    return _reduce("min", "unsorted", data, segment_ids, num_segments, deterministic, extremum)

"""One chunk of a reduction's operands: its checks, and the primitives that run on it."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from shoal._core.arrays import Array, Arrays, Spec
from shoal._core.dtypes import DTYPES, FLOAT64, INT64, DType, scalar_bits
from shoal._core.errors import prefix_errors
from shoal._core.options import current_options
from shoal._core.primitive import Primitive
from shoal._dask.operands import array_module, check_id_range, framework_for
from shoal._interop import as_values
from shoal._interop.base import Framework
from shoal._ops.grouping.op import Order, check_ids, decreasing_offsets, ids_name
from shoal._ops.reading import first_true
from shoal._ops.search.api import searchsorted
from shoal._ops.segment.op import REDUCE, Op, Reduce
from shoal._ops.statistics.op import STATISTIC, Statistic


class Problem(NamedTuple):
    """The arguments of every task.

    Dtypes are held by name, because a `DType` that is sent to a worker would lose its identity.
    """

    name: str  # The public function, for error messages.
    op: str
    order: Order
    num_segments: int
    row_shape: tuple[int, ...]  # The sizes of the leading axes, which hold the rows. 0 if unknown.
    data_dtype: str  # As the Dask array declares it.
    weights_dtype: str | None
    dtype: str  # The output's.
    fill: int  # The bits of an empty segment's value.
    index_dtype: str | None  # None unless indices are returned.
    skip_nan: bool
    correction: int
    deterministic: bool

    @property
    def num_rows(self) -> int:
        return math.prod(self.row_shape)

    @property
    def result(self) -> DType:
        return DTYPES[self.dtype]


class Chunk(NamedTuple):
    """Contiguous operands with one axis of rows, and ids or offsets relative to `segments`."""

    problem: Problem
    spans: Sequence[slice]  # Where the rows lie in the whole array.
    segments: range
    data: Array
    ids: Array
    rows: Array
    weights: Array

    @property
    def framework(self) -> Framework:
        return framework_for(self.data)

    @property
    def inputs(self) -> tuple[Array, ...]:
        return self.data, self.ids, self.rows, self.weights

    def apply(self, primitive: Primitive, params: Any, *inputs: Array) -> Arrays:
        return self.framework.apply(primitive, params, inputs, self.problem.deterministic)

    def params(self, op: Op, dtype: DType, index: DType | None = None) -> Reduce:
        order, fill = self.problem.order, scalar_bits(int(op == "prod"), dtype, "data")
        return Reduce(op, order, len(self.segments), fill, index, dtype, self.problem.skip_nan)

    def reduce(self, op: Op, dtype: DType, index: DType | None = None) -> Arrays:
        """Reduce to `dtype`. An empty segment gets 0, or 1 in a product."""
        return self.apply(REDUCE, self.params(op, dtype, index), *self.inputs)

    def statistic(self, op: Any, fill: float = 0) -> Array:
        """Return a statistic of float64 data."""
        order, bits = self.problem.order, scalar_bits(fill, FLOAT64, "data")
        params = Statistic(op, order, len(self.segments), bits, skip_nan=self.problem.skip_nan)
        return self.apply(STATISTIC, params, self.data, self.ids)[0]

    def counts(self) -> Array:
        """Return the number of valid elements, in a shape that broadcasts over the columns."""
        if self.problem.skip_nan:
            return self._replace(weights=None).reduce("count", INT64)[0]
        spec = Spec((len(self.data),), DTYPES["bool"])
        ones = self.framework.ones(spec, self.framework.device(self.data))
        return self.by_row(self._replace(data=ones, weights=None).reduce("sum", INT64)[0])

    def by_row(self, array: Array) -> Array:
        """Append the axes that `array` lacks to broadcast over the columns."""
        return array.reshape((*array.shape, *[1] * (self.data.ndim - array.ndim)))

    def locate(self, positions: Array) -> Array:
        """Convert row numbers in this chunk to row numbers in the whole array."""
        return _locate(self.problem, self.spans, positions.astype("int64", copy=False))


def open_chunk(
    problem: Problem, spans: Sequence[slice], data: Array, ids: Array, rows: Array, weights: Array
) -> Chunk:
    """Check the blocks of a task, and prepare them for the primitives."""
    rank = len(problem.row_shape)
    spans, ids = spans[:rank], ids.reshape(-1)
    data = _as_rows(data, rank, problem.data_dtype, "data")
    weights = _as_rows(weights, rank, problem.weights_dtype, "weights")
    for name, block in (("a chunk of segment_ids", ids), ("a chunk of rows", rows)):
        if block is not None:
            check_ids(framework_for(block).spec(block, name), name)
    if current_options().check_indices:
        if problem.order != "offsets":
            _check_range(problem, spans, ids, "segment_ids", problem.num_segments - 1)
        if rows is not None:
            _check_range(problem, spans, rows, "rows", len(data) - 1)
    segments, ids = _segment_range(problem, ids, spans[0])
    return Chunk(problem, spans, segments, data, ids, rows, weights)


def _as_rows(block: Array, rank: int, dtype: str | None, name: str) -> Array:
    """Merge the first `rank` axes, and cast to the declared dtype, which Dask does not enforce."""
    if dtype is None:
        return None
    block = as_values(framework_for(block), block, block, DTYPES[dtype], f"a chunk of {name}")
    shape = math.prod(block.shape[:rank]), *block.shape[rank:]
    return array_module(block).ascontiguousarray(block).reshape(shape)


def _locate(problem: Problem, spans: Sequence[slice], positions: Any) -> Any:
    within, stride = 0, 1
    for span, size in zip(spans[:0:-1], problem.row_shape[:0:-1], strict=True):
        positions, at = divmod(positions, max(span.stop - span.start, 1))
        within, stride = within + (at + span.start) * stride, stride * size
    return (positions + spans[0].start) * stride + within


def _check_range(
    problem: Problem, spans: Sequence[slice], ids: Array, name: str, limit: int
) -> None:
    if (at := first_true(framework_for(ids), (ids < 0) | (ids > np.int64(limit)))) is not None:
        check_id_range(ids[at : at + 1], _locate(problem, spans, at), name, limit)


def check_segments(problem: Problem, ids: Array) -> None:
    """Raise if offsets decrease, or under `check_indices` if any value is out of range."""
    by_offsets = problem.order == "offsets"
    if current_options().check_indices:
        limit = problem.num_rows if by_offsets else problem.num_segments - 1
        check_id_range(ids, 0, ids_name(problem.order), limit)
    if by_offsets:
        clamped = _clamped(problem, ids)
        if (at := first_true(framework_for(ids), clamped[1:] < clamped[:-1])) is not None:
            raise decreasing_offsets(at + 1, ids[at + 1].item(), ids[at].item())


def _clamped(problem: Problem, offsets: Array) -> Array:
    xp, end = array_module(offsets), np.int64(problem.num_rows)
    return xp.where(offsets > end, end, xp.maximum(offsets.astype("int64"), 0))


def checked_offsets(problem: Problem, offsets: Array) -> Array:
    """Check the offsets, and return them clamped and as int64."""
    with prefix_errors(problem.name):
        check_segments(problem, offsets)
    return _clamped(problem, offsets)


def _segment_range(problem: Problem, ids: Array, span: slice) -> tuple[range, Array]:
    """Return the segments that the rows in `span` reach, and ids or offsets relative to them."""
    if problem.order == "unsorted":
        return range(problem.num_segments), ids
    if problem.order == "offsets":
        begun, ended = searchsorted(ids, [span.start + 1, span.stop]).tolist()
        start = max(begun - 1, 0)
        offsets = array_module(ids).clip(ids[start : max(ended, start) + 1], span.start, span.stop)
        return range(start, start + len(offsets) - 1), offsets - span.start
    # If the cast or the subtraction wraps an id, it was out of range and still is.
    ids = ids.astype("int64", copy=False)
    reached = _extent(ids)
    if reached.start < 0 or reached.stop > problem.num_segments:
        reached = _extent(ids[(ids >= 0) & (ids < problem.num_segments)])
    return reached, ids - reached.start


def _extent(ids: Array) -> range:
    return range(int(ids.min()), int(ids.max()) + 1) if len(ids) else range(0)

"""The templates of the plans that sort or select within segments, and of their backward plans."""

from typing import Any, TypeVar

from shoal._core.arrays import Array
from shoal._core.dtypes import INT32, parse_dtype, scalar_bits
from shoal._core.errors import InvalidProblemError
from shoal._core.primitive import Call
from shoal._core.sizes import SIZE_LIMIT
from shoal._ops.segment_sort import op
from shoal._plans.fields import Args, Descriptor, DTypeLike, parameter, reads, writes
from shoal._plans.plan import ArgsT, Arrays, Example, Plan

_INPUT_SHAPE = "(num_inputs, embedding_dim)"
_OUTPUT_SHAPE = "({plan._leading}, embedding_dim)"


def _check_memory(name: str, value: int, elements: int) -> None:
    if 8 * elements >= SIZE_LIMIT:
        raise InvalidProblemError(f"{name} is {value}; no memory holds {elements} elements")


class _Rows(Descriptor):
    num_inputs: int = parameter("Number of input rows.", overflow="int32 indices reach only")
    embedding_dim: int = parameter("Number of elements in a row. Each column is ordered alone.")

    def _check(self) -> None:
        _check_memory("embedding_dim", self.embedding_dim, self.num_inputs * self.embedding_dim)


class _Segments(_Rows):
    num_segments: int = parameter("Number of segments.")


class SortDescriptor(_Segments):
    descending: bool = parameter("Whether the largest element comes first.", default=False)
    element: DTypeLike = "float32"


class SortBackwardDescriptor(_Rows):
    element: DTypeLike = "float32"


class _TopkSegments(_Segments):
    k: int = parameter("Number of places for each segment. It may exceed a segment's length.")

    def _check(self) -> None:
        super()._check()
        _check_memory("k", self.k, self.num_segments * self.k * self.embedding_dim)


class TopkDescriptor(_TopkSegments):
    largest: bool = parameter("Whether to keep the largest elements.", default=True)
    fill_value: Any = parameter("The value of a place that its segment cannot fill.", default=0)
    element: DTypeLike = "float32"

    def _check(self) -> None:
        super()._check()
        self._fill_bits()

    def _fill_bits(self) -> int:
        return scalar_bits(self.fill_value, parse_dtype(self.element, "element"), "fill_value")


class TopkBackwardDescriptor(_TopkSegments):
    element: DTypeLike = "float32"


class ArgsortArgs(Args):
    input: Array = reads(_INPUT_SHAPE, "The rows.")
    segment_ids: Array = reads(
        "(num_inputs,)",
        "The segment of each row, in any order. One out of range skips it.",
        "index",
    )
    indices: Array = writes(_OUTPUT_SHAPE, "The row of `input` that each result is from.", "int32")


class ForwardArgs(ArgsortArgs):
    values: Array = writes(_OUTPUT_SHAPE, "The elements in those rows, in sorted order.")


class BackwardArgs(Args):
    dy: Array = reads(_OUTPUT_SHAPE, "The gradient of the forward pass's `values`.")
    indices: Array = reads(
        _OUTPUT_SHAPE, "Their rows, distinct in each column. Any out of range is skipped.", "index"
    )
    dx: Array = writes(_INPUT_SHAPE, "The gradient of the input.")


_RowsT = TypeVar("_RowsT", bound=_Rows)
_EXAMPLE = {"input": [[7], [5], [6]], "segment_ids": [0, 1, 0]}
_SORTED_ROWS, _TOP_ROWS = [[2], [0], [1]], [[[0], [2]], [[1], [3]]]


class _OrderingPlan(Plan[_RowsT, ArgsT]):
    _category = "segment_sort"
    _leading = "num_inputs"  # The sizes of the forward pass's outputs, before their columns.


class _SortPlan(_OrderingPlan[SortDescriptor, ArgsT]):
    def _compute(self, call: Call, inputs: Arrays) -> Arrays:
        sizes, has_values = self._descriptor, "values" in self._operands
        params = op.SegmentSort("unsorted", sizes.num_segments, sizes.descending, INT32, has_values)
        outputs = call(op.SEGMENT_SORT, params, inputs["input"], inputs["segment_ids"])
        return dict(
            zip(("values", "indices") if has_values else ("indices",), outputs, strict=True)
        )


class _BackwardPlan(_OrderingPlan[_RowsT, BackwardArgs]):
    def _compute(self, call: Call, inputs: Arrays) -> Arrays:
        dy = inputs["dy"]
        params = op.PutElements(self._descriptor.num_inputs, len(dy.spec.shape) - 1)
        return {"dx": call(op.PUT_ELEMENTS, params, dy, inputs["indices"], None, None)[0]}


class SortPlan(_SortPlan[ForwardArgs]):
    """Sort each column by segment and then by value, as `shoal.segment_sort` does.

    The skipped rows come last, in their original order.
    """

    _example = Example(
        SortDescriptor(3, 1, 2), **_EXAMPLE, values=[[6], [7], [5]], indices=_SORTED_ROWS
    )


class SortBackwardPlan(_BackwardPlan[SortBackwardDescriptor]):
    """Compute the gradient of `SegmentSortPlan`, for floats."""

    _example = Example(
        SortBackwardDescriptor(3, 1), dy=[[1], [2], [3]], indices=_SORTED_ROWS, dx=[[2], [3], [1]]
    )


class ArgsortPlan(_SortPlan[ArgsortArgs]):
    """Find the rows that sort each column by segment and value, as `shoal.segment_argsort` does."""

    _example = Example(SortDescriptor(3, 1, 2), **_EXAMPLE, indices=_SORTED_ROWS)


class TopkPlan(_OrderingPlan[TopkDescriptor, ForwardArgs]):
    """Find the `k` largest or smallest elements of each segment, as `shoal.segment_topk` does.

    A place that its segment cannot fill gets `fill_value`, and the index `num_inputs`.
    """

    _leading = "num_segments, k"
    _example = Example(
        TopkDescriptor(3, 1, 2, 2), **_EXAMPLE, values=[[[7], [6]], [[5], [0]]], indices=_TOP_ROWS
    )

    def _compute(self, call: Call, inputs: Arrays) -> Arrays:
        sizes, fill = self._descriptor, self._descriptor._fill_bits()
        params = op.SegmentTopK("unsorted", sizes.num_segments, sizes.largest, INT32, sizes.k, fill)
        values, indices = call(op.SEGMENT_TOPK, params, inputs["input"], inputs["segment_ids"])
        return {"values": values, "indices": indices}


class TopkBackwardPlan(_BackwardPlan[TopkBackwardDescriptor]):
    """Compute the gradient of `SegmentTopkPlan`, for floats."""

    _leading = "num_segments, k"
    _example = Example(
        TopkBackwardDescriptor(3, 1, 2, 2),
        dy=[[[1], [2]], [[3], [4]]],
        indices=_TOP_ROWS,
        dx=[[1], [3], [2]],
    )

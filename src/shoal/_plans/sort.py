"""The templates of the plans that sort or select within slices, and of their backward plans."""

from typing import TypeVar

from shoal._core.arrays import Array
from shoal._core.dtypes import INT32, INT32_MAX
from shoal._core.errors import InvalidProblemError
from shoal._core.primitive import Call
from shoal._core.sizes import SIZE_LIMIT
from shoal._ops.indexing.op import PUT, Put
from shoal._ops.sort.op import SORT, Sort, check_k
from shoal._plans.fields import Args, Descriptor, DTypeLike, parameter, reads, writes
from shoal._plans.plan import ArgsT, Arrays, Example, Plan

_OUTPUT_SHAPE = "(batch, {plan._kept})"


class _Slices(Descriptor):
    batch: int = parameter("Number of slices.")
    row_len: int = parameter("Length of each slice, at most 2^31.")

    def _check(self) -> None:
        if self.row_len > INT32_MAX + 1:
            raise InvalidProblemError(
                f"row_len is {self.row_len}; int32 indices reach only rows of 2^31"
            )
        if 8 * self.batch * self.row_len >= SIZE_LIMIT:
            raise InvalidProblemError(f"batch is {self.batch}; no memory holds that many rows")


class SortDescriptor(_Slices):
    descending: bool = parameter("Whether the largest element comes first.", default=False)
    element: DTypeLike = "float32"


class SortBackwardDescriptor(_Slices):
    element: DTypeLike = "float32"


class _TopkSlices(_Slices):
    k: int = parameter("Number of elements to keep in each slice, at most `row_len`.")

    def _check(self) -> None:
        super()._check()
        check_k(self.k, self.row_len, 0)


class TopkDescriptor(_TopkSlices):
    largest: bool = parameter("Whether to keep the largest elements.", default=True)
    element: DTypeLike = "float32"


class TopkBackwardDescriptor(_TopkSlices):
    element: DTypeLike = "float32"


class KthvalueDescriptor(_Slices):
    k: int = parameter("The rank of the element, from 1 for the smallest to `row_len`.")
    element: DTypeLike = "float32"

    def _check(self) -> None:
        super()._check()
        check_k(self.k, self.row_len, 1)


class ArgsortArgs(Args):
    input: Array = reads("(batch, row_len)", "The slices.")
    indices: Array = writes(_OUTPUT_SHAPE, "The position of each result in its slice.", "int32")


class ForwardArgs(ArgsortArgs):
    values: Array = writes(_OUTPUT_SHAPE, "The elements at those positions, in sorted order.")


class BackwardArgs(Args):
    dy: Array = reads(_OUTPUT_SHAPE, "The gradient of the forward pass's `values`.")
    indices: Array = reads(_OUTPUT_SHAPE, "Their positions. Any out of range is skipped.", "index")
    dx: Array = writes("(batch, row_len)", "The gradient of the input.")


_SlicesT = TypeVar("_SlicesT", bound=_Slices)
_SLICE = [[7, 5, 6]]


class _SlicesPlan(Plan[_SlicesT, ArgsT]):
    _category = "sort"
    _kept = "row_len"  # The length of each slice of the forward pass's outputs.


class _BackwardPlan(_SlicesPlan[_SlicesT, BackwardArgs]):
    def _compute(self, call: Call, inputs: Arrays) -> Arrays:
        return {"dx": call(PUT, Put(self._descriptor.row_len), inputs["dy"], inputs["indices"])[0]}


def _sort(call: Call, inputs: Arrays, params: Sort) -> Arrays:
    names = ("values", "indices") if params.values else ("indices",)
    return dict(zip(names, call(SORT, params, inputs["input"]), strict=True))


class SortPlan(_SlicesPlan[SortDescriptor, ForwardArgs]):
    """Sort each slice, as `shoal.sort` does.

    `SortPlan` and `MsortPlan` run the same kernels, and both are stable.
    """

    _example = Example(SortDescriptor(1, 3), input=_SLICE, values=[[5, 6, 7]], indices=[[1, 2, 0]])

    def _compute(self, call: Call, inputs: Arrays) -> Arrays:
        return _sort(call, inputs, Sort(self._descriptor.descending, INT32))


class SortBackwardPlan(_BackwardPlan[SortBackwardDescriptor]):
    """Compute the gradient of a sort of floats."""

    _example = Example(
        SortBackwardDescriptor(1, 3), dy=[[1, 2, 3]], indices=[[1, 2, 0]], dx=[[3, 1, 2]]
    )


class ArgsortPlan(_SlicesPlan[SortDescriptor, ArgsortArgs]):
    """Find the positions that sort each slice stably, as `shoal.argsort` does."""

    _example = Example(SortDescriptor(1, 3), input=_SLICE, indices=[[1, 2, 0]])

    def _compute(self, call: Call, inputs: Arrays) -> Arrays:
        return _sort(call, inputs, Sort(self._descriptor.descending, INT32, values=False))


class TopkPlan(_SlicesPlan[TopkDescriptor, ForwardArgs]):
    """Find the `k` largest or smallest elements of each slice, as `shoal.topk` does."""

    _kept = "k"
    _example = Example(TopkDescriptor(1, 3, 2), input=_SLICE, values=[[7, 6]], indices=[[0, 2]])

    def _compute(self, call: Call, inputs: Arrays) -> Arrays:
        return _sort(call, inputs, Sort(self._descriptor.largest, INT32, k=self._descriptor.k))


class TopkBackwardPlan(_BackwardPlan[TopkBackwardDescriptor]):
    """Compute the gradient of `TopkPlan`, for floats."""

    _kept = "k"
    _example = Example(
        TopkBackwardDescriptor(1, 3, 2), dy=[[1, 2]], indices=[[0, 2]], dx=[[1, 0, 2]]
    )


class KthvaluePlan(_SlicesPlan[KthvalueDescriptor, ForwardArgs]):
    """Find the `k`-th smallest element of each slice, as `shoal.kthvalue` does."""

    _kept = "1"
    _example = Example(KthvalueDescriptor(1, 3, 2), input=_SLICE, values=[[6]], indices=[[2]])

    def _compute(self, call: Call, inputs: Arrays) -> Arrays:
        return _sort(call, inputs, Sort(False, INT32, k=self._descriptor.k, kth_only=True))


class KthvalueBackwardPlan(_BackwardPlan[KthvalueDescriptor]):
    """Compute the gradient of `KthvaluePlan`, for floats."""

    _kept = "1"
    _example = Example(KthvalueDescriptor(1, 3, 2), dy=[[1]], indices=[[2]], dx=[[0, 0, 1]])

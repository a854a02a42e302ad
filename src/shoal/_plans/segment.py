"""The templates of the segment plans. A plan's name sets its reduction and its order of ids."""

from typing import Any, TypeVar

from shoal._core.arrays import Array
from shoal._core.primitive import Call
from shoal._ops.grouping.op import Order
from shoal._ops.missing import fill_bits, skips
from shoal._ops.segment import op
from shoal._plans.fields import Args, Descriptor, DTypeLike, parameter, reads, writes
from shoal._plans.plan import ArgsT, Arrays, Example, Plan

_INPUT_SHAPE = "(num_inputs, embedding_dim)"
_OUTPUT_SHAPE = "(num_segments, embedding_dim)"
_IDS = "The segment of each row. A row whose id is out of range is skipped."


class SegmentDescriptor(Descriptor):
    num_inputs: int = parameter("Number of input rows.")
    embedding_dim: int = parameter("Number of elements in a row.")
    num_segments: int = parameter("Number of segments.")
    element: DTypeLike = "float32"


class ForwardDescriptor(SegmentDescriptor):
    skip_nan: bool = parameter("Whether elements that are NaN are left out.", default=False)
    fill_value: Any = parameter("The value of an empty segment, as in the function.", default=None)


DescriptorT = TypeVar("DescriptorT", bound=SegmentDescriptor)


class ForwardArgs(Args):
    input: Array = reads(_INPUT_SHAPE, "The rows to reduce.")
    segment_ids: Array = reads("(num_inputs,)", _IDS, "index")
    output: Array = writes(_OUTPUT_SHAPE, "The reduction of each segment.")


class BackwardArgs(Args):
    d_output: Array = reads(_OUTPUT_SHAPE, "The gradient of the output.")
    segment_ids: Array = reads("(num_inputs,)", _IDS, "index")
    d_input: Array = writes(_INPUT_SHAPE, "The gradient of the input.")


class ExtremumBackwardArgs(BackwardArgs):
    input: Array = reads(_INPUT_SHAPE, "The input of the forward pass.")


class ProdBackwardArgs(ExtremumBackwardArgs):
    output: Array = reads(_OUTPUT_SHAPE, "The output of the forward pass. Its values are not read.")


# In the example, only the first segment, of the rows 2 and 4, tells the reductions apart.
_FIRST_OUTPUT = {"sum": 6, "mean": 3, "max": 4, "min": 2, "prod": 8}
_FIRST_GRADIENT = {"sum": (2, 2), "mean": (1, 1), "max": (0, 2), "min": (2, 0), "prod": (8, 4)}


class _SegmentPlan(Plan[DescriptorT, ArgsT]):
    _category = "segment"
    _example = Example(
        SegmentDescriptor(num_inputs=3, embedding_dim=1, num_segments=2),
        input=[[2], [4], [5]],
        segment_ids=[0, 0, 1],
        output={name: [[first], [5]] for name, first in _FIRST_OUTPUT.items()},
        d_output=[[2], [3]],
        d_input={name: [[a], [b], [3]] for name, (a, b) in _FIRST_GRADIENT.items()},
    )

    def _params(self, skip_nan: bool = False, fill_value: Any = None) -> op.Reduce:
        order: Order = "unsorted" if self._op.startswith("unsorted") else "sorted"
        fill = fill_bits(fill_value, skip_nan, self._element, op.IDENTITIES.get(self._variant))
        skipping, num_segments = skips(skip_nan, self._element), self._descriptor.num_segments
        return op.Reduce(self._variant, order, num_segments, fill, skip_nan=skipping)


class ForwardPlan(_SegmentPlan[ForwardDescriptor, ForwardArgs]):
    """Reduce the rows of each segment, as `shoal.{plan._function}` does.

    The output has the dtype `element`, in which integer sums and products wrap. A plan for sorted
    ids is also correct for unsorted ones, unless `max_workspace_bytes` leaves it no room to sort
    them. The backward plans give the gradient without `skip_nan`.
    """

    def _compute(self, call: Call, inputs: Arrays) -> Arrays:
        data, ids = inputs["input"], inputs["segment_ids"]
        op.check_same_dtype(data.spec, self._variant, "element")
        params = self._params(self._descriptor.skip_nan, self._descriptor.fill_value)
        return {"output": call(op.REDUCE, params, data, ids, None, None)[0]}


class BackwardPlan(_SegmentPlan[SegmentDescriptor, BackwardArgs]):
    """Compute the gradient of `shoal.{plan._function}`, for floats."""

    def _compute(self, call: Call, inputs: Arrays) -> Arrays:
        ids, d_output, order = inputs["segment_ids"], inputs["d_output"], self._params().order
        params = op.Broadcast(order, self._descriptor.num_inputs, mean=self._variant == "mean")
        return {"d_input": call(op.BROADCAST, params, d_output, ids, None, None)[0]}


class ExtremumBackwardPlan(_SegmentPlan[SegmentDescriptor, ExtremumBackwardArgs]):
    """Compute the gradient of `shoal.{plan._function}`, for floats.

    If several rows tie, the first one gets the whole gradient.
    """

    def _compute(self, call: Call, inputs: Arrays) -> Arrays:
        data, ids, d_output = inputs["input"], inputs["segment_ids"], inputs["d_output"]
        # Repeat the forward pass to find the row of each extremum.
        forward = op.with_positions(self._params(), data.spec, ids.spec, None)
        _, positions = call(op.REDUCE, forward, data, ids, None, None)
        params = op.Broadcast(forward.order, self._descriptor.num_inputs)
        return {"d_input": call(op.BROADCAST, params, d_output, ids, positions, None)[0]}


class ProdBackwardPlan(_SegmentPlan[SegmentDescriptor, ProdBackwardArgs]):
    """Compute the gradient of `shoal.{plan._function}`, for floats.

    It multiplies the other factors and never divides the output, so zeros are handled exactly.
    """

    def _compute(self, call: Call, inputs: Arrays) -> Arrays:
        data, ids, d_output = inputs["input"], inputs["segment_ids"], inputs["d_output"]
        params = op.ExclusiveProduct(self._params().order, self._descriptor.num_segments)
        return {"d_input": call(op.EXCLUSIVE_PRODUCT, params, data, ids, d_output, None, None)[0]}

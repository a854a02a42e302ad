"""The templates of the segment plans. Their tags are the reduction and the order of the ids."""

from typing import Generic, TypeVar

from shoal._core.arrays import Array
from shoal._core.dtypes import scalar_bits
from shoal._core.primitive import Call
from shoal._ops.segment.op import (
    BROADCAST,
    EXCLUSIVE_PRODUCT,
    REDUCE,
    Broadcast,
    ExclusiveProduct,
    Reduce,
    check_same_dtype,
    with_positions,
)
from shoal._plans.fields import Args, Descriptor, DTypeLike, parameter, reads, writes
from shoal._plans.plan import ArgsT, Arrays, Example, Plan, check_differentiable

Op = TypeVar("Op")
Order = TypeVar("Order")

_INPUT_SHAPE = "(num_inputs, embedding_dim)"
_OUTPUT_SHAPE = "(num_segments, embedding_dim)"
_IDS = "The segment of each row. A row whose id is out of range is skipped."


class _Sizes(Descriptor):
    num_inputs: int = parameter("Number of input rows.")
    embedding_dim: int = parameter("Number of elements in a row.")
    num_segments: int = parameter("Number of segments.")
    element: DTypeLike = "float32"


class ForwardDescriptor(_Sizes, Generic[Op, Order]): ...


class BackwardDescriptor(_Sizes, Generic[Op, Order]): ...


class ForwardArgs(Args, Generic[Op, Order]):
    input: Array = reads(_INPUT_SHAPE, "The rows to reduce.")
    segment_ids: Array = reads("(num_inputs,)", _IDS, "index")
    output: Array = writes(_OUTPUT_SHAPE, "The reduction of each segment.")


class BackwardArgs(Args, Generic[Op, Order]):
    d_output: Array = reads(_OUTPUT_SHAPE, "The gradient of the output.")
    segment_ids: Array = reads("(num_inputs,)", _IDS, "index")
    d_input: Array = writes(_INPUT_SHAPE, "The gradient of the input.")


class ExtremumBackwardArgs(BackwardArgs[Op, Order]):
    input: Array = reads(_INPUT_SHAPE, "The input of the forward pass.")


class ProdBackwardArgs(ExtremumBackwardArgs[Op, Order]):
    output: Array = reads(_OUTPUT_SHAPE, "The output of the forward pass. Its values are not read.")


_SizesT = TypeVar("_SizesT", bound=_Sizes)


class _SegmentPlan(Plan[_SizesT, ArgsT]):
    _category = "segment"
    _example = Example(
        num_inputs=3,
        embedding_dim=1,
        num_segments=2,
        input=[[2.0], [4.0], [5.0]],
        segment_ids=[0, 0, 1],
        output={
            "sum": [[6.0], [5.0]],
            "mean": [[3.0], [5.0]],
            "max": [[4.0], [5.0]],
            "min": [[2.0], [5.0]],
            "prod": [[8.0], [5.0]],
        },
        d_output=[[1.0], [3.0]],
        d_input={
            "sum": [[1.0], [1.0], [3.0]],
            "mean": [[0.5], [0.5], [3.0]],
            "max": [[0.0], [1.0], [3.0]],
            "min": [[1.0], [0.0], [3.0]],
            "prod": [[4.0], [2.0], [3.0]],
        },
    )

    def _params(self) -> Reduce:
        op, order = self._tags
        fill = scalar_bits(int(op == "prod"), self._element, "element")
        return Reduce(op, order, self._descriptor.num_segments, fill)


class ForwardPlan(_SegmentPlan[ForwardDescriptor[Op, Order], ForwardArgs[Op, Order]]):
    """Reduce the rows of each segment by `{0}`, given {1} segment ids.

    See `shoal.segment_{0}`. The output has the dtype `element`, in which integer sums and
    products wrap. An empty segment produces 0, or 1 for a product. A plan for sorted ids is also
    correct for unsorted ones, unless `max_workspace_bytes` leaves it no room to sort them.
    """

    def _compute(self, call: Call, inputs: Arrays) -> Arrays:
        data, ids = inputs["input"], inputs["segment_ids"]
        check_same_dtype(data.spec, self._tags[0], "element")
        return {"output": call(REDUCE, self._params(), data, ids, None, None)[0]}


class _BackwardPlan(_SegmentPlan[BackwardDescriptor[Op, Order], ArgsT]):
    def _compute(self, call: Call, inputs: Arrays) -> Arrays:
        check_differentiable(self._element)
        op, order, num_segments, *_ = params = self._params()
        data, ids, d_output = inputs.get("input"), inputs["segment_ids"], inputs["d_output"]
        if op == "prod":
            others = ExclusiveProduct(order, num_segments)
            return {"d_input": call(EXCLUSIVE_PRODUCT, others, data, ids, d_output, None, None)[0]}
        positions = None
        if data is not None:  # Repeat the forward pass to find the row of each extremum.
            params = with_positions(params, data.spec, ids.spec, None)
            positions = call(REDUCE, params, data, ids, None, None)[1]
        broadcast = Broadcast(order, self._descriptor.num_inputs, mean=op == "mean")
        return {"d_input": call(BROADCAST, broadcast, d_output, ids, positions, None)[0]}


class BackwardPlan(_BackwardPlan[Op, Order, BackwardArgs[Op, Order]]):
    """Compute the gradient of a segment {0} of floats, given {1} segment ids."""


class ExtremumBackwardPlan(_BackwardPlan[Op, Order, ExtremumBackwardArgs[Op, Order]]):
    """Compute the gradient of a segment {0} of floats, given {1} segment ids.

    If several rows tie, the first one gets the whole gradient.
    """


class ProdBackwardPlan(_BackwardPlan[Op, Order, ProdBackwardArgs[Op, Order]]):
    """Compute the gradient of a segment product of floats, given {1} segment ids.

    It multiplies the other factors and never divides the output, so zeros are handled exactly.
    """

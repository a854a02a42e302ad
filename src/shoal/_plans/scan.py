"""The templates of the plans that scan segments. A plan's name sets its operation."""

from shoal._core.arrays import Array
from shoal._core.errors import UnsupportedError
from shoal._core.primitive import Call
from shoal._ops.missing import skips
from shoal._ops.scan.op import RECURRENCE, SCAN, Scan, jacobian_of, jacobian_operands
from shoal._ops.segment.op import check_same_dtype
from shoal._plans.fields import Args, Descriptor, DTypeLike, parameter, reads, writes
from shoal._plans.plan import ArgsT, Arrays, Example, Plan

_SHAPE = "(num_inputs, embedding_dim)"
_IDS = "The segment of each row, in any order. A row whose id is out of range gets 0."


class ScanDescriptor(Descriptor):
    num_inputs: int = parameter("Number of input rows.")
    embedding_dim: int = parameter("Number of elements in a row.")
    num_segments: int = parameter("Number of segments.")
    reverse: bool = parameter("Whether each segment is scanned from its last row.", default=False)
    exclusive: bool = parameter("Whether a row is left out of its own result.", default=False)
    element: DTypeLike = "float32"
    skip_nan: bool = parameter("Whether the running result is carried past a NaN.", default=False)


class ForwardArgs(Args):
    input: Array = reads(_SHAPE, "The rows to scan.")
    segment_ids: Array = reads("(num_inputs,)", _IDS, "index")
    output: Array = writes(_SHAPE, "The result for each row.")


class SumBackwardArgs(Args):
    d_output: Array = reads(_SHAPE, "The gradient of the output.")
    segment_ids: Array = reads("(num_inputs,)", _IDS, "index")
    d_input: Array = writes(_SHAPE, "The gradient of the input.")


class BackwardArgs(SumBackwardArgs):
    input: Array = reads(_SHAPE, "The input of the forward pass.")


# In the example, only the first segment, of the rows 2 and 4, tells the operations apart.
_SECOND_OUTPUT = {"cumsum": 6, "cumprod": 8, "cummax": 4, "cummin": 2}
_FIRST_GRADIENTS = {"cumsum": (2, 1), "cumprod": (5, 2), "cummax": (1, 1), "cummin": (2, 0)}


class _ScanPlan(Plan[ScanDescriptor, ArgsT]):
    _category = "scan"
    _example = Example(
        ScanDescriptor(num_inputs=3, embedding_dim=1, num_segments=2),
        input=[[2], [4], [5]],
        segment_ids=[0, 0, 1],
        output={name: [[2], [second], [5]] for name, second in _SECOND_OUTPUT.items()},
        d_output=[[1], [1], [3]],
        d_input={name: [[a], [b], [3]] for name, (a, b) in _FIRST_GRADIENTS.items()},
    )

    def _params(self) -> Scan:
        op, given = self._variant.removeprefix("cum"), self._descriptor
        skip_nan = skips(given.skip_nan, self._element)
        switches = given.reverse, given.exclusive
        return Scan(op, "sorted", given.num_segments, *switches, self._element, skip_nan)


class ForwardPlan(_ScanPlan[ForwardArgs]):
    """Scan the rows of each segment, as `shoal.{plan._function}` does.

    The output has the dtype `element`, in which integer sums and products wrap.
    """

    def _compute(self, call: Call, inputs: Arrays) -> Arrays:
        data, params = inputs["input"], self._params()
        check_same_dtype(data.spec, params.op, "element")
        return {"output": call(SCAN, params, data, inputs["segment_ids"])[0]}


class SumBackwardPlan(_ScanPlan[SumBackwardArgs]):
    """Compute the gradient of `shoal.{plan._function}`, for floats.

    It refuses `skip_nan`, because it does not read the input of the forward pass.
    """

    def _compute(self, call: Call, inputs: Arrays) -> Arrays:
        if self._descriptor.skip_nan:
            raise UnsupportedError(
                "skip_nan is True, but this plan cannot see which inputs were NaN; run it without "
                "skip_nan, and set d_input to 0 at those"
            )
        params = self._params()._replace(reverse=not self._descriptor.reverse)
        return {"d_input": call(SCAN, params, inputs["d_output"], inputs["segment_ids"])[0]}


class BackwardPlan(_ScanPlan[BackwardArgs]):
    """Compute the gradient of `shoal.{plan._function}`, for floats.

    It repeats the forward pass in its workspace, which therefore grows with the input.
    """

    def _compute(self, call: Call, inputs: Arrays) -> Arrays:
        data, ids = inputs["input"], inputs["segment_ids"]
        forward = self._params()._replace(residuals=True)
        operands = jacobian_operands(forward, data, ids, call(SCAN, forward, data, ids))
        params = jacobian_of(forward)._replace(transposed=True)
        return {"d_input": call(RECURRENCE, params, inputs["d_output"], *operands)[0]}

"""The template of the plans that find distinct elements."""

from shoal._core.arrays import Array
from shoal._core.dtypes import INT32
from shoal._core.primitive import Call
from shoal._ops.unique.op import UNIQUE, Unique
from shoal._plans.fields import Args, Descriptor, DTypeLike, parameter, reads, writes
from shoal._plans.plan import Arrays, Example, Plan

_OVERFLOW = "int32 counts reach only"


class UniqueDescriptor(Descriptor):
    numel: int = parameter("Number of input elements, below 2^31.", overflow=_OVERFLOW)
    max_unique: int = parameter("Number of values to keep, below 2^31.", overflow=_OVERFLOW)
    element: DTypeLike = "float32"


class UniqueArgs(Args):
    input: Array = reads("(numel,)", "The elements.")
    values: Array = writes("(max_unique,)", "The first `max_unique` values, padded with 0.")
    counts: Array = writes("(max_unique,)", "How often each occurs, padded with 0.", "int32")
    counter: Array = writes("(1,)", "The number found, which may exceed `max_unique`.", "int32")


class UniquePlan(Plan[UniqueDescriptor, UniqueArgs]):
    """Find and count the distinct values, as `shoal.{plan._function}` does."""

    _category = "unique"
    _example = Example(
        UniqueDescriptor(numel=4, max_unique=3),
        input=[7.0, 7.0, 5.0, 7.0],
        values={"unique": [5.0, 7.0, 0.0], "consecutive": [7.0, 5.0, 7.0]},
        counts={"unique": [1, 3, 0], "consecutive": [2, 1, 1]},
        counter={"unique": [2], "consecutive": [3]},
    )

    def _compute(self, call: Call, inputs: Arrays) -> Arrays:
        consecutive = self._variant == "consecutive"
        params = Unique(consecutive, False, self._descriptor.max_unique, INT32, counts=True)
        return dict(zip(params.outputs, call(UNIQUE, params, inputs["input"]), strict=True))

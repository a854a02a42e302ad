"""The templates of the plans that find distinct elements."""

from typing import Generic

from shoal._core.arrays import Array
from shoal._core.dtypes import INT32, INT32_MAX
from shoal._core.errors import InvalidProblemError
from shoal._core.primitive import Call
from shoal._ops.unique.op import UNIQUE, Unique
from shoal._plans.fields import Args, Descriptor, DTypeLike, parameter, reads, writes
from shoal._plans.plan import Arrays, Example, Plan, Tag


class UniqueDescriptor(Descriptor, Generic[Tag]):
    numel: int = parameter("Number of input elements, below 2^31.")
    max_unique: int = parameter("Number of values to keep, below 2^31. Later ones are dropped.")
    element: DTypeLike = "float32"

    def _check(self) -> None:
        for name, size in ("numel", self.numel), ("max_unique", self.max_unique):
            if size > INT32_MAX:
                raise InvalidProblemError(f"{name} is {size}; int32 counts reach only {INT32_MAX}")


class UniqueArgs(Args, Generic[Tag]):
    input: Array = reads("(numel,)", "The elements.")
    values: Array = writes("(max_unique,)", "The values that were found, padded with 0.")
    counts: Array = writes("(max_unique,)", "How often each occurs, padded with 0.", "int32")
    counter: Array = writes("(1,)", "The number found, which may exceed `max_unique`.", "int32")


class UniquePlan(Plan[UniqueDescriptor[Tag], UniqueArgs[Tag]]):
    """Find and count the distinct values, as `shoal.{0}` does."""

    _category = "unique"
    _example = Example(
        numel=4,
        max_unique=3,
        input=[7.0, 7.0, 5.0, 7.0],
        values={"unique": [5.0, 7.0, 0.0], "unique_consecutive": [7.0, 5.0, 7.0]},
        counts={"unique": [1, 3, 0], "unique_consecutive": [2, 1, 1]},
        counter={"unique": [2], "unique_consecutive": [3]},
    )

    def _compute(self, call: Call, inputs: Arrays) -> Arrays:
        consecutive = self._tags[0] == "unique_consecutive"
        params = Unique(consecutive, False, self._descriptor.max_unique, INT32, counts=True)
        return dict(zip(params.outputs, call(UNIQUE, params, inputs["input"]), strict=True))

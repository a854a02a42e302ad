"""The template of the plan that searches a sorted sequence."""

from shoal._core.arrays import Array
from shoal._core.dtypes import INT32
from shoal._core.primitive import Call
from shoal._ops.search.op import SEARCH, Search
from shoal._plans.fields import Args, Descriptor, DTypeLike, parameter, reads, writes
from shoal._plans.plan import Arrays, Example, Plan

_OVERFLOW = "int32 positions reach only"


class SearchsortedDescriptor(Descriptor):
    num_queries: int = parameter("Number of values to look up.")
    len_sorted: int = parameter("The sequence's length, below 2^31.", overflow=_OVERFLOW)
    right: bool = parameter('Whether to search as `side="right"` does.', default=False)
    element: DTypeLike = "float32"


class SearchsortedArgs(Args):
    sorted_seq: Array = reads("(len_sorted,)", "The sequence, in ascending order.")
    values: Array = reads("(num_queries,)", "The values to look up.")
    output: Array = writes("(num_queries,)", "The insertion point of each value.", "int32")


class SearchsortedPlan(Plan[SearchsortedDescriptor, SearchsortedArgs]):
    """Find where values belong in one sorted sequence, as `shoal.searchsorted` does."""

    _category = "search"
    _example = Example(
        SearchsortedDescriptor(2, 3), sorted_seq=[1.0, 3.0, 5.0], values=[3.0, 6.0], output=[1, 3]
    )

    def _compute(self, call: Call, inputs: Arrays) -> Arrays:
        params = Search(self._descriptor.right, INT32)
        return {"output": call(SEARCH, params, inputs["sorted_seq"], inputs["values"], None)[0]}

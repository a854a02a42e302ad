"""The plan that searches."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from shoal._core.arrays import Array, Spec
from shoal._core.dtypes import INT32, INT32_MAX, DType
from shoal._core.errors import InvalidProblemError
from shoal._core.primitive import Call
from shoal._ops.search.op import SEARCH, Search
from shoal._plans.descriptor import CheckedDescriptor
from shoal._plans.plan import Plan


@dataclass(frozen=True)
class SearchsortedDescriptor(CheckedDescriptor):
    """`num_queries` values, in a table of `len_sorted`. `right` is `side="right"`."""

    num_queries: int
    len_sorted: int
    right: bool = False
    element: Any = "float32"

    def _check(self) -> None:
        if self.len_sorted > INT32_MAX:
            raise InvalidProblemError(
                f"len_sorted is {self.len_sorted}; int32 positions reach only {INT32_MAX}"
            )


@dataclass(frozen=True, eq=False, kw_only=True)
class SearchsortedArgs:
    """Reads `sorted_seq` [len_sorted] and `values` [num_queries]. Writes `output`, of int32."""

    sorted_seq: Array
    values: Array
    output: Array


class SearchsortedPlan(Plan[SearchsortedDescriptor, SearchsortedArgs]):
    """`shoal.searchsorted`, in one table."""

    _category = "search"

    def _inputs(self, element: DType, index: DType) -> Mapping[str, Spec]:
        table, queries = self._descriptor.len_sorted, self._descriptor.num_queries
        return {"sorted_seq": Spec((table,), element), "values": Spec((queries,), element)}

    def _program(self, call: Call, **inputs: Any) -> Mapping[str, Any]:
        params = Search(self._descriptor.right, INT32)
        return {"output": call(SEARCH, params, inputs["sorted_seq"], inputs["values"], None)[0]}

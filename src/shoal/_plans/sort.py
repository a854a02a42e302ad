"""The plans that sort and select rows, and their backward plans."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, TypeVar

from shoal._core.arrays import Array, Spec
from shoal._core.dtypes import INT32, INT32_MAX, DType
from shoal._core.errors import InvalidProblemError
from shoal._core.primitive import Call
from shoal._core.sizes import SIZE_LIMIT
from shoal._ops.indexing.op import PUT, Put
from shoal._ops.sort.op import SORT, Sort, check_k
from shoal._plans.descriptor import CheckedDescriptor
from shoal._plans.plan import Args, Plan, check_differentiable


@dataclass(frozen=True)
class _Rows(CheckedDescriptor):
    batch: int
    row_len: int

    def _check(self) -> None:
        if self.row_len > INT32_MAX + 1:
            raise InvalidProblemError(
                f"row_len is {self.row_len}; int32 indices reach only rows of 2^31"
            )
        if 8 * self.batch * self.row_len >= SIZE_LIMIT:
            raise InvalidProblemError(f"batch is {self.batch}; no memory holds that many rows")

    def _params(self) -> Sort:
        return Sort(getattr(self, "descending", False), INT32)


@dataclass(frozen=True)
class _FirstRows(_Rows):
    k: int
    _kth_only: ClassVar[bool] = False

    def _check(self) -> None:
        super()._check()
        check_k(self.k, self.row_len, int(self._kth_only))

    def _params(self) -> Sort:
        return Sort(getattr(self, "largest", False), INT32, True, self.k, self._kth_only)


@dataclass(frozen=True, eq=False, kw_only=True)
class _IndicesArgs:
    """Reads `input` [batch, row_len]. Writes the int32 `indices`."""

    input: Array
    indices: Array


@dataclass(frozen=True, eq=False, kw_only=True)
class _ForwardArgs(_IndicesArgs):
    """Also writes `values`, of the shape of `indices`."""

    values: Array


@dataclass(frozen=True, eq=False, kw_only=True)
class _BackwardArgs:
    """Reads the forward pass's `indices`, and `dy` of their shape. Writes `dx` [batch, row_len]."""

    dy: Array
    indices: Array
    dx: Array


Descriptor = TypeVar("Descriptor", bound=_Rows)


class _Forward(Plan[Descriptor, Args]):
    _category = "sort"

    def _inputs(self, element: DType, index: DType) -> Mapping[str, Spec]:
        return {"input": Spec((self._descriptor.batch, self._descriptor.row_len), element)}

    def _program(self, call: Call, **inputs: Any) -> Mapping[str, Any]:
        names = [name for name in ("values", "indices") if name in self._arguments()]
        params = self._descriptor._params()._replace(values="values" in names)
        return dict(zip(names, call(SORT, params, inputs["input"]), strict=True))


class _Backward(Plan[Descriptor, Args]):
    _category = "sort"
    _ids = "indices"

    def _inputs(self, element: DType, index: DType) -> Mapping[str, Spec]:
        check_differentiable(element)
        rows = self._descriptor
        shape = rows.batch, rows._params().kept(rows.row_len)
        return {"dy": Spec(shape, element), "indices": Spec(shape, index)}

    def _program(self, call: Call, **inputs: Any) -> Mapping[str, Any]:
        place = Put(self._descriptor.row_len)
        return {"dx": call(PUT, place, inputs["dy"], inputs["indices"])[0]}


@dataclass(frozen=True)
class _Order(_Rows):
    """`batch` rows of `row_len` elements, each sorted stably."""

    descending: bool = False
    element: Any = "float32"


@dataclass(frozen=True)
class _OrderBackward(_Rows):
    element: Any = "float32"


class SortDescriptor(_Order): ...


class SortArgs(_ForwardArgs): ...


class SortPlan(_Forward[SortDescriptor, SortArgs]): ...


class SortBackwardDescriptor(_OrderBackward): ...


class SortBackwardArgs(_BackwardArgs): ...


class SortBackwardPlan(_Backward[SortBackwardDescriptor, SortBackwardArgs]): ...


class MsortDescriptor(_Order): ...


class MsortArgs(_ForwardArgs): ...


class MsortPlan(_Forward[MsortDescriptor, MsortArgs]):
    """The same kernels as `SortPlan`, which is stable too."""


class MsortBackwardDescriptor(_OrderBackward): ...


class MsortBackwardArgs(_BackwardArgs): ...


class MsortBackwardPlan(_Backward[MsortBackwardDescriptor, MsortBackwardArgs]): ...


class ArgsortDescriptor(_Order): ...


class ArgsortArgs(_IndicesArgs): ...


class ArgsortPlan(_Forward[ArgsortDescriptor, ArgsortArgs]): ...


@dataclass(frozen=True)
class TopkDescriptor(_FirstRows):
    """The first `k` of each sorted row: outputs are [batch, k]."""

    largest: bool = True
    element: Any = "float32"


class TopkArgs(_ForwardArgs): ...


class TopkPlan(_Forward[TopkDescriptor, TopkArgs]): ...


@dataclass(frozen=True)
class TopkBackwardDescriptor(_FirstRows):
    element: Any = "float32"


class TopkBackwardArgs(_BackwardArgs): ...


class TopkBackwardPlan(_Backward[TopkBackwardDescriptor, TopkBackwardArgs]): ...


@dataclass(frozen=True)
class _Kth(_FirstRows):
    """The `k`-th least of each row, counting from 1: outputs are [batch] or [batch, 1]."""

    element: Any = "float32"
    _kth_only = True


class KthvalueDescriptor(_Kth): ...


class KthvalueArgs(_ForwardArgs): ...


class KthvaluePlan(_Forward[KthvalueDescriptor, KthvalueArgs]): ...


class KthvalueBackwardDescriptor(_Kth): ...


class KthvalueBackwardArgs(_BackwardArgs): ...


class KthvalueBackwardPlan(_Backward[KthvalueBackwardDescriptor, KthvalueBackwardArgs]): ...

"""The plans that find distinct elements."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, TypeVar

from shoal._core.arrays import Array, Spec
from shoal._core.dtypes import INT32, INT32_MAX, DType
from shoal._core.errors import InvalidProblemError
from shoal._core.primitive import Call
from shoal._ops.unique.op import UNIQUE, Unique
from shoal._plans.descriptor import CheckedDescriptor
from shoal._plans.plan import Args, Plan


@dataclass(frozen=True)
class _Elements(CheckedDescriptor):
    """`numel` elements, of which the first `max_unique` distinct ones are kept."""

    numel: int
    max_unique: int
    element: Any = "float32"

    def _check(self) -> None:
        for name in ("numel", "max_unique"):
            if (size := getattr(self, name)) > INT32_MAX:
                raise InvalidProblemError(f"{name} is {size}; int32 counts reach only {INT32_MAX}")


@dataclass(frozen=True, eq=False, kw_only=True)
class _Args:
    """Reads `input` [numel]. Writes `values` and the int32 `counts` [max_unique], padded with 0.

    The int32 `counter` [1] gets the number that were found, which may exceed `max_unique`.
    """

    input: Array
    values: Array
    counts: Array
    counter: Array


Descriptor = TypeVar("Descriptor", bound=_Elements)


class _Plan(Plan[Descriptor, Args]):
    _category = "unique"
    _consecutive: ClassVar[bool]

    def _inputs(self, element: DType, index: DType) -> Mapping[str, Spec]:
        return {"input": Spec((self._descriptor.numel,), element)}

    def _program(self, call: Call, **inputs: Any) -> Mapping[str, Any]:
        params = Unique(self._consecutive, False, self._descriptor.max_unique, INT32, counts=True)
        return dict(zip(params.outputs, call(UNIQUE, params, inputs["input"]), strict=True))


class UniqueDescriptor(_Elements): ...


class UniqueArgs(_Args): ...


class UniquePlan(_Plan[UniqueDescriptor, UniqueArgs]):
    _consecutive = False


class UniqueConsecutiveDescriptor(_Elements): ...


class UniqueConsecutiveArgs(_Args): ...


class UniqueConsecutivePlan(_Plan[UniqueConsecutiveDescriptor, UniqueConsecutiveArgs]):
    _consecutive = True

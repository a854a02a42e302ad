"""What the segment plans share: one descriptor, four sets of arguments and two programs."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, TypeVar

from shoal._core.arrays import Array, Spec
from shoal._core.dtypes import DType, scalar_bits
from shoal._core.primitive import Call
from shoal._ops.grouping.op import Order
from shoal._ops.segment.op import (
    BROADCAST,
    EXCLUSIVE_PRODUCT,
    REDUCE,
    Broadcast,
    ExclusiveProduct,
    Op,
    Reduce,
    check_same_dtype,
    with_positions,
)
from shoal._plans.descriptor import CheckedDescriptor
from shoal._plans.plan import Args, Plan, check_differentiable


@dataclass(frozen=True)
class SegmentDescriptor(CheckedDescriptor):
    """N = `num_inputs` rows of D = `embedding_dim` elements, in S = `num_segments` segments."""

    num_inputs: int
    embedding_dim: int
    num_segments: int
    element: Any = "float32"


@dataclass(frozen=True, eq=False, kw_only=True)
class ForwardArgs:
    """Reads `input` [N, D] and `segment_ids` [N]. Writes `output` [S, D]."""

    input: Array
    segment_ids: Array
    output: Array


@dataclass(frozen=True, eq=False, kw_only=True)
class BackwardArgs:
    """Reads `d_output` [S, D] and `segment_ids` [N]. Writes `d_input` [N, D]."""

    d_output: Array
    segment_ids: Array
    d_input: Array


@dataclass(frozen=True, eq=False, kw_only=True)
class ExtremumArgs(BackwardArgs):
    """Also reads the forward pass's `input` [N, D]."""

    input: Array


@dataclass(frozen=True, eq=False, kw_only=True)
class ProductArgs(ExtremumArgs):
    """Also takes the forward pass's `output` [S, D], which is checked but never divided by."""

    output: Array


Descriptor = TypeVar("Descriptor", bound=SegmentDescriptor)


class Forward(Plan[Descriptor, Args]):
    _category = "segment"
    _ids = "segment_ids"
    _reduction: ClassVar[tuple[Op, Order]]

    def _inputs(self, element: DType, index: DType) -> Mapping[str, Spec]:
        rows = Spec((self._descriptor.num_inputs, self._descriptor.embedding_dim), element)
        check_same_dtype(rows, self._reduction[0], "element")
        return {"input": rows, "segment_ids": Spec(rows.shape[:1], index)}

    def _params(self) -> Reduce:
        op, order = self._reduction
        fill = scalar_bits(int(op == "prod"), self._element, "element")
        return Reduce(op, order, self._descriptor.num_segments, fill)

    def _program(self, call: Call, **inputs: Any) -> Mapping[str, Any]:
        data, ids = inputs["input"], inputs["segment_ids"]
        return {"output": call(REDUCE, self._params(), data, ids, None, None)[0]}


class Backward(Forward[Descriptor, Args]):
    def _inputs(self, element: DType, index: DType) -> Mapping[str, Spec]:
        check_differentiable(element)
        table = Spec((self._descriptor.num_segments, self._descriptor.embedding_dim), element)
        specs = {**super()._inputs(element, index), "d_output": table, "output": table}
        return {name: spec for name, spec in specs.items() if name in self._arguments()}

    def _program(self, call: Call, **inputs: Any) -> Mapping[str, Any]:
        op, order, segments, *_ = params = self._params()
        data, ids, table = inputs.get("input"), inputs["segment_ids"], inputs["d_output"]
        if op == "prod":
            cofactors = ExclusiveProduct(order, segments)
            return {"d_input": call(EXCLUSIVE_PRODUCT, cofactors, data, ids, table, None, None)[0]}
        positions = None
        if data is not None:
            located = with_positions(params, data.spec, ids.spec, None)
            positions = call(REDUCE, located, data, ids, None, None)[1]
        spread = Broadcast(order, self._descriptor.num_inputs, mean=op == "mean")
        return {"d_input": call(BROADCAST, spread, table, ids, positions, None)[0]}
